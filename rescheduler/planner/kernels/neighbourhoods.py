"""The neighbourhoods from which the search draws its next try.

Each adds a step or two to the try. If their target then overflows, `make_way` may add more, which
makes a swap, or one pod for two. Or it adds none, and later tries drain the overflow away.
"""

from rescheduler.planner.kernels.arrays import NOWHERE, ZONE_LEVEL, Arrays, unsigned, whole
from rescheduler.planner.kernels.search import Search, add_step, draw, may_use, overflow
from rescheduler.runtime.jit import inner

# So many nodes are looked at for one that has room.
_LOOKS = 8
# While it looks for gains, relieving nodes gets all of its share only if so many overflow.
_MANY_OVERFLOWING = 100
_MOST_TO_MAKE_WAY = 4


@inner
def _replica(m: Arrays, s: Search, peer: int) -> int:
    """Draws one of a traffic peer's pods, or NOWHERE if that one has no node."""
    members = unsigned(m.traffic_peers[unsigned(peer)]["set"])
    first = m.set_start[members]
    c = m.set_classes[unsigned(first + draw(s, m.set_start[members + unsigned(1)] - first))]
    pod_class = m.classes[unsigned(c)]
    q = pod_class["first_pod"] + draw(s, pod_class["end_pod"] - pod_class["first_pod"])
    return whole(q if m.pods[unsigned(q)]["node"] != NOWHERE else NOWHERE)


@inner
def _pod_on(s: Search, n: int) -> int:
    count = s.nodes[unsigned(n)]["pods"]
    return whole(s.node_pods[unsigned(n), unsigned(draw(s, count))] if count else NOWHERE)


@inner
def _any_node(s: Search) -> int:
    return whole(s.targets[unsigned(draw(s, s.targets.size))])


@inner
def _zone_mate(m: Arrays, s: Search, n: int) -> int:
    zone = m.domain[ZONE_LEVEL, unsigned(n)]
    first = s.zone_start[zone]
    count = s.zone_start[zone + 1] - first
    return whole(s.targets[unsigned(first + draw(s, count))] if count else n)


@inner
def _peer_node(m: Arrays, s: Search, q: int) -> int:
    """Draws the node of a pod that pod `q` talks to, or else its own."""
    peer = m.classes[unsigned(m.pods[unsigned(q)]["pod_class"])]["traffic_peer"]
    other = NOWHERE
    if peer != NOWHERE:
        me = m.traffic_peers[unsigned(peer)]
        links = me["end_link"] - me["first_link"]
        if links:
            other = _replica(m, s, m.links[unsigned(me["first_link"] + draw(s, links))]["peer"])
    return whole(m.pods[unsigned(q if other == NOWHERE else other)]["node"])


@inner
def _refuge(m: Arrays, s: Search, q: int, otherwise: int) -> int:
    """Returns a node with room for a pod: its start, a peer's, one of its zone, or any."""
    for look in range(_LOOKS):
        if look == 0:
            n = whole(s.pods[unsigned(q)]["start"])
        elif look < 3:
            n = _peer_node(m, s, q)
        elif look % 2:
            n = _zone_mate(m, s, m.pods[unsigned(q)]["node"])
        else:
            n = _any_node(s)
        if may_use(m, s, q, n) and overflow(m, s, n, q, 1) == 0:
            return n
    return otherwise


@inner
def _victim(m: Arrays, s: Search, n: int) -> int:
    """Returns a pod to make way on node `n`: of two, the one that is likelier to be cheap."""
    one = _pod_on(s, n)
    other = _pod_on(s, n)
    if other == NOWHERE:
        return other
    quiet = m.classes[unsigned(m.pods[unsigned(other)]["pod_class"])]["traffic_peer"] == NOWHERE
    talks = m.classes[unsigned(m.pods[unsigned(one)]["pod_class"])]["traffic_peer"] != NOWHERE
    if talks:
        return other if quiet else one
    return other if quiet and s.pods[unsigned(other)]["start"] != n else one


@inner
def _complement(s: Search, n: int) -> int:
    """Draws some nodes, and returns the one that has the most of what node `n` lacks."""
    best = NOWHERE
    most = 0.0
    for _ in range(1 + draw(s, _LOOKS)):
        other = _any_node(s)
        spare = 0.0
        for k in range(s.room.shape[1]):
            spare += s.room[unsigned(other), k] * (s.room[unsigned(n), k] < 0)
        if best == NOWHERE or spare > most:
            best = other
            most = spare
    return whole(best)


@inner
def _relieve(m: Arrays, s: Search) -> None:
    """Takes a pod or two off a node that overflows."""
    n = whole(s.overflowing[unsigned(draw(s, s.state[0]["overflowing"]))])
    q = _victim(m, s, n)
    if q != NOWHERE:
        target = _refuge(m, s, q, _any_node(s)) if draw(s, 4) == 0 else _complement(s, n)
        if add_step(m, s, q, target) and draw(s, 4) == 0:
            add_step(m, s, _pod_on(s, n), target)


@inner
def _revise(m: Arrays, s: Search) -> None:
    """Takes back the move of a pod, or sends it elsewhere."""
    q = whole(s.away[unsigned(draw(s, s.state[0]["away"]))])
    n = whole(m.pods[unsigned(q)]["node"])
    back = draw(s, 4 if s.seeds.size else 2) > 0
    target = whole(s.pods[unsigned(q)]["start"]) if back else _any_node(s)
    if add_step(m, s, q, target) and draw(s, 8) == 0:
        add_step(m, s, _victim(m, s, n), target)


@inner
def _unblock(m: Arrays, s: Search, q: int, wanted: int) -> None:
    """Sends a pod to the node that it wants, to another of that zone, or to any."""
    where = draw(s, 3) if wanted != NOWHERE else 2
    target = wanted if where == 0 else _zone_mate(m, s, wanted) if where == 1 else _any_node(s)
    add_step(m, s, q, target)


@inner
def _join(m: Arrays, s: Search, mover: int, peer: int) -> None:
    """Sends a pod to one that it talks to: alone, or with a neighbour. Or both go to a third."""
    q = _replica(m, s, mover)
    other = _replica(m, s, peer)
    if q == NOWHERE or other == NOWHERE:
        return
    how = draw(s, 100)
    target = whole(m.pods[unsigned(other)]["node"])
    companion = NOWHERE
    if how < 6:
        target = _any_node(s)
        companion = other
    elif how < 14:
        companion = _pod_on(s, m.pods[unsigned(q)]["node"])
    elif how < 18:
        target = _zone_mate(m, s, target)
    if add_step(m, s, q, target):
        add_step(m, s, companion, target)


@inner
def propose(m: Arrays, s: Search) -> bool:
    """Begins a try. Returns whether it is made for a gain, and not to save room or moves."""
    state = s.state[0]
    if s.seeds.size and draw(s, 3) > 0:
        seed = s.seeds[unsigned(draw(s, s.seeds.size))]
        if seed["pod"] != NOWHERE:
            _unblock(m, s, whole(seed["pod"]), whole(seed["node"]))
        else:
            _join(m, s, whole(seed["mover"]), whole(seed["peer"]))
        return True
    pressing = state["overflowing"] > draw(s, _MANY_OVERFLOWING if s.seeds.size else 1)
    if pressing and draw(s, 9) < 4:
        _relieve(m, s)
    elif state["away"]:
        _revise(m, s)
    return False


@inner
def make_way(m: Arrays, s: Search) -> None:
    """Adds steps that take pods off the first step's target while that overflows, in most tries."""
    target = whole(s.steps[0]["target"])
    vacated = whole(s.steps[0]["origin"])
    # A swap sorts pods by their sizes, but it seldom gains and may need a third move.
    swaps = s.seeds.size == 0 and draw(s, 2) == 0
    for _ in range(_MOST_TO_MAKE_WAY if draw(s, 4) > 0 else 0):
        q = _victim(m, s, target) if overflow(m, s, target, 0, 0) > 0 else NOWHERE
        if q == NOWHERE:
            break
        add_step(m, s, q, vacated if swaps else _refuge(m, s, q, vacated))


@inner
def stand_in(m: Arrays, s: Search, q: int, target: int) -> int:
    """Returns a replica of `q` in the target's zone to go instead of it, or NOWHERE.

    A move to another zone and a replica's counter-move from there leave the same placement as one
    move inside each zone, and those never break a spread on the way.
    """
    zone = m.domain[ZONE_LEVEL]
    pod_class = m.classes[m.pods[q]["pod_class"]]
    for _ in range(4 if zone[m.pods[q]["node"]] != zone[target] else 0):
        other = pod_class["first_pod"] + draw(s, pod_class["end_pod"] - pod_class["first_pod"])
        n = m.pods[other]["node"]
        if n != NOWHERE and n != target and zone[n] == zone[target]:
            return whole(other)
    return NOWHERE
