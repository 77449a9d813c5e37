"""From measured flows to who talks to whom: history belongs to the workload, not the pod."""

from collections.abc import Sequence

import numpy as np

from rescheduler.cluster.network import Service
from rescheduler.cluster.telemetry import End, Flow
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.index import Census
from rescheduler.planner.state.pod_names import Lineage
from rescheduler.planner.state.workloads import Workload, workload_key

_LEVEL = {"node": a.NODE_LEVEL, "zone": a.ZONE_LEVEL, "plain": a.PLAIN}
# A workload, and the name of its pod where that is a StatefulSet's, which keeps its own history.
_Named = tuple[Workload, str]


def _with_pod(workload: Workload, pod: str) -> _Named:
    return workload, pod if workload.kind == "StatefulSet" else ""


def _level(services: Sequence[Service]) -> int:
    """We cannot tell which of several Services a flow took, so the least local one counts."""
    level = NOWHERE
    for service in services:
        level = max(level, a.NODE_LEVEL if service.node_local else _LEVEL[service.routing])
    return level


def _spread_out(counts: Array) -> tuple[Array, Array]:
    """For [2, 0, 3], the owners [0, 0, 2, 2, 2] and the places [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(counts.size), counts)
    return owners, np.arange(owners.size) - (np.cumsum(counts) - counts)[owners]


def _numbered(flows: Sequence[Flow]) -> tuple[list[End], Array, Array]:
    """The distinct ends, and each flow's source and destination among them."""
    ends: dict[End, int] = {}
    number = ends.setdefault
    source = np.fromiter((number(flow.source, len(ends)) for flow in flows), int)
    destination = np.fromiter((number(flow.destination, len(ends)) for flow in flows), int)
    return list(ends), source, destination


class Graph:
    """A talker is a workload, or one pod of a StatefulSet. Its first shape is its `head`."""

    def __init__(self, census: Census) -> None:
        self._census, pods = census, census.seats
        traffic, count = census.snapshot.traffic, len(census.shapes)
        self.services = census.index.selecting(census.snapshot.services)
        ends, source, destination = _numbered(traffic.flows)
        named = self._named(ends)
        known = np.array([bool(each) for each in named], bool)
        lost = np.where(known[source], destination, source)
        self.unknown = [ends[e] for e in lost[~known[lost]]]

        self._split = {workload for each in named for workload, pod in each if pod}
        head_of = self._heads()
        counted = (pods["node"] != NOWHERE) | (pods["shadow"] == NOWHERE)
        replicas = np.bincount(head_of[pods["shape"][counted]], minlength=count)
        level = np.full(count, NOWHERE)
        np.maximum.at(level, head_of, np.array([_level(each) for each in self.services], int))

        # Each flow is shared out among the pairs of talkers behind its ends, by their replicas.
        heads, share, first, size = self._behind(named, replicas)
        measured = np.fromiter((flow.bytes_per_second for flow in traffic.flows), float)
        held = np.array(traffic.steady, float) if traffic.steady else measured
        flow, place = _spread_out(size[source] * size[destination] * (measured > 0))
        one = first[source[flow]] + place // size[destination[flow]]
        other = first[destination[flow]] + place % size[destination[flow]]
        client, server, part = heads[one], heads[other], share[one] * share[other]
        if not traffic.client_first:
            # Where packets are counted, the end that has a Service is the server.
            reply = (level[client] != NOWHERE) & (level[server] == NOWHERE)
            client, server = np.where(reply, server, client), np.where(reply, client, server)
        pair, rates = client * count + server, measured[flow] * part
        # Sorted, because the order of a sum can decide between two nodes that tie.
        order = np.lexsort((rates, pair))
        pairs, edge = np.unique(pair[order], return_inverse=True)
        # [E] bytes per second.
        self.rates = np.bincount(edge, rates[order]).astype(float)
        self.steady_rates = np.bincount(edge, (held[flow] * part)[order]).astype(float)

        self._head, talkers = np.unique(np.divmod(pairs, max(count, 1)), return_inverse=True)
        client, server = talkers.reshape(2, -1)
        talker = np.full(count, NOWHERE, np.int32)
        talker[self._head] = np.arange(self._head.size)
        # [S] each shape's talker, and [talkers] each one's workload.
        self.talker_of, self.workload_of = talker[head_of], census.workload_of[self._head]
        self._replicas, self._members = replicas[self._head], self.workload_of.copy()
        routing = np.where(level == NOWHERE, a.PLAIN, level)[self._head]
        for workload in sorted(self._split, key=census.number.__getitem__):
            members: dict[int, list[int]] = {}
            for s in census.shapes_of(workload):
                members.setdefault(self.talker_of[s], []).append(s)
            members.pop(NOWHERE, None)
            for t, shapes in members.items():
                self._members[t], routing[t] = census.sets.of(shapes), a.PLAIN
        # [E, 3] of client, server and routing.
        self.edges = np.stack([client, server, routing[server]], axis=1).astype(np.int32)

    def shapes_of(self, talker: int) -> Sequence[int]:
        return self._census.sets.members(self._members[talker])

    def serving(self, talker: int) -> list[Service]:
        return [service for s in self.shapes_of(talker) for service in self.services[s]]

    def edges_of(self, *workloads: Workload) -> Array:
        mine = np.isin(self.workload_of, [self._census.number[each] for each in workloads])
        return np.flatnonzero(mine[self.edges[:, 0]] | mine[self.edges[:, 1]])

    def local_clients(self) -> dict[int, str]:
        """The talkers that call a Service with `internalTrafficPolicy: Local`, and its name."""
        local = {
            int(self.talker_of[s]): service.name
            for s, services in enumerate(self.services)
            for service in services
            if service.node_local
        }
        calls = self.edges[np.isin(self.edges[:, 1], list(local))]
        return {client: local[server] for client, server, _ in calls.tolist()}

    def _named(self, ends: list[End]) -> list[tuple[_Named, ...]]:
        lineage = Lineage(self._census.workloads if ends else ())
        return [self._resolve(end, lineage) for end in ends]

    def _resolve(self, end: End, lineage: Lineage) -> tuple[_Named, ...]:
        census, (namespace, name, kind) = self._census, end
        if kind == "service":
            service = census.snapshot.services.get(f"{namespace}/{name}")
            shapes = census.index.select([namespace], service.selector) if service else ()
            return tuple(dict.fromkeys((census.shapes[s].workload, "") for s in shapes))
        named = lineage.named(namespace, name) if kind != "pod" else ()
        if not (named and kind == "workload"):
            pod = census.snapshot.pods.get(f"{namespace}/{name}")
            if pod and not pod.detached:
                workload = census.workload(workload_key(census.snapshot, pod))
                return (_with_pod(workload, name),) if workload else ()
        if named:
            return ((named[0], ""),)
        owner = lineage.owner(namespace, name) if kind != "workload" else None
        return (_with_pod(owner, name),) if owner else ()

    def _heads(self) -> Array:
        """[S]."""
        census = self._census
        heads = np.array(census.first_shape, int)[census.workload_of]
        self._pod_heads: dict[_Named, int] = {}
        for workload in self._split:
            for s in census.shapes_of(workload):
                heads[s] = self._pod_heads.setdefault((workload, census.shapes[s].identity), s)
        return heads

    def _behind(
        self, named: list[tuple[_Named, ...]], replicas: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The ends' heads and their shares, in one list, with each end's start and count in it."""
        census, running = self._census, [*replicas.tolist(), 0]
        heads, ends = [], []
        for e, each in enumerate(named):
            for workload, pod in each:
                w = census.number[workload]
                start, stop = census.first_shape[w], census.first_shape[w + 1]
                if pod:
                    start = self._pod_heads.get((workload, pod), NOWHERE)
                    stop = start + 1
                # Only a head has replicas.
                for s in range(start, stop):
                    if running[s]:
                        heads.append(s)
                        ends.append(e)
        head, end = np.array(heads, int), np.array(ends, int)
        size = np.bincount(end, minlength=len(named))
        share = replicas[head] / np.bincount(end, replicas[head])[end]
        return head, share, np.cumsum(size) - size, size

    def arrays(self) -> tuple[Array, Array]:
        """The talkers and their links. Traffic among one workload's own replicas has none."""
        apart = self.edges[:, 0] != self.edges[:, 1]
        client, server, routing = self.edges[apart].T
        owner = np.concatenate([client, server])
        links = np.zeros(owner.size, a.LINK)
        links["peer"] = np.concatenate([server, client])
        links["routing"] = np.tile(routing, 2)
        links["rate"] = np.tile(self.steady_rates[apart], 2)
        links["serves"][client.size :] = True
        talkers = np.zeros(self._head.size, a.TALKER)
        talkers["set"], talkers["replicas"] = self._members, self._replicas
        degree = np.bincount(owner, minlength=talkers.size)
        talkers["end_link"] = np.cumsum(degree)
        talkers["first_link"] = talkers["end_link"] - degree
        return talkers, links.take(np.argsort(owner, kind="stable"))
