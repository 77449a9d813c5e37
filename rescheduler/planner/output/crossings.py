"""Breaks down the traffic that crosses nodes and zones, before and after a plan's moves.

`Totals` has only the sums. This detail is for a report, and no cycle computes it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rescheduler.cluster import well_known
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.telemetry import End
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.kernels.arrays import NODE_LEVEL, NOWHERE, PLAIN, ZONE_LEVEL
from rescheduler.planner.kernels.routing import OUTSIDE, serving_level
from rescheduler.planner.output.result import PlannedMove
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.traffic_graph import TrafficGraph

# A client and its server, or the zones of the two.
Pair = tuple[str, str]


class Crossings(NamedTuple):
    """Traffic by pair of workloads and of zones, in bytes per second as it is routed."""

    # By pair of workloads, each as namespace/name.
    total: dict[Pair, float]
    across_nodes: dict[Pair, float]
    across_zones: dict[Pair, float]
    # By pair of zones, with what stays inside one.
    by_zone: dict[Pair, float]


class _Replicas(NamedTuple):
    total: int
    on_node: Counter[str]
    in_zone: Counter[str]


def zone_names(nodes: Iterable[Node]) -> dict[str, str]:
    """Maps each node to its zone, with the region where two regions have a zone of that name."""
    places = {n.name: (n.topology(well_known.REGION), n.topology(well_known.ZONE)) for n in nodes}
    regions = Counter(zone for _, zone in set(places.values()))
    return {
        name: f"{region}/{zone}".strip("/") if regions[zone] > 1 else zone
        for name, (region, zone) in places.items()
    }


def crossings(snapshot: Snapshot, moves: Iterable[PlannedMove]) -> tuple[Crossings, Crossings]:
    """Returns the traffic that crosses nodes and zones before the moves, and after them."""
    if not snapshot.traffic.flows:
        return Crossings({}, {}, {}, {}), Crossings({}, {}, {}, {})
    index = ClusterIndex(snapshot)
    graph = TrafficGraph(index)
    zones, placements = zone_names(snapshot.nodes.values()), index.placements["node"].tolist()
    workloads = (index.workloads[w] for w in graph.workload_of)
    names = [f"{workload.namespace}/{workload.name}" for workload in workloads]

    def placed(moved: Mapping[str, str]) -> Iterator[_Replicas]:
        for traffic_peer in range(graph.workload_of.size):
            nodes = [
                moved.get(index.pod(p).key, index.nodes.names[placements[p]])
                for c in graph.classes_of(traffic_peer)
                for p in range(index.first_pod[c], index.first_pod[c + 1])
                if placements[p] != NOWHERE
            ]
            yield _Replicas(len(nodes), Counter(nodes), Counter(zones[node] for node in nodes))

    targets = {move.pod: move.target for move in moves}
    # An end outside the cluster is like one replica that is on no node.
    outside = {}
    for e, end in graph.outside.items():
        n = graph.edges[e, 2] - OUTSIDE
        zone = end.zone if n == NOWHERE else zones[index.nodes.names[n]]
        outside[e] = end.name, _Replicas(1, Counter(), Counter([zone]))
    before, after = (
        _routed(graph, list(zip(names, placed(each), strict=True)), outside, zones)
        for each in ({}, targets)
    )
    return before, after


def _routed(
    graph: TrafficGraph,
    traffic_peers: list[tuple[str, _Replicas]],
    outside: Mapping[int, tuple[str, _Replicas]],
    zones: Mapping[str, str],
) -> Crossings:
    found = Crossings(*(defaultdict(float) for _ in Crossings._fields))
    for e, (client, server, routing) in enumerate(graph.edges.tolist()):
        caller, clients = traffic_peers[client]
        called, servers = outside.get(e, traffic_peers[server])
        pair, rate, in_zone = (caller, called), float(graph.rates[e]), 0.0
        for (one, other), share in _zone_shares(clients, servers, routing):
            found.by_zone[one, other] += rate * share
            in_zone += share if one == other else 0.0
        found.total[pair] += rate
        found.across_zones[pair] += rate * max(1 - in_zone, 0.0)
        found.across_nodes[pair] += rate * max(1 - _on_node(clients, servers, routing, zones), 0.0)
    return found


def _zone_shares(
    clients: _Replicas, servers: _Replicas, routing: int
) -> Iterator[tuple[Pair, float]]:
    for zone, count in clients.in_zone.items():
        if serving_level(routing, 0, servers.in_zone[zone]) == ZONE_LEVEL:
            yield (zone, zone), count / clients.total
        else:
            for other, there in servers.in_zone.items():
                yield (zone, other), count / clients.total * there / servers.total


def _on_node(
    clients: _Replicas, servers: _Replicas, routing: int, zones: Mapping[str, str]
) -> float:
    share = 0.0
    # Sorted, so that the same plan gives the same page to the last digit.
    for node in sorted(clients.on_node.keys() & servers.on_node.keys()):
        near, in_zone = servers.on_node[node], servers.in_zone[zones[node]]
        reached = {NODE_LEVEL: near, ZONE_LEVEL: in_zone, PLAIN: servers.total}
        level = serving_level(routing, near, in_zone)
        share += clients.on_node[node] / clients.total * near / reached[level]
    return share


def unknown_ends(snapshot: Snapshot) -> set[End]:
    """Finds the ends of measured flows that name no pod, workload or Service of the snapshot."""
    return set(TrafficGraph(ClusterIndex(snapshot)).unknown)
