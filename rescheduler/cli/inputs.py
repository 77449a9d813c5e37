"""A snapshot and a config for the commands that only look: from files, or from a live cluster."""

import asyncio
import time
from collections import Counter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.owners import OWNERS
from rescheduler.cluster.records.telemetry import Prices, Traffic
from rescheduler.cluster.records.versions import Version
from rescheduler.cluster.store.snapshot import SOURCES, Snapshot
from rescheduler.cluster.store.tables import Store
from rescheduler.config.parse import parse_policy
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.files.dumps.folders import found_dumps
from rescheduler.files.snapshots.layout import Context, Reader, Writer
from rescheduler.files.text import read_text
from rescheduler.kube.client import Api, connect
from rescheduler.kube.failures import ApiError
from rescheduler.kube.informers import Progress, read_once, read_version
from rescheduler.kube.installed import (
    config_title,
    find_namespace,
    installed_policy,
    sparing,
    watched_pools,
)
from rescheduler.kube.permissions import ReadAccess, check_read_access, served
from rescheduler.kube.watch import list_pages
from rescheduler.telemetry.pause import find_pauses
from rescheduler.telemetry.prices import PriceSource
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.prometheus import QueryError
from rescheduler.telemetry.stored_profiles import StoredProfiles
from rescheduler.telemetry.traffic import TrafficSource
from rescheduler.telemetry.usage import UsageSource


class Sources(NamedTuple):
    """Where a command's flags say to read the cluster, the config and the traffic."""

    kubeconfig: Path | None
    context: str | None
    dumps: list[Path]
    config: Path | None
    traffic: Path | None

    def policy(self) -> Policy | None:
        """Parses the file of `--config`, or returns None if there is none."""
        config = self.config
        return parse_policy(read_text(config, "config"), str(config)) if config else None


class Inputs(NamedTuple):
    """All that a command needs to plan, with the warnings from reading it."""

    snapshot: Snapshot
    policy: Policy
    warnings: list[str]
    # The moment to plan for: that of a saved snapshot, or else the present.
    now: float


def gather(sources: Sources, progress: Progress) -> Inputs:
    """Reads the inputs of a plan: from the dumps if there are any, and else from the cluster."""
    if sources.dumps and (sources.kubeconfig or sources.context):
        raise UserError("Give --snapshot or --kubeconfig, not both")
    read = _from_files if sources.dumps else _from_cluster
    snapshot, context = asyncio.run(read(sources, progress))
    snapshot = replace(
        snapshot,
        traffic=context.policy.traffic.applied_to(context.traffic),
        usage=context.usage,
        profiles=context.profiles,
        prices=context.prices,
        pool_history=context.pool_history,
        unreadable=snapshot.unreadable | context.unreadable,
    )
    progress(f"Planning for {len(snapshot.pods):,} pods (a first run also compiles)")
    return Inputs(snapshot, context.policy, context.warnings, context.now)


async def save(sources: Sources, file: BinaryIO, progress: Progress) -> tuple[str, list[str]]:
    """Writes a snapshot of the live cluster to a file, holding one page of objects at a time.

    Returns what it saved, in words, and warnings.
    """
    policy = sources.policy()
    counts: Counter[Kind] = Counter()
    async with connect(sources.kubeconfig, sources.context) as api:
        seen = await check_read_access(api)
        context = await _live_context(api, seen, sources, policy, progress)
        version = await read_version(api)
        writer, selectors = Writer(file), {s.kind: s.field_selector for s in SOURCES}
        for kind in seen.readable:
            async for page in list_pages(api, kind, field_selector=selectors[kind]):
                writer.add(kind, page)
                counts[kind] += len(page)
                progress(f"Saving {kind.plural}: {counts[kind]:,}")
    writer.finish(context._replace(now=time.time(), version=version))
    summary = (
        f"nodes: {counts[kinds.NODE]:,}, pods: {counts[kinds.POD]:,}, "
        f"flows: {len(context.traffic.flows):,}, pods with measured use: {len(context.usage):,}, "
        f"profiles: {len(context.profiles.pods):,}"
    )
    return summary, [*context.warnings, *context.traffic.warnings, *context.profiles.warnings]


async def _from_cluster(sources: Sources, progress: Progress) -> tuple[Snapshot, Context]:
    policy = sources.policy()
    async with connect(sources.kubeconfig, sources.context) as api:
        context = await _live_context(api, await check_read_access(api), sources, policy, progress)
        snapshot = await read_once(api, progress)
    try:
        snapshot = replace(snapshot, pauses=await find_pauses(context.policy))
    except QueryError as error:
        # The service may well reach what this machine does not.
        context.warnings.append(f"pauseWhen is left out, since it cannot be answered here: {error}")
    if not snapshot.nodes:
        raise UserError("The cluster has no nodes. Check that --context names the right one.")
    return snapshot, context._replace(now=time.time())


async def _live_context(
    api: Api, seen: ReadAccess, sources: Sources, policy: Policy | None, progress: Progress
) -> Context:
    """Reads the config, traffic and measured use of a live cluster.

    It comes before the objects, so that a bad config or traffic file shows without a long wait.
    """
    warnings, namespace = list(seen.warnings), await find_namespace(api)
    try:
        # So that the preview shows what the installed service would do.
        policy = policy or await installed_policy(api, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        warnings.append(f"{config_title(namespace)} cannot be read; using the defaults")
    policy = sparing(policy or Policy(), namespace)
    context = Context(time.time(), policy, Traffic(), {}, seen.unreadable, warnings)
    context = context._replace(pool_history=await watched_pools(api, namespace))
    # Without metrics-server, an account that lacks the right to its API is missing nothing.
    metrics = api if await served(api, kinds.POD_METRICS) else None
    context = await _measured(context, sources.traffic, metrics, progress)
    return await _with_profiles(context, StoredProfiles(api, namespace), progress)


async def _measured(
    context: Context, traffic_file: Path | None, api: Api | None, progress: Progress
) -> Context:
    """Adds traffic, prices and measured use to a context.

    What a saved snapshot has measured stands, unless a traffic file takes its place.
    """
    progress("Reading traffic and measured use")
    policy = context.policy
    if traffic_file or context.traffic.state == "off":
        traffic = await TrafficSource(traffic_file).read(policy.prometheus, policy.traffic)
        context = context._replace(traffic=traffic)
    if context.prices == Prices():
        context = context._replace(prices=(await PriceSource().read(policy.prometheus))[0])
    if context.usage:
        return context
    usage, more = await UsageSource(instant=True).read(
        policy.prometheus, policy.traffic.window, api
    )
    return context._replace(usage=usage, warnings=[*context.warnings, *more])


async def _with_profiles(
    context: Context, stored: StoredProfiles | None, progress: Progress
) -> Context:
    """Adds the history of use: Prometheus's, or else what the installed service has learned."""
    source, policy, warnings = ProfileSource(), context.policy, context.warnings
    await source.read(policy.prometheus, policy.load.history, time.time(), progress)
    if stored and context.usage and not source.has_history:
        try:
            source.remember(await stored.read(), policy.load.history, time.time())
        except UserError as error:
            warnings = [*warnings, f"what the service has learned of use is left out: {error}"]
    return context._replace(profiles=source.profiles, warnings=warnings)


async def _from_files(sources: Sources, progress: Progress) -> tuple[Snapshot, Context]:
    policy, store, saved = sources.policy(), Store(), None
    kubelets: set[Version] = set()
    warnings: list[str] = []
    for given in sources.dumps:
        with found_dumps(given) as found:
            warnings += found.warnings
            for path in found.files:
                progress(f"Reading {path}")
                reader = _loaded(store, path)
                if saved and reader.context:
                    raise UserError(
                        f"{path} is a second file from `rescheduler snapshot`. Give only one."
                    )
                saved, kubelets = saved or reader.context, kubelets | reader.kubelets
    version = (saved and saved.version) or max(kubelets, default=None)
    snapshot = store.snapshot(version=version)
    if not snapshot.nodes:
        raise UserError("The snapshot has no nodes. Add the output of `kubectl get nodes -o json`.")
    context = saved or Context(
        time.time(), Policy(), Traffic(), {}, frozenset(), _absences(snapshot)
    )
    warnings += context.warnings
    if not context.has_routing and snapshot.services and (sources.traffic or context.traffic.flows):
        warnings.append(
            f"the snapshot has no {kinds.ENDPOINT_SLICE.plural}, so routing by hints or by "
            "annotation is not counted: save it again before you act on its advice"
        )
    context = context._replace(policy=policy or context.policy, warnings=warnings)
    context = await _measured(context, sources.traffic, None, progress)
    if context.policy.prometheus.url and not any(context.profiles.days):
        context = await _with_profiles(context, None, progress)
    return snapshot, context


def _loaded(store: Store, path: Path) -> Reader:
    reader = Reader(path)
    try:
        store.load(reader.objects())
    except UserError as error:
        raise error if str(path) in str(error) else UserError(f"{path}: {error}") from None
    return reader


def _absences(snapshot: Snapshot) -> list[str]:
    """Warns of the kinds that a dump lacks: each counts as empty, which may hide a constraint."""
    pods = snapshot.pods.values()
    owners = {pod.owner.kind for pod in pods if pod.owner}
    owners |= {each.owner.kind for each in snapshot.replica_sets.values() if each.owner}
    claims = any(pod.spec.claims for pod in pods)
    stay = "their pods stay"
    namespaces = sorted({pod.namespace for pod in pods})
    # `kubectl cluster-info dump` takes only kube-system and the current one, unless it is told.
    partial = not snapshot.namespaces and "kube-system" in namespaces and len(namespaces) <= 2
    few = (
        f"the snapshot has pods only in {' and '.join(namespaces)}: if the cluster has others, "
        "nodes look emptier than they are, so dump it with --all-namespaces"
    )
    return [few] * partial + [
        f"the snapshot has no {kind.plural}, so {effect}"
        for kind, table, matters, effect in (
            (kinds.POD, snapshot.pods, True, "there is nothing to move"),
            (kinds.DISRUPTION_BUDGET, snapshot.pdbs, True, "no budget holds a pod back"),
            (kinds.NAMESPACE, snapshot.namespaces, True, "no namespace pins its pods"),
            (kinds.SERVICE, snapshot.services, True, "their routing is not counted"),
            *(
                (each.kind, snapshot.owners(each), each.kind.name in owners, stay)
                for each in OWNERS
            ),
            (kinds.CLAIM, snapshot.claims, claims, "pods with a claim stay"),
            (kinds.VOLUME, snapshot.volumes, claims, "pods with a claim stay"),
            (kinds.CSI_NODE, snapshot.drivers, claims, "attach limits are not counted"),
        )
        if matters and not table
    ]
