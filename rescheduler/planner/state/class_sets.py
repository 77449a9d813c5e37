"""Numbered sets of pod classes, which inter-pod rules and traffic peers refer to."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from rescheduler.planner.kernels.arrays import Array


class ClassSets:
    """A table that gives each set of pod classes a number.

    The classes of a workload are the set with that workload's number.
    """

    def __init__(self, first_class: list[int]) -> None:
        self._first_class = first_class
        self._workloads = len(first_class) - 1
        self._ids: dict[tuple[int, ...], int] = {}
        self._others: list[tuple[int, ...]] = []

    def of(self, classes: Iterable[int]) -> int:
        """Returns the number of the set of these classes, adding the set if it is new."""
        members = tuple(sorted(set(classes)))
        if members:
            w = bisect_right(self._first_class, members[0]) - 1
            if members == tuple(self.members(w)):
                return w
        if (found := self._ids.setdefault(members, len(self._others))) == len(self._others):
            self._others.append(members)
        return self._workloads + found

    def members(self, number: int) -> Sequence[int]:
        """Returns the classes in a set."""
        if number < self._workloads:
            return range(self._first_class[number], self._first_class[number + 1])
        return self._others[number - self._workloads]

    def arrays(self) -> tuple[Array, Array]:
        """Returns the sets for the kernels: where each starts [sets + 1], and all their members."""
        count = self._first_class[-1]
        ends = count + np.cumsum([len(members) for members in self._others], dtype=np.int32)
        listed = np.array([c for members in self._others for c in members], np.int32)
        starts = np.concatenate([self._first_class, ends]).astype(np.int32)
        return starts, np.concatenate([np.arange(count, dtype=np.int32), listed])
