"""Checks of the leader, from its Lease: that there is one, and that it plans."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json, seconds
from rescheduler.doctor.finding import Finding
from rescheduler.doctor.installation import Installation
from rescheduler.kube.client import Api
from rescheduler.kube.installed import NAME
from rescheduler.kube.lease import PLANNED, PLANNING_FAILURE, missing_lease
from rescheduler.kube.permissions import Right

_POLL = 0.25
# Seconds for a leader's note of a cycle to reach its Lease, which takes a renewal.
_NOTE_DELAY = 5.0
# Seconds that a cycle may take beyond the interval, with room for compiling the kernels.
_LONGEST_CYCLE = 300.0


async def _lease_once(
    api: Api, installation: Installation, wanted: Callable[[Json], bool], timeout: float
) -> Json:
    """Reads the Lease until it is as wanted or the time is up, and returns its last state."""
    deadline = time.monotonic() + timeout
    while True:
        lease = await api.get(kinds.LEASE.path(installation.namespace, NAME))
        if wanted(lease) or time.monotonic() >= deadline:
            return lease
        await asyncio.sleep(_POLL)


async def leader(api: Api, installation: Installation) -> Finding:
    """Checks that a replica holds the Lease and renews it."""
    namespace, look = installation.namespace, f"Check {installation.pods}, and their logs."
    title = f"the Lease {namespace}/{NAME}"
    lease = await api.find(kinds.LEASE.path(namespace, NAME))
    if lease is None:
        creating = Right("create", kinds.LEASE, namespace=namespace)
        if installation.account and await installation.lacking(api, [creating]):
            return Finding("failed", *missing_lease(namespace, NAME))
        return Finding("failed", f"No replica leads: {title} does not exist.", look)
    spec = lease.get("spec") or {}
    holder, renewed = spec.get("holderIdentity"), spec.get("renewTime")
    lasts = spec.get("leaseDurationSeconds") or 0

    def is_renewed(now: Json) -> bool:
        return bool((now.get("spec") or {}).get("renewTime") != renewed)

    # A rollout may be handing it over, or this machine's clock may be wrong. So only a Lease that
    # stands still proves that there is no leader.
    if not holder or abs(time.time() - seconds(renewed)) > lasts:
        lease = await _lease_once(api, installation, is_renewed, lasts)
        if not is_renewed(lease):
            cause = f"{holder} has stopped renewing" if holder else "nobody holds"
            return Finding("failed", f"No replica leads: {cause} {title}.", look)
    return Finding("ok", f"{lease['spec'].get('holderIdentity')} holds {title} and renews it.")


def _notes(lease: Json) -> Json:
    return lease["metadata"].get("annotations") or {}


def _has_tried(lease: Json) -> bool:
    return _notes(lease).get(PLANNED) != "" or bool(_notes(lease).get(PLANNING_FAILURE))


async def planning(api: Api, installation: Installation, interval: float) -> Finding:
    """Checks that the leader has ended a planning cycle lately, by what it notes on its Lease."""
    lease = await _lease_once(api, installation, _has_tried, _NOTE_DELAY)
    notes, spec = _notes(lease), lease["spec"]
    log = f"Read the leader's log; {installation.pods} lists the replicas."
    # All three times are by the leader's clock.
    acquired, now = seconds(spec.get("acquireTime")), seconds(spec.get("renewTime"))
    planned = 0.0
    with contextlib.suppress(ValueError):
        planned = seconds(notes.get(PLANNED) or None)
    if PLANNED not in notes or 0 < planned < acquired:
        fact = "Cannot be checked: the leader is of a release that does not record its cycles."
        return Finding("warning", fact, "Upgrade it, or look at rescheduler_cycles_total.")
    if failure := notes.get(PLANNING_FAILURE):
        return Finding("failed", f"The leader's last cycle failed: {failure}", log)
    if planned:
        fact = f"The leader last planned {max(now - planned, 0):.0f} s ago"
        if now - planned > interval + _LONGEST_CYCLE:
            return Finding("failed", f"{fact}, though the interval is {interval:g} s.", log)
        return Finding("ok", f"{fact}.")
    fact = f"The leader has led for {now - acquired:.0f} s and has not planned yet."
    if now - acquired > _LONGEST_CYCLE:
        return Finding("failed", fact, log)
    return Finding("warning", fact, "Run doctor again in a minute.")
