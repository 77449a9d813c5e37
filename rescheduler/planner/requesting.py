"""Plans the move of one pod that a person asks for."""

from msgspec.structs import replace

from rescheduler.cluster.node_query import find_nodes
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.model import Model
from rescheduler.planner.output.displaced import why_nowhere
from rescheduler.planner.output.reasons import apply_and_describe
from rescheduler.planner.output.refusals import failure_reason
from rescheduler.planner.output.remedies import Remedies
from rescheduler.planner.output.result import PlannedMove
from rescheduler.planner.output.subjects import find_subject
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.triggered import depart
from rescheduler.planner.state.history import History

# The Move may as well wait for these to pass.
_BRIEF = ("budget", "cooldown")


def plan_request(
    snapshot: Snapshot, policy: Policy, now: float, key: str, target: str = ""
) -> PlannedMove:
    """Plans a pod's move to a node, or else to its best one.

    It raises a UserError that says why the pod stays, with any remedy.
    """
    if not find_subject(snapshot, key).pods or key not in snapshot.pods:
        raise UserError(f"There is no pod {key}. `kubectl get pods -A` lists them.")
    target = target and find_nodes(snapshot.nodes, [target], ())[0]
    asked = replace(snapshot, requested=frozenset([key]))
    model = Model(asked, policy, History(snapshot.moves.values()), now)
    simulation = Simulation(model)
    step = _step(simulation, key, target)
    if isinstance(step, str):
        raise UserError(f"{key} stays: {step}. Nothing was changed.")
    return apply_and_describe(simulation, step, 0, False, "must")


def _step(simulation: Simulation, key: str, target: str) -> SimulatedMove | str:
    model = simulation.model
    if (p := model.index.row(key)) is None or p not in model.departures:
        return "it is not running on a node"
    if model.index.snapshot.paused or model.tenant(p).mode == "observe":
        return model.index.snapshot.paused or "the mode is observe"
    if refusal := model.refusals[p]:
        return Remedies(model).explained(p, refusal).reason
    if target == model.index.pod(p).node:
        return f"it is on {target} already"
    if target:
        step = simulation.evaluate(p, model.index.nodes.row_of[target])
        overused = step.failures & int(simulation.settings["overused"])
        if failures := simulation.forbids(step, MUST) | overused:
            why = failure_reason(model, step.target, failures).reason
            return f"node {target} {why}; name another, or leave out --to"
    elif depart(simulation, [p], None)[0]:
        [step] = simulation.undo()
    else:
        simulation.gains(p)
        others = model.index.nodes.open.copy()
        others[model.node(p)] = False
        return why_nowhere(simulation.arrays.failures[others]).reason
    held = Budgets(model, starting=True).refusal(p, step.target, step.method, urgent=step.urgent)
    return held.reason if held and held.code not in _BRIEF else step
