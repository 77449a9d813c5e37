"""One pod on all nodes: its gains, its scores, and the terms of a gain."""

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, ONE, ZERO, Array, Arrays, whole
from rescheduler.planner.kernels.criteria import load_columns, local_costs, view_columns
from rescheduler.planner.kernels.gains import (
    BENEFIT,
    best_gain,
    blend,
    drop,
    lift,
    node_cost,
    prepare,
)
from rescheduler.planner.kernels.topsis import closeness
from rescheduler.planner.kernels.traffic import overloads
from rescheduler.runtime.jit import inner, kernel

# A lazily refreshed gain is taken if it is this near the best that any other pod could have.
_GOOD_ENOUGH = 0.97


@inner
def _lift(m: Arrays, p: int) -> int:
    prepare(m, whole(m.pods[p]["pod_class"]))
    return lift(m, p, m.every)


@kernel
def appraise(m: Arrays, p: int, target: int, scored: bool) -> None:
    """Fills costs, veto and, if asked, columns and scores, for pod p on each node.

    The costly test for an overloaded server is made on `target` if one is given, and else on the
    nodes that could be chosen.
    """
    c, origin = whole(m.pods[p]["pod_class"]), whole(m.pods[p]["node"])
    total, price = m.costs[a.TOTAL], m.settings[0]["price"]
    reserved_node = _lift(m, p)
    if target != NOWHERE:
        m.filter_failures[target] |= a.OVERLOADS if overloads(m, p, target) else 0
    elif origin != NOWHERE:
        floor = max(best_gain(m, p, m.every) - price, price)
        for n in range(total.size):
            if (
                m.filter_failures[n] == 0
                and total[origin] - total[n] >= floor
                and overloads(m, p, n)
            ):
                m.filter_failures[n] = a.OVERLOADS
    drop(m, p, reserved_node)
    if origin != NOWHERE:
        m.filter_failures[origin] = 0
    if scored:
        for n in range(total.size):
            m.among[n] = m.filter_failures[n] == 0
        view_columns(m, c, whole(NOWHERE))
        load_columns(m, c, ZERO, total.size, ZERO)
        if origin != NOWHERE:
            load_columns(m, c, origin, origin + 1, ONE)
        out, spare = m.scores[a.CLOSENESS], m.scores[a.SPARE]
        closeness(m.columns, m.weights[c], BENEFIT, m.among, out, spare)
        blend(m, m.every, m.every)


@kernel
def terms(m: Arrays, p: int, target: int, out: Array) -> None:
    """out [TERM_COUNT] = the gain of moving p to `target`, term by term."""
    c, origin = whole(m.pods[p]["pod_class"]), whole(m.pods[p]["node"])
    drop(m, p, _lift(m, p))
    out[a.TRAFFIC] = m.costs[a.CREDIT, target] - m.costs[a.CREDIT, origin]
    out[a.REPAIR] = m.costs[a.VIOLATION_COST, origin] - m.costs[a.VIOLATION_COST, target]
    out[a.PACKING] = node_cost(m, origin, whole(m.classes[c]["occupies"])) - node_cost(
        m, target, ZERO
    )
    for k in range(a.CRITERIA_COUNT):
        local_costs(m, c, origin, origin + 1, k, ONE)
        local_costs(m, c, target, target + 1, k, ZERO)
        out[k] = m.costs[a.LOCAL, origin] - m.costs[a.LOCAL, target]


@kernel
def best_of(m: Arrays, heap: Array, candidates: Array, stamp: int) -> int:
    """The pod of a max-heap with the best gain now, or NOWHERE if none is worth a move.

    Gains mostly shrink as other pods move, so only those that reach the top are looked at again.
    A caller takes a pod out by setting its gain to NO_GAIN.
    """
    price = m.settings[0]["price"]
    while heap.size:
        p, at = heap[0], 0
        if candidates[p]["gain"] > price and candidates[p]["stamp"] != stamp:
            reserved_node = _lift(m, p)
            candidates[p]["gain"], candidates[p]["stamp"] = best_gain(m, p, m.every), stamp
            drop(m, p, reserved_node)
        rival = NO_GAIN
        for child in range(1, min(3, heap.size)):
            rival = max(rival, candidates[heap[child]]["gain"])
        if candidates[p]["gain"] > price and candidates[p]["gain"] >= _GOOD_ENOUGH * rival:
            return int(p)
        if rival <= price:
            break
        while 2 * at + 1 < heap.size:
            child = 2 * at + 1
            if (
                child + 1 < heap.size
                and candidates[heap[child + 1]]["gain"] > candidates[heap[child]]["gain"]
            ):
                child += 1
            if candidates[heap[child]]["gain"] <= candidates[p]["gain"]:
                break
            heap[at], heap[child], at = heap[child], p, child
    return NOWHERE
