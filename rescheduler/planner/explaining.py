"""All that bears on one pod: the Moves that it was part of, and why it moves next or stays.

The verdict is read from the next cycle's plan, so the two cannot disagree. Encoded as JSON, an
`Explanation` is what `rescheduler explain -o json` prints.
"""

import difflib
from collections import defaultdict
from typing import Literal

import numpy as np
from msgspec import field
from msgspec.structs import replace

from rescheduler.cluster.moves import Method, Move, MoveTraffic
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.planner.costs.criteria import CRITERIA
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.gains import BENEFIT
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons
from rescheduler.planner.output.result import Alternative, PlannedMove, Value
from rescheduler.planner.planning import cycle
from rescheduler.planner.search.simulation import Board
from rescheduler.planner.state.cache import Memo
from rescheduler.planner.state.history import Agenda, History

HIGHER_IS_BETTER = {c.key for c, benefit in zip(CRITERIA, BENEFIT, strict=True) if benefit}
_EXAMPLES = 3


class RecordedMove(Value, frozen=True):
    """A Move resource."""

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


class Barred(Value, frozen=True):
    """The nodes that a pod may not go to for one reason, which reads on from a node's name."""

    code: str
    reason: str
    count: int
    examples: list[str]


class Appraisal(Value, frozen=True):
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
    barred: list[Barred]


class Explanation(Value, frozen=True):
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


def explain(snapshot: Snapshot, policy: Policy, now: float, key: str) -> Explanation:
    moves = _moves_of(snapshot, key)
    recorded = [_recorded(move) for move in moves]
    if (pod := snapshot.pods.get(key)) is None:
        if not moves:
            raise UserError(_unknown(snapshot, key))
        return Explanation(key, "gone", None, _fate(snapshot, moves), recorded)
    history, memo = History(snapshot.moves.values()), Memo()
    plan, agenda, stays = cycle(Model(snapshot, policy, history, now, memo=memo))
    # The cycle's own model has its moves made.
    model = Model(snapshot, policy, history, now, memo=memo)
    told = Explanation(key, "stays", "not-ready", "", recorded, pod.node or None)
    told = replace(told, warnings=plan.warnings)
    p = model.census.row(key)
    if p is None or not pod.node or not pod.alive:
        return replace(told, reason=_why_not_running(pod))
    board = Board(model)
    planned = next((move for move in plan.moves if move.pod == key), None)
    appraisal = _appraise(board, p) if model.judged[p] else None
    told = replace(told, workload=model.shape(p).workload.title, tenant=model.party(p).name)
    if planned and appraisal:
        # The figures at its turn, which earlier moves of the cycle have changed.
        appraisal = replace(appraisal, best=planned.target, gain=planned.gain, gains=planned.gains)
        appraisal = replace(appraisal, alternatives=planned.alternatives)
        told = replace(told, verdict="moves", code=None, reason=f"it {planned.reason}")
        return replace(told, planned=planned, appraisal=appraisal)
    code, reason = stays.of(p) or _why_it_stays(board, p, agenda)
    return replace(told, code=code, reason=reason, appraisal=appraisal)


def _appraise(board: Board, p: int) -> Appraisal:
    model, arrays, origin = board.model, board.arrays, board.model.node(p)
    gains = board.gains(p, scored=True)
    barred: dict[Refusal, list[str]] = defaultdict(list)
    for n in np.flatnonzero(arrays.veto).tolist():
        barred[reasons.veto_reason(int(arrays.veto[n]))].append(model.nodes[n])
    others = [n for n in np.flatnonzero(arrays.veto == 0).tolist() if n != origin]
    best = max(others, key=gains.__getitem__, default=None)
    first = [origin] if best is None else [origin, best]
    # Before the gain's terms, whose kernel writes over the scores.
    alternatives = reasons.alternatives(board, gains, first)
    weights = arrays.weights[model.shape_index(p)].tolist()
    return Appraisal(
        best=None if best is None else model.nodes[best],
        gain=None if best is None else round(float(gains[best]), 3),
        gains={} if best is None else reasons.gain_by_term(board, p, best),
        threshold=board.price,
        weights={c.key: round(weight, 4) for c, weight in zip(CRITERIA, weights, strict=True)},
        traffic_weight=model.policy.traffic.weight,
        alternatives=alternatives,
        barred=[
            Barred(*why, len(nodes), nodes[:_EXAMPLES])
            for why, nodes in sorted(barred.items(), key=lambda each: -len(each[1]))
        ],
    )


def _why_it_stays(board: Board, p: int, agenda: Agenda) -> Refusal:
    """For a pod that is free to move, and of which the plan says nothing."""
    model, pod = board.model, board.model.census.pod(p)
    workload = model.shape(p).workload
    for step in (errand for group in agenda for errand in group):
        if (step.workload, step.origin) == (workload.key, pod.node) and step.pod in ("", pod.name):
            later = f"a later step of a long plan takes a pod of {workload.title} from here"
            return Refusal("waiting", f"{later} to {step.target}")
    finding = board.survey(np.arange(model.movable.size) == p)[p]
    if finding["gain"] > board.price:
        return Refusal("no-gain", "its move no longer pays once the next cycle's others are made")
    return Refusal("no-gain", f"no move of it would gain more than movePrice ({board.price:g})")


def _why_not_running(pod: Pod) -> str:
    if not pod.alive:
        return "it has finished" if pod.finished else "it is being deleted"
    if pod.node:
        return f"its node {pod.node} is unknown"
    return "it waits at our scheduling gate" if pod.gated else "it is on no node yet"


def _moves_of(snapshot: Snapshot, key: str) -> list[Move]:
    """Those that name the pod, those that led up to them, and those of its successors."""
    namespace, _, name = key.partition("/")
    nearby = [move for move in snapshot.moves.values() if move.namespace == namespace]
    found = {m.key: m for m in nearby if name in (m.spec.pod, m.status.replacement)}
    while True:
        moved = {move.spec.pod_uid for move in found.values()}
        made = {move.status.replacement_uid for move in found.values()}
        linked = (m for m in nearby if m.status.replacement_uid in moved or m.spec.pod_uid in made)
        if not (more := {move.key: move for move in linked if move.key not in found}):
            return sorted(found.values(), key=lambda m: (m.created, m.open, m.finished, m.key))
        found |= more


def _recorded(move: Move) -> RecordedMove:
    spec, status = move.spec, move.status
    return RecordedMove(
        name=move.key,
        pod=f"{move.namespace}/{spec.pod}",
        replacement=status.replacement and f"{move.namespace}/{status.replacement}",
        origin=spec.origin,
        target=spec.target,
        landed_on=status.landed_on,
        method=spec.method,
        phase=move.phase,
        message=status.message,
        gain=spec.gain,
        reason=spec.reason,
        created_at=move.metadata.creation_timestamp,
        finished_at=status.finished_at,
        traffic=status.traffic,
    )


def _fate(snapshot: Snapshot, moves: list[Move]) -> str:
    for move in reversed(moves):
        # After a rollback it is the replacement that is gone.
        for name in (move.status.replacement, move.spec.pod):
            if (heir := snapshot.pods.get(f"{move.namespace}/{name}")) and heir.alive:
                return f"{heir.key} is in its place" + (f", on {heir.node}" if heir.node else "")
    return f"no pod that its Moves name is left of {moves[-1].spec.workload}"


def _unknown(snapshot: Snapshot, key: str) -> str:
    namespace, _, name = key.partition("/")
    pods = snapshot.pods.values()
    neighbours = sorted(pod.name for pod in pods if pod.namespace == namespace)
    alike = [each for each in neighbours if each.startswith(name)]
    guesses = sorted(pod.key for pod in pods if pod.name == name) or [
        f"{namespace}/{each}" for each in alike or difflib.get_close_matches(name, neighbours)
    ]
    remedy = f"`kubectl get pods -n {namespace}` lists its pods; Moves last for moves.retention."
    if guesses:
        remedy = f"Did you mean {' or '.join(guesses[:_EXAMPLES])}?"
    return f"There is no pod {key}, and no Move names it. {remedy}"
