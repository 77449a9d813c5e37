"""Chooses the few nodes on which a class's pods need be tried: the cheapest of each kind.

Two nodes are of a kind if the class's rules and flows cannot tell them apart, and it fares alike on
both. Labels decide most of that, in `node_groups`. Here those groups are split further, by the pods
on each node that the class cares about.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Arrays, unsigned
from rescheduler.planner.kernels.counters import mixed, span
from rescheduler.runtime.jit import inner

FITS, _FAILS_SOFT, _FAILS_HARD, _FAILS_STATIC = range(a.WAYS_TO_FARE)


@inner
def _mark(m: Arrays, count: int, n: int, value: int) -> int:
    """Hashes a value into the mark of node `n`. Returns how many nodes are in `marked`."""
    if n == NOWHERE:
        return count
    if m.marks[n] == 0:
        m.marked[count] = n
        count += 1
    m.marks[n] = mixed(m.marks[n], value) | 1
    return count


@inner
def _mark_counted(m: Arrays, count: int, counter: int, apart: bool) -> int:
    """Marks each node with what a counter counts on it, or, with `apart`, as unlike any other."""
    # Coarser keys are part of the groups.
    if counter != NOWHERE and m.fine[m.counters[counter]["key"]]:
        for cell in m.cells[span(m.counters[counter])]:
            n, coming, going = cell["domain"], cell["arriving"], cell["terminating"]
            if cell["live"] + cell["running"] + going > 0:
                counts = ((cell["live"] << 16 | coming) << 16 | cell["running"]) << 16 | going
                count = _mark(m, count, n, mixed(mixed(counter + 1, 0), n if apart else counts))
    return count


@inner
def _mark_all(m: Arrays, c: int) -> tuple[int, int]:
    """Marks the nodes that a class tells apart. Returns the count of its own, and of all."""
    pod_class, count = m.classes[c], 0
    for p in range(pod_class["first_pod"], pod_class["end_pod"]):
        count = _mark(m, count, m.pods[p]["node"], -1)
    own = count
    for left in m.left[c]:
        count = _mark(m, count, left, -2)
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        for counter in (m.rules[i]["counter"], m.rules[i]["other_counter"]):
            count = _mark_counted(m, count, counter, False)
    if pod_class["traffic_peer"] != NOWHERE:
        me = m.traffic_peers[pod_class["traffic_peer"]]
        count = _mark_counted(m, count, me["counters"][a.NODE_LEVEL], False)
        for link in m.links[me["first_link"] : me["end_link"]]:
            # Whether a server is overloaded there depends on its other clients too.
            apart = link["routing"] == a.NODE_LEVEL and m.settings[0]["max_server_load"] > 0
            counter = m.traffic_peers[link["peer"]]["counters"][a.NODE_LEVEL]
            count = _mark_counted(m, count, counter, apart)
    return own, count


@inner
def _sort_into_kinds(m: Arrays, c: int, marked: int) -> int:
    """Sets each node's kind, and its rank in costs[WORTH]. Returns the count of kinds."""
    settings, partition = m.settings[0], m.classes[c]["partition"]
    static, soft = settings["static"], settings["yields_to_must"]
    groups, failures, kinds = m.node_groups[partition], m.class_failures, m.kinds
    local, ranks = m.costs[a.LOCAL], m.costs[a.WORTH]
    for n in range(kinds.size):
        fares = np.int32(_FAILS_SOFT if failures[n] else FITS)
        fares = np.int32(_FAILS_HARD) if failures[n] & ~soft else fares
        fares = np.int32(_FAILS_STATIC) if failures[n] & static else fares
        kinds[n] = a.WAYS_TO_FARE * groups[n] + fares
    for n in range(kinds.size):
        # Of the nodes that it could never use, the nearest to being usable is best.
        barred = np.int32(failures[n] & static)
        ranks[n] = -np.float64(np.int32(barred & -barred)) if barred else local[n]

    count, size = a.whole(m.group_count[partition]), 2
    while size < 2 * marked:
        size *= 2
    seen, numbers = m.seen[0, :size], m.seen[1, :size]
    seen[:] = 0
    for n in m.marked[:marked]:
        mark, m.marks[n] = mixed(m.marks[n], groups[n]) | 1, 0
        i = mark >> 8 & size - 1
        while seen[i] != 0 and seen[i] != mark:
            i = i + 1 & size - 1
        if seen[i] == 0:
            seen[i], numbers[i], count = mark, count, count + 1
        kinds[n] = a.WAYS_TO_FARE * numbers[i] + kinds[n] % a.WAYS_TO_FARE
    return a.WAYS_TO_FARE * count


@inner
def _challenge(m: Arrays, n: int, champions: a.Array) -> None:
    champion, cost = champions[m.kinds[unsigned(n)]], m.costs[a.WORTH, unsigned(n)]
    if cost <= champion["cost"] and (cost < champion["cost"] or n < champion["node"]):
        champion["cost"], champion["node"] = cost, n


@inner
def choose_nodes(m: Arrays, c: int) -> tuple[int, int]:
    """Fills `chosen` from its second place on, for a prepared class, and marks those in `among`.

    Returns where they end, and the count of kinds, whose best nodes are in champions[0].
    """
    own, marked = _mark_all(m, c)
    kinds = _sort_into_kinds(m, c, marked)
    for rank in range(2):
        for champion in m.champions[rank, :kinds]:
            champion["cost"], champion["node"] = -NO_GAIN, NOWHERE
    best = m.champions[0]
    for n in range(m.every.size):
        _challenge(m, n, best)
    # A pod cannot move to its own node, so those kinds need a runner-up.
    for n in m.marked[:own]:
        if best[m.kinds[n]]["node"] != n:
            _challenge(m, n, m.champions[1])
    end = 1
    m.among[:] = False
    for rank in range(2):
        for champion in m.champions[rank, :kinds]:
            if champion["node"] != NOWHERE:
                m.chosen[end], m.among[champion["node"]] = champion["node"], True
                end += 1
    return end, kinds
