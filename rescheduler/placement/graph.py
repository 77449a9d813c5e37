"""From measured flows to who talks to whom: history belongs to the workload, not the pod."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.network import Service
from rescheduler.cluster.telemetry import End
from rescheduler.placement.census import Census
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import NOWHERE, Array
from rescheduler.placement.lineage import Lineage
from rescheduler.placement.rules import ShapeSets
from rescheduler.placement.workloads import Workload

_LEVEL = {"node": a.NODE_LEVEL, "zone": a.ZONE_LEVEL, "plain": a.PLAIN}


class Talker(NamedTuple):
    workload: Workload
    # Set for one pod of a StatefulSet, which keeps its own history.
    pod: str = ""


class Graph:
    def __init__(self, census: Census, sets: ShapeSets) -> None:
        self._census = census
        traffic = census.snapshot.traffic
        self.services: list[list[Service]] = [[] for _ in census.shapes]
        for _, service in sorted(census.snapshot.services.items()):
            for s in census.index.select([service.namespace], service.selector):
                self.services[s].append(service)
        self._lineage = Lineage(each for each in census.workloads.by_key.values() if each.shapes)
        resolve = cache(self._resolve)
        # Sorted, because the order of a sum can decide between two nodes that tie.
        rows = [(resolve(f.source), resolve(f.destination), f) for f in sorted(traffic.flows)]
        self.unknown = [
            flow.destination if source else flow.source
            for source, destination, flow in rows
            if not source or not destination
        ]
        self._split = {t.workload for one, other, _ in rows for t in one + other if t.pod}
        self.talkers: list[Talker] = []
        self.shapes_of: list[list[int]] = []
        self._ids: dict[Talker, int] = {}
        shares = cache(lambda end: list(self._shares(end)))
        rates: dict[tuple[int, int], float] = defaultdict(float)
        steady: dict[tuple[int, int], float] = defaultdict(float)
        for source, destination, flow in rows:
            held = traffic.steady.get((flow.source, flow.destination), flow.bytes_per_second)
            for client, part in shares(source) if destination and flow.bytes_per_second else ():
                for server, other in shares(destination):
                    # Where packets are counted, the end that has a Service is the server.
                    reply = (
                        not traffic.client_first
                        and self.serving(client)
                        and not self.serving(server)
                    )
                    pair = (server, client) if reply else (client, server)
                    rates[pair] += flow.bytes_per_second * part * other
                    steady[pair] += held * part * other
        # [E, 3] of client, server and routing, and [E] bytes per second.
        self.edges = np.array(
            [(client, server, self._routing(server)) for client, server in rates], np.int32
        ).reshape(-1, 3)
        self.rates = np.array(list(rates.values()), float)
        self.steady_rates = np.array(list(steady.values()), float)
        self.edges_of: dict[Workload, list[int]] = defaultdict(list)
        for e, pair in enumerate(rates):
            for workload in {self.talkers[talker].workload for talker in pair}:
                self.edges_of[workload].append(e)
        self.talker_of = [NOWHERE] * len(census.shapes)
        for talker, shapes in enumerate(self.shapes_of):
            for s in shapes:
                self.talker_of[s] = talker
        self._sets = [sets.of(shapes) for shapes in self.shapes_of]

    def serving(self, talker: int) -> list[Service]:
        return [service for s in self.shapes_of[talker] for service in self.services[s]]

    def _routing(self, server: int) -> int:
        """We cannot tell which of several Services a flow took, so the least local one counts."""
        if self.talkers[server].pod:
            return a.PLAIN
        levels = (a.NODE_LEVEL if s.node_local else _LEVEL[s.routing] for s in self.serving(server))
        return max(levels, default=a.PLAIN)

    def _resolve(self, end: End) -> tuple[Talker, ...]:
        census, key = self._census, f"{end.namespace}/{end.name}"
        named = self._lineage.named(end.namespace, end.name)
        if end.kind != "service":
            pod = census.snapshot.pods.get(key)
            if pod and not pod.detached and not (end.kind == "workload" and named):
                workload = census.workloads.of(pod)[0]
                own = pod.name if workload.kind == "StatefulSet" else ""
                return (Talker(workload, own),) if workload.shapes else ()
            if named and end.kind != "pod":
                return (Talker(named[0]),)
        if end.kind == "service" and (service := census.snapshot.services.get(key)):
            shapes = census.index.select([end.namespace], service.selector)
            return tuple(dict.fromkeys(Talker(census.shapes[s].workload) for s in shapes))
        if end.kind in ("", "pod") and (owner := self._lineage.owner(end.namespace, end.name)):
            return (Talker(owner, end.name if owner.kind == "StatefulSet" else ""),)
        return ()

    def _shares(self, end: tuple[Talker, ...]) -> Iterator[tuple[int, float]]:
        """The talkers behind an end, each with its share of the replicas."""
        shapes = self._census.shapes
        parts: dict[Talker, list[int]] = defaultdict(list)
        for talker in end:
            split = talker.workload in self._split
            for s in talker.workload.shapes:
                if talker.pod in ("", shapes[s].identity):
                    parts[Talker(talker.workload, shapes[s].identity if split else "")].append(s)
        parts = {talker: members for talker, members in parts.items() if self._replicas(members)}
        total = sum(map(self._replicas, parts.values()))
        for talker, members in parts.items():
            if talker not in self._ids:
                self._ids[talker] = len(self.talkers)
                self.talkers.append(talker)
                self.shapes_of.append(members)
            yield self._ids[talker], self._replicas(members) / total

    def _replicas(self, shapes: list[int]) -> int:
        seats = (seat for s in shapes for seat in self._census.shapes[s].seats)
        return sum(node != NOWHERE or shadow == NOWHERE for _, node, shadow in seats)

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
        talkers = np.zeros(len(self.talkers), a.TALKER)
        talkers["set"] = self._sets
        talkers["replicas"] = [self._replicas(shapes) for shapes in self.shapes_of]
        degree = np.bincount(owner, minlength=talkers.size)
        talkers["end_link"] = np.cumsum(degree)
        talkers["first_link"] = talkers["end_link"] - degree
        return talkers, links[np.argsort(owner, kind="stable")]
