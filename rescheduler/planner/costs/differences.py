"""Finds the nodes whose uneven requests are not worth a restart, beside an autoscaler.

Its next scale-out or scale-in would undo the gain, and an even pool has no node for it to take.
"""

import numpy as np

from rescheduler.planner.filters.autoscalers import Autoscalers
from rescheduler.planner.kernels.arrays import NOWHERE, Array

# A difference is large from this share of a node.
_LARGE = 0.5
# The room on a node that lacks only a little to be removed is its autoscaler's slack. Only a node
# that is so much above the mean may take it.
_ABOVE_THE_MEAN = 0.15


def small_differences(autoscalers: Autoscalers, pool_of: Array) -> Array:
    """Returns [N] bool: an autoscaler's nodes that are not much fuller than any that stays.

    `pool_of` [N] has the pools within which load should be even. No node that is to go is in one.
    """
    small, shares = autoscalers.autoscaled.copy(), autoscalers.shares
    stays = ~autoscalers.removable | autoscalers.blocked
    for pool in np.unique(pool_of[small & (pool_of != NOWHERE)]).tolist():
        own = pool_of == pool
        slack = max(shares[own].min() + _LARGE, shares[own].mean() + _ABOVE_THE_MEAN)
        large = min(slack, shares[own & stays].min(initial=np.inf) + _LARGE)
        small[own] &= shares[own] + 1e-9 < large
    for changing in (each for each in autoscalers.pools.pools if each.changing):
        small[changing.rows] = True
    return np.asarray(small)
