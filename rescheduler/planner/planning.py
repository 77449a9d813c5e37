"""Makes a plan from a snapshot. Planning is pure: the same arguments give the same plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.records.moves import Tier
from rescheduler.cluster.store.snapshot import GUESSED, SOURCES, Snapshot
from rescheduler.config.policy import Policy, Triggers
from rescheduler.planner.eligibility.failed_pods import failed_pods
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.candidates import TIER_MERIT
from rescheduler.planner.locality import edge_shares
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons, routing, totals
from rescheduler.planner.output.draining import drain_of, why_homeless, with_fates
from rescheduler.planner.output.failures import weak_points
from rescheduler.planner.output.heat import heat
from rescheduler.planner.output.held_nodes import emptied_by, held_nodes
from rescheduler.planner.output.misplaced import misplaced_pods, worst_placed
from rescheduler.planner.output.movability import count_movable
from rescheduler.planner.output.node_pools import described
from rescheduler.planner.output.refusals import Refusals
from rescheduler.planner.output.result import Plan
from rescheduler.planner.output.routing_checks import routing_warnings
from rescheduler.planner.search import multi_step
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.greedy import Greedy
from rescheduler.planner.search.local_search import LocalSearch
from rescheduler.planner.search.multi_step import Group
from rescheduler.planner.search.runaways import hold_runaways
from rescheduler.planner.search.simulation import SimulatedMove, Simulation, tier_of
from rescheduler.planner.search.triggered import Triggered, plan_triggered
from rescheduler.planner.search.turns import Turns
from rescheduler.planner.state.history import History, MultiStepPlan
from rescheduler.planner.state.replacing import nodes_replaced_until

_MOST_LISTED = 10


class Cycle(NamedTuple):
    """The result of planning one cycle."""

    # It lists no refused pod, since there may be very many. `refusals` has them.
    plan: Plan
    # What is left of a multi-step plan, for the next cycle's history.
    multi_step: MultiStepPlan
    refusals: Refusals


class _Step(NamedTuple):
    """A move with its group: the number, whether it has other steps, and the tier that it gains."""

    move: SimulatedMove
    group: int
    grouped: bool
    tier: Tier


def plan(
    snapshot: Snapshot,
    policy: Policy,
    history: History,
    now: float,
    *,
    until_stable: bool = False,
    max_moves: int | None = None,
    only_drain: bool = False,
) -> Plan:
    """Plans the next cycle's moves, which can all start at once.

    With `until_stable` or `max_moves` it plans a sequence instead, which ignores budgets but not
    protections. With `only_drain` that sequence holds the moves of the drains, and no others.
    """
    if only_drain:
        policy = replace(policy, triggers=Triggers())
    snapshot = replace(snapshot, traffic=policy.traffic.applied_to(snapshot.traffic))
    model = Model(snapshot, policy, history, now)
    if until_stable or only_drain or max_moves is not None:
        made, refusals = _sequence(model, max_moves, only_drain)
    else:
        made, _, refusals = plan_cycle(model)
    made = replace(made, refused=refusals.listed(), movability=count_movable(model.protections))
    made = replace(made, drain=made.drain and with_fates(made.drain, model, made.moves))
    if only_drain:
        return made
    made = replace(made, weak_points=weak_points(model, made))
    shares = edge_shares(model)
    changes = routing.routing_changes(model, shares, routing.TABLE_ROWS)
    advice = routing.advice(model, shares, changes)
    return replace(made, held_nodes=held_nodes(model), routing=changes, advice=advice)


def _sequence(model: Model, max_moves: int | None, only_drain: bool) -> tuple[Plan, Refusals]:
    simulation, movable = Simulation(model), model.movable
    candidates = simulation.find_candidates(model.judged, scored=True)
    hold_runaways(model, candidates)
    triggered = plan_triggered(model, None, max_moves, only_drain=only_drain)
    first = triggered.simulation.steps
    if not only_drain:
        # No pod moves twice. What the triggers have changed calls for a new look at the others.
        model.movable = movable.copy()
        model.movable[[step.pod for step in first]] = False
        left = None if max_moves is None else max_moves - len(first)
        LocalSearch(simulation, Turns(simulation), left).run(
            None if triggered.changed else candidates
        )
        model.movable = movable
    steps = [
        _Step(step, g, len(group) > 1, tier_of(group))
        for g, group in enumerate(simulation.grouped(simulation.steps))
        for step in group
    ]
    waiting = Refusal("budget", f"the {max_moves} moves are better spent on other pods")
    if only_drain:
        waiting = Refusal("waiting", "only the drain is planned")
    return _report(simulation, triggered, candidates, steps, {}, waiting, refind=True)


def plan_cycle(model: Model) -> Cycle:
    """Plans the moves that can start now, within the budgets.

    The moves stay applied to `model`, so the caller can read the totals after them.
    """
    simulation = Simulation(model)
    candidates = simulation.find_candidates(model.judged, scored=True)
    hold_runaways(model, candidates)
    budgets, movable = Budgets(model), model.movable
    triggered = plan_triggered(model, budgets)
    turns = Turns(simulation, budgets)
    greedy, current = Greedy(simulation, turns, budgets), candidates
    if triggered.changed:
        model.movable = movable.copy()
        model.movable[[*triggered.refused, *(s.pod for s in triggered.simulation.steps)]] = False
        # Each gain is looked at again before its pod moves.
        current = candidates.copy()
        current["stamp"] = NOWHERE
    if pause := _pause(model):
        groups, rest = _mend_only(simulation, current, budgets, greedy)
    else:
        groups, rest = _advance(simulation, current, budgets, turns, greedy)
    model.movable = movable
    group_of = {
        (step.pod, step.target): g
        for g, group in enumerate(groups)
        if len(group.steps) > 1
        for step in group.steps
    }
    steps = []
    for i, step in enumerate(simulation.steps):
        if (g := group_of.get((step.pod, step.target))) is not None:
            steps.append(_Step(step, g, True, tier_of(groups[g].steps)))
        else:
            steps.append(_Step(step, len(groups) + i, step.gain <= step.price, tier_of([step])))
    others = pause or "for other moves to end"
    waiting = budgets.halted() or Refusal("waiting", f"it waits {others}")
    remaining = multi_step.to_plan(simulation, rest)
    later = [step for group in rest for step in group.steps]
    made, refusals = _report(
        simulation, triggered, candidates, steps, greedy.refused, waiting, later=later
    )
    return Cycle(made, remaining, refusals)


def _pause(model: Model) -> str:
    """Returns until when no move is made for a weighed gain, reading on from "it waits", or ""."""
    snapshot, policy = model.index.snapshot, model.policy
    # The next drain or the next new node would undo it.
    if not model.triggers.has_come(nodes_replaced_until(snapshot, policy.min_pod_age, model.now)):
        return "until no more nodes are being replaced"
    # To pack by the night's use would overload the day.
    state = snapshot.profiles.state
    if state == "reading" or (state == "failed" and policy.objective == "pack"):
        return "until the history of use has been read from Prometheus"
    return ""


def _mend_only(
    simulation: Simulation, candidates: Array, budgets: Budgets, greedy: Greedy
) -> tuple[list[Group], list[Group]]:
    """Makes no move for a weighed gain.

    A half-done group goes on. Returns those groups, and what is left of them.
    """
    model = simulation.model
    groups = multi_step.resume(simulation, budgets, model.history.multi_step)
    groups = groups[: multi_step.half_done(model, groups)]
    greedy.reserved[[step.target for group in groups for step in group.steps]] = True
    greedy.run(None, candidates, candidates["merit"] > TIER_MERIT)
    return groups, multi_step.start(simulation, budgets, groups, greedy.refused)


def _advance(
    simulation: Simulation, candidates: Array, budgets: Budgets, turns: Turns, greedy: Greedy
) -> tuple[list[Group], list[Group]]:
    """Makes the cycle's moves. Returns the multi-step plan's groups, and what is left of them.

    Single moves could take the room that the plan needs, or undo a step of it. So while there is
    one, the only others are repairs and the turns of tenants that it leaves out, and they keep off
    the nodes of a half-done group.
    """
    model = simulation.model
    groups = multi_step.resume(simulation, budgets, model.history.multi_step)
    if groups:
        planned = [step for group in groups for step in group.steps]
        half_done = groups[: multi_step.half_done(model, groups)]
        greedy.reserved[[step.target for group in half_done for step in group.steps]] = True
        workload_of = model.index.workload_of[simulation.arrays.pods["pod_class"]]
        unplanned = ~np.isin(workload_of, workload_of[[step.pod for step in planned]])
        left_out = turns.left_out(candidates, planned)[turns.tenant_of] & ~candidates["evens_load"]
        greedy.run(None, candidates, left_out | (unplanned & (candidates["merit"] > TIER_MERIT)))
    elif not budgets.halted():
        groups = multi_step.draft(simulation, budgets, turns, candidates)
    rest = multi_step.start(simulation, budgets, groups, greedy.refused)
    running = any(move.running for move in model.index.snapshot.moves.values())
    if not (simulation.steps or multi_step.half_done(model, rest) or (rest and running)):
        greedy.reserved[[step.target for group in rest for step in group.steps]] = True
        greedy.run(None, candidates)
    return groups, rest


def _report(
    simulation: Simulation,
    triggered: Triggered,
    candidates: Array,
    steps: list[_Step],
    refused: dict[int, Refusal],
    waiting: Refusal,
    *,
    refind: bool = False,
    later: Sequence[SimulatedMove] = (),
) -> tuple[Plan, Refusals]:
    """Takes the steps back, and applies them again to build the plan that describes them.

    `later` are the steps that the next cycles will make.
    """
    model = simulation.model
    homeless = {p: why_homeless(triggered, p) for p in triggered.homeless}
    refused, drain = refused | triggered.refused | homeless, drain_of(triggered, homeless)
    emptied = emptied_by(model, later)
    simulation.undo()
    triggered.simulation.undo()
    steps = [
        *(
            _Step(step, g, len(group) > 1 or step.room_for != NOWHERE, "must")
            for g, group in enumerate(triggered.groups)
            for step in group
        ),
        *(step._replace(group=len(triggered.groups) + step.group) for step in steps),
    ]
    misplaced = misplaced_pods(model, candidates)
    worst = worst_placed(simulation, candidates, misplaced)
    outdone = (candidates["merit"] > 0) & ~misplaced
    tenants, jain_index = totals.tenant_reports(model, misplaced)
    shares = edge_shares(model)
    before = after = totals.totals(model, shares)
    doubts = routing_warnings(model, shares)
    moves = [reasons.apply_and_describe(simulation, *step, emptied) for step in steps]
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
            of_note = misplaced | outdone | (candidates["blocked"] > model.prices)
            of_note |= refind | (candidates["broken"] != NOWHERE)
            candidates = simulation.find_candidates(unmoved & of_note)
        else:
            # What the moves have mended is no longer broken.
            workload_of = model.index.workload_of[simulation.arrays.pods["pod_class"]]
            touched = np.isin(workload_of, workload_of[[step.move.pod for step in steps]])
            candidates["broken"][touched] = NOWHERE
    changes = routing.routing_changes(model, shares, routing.CYCLE_ROWS)
    refusals = Refusals(simulation, candidates, refused, waiting, outdone)
    broken = refusals.broken()
    made = Plan(
        moves=moves,
        refused=[],
        broken=broken,
        misplaced=int(misplaced.sum()),
        scored=int(scores.size),
        mean_score=round(float(scores.mean()), 4) if scores.size else 1.0,
        before=before,
        after=after,
        monthly_saving=totals.monthly_cost(model, before.cross_zone_bytes - after.cross_zone_bytes),
        tenants=tenants,
        jain_index=round(jain_index, 4),
        unknown_flows=len(model.graph.unknown),
        advice=routing.advice(model, shares, changes),
        routing=changes,
        warnings=_warnings(model) + doubts,
        drain=drain,
        room={model.index.pod(p).key: model.nodes[n] for p, n in triggered.kept.items()},
        removals=[pod.key for pod in failed_pods(model.facts, model.triggers)],
        worst_placed=worst,
        heat=heat(model, before, after),
        pools=described(model.autoscalers.pools),
    )
    return made, refusals


def _warnings(model: Model) -> list[str]:
    snapshot = model.index.snapshot
    warnings = [
        f"{source.kind.plural} cannot be read, so {source.without}"
        for source in SOURCES
        if source.kind in snapshot.unreadable
    ]
    warnings += [
        f"the snapshot has no {kind.plural}, so {GUESSED}"
        for kind in model.facts.rivals.absent_kinds()
        if kind not in snapshot.unreadable
    ]
    pauses = [
        f"no move starts {f'in {namespace}' if namespace else 'anywhere'} while {why}"
        for namespace, why in sorted(snapshot.pauses.items())
    ]
    warnings += _first_few(pauses, "namespaces are paused")
    if snapshot.paused:
        warnings.append(f"the service moves no pod while {snapshot.paused}")
    warnings += _first_few(snapshot.set_aside, "objects are set aside")
    closed_to_all_first = sorted(model.bad_nodes.listed, key=lambda each: bool(each.tenant))
    warnings += _first_few(closed_to_all_first, "nodes are avoided")
    warnings += model.node_prices.warnings()
    warnings += [*snapshot.traffic.warnings, *snapshot.profiles.warnings]
    if unknown := model.graph.unknown:
        names = sorted({f"{end.namespace}/{end.name}" for end in unknown})
        warnings.append(
            f"{len(unknown)} of {len(snapshot.traffic.flows)} traffic rows name no known pod or "
            f"workload and are left out, such as {', '.join(names[:3])}"
        )
    for tenant in model.tenancy.tenants:
        warnings += [f"Tenant {tenant.name}: {message}" for _, message in tenant.problems]
    return warnings


def _first_few(items: Sequence[object], what: str) -> list[str]:
    more = len(items) - _MOST_LISTED
    return [*map(str, items[:_MOST_LISTED]), *([f"{more} more {what}"] if more > 0 else [])]
