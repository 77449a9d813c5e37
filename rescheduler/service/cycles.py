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


class Cycles:
    """`turn` keeps the dispatcher from starting on a cycle's Moves before all are written."""

    def __init__(
        self, deps: Dependencies, metrics: Metrics, multi_step: StoredPlan, turn: asyncio.Lock
    ) -> None:
        self._deps, self._metrics, self._multi_step, self._turn = deps, metrics, multi_step, turn
        self._tenants = TenantStatus(deps.api)
        self._said: set[str] = set()
        self._last: tuple[object, Outcome] | None = None

    async def once(self, snapshot: Snapshot, policy: Policy, began: float) -> None:
        """`snapshot` must have been taken since the event loop last ran."""
        version, now = self._deps.informers.store.version, time.time()
        history = History(snapshot.moves.values(), await self._multi_step.read())
        result = await self._outcome(snapshot, version, policy, history, now)
        plan, metrics = result.plan, self._metrics
        metrics.cycle_seconds.observe(time.monotonic() - began)
        metrics.show_plan(plan, result.refused, snapshot.traffic.state)
        metrics.show("breaker_open", history.tripped_until(policy.budgets.breaker) > now)
        wanted = [move for move in plan.moves if move.mode != "observe"]
        notes = [*plan.warnings, *plan.advice]
        notes += [
            f"Would move {move.pod} from {move.origin} to {move.target}: it {move.reason}"
            for move in plan.moves
            if move.mode == "observe"
        ]
        if policy.mode != "observe":
            steerable, problems = await self._steerable(wanted)
            notes += problems
            await self._open(steerable, policy)
            if len(steerable) == len(plan.moves):
                await self._multi_step.write(result.multi_step)
            for move, traffic in result.measured:
                await self._deps.writer.write(move, traffic=traffic)
        # What holds cycle after cycle is said once.
        for note in notes:
            if note not in self._said:
                log.log(logging.INFO if note.startswith("Would") else logging.WARNING, note)
        self._said = set(notes)
        await self._tenants.publish(snapshot, plan)
        metrics.cycles.inc()
        if plan.moves:
            facts = {"moves": len(plan.moves), "misplaced": plan.misplaced, "scored": plan.scored}
            log.info("Planned a cycle", extra={"facts": facts})

    async def _outcome(
        self, snapshot: Snapshot, version: int, policy: Policy, history: History, now: float
    ) -> Outcome:
        """The last one, if all that it rests on is the same."""
        measured = (snapshot.traffic, snapshot.usage, snapshot.unreadable)
        grounds = (version, policy, history.multi_step, in_window(policy.budgets, now), measured)
        if self._last and self._last[0] == grounds and now < self._last[1].until:
            return self._last[1]
        first = self._last is None
        result = await interpreter.planning(
            cycle_outcome, snapshot, policy, history, now, self._deps.cache
        )
        self._last = grounds, result
        if first:
            interpreter.settle()
        return result

    async def _steerable(self, moves: list[PlannedMove]) -> tuple[list[PlannedMove], list[str]]:
        """With no move to make, the probe still runs, so that the metric warns ahead of need."""
        namespaces = {move.pod.partition("/")[0] for move in moves} or {"default"}
        problems = {name: await probe(self._deps.api, name) for name in sorted(namespaces)}
        self._metrics.show("webhook_reachable", not any(problems.values()))
        return (
            [move for move in moves if not problems[move.pod.partition("/")[0]]],
            [f"Nothing is evicted: {problem}" for problem in set(problems.values()) if problem],
        )

    async def _open(self, moves: list[PlannedMove], policy: Policy) -> None:
        async with self._turn:
            for move in moves:
                try:
                    await self._deps.writer.open(move, policy.steering)
                except UserError as error:
                    log.warning("Cannot write a Move for %s: %s", move.pod, error)
