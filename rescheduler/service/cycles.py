"""The leader's planning cycle."""

import asyncio
import logging
import math
import secrets
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.config.scope import effective_mode
from rescheduler.errors import UserError
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.room_keeper import RoomKeeper
from rescheduler.planner import (
    History,
    Outcome,
    Plan,
    PlannedMove,
    cycle_outcome,
    in_window,
)
from rescheduler.service import interpreter
from rescheduler.service.metrics import Metrics
from rescheduler.service.stored_plan import StoredPlan
from rescheduler.webhook.registration import probe, probed_namespaces

log = logging.getLogger(__name__)

# How often a cycle plans, if the probe fails in more namespaces each time.
_MOST_PLANS = 3
_MOST_REMOVALS = 100


def _to_make(plan: Plan) -> list[PlannedMove]:
    return [move for move in plan.moves if move.mode != "observe"]


def _namespace(move: PlannedMove) -> str:
    return move.pod.partition("/")[0]


def _group_labels(plan: Plan) -> dict[int, str]:
    """Makes a label for each group of which the plan has more than one move."""
    sizes = Counter(move.group for move in plan.moves if move.grouped)
    return {g: f"{secrets.token_hex(6)}-{size}" for g, size in sizes.items() if size > 1}


class CycleRunner:
    """Runs the leader's planning cycles, each from a snapshot to created Moves.

    `start_lock` keeps the dispatcher from starting on a cycle's Moves before all are created.
    """

    def __init__(
        self,
        deps: Dependencies,
        metrics: Metrics,
        stored: StoredPlan,
        start_lock: asyncio.Lock,
        keeper: RoomKeeper,
    ) -> None:
        self._deps, self._metrics = deps, metrics
        self._stored, self._start_lock, self._keeper = stored, start_lock, keeper
        # The namespaces that failed the last probe of the webhook.
        self._unsteerable: set[str] = set()
        self._logged: set[str] = set()
        self._last: tuple[object, Outcome] | None = None

    async def run_once(self, snapshot: Snapshot, policy: Policy, began: float) -> Plan:
        """Plans one cycle, creates its Moves, and updates the metrics.

        `snapshot` must have been taken since the event loop last ran.
        """
        version, now = self._deps.informers.store.version, self._deps.clock.time()
        history = History(snapshot.moves.values(), await self._stored.read())
        # A leader's first snapshot is older than its reading of the ConfigMap.
        snapshot = replace(snapshot, pool_history=self._stored.pool_history)
        result, problems = await self._steerable_outcome(snapshot, version, policy, history, now)
        plan, metrics = result.plan, self._metrics
        metrics.cycle_seconds.observe(self._deps.clock.monotonic() - began)
        metrics.observe_plan(plan, result.refused, snapshot.traffic.state)
        metrics.observe_breakers(result.halted, result.halted_tenants)
        notes = [(logging.WARNING, text) for text in (*plan.warnings, *plan.advice)]
        notes += [(logging.WARNING, str(each)) for each in plan.broken if each.hard]
        previews = [
            f"Would move {move.pod} from {move.origin} to {move.target}: it {move.reason}"
            for move in plan.moves
            if move.mode == "observe"
        ]
        notes += [(logging.INFO, text) for text in previews]
        self._stored.pool_history, steps = result.pool_history, history.multi_step
        self._keeper.keep({} if policy.mode == "observe" else plan.room)
        if policy.mode != "observe":
            await self._remove(snapshot, policy, plan.removals)
            steerable = [move for move in _to_make(plan) if _namespace(move) not in problems]
            notes += [(logging.WARNING, f"Nothing is evicted: {x}") for x in {*problems.values()}]
            await self._create_moves(steerable, _group_labels(plan), policy)
            if len(steerable) == len(plan.moves):
                steps = result.multi_step
            for move, traffic in result.measured:
                try:
                    await self._deps.writer.update_status(move, traffic=traffic)
                except UserError as error:
                    log.warning("Cannot record what Move %s saved: %s", move.key, error)
        await self._stored.write(steps)
        # What holds cycle after cycle is logged once.
        for level, text in notes:
            if text not in self._logged:
                log.log(level, text)
        self._logged = {text for _, text in notes}
        if plan.moves:
            facts = {"moves": len(plan.moves), "misplaced": plan.misplaced, "scored": plan.scored}
            log.info("Planned a cycle", extra={"facts": facts})
        return plan

    async def _outcome(
        self, snapshot: Snapshot, version: int, policy: Policy, history: History, now: float
    ) -> Outcome:
        """Plans in a thread, or returns the last outcome if all that it rests on is the same."""
        measured = (snapshot.traffic, snapshot.usage, snapshot.profiles, snapshot.prices)
        state = (
            version,
            snapshot.unreadable,
            snapshot.unsteerable,
            snapshot.pauses,
            history.multi_step,
        )
        inputs = (state, snapshot.pool_history, policy, in_window(policy.budgets, now), measured)
        if self._last and self._last[0] == inputs and now < self._last[1].until:
            return self._last[1]
        first = self._last is None
        result = await self._deps.planning.in_thread(
            cycle_outcome, snapshot, policy, history, now, self._deps.cache
        )
        self._last = inputs, result
        if first:
            interpreter.freeze_heap()
        return result

    async def _steerable_outcome(
        self, snapshot: Snapshot, version: int, policy: Policy, history: History, now: float
    ) -> tuple[Outcome, dict[str, str]]:
        """Plans without the namespaces in which the webhook does not answer, and returns those too.

        Their moves would never start, and would take the budget from the others' in every cycle.
        """
        if policy.mode == "observe":
            self._metrics.set_gauge("webhook_reachable", math.nan)
            return await self._outcome(snapshot, version, policy, history, now), {}
        probed = await self._probe(self._unsteerable & snapshot.namespaces.keys())
        spare = [name for name in probed_namespaces(policy) if name in snapshot.namespaces][:1]
        for _ in range(_MOST_PLANS):
            known = {name: problem for name, problem in probed.items() if problem}
            planned = replace(snapshot, unsteerable=known)
            result = await self._outcome(planned, version, policy, history, now)
            # With no move to make the probe still runs, so that the metric warns ahead of need.
            wanted = set(map(_namespace, _to_make(result.plan)))
            probed |= await self._probe((wanted or set(spare)) - probed.keys())
            if not any(probed[name] for name in wanted):
                break
        problems = {name: problem for name, problem in probed.items() if problem}
        self._unsteerable = set(problems)
        self._metrics.set_gauge("webhook_reachable", not problems)
        return result, problems

    async def _probe(self, namespaces: Iterable[str]) -> dict[str, str]:
        """Returns each namespace's problem, or "" where the webhook answers."""
        return {name: await probe(self._deps.api, name) for name in sorted(namespaces)}

    async def _remove(self, snapshot: Snapshot, policy: Policy, failed: list[str]) -> None:
        """Removes failed pods. An eviction deletes one, and takes nothing from its budget."""
        pods = (snapshot.pods[key] for key in failed)
        due = (p for p in pods if effective_mode(snapshot, policy.mode, p.namespace) == "auto")
        for pod in islice(due, _MOST_REMOVALS):
            try:
                if (
                    await evict(self._deps.api, pod.namespace, pod.name, pod.uid)
                    is Eviction.ACCEPTED
                ):
                    self._metrics.removed_pods.inc()
                    log.info("Removed the failed pod %s", pod.key)
            except UserError as error:
                log.warning("Cannot remove the failed pod %s: %s", pod.key, error)

    async def _create_moves(
        self, moves: list[PlannedMove], groups: dict[int, str], policy: Policy
    ) -> None:
        async with self._start_lock:
            for move in moves:
                try:
                    await self._deps.writer.create(
                        move, policy.steering, groups.get(move.group, "")
                    )
                except UserError as error:
                    log.warning("Cannot write a Move for %s: %s", move.pod, error)
