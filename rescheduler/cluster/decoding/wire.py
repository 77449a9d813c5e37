"""What every API object's JSON has in common. Fields that no struct names are never decoded."""

import re
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.sharing import shared, shared_set

Json = dict[str, Any]
Labels = frozenset[tuple[str, str]]

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class Unusable(ValueError):
    """A value that the API server stores, but that makes no sense, such as `memory: 1e200`.

    Its object is set aside even where it comes from a file, in which other faults are an error.
    """


class Wire(Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """The base of structs that mirror the API's JSON, under Kubernetes's own field names."""


class Record(Struct, frozen=True, gc=False):
    """The base of the compact, immutable structs that we keep of API objects."""


class Owner(Wire, frozen=True, cache_hash=True):
    """An entry of `metadata.ownerReferences`."""

    kind: str = ""
    name: str = ""
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Metadata(Wire, frozen=True):
    """The fields of an object's `metadata` that we read."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] | None = None

    @property
    def namespace_or_default(self) -> str:
        """The object's namespace, or "default" where a manifest leaves it out."""
        return sys.intern(self.namespace or "default")

    @property
    def controller(self) -> Owner | None:
        """The owner reference that controls the object, if any."""
        return next((shared(o) for o in self.owner_references or () if o.controller), None)

    @property
    def label_set(self) -> Labels:
        """The object's labels, as an interned set of pairs."""
        return label_set(self.labels)

    @property
    def pin(self) -> str:
        """The annotation that forbids moving the object's pods, or ""."""
        return well_known.pin(self.annotations or {}, self.labels or {}, pod=False)

    @property
    def evictable(self) -> bool:
        """Whether the object's owner lifts our cautions about moving its pods."""
        return self._evict() in ("true", well_known.ALLOW_DOWNTIME)

    @property
    def stoppable(self) -> bool:
        """Whether the object's owner accepts that no replica serves while one moves."""
        return self._evict() == well_known.ALLOW_DOWNTIME

    def _evict(self) -> str:
        value = self.annotation(well_known.EVICT) or (self.labels or {}).get(well_known.EVICT, "")
        return value.strip().lower()

    def annotation(self, key: str) -> str:
        """Returns an annotation's value, or ""."""
        return (self.annotations or {}).get(key, "")


class Condition(Wire, frozen=True):
    """An entry of `status.conditions`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class Object(Wire, frozen=True):
    """The base of whole API objects, which have metadata."""

    metadata: Metadata


def label_set(labels: Mapping[str, str] | None) -> Labels:
    """Converts labels to an interned set of (key, value) pairs."""
    return shared_set(frozenset((labels or {}).items()))


def seconds(timestamp: str | None) -> float:
    """Converts an RFC 3339 timestamp to Unix time. A missing one is 0."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def is_name(text: str) -> bool:
    """Whether an object could have this name."""
    return _NAME.fullmatch(text) is not None


def label(labels: Labels, key: str) -> str | None:
    """Returns the value of a label, or None."""
    return next((value for name, value in labels if name == key), None)


def at_or_after(version: str, other: str) -> bool:
    """Whether one resource version is at least as new as another.

    Both are decimal numbers of any length.
    """
    return (len(version), version) >= (len(other), other)
