"""Checks written Moves against the cluster as it is, just before they start."""

from collections.abc import Sequence

from msgspec.structs import replace

from rescheduler.cluster.moves import Move
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.model import Model
from rescheduler.planner.output.reasons import veto_reason
from rescheduler.planner.search.budgets import Allowance
from rescheduler.planner.search.simulation import Board
from rescheduler.planner.state.cache import Memo
from rescheduler.planner.state.history import History

# A Move that meets one of these may start later. Any other refusal cancels it.
WAITS = {"budget", "tenant-budget", "window", "breaker", "cooldown"}


def recheck(
    snapshot: Snapshot, policy: Policy, now: float, moves: Sequence[Move], memo: Memo | None = None
) -> list[Refusal | None]:
    """For each Move, why it cannot start beside the running ones and those before it."""
    running = {key: move for key, move in snapshot.moves.items() if not move.waiting}
    history = History(running.values())
    model = Model(replace(snapshot, moves=running), policy, history, now, memo=memo)
    board, allowance = Board(model), Allowance(model, starting=True)
    return [_check(board, allowance, move) for move in moves]


def _check(board: Board, allowance: Allowance, move: Move) -> Refusal | None:
    model, spec = board.model, move.spec
    p = model.census.row(f"{move.namespace}/{spec.pod}")
    if p is None or (pod := model.census.pod(p)).uid != spec.pod_uid:
        return Refusal("gone", "the pod is gone or was recreated")
    if refusal := model.refusals[p]:
        return refusal
    if any(step.pod == p for step in board.steps):
        return Refusal("moving", "it is part of another Move")
    if model.party(p).mode == "observe":
        return Refusal("observe", "the mode is observe")
    facts = (
        pod.node,
        pod.owner and pod.owner.uid,
        model.shape(p).workload.title,
        model.party(p).name,
    )
    if facts != (spec.origin, spec.owner.uid, spec.workload, spec.tenant):
        return Refusal("changed", "the pod's node, owner or tenant is not what the Move says")
    if (method := model.protections.method(model.shape_index(p))) != spec.method:
        return Refusal("changed", f"it would now have to move by {method}")
    target = model.census.nodes.index.get(spec.target)
    if target is None or spec.target == spec.origin:
        return Refusal("gone", f"there is no other node named {spec.target}")
    if (gain := board.gain(p, target)) is None:
        code, text = veto_reason(board.arrays.veto[target])
        return Refusal(code, f"node {spec.target} {text}")
    if gain <= board.price and not spec.grouped:
        return Refusal("no-gain", f"its gain has fallen to {gain:.2f}, which is not worth a move")
    if refusal := allowance.refusal(p, target):
        return refusal
    allowance.take(p, model.node(p), target)
    board.move(p, target, gain, lingers=True)
    return None
