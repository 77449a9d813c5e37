"""Looks up how a client's bytes reach a server, from the data planes' table and the config."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rescheduler.cluster.data_planes import (
    BY_NAME,
    DATA_PLANES,
    Client,
    DataPlane,
    Destination,
    data_plane_of,
)
from rescheduler.cluster.records.endpoint_slices import hints_by_service
from rescheduler.cluster.records.network import Routing, Service, least_local
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass

LEVEL: dict[Routing, int] = {"node": a.NODE_LEVEL, "zone": a.ZONE_LEVEL, "plain": a.PLAIN}
_UNSERVED = (NOWHERE,) * (len(DATA_PLANES) + 1)
_ALL_PLAIN = (*(a.PLAIN for _ in DATA_PLANES), NOWHERE)


class Routes:
    """The data plane of each pod class, and the routing of each Service under it."""

    def __init__(self, index: ClusterIndex, services: Sequence[Sequence[Service]]) -> None:
        self._index, self._overrides = index, index.snapshot.traffic.overrides
        self._services = services

    @cached_property
    def _hints(self) -> dict[tuple[str, str], Routing]:
        return hints_by_service(self._index.snapshot.endpoint_slices.values())

    @cached_property
    def planes(self) -> Array:
        """[C]: the place in DATA_PLANES of that through which each class calls Services."""
        index = self._index
        tables, named = [index.snapshot.namespaces], self._overrides.data_planes
        return index.columns.named("data plane", self._data_plane, int, named, tables)

    def _data_plane(self, pod_class: PodClass) -> int:
        named, namespace = self._overrides.data_planes, pod_class.namespace
        name = named.get(f"{namespace}/{pod_class.workload.name}") or named.get(namespace)
        if not name:
            labels = self._index.namespace(namespace).labels
            name = data_plane_of(Client(pod_class.labels, pod_class.running, labels)).name
            name = named.get("*", name) if name == "kube-proxy" else name
        return DATA_PLANES.index(BY_NAME[name])

    def levels(self, group_of: Array, groups: int) -> Array:
        """Returns [groups, planes]: the level within which each plane reaches a group of classes.

        We cannot tell which of several Services a flow took, so the least local one counts.
        """
        index, snapshot = self._index, self._index.snapshot
        row_of = dict(zip(index.classes, self._services, strict=True)).__getitem__
        tables = snapshot.services, snapshot.endpoint_slices, snapshot.namespaces
        of_class = index.columns.named(
            "routing",
            lambda pod_class: self._levels(row_of(pod_class)),
            np.dtype((np.int8, len(_UNSERVED))),
            self._overrides.routing,
            tables,
        )
        # The last row takes the classes that are in no group.
        found = np.full((groups + 1, len(_UNSERVED)), NOWHERE, np.int8)
        np.maximum.at(found, group_of, of_class)
        levels = np.where(found[:-1, -1:] == NOWHERE, found[:-1, :-1], found[:-1, -1:])
        return np.where(levels == NOWHERE, a.PLAIN, levels)

    def _levels(self, services: Sequence[Service]) -> tuple[int, ...]:
        """Returns the level under each plane, and then the declared one or NOWHERE."""
        targets, declared = list(map(self.destination, services)), self.declared(services)
        if not (declared or any(each.asks_for_locality for each in targets)):
            return _ALL_PLAIN if services else _UNSERVED
        routings = (least_local(list(map(plane.routing, targets))) for plane in DATA_PLANES)
        return *map(LEVEL.__getitem__, routings), LEVEL[declared] if declared else NOWHERE

    def data_plane(self, c: int) -> DataPlane:
        """Returns the data plane through which the pods of class `c` call Services."""
        return DATA_PLANES[int(self.planes[c])]

    def destination(self, service: Service) -> Destination:
        """Returns a Service with its hints and its namespace's annotation."""
        hints = self._hints.get((service.namespace, service.name))
        return Destination(service, hints, self._index.namespace(service.namespace).istio_routing)

    def declared(self, services: Sequence[Service]) -> Routing | None:
        """Returns what `traffic.routing` says of a server's Services, if it names any."""
        routing = self._overrides.routing
        named = [routing[key] for each in services if routing and (key := each.key) in routing]
        return least_local(named) if named else None
