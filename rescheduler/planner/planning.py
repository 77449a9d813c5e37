"""Makes a plan from a snapshot. Planning is pure: the same arguments give the same plan."""

from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.snapshot import SOURCES, Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.locality import edge_shares
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons, totals
from rescheduler.planner.output.refusals import Refusals
from rescheduler.planner.output.result import Plan
from rescheduler.planner.search import multi_step
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.greedy import Greedy
from rescheduler.planner.search.multi_step import Group
from rescheduler.planner.search.sequence import search
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.state.history import History, MultiStepPlan


class Cycle(NamedTuple):
    """The result of planning one cycle."""

    # It lists no refused pod, since there may be very many. `refusals` has them.
    plan: Plan
    # What is left of a multi-step plan, for the next cycle's history.
    multi_step: MultiStepPlan
    refusals: Refusals


def plan(
    snapshot: Snapshot,
    policy: Policy,
    history: History,
    now: float,
    *,
    until_stable: bool = False,
    max_moves: int | None = None,
) -> Plan:
    """Plans the next cycle's moves, which can all start at once.

    With `until_stable` or `max_moves` it plans a sequence instead, which ignores budgets but not
    protections.
    """
    model = Model(snapshot, policy, history, now)
    if until_stable or max_moves is not None:
        made, refusals = _sequence(Simulation(model), max_moves)
    else:
        made, _, refusals = plan_cycle(model)
    return replace(made, refused=refusals.listed())


def _sequence(simulation: Simulation, max_moves: int | None) -> tuple[Plan, Refusals]:
    candidates = simulation.find_candidates(simulation.model.judged, scored=True)
    search(simulation, max_moves, candidates)
    groups = simulation.grouped(simulation.undo())
    steps = [(step, g, len(group) > 1) for g, group in enumerate(groups) for step in group]
    waiting = Refusal("budget", f"the {max_moves} moves are better spent on other pods")
    return _report(simulation, candidates, steps, {}, waiting, refind=True)


def plan_cycle(model: Model) -> Cycle:
    """Plans the moves that can start now, within the budgets.

    The moves stay applied to `model`, so the caller can read the totals after them.
    """
    simulation = Simulation(model)
    candidates = simulation.find_candidates(model.judged, scored=True)
    budgets = Budgets(model)
    greedy = Greedy(simulation, budgets)
    groups, rest = _advance(simulation, candidates, budgets, greedy)
    group_of = {
        step.pod: g
        for g, group in enumerate(groups)
        if len(group.steps) > 1
        for step in group.steps
    }
    steps = [
        (
            step,
            group_of.get(step.pod, len(groups) + i),
            step.pod in group_of or step.gain <= simulation.price,
        )
        for i, step in enumerate(simulation.steps)
    ]
    waiting = budgets.halted() or Refusal("waiting", "it waits for other moves to end")
    remaining = multi_step.to_plan(simulation, rest)
    simulation.undo()
    made, refusals = _report(simulation, candidates, steps, greedy.refused, waiting)
    return Cycle(made, remaining, refusals)


def _advance(
    simulation: Simulation, candidates: Array, budgets: Budgets, greedy: Greedy
) -> tuple[list[Group], list[Group]]:
    """Makes the cycle's moves. Returns the multi-step plan's groups, and what is left of them.

    Single moves could take the room that a half-done group has made, or undo a step of it. So only
    tenants that are owed a turn make any meanwhile, and not to the nodes that the group needs.
    """
    model = simulation.model
    groups = multi_step.resume(simulation, model.history.multi_step)
    half_done = multi_step.half_done(model, groups)
    running = any(move.running for move in model.index.snapshot.moves.values())
    first = greedy.owed_a_turn(candidates, [step for group in groups for step in group.steps])
    if first and not half_done:
        greedy.run(None, candidates, first)
        if simulation.steps or (running and not groups):
            return groups, groups
    if not groups and not budgets.halted():
        groups = multi_step.draft(simulation, candidates)
    only = half_done if first and half_done else len(groups)
    rest = multi_step.start(simulation, budgets, groups, greedy.refused, only)
    if first and half_done:
        greedy.reserved[[step.target for group in groups[:only] for step in group.steps]] = True
        greedy.run(None, candidates, first)
    elif not (simulation.steps or half_done or (rest and running)):
        greedy.run(None, candidates)
    return groups, rest


def _report(
    simulation: Simulation,
    candidates: Array,
    steps: list[tuple[SimulatedMove, int, bool]],
    refused: dict[int, Refusal],
    waiting: Refusal,
    *,
    refind: bool = False,
) -> tuple[Plan, Refusals]:
    """Applies the steps and builds the plan that describes them.

    Each step comes with its group's number and whether that group has other steps.
    """
    model = simulation.model
    misplaced = candidates["gain"] > simulation.price
    tenants, jain_index = totals.tenant_reports(model, misplaced)
    shares = edge_shares(model)
    before = after = totals.totals(model, shares)
    moves = [reasons.apply_and_describe(simulation, *step) for step in steps]
    if steps:
        moved = {model.pod_class(step.pod).workload for step in simulation.steps}
        edges = model.graph.edges_of(*moved)
        shares[edges] = edge_shares(model, edges)
        after = totals.totals(model, shares)
    scores = candidates["score"][model.judged]
    if steps:
        unmoved = model.judged & (simulation.arrays.pods["reserved_node"] == NOWHERE)
        # Of a cycle's many candidates, most only wait for the budget. That needs no second look.
        if refind or waiting.code == "waiting":
            candidates = simulation.find_candidates(
                unmoved
                if refind
                else unmoved & (misplaced | (candidates["blocked"] > simulation.price))
            )
    made = Plan(
        moves=moves,
        refused=[],
        misplaced=int(misplaced.sum()),
        scored=int(scores.size),
        mean_score=round(float(scores.mean()), 4) if scores.size else 1.0,
        before=before,
        after=after,
        monthly_saving=totals.monthly_cost(model, before.cross_zone_bytes - after.cross_zone_bytes),
        tenants=tenants,
        jain_index=round(jain_index, 4),
        unknown_flows=len(model.graph.unknown),
        advice=totals.routing_advice(model, shares),
        warnings=_warnings(model),
    )
    return made, Refusals(simulation, candidates, refused, waiting)


def _warnings(model: Model) -> list[str]:
    snapshot = model.index.snapshot
    warnings = [
        f"{source.kind.plural} cannot be read, so {source.without}"
        for source in SOURCES
        if source.kind in snapshot.unreadable
    ]
    warnings += snapshot.traffic.warnings
    if unknown := model.graph.unknown:
        names = sorted({f"{end.namespace}/{end.name}" for end in unknown})
        warnings.append(
            f"{len(unknown)} of {len(snapshot.traffic.flows)} traffic rows name no known pod or "
            f"workload and are left out, such as {', '.join(names[:3])}"
        )
    for tenant in model.tenancy.tenants:
        warnings += [f"Tenant {tenant.name}: {message}" for _, message in tenant.problems]
    return warnings
