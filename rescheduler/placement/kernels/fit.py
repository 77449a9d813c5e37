"""Which nodes a pod may go to, and what the rules between pods cost there.

The pod `p` has been lifted: it counts on no node, and its shadow is the node that it leaves. While
moves are under way a count has a lower bound (SURE) and an upper one (MAYBE). A node is allowed
only if it fits whichever of them the scheduler gets to see.
"""

from typing import Any

from rescheduler.jit import inner
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import LIVE, MAYBE, NOWHERE, PRESENT, SURE, Arrays

_MANY = 1 << 30


@inner
def node_vetoes(m: Arrays, p: int) -> None:
    """veto [N] and costs[MENDING] [N] from the nodes alone: labels, taints, volumes and room."""
    s, origin = m.pods[p]["shape"], m.pods[p]["shadow"]
    shape = m.shapes[s]
    barred, liking = m.barred[shape["site"]], m.liking[shape["site"]]
    veto, mending = m.veto, m.costs[a.MENDING]
    breach = origin != NOWHERE and barred[origin] & a.BREACH != 0
    least = liking[origin] if origin != NOWHERE and not breach else -_MANY
    for n in range(veto.size):
        veto[n] = (barred[n] & ~a.BREACH) | (a.WISH if liking[n] < least else 0)
        mending[n] = a.BREACH_COST if barred[n] & a.BREACH else 0.0
    for r in range(m.free.shape[0]):
        need, free = m.demands[shape["needs"], r], m.free[r]
        if need > 0:
            for n in range(veto.size):
                veto[n] |= a.NO_ROOM if free[n] < need else 0
    if not breach:
        for n in m.left[s]:
            if n != NOWHERE:
                veto[n] |= a.RETURNS


@inner
def _tally(m: Arrays, p: int, rule: Any, members: int) -> int:
    """counts[LIVE, SURE, MAYBE][domain] of the pods in a set.

    Returns the MAYBE count over all of the rule's nodes, even those in no domain.
    """
    domain, counted = m.domain[rule["key"]], m.eligible[rule["nodes"]]
    for row in range(3):
        m.counts[row, : m.domain_count[rule["key"]]] = 0
    # Spreading passes over terminating pods. Affinity and ports do not.
    least = a.RUNNING if rule["kind"] == a.SKEW_LIMIT else a.TERMINATING
    anywhere = 0
    for i in range(m.set_start[members], m.set_start[members + 1]):
        shape = m.shapes[m.set_shapes[i]]
        for q in range(shape["first_pod"], shape["end_pod"]):
            node, shadow = m.pods[q]["node"], m.pods[q]["shadow"]
            if node != NOWHERE and counted[node]:
                anywhere += 1
                if domain[node] != NOWHERE:
                    m.counts[LIVE, domain[node]] += 1
                    m.counts[MAYBE, domain[node]] += 1
                    m.counts[SURE, domain[node]] += shadow == NOWHERE
            if shadow != NOWHERE and counted[shadow]:
                state = a.TERMINATING if m.pods[q]["terminating"] else a.RUNNING
                seen = (shape["overlap"] if q == p else state) >= least
                anywhere += seen
                if domain[shadow] != NOWHERE:
                    m.counts[MAYBE, domain[shadow]] += seen
    return anywhere


@inner
def _lowest(m: Arrays, rule: Any, row: int) -> tuple[int, int, int]:
    """Over the eligible domains: the lowest count, a domain that has it, and the next lowest."""
    domain, counted = m.domain[rule["key"]], m.eligible[rule["nodes"]]
    present = m.counts[PRESENT, : m.domain_count[rule["key"]]]
    present[:] = 0
    for n in range(domain.size):
        if counted[n] and domain[n] != NOWHERE:
            present[domain[n]] = 1
    lowest, where, second = _MANY, NOWHERE, _MANY
    for d in range(present.size):
        count = m.counts[row, d] if present[d] else _MANY
        if count < lowest:
            lowest, where, second = count, d, lowest
        elif count < second:
            second = count
    if present.sum() < rule["min_domains"]:
        return 0, NOWHERE, 0
    return lowest, where, second


@inner
def _near(m: Arrays, p: int, rule: Any, own: int, peers: int) -> None:
    """Required affinity. The first pod of a set that matches itself may go anywhere."""
    domain, origin = m.domain[rule["key"]], m.pods[p]["shadow"]
    counted = origin != NOWHERE and m.eligible[rule["nodes"], origin]
    lingers = counted and m.shapes[m.pods[p]["shape"]]["overlap"] != a.GONE
    first = rule["matches_itself"] and peers == lingers
    for n in range(domain.size):
        d = domain[n]
        if d == NOWHERE or not (m.counts[SURE, d] > 0 or (first and (d == own or not lingers))):
            m.veto[n] |= rule["veto"]
        if d == NOWHERE or not (m.counts[LIVE, d] > 0 or first):
            m.costs[a.MENDING, n] += rule["cost"]


@inner
def _skew_limit(m: Arrays, rule: Any) -> None:
    domain = m.domain[rule["key"]]
    lowest, where, second = _lowest(m, rule, SURE)
    for n in range(domain.size):
        d = domain[n]
        if d == NOWHERE:
            m.veto[n] |= rule["veto"]
            continue
        here = m.counts[MAYBE, d]
        floor = min(here, second if d == where else lowest)
        if here + rule["matches_itself"] - floor > rule["limit"]:
            m.veto[n] |= rule["veto"]


@inner
def _even(m: Arrays, rule: Any, origin: int) -> None:
    """Costs each pod by which a domain exceeds the lowest count plus the allowed skew."""
    domain, counted = m.domain[rule["key"]], m.eligible[rule["nodes"]]
    lowest, where, second = _lowest(m, rule, LIVE)
    allowed = lowest + rule["limit"]
    # A pod in the one lowest domain raises the allowance of all the others.
    relieved = 0
    if second > lowest:
        for d in range(m.domain_count[rule["key"]]):
            relieved += m.counts[LIVE, d] > allowed
    added = m.sums[0]
    for n in range(domain.size):
        d = domain[n]
        if d == NOWHERE or not counted[n]:
            added[n] = 0
        else:
            added[n] = -relieved if d == where else int(m.counts[LIVE, d] >= allowed)
    for n in range(domain.size):
        m.costs[a.MENDING, n] += rule["cost"] * added[n]
        if origin != NOWHERE:
            unlabelled = domain[n] == NOWHERE and domain[origin] != NOWHERE
            if added[n] > added[origin] or unlabelled:
                m.veto[n] |= rule["veto"]


@inner
def _apart(m: Arrays, rule: Any, own: int) -> None:
    """Never into the domain that holds all other replicas; a cost beyond an even `limit`."""
    domain = m.domain[rule["key"]]
    live = m.counts[LIVE, : m.domain_count[rule["key"]]]
    others = live.sum()
    for d in range(live.size):
        if live[d] > 0 and (live[d] == others or live[d] >= rule["limit"]):
            veto = rule["veto"] if live[d] == others and d != own and own != NOWHERE else 0
            cost = rule["cost"] if live[d] >= rule["limit"] else 0.0
            start, end = (d, d + 1) if rule["key"] == a.NODE_LEVEL else (0, domain.size)
            for n in range(start, end):
                if domain[n] == d:
                    m.veto[n] |= veto
                    m.costs[a.MENDING, n] += cost


@inner
def _keep_in(m: Arrays, rule: Any, own: int) -> None:
    domain = m.domain[rule["key"]]
    for n in range(domain.size):
        if domain[n] != own:
            m.veto[n] |= rule["veto"]


@inner
def _by_count(m: Arrays, rule: Any, own: int) -> None:
    domain, kind = m.domain[rule["key"]], rule["kind"]
    mine = m.counts[LIVE, own] if own != NOWHERE else _MANY if kind == a.SHUN else 0
    for n in range(domain.size):
        d = domain[n]
        live = m.counts[LIVE, d] if d != NOWHERE else 0
        if kind == a.AVOID:
            barred = d != NOWHERE and m.counts[MAYBE, d] > 0
        else:
            barred = live > mine if kind == a.SHUN else mine > 0 and live == 0
        m.veto[n] |= rule["veto"] if barred else 0
        m.costs[a.MENDING, n] += rule["cost"] * live


@inner
def rule_vetoes(m: Arrays, p: int) -> None:
    """Adds the rules between pods to veto [N] and costs[MENDING] [N]."""
    shape, origin = m.shapes[m.pods[p]["shape"]], m.pods[p]["shadow"]
    for i in range(shape["first_rule"], shape["end_rule"]):
        rule = m.rules[i]
        own = m.domain[rule["key"], origin] if origin != NOWHERE else NOWHERE
        peers = _tally(m, p, rule, rule["set"])
        if rule["kind"] == a.NEAR:
            _near(m, p, rule, own, peers)
        elif rule["kind"] == a.SKEW_LIMIT:
            _skew_limit(m, rule)
        elif rule["kind"] == a.EVEN:
            _even(m, rule, origin)
        elif rule["kind"] == a.APART:
            _apart(m, rule, own)
        elif rule["kind"] != a.HOLD:
            _by_count(m, rule, own)
        elif own != NOWHERE:
            # A dependent that matches its own term still needs one more pod beside itself.
            anchors = m.counts[SURE, own] - rule["matches_itself"]
            _tally(m, p, rule, rule["dependents"])
            if anchors <= 0 and m.counts[LIVE, own] > 0:
                _keep_in(m, rule, own)
