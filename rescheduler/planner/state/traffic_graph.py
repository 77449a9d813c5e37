"""Turns measured flows into a graph between workloads, so that history outlives a pod."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from rescheduler.cluster.data_planes import DataPlane
from rescheduler.cluster.records.network import Service
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays
from rescheduler.planner.kernels.routing import OUTSIDE
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.routes import Routes
from rescheduler.planner.state.traffic_ends import Named, Outside, TrafficEnds
from rescheduler.planner.state.workloads import Workload


class TrafficGraph:
    """The traffic between peers, as edges from a client to a server with their rates.

    A traffic peer is a workload, or a pod with a name of its own. Its first class is its `head`.
    """

    def __init__(self, index: ClusterIndex) -> None:
        self._index, pods = index, index.placements
        traffic, count = index.snapshot.traffic, len(index.classes)
        self.services = index.labels.selecting(index.snapshot.services)
        self.routes, flows = Routes(index, self.services), index.flows
        self._ends = ends = TrafficEnds(index, flows)
        source, destination, known, outside = (
            flows.source,
            flows.destination,
            ends.known,
            ends.outside,
        )
        called = destination if traffic.client_first else np.append(source, destination)
        self._is_called = np.bincount(called, minlength=known.size) > 0
        lost = np.where(known[source], destination, source)
        self.unknown = [flows.ends[e] for e in lost[~known[lost]]]

        self._split = {workload for workload, _ in ends.members.values()}
        head_of = self._heads()
        counted = (pods["node"] != NOWHERE) | (pods["reserved_node"] == NOWHERE)
        counted[self._index.pending] = False
        replicas = np.bincount(head_of[pods["pod_class"][counted]], minlength=count)
        served = np.zeros(count, bool)
        served[head_of[np.array([bool(each) for each in self.services], bool)]] = True

        # Each flow is shared out among the pairs of peers behind its ends, by their replicas.
        heads, share, first, size = self._behind(replicas)
        measured = flows.rates
        steady = np.array(traffic.steady, float) if traffic.steady else measured
        flow, place = a.expand(size[source] * size[destination] * (measured > 0))
        one = first[source[flow]] + place // size[destination[flow]]
        other = first[destination[flow]] + place % size[destination[flow]]
        client, server, part = heads[one], heads[other], share[one] * share[other]
        if not traffic.client_first:
            # Where packets are counted, the end that has a Service is the server.
            reply = served[client] & ~served[server]
            client, server = np.where(reply, server, client), np.where(reply, client, server)
        pair, rates = client * count + server, measured[flow] * part
        # Sorted, because the order of a sum can decide between two nodes that tie.
        order = np.argsort(pair)
        if (np.diff(pair[order]) == 0).any():
            order = np.lexsort((rates, pair))
        pairs, edge = np.unique(pair[order], return_inverse=True)
        here, there = ends.zones[source[flow]], ends.zones[destination[flow]]
        located = rates * ((here != NOWHERE) & (there != NOWHERE))
        columns = (rates, steady[flow] * part, located, located * (here != there))
        sums = np.array([np.bincount(edge, each[order]) for each in columns], float)

        # An edge to an end outside the cluster joins the end inside to itself.
        far: dict[tuple[int, Outside], Array] = defaultdict(lambda: np.zeros(len(columns)))
        for inner, outer in ((source, destination), (destination, source)):
            for f in np.flatnonzero(np.isin(outer, list(outside)) & (measured > 0)).tolist():
                for i in range(first[inner[f]], first[inner[f]] + size[inner[f]]):
                    far[heads[i], outside[outer[f]]][:2] += share[i] * np.array(
                        [measured[f], steady[f]]
                    )
        leaving = sorted(far)
        # By row, the far end of each such edge.
        self.outside = {e: end for e, (_, end) in enumerate(leaving, pairs.size)}
        pairs = np.append(pairs, np.array([head * (count + 1) for head, _ in leaving], int))
        # [E] bytes per second: as measured, smoothed, of the rows that name the pods at both ends,
        # and of those of them whose pods are in different zones.
        sums = np.column_stack([sums, *(far[each] for each in leaving)])
        self.rates, self.steady_rates, self.located_rates, self.crossed_rates = sums

        self._head, traffic_peers = np.unique(np.divmod(pairs, max(count, 1)), return_inverse=True)
        client, server = traffic_peers.reshape(2, -1)
        traffic_peer = np.full(count, NOWHERE, np.int32)
        traffic_peer[self._head] = np.arange(self._head.size)
        # [C] each class's traffic peer, and [peers] each peer's workload.
        self.peer_of, self.workload_of = traffic_peer[head_of], index.workload_of[self._head]
        self._replicas, self._members = replicas[self._head], self.workload_of.copy()
        routed = served[self._head]
        for workload in sorted(self._split, key=index.number.__getitem__):
            members: dict[int, list[int]] = {}
            for c in index.classes_of(workload):
                members.setdefault(self.peer_of[c], []).append(c)
            members.pop(NOWHERE, None)
            for t, classes in members.items():
                self._members[t], routed[t] = index.sets.of(classes), False
        # [E, 3] of client, server and routing.
        self.edges = np.stack([client, server, np.full(client.size, a.PLAIN)], 1).astype(np.int32)
        self._route(np.flatnonzero(routed[server]))

    def _route(self, rows: Array) -> None:
        """Sets the routing of these edges, which end at a Service, and of those to outside."""
        if rows.size:
            levels = self.routes.levels(self.peer_of, self._head.size)
            planes = self.routes.planes[self._head[self.edges[rows, 0]]]
            self.edges[rows, 2] = levels[self.edges[rows, 1], planes]
        zones = self._index.nodes.zones
        for e, end in self.outside.items():
            self.edges[e, 2] = OUTSIDE + (zones.index(end.zone) if end.zone in zones else NOWHERE)

    def data_plane(self, traffic_peer: int) -> DataPlane:
        """Returns the data plane through which a traffic peer calls Services."""
        return self.routes.data_plane(self._head[traffic_peer])

    def called_by_pod(self, traffic_peer: int) -> bool:
        """Returns whether clients choose among a peer's pods themselves, as far as the rows show.

        That is so if its pods have names of their own, or if the rows name only some of them.
        """
        w = self.workload_of[traffic_peer]
        workload, naming = self._index.workloads[w], self._ends.end[self._ends.workload == w]
        ends = [self._index.flows.ends[e] for e in naming[self._is_called[naming]].tolist()]
        whole = any(end.kind == "service" or end.name == workload.name for end in ends)
        return workload in self._split or (not whole and len(ends) < self._replicas[traffic_peer])

    @contextmanager
    def rerouted(self, arrays: Arrays, rows: Array, level: int) -> Iterator[None]:
        """Routes some edges between two peers within a level, here and in `arrays`, for a while."""
        ends = arrays.traffic_peers[np.unique(self.edges[rows, :2])]
        links = np.concatenate([np.arange(each["first_link"], each["end_link"]) for each in ends])
        links, before = links[np.isin(self._edge_of_link[links], rows)], self.edges[rows, 2]
        self.edges[rows, 2] = arrays.links["routing"][links] = level
        try:
            yield
        finally:
            self.edges[rows, 2] = before
            arrays.links["routing"][links] = self.edges[self._edge_of_link[links], 2]

    def classes_of(self, traffic_peer: int) -> Sequence[int]:
        """Returns the pod classes that make up a traffic peer."""
        return self._index.sets.members(self._members[traffic_peer])

    def serving(self, traffic_peer: int) -> list[Service]:
        """Returns the Services that select a traffic peer's pods."""
        classes = self.classes_of(traffic_peer)
        if len(classes) == 1:
            return list(self.services[classes[0]])
        return list({each.name: each for c in classes for each in self.services[c]}.values())

    def edges_of(self, *workloads: Workload) -> Array:
        """Returns the rows of the edges that have an end in any of these workloads."""
        numbers = [self._index.number[each] for each in workloads]
        peers = np.flatnonzero(np.isin(self.workload_of, numbers)).tolist()
        return np.union1d(self.edges_from(*peers), self.edges_into(*peers))

    def edges_from(self, *traffic_peers: int) -> Array:
        """Returns the rows of the edges that these traffic peers are the client of."""
        return self._edges_at(0, traffic_peers)

    def edges_into(self, *traffic_peers: int) -> Array:
        """Returns the rows of the edges that these traffic peers are the server of."""
        return self._edges_at(1, traffic_peers)

    def _edges_at(self, side: int, traffic_peers: Sequence[int]) -> Array:
        order, starts = self._by_end[side]
        return np.concatenate(
            [order[:0], *(order[starts[t] : starts[t + 1]] for t in traffic_peers)]
        )

    @cached_property
    def _by_end(self) -> list[tuple[Array, Array]]:
        """For clients and for servers: the edges in their order, and where each peer's start."""
        return [
            (np.argsort(peers, kind="stable"), a.run_starts(peers, self._head.size))
            for peers in self.edges.T[:2]
        ]

    def local_clients(self) -> dict[int, str]:
        """Maps each peer that calls a Service with `internalTrafficPolicy: Local` to its name."""
        local = {
            int(self.peer_of[c]): service.name
            for c, services in enumerate(self.services)
            for service in services
            if service.node_local
        }
        calls = self.edges[np.isin(self.edges[:, 1], list(local)) & (self.edges[:, 2] <= a.PLAIN)]
        return {client: local[server] for client, server, _ in calls.tolist()}

    def _heads(self) -> Array:
        """Returns [C]: the head of the traffic peer that each class would be part of."""
        index = self._index
        heads = np.array(index.first_class, int)[index.workload_of]
        self._pod_heads: dict[Named, int] = {}
        for workload in self._split:
            for c in index.classes_of(workload):
                for pod in index.classes[c].pods:
                    heads[c] = self._pod_heads.setdefault((workload, pod.name), c)
        return heads

    def _behind(self, replicas: Array) -> tuple[Array, Array, Array, Array]:
        """Returns the heads behind all ends, their shares, and each end's start and count."""
        ends, first_class = self._ends, np.array(self._index.first_class)
        start, count = first_class[ends.workload], np.diff(first_class)[ends.workload]
        for i, member in ends.members.items():
            start[i] = self._pod_heads.get(member, NOWHERE)
            count[i] = start[i] != NOWHERE
        pair, place = a.expand(count)
        head, end = start[pair] + place, ends.end[pair]
        # Only a head has replicas.
        head, end = head[replicas[head] > 0], end[replicas[head] > 0]
        size = np.bincount(end, minlength=ends.known.size)
        share = replicas[head] / np.bincount(end, replicas[head])[end]
        return head, share, np.cumsum(size) - size, size

    def arrays(self, short_lived: Array) -> tuple[Array, Array]:
        """Returns the traffic peers and their links, for the kernels.

        Traffic among one workload's own replicas has no link, and that to outside has only one.
        That of the `short_lived` classes [C] counts for nothing.
        """
        client, server, routing = self.edges.T
        calls = np.flatnonzero((client != server) | (routing > a.PLAIN))
        answers = np.flatnonzero(client != server)
        owner, edge = np.append(client[calls], server[answers]), np.append(calls, answers)
        links = np.zeros(owner.size, a.LINK)
        links["peer"] = np.append(server[calls], client[answers])
        passing = short_lived[self._head]
        rates = self.steady_rates * ~(passing[client] | passing[server])
        links["routing"], links["rate"] = routing[edge], rates[edge]
        links["serves"][calls.size :] = True
        traffic_peers = np.zeros(self._head.size, a.TRAFFIC_PEER)
        traffic_peers["set"], traffic_peers["replicas"] = self._members, self._replicas
        degree = np.bincount(owner, minlength=traffic_peers.size)
        traffic_peers["end_link"] = np.cumsum(degree)
        traffic_peers["first_link"] = traffic_peers["end_link"] - degree
        order = np.argsort(owner, kind="stable")
        self._edge_of_link = edge[order]
        return traffic_peers, links.take(order)
