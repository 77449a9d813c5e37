"""The cluster at one moment, and the store that it is taken from."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from rescheduler.cluster import access, controllers, kinds, network, storage
from rescheduler.cluster import namespaces as ns
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.moves import Move
from rescheduler.cluster.nodes import Node, WireNode
from rescheduler.cluster.pods import Pod, WirePod
from rescheduler.cluster.telemetry import Traffic, Usage
from rescheduler.cluster.tenants import Tenant, WireTenant
from rescheduler.cluster.wire import Wire
from rescheduler.errors import UserError


class Snapshot(Struct, frozen=True):
    """Each table is keyed by "namespace/name", or by name for a kind that has no namespace."""

    pods: Mapping[str, Pod] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    namespaces: Mapping[str, ns.Namespace] = field(default_factory=dict)
    deployments: Mapping[str, controllers.Controller] = field(default_factory=dict)
    replica_sets: Mapping[str, controllers.Controller] = field(default_factory=dict)
    stateful_sets: Mapping[str, controllers.Controller] = field(default_factory=dict)
    budgets: Mapping[str, ns.DisruptionBudget] = field(default_factory=dict)
    quotas: Mapping[str, ns.Quota] = field(default_factory=dict)
    limit_ranges: Mapping[str, ns.LimitRange] = field(default_factory=dict)
    services: Mapping[str, network.Service] = field(default_factory=dict)
    network_policies: Mapping[str, network.NetworkPolicy] = field(default_factory=dict)
    claims: Mapping[str, storage.Claim] = field(default_factory=dict)
    volumes: Mapping[str, storage.Volume] = field(default_factory=dict)
    drivers: Mapping[str, storage.Drivers] = field(default_factory=dict)
    attachments: Mapping[str, storage.Attachment] = field(default_factory=dict)
    roles: Mapping[str, access.Role] = field(default_factory=dict)
    cluster_roles: Mapping[str, access.Role] = field(default_factory=dict)
    role_bindings: Mapping[str, access.Binding] = field(default_factory=dict)
    cluster_role_bindings: Mapping[str, access.Binding] = field(default_factory=dict)
    tenants: Mapping[str, Tenant] = field(default_factory=dict)
    moves: Mapping[str, Move] = field(default_factory=dict)
    traffic: Traffic = Traffic()
    usage: Usage = field(default_factory=dict)
    # The kinds that we were not allowed to read.
    unreadable: frozenset[Kind] = frozenset()

    def workload(self, move: Move) -> controllers.Controller | None:
        kind, _, name = move.spec.workload.partition("/")
        tables = {"Deployment": self.deployments, "StatefulSet": self.stateful_sets}
        return tables.get(kind, self.replica_sets).get(f"{move.namespace}/{name}")


class Source(NamedTuple):
    """A kind that planning reads."""

    kind: Kind
    table: str
    wire: type
    # What is lost if we may not read it. Without a kind that has no such text, nothing is planned.
    without: str = ""


_RBAC = "the rbac criterion drops out"
_CLAIMS = "pods with a claim stay"
SOURCES = (
    Source(kinds.POD, "pods", WirePod),
    Source(kinds.NODE, "nodes", WireNode),
    Source(kinds.NAMESPACE, "namespaces", ns.WireNamespace),
    Source(kinds.DEPLOYMENT, "deployments", controllers.WireDeployment),
    Source(kinds.REPLICA_SET, "replica_sets", controllers.WireReplicaSet),
    Source(kinds.STATEFUL_SET, "stateful_sets", controllers.WireStatefulSet),
    Source(kinds.DISRUPTION_BUDGET, "budgets", ns.WireDisruptionBudget),
    Source(kinds.SERVICE, "services", network.WireService),
    Source(kinds.MOVE, "moves", Move),
    Source(kinds.TENANT, "tenants", WireTenant),
    Source(
        kinds.QUOTA,
        "quotas",
        ns.WireQuota,
        "the quota criterion drops out, and a surge may run into a quota and roll back",
    ),
    Source(
        kinds.LIMIT_RANGE,
        "limit_ranges",
        ns.WireLimitRange,
        "default requests that are newer than a pod are not counted",
    ),
    Source(
        kinds.NETWORK_POLICY,
        "network_policies",
        network.WireNetworkPolicy,
        "the networkPolicy criterion drops out, and no pod surges",
    ),
    Source(kinds.CLAIM, "claims", storage.WireClaim, _CLAIMS),
    Source(kinds.VOLUME, "volumes", storage.WireVolume, _CLAIMS),
    Source(kinds.CSI_NODE, "drivers", storage.WireCsiNode, _CLAIMS),
    Source(kinds.ATTACHMENT, "attachments", storage.WireAttachment, _CLAIMS),
    Source(kinds.ROLE, "roles", access.WireRole, _RBAC),
    Source(kinds.CLUSTER_ROLE, "cluster_roles", access.WireRole, _RBAC),
    Source(kinds.ROLE_BINDING, "role_bindings", access.WireBinding, _RBAC),
    Source(kinds.CLUSTER_ROLE_BINDING, "cluster_role_bindings", access.WireBinding, _RBAC),
)


class _Name(Wire, frozen=True):
    name: str = ""
    namespace: str = ""


class _Identity(Wire, frozen=True):
    metadata: _Name = _Name()


class Table:
    """The records of one kind. A watch feeds it, and it tells `changed(old, new)`."""

    def __init__(self, source: Source, changed: Callable[[Any, Any], None]) -> None:
        self.source = source
        self.records: dict[str, Any] = {}
        self._listing: dict[str, Any] = {}
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(source.wire, strict=False)
        self._changed = changed

    def begin(self) -> None:
        self._listing = {}

    def listed(self, item: Raw | bytes) -> None:
        key, record = self.decode(item)
        # Keeping the old record where it is equal means that a new list needs no second copy.
        old = self.records.get(key)
        self._listing[key] = old if old == record else record

    def commit(self) -> None:
        old, self.records, self._listing = self.records, self._listing, {}
        for key, record in self.records.items():
            if (before := old.pop(key, None)) is not record:
                self._changed(before, record)
        for record in old.values():
            self._changed(record, None)

    def put(self, item: Raw | bytes) -> None:
        key, record = self.decode(item)
        if (old := self.records.get(key)) != record:
            self.records[key] = record
            self._changed(old, record)

    def drop(self, item: Raw | bytes) -> None:
        key = self._key(msgspec.json.decode(item, type=_Identity).metadata)
        if (old := self.records.pop(key, None)) is not None:
            self._changed(old, None)

    def decode(self, item: Raw | bytes) -> tuple[str, Any]:
        try:
            wire = self._decoder.decode(item)
            if not wire.metadata.name:
                raise ValueError("it has no metadata.name")
            return self._key(wire.metadata), wire.record()
        except ValueError as error:
            try:
                name = self._key(msgspec.json.decode(item, type=_Identity).metadata)
            except ValueError:
                name = "with no readable name"
            raise UserError(f"{self.source.kind.name} {name} is malformed: {error}") from None

    def _key(self, metadata: _Name) -> str:
        if self.source.kind.namespaced:
            return f"{metadata.namespace or 'default'}/{metadata.name}"
        return metadata.name


class Store:
    """One table for each kind. Listeners hear of every change to something that we keep."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[Any, Any], None]] = []
        self.tables = {source.kind: Table(source, self._changed) for source in SOURCES}
        self.version = 0

    def _changed(self, old: Any, new: Any) -> None:
        self.version += 1
        for listener in self.listeners:
            listener(old, new)

    def load(self, objects: Iterable[tuple[str, str, Raw | bytes]]) -> None:
        """Takes (apiVersion, kind, JSON). Kinds that planning does not read are passed over."""
        tables = {(kind.group, kind.name): table for kind, table in self.tables.items()}
        by_name = {kind.name: table for kind, table in self.tables.items()}
        for api_version, kind, item in objects:
            group = api_version.rpartition("/")[0]
            if table := tables.get((group, kind)) if api_version else by_name.get(kind):
                table.put(item)

    def view(self) -> Snapshot:
        """The live tables, for a look that ends before the event loop runs again."""
        tables: dict[str, Any] = {t.source.table: t.records for t in self.tables.values()}
        return Snapshot(**tables)

    def snapshot(self, **measured: Any) -> Snapshot:
        """A copy that later events leave alone. Records are immutable, so it is shallow."""
        tables: dict[str, Any] = {t.source.table: dict(t.records) for t in self.tables.values()}
        return Snapshot(**tables, **measured)
