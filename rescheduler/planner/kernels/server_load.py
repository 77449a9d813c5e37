"""Whether a move would load one replica of a server past `traffic.maxServerLoad`.

A replica takes its share of what is asked on its node, of what is asked in its zone by clients with
no replica on their node, and of the rest. One move changes two nodes, so a summary of each zone,
with its three busiest nodes, gives the new peak with no look at the others.
"""

from typing import Any, NamedTuple

from rescheduler.planner.kernels.arrays import (
    NODE_LEVEL,
    NOWHERE,
    PLAIN,
    ZONE_LEVEL,
    Array,
    Arrays,
    whole,
)
from rescheduler.planner.kernels.counters import cell_of, mixed, span
from rescheduler.runtime.jit import inner

# So many counts take as long to look up as one of the annealer's tries does.
_LOOKUPS_IN_A_TRY = 128
# Columns of `summarised`.
_SERVER, _HASH = range(2)


class _Shift(NamedTuple):
    """What a server's load becomes at one end of a move."""

    # From that node's own clients, on each replica there.
    load: float
    # How much more the node asks of its zone.
    asked: float


@inner
def _on_node(m: Arrays, peer: int, n: int) -> int:
    counter = m.counters[m.traffic_peers[peer]["counters"][NODE_LEVEL]]
    return whole(cell_of(m, counter, n)["live"])


@inner
def _placed(m: Arrays, peer: int) -> int:
    return whole(m.counters[m.traffic_peers[peer]["counters"][NODE_LEVEL]]["live"])


@inner
def _from_each(m: Arrays, link: Any) -> float:
    """Returns what each pod of a client asks. Those with no node yet load all servers alike."""
    client = link["peer"]
    return float(link["rate"] / max(m.traffic_peers[client]["replicas"], _placed(m, client), 1))


@inner
def _rank(zone: Any, n: int, load: float) -> None:
    """Enters a node among its zone's busiest, if it is one of them."""
    for i in range(3):
        if load > zone["loads"][i]:
            zone["loads"][i], load = load, zone["loads"][i]
            zone["nodes"][i], n = n, zone["nodes"][i]


@inner
def _in_zone(m: Arrays, peer: int, z: int) -> int:
    counter = m.traffic_peers[peer]["counters"][ZONE_LEVEL]
    if counter == NOWHERE:
        return _placed(m, peer)
    return whole(cell_of(m, m.counters[counter], z)["live"])


@inner
def _summarise(m: Arrays, server: int, zones: Array) -> None:
    """Fills zones [Z] ZONE_LOAD for a server."""
    me = m.traffic_peers[server]
    by_node = False
    links = m.links[me["first_link"] : me["end_link"]]
    for z in range(zones.size):
        zone = zones[z]
        zone["servers"] = _in_zone(m, server, z)
        zone["asked"] = 0.0
        for i in range(3):
            zone["loads"][i] = 0.0
            zone["nodes"][i] = NOWHERE
        for link in links:
            if link["serves"] and link["routing"] < PLAIN:
                zone["asked"] += _from_each(m, link) * _in_zone(m, link["peer"], z)
                by_node |= link["routing"] == NODE_LEVEL
    if by_node:
        cells = m.cells[span(m.counters[me["counters"][NODE_LEVEL]])]
        m.extra_tries[0] += _placed(m, server) * links.size // _LOOKUPS_IN_A_TRY
        for cell in cells:
            if cell["live"]:
                n = cell["domain"]
                asked = 0.0
                for link in links:
                    if link["serves"] and link["routing"] == NODE_LEVEL:
                        asked += _from_each(m, link) * _on_node(m, link["peer"], n)
                zone = zones[m.domain[ZONE_LEVEL, n]]
                zone["asked"] -= asked
                _rank(zone, n, asked / cell["live"])


@inner
def _summary(m: Arrays, server: int) -> int:
    """Returns a server's row of `zone_loads`, which is made anew if it or a client has moved."""
    me = m.traffic_peers[server]
    slot = server % m.summarised.shape[0]
    state = m.placement_hashes[server]
    for link in m.links[me["first_link"] : me["end_link"]]:
        if link["serves"]:
            settings = m.traffic_peers[link["peer"]]["replicas"] << 32 | link["routing"]
            state = mixed(state + m.placement_hashes[link["peer"]], settings)
    if m.summarised[slot, _SERVER] != server or m.summarised[slot, _HASH] != state:
        _summarise(m, server, m.zone_loads[slot])
        m.summarised[slot, _SERVER] = server
        m.summarised[slot, _HASH] = state
    return whole(slot)


@inner
def _shifted(m: Arrays, server: int, mover: int, n: int, step: int) -> _Shift:
    """Returns what follows for a server if node `n` has `step` more pods of `mover`."""
    if n == NOWHERE:
        return _Shift(0.0, 0.0)
    me = m.traffic_peers[server]
    before = 0.0
    after = 0.0
    zoned = 0.0
    for link in m.links[me["first_link"] : me["end_link"]]:
        more = step * (link["peer"] == mover)
        if link["serves"] and link["routing"] == NODE_LEVEL:
            each = _from_each(m, link)
            clients = _on_node(m, link["peer"], n)
            before += each * clients
            after += each * (clients + more)
        elif link["serves"] and link["routing"] < PLAIN and more:
            zoned += _from_each(m, link) * more
    had = _on_node(m, server, n)
    has = had + step * (mover == server)
    load = after / has if has else 0.0
    return _Shift(load, zoned + after * (has == 0) - before * (had == 0))


@inner
def _peak(m: Arrays, server: int, zones: Array, mover: int, origin: int, target: int) -> float:
    """Returns the traffic of a server's busiest replica, as a multiple of an even share.

    A pod of `mover` is taken to have gone from `origin` to `target`. Either may be NOWHERE.
    """
    me = m.traffic_peers[server]
    total = 0.0
    routed = 0.0
    for link in m.links[me["first_link"] : me["end_link"]]:
        total += link["rate"] if link["serves"] else 0.0
        if link["serves"] and link["routing"] < PLAIN:
            more = (int(origin == NOWHERE) - int(target == NOWHERE)) * (link["peer"] == mover)
            routed += _from_each(m, link) * (_placed(m, link["peer"]) + more)
    left = _shifted(m, server, mover, origin, -1)
    joined = _shifted(m, server, mover, target, 1)
    peak = 0.0
    anywhere = total - routed
    replicas = 0
    for z in range(zones.size):
        servers = zones[z]["servers"]
        asked = zones[z]["asked"]
        busiest = 0.0
        for i in range(3):
            n = zones[z]["nodes"][i]
            busiest = max(busiest, zones[z]["loads"][i] * (n != origin) * (n != target))
        if origin != NOWHERE and m.domain[ZONE_LEVEL, origin] == z:
            busiest = max(busiest, left.load)
            asked += left.asked
            servers -= mover == server
        if target != NOWHERE and m.domain[ZONE_LEVEL, target] == z:
            busiest = max(busiest, joined.load)
            asked += joined.asked
            servers += mover == server
        replicas += servers
        if servers:
            peak = max(peak, busiest + asked / servers)
        else:
            anywhere += asked
    return (peak * replicas + anywhere) / total if total > 0 else 0.0


@inner
def overloads(m: Arrays, p: int, origin: int, target: int) -> bool:
    """Returns whether pod `p` going from `origin` to `target` overloads a server's replica.

    That is past the limit, and past what the busiest one had before. The pod may be at either end.
    """
    pod = m.pods[p]
    limit = m.settings[0]["max_server_load"]
    peer = m.classes[pod["pod_class"]]["traffic_peer"]
    served = False
    if peer == NOWHERE or limit == 0 or origin == target or m.every.size < 2:
        return False
    me = m.traffic_peers[peer]
    for link in m.links[me["first_link"] : me["end_link"]]:
        server = peer if link["serves"] else link["peer"]
        if link["routing"] >= PLAIN or (link["serves"] and served):
            continue
        served |= link["serves"]
        if m.traffic_peers[server]["replicas"] > limit:
            zones = m.zone_loads[_summary(m, server)]
            after = 0.0
            # A loop, so that `_peak` is compiled in once.
            for end in (target, origin):
                stays = end == pod["node"]
                leaves = NOWHERE if stays else whole(pod["node"])
                joins = NOWHERE if stays else end
                peak = _peak(m, server, zones, peer, leaves, joins)
                if end == origin and after > peak:
                    return True
                after = peak - 1e-9
                if after <= limit:
                    break
    return False
