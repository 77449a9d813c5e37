"""Ranks the moves that lead to a placement, by how much each would be missed."""

import heapq
from collections import defaultdict
from collections.abc import Hashable

from rescheduler.planner.filters.table import ROOM_FILTERS
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.moves import evaluate_move
from rescheduler.planner.kernels.state import place
from rescheduler.planner.search.simulation import Simulation


def ranked(simulation: Simulation, goal: dict[int, int]) -> dict[int, int]:
    """Returns the pods of `goal` with their nodes, the most valuable first, less the needless ones.

    From the goal it takes back the pod that is missed least, again and again. So pods that pay off
    only together end up side by side, and those that only make way come last.
    """
    model, arrays = simulation.model, simulation.arrays
    start = {p: model.node(p) for p in goal}
    for p, target in goal.items():
        place(arrays, p, target, NOWHERE)
    # The pods of these nodes may give up a preference.
    trades = (arrays.occupants == 0) & bool(simulation.left_to_groups)

    def loss(p: int) -> tuple[int, float, int]:
        tier, weighed, _, _ = evaluate_move(arrays, p, start[p])
        tier = min(tier, 0) if trades[start[p]] else tier
        return -tier, round(-weighed - model.prices[p], 9), p

    def related(p: int) -> tuple[Hashable, ...]:
        return start[p], goal[p], model.pod_class(p).workload

    away = dict(goal)
    for p in (*goal, *goal):
        if p in away and loss(p) < (0, 0) and not arrays.failures[start[p]] & ROOM_FILTERS:
            place(arrays, p, start[p], NOWHERE)
            del away[p]
    sharing = defaultdict(list)
    for p in away:
        for each in related(p):
            sharing[each].append(p)
    known = {p: loss(p) for p in away}
    heap, order = sorted(known.values()), []
    while heap:
        least = heapq.heappop(heap)
        if known.get(p := least[-1]) != least:
            continue
        stale = [p]
        if loss(p) == least:
            place(arrays, p, start[p], NOWHERE)
            order.append(p)
            del known[p]
            stale = [q for each in related(p) for q in sharing[each] if q in known]
        for q in stale:
            if (now := loss(q)) != known[q]:
                known[q] = now
                heapq.heappush(heap, now)
    return {p: goal[p] for p in reversed(order)}
