"""The types of an explanation. As JSON, they are what `rescheduler explain -o json` prints."""

from typing import Literal

from msgspec import field

from rescheduler.cluster.records.moves import Method, MoveTraffic
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.output.result import (
    Alternative,
    BrokenConstraint,
    HotSpell,
    NodeLoad,
    PlannedMove,
    Value,
)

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


class PodVerdict(Value, frozen=True):
    """Why one of the pods of a workload or a node moves or stays."""

    pod: str
    node: str | None
    verdict: Literal["moves", "stays"]
    code: str | None
    reason: str
    # As in an `Appraisal`, and None for a pod that is not scored.
    best: str | None = None
    gain: float | None = None
    threshold: float | None = None


class NodeState(Value, frozen=True):
    """A node's load before and after the next cycle, and the pods that it is to get."""

    before: NodeLoad
    after: NodeLoad
    # Why no pod may go to it, as in "is cordoned".
    closed: str | None
    arriving: list[PlannedMove]


class Explanation(Value, frozen=True):
    """Why a pod, or the pods of a workload or a node, move or stay, with their Moves so far."""

    # None if it is about a workload or a node. Those move if any of their pods does.
    pod: str | None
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
    # As in "shop/web-0", "shop/Deployment/web" or "node/a".
    subject: str = ""
    # For a workload or a node.
    pods: list[PodVerdict] = field(default_factory=list)
    # For a workload.
    broken: list[BrokenConstraint] = field(default_factory=list)
    node_state: NodeState | None = None
    # When the node, or the pod's, is hot.
    hot_spells: list[HotSpell] = field(default_factory=list)
