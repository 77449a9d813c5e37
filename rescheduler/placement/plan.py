"""`plan(snapshot, policy, history, now)`: pure, and the same for the same arguments."""

from typing import NamedTuple

import numpy as np

from rescheduler.cluster.snapshot import SOURCES, Snapshot
from rescheduler.config.policy import Policy
from rescheduler.placement import agenda, reasons, totals
from rescheduler.placement.agenda import Group
from rescheduler.placement.allowance import Allowance
from rescheduler.placement.board import Board, Step
from rescheduler.placement.history import Agenda, History
from rescheduler.placement.kernels.arrays import NOWHERE, Array
from rescheduler.placement.model import Model
from rescheduler.placement.protections import Refusal
from rescheduler.placement.result import Plan, Refused
from rescheduler.placement.search import search
from rescheduler.placement.singles import Singles


class Cycle(NamedTuple):
    plan: Plan
    # What is left of a long plan, for the next cycle's history.
    agenda: Agenda
    model: Model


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
    if not until_stable and max_moves is None:
        return cycle(snapshot, policy, history, now).plan
    board = Board(Model(snapshot, policy, history, now))
    found = board.survey(board.model.judged, scored=True)
    search(board, max_moves, found)
    groups = board.grouped(board.undo())
    steps = [(step, g, len(group) > 1) for g, group in enumerate(groups) for step in group]
    waiting = Refusal("budget", f"the {max_moves} moves are better spent on other pods")
    return _report(board, found, steps, {}, waiting, resurvey=True)


def cycle(snapshot: Snapshot, policy: Policy, history: History, now: float) -> Cycle:
    board = Board(Model(snapshot, policy, history, now))
    found = board.survey(board.model.judged, scored=True)
    allowance = Allowance(board.model)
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
    return Cycle(_report(board, found, steps, singles.refused, waiting), remaining, board.model)


def _advance(
    board: Board, found: Array, allowance: Allowance, singles: Singles
) -> tuple[list[Group], list[Group]]:
    """Makes the cycle's moves. Returns the long plan's groups, and what is left of them.

    A cycle makes single moves or steps of a long plan, never both, and no single move while a
    group is half done: it could take the room that the group has made, or undo a step of it.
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
    if not (board.steps or half_done or (rest and running)):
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
) -> Plan:
    model = board.model
    misplaced = found["gain"] > board.price
    tenants, jain_index = totals.tenant_reports(model, misplaced)
    before = totals.totals(model)
    moves = [reasons.play(board, *step) for step in steps]
    after = totals.totals(model) if steps else before
    moved = {step.pod for step in board.steps}
    scores = found["score"][model.judged]
    if steps:
        unmoved = model.judged & (board.arrays.pods["shadow"] == NOWHERE)
        # Of a cycle's many candidates, most only wait for the budget. That needs no second look.
        if resurvey or waiting.code == "waiting":
            found = board.survey(unmoved if resurvey else unmoved & misplaced)
    return Plan(
        moves=moves,
        refused=_refusals(board, found, moved, refused, waiting),
        misplaced=int(misplaced.sum()),
        scored=int(scores.size),
        mean_score=round(float(scores.mean()), 4) if scores.size else 1.0,
        before=before,
        after=after,
        monthly_saving=totals.monthly_cost(model, before.cross_zone_bytes - after.cross_zone_bytes),
        tenants=tenants,
        jain_index=round(jain_index, 4),
        unknown_flows=len(model.graph.unknown),
        advice=totals.routing_advice(model),
        warnings=_warnings(model),
    )


def _refusals(
    board: Board, found: Array, moved: set[int], refused: dict[int, Refusal], waiting: Refusal
) -> list[Refused]:
    """Every protected pod, and every other that stays although a move would pay."""
    model = board.model
    gains = np.maximum(found["gain"], found["blocked"])
    listed = []
    for p in np.flatnonzero(~model.movable | (gains > board.price)).tolist():
        pod, finding = model.census.pods[p], found[p]
        if p in moved or not pod.node or not pod.alive:
            continue
        refusal = model.refusals[p] or refused.get(p) or waiting
        if model.movable[p] and p not in refused and finding["gain"] <= board.price:
            refusal = reasons.blocked(model, finding["blocked_node"], finding["veto"])
        gain = round(float(gains[p]), 3) if gains[p] > board.price else None
        listed.append(Refused(pod.key, refusal.code, refusal.reason, gain))
    return listed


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
