"""The TOPSIS columns of a pod class on each node, and the score that blends them with traffic."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.heat import find_peaks
from rescheduler.planner.kernels.state import HAZARD, LOAD, summed
from rescheduler.runtime.jit import inner

# Columns are rounded to this, or normalising would stretch the rounding left in a sum to 0..1.
_GRAIN = 2.0**20


@inner
def _rounded(value: float) -> np.float32:
    return np.float32(np.floor(value * _GRAIN + 0.5) * (1 / _GRAIN))


@inner
def load_columns(m: Arrays, c: int, start: int, end: int, there: int) -> None:
    """Sets columns[:, start:end] with a pod of class `c` there, for those that its size enters.

    `there` is 1 if the sums hold that pod already, and else 0.
    """
    more = m.carried[c, LOAD]
    t = whole(m.classes[c]["tenant"])
    if m.used.size:
        find_peaks(m, c, start, end, there)
    for k in range(m.column_kinds.size):
        column = m.column_kinds[k]
        out = m.columns[k, start:end]
        g = column["gauges"][0]
        h = column["gauges"][1]
        per_one = m.scale[g, start:end]
        per_two = m.scale[h, start:end]
        first = (1 - there) * more[g]
        second = (1 - there) * more[h]
        base = column["base"]
        factor = column["factor"]
        if column["kind"] == a.GAUGED:
            one = m.gauges[LOAD, g, start:end]
            two = m.gauges[LOAD, h, start:end]
            for n in range(out.size):
                both = (one[n] + first) * per_one[n] + (two[n] + second) * per_two[n]
                out[n] = _rounded(base + factor * both)
        elif column["kind"] == a.PEAK:
            peaks = m.peaks[g, start:end]
            per_unit = m.per_unit[g, start:end]
            for n in range(out.size):
                out[n] = _rounded(base + factor * peaks[n] * per_unit[n])
        elif column["kind"] == a.EXCESS_SHARE:
            slot = summed(m, t)
            entitlement = m.tenants[t]["entitlement"]
            # A tenant's channel holds its loads of the first two gauges.
            one = m.sums_of[slot, 0, start:end]
            two = m.sums_of[slot, 1, start:end]
            for n in range(out.size):
                share = max((one[n] + first) * per_one[n], (two[n] + second) * per_two[n])
                out[n] = _rounded(max(share - entitlement, 0.0))


@inner
def _next_view(m: Arrays, e: int, end: int, k: int) -> int:
    while e < end and (m.entries[e]["term"] != k or m.entries[e]["view"] == 0):
        e += 1
    return e


@inner
def _same_view(m: Arrays, c: int, other: int, k: int) -> bool:
    mine = m.classes[c]
    theirs = m.classes[other]
    same_pool = m.tenants[mine["tenant"]]["pool"] == m.tenants[theirs["tenant"]]["pool"]
    if m.column_kinds[k]["factor"] != 0 and not same_pool:
        return False
    e = whole(mine["first_entry"])
    f = whole(theirs["first_entry"])
    my_end = whole(mine["end_entry"])
    their_end = whole(theirs["end_entry"])
    while True:
        e = _next_view(m, e, my_end, k)
        f = _next_view(m, f, their_end, k)
        if e == my_end or f == their_end:
            return e == my_end and f == their_end
        one = m.entries[e]
        two = m.entries[f]
        if one["channel"] != two["channel"] or one["view"] != two["view"]:
            return False
        e += 1
        f += 1


@inner
def view_columns(m: Arrays, c: int, last: int) -> None:
    """Sets the columns that describe a node's other pods, which a pod's own place does not enter.

    They are kept where they would be the same as for the `last` class, if there is one.
    """
    pod_class = m.classes[c]
    pool = m.tenants[pod_class["tenant"]]["pool"]
    value = m.sums[0]
    size_scale = m.scale[m.gauge_kinds.size]
    for k in range(m.column_kinds.size):
        column = m.column_kinds[k]
        if column["kind"] != a.VIEWED or (last != NOWHERE and _same_view(m, c, last, k)):
            continue
        if column["factor"] != 0 and pool != NOWHERE:
            inside = m.node_sets[pool]
            outside = column["factor"]
            for n in range(value.size):
                value[n] = 0.0 if inside[n] else outside
        for e in range(pod_class["first_entry"], pod_class["end_entry"]):
            entry = m.entries[e]
            if entry["term"] == k and entry["view"] != 0:
                hazards = m.sums_of[summed(m, whole(entry["channel"])), HAZARD]
                view = entry["view"]
                per_size = entry["per_size"]
                for n in range(value.size):
                    value[n] += view * hazards[n] * (size_scale[n] if per_size else 1.0)
        out = m.columns[k]
        base = column["base"]
        for n in range(value.size):
            out[n] = _rounded(base + value[n])
            value[n] = 0.0


@inner
def best_credit(m: Arrays, nodes: Array) -> float:
    """Returns the most traffic cost that the evaluated pod saves on any of these that it fits."""
    most = 0.0
    for n in nodes:
        most = max(most, m.costs[a.CREDIT, n] if m.failures[n] == 0 else 0.0)
    return most


@inner
def traffic_score(m: Arrays, n: int, most: float) -> float:
    """Returns a node's credit as a whole percentage of the best, or NO_GAIN if none has any."""
    return np.floor(m.costs[a.CREDIT, n] * (100.0 / most) + 0.5) if most > 0 else NO_GAIN


@inner
def blended(m: Arrays, closeness: float, traffic: float) -> float:
    """Returns the score from the closeness and the traffic score."""
    weight = m.settings[0]["traffic_weight"] if traffic > NO_GAIN / 2 else 0.0
    return float((1 - weight) * closeness + weight * 0.01 * traffic)
