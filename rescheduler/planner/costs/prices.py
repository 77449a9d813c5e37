"""The price of a pod's move: `movePrice`, and more for each way that it is harder to replace."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass

# An only replica has no sibling to share its requests while it warms up, which takes the longer the
# more memory it has to fill.
_ONLY_REPLICA, _PER_GIB = 0.25, 4.0
# A pod that is Ready within this many seconds is no slow starter. Each further 90 adds one price.
_QUICK_START, _SECONDS_PER_PRICE = 30.0, 90.0
# The most that one cause adds, and the most in all: a preference of weight 1 pays for any move.
_MOST_FOR_ONE_CAUSE, _MOST = 3.0, 10.0


def _facts(pod_class: PodClass) -> tuple[float, ...]:
    priority, cost = pod_class.running.priority, pod_class.deletion_cost
    return pod_class.workload.replicas, pod_class.startup, priority, cost


def prices(index: ClusterIndex, memory: Array, move_price: float) -> Array:
    """Returns [C]: what a move of one pod of each class must gain. `memory` [C] is in bytes."""
    replicas, startup, priority, deletion_cost = index.column(_facts, np.dtype((float, 4))).T
    causes = (
        (_ONLY_REPLICA + _PER_GIB * memory / 2**30) * (replicas < 2),
        (startup - _QUICK_START) / _SECONDS_PER_PRICE,
        # Both span many orders of magnitude: a priority of a million adds 1, as does a cost of 100.
        np.log10(1 + priority.clip(0)) / 6,
        np.log10(1 + deletion_cost.clip(0)) / 2,
    )
    factor = 1 + np.clip(causes, 0, _MOST_FOR_ONE_CAUSE).sum(axis=0)
    return np.asarray(move_price * factor.clip(max=_MOST))
