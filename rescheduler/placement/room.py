"""What each node offers and what each pod takes, with volume attachments as one more resource."""

from functools import lru_cache

import numpy as np

from rescheduler.cluster.quantity import Amounts, frozen
from rescheduler.cluster.resources import Resources
from rescheduler.placement.census import Census
from rescheduler.placement.kernels.arrays import Array
from rescheduler.placement.volumes import Mounted

CPU, MEMORY, DISK, SLOTS = range(4)
UNLIMITED = 1 << 40
_ATTACHMENTS = "attachments of "


@lru_cache(maxsize=1 << 15)
def _requests(resources: Resources) -> Amounts:
    return frozen(resources.requests() | {"pods": 1})


class Room:
    def __init__(self, census: Census, mounts: list[Mounted]) -> None:
        rows: dict[tuple[Resources, tuple[tuple[str, int], ...]], int] = {}
        # The rows of `demands` that each shape needs, and that each pod holds.
        self.needs: list[int] = []
        self.holds: list[int] = []
        for shape, mounted in zip(census.shapes, mounts, strict=True):
            self.needs.append(rows.setdefault((shape.spec.resources, mounted.drivers), len(rows)))
            for pod, _, _ in shape.seats:
                self.holds.append(rows.setdefault((pod.held, mounted.drivers), len(rows)))
        demands = [
            (*_requests(resources), *((_ATTACHMENTS + name, count) for name, count in drivers))
            for resources, drivers in rows
        ]
        names = ["cpu", "memory", "ephemeral-storage", "pods"]
        self.names = names + sorted({name for row in demands for name, _ in row} - set(names))
        column = {name: r for r, name in enumerate(self.names)}
        self.demands = np.zeros((len(demands), len(column)), np.int64)
        for row, demand in enumerate(demands):
            for name, value in demand:
                self.demands[row, column[name]] = value

        self.attachable = [r for name, r in column.items() if name.startswith(_ATTACHMENTS)]
        self.capacity = np.zeros((len(column), len(census.nodes)), np.int64)
        self.capacity[self.attachable] = UNLIMITED
        for n, node in enumerate(census.nodes.records):
            drivers = census.snapshot.drivers.get(node.name)
            limits = ((_ATTACHMENTS + d, most) for d, most in (drivers.limits if drivers else ()))
            for name, limit in (*node.allocatable, *limits):
                if name in column and limit is not None:
                    self.capacity[column[name], n] = limit
        self.free = self.capacity - self._stray_attachments(census, mounts, column)

    def _stray_attachments(
        self, census: Census, mounts: list[Mounted], column: dict[str, int]
    ) -> Array:
        """Volumes that no pod on the node uses any more count until they are detached."""
        stray = np.zeros_like(self.capacity)
        used = {
            (pod.node, name)
            for shape, mounted in zip(census.shapes, mounts, strict=True)
            for name, _ in mounted.volumes
            for pod, _, _ in shape.seats
        }
        for each in census.snapshot.attachments.values():
            r, n = column.get(_ATTACHMENTS + each.driver), census.nodes.index.get(each.node)
            if r is not None and n is not None and (each.node, each.volume) not in used:
                stray[r, n] += 1
        return stray
