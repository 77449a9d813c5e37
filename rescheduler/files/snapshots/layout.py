"""Writes and reads saved snapshots.

A snapshot is a Kubernetes List: its version, the objects, and then their context.

Users keep these files, so every later release must open version 1. Whatever else a later version
changes, it starts with the same first item, by which this release knows to refuse it.
"""

from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.pool_history import PoolHistories
from rescheduler.cluster.records.profiles import NO_PROFILES, PARTS, UNKNOWN, Profiles
from rescheduler.cluster.records.telemetry import End, Flow, Prices, Traffic, Usage, Use
from rescheduler.cluster.records.versions import Version, kubelet_version
from rescheduler.cluster.store.snapshot import SOURCES
from rescheduler.config.parse import parse_policy
from rescheduler.config.policy import Policy
from rescheduler.config.values import Duration
from rescheduler.errors import UserError
from rescheduler.files.dumps import read_dump
from rescheduler.files.flows import MAX_RATE
from rescheduler.files.snapshots.allow_list import allowed

VERSION = 1
_API_VERSION, _FIRST, _LAST = "rescheduler.io/v1", "SnapshotVersion", "SnapshotContext"
_AGAIN = "save it again with `rescheduler snapshot`"

_Amount = Annotated[float, Meta(ge=0, le=MAX_RATE)]
_End = tuple[str, str, Literal["", "pod", "workload", "service"]]
_Profile = Annotated[
    list[Annotated[int, Meta(ge=UNKNOWN, lt=2**31)]],
    Meta(min_length=PARTS + 1, max_length=PARTS + 1),
]
_PROFILE_TABLES = ("pods", "system", "jobs", "stalls")
_T = TypeVar("_T")


class Context(NamedTuple):
    """The inputs of a plan other than the cluster's objects, such as the config and traffic."""

    now: float
    policy: Policy
    traffic: Traffic
    usage: Usage
    unreadable: frozenset[Kind]
    warnings: list[str]
    prices: Prices = Prices()
    version: Version | None = None
    # False for a snapshot of release 0.1, which kept no hints and no annotation that routes.
    has_routing: bool = True
    profiles: Profiles = NO_PROFILES
    pool_history: PoolHistories | None = None


# The file has types of its own, so that a change to the planner's records cannot change it.
class _Version(Struct):
    version: int


class _Traffic(Struct, rename="camel"):
    state: Literal["off", "fresh", "empty", "stale", "unknown"]
    source: str
    client_first: bool
    warnings: tuple[str, ...]
    flows: list[tuple[_End, _End, _Amount]]
    cross_zone_share: Annotated[float, Meta(ge=0, le=1)] | None = None


class _Profiles(Struct):
    days: Annotated[list[Annotated[int, Meta(ge=0)]], Meta(min_length=PARTS, max_length=PARTS)]
    warnings: tuple[str, ...] = ()
    pods: dict[str, _Profile] = {}
    system: dict[str, _Profile] = {}
    jobs: dict[str, _Profile] = {}
    stalls: dict[str, _Profile] = {}


class _Context(Struct, rename="camel"):
    taken_at: Annotated[datetime, Meta(tz=True)]
    config: Json
    unreadable: list[str]
    warnings: list[str]
    traffic: _Traffic
    # Namespace, pod, millicores and bytes.
    usage: list[tuple[str, str, _Amount, _Amount]]
    kubernetes: Version | UnsetType | None = UNSET
    # Hourly prices: by node, and by instance type, capacity type and zone.
    node_prices: dict[str, _Amount] = {}
    offering_prices: list[tuple[str, str, str, _Amount]] = []
    profiles: _Profiles | None = None
    # It is a stored format already.
    pool_history: PoolHistories | None = None


class Writer:
    """Writes a snapshot as the objects arrive, one to a line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(b'{"apiVersion":"v1","kind":"List","items":[\n')
        self._item({"apiVersion": _API_VERSION, "kind": _FIRST, "version": VERSION})

    def add(self, kind: Kind, items: Iterable[Raw | bytes]) -> None:
        """Writes objects of one kind, with only their allowed fields."""
        for item in items:
            self._item(allowed(kind, msgspec.json.decode(item)))

    def finish(self, context: Context) -> None:
        """Writes the context and ends the List. The caller closes the file."""
        traffic = context.traffic
        last = {
            "apiVersion": _API_VERSION,
            "kind": _LAST,
            "takenAt": timestamp(context.now),
            "config": _config(context.policy),
            "unreadable": sorted(kind.plural for kind in context.unreadable),
            "warnings": context.warnings,
            "traffic": _Traffic(
                traffic.state,
                traffic.source,
                traffic.client_first,
                traffic.warnings,
                [(f.source, f.destination, f.bytes_per_second) for f in traffic.flows],
                traffic.cross_zone_share,
            ),
            "kubernetes": context.version,
            "usage": [(*pod, *use) for pod, use in context.usage.items()],
            "nodePrices": context.prices.nodes,
            "offeringPrices": [(*key, price) for key, price in context.prices.offerings.items()],
            "profiles": _saved_profiles(context.profiles),
            "poolHistory": context.pool_history,
        }
        self._item(last, b"\n]}\n")

    def _item(self, item: Json, end: bytes = b",\n") -> None:
        self._file.write(msgspec.json.encode(item) + end)


def _saved_profiles(profiles: Profiles) -> _Profiles:
    tables = (
        {name: each.tolist() for name, each in getattr(profiles, table).items()}
        for table in _PROFILE_TABLES
    )
    return _Profiles(list(profiles.days), profiles.warnings, *tables)


def _profiles(saved: _Profiles) -> Profiles:
    pods, system, jobs, stalls = (
        {name: array("i", each) for name, each in getattr(saved, table).items()}
        for table in _PROFILE_TABLES
    )
    return Profiles(pods, system, jobs, stalls, tuple(saved.days), warnings=saved.warnings)


def _config(policy: Policy) -> Json:
    """The keys that differ from their defaults, but not how to reach and ask Prometheus."""

    def spelled(value: float | str | Json) -> str | Json:
        if isinstance(value, dict):
            return dict(value)
        if isinstance(value, str):
            return str(value)
        digits = f"{value:f}".rstrip("0").rstrip(".")
        return f"{digits}s" if isinstance(value, Duration) else digits

    def changed(mine: Any, default: Any) -> Any:
        if not isinstance(mine, dict) or not isinstance(default, dict):
            return mine
        return {k: changed(v, default.get(k)) for k, v in mine.items() if v != default.get(k)}

    mine, default = (msgspec.to_builtins(each, enc_hook=spelled) for each in (policy, Policy()))
    del mine["prometheus"], mine["pauseWhen"]
    for key in ("source", "query", "labels"):
        del mine["traffic"][key]
    return {key: value for key, value in changed(mine, default).items() if value != {}}


class Reader:
    """Reads a saved snapshot or a kubectl dump.

    `context` is set once `objects` is exhausted, and stays None for a dump. `kubelets` then has
    the releases that its nodes report.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.context: Context | None = None
        self.kubelets: set[Version] = set()

    def objects(self) -> Iterator[tuple[str, str, bytes | Raw]]:
        """Yields (apiVersion, kind, JSON) for each of the cluster's objects."""
        versioned = False
        for api_version, kind, item in read_dump(self._path):
            if kind == _FIRST and api_version == _API_VERSION:
                self._check(self._decode(item, kind, _Version).version)
                versioned = True
            elif kind == _LAST and api_version == _API_VERSION:
                if not versioned:
                    raise self._error(f"has lost its first item, the {_FIRST}; {_AGAIN}")
                self.context = self._context(self._decode(item, kind, _Context))
            else:
                if kind == kinds.NODE.name and (release := kubelet_version(item)):
                    self.kubelets.add(release)
                yield api_version, kind, item
        if versioned and self.context is None:
            raise self._error(f"has lost its last item, the {_LAST}; {_AGAIN}")

    def _check(self, version: int) -> None:
        if version != VERSION:
            remedy = "upgrade rescheduler to open it" if version > VERSION else _AGAIN
            raise self._error(
                f"has format version {version}, and this release reads version {VERSION}; {remedy}"
            )

    def _context(self, saved: _Context) -> Context:
        config, traffic = msgspec.json.encode(saved.config).decode(), saved.traffic
        flows = tuple(Flow(End(*one), End(*other), rate) for one, other, rate in traffic.flows)
        return Context(
            saved.taken_at.timestamp(),
            parse_policy(config, f"the config in snapshot {self._path}"),
            Traffic(
                traffic.state,
                flows,
                traffic.client_first,
                traffic.source,
                traffic.warnings,
                cross_zone_share=traffic.cross_zone_share,
            ),
            {(namespace, pod): Use(cpu, memory) for namespace, pod, cpu, memory in saved.usage},
            frozenset(s.kind for s in SOURCES if s.without and s.kind.plural in saved.unreadable),
            saved.warnings,
            Prices(saved.node_prices, {row[:3]: row[3] for row in saved.offering_prices}),
            version=saved.kubernetes or None,
            has_routing=saved.kubernetes is not UNSET,
            profiles=_profiles(saved.profiles) if saved.profiles else NO_PROFILES,
            pool_history=saved.pool_history,
        )

    def _decode(self, item: bytes | Raw, kind: str, wanted: type[_T]) -> _T:
        try:
            return msgspec.json.decode(item, type=wanted)
        except msgspec.ValidationError as error:
            raise self._error(f"has a malformed {kind} ({error}); {_AGAIN}") from None

    def _error(self, problem: str) -> UserError:
        return UserError(f"snapshot {self._path} {problem}")
