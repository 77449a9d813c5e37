"""`plan(snapshot, policy, history, now)`: pure, and the same for the same arguments."""

from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.snapshot import SOURCES, Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.model import Model
from rescheduler.planner.output import reasons, totals
from rescheduler.planner.output.refusals import Stays
from rescheduler.planner.output.result import Plan
from rescheduler.planner.search import multi_step as agenda
from rescheduler.planner.search.budgets import Allowance
from rescheduler.planner.search.greedy import Singles
from rescheduler.planner.search.multi_step import Group
from rescheduler.planner.search.sequence import search
from rescheduler.planner.search.simulation import Board, Step
from rescheduler.planner.state.history import Agenda, History


class Cycle(NamedTuple):
    # It lists no refused pod, since there may be very many. `stays` has them.
    plan: Plan
    # What is left of a long plan, for the next cycle's history.
    agenda: Agenda
    stays: Stays


def plan(
    snapshot: Snapshot,
    policy: Policy,
    history: History,
    now: float,
    *,
    until_stable: bool = False,
    max_moves: int | None = None,
) -> Plan:
    """The next cycle's moves, which can all start at once.

    With `until_stable` or `max_moves` it is a sequence, free of budgets but not of protections.
    """
    model = Model(snapshot, policy, history, now)
    if until_stable or max_moves is not None:
        made, stays = _sequence(Board(model), max_moves)
    else:
        made, _, stays = cycle(model)
    return replace(made, refused=stays.listed())


def _sequence(board: Board, max_moves: int | None) -> tuple[Plan, Stays]:
    found = board.survey(board.model.judged, scored=True)
    search(board, max_moves, found)
    groups = board.grouped(board.undo())
    steps = [(step, g, len(group) > 1) for g, group in enumerate(groups) for step in group]
    waiting = Refusal("budget", f"the {max_moves} moves are better spent on other pods")
    return _report(board, found, steps, {}, waiting, resurvey=True)


def cycle(model: Model) -> Cycle:
    """It leaves the model with the moves made."""
    board = Board(model)
    found = board.survey(model.judged, scored=True)
    allowance = Allowance(model)
    singles = Singles(board, allowance)
    groups, rest = _advance(board, found, allowance, singles)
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
            step.pod in group_of or step.gain <= board.price,
        )
        for i, step in enumerate(board.steps)
    ]
    waiting = allowance.halted() or Refusal("waiting", "it waits for other moves to end")
    remaining = agenda.written(board, rest)
    board.undo()
    made, stays = _report(board, found, steps, singles.refused, waiting)
    return Cycle(made, remaining, stays)


def _advance(
    board: Board, found: Array, allowance: Allowance, singles: Singles
) -> tuple[list[Group], list[Group]]:
    """Makes the cycle's moves. Returns the long plan's groups, and what is left of them.

    Single moves could take the room that a half-done group has made, or undo a step of it. So only
    tenants that are owed a turn make any meanwhile, and not to the nodes that the group needs.
    """
    model = board.model
    groups = agenda.carried(board, model.history.agenda)
    half_done = agenda.half_done(model, groups)
    running = any(move.running for move in model.census.snapshot.moves.values())
    first = singles.owed_a_turn(found, [step for group in groups for step in group.steps])
    if first and not half_done:
        singles.run(None, found, first)
        if board.steps or (running and not groups):
            return groups, groups
    if not groups and not allowance.halted():
        groups = agenda.drafted(board, found)
    only = half_done if first and half_done else len(groups)
    rest = agenda.start(board, allowance, groups, singles.refused, only)
    if first and half_done:
        singles.reserved[[step.target for group in groups[:only] for step in group.steps]] = True
        singles.run(None, found, first)
    elif not (board.steps or half_done or (rest and running)):
        singles.run(None, found)
    return groups, rest


def _report(
    board: Board,
    found: Array,
    steps: list[tuple[Step, int, bool]],
    refused: dict[int, Refusal],
    waiting: Refusal,
    *,
    resurvey: bool = False,
) -> tuple[Plan, Stays]:
    model = board.model
    misplaced = found["gain"] > board.price
    tenants, jain_index = totals.tenant_reports(model, misplaced)
    shares = totals.edge_shares(model)
    before = after = totals.totals(model, shares)
    moves = [reasons.play(board, *step) for step in steps]
    if steps:
        moved = {model.shape(step.pod).workload for step in board.steps}
        edges = model.graph.edges_of(*moved)
        shares[edges] = totals.edge_shares(model, edges)
        after = totals.totals(model, shares)
    scores = found["score"][model.judged]
    if steps:
        unmoved = model.judged & (board.arrays.pods["shadow"] == NOWHERE)
        # Of a cycle's many candidates, most only wait for the budget. That needs no second look.
        if resurvey or waiting.code == "waiting":
            found = board.survey(
                unmoved if resurvey else unmoved & (misplaced | (found["blocked"] > board.price))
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
    return made, Stays(board, found, refused, waiting)


def _warnings(model: Model) -> list[str]:
    snapshot = model.census.snapshot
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
    for party in model.tenancy.parties:
        warnings += [f"Tenant {party.name}: {message}" for _, message in party.problems]
    return warnings
