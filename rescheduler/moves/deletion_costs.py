"""Keeps our deletion costs on the pods of workloads that scale, and takes them off all others."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.scope import effective_mode, keeps_placement
from rescheduler.errors import UserError
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.planner import removal_orders
from rescheduler.runtime.pace import Pace

log = logging.getLogger(__name__)

# The cost of the pods that go last. All of ours are above 0, so a pod that has none goes first, as
# the newest would without us.
LAST_OUT = 1000
# The seconds between writes: at rest, and for a workload that has just changed.
_AT_REST, _AFTER_A_CHANGE = 1.1, 0.02
_TICK, _LONGEST_PAUSE = 0.25, 600.0
# A workload with no autoscaler counts as one that scales for so long after it did.
_REMEMBERED_FOR = 7 * 86400.0


def costs_for(pods: Sequence[Pod], order: Sequence[Pod]) -> Iterator[tuple[Pod, int]]:
    """Yields the changes that have a ReplicaSet remove its pods in this order, the last pod first.

    A cost stays wherever it can. An empty order takes all of ours off.
    """
    ordered = {pod.uid for pod in order}
    last = LAST_OUT if order else 0
    yield from ((pod, last) for pod in pods if pod.uid not in ordered and pod.rank != last)
    for ahead, pod in reversed(list(enumerate(order))):
        last = pod.rank if ahead < pod.rank < last else last - 1
        if last != pod.rank:
            yield pod, last


class DeletionCosts:
    """The leader's task that writes deletion costs. `written` is called for each write."""

    def __init__(
        self, deps: Dependencies, snapshot: Callable[[], Snapshot], written: Callable[[], None]
    ) -> None:
        self._deps, self._snapshot, self._written = deps, snapshot, written
        self._view, self._successions = deps.informers.store.view(), deps.successions
        # By workload, the writes that are still to make, the next one last.
        self._due: dict[str, list[tuple[Pod, int]]] = {}
        # When each workload's order was last worked out.
        self._ordered_at: dict[str, float] = {}
        self._began = deps.clock.monotonic()

    async def run(self) -> None:
        """Orders and writes until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._write())
            pace, last, due_at = Pace(), None, 0.0
            while True:
                await asyncio.sleep(_TICK)
                policy, store = self._deps.policy(), self._deps.informers.store
                changed = any(map(self._needs_an_order, self._successions.recent()))
                wanted = changed or time.monotonic() >= due_at or policy != last
                if wanted and pace.due(policy) and self._deps.informers.synced:
                    last, due_at = policy, time.monotonic() + policy.interval
                    if (
                        store.view().hpas
                        or self._successions.scaled_at
                        or self._deps.pod_index.ranked
                    ):
                        async with self._deps.planning.hold():
                            with pace.working(policy, _LONGEST_PAUSE, 1.0):
                                await self._order()

    def _needs_an_order(self, workload: str) -> bool:
        """Returns whether a workload that scales has come to rest since it last got one."""
        successions = self._successions
        if workload not in self._ordered_at and workload not in successions.scaled_at:
            return False
        stale = self._ordered_at.get(workload, 0.0) < successions.changed_at(workload)
        return stale and not successions.is_changing(workload)

    def _scaling(self) -> dict[str, int]:
        """Returns the workloads that scale, each with the fewest replicas that it may have."""
        successions, since = self._successions, self._deps.clock.monotonic() - _REMEMBERED_FOR
        # Our own costs show which did before we began.
        ranked = self._deps.pod_index.ranked.values() if self._began > since else ()
        found = {successions.workload_of(pod): 1 for pod in ranked if pod.rank > 0}
        found |= {workload: 1 for workload, at in successions.scaled_at.items() if at > since}
        return found | {each.target: each.least for each in self._view.hpas.values()}

    def _is_ours(self, workload: str, pods: Sequence[Pod]) -> bool:
        head, policy = self._successions.head(workload), self._deps.policy()
        if not (head and pods) or any(pod.pin or pod.costed for pod in pods):
            return False
        decides = effective_mode(self._view, policy.mode, head.namespace) == "auto"
        return decides and keeps_placement(self._view, policy, head, pods[0].labels)

    async def _order(self) -> None:
        deps, successions, scaling = self._deps, self._successions, self._scaling()
        marked = {successions.workload_of(pod) for pod in deps.pod_index.ranked.values()}
        workloads = (scaling.keys() | marked) - {""}
        now, recent = deps.clock.monotonic(), set(successions.recent())
        pods, at_rest, ours = dict[str, list[Pod]](), set[str](), set[str]()
        for each in workloads:
            pods[each] = successions.pods(each)
            if not successions.is_changing(each):
                at_rest.add(each)
            if self._is_ours(each, pods[each]):
                ours.add(each)
            # There may be thousands, and the webhook shares this loop.
            await asyncio.sleep(0)
        # Those that have waited longest come first, in case the planner cannot take all.
        wanted = sorted(
            (each for each in at_rest & ours & scaling.keys() if len(pods[each]) > scaling[each]),
            key=lambda each: (each not in recent, self._ordered_at.get(each, 0.0), each),
        )
        least = {each: scaling[each] for each in wanted}
        facts = self._snapshot(), deps.policy(), deps.clock.time(), least, deps.cache
        orders = await deps.planning.in_thread(removal_orders, *facts) if wanted else {}
        orders |= {each: [] for each in marked - ours | marked & at_rest - scaling.keys() if each}
        self._ordered_at = {each: self._ordered_at.get(each, 0.0) for each in workloads}
        self._ordered_at |= dict.fromkeys(orders.keys() | at_rest & recent, now)
        for workload, order in orders.items():
            self._due[workload] = list(costs_for(pods[workload], order))[::-1]

    async def _write(self) -> None:
        at_rest_from = 0.0
        while True:
            self._due = {workload: writes for workload, writes in self._due.items() if writes}
            workload = next((x for x in self._successions.recent() if x in self._due), "")
            if not workload and time.monotonic() >= at_rest_from:
                workload = next(iter(self._due), "")
            if not workload:
                await asyncio.sleep(_TICK)
                continue
            pod, cost = self._due[workload].pop()
            pods, changing = (
                self._successions.pods(workload),
                self._successions.is_changing(workload),
            )
            if cost and (changing or not self._is_ours(workload, pods)):
                del self._due[workload]
                self._ordered_at[workload] = 0.0
                continue
            at_rest_from = time.monotonic() + _AT_REST
            try:
                if await edits.rank(self._deps.api, pod, cost):
                    self._written()
            except UserError as error:
                log.warning("Cannot set the deletion cost of %s: %s", pod.key, error)
                self._due.pop(workload, None)
            await asyncio.sleep(_AFTER_A_CHANGE)
