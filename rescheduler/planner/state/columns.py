"""Arrays with a value for each pod class, which one model hands on to the next."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.pod_classes import PodClass


class Column(NamedTuple):
    """The values of some classes, with the serial numbers of those."""

    serials: Array
    values: Array
    # What else the values rest on.
    basis: Any = None


class Columns:
    """Reads facts of all pod classes into arrays, but calls on only the classes that are new.

    A class never changes, and most outlive a cycle. `kept` holds the columns between models.
    """

    def __init__(self, classes: Sequence[PodClass], kept: dict[object, Column]) -> None:
        self._classes, self._kept = classes, kept
        self._serials = np.array([each.serial for each in classes], np.int64)
        self._matches: dict[int, tuple[Array, Array, Array]] = {}

    def of(self, read: Callable[[PodClass], Any], dtype: DTypeLike = object) -> Array:
        """Returns [C], read-only. `read` is a module's function, and looks at only the class."""
        return self.update(read, lambda c: read(self._classes[c]), dtype)

    def basis(self, name: object) -> Any:
        """Returns what a column rested on when it was last updated, or None."""
        return (kept := self._kept.get(name)) and kept.basis

    def update(
        self,
        name: object,
        read: Callable[[int], Any],
        dtype: DTypeLike = object,
        basis: Any = None,
        outdated: Callable[[Any], Iterable[int]] = lambda _: (),
    ) -> Array:
        """Returns [C], read-only, and calls `read` with the row of each class that needs it.

        Those are the new ones, and the rows that `outdated` gives for the column's earlier basis.
        """
        kept, count = self._kept.get(name), len(self._classes)
        if kept is None or not kept.serials.size:
            values = np.fromiter(map(read, range(count)), dtype, count)
        else:
            rows, new = self._match(kept.serials)
            stale = sorted({*new.tolist(), *outdated(kept.basis)})
            values = kept.values.take(rows, axis=0)
            values[stale] = np.fromiter(map(read, stale), dtype, len(stale))
        values.flags.writeable = False
        self._kept[name] = Column(self._serials, values, basis)
        return values

    def _match(self, serials: Array) -> tuple[Array, Array]:
        """Returns each class's row among these serial numbers, and the classes that have none."""
        if id(serials) not in self._matches:
            order = np.argsort(serials, kind="stable")
            at = np.searchsorted(serials, self._serials, sorter=order)
            rows = order[at.clip(max=serials.size - 1)]
            self._matches[id(serials)] = serials, rows, np.flatnonzero(serials[rows] != self._serials)
        return self._matches[id(serials)][1:]
