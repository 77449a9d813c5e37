"""Finds the pod classes that a label selector picks, without trying each one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeVar

from rescheduler.cluster.decoding.wire import Labels
from rescheduler.cluster.records.selectors import Selector
from rescheduler.planner.state.pod_classes import PodClass


class _Selecting(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def selector(self) -> Selector: ...


_S = TypeVar("_S", bound=_Selecting)


class SelectorMatches(NamedTuple):
    """The cached results of selectors in one namespace.

    They hold for as long as its classes have the same labels.
    """

    labels: list[Labels]
    # Counted from the namespace's first class.
    picks: dict[Selector, tuple[int, ...]]
    # For each type of record: the namespace's, and those of them that select each class.
    selecting: dict[type, tuple[list[Any], list[tuple[Any, ...]]]]


class LabelIndex:
    """An index of pod classes by namespace and label.

    The classes of a namespace must be contiguous.
    """

    def __init__(self, classes: Sequence[PodClass], earlier: "LabelIndex | None") -> None:
        before = earlier.cached if earlier else {}
        # For each type of record, the table that was last asked about, and that by namespace.
        self._tables: dict[type, tuple[object, dict[str, list[Any]]]] = (
            earlier._tables if earlier else {}
        )
        self.cached: dict[str, SelectorMatches] = {}
        self.spans: dict[str, range] = {}
        self._count = 0
        self._with_label: dict[str, dict[tuple[str, str], list[int]]] = {}
        for namespace, members in groupby(classes, attrgetter("namespace")):
            labels, known = [pod_class.labels for pod_class in members], before.get(namespace)
            same = known and known.labels == labels
            self.cached[namespace] = known if known and same else SelectorMatches(labels, {}, {})
            self.spans[namespace] = range(self._count, self._count + len(labels))
            self._count += len(labels)

    def select(self, namespaces: Iterable[str], selector: Selector) -> list[int]:
        """Returns the classes in these namespaces that the selector matches, in order."""
        return sorted(c for namespace in namespaces for c in self._within(namespace, selector))

    def selecting(self, table: Mapping[str, _S]) -> list[tuple[_S, ...]]:
        """Returns for each class the records of the table that select it, sorted by name."""
        found: list[tuple[_S, ...]] = [()] * self._count
        kind = type(next(iter(table.values()), None))
        for namespace, records in self._by_namespace(kind, table).items():
            if (cached := self.cached.get(namespace)) is None:
                continue
            span, (before, selecting) = self.spans[namespace], cached.selecting.get(kind, ([], []))
            if before != records:
                selecting = [()] * len(span)
                for each in sorted(records, key=attrgetter("name")):
                    for c in self._within(namespace, each.selector):
                        selecting[c - span.start] += (each,)
                cached.selecting[kind] = records, selecting
            found[span.start : span.stop] = selecting
        return found

    def _by_namespace(self, kind: type, table: Mapping[str, _S]) -> dict[str, list[_S]]:
        known, found = self._tables.get(kind, (None, {}))
        if known is not table:
            found = defaultdict(list)
            for each in table.values():
                found[each.namespace].append(each)
            self._tables[kind] = table, found
        return found

    def _within(self, namespace: str, selector: Selector) -> Iterable[int]:
        if (cached := self.cached.get(namespace)) is None:
            return ()
        if (picks := cached.picks.get(selector)) is None:
            picks = cached.picks[selector] = self._search(namespace, selector)
        return map(self.spans[namespace].start.__add__, picks)

    def _search(self, namespace: str, selector: Selector) -> tuple[int, ...]:
        labels = self.cached[namespace].labels
        if (having := self._with_label.get(namespace)) is None:
            having = self._with_label[namespace] = defaultdict(list)
            for i, pairs in enumerate(labels):
                for pair in pairs:
                    having[pair].append(i)
        lists: Iterable[Sequence[int]] = (having.get(pair, ()) for pair in selector.equal)
        fewest = min(lists, key=len, default=range(len(labels)))
        return tuple(i for i in fewest if selector.matches(labels[i]))
