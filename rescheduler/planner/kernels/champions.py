"""Chooses the few nodes on which a class's pods need be tried: the cheapest of each kind.

Two nodes are of a kind if the class's rules and flows cannot tell them apart, and it fares alike on
both. Labels decide most of that, in `node_groups`. Here those groups are split further, by the pods
on each node that the class cares about.
"""

from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Arrays, unsigned
from rescheduler.planner.kernels.counters import mixed, span
from rescheduler.runtime.jit import inner

FITS, _FAILS_SOFT, _FAILS_HARD, _FAILS_STATIC = range(a.WAYS_TO_FARE)
# Rows of `champions`, and of the hash table `seen`.
_BEST, _RUNNER_UP = range(2)
_MARKS, _NUMBERS = range(2)


class _Marked(NamedTuple):
    """How many nodes are in `marked`. Those of the class's own pods come first."""

    own: int
    total: int


class Chosen(NamedTuple):
    """Where the nodes in `chosen` end, and how many kinds of node there are."""

    end: int
    kinds: int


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
            n = cell["domain"]
            coming = cell["arriving"]
            going = cell["terminating"]
            if cell["live"] + cell["running"] + going > 0:
                counts = ((cell["live"] << 16 | coming) << 16 | cell["running"]) << 16 | going
                count = _mark(m, count, n, mixed(mixed(counter + 1, 0), n if apart else counts))
    return count


@inner
def _mark_all(m: Arrays, c: int) -> _Marked:
    """Marks the nodes that a class tells apart."""
    pod_class = m.classes[c]
    count = 0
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
    return _Marked(own, count)


@inner
def _sort_into_kinds(m: Arrays, c: int, marked: int) -> int:
    """Sets each node's kind, and its rank in costs[WORTH]. Returns the count of kinds."""
    settings = m.settings[0]
    partition = m.classes[c]["partition"]
    static = settings["static"]
    soft = settings["yields_to_must"]
    groups = m.node_groups[partition]
    failures = m.class_failures
    kinds = m.kinds
    local = m.costs[a.LOCAL]
    ranks = m.costs[a.WORTH]
    for n in range(kinds.size):
        fares = np.int32(_FAILS_SOFT if failures[n] else FITS)
        fares = np.int32(_FAILS_HARD) if failures[n] & ~soft else fares
        fares = np.int32(_FAILS_STATIC) if failures[n] & static else fares
        kinds[n] = a.WAYS_TO_FARE * groups[n] + fares
    for n in range(kinds.size):
        # Of the nodes that it could never use, the nearest to being usable is best.
        barred = np.int32(failures[n] & static)
        ranks[n] = -np.float64(np.int32(barred & -barred)) if barred else local[n]

    count = a.whole(m.group_count[partition])
    size = 2
    while size < 2 * marked:
        size *= 2
    seen = m.seen[_MARKS, :size]
    numbers = m.seen[_NUMBERS, :size]
    seen[:] = 0
    for n in m.marked[:marked]:
        mark = mixed(m.marks[n], groups[n]) | 1
        m.marks[n] = 0
        i = mark >> 8 & size - 1
        while seen[i] != 0 and seen[i] != mark:
            i = i + 1 & size - 1
        if seen[i] == 0:
            seen[i] = mark
            numbers[i] = count
            count += 1
        kinds[n] = a.WAYS_TO_FARE * numbers[i] + kinds[n] % a.WAYS_TO_FARE
    return a.WAYS_TO_FARE * count


@inner
def _challenge(m: Arrays, n: int, champions: a.Array) -> None:
    champion = champions[m.kinds[unsigned(n)]]
    cost = m.costs[a.WORTH, unsigned(n)]
    if cost <= champion["cost"] and (cost < champion["cost"] or n < champion["node"]):
        champion["cost"] = cost
        champion["node"] = n


@inner
def choose_nodes(m: Arrays, c: int) -> Chosen:
    """Fills `chosen` from its second place on, for a prepared class, and marks those in `among`.

    The best node of each kind is then in champions[0].
    """
    marked = _mark_all(m, c)
    kinds = _sort_into_kinds(m, c, marked.total)
    for rank in range(2):
        for champion in m.champions[rank, :kinds]:
            champion["cost"] = -NO_GAIN
            champion["node"] = NOWHERE
    best = m.champions[_BEST]
    for n in range(m.every.size):
        _challenge(m, n, best)
    # A pod cannot move to its own node, so those kinds need a runner-up.
    for n in m.marked[: marked.own]:
        if best[m.kinds[n]]["node"] != n:
            _challenge(m, n, m.champions[_RUNNER_UP])
    end = 1
    m.among[:] = False
    for rank in range(2):
        for champion in m.champions[rank, :kinds]:
            if champion["node"] != NOWHERE:
                m.chosen[end] = champion["node"]
                m.among[champion["node"]] = True
                end += 1
    return Chosen(end, kinds)
