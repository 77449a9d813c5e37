"""Which of some nodes a pod may go to, and what the rules between pods cost there.

The pod `p` has been lifted: it counts on no node, and its shadow is the node that it leaves. While
moves are under way a count has a lower bound (SURE) and an upper one (MAYBE). A node is allowed
only if it fits whichever of them the scheduler gets to see.
"""

from typing import Any

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import LIVE, MAYBE, NOWHERE, SURE, Array, Arrays, whole
from rescheduler.runtime.jit import inline, inner

_MANY = 1 << 30


@inner
def fill_static_failures(m: Arrays, c: int) -> None:
    """standing [N]: labels, taints, volumes and room. A lifted pod still holds its room."""
    pod_class, static_failures = m.classes[c], m.static_failures
    infeasible = m.infeasible[pod_class["filter_row"]]
    for n in range(static_failures.size):
        static_failures[n] = infeasible[n]
    for r in range(m.free.shape[0]):
        need, free = m.demands[pod_class["needs"], r], m.free[r]
        if need > 0:
            for n in range(static_failures.size):
                static_failures[n] |= a.NO_ROOM if free[n] < need else 0


@inline
def filter_nodes(m: Arrays, p: int, nodes: Array) -> None:
    """veto and costs[MENDING] from the nodes alone."""
    c, origin = m.pods[p]["pod_class"], m.pods[p]["reserved_node"]
    static_failures, preference = m.static_failures, m.preference[m.classes[c]["filter_row"]]
    filter_failures, violation = m.filter_failures, m.costs[a.VIOLATION_COST]
    violated = origin != NOWHERE and static_failures[origin] & a.VIOLATED != 0
    least = preference[origin] if origin != NOWHERE and not violated else -_MANY
    for n in nodes:
        filter_failures[n] = (static_failures[n] & ~a.VIOLATED) | (
            a.PREFERRED if preference[n] < least else 0
        )
        violation[n] = a.HARD_VIOLATION_COST if static_failures[n] & a.VIOLATED else 0.0
    if not violated:
        for left in m.left[c]:
            if left != NOWHERE:
                filter_failures[left] |= a.RETURNS


@inline
def _count_in(m: Arrays, d: int, touched: int) -> int:
    if m.tally[d, MAYBE] == 0:
        m.touched[touched] = d
        touched += 1
    m.tally[d, MAYBE] += 1
    return touched


@inline
def _tally(m: Arrays, p: int, rule: Any, members: int) -> tuple[Array, int]:
    """tally[domain, (LIVE, SURE, MAYBE)] of the pods in a set.

    Returns the domains that have any, and the MAYBE count over all of the rule's nodes, even those
    in no domain.
    """
    domain, counted = m.domain[rule["key"]], m.eligible[rule["nodes"]]
    # Spreading passes over terminating pods. Affinity and ports do not.
    least = a.RUNNING if rule["kind"] == a.SPREAD_FILTER else a.TERMINATING
    touched, anywhere = whole(0), 0
    for i in range(m.set_start[members], m.set_start[members + 1]):
        pod_class = m.classes[m.set_classes[i]]
        for q in range(pod_class["first_pod"], pod_class["end_pod"]):
            node, reserved_node = m.pods[q]["node"], m.pods[q]["reserved_node"]
            if node != NOWHERE and counted[node]:
                anywhere += 1
                d = domain[node]
                if d != NOWHERE:
                    touched = _count_in(m, d, touched)
                    m.tally[d, LIVE] += 1
                    m.tally[d, SURE] += reserved_node == NOWHERE
            if reserved_node != NOWHERE and counted[reserved_node]:
                state = a.TERMINATING if m.pods[q]["terminating"] else a.RUNNING
                if (pod_class["overlap"] if q == p else state) >= least:
                    anywhere += 1
                    if domain[reserved_node] != NOWHERE:
                        touched = _count_in(m, domain[reserved_node], touched)
    return m.touched[:touched], anywhere


@inline
def _clear(m: Arrays, touched: Array) -> None:
    for d in touched:
        m.tally[d, LIVE] = m.tally[d, SURE] = m.tally[d, MAYBE] = 0


@inline
def _lowest(m: Arrays, rule: Any, touched: Array, bound: int) -> tuple[int, int]:
    """Over the eligible domains: the lowest count and the next, which differ if just one has it."""
    empty = rule["domains"] - touched.size
    if empty > 1 or rule["domains"] < rule["min_domains"]:
        return 0, 0
    lowest, second = 0 if empty else _MANY, _MANY
    for d in touched:
        count = m.tally[d, bound]
        lowest, second = min(lowest, count), min(second, max(lowest, count))
    return lowest, second


@inline
def _near(m: Arrays, p: int, rule: Any, nodes: Array, own: int, peers: int) -> None:
    """Required affinity. The first pod of a set that matches itself may go anywhere."""
    domain, origin = m.domain[rule["key"]], m.pods[p]["reserved_node"]
    counted = origin != NOWHERE and m.eligible[rule["nodes"], origin]
    lingers = counted and m.classes[m.pods[p]["pod_class"]]["overlap"] != a.GONE
    first = rule["matches_itself"] and peers == lingers
    for n in nodes:
        d = domain[n]
        if d == NOWHERE or not (m.tally[d, SURE] > 0 or (first and (d == own or not lingers))):
            m.filter_failures[n] |= rule["filter_failures"]
        if d == NOWHERE or not (m.tally[d, LIVE] > 0 or first):
            m.costs[a.VIOLATION_COST, n] += rule["cost"]


@inline
def _skew_limit(m: Arrays, rule: Any, nodes: Array, touched: Array) -> None:
    domain = m.domain[rule["key"]]
    lowest, second = _lowest(m, rule, touched, whole(SURE))
    for n in nodes:
        d = domain[n]
        if d == NOWHERE:
            m.filter_failures[n] |= rule["filter_failures"]
            continue
        here = m.tally[d, MAYBE]
        floor = min(here, second if m.tally[d, SURE] == lowest else lowest)
        if here + rule["matches_itself"] - floor > rule["limit"]:
            m.filter_failures[n] |= rule["filter_failures"]


@inline
def _excess(m: Arrays, rule: Any, n: int, lowest: int, relieved: int) -> int:
    d = m.domain[rule["key"], n]
    if d == NOWHERE or not m.eligible[rule["nodes"], n]:
        return 0
    live = m.tally[d, LIVE]
    return -relieved if live == lowest else int(live >= lowest + rule["limit"])


@inline
def _even(m: Arrays, rule: Any, nodes: Array, touched: Array, origin: int) -> None:
    """Costs each pod by which a domain exceeds the lowest count plus the allowed skew."""
    domain = m.domain[rule["key"]]
    lowest, second = _lowest(m, rule, touched, whole(LIVE))
    # A pod in the one lowest domain raises the allowance of all the others.
    relieved = whole(0)
    if second > lowest:
        for d in touched:
            relieved += m.tally[d, LIVE] > lowest + rule["limit"]
    most = _excess(m, rule, origin, lowest, relieved) if origin != NOWHERE else _MANY
    labelled = origin != NOWHERE and domain[origin] != NOWHERE
    for n in nodes:
        added = _excess(m, rule, whole(n), lowest, relieved)
        m.costs[a.VIOLATION_COST, n] += rule["cost"] * added
        if added > most or (labelled and domain[n] == NOWHERE):
            m.filter_failures[n] |= rule["filter_failures"]


@inline
def _apart(m: Arrays, rule: Any, nodes: Array, touched: Array, own: int) -> None:
    """Never into the domain that holds all other replicas; a cost beyond an even `limit`."""
    others, fullest = 0, 0
    for d in touched:
        others += m.tally[d, LIVE]
        fullest = max(fullest, m.tally[d, LIVE])
    if fullest < others and fullest < rule["limit"]:
        return
    domain = m.domain[rule["key"]]
    for n in touched if rule["key"] == a.NODE_LEVEL else nodes:
        live = m.tally[domain[n], LIVE]
        if live > 0:
            if live == others and domain[n] != own and own != NOWHERE:
                m.filter_failures[n] |= rule["filter_failures"]
            if live >= rule["limit"]:
                m.costs[a.VIOLATION_COST, n] += rule["cost"]


@inline
def _by_count(m: Arrays, rule: Any, nodes: Array, own: int) -> None:
    domain, kind = m.domain[rule["key"]], rule["kind"]
    mine = (
        m.tally[own, LIVE] if own != NOWHERE else _MANY if kind == a.PREFERRED_ANTI_AFFINITY else 0
    )
    for n in nodes:
        d = domain[n]
        live = m.tally[d, LIVE] if d != NOWHERE else 0
        if kind == a.REQUIRED_ANTI_AFFINITY:
            infeasible = d != NOWHERE and m.tally[d, MAYBE] > 0
        else:
            infeasible = (
                live > mine if kind == a.PREFERRED_ANTI_AFFINITY else mine > 0 and live == 0
            )
        m.filter_failures[n] |= rule["filter_failures"] if infeasible else 0
        m.costs[a.VIOLATION_COST, n] += rule["cost"] * live


@inner
def _hold(m: Arrays, p: int, rule: Any, nodes: Array, own: int) -> None:
    """For the last anchor of a domain: it stays there if any pod depends on it."""
    touched, _ = _tally(m, p, rule, rule["dependents"])
    domain = m.domain[rule["key"]]
    if m.tally[own, LIVE] > 0:
        for n in nodes:
            m.filter_failures[n] |= rule["filter_failures"] if domain[n] != own else 0
    _clear(m, touched)


@inline
def filter_constraints(m: Arrays, p: int, nodes: Array) -> None:
    """Adds the rules between pods to veto and costs[MENDING]."""
    pod_class, origin = m.classes[m.pods[p]["pod_class"]], whole(m.pods[p]["reserved_node"])
    for i in range(pod_class["first_rule"], pod_class["end_rule"]):
        rule, last_anchor = m.rules[i], False
        own = whole(m.domain[rule["key"], origin] if origin != NOWHERE else NOWHERE)
        touched, peers = _tally(m, p, rule, rule["set"])
        if rule["kind"] == a.REPLICAS_APART:
            _apart(m, rule, nodes, touched, own)
        elif rule["kind"] == a.REQUIRED_AFFINITY:
            _near(m, p, rule, nodes, own, peers)
        elif rule["kind"] == a.SPREAD_FILTER:
            _skew_limit(m, rule, nodes, touched)
        elif rule["kind"] == a.SPREAD_SKEW:
            _even(m, rule, nodes, touched, origin)
        elif rule["kind"] != a.AFFINITY_ANCHOR:
            _by_count(m, rule, nodes, own)
        elif own != NOWHERE:
            # A dependent that matches its own term still needs one more pod beside itself.
            last_anchor = m.tally[own, SURE] - rule["matches_itself"] <= 0
        _clear(m, touched)
        if last_anchor:
            _hold(m, p, rule, nodes, own)
