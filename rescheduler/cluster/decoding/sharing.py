"""Interns the values that many records hold, keeping each only while a record uses it."""

import sys
from typing import Any, TypeVar

_T = TypeVar("_T")

_FEWEST_PRUNED = 2048


class _Pool:
    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}
        self.prune_at = _FEWEST_PRUNED

    def prune(self) -> None:
        """Drops the values that only the pool holds.

        Tuples and frozensets take no weak reference, so this counts the strong ones.
        """
        # The last goes first, and shows the count of a value that only the pool holds.
        waiting, unused = [*self.values, object()], 0
        self.values[waiting[-1]] = waiting[-1]
        # A value is younger than its parts, so they are looked at after it has let go of them.
        while waiting:
            value = waiting.pop()
            count = sys.getrefcount(value)
            unused = unused or count
            if count <= unused:
                self.values.pop(value, None)
        self.prune_at = len(self.values) * 5 // 4 + _FEWEST_PRUNED


_pool = _Pool()


def shared(value: _T) -> _T:
    """Interns a value: returns an equal one that was seen before, or else this one."""
    known: _T = _pool.values.setdefault(value, value)
    if known is value and len(_pool.values) > _pool.prune_at:
        _pool.prune()
    return known


def shared_set(values: frozenset[_T]) -> frozenset[_T]:
    """Interns a set and, if the set is new, its members too."""
    known: frozenset[_T] | None = _pool.values.get(values)
    return shared(frozenset(map(shared, values))) if known is None else known
