"""The best gain and the score of every pod, with one pass over the nodes for each shape.

To a shape's rules and flows, the nodes of a class differ only where a pod that it cares about
stands. So a pod is tried on those nodes, and on the cheapest other ones of each class.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, ONE, ZERO, Array, Arrays, whole
from rescheduler.planner.kernels.criteria import load_columns, view_columns
from rescheduler.planner.kernels.gains import (
    BENEFIT,
    best_gain,
    blend,
    cheapest,
    drop,
    lift,
    node_cost,
    prepare,
)
from rescheduler.planner.kernels.topsis import closeness_at
from rescheduler.runtime.jit import inline, inner, kernel

# What a sweep finds for each pod. `blocked` is the best gain on a node that it may not go to.
CANDIDATE = np.dtype(
    [
        ("gain", "f8"),
        ("blocked", "f8"),
        ("blocked_node", "i4"),
        ("filter_failures", "i4"),
        ("score", "f4"),
        ("stamp", "i4"),
    ],
    align=True,
)
# The cheapest node so far. Each class has two: one that the shape may use, and one that is vetoed.
CHAMPION = np.dtype([("cost", "f8"), ("node", "i4")], align=True)


@inline
def _choose(m: Arrays, chosen: Array, count: int, n: int) -> int:
    """`among` marks the nodes that are not yet chosen."""
    if n != NOWHERE and m.among[n]:
        m.among[n], chosen[count] = False, n
        count += 1
    return count


@inline
def _choose_set(m: Arrays, chosen: Array, count: int, members: int) -> int:
    for i in range(m.set_start[members], m.set_start[members + 1]):
        pod_class = m.classes[m.set_classes[i]]
        for q in range(pod_class["first_pod"], pod_class["end_pod"]):
            count = _choose(m, chosen, count, m.pods[q]["node"])
            count = _choose(m, chosen, count, m.pods[q]["reserved_node"])
    return count


@inner
def _candidates(m: Arrays, c: int, chosen: Array, champions: Array) -> tuple[int, int]:
    """Fills `chosen`, its own pods' nodes first. Returns the count of those, and of all."""
    pod_class, count = m.classes[c], ZERO
    m.among[:] = True
    for p in range(pod_class["first_pod"], pod_class["end_pod"]):
        count = _choose(m, chosen, count, m.pods[p]["node"])
    own = count
    for left in m.left[c]:
        count = _choose(m, chosen, count, left)
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        rule = m.rules[i]
        # Coarser keys are part of the classes.
        if m.fine[rule["key"]]:
            count = _choose_set(m, chosen, count, rule["set"])
    if pod_class["traffic_peer"] != NOWHERE:
        me = m.traffic_peers[pod_class["traffic_peer"]]
        count = _choose_set(m, chosen, count, me["set"])
        for i in range(me["first_link"], me["end_link"]):
            count = _choose_set(m, chosen, count, m.traffic_peers[m.links[i]["peer"]]["set"])

    for champion in champions:
        champion["cost"], champion["node"] = -NO_GAIN, NOWHERE
    node_groups, local, static_failures = (
        m.node_groups[pod_class["partition"]],
        m.costs[a.LOCAL],
        m.static_failures,
    )
    packing = m.settings[0]["node_cost"] > 0
    for n in range(local.size):
        champion = champions[np.uint32(2 * node_groups[n] + (static_failures[n] != 0))]
        cost = local[n] + node_cost(m, n, ZERO) if packing else local[n]
        if cost < champion["cost"] and m.among[n] and static_failures[n] & a.CLOSED == 0:
            champion["cost"], champion["node"] = cost, n
    for champion in champions:
        count = _choose(m, chosen, count, champion["node"])
    return own, count


@inner
def _score(m: Arrays, c: int, last: int, nodes: Array, own: int, champions: Array) -> None:
    """One matrix serves all replicas: the nodes that the last one fits, and each one's own."""
    among, static_failures = m.among, m.static_failures
    for n in range(among.size):
        among[n] = static_failures[n] == 0
    infeasible = False
    for g in range(0, champions.size, 2):
        best = champions[g]["node"]
        champions[g]["cost"] = best != NOWHERE and m.filter_failures[best] & ~a.OVERLOADS != 0
        infeasible |= champions[g]["cost"] > 0
    node_groups = m.node_groups[m.classes[c]["partition"]]
    for n in range(among.size if infeasible else 0):
        among[n] &= champions[np.uint32(2 * node_groups[n])]["cost"] == 0
    for n in nodes:
        among[n] = m.filter_failures[n] == 0
    view_columns(m, c, last)
    load_columns(m, c, ZERO, among.size, ZERO)
    for n in nodes[:own]:
        among[n] = True
        load_columns(m, c, whole(n), whole(n) + 1, ONE)
    out, spare = m.scores[a.CLOSENESS], m.scores[a.SPARE]
    closeness_at(m.columns, m.weights[c], BENEFIT, among, nodes[:own], out, spare)
    blend(m, nodes, nodes[:own])


@kernel
def sweep(
    m: Arrays,
    classes: Array,
    wanted: Array,
    scored: bool,
    candidates: Array,
    chosen: Array,
    scratch: Array,
) -> None:
    """found [P] FINDING for the pods of these shapes that are `wanted` [P].

    `chosen` [N] uint32 and `scratch` [2N] CHAMPION are scratch.
    """
    total, last = m.costs[a.TOTAL], whole(NOWHERE)
    for c in classes:
        pod_class = m.classes[c]
        first, end = whole(pod_class["first_pod"]), whole(pod_class["end_pod"])
        champions = scratch[: 2 * m.group_count[pod_class["partition"]]]
        prepare(m, c)
        own, count = _candidates(m, c, chosen, champions)
        nodes = chosen[:count]
        for p in range(first, end):
            if wanted[p]:
                origin, candidate = m.pods[p]["node"], candidates[p]
                reserved_node = lift(m, p, nodes)
                candidate["gain"] = best_gain(m, p, nodes)
                blocked = cheapest(m, nodes, a.YES)
                if blocked != NOWHERE:
                    candidate["blocked"] = (
                        total[origin] - total[blocked] + m.costs[a.VIOLATION_COST, blocked]
                    )
                    candidate["blocked_node"], candidate["filter_failures"] = (
                        blocked,
                        m.filter_failures[blocked],
                    )
                drop(m, p, reserved_node)
        if scored:
            _score(m, c, last, nodes, own, champions)
            last = c
            for p in range(first, end):
                if wanted[p]:
                    candidates[p]["score"] = m.scores[a.SCORE, m.pods[p]["node"]]
