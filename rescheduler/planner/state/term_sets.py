"""Finds the pod classes that an affinity term selects, as a set or as one set less another."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from rescheduler.cluster.records.podspec import PodTerm
from rescheduler.cluster.records.selectors import Requirement, Selector
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.index import ClusterIndex

# The namespaces that a term lists, and its selector of more.
_Where = tuple[tuple[str, ...], Selector | None]
_Pair = tuple[str, str]


def _split(selector: Selector) -> tuple[Selector, list[_Pair]]:
    """Returns a selector without its NotIn expressions, and the labels that those rule out."""
    negative: set[Requirement] = {e for e in selector.expressions if e.operator == "NotIn"}
    pairs = [(each.key, value) for each in negative for value in each.values or ()]
    return Selector(selector.equal, selector.expressions - negative), pairs


class TermSets:
    """The sets of pod classes that terms select, by their numbers in the index's `sets`."""

    def __init__(self, index: ClusterIndex) -> None:
        self._index = index
        self._selected: dict[tuple[_Where, Selector], int] = {}
        self._differences: dict[tuple[_Where, Selector], tuple[int, int]] = {}
        self._members: dict[int, set[int]] = {}

    def matched(self, namespace: str, term: PodTerm) -> int:
        """Returns the set that a term of a pod in this namespace selects."""
        return self._select(_where(namespace, term), term.selector)

    def as_difference(self, namespace: str, term: PodTerm) -> tuple[int, int]:
        """Returns a set, and those of it that a term exempts, or NOWHERE.

        Where each workload avoids all others, the first is the same for all and the second small.
        """
        key = _where(namespace, term), term.selector
        if key not in self._differences:
            self._differences[key] = self._difference(*key)
        return self._differences[key]

    def _difference(self, where: _Where, selector: Selector) -> tuple[int, int]:
        listed, spaces = where
        wider, labels = _split(selector)
        more_spaces, space_labels = _split(spaces) if spaces and not listed else (spaces, [])
        if labels or space_labels:
            whole = self._select((listed, more_spaces), wider)
            if whole not in self._members:
                self._members[whole] = set(self._index.sets.members(whole))
            exempt = self._members[whole].intersection(self._having(labels, space_labels))
            if 2 * len(exempt) <= len(self._members[whole]):
                return whole, self._index.sets.of(exempt) if exempt else NOWHERE
        return self._select(where, selector), NOWHERE

    def _having(self, labels: list[_Pair], space_labels: list[_Pair]) -> Iterator[int]:
        for pair in labels:
            yield from self._classes_with.get(pair, ())
        for pair in space_labels:
            for span in self._spans_with.get(pair, ()):
                yield from span

    @cached_property
    def _classes_with(self) -> dict[_Pair, list[int]]:
        found = defaultdict(list)
        for c, pod_class in enumerate(self._index.classes):
            for pair in pod_class.labels:
                found[pair].append(c)
        return found

    @cached_property
    def _spans_with(self) -> dict[_Pair, list[range]]:
        found = defaultdict(list)
        for name, span in self._index.labels.spans.items():
            for pair in self._index.namespace(name).labels:
                found[pair].append(span)
        return found

    def _select(self, where: _Where, selector: Selector) -> int:
        if (found := self._selected.get((where, selector))) is None:
            index, (listed, spaces) = self._index, where
            namespaces = {*listed, *(() if spaces is None else index.namespaces(spaces))}
            found = index.sets.of(index.labels.select(namespaces, selector))
            self._selected[where, selector] = found
        return found


def _where(namespace: str, term: PodTerm) -> _Where:
    own = not term.namespaces and term.namespace_selector is None
    return (namespace,) if own else term.namespaces, term.namespace_selector
