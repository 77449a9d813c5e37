"""Assists other tools' drains: it holds an eviction that would do harm while the pod surges.

Every replica answers evictions, and writes the Moves for those that it holds. So a Move is also
how the others know of a hold, and since when.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from rescheduler.cluster.moves import MISSES, Move
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.lookups import live_nodes
from rescheduler.planner import effective_mode, plan_assists
from rescheduler.runtime.threads import run_without_gc

log = logging.getLogger(__name__)

# The API server waits 2 s for the webhook, and would then let the eviction through.
_ANSWER_WITHIN = 1.2
# A drain sends all of a node's evictions at once, and they are planned together.
_GATHERING = 0.05
# A pod that was let through is not held again for this long, nor is one for which so many Moves
# have come to nothing.
_LET_THROUGH_FOR, _MOST_TRIES = 3600.0, 3
# A pod that could not surge is not planned for again so soon.
_REPLAN_AFTER = 15.0


def at_risk(view: Snapshot, pod: Pod, siblings: list[Pod]) -> bool:
    """Whether evicting a pod would leave its workload dark, or be refused by its budget.

    A sibling on a node that is leaving too does not count: it may be evicted in the same moment.
    """
    staying = (
        each.serving and (node := view.nodes.get(each.node)) and not node.leaving
        for each in siblings
        if each.uid != pod.uid
    )
    return not any(staying) or any(
        pdb.namespace == pod.namespace and not pdb.allowed and pdb.selector.matches(pod.labels)
        for pdb in view.pdbs.values()
    )


class Assistant:
    """Decides which evictions to hold. `has_leader` says whether one is there to surge."""

    def __init__(
        self, deps: Dependencies, snapshot: Callable[[], Snapshot], has_leader: Callable[[], bool]
    ) -> None:
        self._deps, self._snapshot, self._has_leader = deps, snapshot, has_leader
        # By the pod's UID: when we first held it, and when we last found that it cannot surge.
        self._held_since: dict[str, float] = {}
        self._declined_at: dict[str, float] = {}
        # The pods to plan for, each with whether it got a Move.
        self._asked: dict[str, tuple[Pod, asyncio.Future[bool]]] = {}
        self._woken = asyncio.Event()

    async def holds(self, namespace: str, name: str) -> str:
        """Returns why the eviction of a pod must be tried again later, or "" to let it through."""
        view, policy = self._deps.informers.store.view(), self._deps.policy()
        pod = view.pods.get(f"{namespace}/{name}")
        if not (policy.drain.assist and pod and pod.serving and self._has_leader()):
            return ""
        automatic = effective_mode(view, policy.mode, namespace) == "auto" and not view.paused
        if not (automatic and self._deps.informers.synced):
            return ""
        now = time.time()
        moves = [m for m in view.moves.values() if m.spec.pod_uid == pod.uid]
        moves = [m for m in moves if m.namespace == namespace and m.spec.method == "surge"]
        tries = [m for m in moves if m.urgent and m.created > now - _LET_THROUGH_FOR]
        since = min([self._held_since.get(pod.uid, now), *(m.created for m in tries)])
        if now >= since + policy.moves.timeout or not await self._needs_time(pod, moves, tries):
            return ""
        self._held_since[pod.uid] = since
        left = since + policy.moves.timeout - now
        return f"the rescheduler is starting a replacement first, for at most {left:.0f} s more"

    async def _needs_time(self, pod: Pod, moves: list[Move], tries: list[Move]) -> bool:
        view, owner = self._deps.informers.store.view(), pod.owner or pod.detached_from
        owned = self._deps.informers.store.pods_by_owner.of
        if owner is None or owner.kind != "ReplicaSet":
            return False
        running = any(move.running for move in moves)
        if not running and not at_risk(
            view, pod, list(owned(f"{pod.namespace}/ReplicaSet/{owner.name}"))
        ):
            return False
        leaving = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_WITHIN):
                if not (leaving := await self._leaving(pod.node)):
                    return False
                if running or any(move.waiting and move.spec.approved for move in moves):
                    return True
                if len(tries) >= _MOST_TRIES or any(move.phase in MISSES for move in tries):
                    return False
                return await self._surges(pod)
        # A large cluster takes longer to plan. The evictor's next try finds the answer.
        return leaving

    async def _leaving(self, name: str) -> bool:
        """Whether a live node is leaving. An eviction can outrun the event of its cordon."""
        informers = self._deps.informers
        node = informers.store.view().nodes.get(name)
        if node and not node.leaving:
            with contextlib.suppress(UserError):
                node = (await live_nodes(self._deps.api.urgent(_ANSWER_WITHIN), {name})).get(name)
        return bool(node and node.leaving and node.ready)

    async def _surges(self, pod: Pod) -> bool:
        if time.time() < self._declined_at.get(pod.uid, 0) + _REPLAN_AFTER:
            return False
        if pod.key not in self._asked:
            self._asked[pod.key] = pod, asyncio.get_running_loop().create_future()
            self._woken.set()
        return await asyncio.shield(self._asked[pod.key][1])

    async def run(self) -> None:
        """Plans and writes a surge for each eviction that waits for one, until it is cancelled."""
        while True:
            await self._woken.wait()
            await asyncio.sleep(_GATHERING)
            self._woken.clear()
            asked, written = dict(self._asked), set[str]()
            try:
                await self._write_moves([pod for pod, _ in asked.values()], written)
            except Exception:  # Whatever goes wrong here, the drain must go on.
                log.exception("Cannot assist a drain, so its evictions are let through")
            now = time.time()
            for key, (pod, answer) in asked.items():
                del self._asked[key]
                answer.set_result(key in written)
                if key not in written:
                    self._declined_at[pod.uid] = now
            for table in (self._held_since, self._declined_at):
                for uid in [uid for uid, at in table.items() if at < now - _LET_THROUGH_FOR]:
                    del table[uid]

    async def _write_moves(self, pods: list[Pod], written: set[str]) -> None:
        deps, nodes = self._deps, {pod.node for pod in pods}
        await deps.informers.catch_up(
            lambda view: all(view.nodes[name].leaving for name in nodes & view.nodes.keys()), 2
        )
        async with deps.planning.hold():
            policy, keys = deps.policy(), {pod.key for pod in pods}
            planned = await run_without_gc(
                plan_assists, self._snapshot(), policy, time.time(), keys, deps.cache
            )
        for move in planned:
            try:
                await deps.writer.create(move, policy.steering)
                written.add(move.pod)
            except UserError as error:
                log.warning("Cannot write a Move for %s: %s", move.pod, error)
