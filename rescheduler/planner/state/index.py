"""Numbers the nodes, workloads, pod classes and pods of a snapshot."""

from array import array
from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.cluster.records.namespaces import NAME_LABEL, Namespace
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.selectors import Selector
from rescheduler.cluster.store.limits import require_within_limit
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.kernels.arrays import NOWHERE, POD, Array
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.class_sets import ClassSets
from rescheduler.planner.state.columns import Columns
from rescheduler.planner.state.flows import NumberedFlows
from rescheduler.planner.state.grouping import group_pods
from rescheduler.planner.state.labels import LabelIndex
from rescheduler.planner.state.nodes import Nodes
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.workloads import Workload, workload_key


def _size(pod_class: PodClass) -> int:
    return len(pod_class.pods)


def _in_transit(pod_class: PodClass) -> bool:
    return bool(pod_class.in_transit)


class ClusterIndex:
    """The row numbers of a snapshot's nodes, workloads, pod classes and pods.

    Pods are contiguous by class, classes by workload, and workloads by namespace. `new_pods` are
    the keys of unbound pods to find a place for.
    """

    def __init__(
        self, snapshot: Snapshot, new_pods: Collection[str] = (), cache: PlanningCache | None = None
    ) -> None:
        cache = cache or PlanningCache()
        require_within_limit(kinds.NODE, len(snapshot.nodes))
        require_within_limit(kinds.POD, len(snapshot.pods))
        self.snapshot, self.new_pods = snapshot, new_pods
        nodes, flows = cache.nodes, cache.flows
        nodes = nodes if nodes.table is snapshot.nodes else Nodes(snapshot.nodes, nodes)
        flows = (
            flows
            if flows.flows is snapshot.traffic.flows
            else NumberedFlows(snapshot.traffic.flows)
        )
        self.nodes, self.flows = cache.nodes, cache.flows = nodes, flows
        cache.grouping = found = group_pods(snapshot, new_pods, cache.grouping)
        self._by_key = found.workloads
        self.workloads = [workload for workload, _ in self._by_key.values()]
        self.classes = [pod_class for _, classes in self._by_key.values() for pod_class in classes]
        self.labels = cache.labels = LabelIndex(self.classes, cache.labels)
        serials = np.array([pod_class.serial for pod_class in self.classes], int)
        self.columns = Columns(self.classes, serials, cache.columns, self.labels.spans)
        self.column = self.columns.of
        # Each has one more entry at its end, so that the next one's start is this one's end.
        self.first_class = [0, *accumulate(len(classes) for _, classes in self._by_key.values())]
        sizes = self.column(_size, int)
        self.first_pod: list[int] = [0, *np.cumsum(sizes).tolist()]
        self.number = {workload: w for w, workload in enumerate(self.workloads)}
        # [C]: the number of each class's workload.
        self.workload_of = np.repeat(np.arange(len(self.workloads)), np.diff(self.first_class))
        # [P] POD. A model fills in what each holds, and moves them.
        self.placements = self._placements(sizes)
        self.sets = ClassSets(self.first_class)
        # The rows of the pods that wait for the scheduler, the most important first.
        self.pending = [p for p in map(self.row, found.pending) if p is not None]
        self._matching: dict[Selector, list[str]] = {}

    def pod(self, p: int) -> Pod:
        """Returns the pod in row `p`."""
        c = bisect_right(self.first_pod, p) - 1
        return self.classes[c].pods[p - self.first_pod[c]]

    def workload(self, key: str) -> Workload | None:
        """Returns the workload "namespace/Kind/name", or None if none of its pods counts."""
        found = self._by_key.get(key)
        return found[0] if found else None

    def classes_of(self, workload: Workload) -> range:
        """Returns the rows of a workload's pod classes."""
        w = self.number[workload]
        return range(self.first_class[w], self.first_class[w + 1])

    def rows_of(self, workload: Workload) -> range:
        """Returns the rows of a workload's pods."""
        classes = self.classes_of(workload)
        return range(self.first_pod[classes.start], self.first_pod[classes.stop])

    def row(self, key: str) -> int | None:
        """Returns the row of the pod "namespace/name", or None if it counts nowhere."""
        if (pod := self.snapshot.pods.get(key)) is None:
            return None
        # A detached pod is listed under the workload that its Move is for.
        moves = self.snapshot.moves.values() if pod.detached else ()
        keys = [move.workload for move in moves if move.spec.pod_uid == pod.uid]
        for workload in filter(None, map(self.workload, [*keys, workload_key(self.snapshot, pod)])):
            for c in self.classes_of(workload):
                for p, each in enumerate(self.classes[c].pods, self.first_pod[c]):
                    if each.name == pod.name and each.uid == pod.uid:
                        return p
        return None

    def namespace(self, name: str) -> Namespace:
        """Returns a namespace, or one with only its name label if the snapshot lacks it."""
        known = self.snapshot.namespaces.get(name)
        return known or Namespace(name, frozenset({(NAME_LABEL, name)}))

    def namespaces(self, selector: Selector) -> list[str]:
        """Returns the names of the namespaces that have pods and match the selector."""
        if selector not in self._matching:
            named = [value for key, value in selector.equal if key == NAME_LABEL]
            self._matching[selector] = [
                name
                for name in named or self.labels.spans
                if name in self.labels.spans and selector.matches(self.namespace(name).labels)
            ]
        return self._matching[selector]

    def _placements(self, sizes: Array) -> Array:
        nodes, pods = self.nodes, np.zeros(self.first_pod[-1], POD)
        at = nodes.row_of.get

        def homes(pod_class: PodClass) -> bytes:
            return array("i", [at(node, NOWHERE) for node in pod_class.homes]).tobytes()

        pods["pod_class"] = np.repeat(np.arange(sizes.size), sizes)
        listed = self.columns.named("homes", homes, settings=nodes.names)
        pods["home"] = pods["node"] = np.frombuffer(b"".join(listed), np.int32)
        pods["reserved_node"] = NOWHERE
        for c in np.flatnonzero(self.column(_in_transit, bool)).tolist():
            for i, each in self.classes[c].in_transit:
                row = pods[self.first_pod[c] + i]
                row["node"], row["terminating"] = at(each.node, NOWHERE), each.pod.terminating
                row["reserved_node"] = at(each.reserved_node, NOWHERE)
        return pods
