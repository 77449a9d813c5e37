"""Compiles the kernels, or loads them, ahead of the first plan."""

import numpy as np
from numba import typeof

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels import annealing, moves, queues, state, sweep, traffic
from rescheduler.planner.kernels.candidates import CANDIDATE
from rescheduler.planner.kernels.neighbourhoods import SEED
from rescheduler.planner.model import Model
from rescheduler.planner.search.focus import begin_search
from rescheduler.planner.state.history import History


def warm_up() -> None:
    """Compiles or loads every kernel that Python calls, for the types that it passes."""
    model = Model(Snapshot(), Policy(), History(), 0.0)
    arrays, flags, rows = model.arrays, np.zeros(0, bool), np.zeros(0, np.int64)
    search = begin_search(model, np.zeros(0, SEED), flags, rows, 0)
    candidates, champions = np.zeros(0, CANDIDATE), np.zeros(0, sweep.CHAMPION)
    for kernel, *arguments in (
        (state.place, arrays, 0, 0, 0),
        (sweep.sweep, arrays, rows, flags, True, candidates, arrays.every, champions),
        (queues.best_of, arrays, rows, candidates, 0, 0.0),
        (moves.appraise, arrays, 0, 0, True),
        (moves.evaluate_move, arrays, 0, 0),
        (moves.node_terms, arrays, 0, 0, np.zeros(0)),
        (moves.rule_gain, arrays, 0, 0, 0),
        (traffic.local_shares, arrays, np.zeros((0, 3), np.int32), np.zeros((0, 0))),
        (annealing.anneal, arrays, search, 0, 0.0, 0.0, 0, np.zeros(0, np.int32)),
        (annealing.rank_moves, arrays, search, rows, np.zeros((0, 0))),
    ):
        kernel.compile(tuple(map(typeof, arguments)))  # type: ignore[union-attr]
