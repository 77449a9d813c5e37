"""Numbers the nodes, shapes and pods of a snapshot."""

from bisect import bisect_right
from collections.abc import Collection
from itertools import accumulate

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.cluster.limits import require_within_limit
from rescheduler.cluster.namespaces import NAME_LABEL, Namespace
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.selectors import Selector
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.planner.kernels.arrays import NOWHERE, POD, Array
from rescheduler.planner.state.cache import Memo
from rescheduler.planner.state.class_sets import ShapeSets
from rescheduler.planner.state.grouping import sort_pods
from rescheduler.planner.state.labels import LabelIndex
from rescheduler.planner.state.nodes import Nodes
from rescheduler.planner.state.workloads import Workload, workload_key


class Census:
    """Pods stand together by shape, shapes by workload, and workloads by namespace.

    `newcomers` are the keys of unbound pods to find a place for.
    """

    def __init__(
        self, snapshot: Snapshot, newcomers: Collection[str] = (), memo: Memo | None = None
    ) -> None:
        memo = memo or Memo()
        require_within_limit(kinds.NODE, len(snapshot.nodes))
        require_within_limit(kinds.POD, len(snapshot.pods))
        self.snapshot, self.newcomers = snapshot, newcomers
        nodes = memo.nodes
        self.nodes = memo.nodes = nodes if nodes.table is snapshot.nodes else Nodes(snapshot.nodes)
        memo.sorted = found = sort_pods(snapshot, newcomers, memo.sorted)
        self._by_key = found.workloads
        self.workloads = [workload for workload, _ in self._by_key.values()]
        self.shapes = [shape for _, shapes in self._by_key.values() for shape in shapes]
        # Each has one more entry at its end, so that the next one's start is this one's end.
        self.first_shape = [0, *accumulate(len(shapes) for _, shapes in self._by_key.values())]
        self.first_pod = [0, *accumulate(len(shape.pods) for shape in self.shapes)]
        self.number = {workload: w for w, workload in enumerate(self.workloads)}
        # [S]
        self.workload_of = np.repeat(np.arange(len(self.workloads)), np.diff(self.first_shape))
        # [P] POD. A model fills in what each holds, and moves them.
        self.seats = self._seats()
        self.sets = ShapeSets(self.first_shape)
        self.index = LabelIndex(self.shapes, memo.answers)
        memo.answers = self.index.answers
        self._matching: dict[Selector, list[str]] = {}

    def pod(self, p: int) -> Pod:
        s = bisect_right(self.first_pod, p) - 1
        return self.shapes[s].pods[p - self.first_pod[s]]

    def workload(self, key: str) -> Workload | None:
        found = self._by_key.get(key)
        return found[0] if found else None

    def shapes_of(self, workload: Workload) -> range:
        w = self.number[workload]
        return range(self.first_shape[w], self.first_shape[w + 1])

    def rows_of(self, workload: Workload) -> range:
        shapes = self.shapes_of(workload)
        return range(self.first_pod[shapes.start], self.first_pod[shapes.stop])

    def row(self, key: str) -> int | None:
        """Of the pod "namespace/name", if it counts anywhere."""
        if (pod := self.snapshot.pods.get(key)) is None:
            return None
        # A detached pod stands with the workload that its Move is for.
        moves = self.snapshot.moves.values() if pod.detached else ()
        keys = [move.workload for move in moves if move.spec.pod_uid == pod.uid]
        for workload in filter(None, map(self.workload, [*keys, workload_key(self.snapshot, pod)])):
            for s in self.shapes_of(workload):
                for p, each in enumerate(self.shapes[s].pods, self.first_pod[s]):
                    if each.name == pod.name and each.uid == pod.uid:
                        return p
        return None

    def namespace(self, name: str) -> Namespace:
        known = self.snapshot.namespaces.get(name)
        return known or Namespace(name, frozenset({(NAME_LABEL, name)}))

    def namespaces(self, selector: Selector) -> list[str]:
        """Those that have pods and match."""
        if selector not in self._matching:
            named = [value for key, value in selector.equal if key == NAME_LABEL]
            self._matching[selector] = [
                name
                for name in named or self.index.spans
                if name in self.index.spans and selector.matches(self.namespace(name).labels)
            ]
        return self._matching[selector]

    def _seats(self) -> Array:
        at, pods = self.nodes.index.get, np.zeros(self.first_pod[-1], POD)
        pods["shape"] = np.repeat(np.arange(len(self.shapes)), np.diff(self.first_pod))
        homes = [at(node, NOWHERE) for shape in self.shapes for node in shape.homes]
        pods["home"] = pods["node"] = np.fromiter(homes, np.int32, pods.size)
        pods["shadow"] = NOWHERE
        for s in [s for s, shape in enumerate(self.shapes) if shape.unsettled]:
            for i, (pod, node, shadow) in self.shapes[s].unsettled:
                row = pods[self.first_pod[s] + i]
                row["node"], row["shadow"] = at(node, NOWHERE), at(shadow, NOWHERE)
                row["terminating"] = pod.terminating
        return pods
