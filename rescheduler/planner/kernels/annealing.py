"""Simulated annealing over Q pods of G groups on N nodes, in D domains (nodes, zones, regions).

It calls no kernel of another file, so numba's own cache sees every change to it.
"""

from typing import Any, NamedTuple

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.runtime.jit import inline, inner, kernel

POD = np.dtype(
    [
        ("group", "i4"),
        ("home", "i4"),
        ("node", "i4"),
        ("slot", "i4"),
        ("rank", "i4"),
        ("load", "f8", 2),
        ("exposure", "f8", 2),
    ],
    align=True,
)
GROUP = np.dtype(
    [
        ("first_link", "i4"),
        ("end_link", "i4"),
        ("first_pod", "i4"),
        ("end_pod", "i4"),
        # All its replicas, movable or not, and the share of each.
        ("replicas", "i4"),
        ("step", "f8"),
        # If they keep apart: how many may share a node for free, and the cost of each one more.
        ("apart", "?"),
        ("even", "i4"),
        ("stack_cost", "f8"),
    ],
    align=True,
)

_FORBIDDEN = 1e4
_LONGEST_CHAIN = 12
_BLOCKS = 1000
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


class Problem(NamedTuple):
    pods: Array  # [Q] POD, sorted by group
    groups: Array  # [G] GROUP
    links: Array  # arrays.LINK
    pulls: Array  # [any, 2] int32 (group, peer), each pair as often as it deserves a try
    allowed: Array  # [Q, N] bool
    need: Array  # [Q, R] int64
    free: Array  # [N, R] int64
    gauges: Array  # [N, 3, 2] float64: load, exposure and scale of CPU and memory
    domain: Array  # [N, 3] int32
    present: Array  # [G, D] int32: the pods of each group in each domain
    # The share of a plain Service's endpoints in a domain beyond which they earn nothing.
    ceiling: Array  # [D] float64: the domain's share of all nodes, or 1 if gathering is allowed
    byte_cost: Array  # [3] float64
    node_pods: Array  # [N, most] int32: the pods of each node, where `seat` points
    pod_count: Array  # [N] int32
    away: Array  # [Q] int32: first the pods that are not at home, where `rank` points
    chain: Array  # [_LONGEST_CHAIN, 2] int32: (pod, the node that it left)
    state: Array  # [3] int64: random state, pods away, length of the chain


def chain() -> Array:
    return np.zeros((_LONGEST_CHAIN, 2), np.int32)


@inline
def _random(m: Problem, below: int) -> int:
    # Unsigned, because the compiler takes it that signed numbers never overflow.
    x = np.uint64(m.state[0]) * _MULTIPLIER + _INCREMENT
    m.state[0] = np.int64(x)
    value: int = (((m.state[0] >> 33) & 0x7FFFFFFF) * below) >> 31
    return value


@inline
def _capped(m: Problem, group: Any, count: int, d: int) -> float:
    most = np.ceil(group["replicas"] * m.ceiling[d] - 1e-9)
    share: float = min(count, most) * group["step"]
    return share


@inline
def _cost_in(m: Problem, g: int, level: int, d: int, others: int) -> float:
    """What one more pod of group g costs in domain d, where it has so many others."""
    group = m.groups[g]
    cost = 0.0
    if group["apart"] and level < 2:
        cost += _FORBIDDEN if others + 1 == group["replicas"] else 0.0
        cost += group["stack_cost"] if level == 0 and others >= group["even"] else 0.0
    x, saved = others * group["step"], 0.0
    for i in range(group["first_link"], group["end_link"]):
        link = m.links[i]
        theirs = m.present[link["peer"], d]
        if theirs:
            peer = m.groups[link["peer"]]
            y = theirs * peer["step"]
            if link["routing"] <= level:
                saved += link["rate"] * (min(x + group["step"], y) - min(x, y))
            elif link["serves"]:
                more = _capped(m, group, others + 1, d) - _capped(m, group, others, d)
                saved += link["rate"] * more * y
            else:
                saved += link["rate"] * group["step"] * _capped(m, peer, theirs, d)
    total: float = cost - m.byte_cost[level] * saved
    return total


@inline
def _load_cost(m: Problem, q: int, n: int, sign: int) -> float:
    pod, cost = m.pods[q], 0.0
    for r in range(2):
        load, exposure, scale = m.gauges[n, 0, r], m.gauges[n, 1, r], m.gauges[n, 2, r]
        after = (exposure + sign * pod["exposure"][r]) * (load + sign * pod["load"][r]) ** 2
        cost += (after - exposure * load * load) * scale * scale
    return cost


@inline
def _change(m: Problem, q: int, target: int) -> float:
    """The rise in cost if pod q went to the target, its price aside."""
    g, origin = m.pods[q]["group"], m.pods[q]["node"]
    cost = _load_cost(m, q, origin, -1) + _load_cost(m, q, target, 1)
    for level in range(3):
        here, there = m.domain[origin, level], m.domain[target, level]
        if here != there:
            cost += _cost_in(m, g, level, there, m.present[g, there])
            cost -= _cost_in(m, g, level, here, m.present[g, here] - 1)
    return cost


@inline
def _fits(m: Problem, q: int, n: int) -> bool:
    for r in range(m.need.shape[1]):
        if m.need[q, r] > max(m.free[n, r], 0):
            return False
    return True


@inline
def _shift(m: Problem, q: int, target: int) -> None:
    pod = m.pods[q]
    origin = pod["node"]
    for r in range(m.need.shape[1]):
        m.free[origin, r] += m.need[q, r]
        m.free[target, r] -= m.need[q, r]
    for r in range(2):
        m.gauges[origin, 0, r] -= pod["load"][r]
        m.gauges[target, 0, r] += pod["load"][r]
        m.gauges[origin, 1, r] -= pod["exposure"][r]
        m.gauges[target, 1, r] += pod["exposure"][r]
    for level in range(3):
        m.present[pod["group"], m.domain[origin, level]] -= 1
        m.present[pod["group"], m.domain[target, level]] += 1
    m.pod_count[origin] -= 1
    last = m.node_pods[origin, m.pod_count[origin]]
    m.node_pods[origin, pod["slot"]] = last
    m.pods[last]["slot"] = pod["slot"]
    m.node_pods[target, m.pod_count[target]] = q
    pod["slot"], pod["node"] = m.pod_count[target], target
    m.pod_count[target] += 1
    if origin == pod["home"]:
        m.away[m.state[1]], pod["rank"] = q, m.state[1]
        m.state[1] += 1
    elif target == pod["home"]:
        m.state[1] -= 1
        last = m.away[m.state[1]]
        m.away[pod["rank"]] = last
        m.pods[last]["rank"] = pod["rank"]


@inline
def _priced(m: Problem, q: int, target: int, price: float) -> float:
    home = m.pods[q]["home"]
    return _change(m, q, target) + price * (int(m.pods[q]["node"] == home) - int(target == home))


@inline
def _extend(m: Problem, q: int, target: int) -> None:
    m.chain[m.state[2], 0], m.chain[m.state[2], 1] = q, m.pods[q]["node"]
    m.state[2] += 1
    _shift(m, q, target)


@inline
def _member(m: Problem, g: int) -> int:
    first, end = m.groups[g]["first_pod"], m.groups[g]["end_pod"]
    return -1 if first == end else int(first + _random(m, end - first))


@inline
def _refuge(m: Problem, q: int, crowded: int, vacated: int) -> int:
    """A node with room for a pod that must make way: home, beside a peer, or any."""
    group = m.groups[m.pods[q]["group"]]
    for attempt in range(10):
        n = _random(m, m.pod_count.size)
        if attempt == 0:
            n = m.pods[q]["home"]
        elif attempt == 9:
            # Last, because a swap needs a third move to carry out.
            n = vacated
        elif attempt < 3 and group["end_link"] > group["first_link"]:
            link = m.links[
                group["first_link"] + _random(m, group["end_link"] - group["first_link"])
            ]
            peer = _member(m, link["peer"])
            n = m.pods[peer]["node"] if peer >= 0 else n
        if n != crowded and m.allowed[q, n] and _fits(m, q, n):
            return n
    return -1


@inline
def _crowded(m: Problem, q: int, n: int) -> bool:
    for r in range(m.need.shape[1]):
        if m.need[q, r] > 0 and m.free[n, r] < 0:
            return True
    return False


@inline
def _victim(m: Problem, n: int, newcomer: int) -> int:
    """Of two pods on the node, the one that is likelier to be cheap to move."""
    one, other = (
        m.node_pods[n, _random(m, m.pod_count[n])],
        m.node_pods[n, _random(m, m.pod_count[n])],
    )
    group = m.groups[m.pods[other]["group"]]
    quiet = group["first_link"] == group["end_link"]
    return int(other if one == newcomer or quiet else one)


@inline
def _propose(m: Problem) -> tuple[int, int, int]:
    """A pod, its target, and how many of the peers beside it go along."""
    kind = _random(m, 100)
    if kind < 30 and m.state[1] > 0:
        q = int(m.away[_random(m, m.state[1])])
        return q, int(m.pods[q]["home"]) if kind < 22 else _random(m, m.pod_count.size), 0
    pull = _random(m, m.pulls.shape[0])
    q, peer = _member(m, m.pulls[pull, 0]), _member(m, m.pulls[pull, 1])
    if kind >= 96 or peer < 0:
        # Two that are apart may meet on a third node, and two that are together may leave together.
        return q, _random(m, m.pod_count.size), peer + 1
    if kind >= 90 and q >= 0:
        n = m.pods[q]["node"]
        return q, int(m.pods[peer]["node"]), int(m.node_pods[n, _random(m, m.pod_count[n])]) + 1
    if kind >= 88:
        return _random(m, m.pods.size), _random(m, m.pod_count.size), 0
    return q, int(m.pods[peer]["node"]), 0


@inner
def _block(m: Problem, tries: int, heat: float, price: float, most: int) -> float:
    """Returns the rise in cost, prices aside."""
    risen = 0.0
    for _ in range(tries):
        q, target, companion = _propose(m)
        if q < 0 or target == m.pods[q]["node"] or not m.allowed[q, target]:
            continue
        bearable = -heat * np.log((_random(m, 1 << 30) + 1) / (1 << 30))
        origin, away = m.pods[q]["node"], m.state[1]
        cost = _priced(m, q, target, price)
        companion -= 1
        together = companion >= 0 and companion != q and m.pods[companion]["node"] != target
        together = together and m.allowed[companion, target]
        # Making room can win back a price at the most, by sending a pod home.
        hope = 0.0 if _fits(m, q, target) else price
        if (cost > bearable + hope and not together) or m.pod_count[target] + 2 > m.node_pods.shape[
            1
        ]:
            continue
        m.state[2] = 0
        _extend(m, q, target)
        if together:
            cost += _priced(m, companion, target, price)
            _extend(m, companion, target)
        last = companion if together else q
        for _attempt in range(_LONGEST_CHAIN - 2):
            if cost > bearable + price or not (_crowded(m, q, target) or _crowded(m, last, target)):
                break
            victim = _victim(m, target, q)
            refuge = _refuge(m, victim, target, origin) if victim not in (q, last) else -1
            if refuge >= 0 and m.pod_count[refuge] < m.node_pods.shape[1]:
                cost += _priced(m, victim, refuge, price)
                _extend(m, victim, refuge)
        fits = not (_crowded(m, q, target) or _crowded(m, last, target))
        if fits and cost <= bearable and m.state[1] <= max(most, away):
            risen += cost - price * (m.state[1] - away)
        else:
            for i in range(m.state[2] - 1, -1, -1):
                _shift(m, m.chain[i, 0], m.chain[i, 1])
    return risen


@kernel
def anneal(
    m: Problem, tries: int, hot: float, cold: float, price: float, limit: int, best: Array
) -> float:
    """best [Q] = the placement with the most profit within `limit` moves, which is returned.

    The limit is kept by a price that rises while too many pods are away, since a wall would
    leave no way to trade one move for a better one.
    """
    cost, profit, charged = 0.0, 0.0, price
    for block in range(_BLOCKS):
        progress = block / (_BLOCKS - 1)
        heat = hot * (cold / hot) ** progress
        most = limit if progress > 0.95 else limit + limit // 8 + 3
        cost += _block(m, tries // _BLOCKS + 1, heat, charged, most)
        away = m.state[1]
        charged = max(price, charged * (1.04 if away > limit else 0.98))
        if away <= limit and -cost - price * away > profit + 1e-9:
            profit = -cost - price * away
            for q in range(best.size):
                best[q] = m.pods[q]["node"]
    return profit


@kernel
def rank_moves(m: Problem, goal: Array, order: Array) -> int:
    """order[:count] = the pods that `goal` [Q] moves, the most valuable first. Returns the count.

    It starts from the goal and sends home the pod that is missed least, again and again, so pods
    that pay off only together end up side by side. Room is left to the caller.
    """
    for q in range(goal.size):
        if m.pods[q]["node"] != m.pods[q]["home"]:
            _shift(m, q, m.pods[q]["home"])
    for q in range(goal.size):
        if goal[q] != m.pods[q]["node"]:
            _shift(m, q, goal[q])
    count = int(m.state[1])
    for place in range(count - 1, -1, -1):
        least, chosen = 1e30, -1
        for q in m.away[: m.state[1]]:
            loss = _change(m, q, m.pods[q]["home"])
            if loss < least - 1e-9:
                least, chosen = loss, q
        order[place] = chosen
        _shift(m, chosen, m.pods[chosen]["home"])
    return count
