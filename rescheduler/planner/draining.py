"""Plans for drains alone: what one would do, and the surges that assist another tool's."""

from collections.abc import Collection

from msgspec.structs import replace

from rescheduler.cluster.notices import gets_room
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.model import Model
from rescheduler.planner.output.draining import starting_node
from rescheduler.planner.output.reasons import apply_and_describe
from rescheduler.planner.output.result import PlannedMove
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.search.triggered import depart
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History


def as_drained(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    """Returns the snapshot as it would be once these nodes are marked for a drain."""
    marked = {name: snapshot.nodes[name].drained() for name in names}
    return replace(snapshot, nodes={**snapshot.nodes, **marked})


def plan_assists(
    snapshot: Snapshot, policy: Policy, now: float, pods: Collection[str], cache: PlanningCache
) -> tuple[list[PlannedMove], list[str]]:
    """Plans a surge for each of these pods that can make one. Another tool evicts them.

    It also returns the pods that lack only a node, while one is starting or will be bought.
    """
    asked = replace(snapshot, asked_to_leave=frozenset(pods))
    model = Model(asked, policy, History(snapshot.moves.values()), now, cache=cache)
    simulation, budgets = Simulation(model), Budgets(model, starting=True)
    called = [
        p
        for p, (trigger, _, refusal, _) in model.departures.items()
        if trigger.urgent and not refusal and model.index.pod(p).key in pods
        if not budgets.shut(p)
    ]
    groups, homeless = depart(simulation, called, None)
    simulation.undo()
    surges = (step for [step] in groups if step.method == "surge")
    moves = [
        apply_and_describe(simulation, step, g, False, "must") for g, step in enumerate(surges)
    ]
    starting, nodes = starting_node(model), model.index.nodes.records
    awaiting = (p for p in homeless if starting or gets_room(nodes[model.node(p)]))
    return moves, [model.index.pod(p).key for p in awaiting]
