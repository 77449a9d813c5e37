"""Compiles the kernels, or loads them, ahead of the first plan."""

import numpy as np
from numba import typeof

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.placement.history import History
from rescheduler.placement.kernels import moves, state, traffic
from rescheduler.placement.model import Model


def warm_up() -> None:
    arrays = Model(Snapshot(), Policy(), History(), 0.0).arrays
    found, flags = np.zeros(0, moves.FINDING), np.zeros(0, bool)
    for kernel, *arguments in (
        (state.place, 0, 0, 0),
        (moves.sweep, flags, True, found),
        (moves.best_of, np.zeros(0, np.int64), found, 0),
        (moves.appraise, 0, 0, True),
        (moves.terms, 0, 0, np.zeros(0)),
        (traffic.local_shares, np.zeros((0, 3), np.int32), np.zeros((0, 4))),
    ):
        kernel.compile(tuple(map(typeof, (arrays, *arguments))))  # type: ignore[union-attr]
