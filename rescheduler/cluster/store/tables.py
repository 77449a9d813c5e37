"""The current records of a cluster, kept up by watch events, from which snapshots are taken."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Unusable, Wire
from rescheduler.cluster.records.pods import Pod, bare_pod
from rescheduler.cluster.store.limits import require_within_limit
from rescheduler.cluster.store.snapshot import SOURCES, SetAside, Snapshot, Source
from rescheduler.errors import UserError

_TEXT_MAPS = ("labels", "annotations", "matchLabels", "nodeSelector", "selector")
# A Service's `selector` is a map of text. That of a budget or a workload has these parts.
_SELECTOR_PARTS = {"matchLabels", "matchExpressions"}

_NAMESPACE = re.compile(r"[a-z0-9-]*")


class _Name(Wire, frozen=True):
    name: str = ""
    namespace: str = ""


class _Identity(Wire, frozen=True):
    metadata: _Name = _Name()


def _without_nulls(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    if not isinstance(value, dict):
        return value
    if key in _TEXT_MAPS and not (key == "selector" and value.keys() <= _SELECTOR_PARTS):
        # These stay, as empty text. One may be a pin, or part of a selector.
        return {name: "" if each is None else each for name, each in value.items()}
    return {name: _without_nulls(each, name) for name, each in value.items() if each is not None}


class Table:
    """The current records of one kind, and the sink of its watch.

    It calls `changed(old, new)` for each record that is added, changed or dropped. An object that
    cannot be understood is set aside, so that it stops nothing else.
    """

    def __init__(self, source: Source, changed: Callable[[Any, Any], None]) -> None:
        self.source = source
        self.records: dict[str, Any] = {}
        self.set_aside: dict[str, SetAside] = {}
        # Of the list under way: what is new or changed, and the records that it has yet to show.
        self._listing: dict[str, Any] = {}
        self._unlisted: dict[str, Any] = {}
        self._listed_aside: dict[str, SetAside] = {}
        self._copy: Mapping[str, Any] | None = None
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(source.wire, strict=False)
        self._notify = changed

    def begin(self) -> None:
        """Starts a new list, forgetting any that was never committed."""
        self._listing, self._unlisted, self._listed_aside = {}, self.records.copy(), {}

    def listed(self, item: Raw | bytes) -> None:
        """Adds an object to the list under way."""
        key, record, aside = self._decode(item, strict=False)
        if aside:
            self._listed_aside[key] = aside
        if record is not None and record != self._unlisted.pop(key, None):
            self._listing[key] = record

    def commit(self) -> None:
        """Replaces the records with the finished list, and reports each difference."""
        listing, gone, records = self._listing, self._unlisted, self.records
        self._listing, self._unlisted = {}, {}
        for key in self.set_aside | self._listed_aside:
            self._note(key, self._listed_aside.get(key))
        for key in gone:
            self._changed(records.pop(key), None)
        for key, record in listing.items():
            old = records.get(key)
            records[key] = record
            self._changed(old, record)

    def put(self, item: Raw | bytes, *, strict: bool = False) -> None:
        """Adds or updates an object. An event that changes no field of the record is dropped.

        With `strict`, an object that no API server would have stored raises a UserError.
        """
        self._store(*self._decode(item, strict))

    def drop(self, item: Raw | bytes) -> None:
        """Removes a deleted object."""
        self._store(self._key(msgspec.json.decode(item, type=_Identity).metadata), None, None)

    def _store(self, key: str, record: Any, aside: SetAside | None) -> None:
        if aside or self.set_aside:
            self._note(key, aside)
        if (old := self.records.get(key)) != record:
            if record is None:
                del self.records[key]
            else:
                self.records[key] = record
            self._changed(old, record)

    def _note(self, key: str, aside: SetAside | None) -> None:
        old = self.set_aside.pop(key, None)
        if aside:
            self.set_aside[key] = aside
        if old != aside:
            self._notify(old, aside)

    def copy(self) -> Mapping[str, Any]:
        """Returns a copy of the records.

        It is the same object until something changes, so that its readers need not compare.
        """
        if self._copy is None:
            self._copy = self.records.copy()
        return self._copy

    def _decode(self, item: Raw | bytes, strict: bool) -> tuple[str, Any, SetAside | None]:
        """Decodes an object's JSON into its key, its record or None, and why it is set aside."""
        kind = self.source.kind
        try:
            wire = self._wire(item)
            if not wire.metadata.name:
                raise ValueError("it has no metadata.name")
            if strict and not _NAMESPACE.fullmatch(name := wire.metadata.namespace):
                raise ValueError(f"{name!r} cannot be the name of a namespace")
            return self._key(wire.metadata), wire.record(), None
        except ValueError as error:
            key, record = "with no readable name", None
            with contextlib.suppress(ValueError):
                key = self._key(msgspec.json.decode(item, type=_Identity).metadata)
            if strict and not isinstance(error, Unusable):
                raise UserError(f"{kind.name} {key} is malformed: {error}") from None
            with contextlib.suppress(ValueError):
                record = bare_pod(item) if kind is kinds.POD else None
            return key, record, SetAside(kind, key, str(error)[:200])

    def _wire(self, item: Raw | bytes) -> Any:
        try:
            return self._decoder.decode(item)
        except msgspec.ValidationError:
            # To Kubernetes a null is an absent field, and client libraries print many.
            bare = _without_nulls(msgspec.json.decode(item))
            return self._decoder.decode(msgspec.json.encode(bare))

    def _changed(self, old: Any, new: Any) -> None:
        self._copy = None
        self._notify(old, new)

    def _key(self, metadata: _Name) -> str:
        if self.source.kind.namespaced:
            return f"{metadata.namespace or 'default'}/{metadata.name}"
        return metadata.name


class OwnerIndex:
    """An index of pods by their owner, `Pod.owner_key`.

    An owner's pods stay the same tuple until one of them changes.
    """

    def __init__(self) -> None:
        self._settled: dict[str, tuple[Pod, ...]] = {}
        # By name, so that an event costs the same however many pods an owner has.
        self._changing: dict[str, dict[str, Pod]] = {}

    def update(self, old: Pod | None, new: Pod | None) -> None:
        """Applies the addition, change or removal of one pod."""
        if old:
            members = self._members(owner_key := old.owner_key)
            del members[old.name]
            if not members:
                del self._changing[owner_key]
        if new:
            self._members(new.owner_key)[new.name] = new

    def _members(self, owner_key: str) -> dict[str, Pod]:
        if (members := self._changing.get(owner_key)) is None:
            members = {pod.name: pod for pod in self._settled.pop(owner_key, ())}
            self._changing[owner_key] = members
        return members

    def of(self, owner_key: str) -> Collection[Pod]:
        """Returns the present pods of an owner."""
        members = self._changing.get(owner_key)
        return self._settled.get(owner_key, ()) if members is None else members.values()

    def copy(self) -> Mapping[str, tuple[Pod, ...]]:
        """Returns every owner's pods, in a mapping that later events leave alone."""
        while self._changing:
            owner_key, members = self._changing.popitem()
            self._settled[owner_key] = tuple(members.values())
        return self._settled.copy()


class Store:
    """The current records of a cluster, in one table for each kind.

    Each of `listeners` is called with `(old, new)` for every change to a record.
    """

    def __init__(self) -> None:
        self.listeners: list[Callable[[Any, Any], None]] = []
        self.tables = {source.kind: Table(source, self._changed) for source in SOURCES}
        self.pods_by_owner = OwnerIndex()
        self.version = 0
        live: dict[str, Any] = {t.source.table: t.records for t in self.tables.values()}
        self._view = Snapshot(**live)

    def _changed(self, old: Any, new: Any) -> None:
        self.version += 1
        if isinstance(old or new, Pod):
            self.pods_by_owner.update(old, new)
        for listener in self.listeners:
            listener(old, new)

    def load(self, objects: Iterable[tuple[str, str, Raw | bytes]]) -> None:
        """Adds objects, each given as (apiVersion, kind, JSON).

        Kinds that planning does not read are passed over.
        """
        tables = {(kind.group, kind.name.lower()): table for kind, table in self.tables.items()}
        by_name = {kind.name.lower(): table for kind, table in self.tables.items()}
        for api_version, kind, item in objects:
            group, kind = api_version.rpartition("/")[0], kind.lower()
            if table := tables.get((group, kind)) if api_version else by_name.get(kind):
                table.put(item, strict=True)
                require_within_limit(table.source.kind, len(table.records))

    def view(self) -> Snapshot:
        """Returns the live tables, uncopied and without `pods_by_owner`.

        Events change them, so finish with the view before the event loop runs again.
        """
        return self._view

    def snapshot(self, **measured: Any) -> Snapshot:
        """Returns a copy that later events leave alone. Records are immutable, so it is shallow."""
        tables: dict[str, Any] = {t.source.table: t.copy() for t in self.tables.values()}
        aside = sorted(each for t in self.tables.values() for each in t.set_aside.values())
        by_owner = self.pods_by_owner.copy()
        return Snapshot(**tables, pods_by_owner=by_owner, set_aside=tuple(aside), **measured)
