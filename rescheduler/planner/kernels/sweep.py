"""The best move and the score of every pod, with one pass over the nodes for each class."""

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays
from rescheduler.planner.kernels.candidates import assess
from rescheduler.planner.kernels.champions import FITS, choose_nodes
from rescheduler.planner.kernels.evaluator import prepare
from rescheduler.planner.kernels.scores import (
    best_credit,
    blended,
    load_columns,
    traffic_score,
    view_columns,
)
from rescheduler.planner.kernels.topsis import closeness_at
from rescheduler.runtime.jit import inner, kernel


@inner
def _alternatives(m: Arrays, kinds: int) -> None:
    """Sets `among` to the nodes that the last pod fits. Each fares as its kind's champion does."""
    among = m.among
    ignored = m.settings[0]["overloads"]
    champions = m.champions[0]
    failures = m.class_failures
    fitting = m.kind_fits
    differs = False
    for kind in range(kinds):
        best = champions[kind]["node"]
        fitting[kind] = best != NOWHERE and m.failures[best] & ~ignored == 0
        differs |= best != NOWHERE and fitting[kind] != (kind % a.WAYS_TO_FARE == FITS)
    for n in range(among.size if differs else 0):
        among[n] = fitting[m.kinds[n]]
    for n in range(0 if differs else among.size):
        among[n] = failures[n] == 0


@inner
def _score(m: Arrays, c: int, last: int, pods: Array, candidates: Array) -> None:
    """Scores the nodes of a class's pods in one matrix, with the nodes that are `among`.

    Each pod's `score` comes in as its traffic score.
    """
    view_columns(m, c, last)
    load_columns(m, c, 0, m.every.size, 0)
    own = m.marked
    count = 0
    for p in pods:
        n = m.pods[p]["node"]
        if m.marks[n] == 0:
            own[count] = n
            m.marks[n] = 1
            m.among[n] = True
            count += 1
            load_columns(m, c, n, n + 1, 1)
    close = m.scores[a.CLOSENESS]
    spare = m.scores[a.SPARE]
    closeness_at(m.columns, m.weights[c], m.benefit, m.among, own[:count], close, spare)
    for p in pods:
        n = m.pods[p]["node"]
        candidates[p]["score"] = blended(m, close[n], candidates[p]["score"])
        m.marks[n] = 0


@kernel
def sweep(m: Arrays, pods: Array, scored: bool, candidates: Array) -> None:
    """Sets candidates [P] CANDIDATE for these pods, of which each class's are side by side."""
    first = 0
    last = NOWHERE
    while first < pods.size:
        c = m.pods[pods[first]]["pod_class"]
        end = first
        prepare(m, c)
        count, kinds = choose_nodes(m, c)
        while end < pods.size and m.pods[pods[end]]["pod_class"] == c:
            p = pods[end]
            end = end + 1
            origin = m.pods[p]["node"]
            m.chosen[0] = origin
            nodes = m.chosen[int(origin == NOWHERE or m.among[origin]) : count]
            assess(m, p, nodes, candidates)
            if scored:
                candidates[p]["score"] = traffic_score(m, origin, best_credit(m, nodes))
        if scored:
            _alternatives(m, kinds)
            _score(m, c, last, pods[first:end], candidates)
        first = end
        last = c
