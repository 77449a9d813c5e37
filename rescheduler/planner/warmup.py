"""Compiles the kernels, or loads them, ahead of the first plan."""

import numpy as np

from rescheduler.planner.kernels import annealing, misplaced, moves, queues, state, sweep, traffic
from rescheduler.planner.kernels.arrays import Arrays
from rescheduler.planner.kernels.candidates import CANDIDATE
from rescheduler.planner.kernels.search import Search
from rescheduler.runtime.jit import compile_ahead


def warm_up() -> None:
    """Compiles or loads every kernel that Python calls, for the types that it passes."""
    arrays, rows, candidates = Arrays.empty(), np.zeros(0, np.int64), np.zeros(0, CANDIDATE)
    # Those that share the most code are side by side, with the two largest at the ends.
    compile_ahead(
        (sweep.sweep, arrays, rows, True, candidates),
        (moves.appraise, arrays, 0, 0, True),
        (moves.node_terms, arrays, 0, 0, np.zeros(0)),
        (moves.rule_gain, arrays, 0, 0, 0),
        (queues.top_of, rows, candidates, 0, 0.0),
        (traffic.local_shares, arrays, np.zeros((0, 3), np.int32), np.zeros((0, 0))),
        (state.count_all, arrays),
        (state.place, arrays, 0, 0, 0),
        (moves.evaluate_move, arrays, 0, 0),
        (misplaced.still_worth_moving, arrays, rows, np.zeros(0, np.int32), 0, np.zeros(0, bool)),
        (annealing.anneal, arrays, Search.empty(), np.zeros(0, annealing.BLOCK)),
    )
