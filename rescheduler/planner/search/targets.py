"""Chooses a node for one pod. The cost says which are good, and the TOPSIS score chooses."""

import numpy as np

from rescheduler.planner.filters.node_resources import SLOTS
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.search.simulation import Simulation

# A gain that is within this share of the best is near it.
_NEAR = 0.1


def need_of(simulation: Simulation, p: int) -> Array:
    """Returns [R]: what a replacement of pod `p` asks of its node."""
    arrays = simulation.arrays
    return np.asarray(arrays.demands[arrays.classes["needs"][simulation.model.class_index(p)]])


def tightest(simulation: Simulation, p: int, nodes: Array) -> int:
    """Returns the one of these nodes of which the least would stay free beside the pod.

    Devices count before all else, since what is left of them is the hardest to use.
    """
    need, resources = need_of(simulation, p), simulation.model.resources
    left = (simulation.arrays.free[:, nodes] - need[:, None])[need > 0]
    shares = left / resources.capacity[:, nodes][need > 0].clip(1)
    is_device = resources.devices.any(axis=1)[need > 0]
    return int(nodes[(shares[~is_device].mean(axis=0) + left[is_device].sum(axis=0)).argmin()])


def _allowed(simulation: Simulation, p: int, waived: int, among: Array | bool) -> Array:
    """Scores a pod on all nodes, and returns those that it may go to."""
    simulation.gains(p, scored=True)
    allowed = among & (simulation.arrays.failures & ~np.uint32(waived) == 0)
    nodes = np.flatnonzero(allowed)
    return np.asarray(nodes[nodes != simulation.model.node(p)])


def _least(nodes: Array, values: Array) -> Array:
    return np.asarray(nodes[values[nodes] == values[nodes].min()]) if nodes.size else nodes


def _by_score(simulation: Simulation, p: int, nodes: Array) -> Array:
    """Returns those of these nodes whose gain is near the best, the one to choose first.

    They are never more than the price short of the best, or the pod would have to move again.
    A node that it can surge to comes first, and then the score decides.
    """
    arrays, price = simulation.arrays, simulation.model.prices[p]
    tiers, weighed = arrays.tiers[a.TIER_GAIN], arrays.costs[a.GAIN]
    if not (nodes := _least(nodes, -tiers)).size:
        return nodes
    best = weighed[nodes].max()
    narrow = best > price and simulation.model.node(p) != NOWHERE and tiers[nodes[0]] == 0
    near = nodes[weighed[nodes] >= best - (min(price, _NEAR * best) if narrow else price)]
    keys = -weighed[near], -arrays.scores[a.SCORE, near], arrays.evicts_first[near]
    return np.asarray(near[np.lexsort(keys)])


def near_best(simulation: Simulation, p: int, waived: int = 0, among: Array | bool = True) -> Array:
    """Returns the nodes [N] `among` whose gain is near the best, the one to choose first.

    The pod may fail the filters in `waived`. Nodes that are worth its price come before all others.
    """
    nodes = _allowed(simulation, p, waived, among)
    if simulation.model.node(p) != NOWHERE:
        nodes = _least(nodes, simulation.arrays.costs[a.WORTH] <= simulation.model.prices[p])
    return _by_score(simulation, p, nodes)


def best_target(simulation: Simulation, p: int, waived: int, *, surge: bool = False) -> int:
    """Returns the node for a pod that has to go, even if no move of it would pay, or NOWHERE.

    One that fails not even the filters in `waived` comes first, and then one that it can surge to.
    A pod with a device takes the fullest, which leaves the most devices whole.
    """
    arrays = simulation.arrays
    nodes = _allowed(simulation, p, waived, True)
    nodes = nodes[~(arrays.evicts_first[nodes] & surge)]
    for worse in (arrays.failures != 0, arrays.evicts_first, -arrays.tiers[a.TIER_GAIN]):
        nodes = _least(nodes, worse)
    if not nodes.size:
        return NOWHERE
    if need_of(simulation, p)[SLOTS + 1 :] @ arrays.devices[SLOTS + 1 :].any(axis=1):
        return tightest(simulation, p, nodes)
    return int(_by_score(simulation, p, nodes)[0])
