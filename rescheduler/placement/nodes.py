"""The nodes in a fixed order, with their labels as arrays."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rescheduler.cluster import marks
from rescheduler.cluster.nodes import Node
from rescheduler.cluster.selectors import NodeTerm, Requirement, Taint
from rescheduler.placement.kernels.arrays import NOWHERE, Array


def _numbered(values: Iterable[str | None]) -> tuple[Array, list[str]]:
    seen: dict[str, int] = {}
    ids = [NOWHERE if value is None else seen.setdefault(value, len(seen)) for value in values]
    return np.array(ids, np.int32), list(seen)


class Nodes:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.records = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.records]
        self.index = {name: n for n, name in enumerate(self.names)}
        self.open = np.array([not node.closed for node in self.records], bool)
        self.tainted: dict[Taint, list[int]] = defaultdict(list)
        for n, node in enumerate(self.records):
            for taint in node.taints:
                self.tainted[taint].append(n)
        self._labels = [dict(node.labels) for node in self.records]
        self._values: dict[str, tuple[Array, list[str]]] = {}
        # Zones of two regions may share a name.
        regions = [node.topology(marks.REGION) for node in self.records]
        zones = [node.topology(marks.ZONE) for node in self.records]
        self.domains = [
            np.arange(len(self), dtype=np.int32),
            _numbered(map("/".join, zip(regions, zones, strict=True)))[0],
            _numbered(regions)[0],
        ]
        self._keys: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.records)

    def key(self, label: str) -> int:
        """The row of `domains` for a topology key."""
        if label not in self._keys:
            self._keys[label] = len(self.domains)
            self.domains.append(self._column(label)[0])
        return self._keys[label]

    def _column(self, label: str) -> tuple[Array, list[str]]:
        if label not in self._values:
            self._values[label] = _numbered(labels.get(label) for labels in self._labels)
        return self._values[label]

    def meeting(self, requirements: Iterable[Requirement]) -> Array:
        """[N] bool."""
        result = np.ones(len(self), bool)
        for each in requirements:
            ids, values = self._column(each.key)
            # NOWHERE indexes the last answer, which is for a node without the label.
            result &= np.array([each.accepts(value) for value in (*values, None)])[ids]
        return result

    def having_any(self, keys: Iterable[str]) -> Array:
        return ~self.meeting(Requirement(key, "DoesNotExist") for key in keys)

    def labelled(self, pairs: Iterable[tuple[str, str]]) -> Array:
        return self.meeting(Requirement(key, "In", (value,)) for key, value in pairs)

    def matching(self, terms: Iterable[NodeTerm]) -> Array:
        """[N] bool: the nodes that match any of the terms."""
        result = np.zeros(len(self), bool)
        for term in terms:
            if term.match_expressions or term.match_fields:
                found = self.meeting(term.match_expressions or ())
                for each in term.match_fields or ():
                    named = np.zeros(len(self), bool)
                    named[[self.index[v] for v in each.values or () if v in self.index]] = True
                    found &= ~named if each.operator == "NotIn" else named
                    found &= each.key == "metadata.name"
                result |= found
        return result
