"""The ten criteria on each node, from per-node sums: as a cost, and as a TOPSIS column.

Where `held` is 1 the sums already hold the pod in question, and where it is 0 they do not.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Arrays, whole
from rescheduler.planner.kernels.state import summed
from rescheduler.runtime.jit import inline, inner

# Columns are rounded to this, or normalising would stretch the rounding left in a sum to 0..1.
_GRAIN = 2.0**20
# Columns that are the mean of two gauges: the criterion, the gauges, and 1 if it is what is left.
_GAUGED = np.array(
    [
        (a.CPU, a.CPU_LOAD, a.CPU_LOAD, 1),
        (a.MEMORY, a.MEMORY_LOAD, a.MEMORY_LOAD, 1),
        (a.STORAGE, a.DISK_LOAD, a.ATTACHMENTS, 1),
        (a.QOS, a.CPU_LIMITS, a.MEMORY_LIMITS, 0),
    ]
)
_VIEWED = (a.PRIORITY, a.QUOTA, a.RBAC, a.NETWORK_POLICY, a.ISOLATION)


@inner
def local_costs(m: Arrays, c: int, start: int, end: int, only: int, held: int) -> None:
    """costs[LOCAL, start:end] = what one pod of shape s adds, in one criterion or in all."""
    pod_class = m.classes[c]
    out = m.costs[a.LOCAL, start:end]
    out[:] = 0.0
    every = only == a.ALL_CRITERIA
    for g in range(a.GAUGE_COUNT):
        load, exposure = m.carried[c, 0, g], m.carried[c, 1, g]
        if (load == 0 and exposure == 0) or not (every or only == a.GAUGE_CRITERION[g]):
            continue
        loads, exposed = m.gauges[0, g, start:end], m.gauges[1, g, start:end]
        scale = m.scale[g, start:end]
        squared = g < a.CPU_LIMITS
        for n in range(out.size):
            rest, others = loads[n] - held * load, exposed[n] - held * exposure
            before, after = rest * scale[n], (rest + load) * scale[n]
            before = before * before if squared else max(before - 1.0, 0.0)
            after = after * after if squared else max(after - 1.0, 0.0)
            out[n] += (others + exposure) * after - others * before

    tenant = m.tenants[pod_class["tenant"]]
    size_scale = m.scale[a.GAUGE_COUNT, start:end]
    if tenant["fairness"] > 0 and (every or only == a.FAIRNESS):
        slot = summed(m, whole(pod_class["tenant"]))
        cpus, memories = m.sums_of[slot, 0, start:end], m.sums_of[slot, 1, start:end]
        per_cpu, per_memory = m.scale[0, start:end], m.scale[1, start:end]
        more_cpu, more_memory = m.carried[c, 0, 0], m.carried[c, 0, 1]
        entitlement, weight = tenant["entitlement"], tenant["fairness"]
        for n in range(out.size):
            cpu, memory = cpus[n] - held * more_cpu, memories[n] - held * more_memory
            before = max(cpu * per_cpu[n], memory * per_memory[n])
            after = max((cpu + more_cpu) * per_cpu[n], (memory + more_memory) * per_memory[n])
            before, after = max(before - entitlement, 0.0), max(after - entitlement, 0.0)
            out[n] += weight * (after * after - before * before) / size_scale[n]
    if tenant["pool"] != NOWHERE and (every or only == a.ISOLATION):
        inside, cost = m.eligible[tenant["pool"], start:end], tenant["pool_cost"]
        for n in range(out.size):
            out[n] += 0.0 if inside[n] else cost

    for e in range(pod_class["first_entry"], pod_class["end_entry"]):
        entry = m.entries[e]
        if entry["priced"] and (every or only == entry["criterion"]):
            slot = summed(m, whole(entry["channel"]))
            hazards, exposed = m.sums_of[slot, 0, start:end], m.sums_of[slot, 1, start:end]
            hazard, exposure, per_size = entry["hazard"], entry["exposure"], entry["per_size"]
            own = (1 - 2 * held) * exposure * hazard
            for n in range(out.size):
                added = exposure * hazards[n] + hazard * exposed[n] + own
                out[n] += added * size_scale[n] if per_size else added


@inline
def _rounded(value: float) -> np.float32:
    return np.float32(np.floor(value * _GRAIN + 0.5) * (1 / _GRAIN))


@inner
def load_columns(m: Arrays, c: int, start: int, end: int, held: int) -> None:
    """columns[k, start:end] with a pod of shape s there, for the criteria that its size enters."""
    more = m.carried[c, 0]
    for i in range(_GAUGED.shape[0]):
        k, g, h, left = _GAUGED[i, 0], _GAUGED[i, 1], _GAUGED[i, 2], _GAUGED[i, 3]
        out, factor = m.columns[k, start:end], 0.5 - left
        one, per_one = m.gauges[0, g, start:end], m.scale[g, start:end]
        two, per_two = m.gauges[0, h, start:end], m.scale[h, start:end]
        first, second = (1 - held) * more[g], (1 - held) * more[h]
        for n in range(out.size):
            both = (one[n] + first) * per_one[n] + (two[n] + second) * per_two[n]
            out[n] = _rounded(left + factor * both)
    t = whole(m.classes[c]["tenant"])
    out, entitlement, slot = (
        m.columns[a.FAIRNESS, start:end],
        m.tenants[t]["entitlement"],
        summed(m, t),
    )
    one, per_one = m.sums_of[slot, 0, start:end], m.scale[0, start:end]
    two, per_two = m.sums_of[slot, 1, start:end], m.scale[1, start:end]
    first, second = (1 - held) * more[0], (1 - held) * more[1]
    for n in range(out.size):
        share = max((one[n] + first) * per_one[n], (two[n] + second) * per_two[n])
        out[n] = _rounded(max(share - entitlement, 0.0))


@inline
def _next_view(m: Arrays, e: int, end: int, k: int) -> int:
    while e < end and (m.entries[e]["criterion"] != k or m.entries[e]["view"] == 0):
        e += 1
    return e


@inline
def _same_view(m: Arrays, c: int, other: int, k: int) -> bool:
    mine, theirs = m.classes[c], m.classes[other]
    e, f = whole(mine["first_entry"]), whole(theirs["first_entry"])
    my_end, their_end = whole(mine["end_entry"]), whole(theirs["end_entry"])
    while True:
        e, f = _next_view(m, e, my_end, k), _next_view(m, f, their_end, k)
        if e == my_end or f == their_end:
            pools = m.tenants[mine["tenant"]]["pool"], m.tenants[theirs["tenant"]]["pool"]
            return e == my_end and f == their_end and (k != a.ISOLATION or pools[0] == pools[1])
        one, two = m.entries[e], m.entries[f]
        if one["channel"] != two["channel"] or one["view"] != two["view"]:
            return False
        e, f = e + 1, f + 1


@inner
def view_columns(m: Arrays, c: int, last: int) -> None:
    """The other columns: of the neighbours, so a pod's own place does not enter them.

    They are kept where they would be the same as for the `last` shape, if there is one.
    """
    pod_class = m.classes[c]
    pool, value = m.tenants[pod_class["tenant"]]["pool"], m.sums[0]
    size_scale = m.scale[a.GAUGE_COUNT]
    for k in _VIEWED:
        if last != NOWHERE and _same_view(m, c, last, k):
            continue
        if k == a.ISOLATION and pool != NOWHERE:
            inside = m.eligible[pool]
            for n in range(value.size):
                value[n] = 0.0 if inside[n] else 10.0
        for e in range(pod_class["first_entry"], pod_class["end_entry"]):
            entry = m.entries[e]
            if entry["criterion"] == k and entry["view"] != 0:
                hazards = m.sums_of[summed(m, whole(entry["channel"])), 0]
                view, per_size = entry["view"], entry["per_size"]
                for n in range(value.size):
                    value[n] += view * hazards[n] * (size_scale[n] if per_size else 1.0)
        column, base = m.columns[k], 1.0 if k == a.PRIORITY else 0.0
        for n in range(value.size):
            column[n] = _rounded(base + value[n])
            value[n] = 0.0
