"""A snapshot and a config for the commands that only look: from dumps, or from a live cluster."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.snapshot import Snapshot, Store
from rescheduler.config.parse import parse_policy, policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.dumps import read_dump
from rescheduler.errors import UserError
from rescheduler.kube.client import Api, ApiError, connect
from rescheduler.kube.mirror import read_once
from rescheduler.text import read_text
from rescheduler.traffic.source import TrafficSource
from rescheduler.traffic.usage import UsageSource

Progress = Callable[[str], None]


class Sources(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    dumps: list[Path]
    config: Path | None
    traffic: Path | None


class Inputs(NamedTuple):
    snapshot: Snapshot
    policy: Policy
    warnings: list[str]
    # The moment to plan for.
    now: float


def gather(sources: Sources, progress: Progress) -> Inputs:
    if sources.dumps and (sources.kubeconfig or sources.context):
        raise UserError("Give --snapshot or --kubeconfig, not both")
    config = sources.config
    policy = parse_policy(read_text(config, "config"), str(config)) if config else None
    return asyncio.run(_gather(sources, policy, progress))


async def _gather(sources: Sources, policy: Policy | None, progress: Progress) -> Inputs:
    if sources.dumps:
        snapshot, warnings = _from_dumps(sources.dumps, progress)
        inputs = Inputs(snapshot, policy or Policy(), warnings, time.time())
        return await _measured(inputs, sources, None)
    async with connect(sources.kubeconfig, sources.context) as api:
        snapshot, warnings = await read_once(
            api, lambda kind, count: progress(f"Reading {kind.plural}: {count}")
        )
        policy = policy or await _installed_policy(api, warnings)
        return await _measured(Inputs(snapshot, policy, warnings, time.time()), sources, api)


async def _installed_policy(api: Api, warnings: list[str]) -> Policy:
    """So that the preview shows what the installed service would do."""
    try:
        found = await api.find(kinds.CONFIG_MAP.path("kube-system", "rescheduler"))
    except ApiError as error:
        if error.status != 403:
            raise
        warnings.append("ConfigMap kube-system/rescheduler cannot be read; using the defaults")
        return Policy()
    name = "ConfigMap kube-system/rescheduler"
    return policy_from_data(found.get("data") or {}, name) if found else Policy()


async def _measured(inputs: Inputs, sources: Sources, api: Api | None) -> Inputs:
    policy = inputs.policy
    traffic = await TrafficSource(sources.traffic).read(policy.prometheus, policy.traffic)
    usage, more = await UsageSource(instant=True).read(
        policy.prometheus, policy.traffic.window, api
    )
    snapshot = replace(inputs.snapshot, traffic=traffic, usage=usage)
    return Inputs(snapshot, policy, [*inputs.warnings, *more], inputs.now)


def _from_dumps(paths: list[Path], progress: Progress) -> tuple[Snapshot, list[str]]:
    store = Store()
    for path in paths:
        progress(f"Reading {path}")
        try:
            store.load(read_dump(path))
        except UserError as error:
            raise error if str(path) in str(error) else UserError(f"{path}: {error}") from None
    snapshot = store.snapshot()
    if not snapshot.nodes:
        raise UserError("The snapshot has no nodes. Add the output of `kubectl get nodes -o json`.")
    return snapshot, _absences(snapshot)


def _absences(snapshot: Snapshot) -> list[str]:
    """An absent kind counts as empty, which may hide a constraint."""
    pods = snapshot.pods.values()
    owners = {pod.owner.kind for pod in pods if pod.owner}
    owners |= {each.owner.kind for each in snapshot.replica_sets.values() if each.owner}
    claims = any(mount.type == "persistentVolumeClaim" for pod in pods for mount in pod.spec.mounts)
    stay = "their pods stay"
    return [
        f"the snapshot has no {kind.plural}, so {effect}"
        for kind, table, matters, effect in (
            (kinds.POD, snapshot.pods, True, "there is nothing to move"),
            (kinds.DISRUPTION_BUDGET, snapshot.budgets, True, "no budget holds a pod back"),
            (kinds.NAMESPACE, snapshot.namespaces, True, "no namespace pins its pods"),
            (kinds.SERVICE, snapshot.services, True, "their routing is not counted"),
            (kinds.REPLICA_SET, snapshot.replica_sets, "ReplicaSet" in owners, stay),
            (kinds.DEPLOYMENT, snapshot.deployments, "Deployment" in owners, stay),
            (kinds.STATEFUL_SET, snapshot.stateful_sets, "StatefulSet" in owners, stay),
            (kinds.CLAIM, snapshot.claims, claims, "pods with a claim stay"),
            (kinds.VOLUME, snapshot.volumes, claims, "pods with a claim stay"),
            (kinds.CSI_NODE, snapshot.drivers, claims, "attach limits are not counted"),
        )
        if matters and not table
    ]
