"""The best sequence of moves that we can find within the work budget."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.output.totals import crossing_costs
from rescheduler.planner.search.annealing.kernel import anneal, rank_moves
from rescheduler.planner.search.annealing.problem import cut_down
from rescheduler.planner.search.annealing.route import Route
from rescheduler.planner.search.greedy import Singles
from rescheduler.planner.search.packing import pack
from rescheduler.planner.search.simulation import Board

# At effort 1. Work is counted in tries and not in seconds, so that a plan can be repeated.
_TRIES_PER_POD = 2_000
_MOST_TRIES = 3_000_000
# A small problem is solved several times from the start, and the best is kept.
_SMALL = 200
_RESTARTS = 6
# The heat starts at a multiple of what a good move gains, and ends at a fraction of the price.
_HOT, _COLD = 3.0, 0.1
_MOST_ROUNDS = 4
_LEAST_OF_TURNS = 0.75


def search(board: Board, limit: int | None, found: Array) -> bool:
    """Leaves the best sequence on the board. Returns whether it is more than single moves."""
    if board.model.policy.objective == "pack":
        return _pack(board, limit)
    deep = _round(board, limit, found)
    # With no limit, go on from the end for as long as that helps.
    for _ in range(_MOST_ROUNDS - 1 if limit is None and board.steps else 0):
        if not _round(board, None, None):
            break
        deep = True
    return deep


def attempts(board: Board) -> int:
    """How often annealing is worth a run: never, if all traffic together would not pay a move."""
    model = board.model
    if model.policy.search.effort == 0 or crossing_costs(model).sum() <= board.price:
        return 0
    return _RESTARTS if model.movable.sum() <= _SMALL else 1


def _round(board: Board, limit: int | None, found: Array | None) -> bool:
    start, singles = len(board.steps), Singles(board)
    singles.run(limit, found)
    fair_turns = singles.turns(board.steps)
    profit, deep = board.profit(start), False
    best = board.undo(start)
    for attempt in range(attempts(board)):
        _deepen(board, limit, attempt)
        if len(board.steps) > start:
            singles.run(limit)
            # Single moves need no carrying, so a long plan must beat them clearly.
            better = board.profit(start) > profit + (0 if deep or not best else board.price / 2)
            if better and not (len(board.steps) == limit and _starves(board, fair_turns)):
                best, profit, deep = board.steps[start:], board.profit(start), True
        board.undo(start)
    board.redo(best)
    return deep


def _starves(board: Board, fair_turns: Array) -> bool:
    """Whether a tenant that still has worthwhile moves got clearly fewer than its turns."""
    singles = Singles(board)
    short = singles.turns(board.steps) < _LEAST_OF_TURNS * fair_turns
    if not short.any():
        return False
    return bool(short[list(singles.tenants_in_need(board.survey(board.model.movable)))].any())


def _pack(board: Board, limit: int | None) -> bool:
    packed, before = False, -1
    while len(board.steps) > before:
        before = len(board.steps)
        pack(board, limit)
        packed |= len(board.steps) > before
        Singles(board).run(limit)
    return packed


def _deepen(board: Board, limit: int | None, attempt: int) -> None:
    model, settings = board.model, board.model.policy.search
    problem, rows, nodes = cut_down(model, settings.seed * _RESTARTS + attempt)
    if not problem.pulls.size:
        return
    groups = problem.groups[problem.pods["group"]]
    talkers = int((groups["end_link"] > groups["first_link"]).sum())
    tries = int(settings.effort * min(_TRIES_PER_POD * talkers, _MOST_TRIES))
    # Some attempts leave a move or two over, for a pod that must step aside.
    most = rows.size if limit is None else max(limit - attempt % 3, 1)
    good = max(crossing_costs(model).sum() / min(talkers, 3 * most), board.price)
    goal, order = problem.pods["home"].copy(), np.zeros(rows.size, np.int32)
    anneal(problem, tries, _HOT * good, _COLD * board.price, board.price, most, goal)
    moved = order[: rank_moves(problem, goal, order)]
    targets = dict(zip(rows[moved].tolist(), nodes[goal[moved]].tolist(), strict=True))
    Route(board, targets).follow(limit)
