"""The types of an explanation. As JSON, they are what `rescheduler explain -o json` prints."""

from typing import Literal

from msgspec import field

from rescheduler.cluster.moves import Method, MoveTraffic
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.output.result import Alternative, PlannedMove, Value

HIGHER_IS_BETTER = {criterion.key for criterion in CRITERIA if criterion.benefit}


class RecordedMove(Value, frozen=True):
    """A Move resource, as an explanation shows it."""

    name: str
    pod: str
    replacement: str
    origin: str = field(name="from")
    target: str = field(name="to")
    landed_on: str
    method: Method
    phase: str
    message: str
    gain: float
    reason: str
    created_at: str | None
    finished_at: str | None
    traffic: MoveTraffic | None


class InfeasibleNodes(Value, frozen=True):
    """The nodes that a pod may not go to for one reason.

    The reason reads on from a node's name, as in "has no room for it".
    """

    code: str
    reason: str
    count: int
    examples: list[str]


class Appraisal(Value, frozen=True):
    """How the nodes compare for one pod: the best, the runners-up and the infeasible."""

    # Its target, or else the node with the most gain of those that it may go to.
    best: str | None
    gain: float | None
    gains: dict[str, float]
    # A move must gain more than this.
    threshold: float
    weights: dict[str, float]
    traffic_weight: float
    # Its own node, `best`, and the best-scored others.
    alternatives: list[Alternative]
    barred: list[InfeasibleNodes]


class Explanation(Value, frozen=True):
    """Why one pod moves or stays, or what became of it, with the Moves that it was part of."""

    pod: str
    verdict: Literal["moves", "stays", "gone"]
    # For a pod that stays: as in a plan's `refused`, or `no-gain`.
    code: str | None
    reason: str
    # Oldest first.
    moves: list[RecordedMove]
    node: str | None = None
    workload: str | None = None
    tenant: str | None = None
    planned: PlannedMove | None = None
    # None for a pod that is not scored.
    appraisal: Appraisal | None = None
    warnings: list[str] = field(default_factory=list)
