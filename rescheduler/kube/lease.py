"""Elects a leader through a Lease, and stops its work before another replica can take over."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import LEASE
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError

log = logging.getLogger(__name__)

# The leader's annotations on its Lease, for `doctor`: when it last ended a planning cycle, or "",
# and why its latest cycle failed, or "".
PLANNED = "rescheduler.io/planned"
PLANNING_FAILURE = "rescheduler.io/planning-failure"
# Seconds after which the same failure to claim the Lease is logged again.
_REPEAT = 60.0


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def missing_lease(namespace: str, name: str) -> tuple[str, str]:
    """Words the fact and the remedy for a Lease that is absent and that we may not create."""
    return (
        f"No replica can lead, so no pod moves: the Lease {namespace}/{name} does not exist, and "
        "the service's account may not create it.",
        "Argo CD applies no Lease. Apply this release's roles, which allow creating it, or run "
        "`kubectl apply -f k8s/state.yaml`.",
    )


class _Missing(UserError):
    """The Lease does not exist, and we may not create it."""


class Lease:
    """One replica's part in the leader election.

    Expiry is judged on this replica's monotonic clock. The times in the object are only for people.
    """

    def __init__(
        self, api: Api, namespace: str, name: str, identity: str, *, duration: float = 15.0
    ) -> None:
        self.leading = False
        # How often we have seen it taken or renewed, by anyone.
        self.renewals = 0
        self.error: UserError | None = None
        self._api = api.urgent(timeout=duration / 4)
        self._namespace = namespace
        self._name = name
        self._path = LEASE.path(namespace, name)
        self._identity = identity
        self._duration = duration
        self._period = duration / 7.5
        self._holder = ""
        self._seen: Json = {}
        # The Lease as our last attempt wrote it, if it did, and when that attempt began.
        self._written: Json | None = None
        self._tried = -math.inf
        self._expires = -math.inf
        self._deadline = -math.inf
        self._notes = {PLANNED: "", PLANNING_FAILURE: ""}
        self._logged = "", -math.inf

    def note_cycle(self) -> None:
        """Records, with the next renewal, that a planning cycle has just ended."""
        self._notes = {PLANNED: _now(), PLANNING_FAILURE: ""}

    def note_failure(self, cause: str) -> None:
        """Records, with the next renewal, why a planning cycle has just failed."""
        self._notes[PLANNING_FAILURE] = cause[:500]

    @property
    def held(self) -> bool:
        """Whether any replica holds an unexpired lease, as last observed."""
        return time.monotonic() < self._expires

    @property
    def vacant_for(self) -> float:
        """The seconds since any replica last held the lease, as observed, or 0 while one does."""
        return max(time.monotonic() - self._expires, 0)

    async def lead(self, work: Callable[[], Awaitable[object]]) -> None:
        """Runs `work` whenever we lead, until cancelled or until `work` itself ends or raises."""
        try:
            while True:
                if await self._acquire_or_renew() and await self._run_as_leader(work):
                    return
                await asyncio.sleep(self._period * random.uniform(0.5, 1))
        finally:
            await self._release()

    async def _run_as_leader(self, work: Callable[[], Awaitable[object]]) -> bool:
        """Runs `work` while the lease is renewed, and returns whether it ended by itself.

        Either way the work has stopped on return.
        """
        log.info("Leading as %s", self._identity)
        self.leading = True
        working = asyncio.ensure_future(work())
        renewing = asyncio.create_task(self._renew(), name="lease renewal")
        try:
            await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.leading = False
            self._notes = dict.fromkeys(self._notes, "")
            await _stop([working, renewing], self._duration / 3)
        if not working.cancelled():
            working.result()
        if renewing.cancelled():
            return True
        renewing.result()
        log.warning("Stopped leading: the Lease %s was not renewed", self._name)
        return False

    async def _renew(self) -> None:
        """Renews the lease until the deadline passes or another replica has it."""
        while self._holder == self._identity:
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    # From the last one's start, so that a slow answer does not delay the next.
                    await asyncio.sleep(self._tried + self._period - time.monotonic())
                    await self._acquire_or_renew()
            except TimeoutError:
                return

    async def _acquire_or_renew(self) -> bool:
        """Tries once to take or renew the lease, and returns whether we hold it."""
        # Others count from when they see our write, which is later than this.
        self._tried = started = time.monotonic()
        try:
            written = await self._rewrite()
            if written is None:
                lease = await self._api.find(self._path)
                # A deleted Lease frees nothing: its holder may not have noticed yet.
                if lease:
                    self._observe(lease)
                self.error = None
                if self.held and self._holder != self._identity:
                    return False
                written = await self._write(lease)
            self._observe(written)
            self._written = written
        except UserError as error:
            if not (isinstance(error, ApiError) and error.status == 409):
                self._complain(error)
            return False
        self._deadline = started + self._duration * 2 / 3
        return time.monotonic() < self._deadline

    async def _rewrite(self) -> Json | None:
        """Renews in one request, or returns None unless the Lease is still as we wrote it."""
        written, self._written = self._written, None
        try:
            return written and await self._write(written)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return None

    def _complain(self, error: UserError) -> None:
        self.error = error
        text, since = self._logged
        if str(error) == text and time.monotonic() - since < _REPEAT:
            return
        self._logged = str(error), time.monotonic()
        if isinstance(error, _Missing):
            log.error("%s", error)
        else:
            log.warning("Cannot claim the Lease %s: %s", self._name, error)

    def _observe(self, lease: Json) -> None:
        spec = lease.get("spec") or {}
        if spec != self._seen:
            self._seen = spec
            self._holder = spec.get("holderIdentity") or ""
            self.renewals += bool(self._holder)
            lasts = spec.get("leaseDurationSeconds") or self._duration
            self._expires = time.monotonic() + (lasts if self._holder else 0)

    async def _write(self, lease: Json | None) -> Json:
        now = _now()
        spec = dict(lease.get("spec") or {}) if lease else {}
        if spec.get("holderIdentity") != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": now,
        }
        if lease:
            notes = (lease["metadata"].get("annotations") or {}) | self._notes
            metadata = lease["metadata"] | {"annotations": notes}
            return await self._api.replace(self._path, lease | {"metadata": metadata, "spec": spec})
        labels = {"app.kubernetes.io/name": self._name}
        metadata = {"name": self._name, "labels": labels, "annotations": self._notes}
        fresh = {"metadata": metadata, "spec": spec}
        try:
            return await self._api.create(LEASE.path(self._namespace), fresh)
        except ApiError as error:
            if error.status != 403:
                raise
            fact, remedy = missing_lease(self._namespace, self._name)
            raise _Missing(f"{fact} {remedy} The API server said: {error.message}") from None

    async def _release(self) -> None:
        """Gives up the lease so that the next leader need not wait for it to expire."""
        # Twice, since a renewal that was cancelled in flight may still land first.
        for _ in range(2):
            try:
                lease = await self._api.get(self._path)
                spec = lease.get("spec") or {}
                if spec.get("holderIdentity") == self._identity:
                    lease["spec"] = spec | {"holderIdentity": ""}
                    self._observe(await self._api.replace(self._path, lease))
            except UserError as error:
                if isinstance(error, ApiError) and error.status == 409:
                    continue
            return


async def _stop(tasks: list[asyncio.Future[Any]], patience: float) -> None:
    """Cancels the tasks and waits for them to end, through further cancellations too.

    The lease must outlast the work. So work that goes on for longer than `patience` is an error,
    which ends the process.
    """
    for task in tasks:
        task.cancel()
    interrupted, deadline = None, time.monotonic() + patience
    while not all(task.done() for task in tasks):
        if (left := deadline - time.monotonic()) <= 0:
            raise UserError("The leader's work went on after its term, so this replica exits.")
        try:
            await asyncio.wait(tasks, timeout=left)
        except asyncio.CancelledError as cancelled:
            interrupted = cancelled
    if interrupted:
        raise interrupted
