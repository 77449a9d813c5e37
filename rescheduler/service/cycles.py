"""The leader's planning cycle."""

import asyncio
import logging
import time

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies
from rescheduler.planner import History, Outcome, PlannedMove, cycle_outcome, in_window
from rescheduler.service import interpreter
from rescheduler.service.metrics import Metrics
from rescheduler.service.stored_plan import StoredPlan
from rescheduler.service.tenant_status import TenantStatus
from rescheduler.webhook.registration import probe

log = logging.getLogger(__name__)


class CycleRunner:
    """Runs the leader's planning cycles, each from a snapshot to created Moves.

    `start_lock` keeps the dispatcher from starting on a cycle's Moves before all are created.
    """

    def __init__(
        self, deps: Dependencies, metrics: Metrics, multi_step: StoredPlan, start_lock: asyncio.Lock
    ) -> None:
        self._deps, self._metrics = deps, metrics
        self._multi_step, self._start_lock = multi_step, start_lock
        self._tenants = TenantStatus(deps.api)
        self._logged: set[str] = set()
        self._last: tuple[object, Outcome] | None = None

    async def run_once(self, snapshot: Snapshot, policy: Policy, began: float) -> None:
        """Plans one cycle, creates its Moves, and updates the metrics and the Tenants' status.

        `snapshot` must have been taken since the event loop last ran.
        """
        version, now = self._deps.informers.store.version, time.time()
        history = History(snapshot.moves.values(), await self._multi_step.read())
        result = await self._outcome(snapshot, version, policy, history, now)
        plan, metrics = result.plan, self._metrics
        metrics.cycle_seconds.observe(time.monotonic() - began)
        metrics.observe_plan(plan, result.refused, snapshot.traffic.state)
        metrics.set_gauge("breaker_open", history.tripped_until(policy.budgets.breaker) > now)
        wanted = [move for move in plan.moves if move.mode != "observe"]
        notes = [(logging.WARNING, text) for text in (*plan.warnings, *plan.advice)]
        previews = [
            f"Would move {move.pod} from {move.origin} to {move.target}: it {move.reason}"
            for move in plan.moves
            if move.mode == "observe"
        ]
        notes += [(logging.INFO, text) for text in previews]
        if policy.mode != "observe":
            steerable, problems = await self._steerable(wanted)
            notes += [(logging.WARNING, text) for text in problems]
            await self._create_moves(steerable, policy)
            if len(steerable) == len(plan.moves):
                await self._multi_step.write(result.multi_step)
            for move, traffic in result.measured:
                await self._deps.writer.update_status(move, traffic=traffic)
        # What holds cycle after cycle is logged once.
        for level, text in notes:
            if text not in self._logged:
                log.log(level, text)
        self._logged = {text for _, text in notes}
        await self._tenants.publish(snapshot, plan)
        metrics.cycles.inc()
        if plan.moves:
            facts = {"moves": len(plan.moves), "misplaced": plan.misplaced, "scored": plan.scored}
            log.info("Planned a cycle", extra={"facts": facts})

    async def _outcome(
        self, snapshot: Snapshot, version: int, policy: Policy, history: History, now: float
    ) -> Outcome:
        """Plans in a thread, or returns the last outcome if all that it rests on is the same."""
        measured = (snapshot.traffic, snapshot.usage, snapshot.unreadable)
        inputs = (version, policy, history.multi_step, in_window(policy.budgets, now), measured)
        if self._last and self._last[0] == inputs and now < self._last[1].until:
            return self._last[1]
        first = self._last is None
        result = await interpreter.run_without_gc(
            cycle_outcome, snapshot, policy, history, now, self._deps.cache
        )
        self._last = inputs, result
        if first:
            interpreter.freeze_heap()
        return result

    async def _steerable(self, moves: list[PlannedMove]) -> tuple[list[PlannedMove], list[str]]:
        """Returns the moves in whose namespace the webhook answers, and the others' problems.

        With no move to make, the probe still runs, so that the metric warns ahead of need.
        """
        namespaces = {move.pod.partition("/")[0] for move in moves} or {"default"}
        problems = {name: await probe(self._deps.api, name) for name in sorted(namespaces)}
        self._metrics.set_gauge("webhook_reachable", not any(problems.values()))
        return (
            [move for move in moves if not problems[move.pod.partition("/")[0]]],
            [f"Nothing is evicted: {problem}" for problem in set(problems.values()) if problem],
        )

    async def _create_moves(self, moves: list[PlannedMove], policy: Policy) -> None:
        async with self._start_lock:
            for move in moves:
                try:
                    await self._deps.writer.create(move, policy.steering)
                except UserError as error:
                    log.warning("Cannot write a Move for %s: %s", move.pod, error)
