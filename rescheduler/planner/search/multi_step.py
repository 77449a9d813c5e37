"""Carrying a long plan across cycles: checking what is left of it, and starting what is due."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.budgets import Allowance
from rescheduler.planner.search.sequence import attempts, search
from rescheduler.planner.search.simulation import Board, Step
from rescheduler.planner.state.history import Agenda, Errand

# A step waits these out. Any other refusal strikes its group from the plan.
_PASSING = {"moving", "young"}
# How many waiting steps a later one may overtake.
_OVERTAKEN = 40


class Group(NamedTuple):
    steps: list[Step]
    # When one of its steps last started, or 0.
    begun: float = 0.0


def patience(policy: Policy) -> float:
    """How long a group that has begun may wait for its next step, and still hold back others."""
    return 2 * (
        policy.moves.timeout + policy.min_pod_age + policy.budgets.cooldown + policy.interval
    )


def half_done(model: Model, groups: list[Group]) -> int:
    """The count of groups up to the last that has begun but not ended, unless that is stuck."""
    since = max(model.now - patience(model.policy), 0)
    return max((count for count, group in enumerate(groups, 1) if group.begun > since), default=0)


@contextmanager
def _settled(board: Board) -> Iterator[None]:
    """As the cluster will be once the moves under way have ended and their old pods are gone."""
    pods, census = board.arrays.pods, board.model.census
    leaving = [
        (p, int(pods["node"][p]), int(pods["shadow"][p]))
        for p in np.flatnonzero(pods["shadow"] != NOWHERE).tolist()
        if census.pod(p).node
    ]
    for p, node, _ in leaving:
        place(board.arrays, p, node, NOWHERE)
    try:
        yield
    finally:
        board.undo()
        for p, node, shadow in leaving:
            place(board.arrays, p, node, shadow)


def drafted(board: Board, found: Array) -> list[Group]:
    """A new long plan, or none if single moves do as well: those need no carrying."""
    policy = board.model.policy
    if policy.objective != "pack" and not attempts(board):
        return []
    model, movable = board.model, board.model.movable
    usable = np.array([not _stalled(model, s) for s in range(len(model.census.shapes))], bool)
    model.movable = movable & usable[board.arrays.pods["shape"]]
    try:
        with _settled(board):
            beats_singles = search(board, policy.search.horizon, found)
            return list(map(Group, board.grouped(board.steps))) if beats_singles else []
    finally:
        model.movable = movable


def _stalled(model: Model, s: int) -> bool:
    """Whether a step of this shape could hold up the rest of a plan for hours."""
    workload = model.census.shapes[s].workload
    budget = model.tenancy.parties[model.tenancy.of_shape[s]].spec.budget
    backoff = model.history.backoff_until(workload.key, model.policy.budgets)
    return backoff > model.now or 0 in (budget.concurrent, budget.per_hour)


def carried(board: Board, agenda: Agenda) -> list[Group]:
    """The groups that still fit and still pay."""
    groups = []
    with _settled(board):
        for errands in agenda:
            start = len(board.steps)
            if all(_run(board, errand) for errand in errands) and board.profit(start) > 0:
                groups.append(Group(board.steps[start:], errands[0].begun))
            else:
                board.undo(start)
    return groups


def _run(board: Board, errand: Errand) -> bool:
    model = board.model
    workload, at = model.census.workload(errand.workload), model.census.nodes.index
    if workload is None or errand.origin not in at or errand.target not in at:
        return False
    own = model.census.shapes_of(workload)
    if any(_stalled(model, s) for s in own):
        return False
    shapes = board.arrays.shapes
    candidates = [
        p
        for s in own
        if errand.pod in ("", model.census.shapes[s].identity) and not model.protections.held[s]
        for p in range(shapes["first_pod"][s], shapes["end_pod"][s])
        if model.node(p) == at[errand.origin]
        and ((refusal := model.refusals[p]) is None or refusal.code in _PASSING)
    ]
    return bool(candidates) and board.attempt(
        max(candidates, key=lambda p: bool(model.movable[p])), at[errand.target]
    )


def start(
    board: Board,
    allowance: Allowance,
    groups: list[Group],
    refused: dict[int, Refusal],
    only: int,
) -> list[Group]:
    """Makes the steps that can start now, of `only` so many groups. Returns all that remains."""
    model = board.model
    rest: list[Group] = []
    # Room on these nodes, and the order of these workloads' steps, is spoken for.
    spoken_for: set[object] = set()
    waiting = 0
    for g, group in enumerate(groups):
        left: list[Step] = []
        for step in group.steps:
            p, workload = step.pod, model.shape(step.pod).workload
            due = g < only and not left and waiting < _OVERTAKEN
            due = due and spoken_for.isdisjoint((step.target, workload))
            due = due and model.movable[p] and model.node(p) == step.origin
            if due and (refusal := allowance.refusal(p, step.target)):
                refused[p], due = refusal, False
            due = due and board.arrays.pods["shadow"][p] == NOWHERE
            if due and (gain := board.gain(p, step.target)) is not None:
                allowance.take(p, step.origin, step.target)
                board.move(p, step.target, gain, lingers=True)
            else:
                left.append(step)
                spoken_for.update((step.target, workload))
                waiting += 1
        if left:
            rest.append(Group(left, model.now if len(left) < len(group.steps) else group.begun))
    return rest


def written(board: Board, groups: list[Group]) -> Agenda:
    model = board.model
    return tuple(
        tuple(
            Errand(
                model.shape(step.pod).workload.key,
                model.nodes[step.origin],
                model.nodes[step.target],
                model.shape(step.pod).identity,
                group.begun,
            )
            for step in group.steps
        )
        for group in groups
    )
