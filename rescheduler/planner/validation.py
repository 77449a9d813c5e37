"""Checks written Moves against the cluster as it is, just before they start."""

from collections.abc import Sequence

from msgspec.structs import replace

from rescheduler.cluster.moves import Move
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.model import Model
from rescheduler.planner.output.refusals import failure_reason
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import GAIN_IN, SimulatedMove, Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# A Move that meets one of these may start later. Any other refusal cancels it.
RETRY_LATER = {"budget", "tenant-budget", "window", "breaker", "cooldown", "waiting"}
_NEEDS_OTHERS = Refusal("waiting", "it was planned to follow other Moves, which have yet to start")


def validate(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    moves: Sequence[Move],
    cache: PlanningCache | None = None,
) -> list[Refusal | None]:
    """Returns for each Move why it cannot start, or None if it can.

    Each is checked beside the running Moves and the approved ones that pass before it. One that
    fails there is still kept if it is good once the other waiting Moves are made, since that is
    how the planner sees it, and the planner would only propose it again.
    """
    running = {key: move for key, move in snapshot.moves.items() if not move.waiting}
    model = Model(
        replace(snapshot, moves=running), policy, History(running.values()), now, cache=cache
    )
    simulation, budgets = Simulation(model), Budgets(model, starting=True)
    refusals: dict[str, Refusal | None] = {}
    for move in moves:
        step, refusal = _check(simulation, move)
        if step and move.spec.approved:
            refusal = budgets.refusal(step.pod, step.target, step.method)
            if not refusal:
                budgets.take(step.pod, step.origin, step.target, step.method)
                simulation.move(step._replace(lingers=True))
        refusals[move.key] = refusal
    others = [
        move
        for _, move in sorted(snapshot.moves.items())
        if move.waiting
        and not (move.spec.approved and refusals.get(move.key, _NEEDS_OTHERS) is None)
    ]
    for move in moves:
        refusal = refusals[move.key]
        if refusal and refusal.code not in RETRY_LATER and _good_after(simulation, move, others):
            refusals[move.key] = _NEEDS_OTHERS
    return [refusals[move.key] for move in moves]


def _good_after(simulation: Simulation, move: Move, waiting: list[Move]) -> bool:
    """Returns whether a Move is good after those written before it, or after all others."""
    others = [each for each in waiting if each.key != move.key]
    for earlier in ([each for each in others if each.created <= move.created], others):
        start = len(simulation.steps)
        for other in earlier:
            if isinstance(ends := _ends(simulation, other), SimulatedMove):
                simulation.move(ends._replace(lingers=True))
        step, _ = _check(simulation, move)
        simulation.undo(start)
        if step:
            return True
    return False


def _ends(simulation: Simulation, move: Move) -> SimulatedMove | Refusal:
    """Returns a Move's pod and nodes as rows, or why that pod cannot make it."""
    model, spec = simulation.model, move.spec
    p = model.index.row(f"{move.namespace}/{spec.pod}")
    if p is None or (pod := model.index.pod(p)).uid != spec.pod_uid:
        return Refusal("gone", "the pod is gone or was recreated")
    if refusal := model.refusals[p]:
        return refusal
    if any(step.pod == p for step in simulation.steps):
        return Refusal("moving", "it is part of another Move")
    if model.tenant(p).mode == "observe":
        return Refusal("observe", "the mode is observe")
    facts = (
        pod.node,
        pod.owner and pod.owner.uid,
        model.pod_class(p).workload.title,
        model.tenant(p).name,
    )
    if facts != (spec.origin, spec.owner.uid, spec.workload, spec.tenant):
        return Refusal("changed", "the pod's node, owner or tenant is not what the Move says")
    target = model.index.nodes.row_of.get(spec.target)
    if target is None or spec.target == spec.origin:
        return Refusal("gone", f"there is no other node named {spec.target}")
    return SimulatedMove(p, model.node(p), target)


def _check(simulation: Simulation, move: Move) -> tuple[SimulatedMove | None, Refusal | None]:
    """Returns a Move as a step if it fits and pays now, or else why not."""
    if isinstance(ends := _ends(simulation, move), Refusal):
        return None, ends
    spec, step = move.spec, simulation.evaluate(ends.pod, ends.target)
    if failures := simulation.forbids(step, GAIN_IN[spec.tier] if spec.grouped else 0):
        code, text = failure_reason(simulation.model, step.target, failures)
        return None, Refusal(code, f"node {spec.target} {text}")
    if step.method != spec.method:
        return None, Refusal("changed", f"it would now have to move by {step.method}")
    if step.gain <= step.price and not spec.grouped:
        fallen = f"its gain has fallen to {step.gain:.2f}, which is not worth a move"
        return None, Refusal("no-gain", fallen)
    return step, None
