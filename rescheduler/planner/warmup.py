"""Compiles the kernels, or loads them, ahead of the first plan."""

import numpy as np
from numba import typeof

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels import moves, state, sweep, traffic
from rescheduler.planner.model import Model
from rescheduler.planner.search.annealing.kernel import anneal, rank_moves
from rescheduler.planner.search.annealing.problem import cut_down
from rescheduler.planner.state.history import History


def warm_up() -> None:
    """Compiles the kernels that Python calls, or loads them from numba's cache."""
    model = Model(Snapshot(), Policy(), History(), 0.0)
    arrays, problem, pods = model.arrays, cut_down(model, 0)[0], np.zeros(0, np.int32)
    found, flags = np.zeros(0, sweep.CANDIDATE), np.zeros(0, bool)
    rows, champions = np.zeros(0, np.int64), np.zeros(0, sweep.CHAMPION)
    for kernel, *arguments in (
        (state.place, arrays, 0, 0, 0),
        (sweep.sweep, arrays, rows, flags, True, found, arrays.every, champions),
        (moves.best_of, arrays, rows, found, 0),
        (moves.appraise, arrays, 0, 0, True),
        (moves.terms, arrays, 0, 0, np.zeros(0)),
        (traffic.local_shares, arrays, np.zeros((0, 3), np.int32), np.zeros((0, 4))),
        (anneal, problem, 0, 0.0, 0.0, 0.0, 0, pods),
        (rank_moves, problem, pods, pods),
    ):
        kernel.compile(tuple(map(typeof, arguments)))  # type: ignore[union-attr]
