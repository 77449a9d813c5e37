"""The best move and the score of every pod, with one pass over the nodes for each class.

To a class's rules and flows, the nodes of a group differ only where a pod that it cares about
runs. So a pod is tried on those nodes, and on the cheapest other ones of each group.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, ONE, ZERO, Array, Arrays, whole
from rescheduler.planner.kernels.candidates import assess, nearness
from rescheduler.planner.kernels.counters import span
from rescheduler.planner.kernels.evaluator import prepare
from rescheduler.planner.kernels.scores import blend, load_columns, view_columns
from rescheduler.planner.kernels.topsis import closeness_at
from rescheduler.runtime.jit import inline, inner, kernel

# The cheapest node so far. A group has one for each way in which a class may fare on a node.
CHAMPION = np.dtype([("cost", "f8"), ("node", "i4")], align=True)
_FITS, _FAILS_SOFT, _FAILS_HARD, _FAILS_STATIC = range(4)
CHAMPIONS_PER_GROUP = 4


@inline
def _choose(m: Arrays, chosen: Array, count: int, n: int) -> int:
    """Adds node `n` to `chosen`, and returns their count. `among` marks those not yet chosen."""
    if n != NOWHERE and m.among[n]:
        m.among[n], chosen[count] = False, n
        count += 1
    return count


@inline
def _choose_counted(m: Arrays, chosen: Array, count: int, counter: int) -> int:
    if counter != NOWHERE and m.fine[m.counters[counter]["key"]]:
        for cell in m.cells[span(m.counters[counter])]:
            if cell["live"] + cell["running"] + cell["terminating"] > 0:
                count = _choose(m, chosen, count, cell["domain"])
    return count


@inline
def _fares(m: Arrays, failures: int) -> int:
    if failures == 0:
        return _FITS
    if failures & m.settings[0]["static"]:
        return _FAILS_STATIC
    return _FAILS_HARD if failures & ~whole(m.settings[0]["yields_to_must"]) else _FAILS_SOFT


@inner
def _nodes_to_try(m: Arrays, c: int, chosen: Array, champions: Array) -> tuple[int, int]:
    """Fills `chosen`, its own pods' nodes first. Returns the count of those, and of all."""
    pod_class, count = m.classes[c], ZERO
    m.among[:] = True
    for p in range(pod_class["first_pod"], pod_class["end_pod"]):
        count = _choose(m, chosen, count, m.pods[p]["node"])
    own = count
    for left in m.left[c]:
        count = _choose(m, chosen, count, left)
    # Coarser keys are part of the groups.
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        for counter in (m.rules[i]["counter"], m.rules[i]["dependents_counter"]):
            count = _choose_counted(m, chosen, count, counter)
    if pod_class["traffic_peer"] != NOWHERE:
        me = m.traffic_peers[pod_class["traffic_peer"]]
        for i in range(me["first_link"], me["end_link"]):
            peer = m.traffic_peers[m.links[i]["peer"]]
            count = _choose_counted(m, chosen, count, peer["counters"][a.NODE_LEVEL])

    for champion in champions:
        champion["cost"], champion["node"] = -NO_GAIN, NOWHERE
    groups, local = m.node_groups[pod_class["partition"]], m.costs[a.LOCAL]
    for n in range(local.size):
        failures = whole(m.class_failures[n])
        fares = _fares(m, failures)
        cost = -nearness(m, failures) if fares == _FAILS_STATIC else local[n]
        champion = champions[np.uint32(CHAMPIONS_PER_GROUP * groups[n] + fares)]
        if cost < champion["cost"] and m.among[n]:
            champion["cost"], champion["node"] = cost, n
    for champion in champions:
        count = _choose(m, chosen, count, champion["node"])
    return own, count


@inner
def _score(m: Arrays, c: int, last: int, nodes: Array, own: int, champions: Array) -> None:
    """Scores a class's own nodes in one matrix, with the nodes that its last pod fits."""
    among, ignored = m.among, whole(m.settings[0]["overloads"])
    for n in range(among.size):
        among[n] = m.class_failures[n] == 0
    # The rest of a group fares as its champion does. `cost` is free to note whether that fits.
    differs = False
    for g in range(champions.size):
        best, fares = champions[g]["node"], g % CHAMPIONS_PER_GROUP
        champions[g]["cost"] = best != NOWHERE and m.failures[best] & ~ignored == 0
        differs |= best != NOWHERE and (champions[g]["cost"] > 0) != (fares == _FITS)
    groups = m.node_groups[m.classes[c]["partition"]]
    for n in range(among.size if differs else 0):
        g = CHAMPIONS_PER_GROUP * groups[n] + _fares(m, whole(m.class_failures[n]))
        among[n] = champions[np.uint32(g)]["cost"] > 0
    for n in nodes:
        among[n] = m.failures[n] == 0
    view_columns(m, c, last)
    load_columns(m, c, ZERO, among.size, ZERO)
    for n in nodes[:own]:
        among[n] = True
        load_columns(m, c, whole(n), whole(n) + 1, ONE)
    out, spare = m.scores[a.CLOSENESS], m.scores[a.SPARE]
    closeness_at(m.columns, m.weights[c], m.benefit, among, nodes[:own], out, spare)
    blend(m, nodes, nodes[:own])


@kernel
def sweep(
    m: Arrays,
    classes: Array,
    wanted: Array,
    scored: bool,
    candidates: Array,
    chosen: Array,
    all_champions: Array,
) -> None:
    """Sets candidates [P] CANDIDATE for the pods of these classes that are `wanted` [P].

    `chosen` [N] uint32 and `all_champions` [CHAMPIONS_PER_GROUP * N] CHAMPION are scratch.
    """
    last = whole(NOWHERE)
    for c in classes:
        pod_class = m.classes[c]
        first, end = whole(pod_class["first_pod"]), whole(pod_class["end_pod"])
        champions = all_champions[: CHAMPIONS_PER_GROUP * m.group_count[pod_class["partition"]]]
        prepare(m, c)
        own, count = _nodes_to_try(m, c, chosen, champions)
        nodes = chosen[:count]
        for p in range(first, end):
            if wanted[p]:
                assess(m, p, nodes, candidates)
        if scored:
            _score(m, c, last, nodes, own, champions)
            last = c
            for p in range(first, end):
                if wanted[p]:
                    candidates[p]["score"] = m.scores[a.SCORE, m.pods[p]["node"]]
