"""What co-location gives, by how a Service routes.

Between kernels nothing is assumed of the scratch arrays, so each one clears what it uses.
"""

from rescheduler.jit import inner, kernel
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import NODE_LEVEL, NOWHERE, ZONE_LEVEL, Array, Arrays


@inner
def _gather(m: Arrays, talker: int, out: Array) -> int:
    """Writes the node of each placed replica to out [P] and returns how many there are."""
    members, found = m.talkers[talker]["set"], 0
    for i in range(m.set_start[members], m.set_start[members + 1]):
        shape = m.shapes[m.set_shapes[i]]
        for q in range(shape["first_pod"], shape["end_pod"]):
            if m.pods[q]["node"] != NOWHERE:
                out[found] = m.pods[q]["node"]
                found += 1
    return found


@inner
def _add(counts: Array, domain: Array, nodes: Array, step: int) -> None:
    for n in nodes:
        counts[domain[n]] += step


@inner
def credits(m: Arrays, p: int) -> None:
    """costs[CREDIT, n] = the network cost that the lifted pod p saves by being on node n."""
    out, talker = m.costs[a.CREDIT], m.shapes[m.pods[p]["shape"]]["talker"]
    out[:] = 0.0
    if talker == NOWHERE:
        return
    me, origin, settings = m.talkers[talker], m.pods[p]["shadow"], m.settings[0]
    siblings = m.replicas[0, : _gather(m, talker, m.replicas[0])]
    step = 1.0 / me["replicas"]
    for level in range(3):
        domain, domains, toll = m.domain[level], m.domain_count[level], settings["toll"][level]
        if toll == 0 or domains == 1:
            continue
        mine, theirs, saved = m.counts[0, :domains], m.counts[1, :domains], m.sums[0, :domains]
        mine[:] = 0
        theirs[:] = 0
        saved[:] = 0.0
        _add(mine, domain, siblings, 1)
        own = domain[origin] if origin != NOWHERE else NOWHERE
        for i in range(me["first_link"], me["end_link"]):
            link = m.links[i]
            peers = m.replicas[1, : _gather(m, link["peer"], m.replicas[1])]
            _add(theirs, domain, peers, 1)
            for n in peers:
                d = domain[n]
                x, y = mine[d] * step, theirs[d] / m.talkers[link["peer"]]["replicas"]
                theirs[d] = 0
                if link["routing"] <= level:
                    saved[d] += toll * link["rate"] * (min(x + step, y) - min(x, y))
                    continue
                # Piling up a plain Service's endpoints beside a client would keep more bytes
                # local, but only by undoing their spread. That earns nothing.
                even = me["replicas"] * m.domain_size[level, d]
                piles = mine[d] * settings["open_nodes"] >= even
                if not (link["serves"] and piles and d != own) or settings["gathering"]:
                    saved[d] += toll * link["rate"] * step * y
        for n in range(out.size):
            out[n] += saved[domain[n]]


@inner
def _peak_load(m: Arrays, server: int) -> float:
    """The traffic of the server's busiest replica, as a multiple of an even share."""
    me, zone = m.talkers[server], m.domain[ZONE_LEVEL]
    servers = m.replicas[0, : _gather(m, server, m.replicas[0])]
    for level in range(2):
        m.counts[level, : m.domain_count[level]] = 0
        m.sums[level, : m.domain_count[level]] = 0.0
        _add(m.counts[level], m.domain[level], servers, 1)
    total, anywhere = 0.0, 0.0
    for i in range(me["first_link"], me["end_link"]):
        link = m.links[i]
        if link["serves"]:
            total += link["rate"]
            clients = m.replicas[1, : _gather(m, link["peer"], m.replicas[1])]
            for n in clients:
                if link["routing"] == NODE_LEVEL and m.counts[0, n] > 0:
                    m.sums[0, n] += link["rate"] / clients.size / m.counts[0, n]
                elif link["routing"] <= ZONE_LEVEL and m.counts[1, zone[n]] > 0:
                    m.sums[1, zone[n]] += link["rate"] / clients.size / m.counts[1, zone[n]]
                else:
                    anywhere += link["rate"] / clients.size
    peak = 0.0
    for n in servers:
        peak = max(peak, m.sums[0, n] + m.sums[1, zone[n]])
    return (peak * servers.size + anywhere) / total if total > 0 else 0.0


@inner
def overloads(m: Arrays, p: int, target: int) -> bool:
    """Whether putting the lifted pod p on `target` pushes a server replica past the limit."""
    pod, limit = m.pods[p], m.settings[0]["max_server_load"]
    talker = m.shapes[pod["shape"]]["talker"]
    if talker == NOWHERE or limit == 0:
        return False
    found = False
    for i in range(m.talkers[talker]["first_link"], m.talkers[talker]["end_link"]):
        link = m.links[i]
        server = talker if link["serves"] else link["peer"]
        if not found and link["routing"] != a.PLAIN and m.talkers[server]["replicas"] > limit:
            pod["node"] = target
            after = _peak_load(m, server) - 1e-9
            if after > limit:
                pod["node"] = pod["shadow"]
                found = after > _peak_load(m, server)
    pod["node"] = NOWHERE
    return found


@kernel
def local_shares(m: Arrays, edges: Array, out: Array) -> None:
    """edges [E, 3] of (client, server, routing) -> out [E, 4].

    The shares of an edge's bytes that kube-proxy keeps within the node, the zone and the region,
    and then the share that stays on the node with the servers evenly loaded.
    """
    m.counts[:] = 0
    for e in range(edges.shape[0]):
        routing = edges[e, 2]
        clients = m.replicas[0, : _gather(m, edges[e, 0], m.replicas[0])]
        servers = m.replicas[1, : _gather(m, edges[e, 1], m.replicas[1])]
        out[e, :] = 0.0
        if clients.size == 0 or servers.size == 0:
            continue
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, 1)
        _add(m.counts[3], m.domain[NODE_LEVEL], clients, 1)
        for n in clients:
            on_node, in_zone = m.counts[0, n], m.counts[1, m.domain[ZONE_LEVEL, n]]
            if routing == NODE_LEVEL and on_node > 0:
                reached = on_node
            else:
                reached = in_zone if routing <= ZONE_LEVEL and in_zone > 0 else servers.size
            for level in range(3):
                near = m.counts[level, m.domain[level, n]]
                out[e, level] += min(near / reached, 1.0) / clients.size
            if routing == NODE_LEVEL:
                out[e, 3] += min(1 / clients.size, on_node / servers.size / m.counts[3, n])
            else:
                out[e, 3] += on_node / servers.size / clients.size
        for level in range(3):
            _add(m.counts[level], m.domain[level], servers, -1)
        _add(m.counts[3], m.domain[NODE_LEVEL], clients, -1)
