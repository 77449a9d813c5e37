"""What is known of each pod as a candidate for a move: its best move, and what holds it back."""

from typing import Any

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.evaluator import best_target, evaluate, gain_of
from rescheduler.planner.kernels.node_costs import node_cost
from rescheduler.planner.kernels.tiers import split, worth
from rescheduler.runtime.jit import inner

CANDIDATE = np.dtype(
    [
        # The worth of its best move, and its node.
        ("gain", "f8"),
        ("node", "i4"),
        # That less its price, plus TIER_MERIT for each tier above the last. It pays if above 0.
        ("merit", "f8"),
        # Whether that move chiefly evens out load, and so serves every tenant.
        ("evens_load", "?"),
        # The best move that it may not make: its worth, its node, and the filters that it fails.
        ("blocked", "f8"),
        ("blocked_node", "i4"),
        ("failures", "u4"),
        # The upper tiers' cost that the blocked move would mend.
        ("relief", "i8"),
        # The rule that it breaks where it is, NODE_CONSTRAINT or NOWHERE.
        ("broken", "i4"),
        ("score", "f4"),
        # The simulation's stamp when this was found.
        ("stamp", "i4"),
    ],
    align=True,
)
TIER_MERIT = 1e12


@inner
def _nearness(m: Arrays, failures: int) -> int:
    """Returns how near a node is to being usable: its first static failure's bit, or more."""
    static = failures & m.settings[0]["static"]
    return whole(static & -static if static else 1 << 32)


@inner
def _find_blocked(m: Arrays, p: int, nodes: Array, candidate: Any) -> None:
    """Finds the node that would mend the most, or else gain the most, were it not forbidden.

    What a node would cost in broken rules is left out, since that is the refusal itself. Load is
    no reason to want a node that the pod could never use.
    """
    origin = m.pods[p]["node"]
    settings = m.settings[0]
    best = NOWHERE
    top = (0, 0, NO_GAIN)
    for n in nodes:
        failures = whole(m.failures[n])
        relief = m.tiers[a.RELIEF, n]
        # It may mend one constraint only to break as much of another.
        if failures == 0 and (relief == 0 or m.tiers[a.TIER_GAIN, n] > 0 or n == origin):
            continue
        if failures & settings["closed"] and relief == 0:
            continue
        gain = m.costs[a.GAIN, n] - min(m.costs[a.RULE_GAIN, n], 0.0)
        if failures & settings["static"]:
            gain = m.costs[a.CREDIT, n] - m.costs[a.CREDIT, origin]
        rank = (relief, _nearness(m, failures) if relief else 0, gain)
        if rank > top or (rank == top and n < best):
            best = whole(n)
            top = rank
    candidate["blocked_node"] = best
    candidate["relief"] = top[0]
    candidate["blocked"] = worth(top[0], top[2]) if best != NOWHERE else NO_GAIN
    candidate["failures"] = m.failures[best] if best != NOWHERE else 0
    if candidate["failures"] == 0:
        candidate["failures"] = settings["loses_preference"]


@inner
def assess(m: Arrays, p: int, nodes: Array, candidates: Array) -> None:
    """Sets candidates[p] for a pod of a prepared class, from `nodes`, which hold its own."""
    candidate = candidates[p]
    c = whole(m.pods[p]["pod_class"])
    candidate["broken"] = evaluate(m, p, nodes)
    best = best_target(m, p, nodes)
    gain = gain_of(m, best) if best != NOWHERE else NO_GAIN
    merit = min(gain - m.classes[c]["price"], TIER_MERIT / 2)
    candidate["evens_load"] = False
    if merit > 0 and m.tiers[a.TIER_GAIN, best] > 0:
        merit += TIER_MERIT * (2 if split(m.tiers[a.TIER_GAIN, best])[0] else 1)
    elif merit > 0:
        terms = m.settings[0]["load_terms"]
        load = node_cost(m, c, whole(m.pods[p]["node"]), terms, 1)
        candidate["evens_load"] = load - node_cost(m, c, best, terms, 0) > gain / 2
    candidate["gain"] = gain
    candidate["merit"] = merit
    candidate["node"] = best
    _find_blocked(m, p, nodes, candidate)
