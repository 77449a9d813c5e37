"""Simulated annealing over the whole model: it looks for a better placement, in no order of moves.

A try is a chain: the proposed pod, its companion, and the pods that make room for them. Heat lets
the weighed cost rise for a while, but never the cost of an upper tier.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.evaluator import evaluate_one
from rescheduler.planner.kernels.neighbourhoods import (
    LONGEST_CHAIN,
    Search,
    draw,
    has_room,
    propose,
    refuge,
    stand_in,
    victim,
)
from rescheduler.planner.kernels.node_costs import FULL
from rescheduler.planner.kernels.server_load import overloads
from rescheduler.planner.kernels.state import put
from rescheduler.planner.kernels.tiers import waived, worth
from rescheduler.runtime.jit import inner, kernel

_BLOCKS = 1000


@inner
def _moves(m: Arrays, s: Search, q: int, n: int) -> int:
    """Returns how many moves take pod `q` from its start to node `n`."""
    start, key = s.pods[q]["start"], s.pods[q]["detour"]
    if n == start:
        return 0
    return 2 if key != NOWHERE and m.domain[key, n] == m.domain[key, start] else 1


@inner
def _charge(m: Arrays, s: Search, q: int) -> float:
    """Returns what a move of pod `q` costs now: its price, and its share of the surcharge."""
    pod_class = m.classes[m.pods[q]["pod_class"]]
    share = s.turns[pod_class["tenant"]]["share"] if s.pods[q]["takes_turn"] else 1.0
    return float(pod_class["price"] + share * s.state[0]["surcharge"])


@inner
def _shift(m: Arrays, s: Search, q: int, target: int) -> None:
    pod, state, origin = s.pods[q], s.state[0], whole(m.pods[q]["node"])
    more, pod_class = _moves(m, s, q, target), m.classes[m.pods[q]["pod_class"]]
    more -= _moves(m, s, q, origin)
    state["moves"] += more
    s.turns[pod_class["tenant"]]["taken"] += more * pod["takes_turn"]
    put(m, q, target, NOWHERE)
    s.pod_count[origin] -= 1
    last = s.node_pods[origin, s.pod_count[origin]]
    s.node_pods[origin, pod["slot"]], s.pods[last]["slot"] = last, pod["slot"]
    s.node_pods[target, s.pod_count[target]], pod["slot"] = q, s.pod_count[target]
    s.pod_count[target] += 1
    if origin == pod["start"]:
        s.away[state["away"]], pod["rank"] = q, state["away"]
        state["away"] += 1
    elif target == pod["start"]:
        state["away"] -= 1
        last = s.away[state["away"]]
        s.away[pod["rank"]], s.pods[last]["rank"] = last, pod["rank"]


@inner
def _crowded(m: Arrays, q: int, n: int, by_use: bool) -> bool:
    """Returns whether node `n`, which holds pod `q`, is short of something that the pod needs."""
    c = m.pods[q]["pod_class"]
    for r in range(m.free.shape[0]):
        if m.demands[m.classes[c]["needs"], r] > 0 and m.free[r, n] < 0:
            return True
    for g in range(m.gauge_kinds.size if by_use else 0):
        loads = m.gauge_kinds[g]["bounded"] and m.carried[c, 0, g] > 0
        if loads and m.gauges[0, g, n] * m.scale[g, n] > FULL:
            return True
    return False


@inner
def _returning_twin(m: Arrays, s: Search, q: int) -> int:
    """Returns a pod of the same class that started where `q` has just arrived, or NOWHERE."""
    pod_class, n = m.classes[m.pods[q]["pod_class"]], m.pods[q]["node"]
    for other in range(pod_class["first_pod"], pod_class["end_pod"] * (n != s.pods[q]["start"])):
        if s.pods[other]["start"] == n and m.pods[other]["node"] != n:
            return whole(other)
    return NOWHERE


@inner
def _try_chain(m: Arrays, s: Search, heat: float) -> tuple[int, int, float, float, bool]:
    """Draws a proposal, and makes its moves for as long as they could turn out acceptable.

    Returns the chain's length, its gain in the upper tiers, its weighed gain, its price, and
    whether it is acceptable.
    """
    q, target, companion = propose(m, s)
    if q == NOWHERE or target == m.pods[q]["node"]:
        return 0, 0, 0.0, 0.0, False
    settings, pod, to, last = m.settings[0], q, target, q
    room = whole(settings["no_room"] | settings["overused"])
    losses = whole(settings["loses_must"] | settings["loses_preference"])
    bearable = -heat * np.log((draw(s, 1 << 30) + 1) / (1 << 30))
    length, tier, weighed, price, charged, hope = 0, 0, 0.0, 0.0, 0.0, _charge(m, s, q)
    for attempt in range(LONGEST_CHAIN):
        if pod != NOWHERE:
            evaluate_one(m, pod, to)
            failures, gained = whole(m.failures[to]), m.tiers[a.TIER_GAIN, to]
            # Where a pod started it need not be scheduled, and where it is sent room can be made.
            failures &= losses | settings["no_room"] if to == s.pods[pod]["start"] else -1
            failures &= ~(waived(settings, tier) | room * (to == target))
            if failures == 0 and s.pod_count[to] < s.node_pods.shape[1]:
                more = _moves(m, s, pod, to) - _moves(m, s, pod, m.pods[pod]["node"])
                tier, weighed = tier + gained, weighed + m.costs[a.GAIN, to]
                price += more * m.classes[m.pods[pod]["pod_class"]]["price"]
                charged += more * _charge(m, s, pod)
                # Making room can win back a price at the most, by taking a move back.
                slack = bearable + (0.0 if length == 0 and has_room(m, q, to) else hope)
                if tier == 0 and charged - weighed > slack and companion == NOWHERE:
                    break
                s.chain[length, 0], s.chain[length, 1] = pod, m.pods[pod]["node"]
                length, last = length + 1, pod if to == target else last
                _shift(m, s, pod, to)
            elif length == 0:
                q = stand_in(m, s, q, target) if attempt == 0 else NOWHERE
                if q == NOWHERE:
                    break
                pod = last = q
                continue
        if companion != NOWHERE and m.pods[companion]["node"] != target:
            pod, companion = companion, NOWHERE
            continue
        companion = NOWHERE
        by_use = not waived(settings, tier) & settings["overused"] and target != s.pods[q]["start"]
        if not (_crowded(m, q, target, by_use) or _crowded(m, last, target, by_use)):
            pays = worth(tier, weighed) > price if tier else charged - weighed <= bearable
            return length, tier, weighed, price, pays
        if tier == 0 and (attempt > LONGEST_CHAIN // 2 or charged - weighed > bearable + hope):
            break
        pod = victim(m, s, target)
        to = refuge(m, s, pod, whole(s.chain[0, 1])) if pod not in (q, last) else NOWHERE
        pod = pod if to != NOWHERE else NOWHERE
    return length, tier, weighed, price, False


@inner
def _block(m: Arrays, s: Search, tries: int, heat: float, limit: int, most: int) -> None:
    """Makes so many tries at one heat, with never more than `most` moves unless there were."""
    state = s.state[0]
    while tries > 0:
        # Testing a large server for overload is dear, and comes out of the same budget.
        tries, m.extra_tries[0] = tries - 1 - m.extra_tries[0], 0
        before = state["moves"]
        length, tier, weighed, price, accepted = _try_chain(m, s, heat)
        repairs = state["repair_moves"] + (state["moves"] - before if tier else 0)
        accepted = accepted and state["moves"] <= max(most, before) and repairs <= limit
        for i in range(length if accepted and tier == 0 else 0):
            q = whole(s.chain[i, 0])
            node = whole(m.pods[q]["node"])
            if m.settings[0]["max_server_load"] > 0 and node != s.pods[q]["start"]:
                accepted = accepted and not overloads(m, q, whole(s.chain[i, 1]), node)
        if accepted:
            state["repair_moves"], state["tier"] = repairs, state["tier"] + tier
            state["profit"] += weighed - price
            # Replicas are interchangeable, so one that takes another's place saves it a move.
            q = whole(s.chain[0, 0])
            twin, length = _returning_twin(m, s, q), 0
            if twin != NOWHERE:
                s.chain[0, 0], s.chain[0, 1] = q, m.pods[twin]["node"]
                s.chain[1, 0], s.chain[1, 1] = twin, m.pods[q]["node"]
                length = 2 * (s.pod_count[s.chain[1, 1]] < s.node_pods.shape[1])
                price, before = m.classes[m.pods[q]["pod_class"]]["price"], state["moves"]
        for i in range(length - 1, -1, -1):
            _shift(m, s, whole(s.chain[i, 0]), whole(s.chain[i, 1]))
        if accepted and length:
            state["profit"] += price * (before - state["moves"])


@kernel
def anneal(
    m: Arrays, s: Search, tries: int, hot: float, cold: float, limit: int, goal: Array
) -> None:
    """Sets goal [P] to the best placement found within `limit` moves. A later call goes on from it.

    The limit is kept by a surcharge that rises while there are too many moves, since a wall would
    leave no way to trade one move for a better one. A tenant that is owed turns pays less of it.
    """
    state, owing = s.state[0], False
    for block in range(_BLOCKS):
        progress = block / (_BLOCKS - 1)
        most = limit if progress > 0.95 else limit + limit // 8 + 3
        _block(m, s, tries // _BLOCKS + 1, hot * (cold / hot) ** progress, limit, most)
        step = 0.04 if state["moves"] > limit else -0.02
        state["surcharge"] = max(state["surcharge"] + step * (state["surcharge"] + 10 * cold), 0.0)
        for turns in s.turns:
            short = turns["taken"] < turns["owed"]
            turns["share"] = max(turns["share"] * 0.95, 0.01) if short else turns["share"] * 1.02
            turns["share"], owing = min(turns["share"], 1.0), owing or turns["owed"] > 0
        # Early on, a placement may be better only because it is not yet fair.
        fair = progress > 0.9 or not owing
        best = (state["best_tier"], state["best_profit"] + 1e-9)
        if fair and state["moves"] <= limit and (state["tier"], state["profit"]) > best:
            state["best_tier"], state["best_profit"] = state["tier"], state["profit"]
            for q in s.members:
                goal[q] = m.pods[q]["node"]
