"""Finds the pod classes that a label selector picks, without trying each one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

from rescheduler.cluster.selectors import Selector
from rescheduler.cluster.wire import Labels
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


class LabelIndex:
    """An index of pod classes by namespace and label.

    The classes of a namespace must be contiguous.
    """

    def __init__(self, classes: Sequence[PodClass], earlier: Mapping[str, SelectorMatches]) -> None:
        self.cached: dict[str, SelectorMatches] = {}
        self.spans: dict[str, range] = {}
        self._count = 0
        self._with_label: dict[str, dict[tuple[str, str], list[int]]] = {}
        for namespace, members in groupby(classes, attrgetter("namespace")):
            labels, known = [pod_class.labels for pod_class in members], earlier.get(namespace)
            same = known and known.labels == labels
            self.cached[namespace] = known if known and same else SelectorMatches(labels, {})
            self.spans[namespace] = range(self._count, self._count + len(labels))
            self._count += len(labels)

    def select(self, namespaces: Iterable[str], selector: Selector) -> list[int]:
        """Returns the classes in these namespaces that the selector matches, in order."""
        return sorted(c for namespace in namespaces for c in self._within(namespace, selector))

    def selecting(self, table: Mapping[str, _S]) -> list[tuple[_S, ...]]:
        """Returns for each class the records of the table that select it, sorted by name."""
        found: list[tuple[_S, ...]] = [()] * self._count
        shared = set()
        for each in table.values():
            for c in self._within(each.namespace, each.selector):
                if found[c]:
                    shared.add(c)
                found[c] += (each,)
        for c in shared:
            found[c] = tuple(sorted(found[c], key=attrgetter("name")))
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
