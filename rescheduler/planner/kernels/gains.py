"""What each of some nodes would cost a pod, and the best of them."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, ONE, ZERO, Array, Arrays, whole
from rescheduler.planner.kernels.criteria import local_costs
from rescheduler.planner.kernels.fit import fill_standing, node_vetoes, rule_vetoes
from rescheduler.planner.kernels.traffic import credits, fill_savings, overloads
from rescheduler.runtime.jit import inline, inner

BENEFIT = np.array([k in (a.CPU, a.MEMORY, a.PRIORITY, a.STORAGE) for k in range(a.CRITERIA_COUNT)])
_ALL = whole(a.ALL_CRITERIA)


@inner
def prepare(m: Arrays, s: int) -> None:
    """Fills what all pods of a shape have in common, on all nodes."""
    local_costs(m, s, ZERO, m.every.size, _ALL, ZERO)
    fill_standing(m, s)
    fill_savings(m, s)


@inline
def rent(m: Arrays, n: int, leaving: int) -> float:
    """What keeping node n costs, if it would be empty without a pod that has `leaving` there."""
    return float(m.settings[0]["rent"]) if m.occupants[n] == leaving else 0.0


@inner
def lift(m: Arrays, p: int, nodes: Array) -> int:
    """Takes p of a prepared shape off its node, and fills veto and costs on `nodes`.

    Returns its shadow, for `drop`. The sums go on holding it.
    """
    pod = m.pods[p]
    s, origin, shadow = whole(pod["shape"]), whole(pod["node"]), whole(pod["shadow"])
    local, mending = m.costs[a.LOCAL], m.costs[a.MENDING]
    credit, total = m.costs[a.CREDIT], m.costs[a.TOTAL]
    here = 0.0
    if origin != NOWHERE:
        common = local[origin]
        local_costs(m, s, origin, origin + 1, _ALL, ONE)
        here = local[origin] + rent(m, origin, whole(m.shapes[s]["occupies"]))
        local[origin] = common
    pod["node"], pod["shadow"] = NOWHERE, origin
    node_vetoes(m, p, nodes)
    rule_vetoes(m, p, nodes)
    credits(m, origin, nodes)
    for n in nodes:
        total[n] = local[n] + mending[n] - credit[n] + rent(m, whole(n), ZERO)
    if origin != NOWHERE:
        total[origin] = here + mending[origin] - credit[origin]
    return shadow


@inline
def drop(m: Arrays, p: int, shadow: int) -> None:
    pod = m.pods[p]
    pod["node"], pod["shadow"] = pod["shadow"], shadow


@inline
def cheapest(m: Arrays, nodes: Array, vetoed: bool) -> int:
    """The cheapest node that is allowed, or else that is open but vetoed. The first of equals.

    What a vetoed node would cost in broken rules is left out: that is the veto itself.
    """
    total, mending, veto = m.costs[a.TOTAL], m.costs[a.MENDING], m.veto
    best, lowest = whole(NOWHERE), -NO_GAIN
    for n in nodes:
        cost = total[n] - mending[n] if vetoed else total[n]
        wanted = ((veto[n] != 0) == vetoed) & (veto[n] & a.CLOSED == 0)
        if wanted & (cost <= lowest) and (cost < lowest or n < best):
            best, lowest = whole(n), cost
    return best


@inline
def best_gain(m: Arrays, p: int, nodes: Array) -> float:
    """For a lifted pod that has a node. It leaves that node, and any that overload, vetoed."""
    total, origin = m.costs[a.TOTAL], m.pods[p]["shadow"]
    m.veto[origin] = a.CLOSED
    for _ in range(nodes.size):
        n = cheapest(m, nodes, a.NO)
        if n == NOWHERE:
            break
        gain: float = total[origin] - total[n]
        if gain <= m.settings[0]["price"] or not overloads(m, p, n):
            return gain
        m.veto[n] = a.OVERLOADS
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
