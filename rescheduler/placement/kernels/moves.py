"""The gain of moving a pod, and the scores of its nodes."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from rescheduler.jit import inner, kernel
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays
from rescheduler.placement.kernels.criteria import fill_columns, local_costs
from rescheduler.placement.kernels.fit import node_vetoes, rule_vetoes
from rescheduler.placement.kernels.state import put
from rescheduler.placement.kernels.topsis import closeness
from rescheduler.placement.kernels.traffic import credits, overloads

# Rows of `scores`.
CLOSENESS, TRAFFIC_SCORE, SCORE, SPARE = range(4)
BENEFIT = np.array([k in (a.CPU, a.MEMORY, a.PRIORITY, a.STORAGE) for k in range(a.CRITERIA_COUNT)])

# What a sweep finds for each pod. `blocked` is the best gain on a node that it may not go to.
FINDING = np.dtype(
    [
        ("gain", "f8"),
        ("blocked", "f8"),
        ("blocked_node", "i4"),
        ("veto", "i4"),
        ("score", "f4"),
        ("stamp", "i4"),
    ],
    align=True,
)

# A lazily refreshed gain is taken if it is this near the best that any other pod could have.
_GOOD_ENOUGH = 0.97
_NODE_BITS, _PER_MOVE, _COSTLIEST, _NONE = 18, 2.0**14, 2.0**30, np.int64(2**63 - 1)
# Numba compiles a kernel anew for each literal and each width of integer that it is passed.
_whole = cast(Callable[[Any], int], np.int64)
_NO, _YES = cast(tuple[bool, bool], (np.bool_(False), np.bool_(True)))
_ZERO, _NOWHERE, _ALL = _whole(0), _whole(NOWHERE), _whole(a.ALL_CRITERIA)


@inner
def _totals(m: Arrays, p: int) -> None:
    """With costs[LOCAL] filled and p lifted: veto [N], and costs[TOTAL] [N] of having it there."""
    node_vetoes(m, p)
    rule_vetoes(m, p)
    credits(m, p)
    local, mending = m.costs[a.LOCAL], m.costs[a.MENDING]
    credit, total = m.costs[a.CREDIT], m.costs[a.TOTAL]
    occupants, rent = m.occupants, m.settings[0]["rent"]
    for n in range(total.size):
        total[n] = local[n] + mending[n] - credit[n] + (rent if occupants[n] == 0 else 0.0)


@inner
def _cheapest(m: Arrays, vetoed: bool) -> int:
    """The cheapest node that is allowed, or else that is open but vetoed.

    What a vetoed node would cost in broken rules is left out: that is the veto itself.
    """
    total, mending, veto = m.costs[a.TOTAL], m.costs[a.MENDING], m.veto
    # The compiler vectorises the minimum of integers, so cost and node are packed into one.
    lowest = _NONE
    for n in range(total.size):
        cost = total[n] - mending[n] if vetoed else total[n]
        packed = np.int64(min(max(cost, -_COSTLIEST), _COSTLIEST) * _PER_MOVE) << _NODE_BITS | n
        wanted = ((veto[n] != 0) == vetoed) & (veto[n] & a.CLOSED == 0)
        lowest = min(lowest, packed if wanted else _NONE)
    return NOWHERE if lowest == _NONE else int(lowest & ((1 << _NODE_BITS) - 1))


@inner
def _best_gain(m: Arrays, p: int) -> float:
    total, origin = m.costs[a.TOTAL], m.pods[p]["shadow"]
    m.veto[origin] = a.CLOSED
    for _ in range(total.size):
        n = _cheapest(m, _NO)
        if n == NOWHERE:
            break
        gain: float = total[origin] - total[n]
        if gain <= m.settings[0]["price"] or not overloads(m, p, n):
            return gain
        m.veto[n] = a.OVERLOADS
    return NO_GAIN


@inner
def _lift(m: Arrays, p: int) -> int:
    """Takes p off its node and fills every cost and veto. Returns the node."""
    origin = _whole(m.pods[p]["node"])
    put(m, p, _NOWHERE, origin)
    local_costs(m, _whole(m.pods[p]["shape"]), _ZERO, m.veto.size, _ALL)
    _totals(m, p)
    return origin


@inner
def _score(m: Arrays, s: int) -> None:
    """scores [N] among mask[0], where mask[1] marks the nodes whose sums already hold the pod."""
    among, credit = m.mask[0], m.costs[a.CREDIT]
    fill_columns(m, s, m.mask[1])
    closeness(m.columns, m.weights[s], BENEFIT, among, m.scores[CLOSENESS], m.scores[SPARE])
    most = 0.0
    for n in range(among.size):
        most = max(most, credit[n] if among[n] else 0.0)
    weight = m.settings[0]["traffic_weight"] if most > 0 else 0.0
    per_credit = 100.0 / most if most > 0 else 0.0
    close, near, score = m.scores[CLOSENESS], m.scores[TRAFFIC_SCORE], m.scores[SCORE]
    for n in range(among.size):
        near[n] = np.floor(credit[n] * per_credit + 0.5) if among[n] else 0.0
        score[n] = (1 - weight) * close[n] + weight * 0.01 * near[n]


@kernel
def appraise(m: Arrays, p: int, target: int, scored: bool) -> None:
    """Fills costs, veto and, if asked, columns and scores, for pod p on each node.

    The costly test for an overloaded server is made on `target` if one is given, and else on the
    nodes that could be chosen.
    """
    origin = _lift(m, p)
    total, price = m.costs[a.TOTAL], m.settings[0]["price"]
    if target != NOWHERE:
        m.veto[target] |= a.OVERLOADS if overloads(m, p, target) else 0
    elif origin != NOWHERE:
        floor = max(_best_gain(m, p) - price, price)
        for n in range(total.size):
            if m.veto[n] == 0 and total[origin] - total[n] >= floor and overloads(m, p, n):
                m.veto[n] = a.OVERLOADS
    if origin != NOWHERE:
        m.veto[origin] = 0
    if scored:
        for n in range(total.size):
            m.mask[0, n] = m.veto[n] == 0
        m.mask[1] = False
        _score(m, _whole(m.pods[p]["shape"]))
    put(m, p, origin, _NOWHERE)


@kernel
def terms(m: Arrays, p: int, target: int, out: Array) -> None:
    """out [TERM_COUNT] = the gain of moving p to `target`, term by term."""
    origin, s = _lift(m, p), _whole(m.pods[p]["shape"])
    out[a.TRAFFIC] = m.costs[a.CREDIT, target] - m.costs[a.CREDIT, origin]
    out[a.REPAIR] = m.costs[a.MENDING, origin] - m.costs[a.MENDING, target]
    emptied = int(m.occupants[origin] == 0) - int(m.occupants[target] == 0)
    out[a.PACKING] = emptied * m.settings[0]["rent"]
    for k in range(a.CRITERIA_COUNT):
        for n in (origin, target):
            local_costs(m, s, n, n + 1, k)
        out[k] = m.costs[a.LOCAL, origin] - m.costs[a.LOCAL, target]
    put(m, p, origin, _NOWHERE)


@kernel
def sweep(m: Arrays, wanted: Array, scored: bool, found: Array) -> None:
    """found [P] FINDING for the pods that are `wanted` [P]. Replicas share one row of criteria."""
    total = m.costs[a.TOTAL]
    for s in range(m.shapes.size):
        first, end = _whole(m.shapes[s]["first_pod"]), _whole(m.shapes[s]["end_pod"])
        if not wanted[first:end].any():
            continue
        local_costs(m, s, _ZERO, total.size, _ALL)
        for p in range(first, end):
            if not wanted[p]:
                continue
            origin, finding = _whole(m.pods[p]["node"]), found[p]
            shared = m.costs[a.LOCAL, origin]
            put(m, p, _NOWHERE, origin)
            local_costs(m, s, origin, origin + 1, _ALL)
            _totals(m, p)
            finding["gain"] = _best_gain(m, p)
            blocked = _cheapest(m, _YES)
            there = total[blocked] - m.costs[a.MENDING, blocked]
            finding["blocked"] = total[origin] - there if blocked != NOWHERE else NO_GAIN
            finding["blocked_node"], finding["veto"] = blocked, m.veto[blocked]
            put(m, p, origin, _NOWHERE)
            m.costs[a.LOCAL, origin] = shared
        if scored:
            # One matrix serves all replicas: each one's own node stands in it as it is now.
            m.mask[1] = False
            for p in range(first, end):
                if wanted[p]:
                    m.mask[1, m.pods[p]["node"]] = True
            for n in range(total.size):
                m.mask[0, n] = m.veto[n] == 0 or m.mask[1, n]
            _score(m, s)
            for p in range(first, end):
                if wanted[p]:
                    found[p]["score"] = m.scores[SCORE, m.pods[p]["node"]]


@kernel
def best_of(m: Arrays, heap: Array, found: Array, stamp: int) -> int:
    """The pod of a max-heap with the best gain now, or NOWHERE if none is worth a move.

    Gains mostly shrink as other pods move, so only those that reach the top are looked at again.
    A caller takes a pod out by setting its gain to NO_GAIN.
    """
    price = m.settings[0]["price"]
    while heap.size:
        p, at = heap[0], 0
        if found[p]["gain"] > price and found[p]["stamp"] != stamp:
            origin = _lift(m, p)
            found[p]["gain"], found[p]["stamp"] = _best_gain(m, p), stamp
            put(m, p, origin, _NOWHERE)
        rival = NO_GAIN
        for child in range(1, min(3, heap.size)):
            rival = max(rival, found[heap[child]]["gain"])
        if found[p]["gain"] > price and found[p]["gain"] >= _GOOD_ENOUGH * rival:
            return int(p)
        if rival <= price:
            break
        while 2 * at + 1 < heap.size:
            child = 2 * at + 1
            if (
                child + 1 < heap.size
                and found[heap[child + 1]]["gain"] > found[heap[child]]["gain"]
            ):
                child += 1
            if found[heap[child]]["gain"] <= found[p]["gain"]:
                break
            heap[at], heap[child], at = heap[child], p, child
    return NOWHERE
