"""What co-location saves, and how much traffic stays local."""

from typing import Any

import numpy as np

from rescheduler.planner.kernels.arrays import (
    NODE_LEVEL,
    NOWHERE,
    PLAIN,
    ZONE_LEVEL,
    Array,
    Arrays,
    unsigned,
    whole,
)
from rescheduler.planner.kernels.counters import cell_of, span
from rescheduler.planner.kernels.routing import OUTSIDE, credited, overload, serving_level
from rescheduler.runtime.jit import inner, kernel

# Columns of `local_shares` beyond the three levels: the share that stays on the node with the
# servers evenly loaded; those for the node and the zone if the Service preferred them; and the
# weighed cost, for each byte a second, that the best placement of both ends could still save.
EVEN_SHARE = 3
IF_PREFERRED = 4
POTENTIAL = 6
SHARES = 7
# Columns of an edge. The first two are also the rows of `replicas` that hold each end's nodes.
_CLIENT, _SERVER, _ROUTING = range(3)
# The row of `counts` for clients. The rows before it count the servers at each level.
_CLIENT_COUNTS = 3


@inner
def _near_outside(m: Arrays, routing: int, level: int, d: int) -> bool:
    """Returns whether an end outside the cluster is in domain `d`. It is on no node."""
    n = routing - OUTSIDE
    return bool(level != NODE_LEVEL and n != NOWHERE and m.domain[level, unsigned(n)] == d)


@inner
def _outside_saving(m: Arrays, me: Any, link: Any, level: int, d: int) -> float:
    """Returns what a pod of a peer saves in domain `d` on a link to an end outside the cluster."""
    share = _near_outside(m, whole(link["routing"]), level, d) / me["replicas"]
    return float(share * link["rate"] * m.settings[0]["byte_cost"][level])


@inner
def _in_zone(m: Arrays, peer: int, d: int) -> int:
    counter = m.traffic_peers[unsigned(peer)]["counters"][ZONE_LEVEL]
    return whole(cell_of(m, m.counters[unsigned(counter)], d)["live"])


@inner
def _overload_fall(m: Arrays, server: int, d: int, mover: int, there: int) -> float:
    """Returns how far one more pod of `mover` in zone `d` lowers a server's `overload` there.

    With `there`, that pod is in the counts already.
    """
    me = m.traffic_peers[unsigned(server)]
    limit = m.settings[0]["max_server_load"]
    joins = whole(mover == server)
    servers = _in_zone(m, server, d) - joins * there
    if servers + joins == 0 or servers * limit >= me["replicas"]:
        return 0.0
    asked = 0.0
    brought = 0.0
    room = 0.0
    for i in range(me["first_link"], me["end_link"]):
        link = m.links[unsigned(i)]
        if link["serves"]:
            room += link["rate"] * (limit - (link["routing"] != ZONE_LEVEL)) / me["replicas"]
            if link["routing"] == ZONE_LEVEL:
                each = link["rate"] / m.traffic_peers[unsigned(link["peer"])]["replicas"]
                asked += each * _in_zone(m, whole(link["peer"]), d)
                brought += each * (link["peer"] == mover)
    asked -= brought * there
    before = overload(asked, room * servers) * (servers > 0)
    return float(before - overload(asked + brought, room * (servers + joins)))


@inner
def _relief(m: Arrays, peer: int, d: int, there: int) -> float:
    """Returns what one more pod of a peer in zone `d` saves in zone-routed servers' overload."""
    me = m.traffic_peers[peer]
    fall = 0.0
    served = False
    for i in range(me["first_link"], me["end_link"]):
        link = m.links[unsigned(i)]
        if link["routing"] == ZONE_LEVEL and not (link["serves"] and served):
            served |= link["serves"]
            server = peer if link["serves"] else whole(link["peer"])
            fall += _overload_fall(m, server, d, peer, there)
    return float(fall * m.settings[0]["byte_cost"][ZONE_LEVEL])


@inner
def _saving(m: Arrays, me: Any, link: Any, level: int, d: int, mine: int, theirs: int) -> float:
    """Returns what one more pod of a peer saves on one link, in a domain with so many of each."""
    routing = whole(link["routing"])
    ceiling = m.ceiling[level, unsigned(d)]
    own = whole(me["replicas"])
    other = whole(m.traffic_peers[unsigned(link["peer"])]["replicas"])
    if link["serves"]:
        share = credited(routing, level, theirs / other, mine + 1, own, ceiling)
        share -= credited(routing, level, theirs / other, mine, own, ceiling)
    else:
        share = credited(routing, level, (mine + 1) / own, theirs, other, ceiling)
        share -= credited(routing, level, mine / own, theirs, other, ceiling)
    return float(share * link["rate"] * m.settings[0]["byte_cost"][level])


@inner
def traffic_gain(m: Arrays, c: int, origin: int, target: int) -> float:
    """Returns the network cost that a pod of class `c` saves by going from one node to another."""
    peer = m.classes[c]["traffic_peer"]
    gain = 0.0
    if peer == NOWHERE:
        return gain
    me = m.traffic_peers[peer]
    for level in range(3):
        if m.domain[level, origin] == m.domain[level, target]:
            break
        for there in range(2):
            d = whole(m.domain[level, origin if there else target])
            sign = -1 if there else 1
            mine = cell_of(m, m.counters[me["counters"][level]], d)["live"] - there
            zoned = False
            for i in range(me["first_link"], me["end_link"]):
                link = m.links[unsigned(i)]
                counter = m.traffic_peers[unsigned(link["peer"])]["counters"][level]
                theirs = whole(cell_of(m, m.counters[unsigned(counter)], d)["live"])
                if link["routing"] > PLAIN:
                    gain += sign * _outside_saving(m, me, link, level, d)
                elif theirs:
                    gain += sign * _saving(m, me, link, level, d, mine, theirs)
                zoned |= link["routing"] == ZONE_LEVEL
            if zoned and level == ZONE_LEVEL and m.settings[0]["max_server_load"] > 0:
                gain += sign * _relief(m, whole(peer), d, whole(there))
    return gain


@inner
def fill_savings(m: Arrays, c: int) -> None:
    """Sets savings[0, level, d] to the network cost that a pod of class `c` saves in domain d.

    savings[1] is the same for a pod that is there already.
    """
    for level in range(3):
        for there in range(2):
            m.savings[there, level, : m.domain_count[level]] = 0.0
    if m.classes[c]["traffic_peer"] == NOWHERE:
        return
    peer = whole(m.classes[c]["traffic_peer"])
    me = m.traffic_peers[peer]
    zoned = False
    for level in range(3):
        if me["counters"][level] == NOWHERE:
            continue
        for i in range(me["first_link"], me["end_link"]):
            link = m.links[i]
            zoned |= level == ZONE_LEVEL and link["routing"] == ZONE_LEVEL
            if link["routing"] > PLAIN:
                d = whole(m.domain[level, max(link["routing"] - OUTSIDE, 0)])
                for there in range(2):
                    m.savings[there, level, d] += _outside_saving(m, me, link, level, d)
                continue
            counter = m.traffic_peers[link["peer"]]["counters"][level]
            for cell in m.cells[span(m.counters[counter])]:
                d = whole(cell["domain"])
                theirs = whole(cell["live"])
                if theirs:
                    mine = cell_of(m, m.counters[me["counters"][level]], d)["live"]
                    for there in range(2 if mine else 1):
                        saving = _saving(m, me, link, level, d, mine - there, theirs)
                        m.savings[there, level, d] += saving
    if zoned and m.settings[0]["max_server_load"] > 0:
        for d in range(m.domain_count[ZONE_LEVEL]):
            for there in range(2 if _in_zone(m, peer, whole(d)) else 1):
                m.savings[there, ZONE_LEVEL, d] += _relief(m, peer, whole(d), whole(there))


@inner
def credit(m: Arrays, origin: int, n: int) -> float:
    """Returns what a pod from `origin` saves on node `n`, from its class's savings."""
    saved = m.savings[unsigned(n == origin), 0, unsigned(n)]
    for level in range(1, 3):
        d = m.domain[level, unsigned(n)]
        there = origin != NOWHERE and d == m.domain[level, unsigned(origin)]
        saved += m.savings[unsigned(there), level, unsigned(d)]
    return float(saved)


@inner
def _gather(m: Arrays, peer: int, out: Array) -> int:
    """Writes the node of each of a peer's placed replicas to `out`, and returns their count."""
    members = m.traffic_peers[peer]["set"]
    found = 0
    for i in range(m.set_start[members], m.set_start[members + 1]):
        pod_class = m.classes[m.set_classes[i]]
        for q in range(pod_class["first_pod"], pod_class["end_pod"]):
            if m.pods[q]["node"] != NOWHERE:
                out[found] = m.pods[q]["node"]
                found += 1
    return found


@inner
def _add(counts: Array, domain: Array, nodes: Array, step: int) -> None:
    for n in nodes:
        counts[domain[n]] += step


@inner
def _even_shares(m: Arrays, routing: int, clients: Array, replicas: int, out: Array) -> None:
    """Sets out[EVEN_SHARE] and out[POTENTIAL] for an edge whose servers are in `counts`."""
    for level in range(3):
        domain = m.domain[level]
        kept = 0.0
        best = 0.0
        _add(m.counts[_CLIENT_COUNTS], domain, clients, 1)
        for n in clients:
            d = domain[n]
            share = m.counts[_CLIENT_COUNTS, d] / clients.size
            servers = whole(m.counts[level, d])
            m.counts[_CLIENT_COUNTS, d] = 0
            kept += credited(routing, level, share, servers, replicas, m.ceiling[level, d])
            best = max(best, credited(routing, level, 1.0, replicas, replicas, m.ceiling[level, d]))
            if level == NODE_LEVEL:
                out[EVEN_SHARE] += credited(routing, level, share, servers, replicas, 1.0)
        out[POTENTIAL] += max(best - kept, 0.0) * m.settings[0]["byte_cost"][level]


@kernel
def local_shares(m: Arrays, edges: Array, out: Array) -> None:
    """Sets out [E, SHARES] for edges [E, 3] of (client, server, routing).

    The first three are the shares of an edge's bytes that routing keeps within the node, the
    zone and the region.
    """
    for e in range(edges.shape[0]):
        routing = whole(edges[e, _ROUTING])
        clients = m.replicas[_CLIENT, : _gather(m, edges[e, _CLIENT], m.replicas[_CLIENT])]
        servers = m.replicas[_SERVER, : _gather(m, edges[e, _SERVER], m.replicas[_SERVER])]
        out[e, :] = 0.0
        if clients.size == 0 or servers.size == 0:
            continue
        if routing > PLAIN:
            for n in clients:
                for level in range(3):
                    near_it = _near_outside(m, routing, level, whole(m.domain[level, n]))
                    out[e, level] += near_it / clients.size
            continue
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, 1)
        for n in clients:
            on_node = m.counts[NODE_LEVEL, n]
            in_zone = m.counts[ZONE_LEVEL, m.domain[ZONE_LEVEL, n]]
            within = serving_level(routing, on_node, in_zone)
            reached = servers.size if within == PLAIN else m.counts[within, m.domain[within, n]]
            for level in range(3):
                near = m.counts[level, m.domain[level, n]]
                out[e, level] += np.minimum(near / reached, 1.0) / clients.size
            for level in range(2):
                stays = serving_level(level, on_node, in_zone) == level
                out[e, IF_PREFERRED + level] += stays / clients.size
        _even_shares(m, routing, clients, servers.size, out[e])
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, -1)
