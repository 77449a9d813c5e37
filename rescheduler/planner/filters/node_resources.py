"""What each node offers and what each pod takes, with volume attachments as one more resource."""

from collections.abc import Collection

import numpy as np

from rescheduler.cluster.decoding.quantity import Amounts
from rescheduler.cluster.records.nodes import Node
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.volumes import MountSummary

CPU, MEMORY, DISK, SLOTS = range(4)
UNLIMITED = 1 << 40
# An extended resource of which a node has this many at most is a device, such as a GPU.
_MOST_DEVICES = 16
# Extended resources that stand for addresses and interfaces, of which no pod wants a node's all.
_NETWORK_RESOURCES = ("vpc.amazonaws.com/", "networking.gke.io")
_ATTACHMENTS = "attachments of "
_COMMON = ("cpu", "memory", "ephemeral-storage")
_Amounts = tuple[tuple[str, int | None], ...]


def is_device(name: str, count: int) -> bool:
    """Returns whether a node's resource is a device, such as a GPU, or the slices of one."""
    extended = "/" in name and not name.startswith(_NETWORK_RESOURCES)
    return extended and count > 0 and (count <= _MOST_DEVICES or "gpu" in name)


def _table(rows: Collection[_Amounts], column: dict[str, int], unstated: list[int]) -> Array:
    cells = unstated * len(rows)
    for row, amounts in enumerate(rows):
        for name, value in amounts:
            if value is not None and name in column:
                cells[row * len(column) + column[name]] = value
    return np.array(cells, np.int64).reshape(len(rows), len(column))


def _common_requests(pod_class: PodClass) -> list[list[int]]:
    sizes = dict(pod_class.needs.requests), dict(pod_class.holds.requests)
    return [[size.get(name, 0) for name in _COMMON] for size in sizes]


def _other_requests(pod_class: PodClass) -> list[Amounts]:
    sizes = pod_class.needs, pod_class.holds
    return [tuple(each for each in size.requests if each[0] not in _COMMON) for size in sizes]


def _asks_for_more(pod_class: PodClass) -> bool:
    return any(_other_requests(pod_class))


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Returns the distinct rows, and each row's place among them: a quicker `np.unique`."""
    order = np.lexsort(rows.T)
    starts = np.ones(len(rows), bool)
    starts[1:] = np.diff(rows[order], axis=0).any(axis=1)
    places = np.empty(len(rows), int)
    places[order] = np.cumsum(starts) - 1
    return rows[order[starts]], places


class NodeResources:
    """The nodes' `capacity` and `free` resources [R, N], and the pods' `demands` [D, R].

    Pods are not yet subtracted from `free`: `count_all` does that.
    """

    def __init__(self, index: ClusterIndex, mounts: list[MountSummary]) -> None:
        # What each class needs, and then what each of its pods holds.
        common = index.column(_common_requests, np.dtype((np.int64, (2, SLOTS))))
        others: dict[tuple[int, int], Amounts] = {
            (side, c): each
            for c in np.flatnonzero(index.column(_asks_for_more, bool)).tolist()
            for side, each in enumerate(_other_requests(index.classes[c]))
        }
        for c, mounted in enumerate(mounts):
            for side in range(2) if mounted.drivers else ():
                attachments = tuple((_ATTACHMENTS + name, count) for name, count in mounted.drivers)
                others[side, c] = others.get((side, c), ()) + attachments
        self.names = [*_COMMON, "pods"]
        self.names += sorted({name for row in others.values() for name, _ in row} - {"pods"})
        column = {name: r for r, name in enumerate(self.names)}
        asked = np.zeros((2, len(mounts), len(column)), np.int64)
        for side, c in others:
            for name, value in others[side, c]:
                asked[side, c, column[name]] = value
        asked[:, :, :SLOTS], asked[:, :, SLOTS] = common.transpose(1, 0, 2), 1
        # The rows of `demands` that each class needs, and that each of its pods holds.
        self.demands, rows = distinct_rows(asked.reshape(-1, len(column)))
        self.needs, self.holds = rows.reshape(2, -1)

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
        if not index.snapshot.attachments:
            return stray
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
