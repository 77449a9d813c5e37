"""A drain, as the command sees it: it marks the nodes, and follows the service's moves."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Iterable
from typing import NamedTuple

from rescheduler import planner
from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.moves import MISSES, Move
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.informers import InformerCache
from rescheduler.moves.cordons import cordon_patch
from rescheduler.planner import RETRY_LATER, History, Refused
from rescheduler.runtime.threads import in_background

_TICK = 0.2
# Budgets and statuses lag behind the last move, so a reason to stay must hold for this long.
_SETTLED_AFTER = 3.0
# No lag explains these, so they hold at once.
_CERTAIN = {"kube-system", "critical", "statefulset", "pinned", "ownerless", "job", "local-storage"}
# A breaker's pause is too long to wait for.
_PASSING = RETRY_LATER - {"breaker"} | {"moving", "node-starting"}


class Progress(NamedTuple):
    """The state of a drain: the Moves that have changed, and the pods still on its nodes."""

    changed: list[Move]
    remaining: int
    # Once nothing more will move: why each of those stays. Until then it is None.
    left: list[Refused] | None
    # The nodes on which somebody has ended the drain, each with how.
    undone: dict[str, str]


async def mark(api: Api, nodes: Iterable[Node], *, drain: bool) -> None:
    """Marks and cordons nodes for a drain, or undoes both. A cordon that was there before stays."""
    for node in nodes:
        patch = cordon_patch(node, drain) or {"metadata": {"annotations": {}}}
        patch["metadata"]["annotations"][well_known.DRAIN] = "true" if drain else None
        await api.patch(kinds.NODE.path(name=node.name), patch)


def _stays_with_node(pod: Pod) -> bool:
    return pod.static or pod.finished or (pod.owner is not None and pod.owner.kind == "DaemonSet")


def _undone(view: Snapshot, names: Collection[str]) -> dict[str, str]:
    """Says for each node whose drain somebody has ended what is now so."""
    nodes = (view.nodes[name] for name in sorted(names) if name in view.nodes)
    return {
        node.name: "its drain annotation was removed" if node.cordoned else "it was uncordoned"
        for node in nodes
        if not (node.drain and node.cordoned)
    }


async def follow(
    informers: InformerCache, policy: Policy, nodes: Collection[str], patience: float
) -> AsyncIterator[Progress]:
    """Yields the progress of a drain until nothing more will move, or for `patience` seconds."""
    store, began = informers.store, time.monotonic()
    phases = {move.key: move.phase for move in store.view().moves.values() if not move.open}
    before = set[str]()
    changed_at = looked_at = advanced_at = began
    await informers.catch_up(lambda view: not _undone(view, nodes))
    while True:
        await asyncio.sleep(_TICK)
        view, now = store.view(), time.monotonic()
        undone = _undone(view, nodes)
        drained = set(nodes) - undone.keys()
        pods = [p for p in view.pods.values() if p.node in drained and not _stays_with_node(p)]
        uids = {pod.uid for pod in pods}
        moves = [
            m for m in view.moves.values() if m.spec.origin in drained or m.spec.room_for in uids
        ]
        changed = [move for move in moves if phases.get(move.key) != move.phase]
        phases |= {move.key: move.phase for move in changed}
        # Not any change: Moves that are cancelled or expire could follow each other for ever.
        if before - uids or any(move.phase in ("Succeeded", *MISSES) for move in changed):
            advanced_at = now
        changed_at, before = now if changed or uids != before else changed_at, uids
        busy = any(move.open for move in moves)
        # With a service that has stopped, nothing would ever change.
        silence = policy.moves.proposal_lifetime if busy else policy.moves.timeout + policy.interval
        given_up = now - began > patience or now - advanced_at > silence
        left: list[Refused] | None = [] if not (pods or busy) else None
        settled = now - max(changed_at, looked_at) > _SETTLED_AFTER
        if given_up or (pods and not busy and (settled or changed_at > looked_at)):
            left, more = await in_background(_left, informers.snapshot(), policy, pods)
            certain = all(each.code in _CERTAIN for each in left)
            left = left if given_up or certain or (settled and not more) else None
            looked_at = time.monotonic()
        yield Progress(changed, len(pods), left, undone)
        if left is not None:
            return


def _left(snapshot: Snapshot, policy: Policy, pods: list[Pod]) -> tuple[list[Refused], bool]:
    """Returns why each of these pods is still there, and whether any may yet leave."""
    now = time.time()
    plan = planner.plan(snapshot, policy, History(snapshot.moves.values()), now)
    known: dict[str, Refused] = {each.pod: each for each in (plan.drain.left if plan.drain else ())}
    for move in plan.moves:
        known[move.pod] = Refused(move.pod, "waiting", "the service has yet to start its move")
    left = []
    for pod in sorted(pods, key=lambda pod: pod.key):
        if pod.terminating:
            code = "waiting" if now < pod.stops_by + policy.interval else "terminating"
            left.append(Refused(pod.key, code, "it is still terminating"))
        else:
            unplanned = Refused(pod.key, "waiting", "the service has yet to plan its move")
            left.append(known.get(pod.key, unplanned))
    return left, any(each.code in _PASSING for each in left)
