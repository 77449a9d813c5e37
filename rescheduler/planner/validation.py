"""Checks written Moves against the cluster as it is, just before they start."""

from collections.abc import Sequence

from msgspec.structs import replace

from rescheduler.cluster.moves import Move
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.model import Model
from rescheduler.planner.output.reasons import failure_reason
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# A Move that meets one of these may start later. Any other refusal cancels it.
RETRY_LATER = {"budget", "tenant-budget", "window", "breaker", "cooldown"}


def validate(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    moves: Sequence[Move],
    cache: PlanningCache | None = None,
) -> list[Refusal | None]:
    """Returns for each Move why it cannot start, or None if it can.

    Each is checked beside the running Moves and those accepted before it.
    """
    running = {key: move for key, move in snapshot.moves.items() if not move.waiting}
    history = History(running.values())
    model = Model(replace(snapshot, moves=running), policy, history, now, cache=cache)
    simulation, budgets = Simulation(model), Budgets(model, starting=True)
    return [_check(simulation, budgets, move) for move in moves]


def _check(simulation: Simulation, budgets: Budgets, move: Move) -> Refusal | None:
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
    if (method := model.protections.method(model.class_index(p))) != spec.method:
        return Refusal("changed", f"it would now have to move by {method}")
    target = model.index.nodes.row_of.get(spec.target)
    if target is None or spec.target == spec.origin:
        return Refusal("gone", f"there is no other node named {spec.target}")
    if (gain := simulation.gain(p, target)) is None:
        code, text = failure_reason(simulation.arrays.filter_failures[target])
        return Refusal(code, f"node {spec.target} {text}")
    if gain <= simulation.price and not spec.grouped:
        return Refusal("no-gain", f"its gain has fallen to {gain:.2f}, which is not worth a move")
    if refusal := budgets.refusal(p, target):
        return refusal
    budgets.take(p, model.node(p), target)
    simulation.move(p, target, gain, lingers=True)
    return None
