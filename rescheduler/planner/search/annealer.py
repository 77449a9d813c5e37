"""Runs the annealer on one focus, and ranks the moves that lead to the placement that it finds."""

from collections import defaultdict

import numpy as np

from rescheduler.planner.kernels.annealing import anneal
from rescheduler.planner.kernels.arrays import NOWHERE, ZONE_LEVEL, Array, Arrays, private_copy
from rescheduler.planner.kernels.moves import evaluate_move
from rescheduler.planner.kernels.neighbourhoods import Search
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.focus import Focus, begin_search

# At effort 1. Work is counted in tries and not in seconds, so that a plan can be repeated.
_TRIES_PER_POD, _TRIES_PER_MOVE = 1_600, 10_000
# Beyond this, the tries grow with the square root: each is dearer on a model beyond the cache.
_MANY_TRIES = 4_000_000
# The heat starts at a multiple of what a good move gains, and ends at a fraction of the price.
_HOT, _COLD = 5.0, 0.2
# The stages of cooling: each one's share of the tries, and how far down it ends, in logarithms.
# Which large flows meet on which nodes is settled while it is hot, so that gets the most.
_STAGES = ((0.6, 0.43), (0.3, 0.72), (0.1, 1.0))


def better_placement(
    model: Model, focus: Focus, moves: int, takes_turn: Array, owed: Array, seed: int
) -> dict[int, int]:
    """Returns the pods to move, within so many moves, and their nodes: the most valuable first."""
    price, start = model.policy.move_price, model.arrays.pods["node"]
    tries: float = min(_TRIES_PER_POD * focus.movers, _TRIES_PER_MOVE * moves)
    tries = min(tries, (tries * _MANY_TRIES) ** 0.5) * model.policy.search.effort * focus.share
    hot, cold = _HOT * max(focus.potential / min(focus.movers, 3 * moves), price), _COLD * price
    search = begin_search(model, focus.seeds, takes_turn, owed, seed)
    goal, arrays, heat = start.copy(), private_copy(model.arrays), hot
    # Here a pod that needs a detour goes straight to its node, and is charged two moves for it.
    detours = arrays.pods["pod_class"][search.pods["detour"] != NOWHERE]
    arrays.classes["may_evict_first"][detours] = True
    for share, depth in _STAGES:
        cooled = hot * (cold / hot) ** depth
        anneal(arrays, search, int(share * tries), heat, cooled, moves, goal)
        heat = cooled
    _match_replicas(model, goal)
    for p in np.flatnonzero(goal != arrays.pods["node"]).tolist():
        place(arrays, p, int(goal[p]), NOWHERE)
    return {p: int(goal[p]) for p in _ranked(arrays, search, np.flatnonzero(goal != start))}


def _ranked(arrays: Arrays, search: Search, moved: Array) -> list[int]:
    """Takes back the pods that have moved, and returns them with the most valuable first.

    It takes back the pod that is missed least, again and again, so pods that pay off only together
    end up side by side. Room is left to the caller.
    """
    pods, facts = arrays.pods[moved], search.pods[moved]
    nodes, starts, groups = pods["node"], facts["start"].copy(), facts["group"].copy()
    detour = arrays.domain[facts["detour"], nodes] == arrays.domain[facts["detour"], starts]
    prices = arrays.classes["price"][pods["pod_class"]] * (
        1 + detour * (facts["detour"] != NOWHERE)
    )
    # Each pod's loss in the upper tiers and the weighed one, and the turn in which they were found.
    tiers, weighed = np.zeros((2, moved.size))
    found_in = np.full(moved.size, NOWHERE)
    left, stale, order = np.ones(moved.size, bool), list(range(moved.size)), list[int]()
    while len(order) < moved.size:
        for i in stale:
            tier, gain, _, _ = evaluate_move(arrays, int(moved[i]), int(starts[i]))
            tiers[i], weighed[i], found_in[i] = -tier, round(-gain - prices[i], 9), len(order)
        least = int(np.where(tiers == tiers.min(), weighed, np.inf).argmin())
        stale = [least]
        if found_in[least] == len(order):
            order.append(int(moved[least]))
            place(arrays, order[-1], int(starts[least]), NOWHERE)
            left[least], tiers[least], near = False, np.inf, groups == groups[least]
            for end in (nodes[least], starts[least]):
                near |= (nodes == end) | (starts == end)
            stale = np.flatnonzero(near & left).tolist()
    return order[::-1]


def _match_replicas(model: Model, goal: Array) -> None:
    """Deals each class's goals [P] anew among its pods, which are interchangeable.

    A pod stays on its node if it can, or else in its zone, so no spread is broken on the way.
    """
    pods = model.arrays.pods
    moved: dict[int, list[int]] = defaultdict(list)
    for p in np.flatnonzero(goal != pods["node"]).tolist():
        moved[model.class_index(p)].append(p)
    for rows in moved.values():
        targets = goal[rows].tolist()
        for domain in (*model.arrays.domain[: ZONE_LEVEL + 1], np.zeros(len(model.nodes))):
            for p in list(rows):
                near = (n for n in targets if domain[n] == domain[model.node(p)])
                if (target := next(near, None)) is not None:
                    goal[p] = target
                    targets.remove(target)
                    rows.remove(p)
