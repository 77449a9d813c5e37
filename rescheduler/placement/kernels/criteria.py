"""The ten criteria on each node, from per-node sums: as a cost, and as a TOPSIS column."""

import numpy as np

from rescheduler.jit import inner
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import Array, Arrays

# Columns are rounded to this, or normalising would stretch the rounding left in a sum to 0..1.
_GRAIN = 2.0**20


@inner
def local_costs(m: Arrays, s: int, start: int, end: int, only: int) -> None:
    """costs[LOCAL, start:end] = what one more pod of shape s adds, in one criterion or in all."""
    shape = m.shapes[s]
    out = m.costs[a.LOCAL, start:end]
    out[:] = 0.0
    every = only == a.ALL_CRITERIA
    for g in range(a.GAUGE_COUNT):
        load, exposure = m.carried[s, 0, g], m.carried[s, 1, g]
        if (load == 0 and exposure == 0) or not (every or only == a.GAUGE_CRITERION[g]):
            continue
        loads, exposed = m.gauges[0, g, start:end], m.gauges[1, g, start:end]
        scale = m.scale[g, start:end]
        squared = g < a.CPU_LIMITS
        for n in range(out.size):
            before, after = loads[n] * scale[n], (loads[n] + load) * scale[n]
            before = before * before if squared else max(before - 1.0, 0.0)
            after = after * after if squared else max(after - 1.0, 0.0)
            out[n] += (exposed[n] + exposure) * after - exposed[n] * before

    tenant = m.tenants[shape["tenant"]]
    size_scale = m.scale[a.GAUGE_COUNT, start:end]
    if tenant["fairness"] > 0 and (every or only == a.FAIRNESS):
        cpu, memory = (
            m.tenant_load[shape["tenant"], 0, start:end],
            m.tenant_load[shape["tenant"], 1, start:end],
        )
        per_cpu, per_memory = m.scale[0, start:end], m.scale[1, start:end]
        more_cpu, more_memory = m.carried[s, 0, 0], m.carried[s, 0, 1]
        entitlement, weight = tenant["entitlement"], tenant["fairness"]
        for n in range(out.size):
            before = max(cpu[n] * per_cpu[n], memory[n] * per_memory[n])
            after = max((cpu[n] + more_cpu) * per_cpu[n], (memory[n] + more_memory) * per_memory[n])
            before, after = max(before - entitlement, 0.0), max(after - entitlement, 0.0)
            out[n] += weight * (after * after - before * before) / size_scale[n]
    if tenant["pool"] != a.NOWHERE and (every or only == a.ISOLATION):
        inside, cost = m.eligible[tenant["pool"], start:end], tenant["pool_cost"]
        for n in range(out.size):
            out[n] += 0.0 if inside[n] else cost

    for e in range(shape["first_entry"], shape["end_entry"]):
        entry = m.entries[e]
        if every or only == entry["criterion"]:
            hazards = m.channels[entry["channel"], 0, start:end]
            exposed = m.channels[entry["channel"], 1, start:end]
            hazard, exposure, per_size = entry["hazard"], entry["exposure"], entry["per_size"]
            for n in range(out.size):
                added = exposure * (hazards[n] + hazard) + hazard * exposed[n]
                out[n] += added * size_scale[n] if per_size else added


@inner
def fill_columns(m: Arrays, s: int, there: Array) -> None:
    """columns[k, n] with a pod of shape s on node n. Where `there` [N], the sums hold it."""
    shape = m.shapes[s]
    tenant = m.tenants[shape["tenant"]]
    value = m.sums[0]
    size_scale = m.scale[a.GAUGE_COUNT]
    for k in range(a.CRITERIA_COUNT):
        value[:] = 1.0 if k in (a.CPU, a.MEMORY, a.STORAGE, a.PRIORITY) else 0.0
        for g in range(a.GAUGE_COUNT):
            if a.GAUGE_CRITERION[g] == k:
                factor = 0.5 if k == a.QOS else -0.5 if k == a.STORAGE else -1.0
                load, loads, scale = m.carried[s, 0, g], m.gauges[0, g], m.scale[g]
                for n in range(value.size):
                    value[n] += factor * (loads[n] + (0.0 if there[n] else load)) * scale[n]
        if k == a.FAIRNESS:
            for g in range(2):
                load, loads = m.carried[s, 0, g], m.tenant_load[shape["tenant"], g]
                scale, entitlement = m.scale[g], tenant["entitlement"]
                for n in range(value.size):
                    share = (loads[n] + (0.0 if there[n] else load)) * scale[n]
                    value[n] = max(value[n], share - entitlement)
        if k == a.ISOLATION and tenant["pool"] != a.NOWHERE:
            inside = m.eligible[tenant["pool"]]
            for n in range(value.size):
                value[n] = 0.0 if inside[n] else 10.0
        for e in range(shape["first_entry"], shape["end_entry"]):
            entry = m.entries[e]
            if entry["criterion"] == k and entry["view"] != 0:
                hazards, hazard = m.channels[entry["channel"], 0], entry["hazard"]
                view, per_size = entry["view"], entry["per_size"]
                for n in range(value.size):
                    seen = view * (hazards[n] + (0.0 if there[n] else hazard))
                    value[n] += seen * size_scale[n] if per_size else seen
        column = m.columns[k]
        for n in range(value.size):
            column[n] = np.floor(value[n] * _GRAIN + 0.5) * (1 / _GRAIN)
