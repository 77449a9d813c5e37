"""What every API object's JSON has in common. Fields that no struct names are never decoded."""

import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from rescheduler.cluster import well_known
from rescheduler.cluster.sharing import shared, shared_set

Json = dict[str, Any]
Labels = frozenset[tuple[str, str]]


class Wire(Struct, frozen=True, rename="camel", gc=False, omit_defaults=True):
    """A part of an API object, named as Kubernetes names it."""


class Record(Struct, frozen=True, gc=False):
    """What we keep of an API object."""


class Owner(Wire, frozen=True, cache_hash=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    api_version: str = ""
    controller: bool | None = None


class Metadata(Wire, frozen=True):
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
    def home(self) -> str:
        """Its namespace. A manifest may leave that out."""
        return sys.intern(self.namespace or "default")

    @property
    def controller(self) -> Owner | None:
        return next((shared(o) for o in self.owner_references or () if o.controller), None)

    @property
    def label_set(self) -> Labels:
        return label_set(self.labels)

    @property
    def pin(self) -> str:
        return well_known.pin(self.annotations or {}, self.labels or {})

    def annotation(self, key: str) -> str:
        return (self.annotations or {}).get(key, "")


class Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class Object(Wire, frozen=True):
    metadata: Metadata


def label_set(labels: Mapping[str, str] | None) -> Labels:
    return shared_set(frozenset((labels or {}).items()))


def seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def label(labels: Labels, key: str) -> str | None:
    return next((value for name, value in labels if name == key), None)


def at_or_after(version: str, other: str) -> bool:
    """Of two resource versions, which are decimal numbers of any length."""
    return (len(version), version) >= (len(other), other)
