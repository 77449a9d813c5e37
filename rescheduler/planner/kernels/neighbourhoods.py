"""The annealer's state, and the neighbourhoods from which it draws what to try next.

Each neighbourhood is a small function that proposes a pod, its target, and a companion to go along
or NOWHERE. If the target is then too full, `victim` and `refuge` make room, which may be a swap.
"""

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, ZONE_LEVEL, Array, Arrays, unsigned, whole
from rescheduler.runtime.bundle import Bundle, array
from rescheduler.runtime.jit import inner

SEARCH_POD = np.dtype(
    [
        # Its replicas, or the traffic peer that it is part of.
        ("group", "i4"),
        # Its node when the search began.
        ("start", "i4"),
        # Its place in `node_pods`, and in `away`.
        ("slot", "i4"),
        ("rank", "i4"),
        # The topology key within whose domains it can move only by way of another, or NOWHERE.
        ("detour", "i4"),
        ("movable", "?"),
        # Whether its move is its tenant's own gain, and so counts as a turn.
        ("takes_turn", "?"),
    ],
    align=True,
)
# Into `members`, where the movable pods come first.
GROUP = np.dtype([("first", "i4"), ("end_movable", "i4"), ("end", "i4")])
# A reason to look at some pods: a group and the peer that pulls at it, or a pod and a node for it.
SEED = np.dtype([("group", "i4"), ("peer", "i4"), ("pod", "i4"), ("node", "i4")])
# A tenant is owed so many `turns`. Until it has `taken` them, it pays a `share` of the surcharge.
TURNS = np.dtype([("owed", "i4"), ("taken", "i4"), ("share", "f8")], align=True)
STATE = np.dtype(
    [
        ("random", "u8"),
        # The pods that are not where they started, and the moves that would take them there.
        ("away", "i8"),
        ("moves", "i8"),
        # The moves that went into gains in the upper tiers, and are not given back.
        ("repair_moves", "i8"),
        # What a move costs beyond its price while moves are scarce.
        ("surcharge", "f8"),
        # The gain since the start: in the upper tiers, and weighed less the prices.
        ("tier", "i8"),
        ("profit", "f8"),
        # The same for the best placement so far.
        ("best_tier", "i8"),
        ("best_profit", "f8"),
    ]
)
LONGEST_CHAIN = 24

_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_Proposal = tuple[int, int, int]


class Search(Bundle):
    """What the annealer keeps beside the model's arrays, with each array's shape."""

    state: Array = array(STATE)  # [1]
    pods: Array = array(SEARCH_POD)  # [P]
    groups: Array = array(GROUP)  # the traffic peers first
    members: Array = array("i4")
    seeds: Array = array(SEED)  # each as often as it deserves a try
    turns: Array = array(TURNS)  # [T]
    node_pods: Array = array("i4", 2)  # [N, most]: the movable pods of each node
    pod_count: Array = array("i4")  # [N]
    zone_start: Array = array("i4")  # [zones + 1] into zone_nodes
    zone_nodes: Array = array("i4")  # [N]
    away: Array = array("i4")  # [movable pods]: first those that are not where they started
    # [LONGEST_CHAIN, 2]: the pods of the present try, and the nodes they left
    chain: Array = array("i4", 2)


@inner
def draw(s: Search, below: int) -> int:
    """Returns a random whole number from 0 up to `below`."""
    state = s.state[0]
    state["random"] = state["random"] * _MULTIPLIER + _INCREMENT
    return whole(state["random"] >> np.uint64(33)) * below >> 31


@inner
def _member(s: Search, g: int, movable: bool) -> int:
    first, end = s.groups[g]["first"], s.groups[g]["end_movable"] if movable else s.groups[g]["end"]
    return whole(s.members[unsigned(first + draw(s, end - first))] if end > first else NOWHERE)


@inner
def _pod_on(s: Search, n: int) -> int:
    count = s.pod_count[n]
    return whole(s.node_pods[n, unsigned(draw(s, count))] if count else NOWHERE)


@inner
def _zone_mate(m: Arrays, s: Search, n: int) -> int:
    zone = m.domain[ZONE_LEVEL, n]
    first = s.zone_start[zone]
    return whole(s.zone_nodes[unsigned(first + draw(s, s.zone_start[zone + 1] - first))])


@inner
def _revise(m: Arrays, s: Search) -> _Proposal:
    """Takes back the move of a pod, or sends it elsewhere."""
    q = whole(s.away[unsigned(draw(s, s.state[0]["away"]))])
    back = draw(s, 4) > 0
    return q, whole(s.pods[q]["start"]) if back else draw(s, m.every.size), NOWHERE


@inner
def _unblock(m: Arrays, s: Search, q: int, wanted: int) -> _Proposal:
    """Sends a pod to the node that it wants, to another of that zone, or to any."""
    where = draw(s, 3) if wanted != NOWHERE else 2
    near = wanted if where == 0 else _zone_mate(m, s, wanted) if where == 1 else NOWHERE
    return q, whole(near) if near != NOWHERE else draw(s, m.every.size), NOWHERE


@inner
def _join(m: Arrays, s: Search, q: int, peer: int) -> _Proposal:
    """Sends a pod to a peer that it talks to: alone, or with a neighbour. Or both go to a third."""
    how, target = draw(s, 100), whole(m.pods[peer]["node"])
    if how < 6:
        return q, draw(s, m.every.size), whole(peer if s.pods[peer]["movable"] else NOWHERE)
    if how < 14:
        return q, target, _pod_on(s, m.pods[q]["node"])
    return q, target if how < 96 else _zone_mate(m, s, target), NOWHERE


@inner
def propose(m: Arrays, s: Search) -> _Proposal:
    """Draws a pod, its target and a companion from one of the neighbourhoods."""
    if s.state[0]["away"] > 0 and draw(s, 100) < 30:
        return _revise(m, s)
    seed = s.seeds[unsigned(draw(s, s.seeds.size))]
    if seed["pod"] != NOWHERE:
        return _unblock(m, s, whole(seed["pod"]), whole(seed["node"]))
    q, peer = _member(s, seed["group"], True), _member(s, seed["peer"], False)
    if q == NOWHERE or peer == NOWHERE:
        return NOWHERE, q, q
    return _join(m, s, q, peer)


@inner
def stand_in(m: Arrays, s: Search, q: int, target: int) -> int:
    """Returns a replica of `q` in the target's zone to go instead of it, or NOWHERE.

    A move to another zone and a replica's counter-move from there leave the same placement as one
    move inside each zone, and those never break a spread on the way.
    """
    zone = m.domain[ZONE_LEVEL]
    for _ in range(4 if zone[m.pods[q]["node"]] != zone[target] else 0):
        other = _member(s, s.pods[q]["group"], True)
        if zone[m.pods[other]["node"]] == zone[target] and m.pods[other]["node"] != target:
            return other
    return NOWHERE


@inner
def victim(m: Arrays, s: Search, n: int) -> int:
    """Returns a pod to make way on node `n`: of two, the one that is likelier to be cheap."""
    one, other = _pod_on(s, n), _pod_on(s, n)
    quiet = m.classes[m.pods[other]["pod_class"]]["traffic_peer"] == NOWHERE
    return other if quiet else one


@inner
def has_room(m: Arrays, q: int, n: int) -> bool:
    """Returns whether pod `q` may use node `n`, and its requests fit there."""
    pod_class = m.classes[unsigned(m.pods[q]["pod_class"])]
    for r in range(m.free.shape[0]):
        if m.demands[unsigned(pod_class["needs"]), r] > max(m.free[r, unsigned(n)], 0):
            return False
    return bool(m.infeasible[unsigned(pod_class["filter_row"]), unsigned(n)] == 0)


@inner
def refuge(m: Arrays, s: Search, q: int, vacated: int) -> int:
    """Returns a node with room for a pod that must make way, or NOWHERE."""
    crowded, peer = m.pods[q]["node"], m.classes[m.pods[q]["pod_class"]]["traffic_peer"]
    links = 0
    if peer != NOWHERE:
        links = m.traffic_peers[peer]["end_link"] - m.traffic_peers[peer]["first_link"]
    for attempt in range(10):
        if attempt == 0:
            n = whole(s.pods[q]["start"])
        elif attempt < 3 and links:
            link = m.links[m.traffic_peers[peer]["first_link"] + draw(s, links)]
            other = _member(s, link["peer"], False)
            n = whole(m.pods[other]["node"] if other != NOWHERE else crowded)
        elif attempt == 9:
            # The swap comes last, because it needs a third move to carry out.
            n = vacated
        else:
            n = _zone_mate(m, s, crowded) if draw(s, 2) else draw(s, m.every.size)
        if n != crowded and has_room(m, q, n):
            return n
    return NOWHERE
