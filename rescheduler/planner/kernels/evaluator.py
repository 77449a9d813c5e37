"""The evaluator: what moving a pod would gain in each tier, and which filters forbid it.

It changes no sum or count, so threads can share them. The results stay in the arrays: failures,
evicts_first, tiers and costs[GAIN]. For a pod with no node, gains are against not being placed.
"""

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.node_costs import (
    class_failures,
    node_cost,
    node_costs,
    node_gain,
)
from rescheduler.planner.kernels.rules import apply_rule
from rescheduler.planner.kernels.server_load import overloads
from rescheduler.planner.kernels.tiers import MUST, split, waived, worth
from rescheduler.planner.kernels.traffic import credit, fill_savings, traffic_gain
from rescheduler.runtime.jit import inner

# In place of a rule's number: what the pod breaks is a constraint on its node's labels or taints.
NODE_CONSTRAINT = -2
# So many nodes at a time, whose results then stay in the first-level cache from term to term.
_TILE = 1024


@inner
def _leaves_whole(m: Arrays, p: int) -> bool:
    """Returns whether a pod is the last to hold a device of its node."""
    pod = m.pods[p]
    last = False
    for r in range(m.free.shape[0] if pod["node"] != NOWHERE else 0):
        need = m.demands[m.classes[pod["pod_class"]]["needs"], r]
        devices = m.devices[r, pod["node"]]
        last |= need > 0 and devices > 0 and m.free[r, pod["node"]] + need == devices
    return last


@inner
def _constrain(m: Arrays, p: int, nodes: Array) -> int:
    """Adds constraints to the weighed gains of `nodes`, and sets their tiers and failures.

    Returns the rule of the highest tier that the pod breaks now, NODE_CONSTRAINT or NOWHERE.
    """
    c = m.pods[p]["pod_class"]
    origin = m.pods[p]["node"]
    settings = m.settings[0]
    pod_class = m.classes[c]
    costs = m.node_tiers[pod_class["filter_row"]]
    here = costs[0, origin] * MUST + costs[1, origin] if origin != NOWHERE else 0
    for n in nodes:
        gain = here - costs[0, n] * MUST - costs[1, n]
        m.tiers[a.TIER_GAIN, n] = gain
        m.tiers[a.RELIEF, n] = max(gain, 0)
        m.failures[n] = m.class_failures[n]
        m.evicts_first[n] = False
        m.costs[a.RULE_GAIN, n] = 0.0
    broken = NODE_CONSTRAINT if here > 0 else NOWHERE
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        if apply_rule(m, p, m.rules[i], nodes) and m.rules[i]["tier"] > here:
            broken = i
            here = m.rules[i]["tier"]

    left = m.left[c]
    for n in nodes:
        m.costs[a.GAIN, n] += m.costs[a.RULE_GAIN, n]
        failures = whole(m.failures[n])
        tier = m.tiers[a.TIER_GAIN, n]
        if failures & settings["breaks_whole"] and _leaves_whole(m, p):
            failures ^= settings["breaks_whole"]
        if m.costs[a.RULE_GAIN, n] >= settings["outranks_sparing"] > 0:
            failures &= ~whole(settings["refills"])
        if left[0] == n or left[1] == n or left[2] == n:
            failures |= settings["returns"]
        if tier != 0 and origin != NOWHERE:
            must, weights = split(tier)
            failures |= settings["loses_must"] * (must < 0)
            failures |= settings["loses_preference"] * (weights < 0)
            failures &= ~waived(settings, tier)
        m.failures[n] = failures
    return broken


@inner
def evaluate_one(m: Arrays, p: int, target: int) -> None:
    """Evaluates moving pod `p`, which has a node, to one other. It does not test `overloads`."""
    c = whole(m.pods[p]["pod_class"])
    origin = whole(m.pods[p]["node"])
    class_failures(m, c, target, target + 1)
    gain = node_gain(m, c, origin, target, a.ALL_TERMS) + traffic_gain(m, c, origin, target)
    m.costs[a.GAIN, target] = gain
    _constrain(m, p, m.every[target : target + 1])


@inner
def prepare(m: Arrays, c: int) -> None:
    """Works out on all nodes what the pods of class `c` have in common, for `evaluate`."""
    for start in range(0, m.every.size, _TILE):
        end = min(start + _TILE, m.every.size)
        node_costs(m, c, start, end, a.ALL_TERMS, 0)
        class_failures(m, c, start, end)
    fill_savings(m, c)


@inner
def evaluate(m: Arrays, p: int, nodes: Array) -> int:
    """Evaluates moving pod `p`, of a prepared class, to each of `nodes`, which hold its own.

    It also sets costs[CREDIT], and does not test `overloads`. Returns as `_constrain` does.
    """
    c = whole(m.pods[p]["pod_class"])
    origin = whole(m.pods[p]["node"])
    here = 0.0
    if origin != NOWHERE:
        here = node_cost(m, c, origin, a.ALL_TERMS, 1) - credit(m, origin, origin)
    for n in nodes:
        m.costs[a.CREDIT, n] = credit(m, origin, whole(n))
        m.costs[a.GAIN, n] = here - m.costs[a.LOCAL, n] + m.costs[a.CREDIT, n]
    broken = _constrain(m, p, nodes)
    if origin != NOWHERE:
        m.costs[a.GAIN, origin] = 0.0
        m.failures[origin] = 0
    return broken


@inner
def gain_of(m: Arrays, n: int) -> float:
    """Returns the worth of the evaluated move to node `n`."""
    tier = m.tiers[a.TIER_GAIN, n]
    weighed = m.costs[a.GAIN, n]
    return worth(tier, weighed) if tier else float(weighed)


@inner
def fails_overload(m: Arrays, p: int, n: int) -> bool:
    """Makes the costly test for an overloaded server on an evaluated move, and notes a failure."""
    origin = whole(m.pods[p]["node"])
    fails = (m.tiers[a.TIER_GAIN, n] <= 0 or origin == NOWHERE) and overloads(m, p, origin, n)
    m.failures[n] |= m.settings[0]["overloads"] * fails
    return fails


@inner
def best_target(m: Arrays, p: int, nodes: Array) -> int:
    """Returns the best of `nodes` for an evaluated pod, tier by tier, or NOWHERE.

    A move that pays its price comes before one that does not. Of equals it takes the lowest number.
    """
    origin = m.pods[p]["node"]
    price = m.classes[m.pods[p]["pod_class"]]["price"]
    # The first pass tests only its winner for an overloaded server, and nearly always that will do.
    for careful in (False, True):
        best = NOWHERE
        top = (False, 0, NO_GAIN)
        for n in nodes:
            if m.failures[n] == 0 and n != origin:
                rank = (gain_of(m, n) > price, m.tiers[a.TIER_GAIN, n], m.costs[a.GAIN, n])
                better = rank > top or (rank == top and n < best)
                if better and not (careful and rank[0] and fails_overload(m, p, n)):
                    best = whole(n)
                    top = rank
        if careful or not (top[0] and fails_overload(m, p, best)):
            break
    return best
