"""Arrays with a value for each pod class or node, which one model hands on to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.changes import changed

_T = TypeVar("_T")
_Table = Mapping[str, Any]


class Column(NamedTuple):
    """The values of some rows, with the serial numbers of those, and what else they rest on."""

    serials: Array
    values: Array
    settings: object
    tables: Sequence[_Table]


class Columns(Generic[_T]):
    """Reads facts of all rows into arrays, but looks at only the rows that are new.

    A row never changes while it has its serial number, and most outlive a cycle. `kept` holds the
    columns between models, and `spans` has the rows of each namespace.
    """

    def __init__(
        self,
        rows: Sequence[_T],
        serials: Array,
        kept: dict[object, Column],
        spans: Mapping[str, range] | None = None,
    ) -> None:
        self._rows, self._serials, self._kept, self._spans = rows, serials, kept, spans or {}
        self._matches: dict[int, tuple[Array, Array, Array]] = {}

    def of(self, read: Callable[[_T], Any], dtype: DTypeLike = object) -> Array:
        """Returns a read-only column. `read` is a module's function, and looks at only its row."""
        return self.named(read, read, dtype)

    def named(
        self,
        name: object,
        read: Callable[[_T], Any],
        dtype: DTypeLike = object,
        settings: object = None,
        tables: Sequence[_Table] = (),
    ) -> Array:
        """Returns a read-only column whose values rest on more than their rows.

        `read` may also look at `settings`, and at what `tables` have in its row's namespace.
        """
        kept, rows = self._kept.get(name), self._rows
        if kept is None or not kept.serials.size or kept.settings != settings:
            values = np.fromiter(map(read, rows), dtype, len(rows))
        else:
            earlier, new = self._match(kept.serials)
            stale = set(new.tolist())
            keys = (key for pair in zip(kept.tables, tables, strict=True) for key in changed(*pair))
            for namespace in {key.partition("/")[0] for key in keys}:
                stale.update(self._spans.get(namespace, ()))
            values = kept.values.take(earlier, axis=0)
            values[list(stale)] = np.fromiter((read(rows[i]) for i in stale), dtype, len(stale))
        values.flags.writeable = False
        self._kept[name] = Column(self._serials, values, settings, tables)
        return values

    def _match(self, serials: Array) -> tuple[Array, Array]:
        """Returns each row's place among these serial numbers, and the rows that have none."""
        if id(serials) not in self._matches:
            order = np.argsort(serials, kind="stable")
            at = np.searchsorted(serials, self._serials, sorter=order)
            places = order[at.clip(max=serials.size - 1)]
            new = np.flatnonzero(serials[places] != self._serials)
            self._matches[id(serials)] = serials, places, new
        return self._matches[id(serials)][1:]
