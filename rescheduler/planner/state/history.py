"""What earlier moves mean for the next ones: backoff, cooldown and the no-return guard.

It is read from Moves, so it survives a restart.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rescheduler.cluster.records.moves import MISSES, Move
from rescheduler.config.policy import BudgetConfig, Policy

HOUR = 3600.0
REMEMBERED_MOVES = 3
REMEMBERED_FOR = 6 * HOUR


class PlannedStep(NamedTuple):
    """One step of a multi-step plan.

    Any replica on the origin will do, unless a pod is named.
    """

    workload: str
    origin: str
    target: str
    pod: str = ""
    # When an earlier step of its group last started, or 0.
    begun: float = 0.0


# Groups of steps that are still to be started, in order.
MultiStepPlan = tuple[tuple[PlannedStep, ...], ...]


def kept_for(move: Move, policy: Policy) -> float:
    """Returns how long a finished Move is kept: `moves.retention`, or while plans count on it."""
    budgets, needs = policy.budgets, [policy.moves.retention, 0.0]
    if move.status.disrupted:
        needs += [HOUR, budgets.cooldown, budgets.breaker.pause]
    if move.phase == "Succeeded":
        needs += [REMEMBERED_FOR]
    if move.phase in MISSES:
        needs += [2 * budgets.backoff.longest, 2 * budgets.breaker.pause]
    return max(needs)


def _backoff(misses: int, budgets: BudgetConfig) -> float:
    return min(budgets.backoff.first * 2.0 ** min(misses - 1, 40), budgets.backoff.longest)


class History:
    """The recorded Moves, and what is left of the last cycle's multi-step plan."""

    def __init__(self, moves: Iterable[Move] = (), multi_step: MultiStepPlan = ()) -> None:
        self.moves = sorted(moves, key=lambda move: (move.finished, move.key))
        self.multi_step = multi_step

    def as_of(self, now: float) -> "History":
        """Returns it with no date in the future, by which a Move could hold a budget for ever."""
        return History((move.as_of(now) for move in self.moves), self.multi_step)

    @cached_property
    def conclusive(self) -> list[Move]:
        """The moves that succeeded or missed, and so show whether moving works, oldest first."""
        return [move for move in self.moves if move.phase in ("Succeeded", *MISSES)]

    @cached_property
    def _latest(self) -> dict[str, Move]:
        return {move.workload: move for move in self.conclusive}

    @cached_property
    def _last_disrupted(self) -> dict[str, float]:
        return {
            move.workload: move.finished
            for move in self.moves
            if move.status.disrupted and not move.open and move.phase != "Interrupted"
        }

    def misses(self, workload: str) -> int:
        """Counts a workload's latest moves that missed in a row."""
        latest = self._latest.get(workload)
        return max(latest.status.misses, 1) if latest and latest.phase in MISSES else 0

    def backoff_until(self, workload: str, budgets: BudgetConfig) -> float:
        """Returns when a workload may move again after a miss, or 0 if it has not just missed."""
        if not (misses := self.misses(workload)):
            return 0.0
        return self._latest[workload].finished + _backoff(misses, budgets)

    @cached_property
    def refused_in(self) -> dict[str, list[Move]]:
        """By namespace, the misses that were blamed on it, since its last success."""
        refused: dict[str, list[Move]] = {}
        for move in self.conclusive:
            if move.phase == "Succeeded":
                refused.pop(move.namespace, None)
            elif move.status.blame == "namespace":
                refused.setdefault(move.namespace, []).append(move)
        return refused

    def namespace_backoff_until(self, namespace: str, budgets: BudgetConfig) -> float:
        """Returns when a namespace whose admission has refused a move is tried again, or 0."""
        refused = self.refused_in.get(namespace)
        return refused[-1].finished + _backoff(len(refused), budgets) if refused else 0.0

    @cached_property
    def unreplaced(self) -> dict[str, set[str]]:
        """By namespace, the workloads of which we evicted a pod that got no replacement."""
        found: dict[str, set[str]] = defaultdict(set)
        for move in self._latest.values():
            evicted = move.spec.method != "surge" and move.status.disrupted
            if evicted and move.phase in MISSES and not move.status.replacement:
                found[move.namespace].add(move.workload)
        return dict(found)

    def cooldown_until(self, workload: str, budgets: BudgetConfig) -> float:
        """Returns when a workload's cooldown ends, or 0 if no move has disrupted it."""
        last = self._last_disrupted.get(workload)
        return 0.0 if last is None else last + budgets.cooldown

    def within_the_hour(self, now: float) -> list[Move]:
        """Returns the finished moves that started in the last hour and took a pod away."""
        return [
            move
            for move in self.moves
            if move.status.disrupted and not move.open and move.started > now - HOUR
        ]

    def left(self, now: float) -> dict[str, list[str]]:
        """Returns the nodes that each workload left in its last few moves."""
        origins: dict[str, list[str]] = defaultdict(list)
        for move in self.conclusive:
            # A node that was drained and is back is as good as any.
            if (
                move.phase == "Succeeded"
                and move.finished > now - REMEMBERED_FOR
                and not move.urgent
            ):
                origins[move.workload].append(move.spec.origin)
        return {workload: nodes[-REMEMBERED_MOVES:] for workload, nodes in origins.items()}
