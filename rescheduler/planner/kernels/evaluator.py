"""What each of some nodes would cost a pod, and the best of them."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, ONE, ZERO, Array, Arrays, whole
from rescheduler.planner.kernels.criteria import local_costs
from rescheduler.planner.kernels.fit import fill_static_failures, filter_constraints, filter_nodes
from rescheduler.planner.kernels.traffic import credits, fill_savings, overloads
from rescheduler.runtime.jit import inline, inner

BENEFIT = np.array([k in (a.CPU, a.MEMORY, a.PRIORITY, a.STORAGE) for k in range(a.CRITERIA_COUNT)])
_ALL = whole(a.ALL_CRITERIA)


@inner
def prepare(m: Arrays, c: int) -> None:
    """Fills what all pods of a shape have in common, on all nodes."""
    local_costs(m, c, ZERO, m.every.size, _ALL, ZERO)
    fill_static_failures(m, c)
    fill_savings(m, c)


@inline
def node_cost(m: Arrays, n: int, leaving: int) -> float:
    """What keeping node n costs, if it would be empty without a pod that has `leaving` there."""
    return float(m.settings[0]["node_cost"]) if m.occupants[n] == leaving else 0.0


@inner
def lift(m: Arrays, p: int, nodes: Array) -> int:
    """Takes p of a prepared shape off its node, and fills veto and costs on `nodes`.

    Returns its shadow, for `drop`. The sums go on holding it.
    """
    pod = m.pods[p]
    c, origin, reserved_node = (
        whole(pod["pod_class"]),
        whole(pod["node"]),
        whole(pod["reserved_node"]),
    )
    local, violation = m.costs[a.LOCAL], m.costs[a.VIOLATION_COST]
    credit, total = m.costs[a.CREDIT], m.costs[a.TOTAL]
    here = 0.0
    if origin != NOWHERE:
        common = local[origin]
        local_costs(m, c, origin, origin + 1, _ALL, ONE)
        here = local[origin] + node_cost(m, origin, whole(m.classes[c]["occupies"]))
        local[origin] = common
    pod["node"], pod["reserved_node"] = NOWHERE, origin
    filter_nodes(m, p, nodes)
    filter_constraints(m, p, nodes)
    credits(m, origin, nodes)
    for n in nodes:
        total[n] = local[n] + violation[n] - credit[n] + node_cost(m, whole(n), ZERO)
    if origin != NOWHERE:
        total[origin] = here + violation[origin] - credit[origin]
    return reserved_node


@inline
def drop(m: Arrays, p: int, reserved_node: int) -> None:
    pod = m.pods[p]
    pod["node"], pod["reserved_node"] = pod["reserved_node"], reserved_node


@inline
def cheapest(m: Arrays, nodes: Array, failing: bool) -> int:
    """The cheapest node that is allowed, or else that is open but vetoed. The first of equals.

    What a vetoed node would cost in broken rules is left out: that is the veto itself.
    """
    total, violation, filter_failures = (
        m.costs[a.TOTAL],
        m.costs[a.VIOLATION_COST],
        m.filter_failures,
    )
    best, lowest = whole(NOWHERE), -NO_GAIN
    for n in nodes:
        cost = total[n] - violation[n] if failing else total[n]
        wanted = ((filter_failures[n] != 0) == failing) & (filter_failures[n] & a.CLOSED == 0)
        if wanted & (cost <= lowest) and (cost < lowest or n < best):
            best, lowest = whole(n), cost
    return best


@inline
def best_gain(m: Arrays, p: int, nodes: Array) -> float:
    """For a lifted pod that has a node. It leaves that node, and any that overload, vetoed."""
    total, origin = m.costs[a.TOTAL], m.pods[p]["reserved_node"]
    m.filter_failures[origin] = a.CLOSED
    for _ in range(nodes.size):
        n = cheapest(m, nodes, a.NO)
        if n == NOWHERE:
            break
        gain: float = total[origin] - total[n]
        if gain <= m.settings[0]["price"] or not overloads(m, p, n):
            return gain
        m.filter_failures[n] = a.OVERLOADS
    return NO_GAIN


@inner
def blend(m: Arrays, nodes: Array, scored: Array) -> None:
    """The traffic score and the score of the `scored` nodes, against the best credit on `nodes`."""
    among, credit = m.among, m.costs[a.CREDIT]
    most = 0.0
    for n in nodes:
        most = max(most, credit[n] if among[n] else 0.0)
    weight = m.settings[0]["traffic_weight"] if most > 0 else 0.0
    per_credit = 100.0 / most if most > 0 else 0.0
    close, near, score = m.scores[a.CLOSENESS], m.scores[a.TRAFFIC_SCORE], m.scores[a.SCORE]
    for n in scored:
        near[n] = np.floor(credit[n] * per_credit + 0.5) if among[n] else 0.0
        score[n] = (1 - weight) * close[n] + weight * 0.01 * near[n]
