"""What co-location gives, by how a Service routes."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NODE_LEVEL, NOWHERE, ZONE_LEVEL, Array, Arrays
from rescheduler.runtime.jit import inline, inner, kernel

# Columns of `local_shares` beyond the three levels: the share that stays on the node with the
# servers evenly loaded, and those for the node and the zone if the Service preferred them.
EVEN_SHARE, IF_PREFERRED, SHARES = 3, 4, 6


@inline
def gather(m: Arrays, traffic_peer: int, out: Array) -> int:
    """Writes the node of each placed replica to `out`, and returns how many there are."""
    members, found = m.traffic_peers[traffic_peer]["set"], 0
    for i in range(m.set_start[members], m.set_start[members + 1]):
        pod_class = m.classes[m.set_classes[i]]
        for q in range(pod_class["first_pod"], pod_class["end_pod"]):
            if m.pods[q]["node"] != NOWHERE:
                out[found] = m.pods[q]["node"]
                found += 1
    return found


@inline
def _add(counts: Array, domain: Array, nodes: Array, step: int) -> None:
    for n in nodes:
        counts[domain[n]] += step


@inner
def fill_savings(m: Arrays, c: int) -> None:
    """savings[0, level, d] = the network cost that a pod of shape s saves by coming to domain d.

    savings[1] is the same for a pod that is there already. No pod may be lifted.
    """
    traffic_peer, settings = m.classes[c]["traffic_peer"], m.settings[0]
    for level in range(3):
        for there in range(2):
            m.savings[there, level, : m.domain_count[level]] = 0.0
    if traffic_peer == NOWHERE:
        return
    me = m.traffic_peers[traffic_peer]
    siblings = m.replicas[0, : gather(m, traffic_peer, m.replicas[0])]
    step, theirs = 1.0 / me["replicas"], m.counts[3]
    for level in range(3):
        _add(m.counts[level], m.domain[level], siblings, 1)
    for i in range(me["first_link"], me["end_link"]):
        link = m.links[i]
        peers = m.replicas[1, : gather(m, link["peer"], m.replicas[1])]
        for level in range(3):
            domain, worth = m.domain[level], settings["byte_cost"][level] * link["rate"]
            if m.domain_count[level] == 1:
                continue
            _add(theirs, domain, peers, 1)
            for n in peers:
                d = domain[n]
                mine, y = m.counts[level, d], theirs[d] / m.traffic_peers[link["peer"]]["replicas"]
                theirs[d] = 0
                if link["routing"] <= level:
                    for there in range(2):
                        x = (mine - there) * step
                        m.savings[there, level, d] += worth * (min(x + step, y) - min(x, y))
                    continue
                # Piling up a plain Service's endpoints beside a client would keep more bytes
                # local, but only by undoing their spread. That earns nothing.
                piles = mine * settings["open_nodes"] >= me["replicas"] * m.domain_size[level, d]
                if not (link["serves"] and piles) or settings["gathering"]:
                    m.savings[0, level, d] += worth * step * y
                m.savings[1, level, d] += worth * step * y
    for level in range(3):
        _add(m.counts[level], m.domain[level], siblings, -1)


@inline
def credits(m: Arrays, origin: int, nodes: Array) -> None:
    """costs[CREDIT, nodes] = what a pod from `origin` saves there, from its shape's savings."""
    out, saved, zone, region = m.costs[a.CREDIT], m.savings, m.domain[1], m.domain[2]
    own_zone = zone[origin] if origin != NOWHERE else NOWHERE
    own_region = region[origin] if origin != NOWHERE else NOWHERE
    for n in nodes:
        z, r = np.uint32(zone[n]), np.uint32(region[n])
        out[n] = (
            saved[np.uint32(n == origin), 0, n]
            + saved[np.uint32(z == own_zone), 1, z]
            + saved[np.uint32(r == own_region), 2, r]
        )


@inline
def _peak_load(m: Arrays, server: int) -> float:
    """The traffic of the server's busiest replica, as a multiple of an even share."""
    me, zone = m.traffic_peers[server], m.domain[ZONE_LEVEL]
    servers = m.replicas[0, : gather(m, server, m.replicas[0])]
    for level in range(2):
        _add(m.counts[level], m.domain[level], servers, 1)
    total, anywhere = 0.0, 0.0
    for i in range(me["first_link"], me["end_link"]):
        link = m.links[i]
        if link["serves"]:
            total += link["rate"]
            clients = m.replicas[1, : gather(m, link["peer"], m.replicas[1])]
            # Those that have no node yet are taken to load all servers alike.
            count = max(m.traffic_peers[link["peer"]]["replicas"], clients.size, 1)
            each = link["rate"] / count
            anywhere += each * (count - clients.size)
            for n in clients:
                if link["routing"] == NODE_LEVEL and m.counts[0, n] > 0:
                    m.sums[0, n] += each / m.counts[0, n]
                elif link["routing"] <= ZONE_LEVEL and m.counts[1, zone[n]] > 0:
                    m.sums[1, zone[n]] += each / m.counts[1, zone[n]]
                else:
                    anywhere += each
    peak = 0.0
    for n in servers:
        peak = max(peak, m.sums[0, n] + m.sums[1, zone[n]])
    for n in servers:
        m.counts[0, n] = m.counts[1, zone[n]] = 0
        m.sums[0, n] = m.sums[1, zone[n]] = 0.0
    return (peak * servers.size + anywhere) / total if total > 0 else 0.0


@inner
def overloads(m: Arrays, p: int, target: int) -> bool:
    """Whether putting the lifted pod p on `target` pushes a server replica past the limit."""
    pod, limit = m.pods[p], m.settings[0]["max_server_load"]
    traffic_peer = m.classes[pod["pod_class"]]["traffic_peer"]
    if traffic_peer == NOWHERE or limit == 0:
        return False
    found, served = False, False
    for i in range(
        m.traffic_peers[traffic_peer]["first_link"], m.traffic_peers[traffic_peer]["end_link"]
    ):
        link = m.links[i]
        server = traffic_peer if link["serves"] else link["peer"]
        if found or link["routing"] == a.PLAIN or (link["serves"] and served):
            continue
        served |= link["serves"]
        if m.traffic_peers[server]["replicas"] > limit:
            # Past the limit after the move, and then also past what it was before.
            after, found = 0.0, True
            for turn in range(2):
                pod["node"] = pod["reserved_node"] if turn else target
                peak = _peak_load(m, server)
                after = after if turn else peak - 1e-9
                if after <= (peak if turn else limit):
                    found = False
                    break
    pod["node"] = NOWHERE
    return found


@inline
def _reached(routing: int, on_node: int, in_zone: int, servers: int) -> int:
    """How many endpoints share a client's traffic."""
    if routing == NODE_LEVEL and on_node > 0:
        return on_node
    return in_zone if routing <= ZONE_LEVEL and in_zone > 0 else servers


@kernel
def local_shares(m: Arrays, edges: Array, out: Array) -> None:
    """edges [E, 3] of (client, server, routing) -> out [E, SHARES].

    The shares of an edge's bytes that kube-proxy keeps within the node, the zone and the region.
    """
    for e in range(edges.shape[0]):
        routing = edges[e, 2]
        clients = m.replicas[0, : gather(m, edges[e, 0], m.replicas[0])]
        servers = m.replicas[1, : gather(m, edges[e, 1], m.replicas[1])]
        out[e, :] = 0.0
        if clients.size == 0 or servers.size == 0:
            continue
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, 1)
        _add(m.counts[3], m.domain[NODE_LEVEL], clients, 1)
        for n in clients:
            on_node, in_zone = m.counts[0, n], m.counts[1, m.domain[ZONE_LEVEL, n]]
            reached = _reached(routing, on_node, in_zone, servers.size)
            for level in range(3):
                near = m.counts[level, m.domain[level, n]]
                out[e, level] += min(near / reached, 1.0) / clients.size
            if routing == NODE_LEVEL:
                out[e, EVEN_SHARE] += min(1 / clients.size, on_node / servers.size / m.counts[3, n])
            else:
                out[e, EVEN_SHARE] += on_node / servers.size / clients.size
            out[e, IF_PREFERRED + NODE_LEVEL] += (on_node > 0) / clients.size
            out[e, IF_PREFERRED + ZONE_LEVEL] += (in_zone > 0) / clients.size
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, -1)
        _add(m.counts[3], m.domain[NODE_LEVEL], clients, -1)
