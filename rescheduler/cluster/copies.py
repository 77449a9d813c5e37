"""Read-only copies of a dict that keeps changing, each at the cost of the changes alone."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from typing import Any

# A smaller dict is copied in a millisecond or two, and a plain copy is quicker to read.
_LARGE = 20_000
# A whole copy is made again once this share of the keys have changed since the last.
_MOST_CHANGED = 0.05


class Copies:
    """Makes copies of `live`, whose owner reports each change. No value may be None.

    A whole copy of 150,000 records would hold up the event loop for 15 ms.
    """

    def __init__(self, live: dict[str, Any], large: int = _LARGE) -> None:
        self._live, self._large = live, large
        self._latest: Mapping[str, Any] | None = None
        self._base: dict[str, Any] | None = None
        self._changes: dict[str, Any] = {}

    def changed(self, key: str) -> None:
        """Notes that a key has been set or deleted."""
        self._latest = None
        if self._base is not None:
            self._changes[key] = self._live.get(key)
            if len(self._changes) > _MOST_CHANGED * len(self._base):
                self._base, self._changes = None, {}

    def take(self) -> Mapping[str, Any]:
        """Returns a copy. It is the same object until something changes."""
        if self._latest is None:
            if self._base is None:
                self._latest = whole = self._live.copy()
                self._base = whole if len(whole) >= self._large else None
            else:
                self._latest = _Overlay(self._base, self._changes.copy(), len(self._live))
        return self._latest


class _Overlay(Mapping[str, Any]):
    """A dict with changes laid over it, in which None stands for a deleted key."""

    def __init__(self, base: dict[str, Any], changes: dict[str, Any], size: int) -> None:
        self._base, self._changes, self._size = base, changes, size

    def __len__(self) -> int:
        return self._size

    def get(self, key: str, default: Any = None) -> Any:
        value = self._changes[key] if key in self._changes else self._base.get(key)
        return default if value is None else value

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def pairs(self) -> Iterator[tuple[str, Any]]:
        changes = self._changes
        yield from (pair for pair in self._base.items() if pair[0] not in changes)
        yield from (pair for pair in changes.items() if pair[1] is not None)

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self.pairs())

    def items(self) -> ItemsView[str, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)


# The standard views would look up each key again.
class _Items(ItemsView[str, Any]):
    _mapping: _Overlay

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return self._mapping.pairs()


class _Values(ValuesView[Any]):
    _mapping: _Overlay

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.pairs())
