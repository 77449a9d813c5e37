"""What each node offers and what each pod takes, with volume attachments as one more resource."""

from collections.abc import Collection

import numpy as np

from rescheduler.cluster.nodes import Node
from rescheduler.cluster.resources import Size
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.volumes import MountSummary

CPU, MEMORY, DISK, SLOTS = range(4)
UNLIMITED = 1 << 40
# An extended resource of which a node has this many at most is a device, such as a GPU.
_MOST_DEVICES = 16
# Extended resources that stand for addresses and interfaces, of which no pod wants a node's all.
_NETWORK_RESOURCES = ("vpc.amazonaws.com/", "networking.gke.io")
_ATTACHMENTS = "attachments of "
_Amounts = tuple[tuple[str, int | None], ...]


def _table(rows: Collection[_Amounts], column: dict[str, int], unstated: list[int]) -> Array:
    cells = unstated * len(rows)
    for row, amounts in enumerate(rows):
        for name, value in amounts:
            if value is not None and name in column:
                cells[row * len(column) + column[name]] = value
    return np.array(cells, np.int64).reshape(len(rows), len(column))


class NodeResources:
    """The nodes' `capacity` and `free` resources [R, N], and the pods' `demands` [D, R].

    Pods are not yet subtracted from `free`: `count_all` does that.
    """

    def __init__(self, index: ClusterIndex, mounts: list[MountSummary]) -> None:
        rows: dict[tuple[Size, tuple[tuple[str, int], ...]], int] = {}
        classes = list(zip(index.classes, (mounted.drivers for mounted in mounts), strict=True))
        # The rows of `demands` that each class needs, and that each of its pods holds.
        self.needs = np.array(
            [rows.setdefault((each.needs, d), len(rows)) for each, d in classes], int
        )
        self.holds = self.needs.copy()
        for c, (pod_class, drivers) in enumerate(classes):
            if pod_class.holds is not pod_class.needs:
                self.holds[c] = rows.setdefault((pod_class.holds, drivers), len(rows))
        self.sizes = [size for size, _ in rows]
        demands = [
            size.requests + tuple((_ATTACHMENTS + name, count) for name, count in drivers)
            if drivers
            else size.requests
            for size, drivers in rows
        ]
        names = ["cpu", "memory", "ephemeral-storage", "pods"]
        self.names = names + sorted({name for row in demands for name, _ in row} - set(names))
        column = {name: r for r, name in enumerate(self.names)}
        self.demands = _table(demands, column, [0] * len(column))
        self.demands[:, SLOTS] = 1

        self.attachable = [r for name, r in column.items() if name.startswith(_ATTACHMENTS)]
        offers: dict[_Amounts, int] = {}
        kinds = [
            offers.setdefault(self._offer(index, node), len(offers)) for node in index.nodes.records
        ]
        unstated = [UNLIMITED if r in self.attachable else 0 for r in range(len(column))]
        self.capacity = np.ascontiguousarray(_table(offers, column, unstated)[kinds].T)
        self.free = self.capacity - self._stray_attachments(index, mounts, column)
        extended = np.array(
            ["/" in name and not name.startswith(_NETWORK_RESOURCES) for name in self.names]
        )
        extended[self.attachable] = False
        # The capacity of each device, which is to be kept whole, and 0 for other resources.
        self.devices = self.capacity * (extended[:, None] & (self.capacity <= _MOST_DEVICES))

    def _offer(self, index: ClusterIndex, node: Node) -> _Amounts:
        drivers = index.snapshot.drivers.get(node.name) if self.attachable else None
        if drivers is None:
            return node.allocatable
        return node.allocatable + tuple((_ATTACHMENTS + d, most) for d, most in drivers.limits)

    def _stray_attachments(
        self, index: ClusterIndex, mounts: list[MountSummary], column: dict[str, int]
    ) -> Array:
        """Counts the attached volumes that no pod on their node uses any more, as [R, N].

        They take up an attachment until they are detached.
        """
        stray = np.zeros_like(self.capacity)
        used = {
            (pod.node, name)
            for pod_class, mounted in zip(index.classes, mounts, strict=True)
            for name, _ in mounted.volumes
            for pod in pod_class.pods
        }
        for each in index.snapshot.attachments.values():
            r, n = column.get(_ATTACHMENTS + each.driver), index.nodes.row_of.get(each.node)
            if r is not None and n is not None and (each.node, each.volume) not in used:
                stray[r, n] += 1
        return stray
