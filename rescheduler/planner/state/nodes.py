"""The nodes in a fixed order, with their labels as arrays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.selectors import NodeTerm, Requirement, Selector, Taint
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.columns import Column, Columns

_SERIALS = count()
# Each platform has a bit of a 64-bit integer, and real clusters have two or three.
_MOST_PLATFORMS = 62


def _numbered(values: Iterable[str | None]) -> tuple[Array, dict[str, int]]:
    listed = list(values)
    seen = {value: i for i, value in enumerate(v for v in dict.fromkeys(listed) if v is not None)}
    number: dict[Any, int] = seen
    return np.fromiter(map((number | {None: NOWHERE}).get, listed), np.int32), seen


class Nodes:
    """A snapshot's nodes in the order of their names, with label queries over all at once."""

    def __init__(self, table: Mapping[str, Node], earlier: "Nodes | None" = None) -> None:
        self.table = table
        self.records = [table[name] for name in sorted(table)]
        self.names = [node.name for node in self.records]
        self.row_of = {name: n for n, name in enumerate(self.names)}
        self._kept: dict[object, Column] = earlier._kept if earlier else {}
        before, serials = (earlier.table, earlier._serials) if earlier else ({}, {})
        self._serials: dict[str, int] = {
            name: serials[name] if before.get(name) is node else next(_SERIALS)
            for name, node in zip(self.names, self.records, strict=True)
        }
        self.columns = Columns(self.records, np.fromiter(self._serials.values(), int), self._kept)
        self.open = self.columns.named("open", lambda node: not node.closed, bool)
        self.spot = self.columns.named("spot", lambda node: node.spot, bool)
        self.displacing = self.columns.named("displacing", lambda node: node.displacing, bool)
        self.tainted: dict[Taint, list[int]] = defaultdict(list)
        for n, node in enumerate(self.records):
            for taint in node.taints:
                self.tainted[taint].append(n)
        self._labels = self.columns.named("labels", lambda node: dict(node.labels)).tolist()
        self._by_label: dict[str, tuple[Array, dict[str, int]]] = {}
        regions, self.zones = self._topology(well_known.REGION), self._topology(well_known.ZONE)
        # Each node's domain at the three levels. Zones of two regions may share a name.
        self.levels = [
            np.arange(len(self), dtype=np.int32),
            _numbered(map("/".join, zip(regions, self.zones, strict=True)))[0],
            _numbered(regions)[0],
        ]
        # The pairs of an OS and an architecture, and [N] each node's place among them.
        pairs = [tuple(map(labels.get, well_known.PLATFORM)) for labels in self._labels]
        self.platforms = list(dict.fromkeys(pairs))[:_MOST_PLATFORMS]
        place = {pair: i for i, pair in enumerate(self.platforms)}
        self.platform_of = np.array([place.get(pair, 0) for pair in pairs], int)
        # [N]: the rank of each kubelet's release, from 1 for the oldest, or 0 if it is unknown.
        releases = sorted({node.kubelet for node in self.records if node.kubelet})
        rank = {release: i for i, release in enumerate([None, *releases])}
        self.kubelets = np.array([rank[node.kubelet] for node in self.records], int)

    def __len__(self) -> int:
        return len(self.records)

    def _topology(self, key: str) -> list[str]:
        legacy = well_known.LEGACY_TOPOLOGY[key]
        return [labels.get(key) or labels.get(legacy) or "" for labels in self._labels]

    def domains(self, label: str) -> Array:
        """Returns [N]: a number for each node's value of the label, or NOWHERE if it has none."""
        return self._numbered_by(label)[0]

    def _numbered_by(self, label: str) -> tuple[Array, dict[str, int]]:
        if label not in self._by_label:
            self._by_label[label] = _numbered([labels.get(label) for labels in self._labels])
        return self._by_label[label]

    def meeting(self, requirements: Iterable[Requirement]) -> Array:
        """Returns [N] bool: the nodes that meet all the requirements."""
        result = np.ones(len(self), bool)
        for each in requirements:
            ids, values = self._numbered_by(each.key)
            # NOWHERE indexes the last answer, which is for a node without the label.
            if each.operator == "In":
                answers = np.zeros(len(values) + 1, bool)
                answers[[values[value] for value in each.values or () if value in values]] = True
            else:
                answers = np.array([each.accepts(value) for value in (*values, None)])
            result &= answers[ids]
        return result

    def having_any(self, keys: Iterable[str]) -> Array:
        """Returns [N] bool: the nodes that have any of these label keys."""
        return ~self.meeting(Requirement(key, "DoesNotExist") for key in keys)

    def labelled(self, pairs: Iterable[tuple[str, str]]) -> Array:
        """Returns [N] bool: the nodes that have all of these labels."""
        return self.meeting(Requirement(key, "In", (value,)) for key, value in pairs)

    def selected_by(self, selector: Selector) -> Array:
        """Returns [N] bool: the nodes that a label selector matches."""
        return self.labelled(selector.equal) & self.meeting(selector.expressions)

    def matching(self, terms: Iterable[NodeTerm]) -> Array:
        """Returns [N] bool: the nodes that match any of the terms."""
        result = np.zeros(len(self), bool)
        for term in terms:
            if term.match_expressions or term.match_fields:
                found = self.meeting(term.match_expressions or ())
                for each in term.match_fields or ():
                    named = np.zeros(len(self), bool)
                    named[[self.row_of[v] for v in each.values or () if v in self.row_of]] = True
                    found &= ~named if each.operator == "NotIn" else named
                    found &= each.key == "metadata.name"
                result |= found
        return result
