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
    prepare,
    rent,
)
from rescheduler.planner.kernels.topsis import closeness_at
from rescheduler.runtime.jit import inline, inner, kernel

# What a sweep finds for each pod. `blocked` is the best gain on a node that it may not go to.
FINDING = np.dtype(
    [
        ("gain", "f8"),
        ("blocked", "f8"),
        ("blocked_node", "i4"),
        ("veto", "i4"),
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
        shape = m.shapes[m.set_shapes[i]]
        for q in range(shape["first_pod"], shape["end_pod"]):
            count = _choose(m, chosen, count, m.pods[q]["node"])
            count = _choose(m, chosen, count, m.pods[q]["shadow"])
    return count


@inner
def _candidates(m: Arrays, s: int, chosen: Array, champions: Array) -> tuple[int, int]:
    """Fills `chosen`, its own pods' nodes first. Returns the count of those, and of all."""
    shape, count = m.shapes[s], ZERO
    m.among[:] = True
    for p in range(shape["first_pod"], shape["end_pod"]):
        count = _choose(m, chosen, count, m.pods[p]["node"])
    own = count
    for left in m.left[s]:
        count = _choose(m, chosen, count, left)
    for i in range(shape["first_rule"], shape["end_rule"]):
        rule = m.rules[i]
        # Coarser keys are part of the classes.
        if m.fine[rule["key"]]:
            count = _choose_set(m, chosen, count, rule["set"])
    if shape["talker"] != NOWHERE:
        me = m.talkers[shape["talker"]]
        count = _choose_set(m, chosen, count, me["set"])
        for i in range(me["first_link"], me["end_link"]):
            count = _choose_set(m, chosen, count, m.talkers[m.links[i]["peer"]]["set"])

    for champion in champions:
        champion["cost"], champion["node"] = -NO_GAIN, NOWHERE
    classes, local, standing = m.classes[shape["partition"]], m.costs[a.LOCAL], m.standing
    packing = m.settings[0]["rent"] > 0
    for n in range(local.size):
        champion = champions[np.uint32(2 * classes[n] + (standing[n] != 0))]
        cost = local[n] + rent(m, n, ZERO) if packing else local[n]
        if cost < champion["cost"] and m.among[n] and standing[n] & a.CLOSED == 0:
            champion["cost"], champion["node"] = cost, n
    for champion in champions:
        count = _choose(m, chosen, count, champion["node"])
    return own, count


@inner
def _score(m: Arrays, s: int, last: int, nodes: Array, own: int, champions: Array) -> None:
    """One matrix serves all replicas: the nodes that the last one fits, and each one's own."""
    among, standing = m.among, m.standing
    for n in range(among.size):
        among[n] = standing[n] == 0
    barred = False
    for c in range(0, champions.size, 2):
        best = champions[c]["node"]
        champions[c]["cost"] = best != NOWHERE and m.veto[best] & ~a.OVERLOADS != 0
        barred |= champions[c]["cost"] > 0
    classes = m.classes[m.shapes[s]["partition"]]
    for n in range(among.size if barred else 0):
        among[n] &= champions[np.uint32(2 * classes[n])]["cost"] == 0
    for n in nodes:
        among[n] = m.veto[n] == 0
    view_columns(m, s, last)
    load_columns(m, s, ZERO, among.size, ZERO)
    for n in nodes[:own]:
        among[n] = True
        load_columns(m, s, whole(n), whole(n) + 1, ONE)
    out, spare = m.scores[a.CLOSENESS], m.scores[a.SPARE]
    closeness_at(m.columns, m.weights[s], BENEFIT, among, nodes[:own], out, spare)
    blend(m, nodes, nodes[:own])


@kernel
def sweep(
    m: Arrays, shapes: Array, wanted: Array, scored: bool, found: Array, chosen: Array, room: Array
) -> None:
    """found [P] FINDING for the pods of these shapes that are `wanted` [P].

    `chosen` [N] uint32 and `room` [2N] CHAMPION are scratch.
    """
    total, last = m.costs[a.TOTAL], whole(NOWHERE)
    for s in shapes:
        shape = m.shapes[s]
        first, end = whole(shape["first_pod"]), whole(shape["end_pod"])
        champions = room[: 2 * m.class_count[shape["partition"]]]
        prepare(m, s)
        own, count = _candidates(m, s, chosen, champions)
        nodes = chosen[:count]
        for p in range(first, end):
            if wanted[p]:
                origin, finding = m.pods[p]["node"], found[p]
                shadow = lift(m, p, nodes)
                finding["gain"] = best_gain(m, p, nodes)
                blocked = cheapest(m, nodes, a.YES)
                if blocked != NOWHERE:
                    finding["blocked"] = (
                        total[origin] - total[blocked] + m.costs[a.MENDING, blocked]
                    )
                    finding["blocked_node"], finding["veto"] = blocked, m.veto[blocked]
                drop(m, p, shadow)
        if scored:
            _score(m, s, last, nodes, own, champions)
            last = s
            for p in range(first, end):
                if wanted[p]:
                    found[p]["score"] = m.scores[a.SCORE, m.pods[p]["node"]]
