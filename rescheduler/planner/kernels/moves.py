"""The evaluator's entry points for one pod: all of its moves, one move, and that move's terms."""

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.evaluator import (
    best_target,
    evaluate,
    evaluate_one,
    fails_overload,
    gain_of,
    prepare,
)
from rescheduler.planner.kernels.node_costs import node_cost
from rescheduler.planner.kernels.rules import apply_rule
from rescheduler.planner.kernels.scores import (
    best_credit,
    blended,
    load_columns,
    traffic_score,
    view_columns,
)
from rescheduler.planner.kernels.topsis import closeness
from rescheduler.runtime.jit import kernel


@kernel
def appraise(m: Arrays, p: int, target: int, scored: bool) -> int:
    """Evaluates pod `p` on every node and, if asked, scores them. Returns the best, or NOWHERE.

    The costly test for an overloaded server is made on `target` if one is given, and else on the
    nodes that could be chosen.
    """
    c = whole(m.pods[p]["pod_class"])
    origin = whole(m.pods[p]["node"])
    price = m.classes[c]["price"]
    best = NOWHERE
    prepare(m, c)
    evaluate(m, p, m.every)
    if target != NOWHERE:
        fails_overload(m, p, target)
    elif origin != NOWHERE:
        best = best_target(m, p, m.every)
        floor = max(gain_of(m, best) - price, price) if best != NOWHERE else price
        for n in range(m.every.size):
            if m.failures[n] == 0 and gain_of(m, n) >= floor:
                fails_overload(m, p, n)
    for n in range(m.every.size):
        m.costs[a.WORTH, n] = gain_of(m, n)
    if scored:
        for n in range(m.every.size):
            m.among[n] = m.failures[n] == 0
        view_columns(m, c, NOWHERE)
        load_columns(m, c, 0, m.every.size, 0)
        if origin != NOWHERE:
            load_columns(m, c, origin, origin + 1, 1)
        out = m.scores[a.CLOSENESS]
        spare = m.scores[a.SPARE]
        closeness(m.columns, m.weights[c], m.benefit, m.among, out, spare)
        most = best_credit(m, m.every)
        for n in range(m.every.size):
            near = traffic_score(m, n, most) if m.among[n] else 0.0
            m.scores[a.SCORE, n] = blended(m, out[n], near)
            m.scores[a.TRAFFIC_SCORE, n] = near if most > 0 else 0.0
    return best


@kernel
def evaluate_move(m: Arrays, p: int, target: int) -> tuple[int, float, int, bool]:
    """Returns one move's gain in the upper tiers, weighed gain, failures and `evicts_first`."""
    evaluate_one(m, p, target)
    fails_overload(m, p, target)
    tier = m.tiers[a.TIER_GAIN, target]
    weighed = m.costs[a.GAIN, target]
    return tier, weighed, m.failures[target], m.evicts_first[target]


@kernel
def node_terms(m: Arrays, p: int, target: int, out: Array) -> None:
    """Sets out [terms] to what moving pod `p` to `target` gains on the two nodes, term by term."""
    c = whole(m.pods[p]["pod_class"])
    origin = whole(m.pods[p]["node"])
    for k in range(out.size):
        out[k] = node_cost(m, c, origin, 1 << k, 1)
        out[k] -= node_cost(m, c, target, 1 << k, 0)


@kernel
def rule_gain(m: Arrays, p: int, rule: int, target: int) -> tuple[int, float]:
    """Returns what moving pod `p` to `target` gains by one rule: in tiers, and weighed."""
    m.tiers[a.TIER_GAIN, target] = 0
    m.costs[a.RULE_GAIN, target] = 0.0
    apply_rule(m, p, m.rules[rule], m.every[target : target + 1])
    return m.tiers[a.TIER_GAIN, target], m.costs[a.RULE_GAIN, target]
