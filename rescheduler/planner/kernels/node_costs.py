"""What a pod adds to the cost of a node, and whether it has room there, from the node's sums.

Each kernel takes the nodes from `start` to `end`, so that one node and all nodes share its code.
"""

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Arrays, unsigned, whole
from rescheduler.planner.kernels.heat import add_heat_costs, find_peaks
from rescheduler.planner.kernels.state import summed
from rescheduler.runtime.jit import inline, inner

# A sum of loads may exceed a node by its rounding.
FULL = 1 + 1e-9


@inline
def node_costs(m: Arrays, c: int, start: int, end: int, terms: int, there: int) -> None:
    """Sets costs[LOCAL, start:end] to what a pod of class `c` adds, in a mask of terms.

    `there` is 1 if the sums hold that pod already, and else 0.
    """
    pod_class = m.classes[c]
    settings = m.settings[0]
    out = m.costs[a.LOCAL]
    first = unsigned(start)
    stop = unsigned(end)
    occupancy = 1.0 if terms & settings["occupancy_terms"] and pod_class["occupies"] else 0.0
    for n in range(first, stop):
        out[n] = occupancy * m.node_cost[n] if m.occupants[n] == there else 0.0

    for g in range(m.gauge_kinds.size):
        kind = m.gauge_kinds[g]
        load = m.carried[c, 0, g]
        exposure = m.carried[c, 1, g]
        if kind["priced"] and terms >> kind["term"] & 1 and (load != 0 or exposure != 0):
            loads = m.gauges[0, g]
            exposed = m.gauges[1, g]
            scale = m.scale[g]
            threshold = m.thresholds[g]
            for n in range(first, stop):
                rest = loads[n] - there * load
                others = exposed[n] - there * exposure
                before = max(rest * scale[n] - threshold[n], 0.0)
                after = max((rest + load) * scale[n] - threshold[n], 0.0)
                out[n] += (others + exposure) * after - others * before

    if terms & settings["heat_terms"]:
        add_heat_costs(m, c, start, end, there)

    tenant = m.tenants[pod_class["tenant"]]
    size_scale = m.scale[m.gauge_kinds.size]
    if tenant["share_cost"] > 0 and terms & settings["share_terms"]:
        held = m.sums_of[summed(m, whole(pod_class["tenant"]))]
        one = m.carried[c, 0, 0]
        two = m.carried[c, 0, 1]
        entitlement = tenant["entitlement"]
        weight = tenant["share_cost"]
        for n in range(first, stop):
            x = held[0, n] - there * one
            y = held[1, n] - there * two
            before = max(x * m.scale[0, n], y * m.scale[1, n])
            after = max((x + one) * m.scale[0, n], (y + two) * m.scale[1, n])
            before = max(before - entitlement, 0.0)
            after = max(after - entitlement, 0.0)
            out[n] += weight * (after * after - before * before) / size_scale[n]
    if tenant["pool"] != NOWHERE and terms & settings["pool_terms"]:
        inside = m.node_sets[tenant["pool"]]
        cost = tenant["pool_cost"]
        for n in range(first, stop):
            out[n] += 0.0 if inside[n] else cost

    for e in range(pod_class["first_entry"], pod_class["end_entry"]):
        entry = m.entries[e]
        if entry["priced"] and terms >> entry["term"] & 1:
            sums = m.sums_of[summed(m, whole(entry["channel"]))]
            own = (1 - 2 * there) * entry["exposure"] * entry["hazard"]
            per_size = entry["per_size"]
            # Most classes have only one of the two, and need only one row.
            for side in range(2):
                factor = entry["hazard"] if side else entry["exposure"]
                row = sums[side]
                for n in range(first, stop if factor else first):
                    added = factor * row[n] + own
                    out[n] += added * size_scale[n] if per_size else added
                own = 0.0


@inner
def node_cost(m: Arrays, c: int, n: int, terms: int, there: int) -> float:
    """Returns what `node_costs` gives for one node, and leaves costs[LOCAL] as it was."""
    kept = m.costs[a.LOCAL, n]
    node_costs(m, c, n, n + 1, terms, there)
    cost: float = m.costs[a.LOCAL, n]
    m.costs[a.LOCAL, n] = kept
    return cost


@inner
def node_gain(m: Arrays, c: int, origin: int, target: int, terms: int) -> float:
    """Returns the fall in these terms if a pod of class `c` went from one node to another."""
    gain = 0.0
    for there in range(2):
        gain += (2 * there - 1) * node_cost(m, c, origin if there else target, terms, there)
    return gain


@inline
def class_failures(m: Arrays, c: int, start: int, end: int) -> None:
    """Sets class_failures[start:end] from labels, taints, volumes, room and measured use."""
    pod_class = m.classes[c]
    settings = m.settings[0]
    out = m.class_failures
    infeasible = m.infeasible[pod_class["filter_row"]]
    first = unsigned(start)
    stop = unsigned(end)
    no_room = settings["no_room"]
    whole_node = settings["breaks_whole"]
    refills = settings["refills"]
    for n in range(first, stop):
        going = m.spared[n] | ((m.occupants[n] == 0) & (m.node_cost[n] > 0))
        out[n] = infeasible[n] | refills * going
    for r in range(m.free.shape[0]):
        need = m.demands[pod_class["needs"], r]
        free = m.free[r]
        devices = m.devices[r]
        if need > 0:
            for n in range(first, stop):
                out[n] |= no_room if free[n] < need else whole_node * (free[n] == devices[n])
    overfills = settings["overfills"] * (settings["fill"] < 1)
    most = settings["fill"] * FULL
    for g in range(2 if overfills else 0):
        load = m.carried[c, 0, g]
        loads = m.gauges[0, g]
        scale = m.scale[g]
        for n in range(first, stop if load > 0 else first):
            out[n] |= overfills * ((loads[n] + load) * scale[n] > most)
    if m.used.size:
        find_peaks(m, c, start, end, 0)
        overused = settings["overused"]
        most_use = settings["most_use"] * FULL
        for r in range(2):
            peaks = m.peaks[r]
            per_unit = m.per_unit[r]
            for n in range(first, stop):
                share = peaks[n] * per_unit[n]
                out[n] |= overused * (share > most_use) | overfills * (share > most)
