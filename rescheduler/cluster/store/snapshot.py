"""The cluster at one moment, and the kinds of object that it is made of."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.owners import OwnerKind, owner_kind
from rescheduler.cluster.records import autoscalers, controllers, network, rbac, routes, storage
from rescheduler.cluster.records import namespaces as ns
from rescheduler.cluster.records import node_pools as pools
from rescheduler.cluster.records import other_controllers as others
from rescheduler.cluster.records.endpoint_slices import EndpointSlice, WireEndpointSlice
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.nodes import Node, WireNode
from rescheduler.cluster.records.pods import Pod, WirePod
from rescheduler.cluster.records.pool_history import PoolHistories
from rescheduler.cluster.records.profiles import NO_PROFILES, Profiles
from rescheduler.cluster.records.runtime_classes import RuntimeClass, WireRuntimeClass
from rescheduler.cluster.records.scale_ups import REASON, ScaleUp, WireScaleUp
from rescheduler.cluster.records.selectors import Taint
from rescheduler.cluster.records.telemetry import Prices, Traffic, Usage
from rescheduler.cluster.records.tenants import Tenant, WireTenant
from rescheduler.cluster.records.versions import Version


class SetAside(NamedTuple):
    """An object that cannot be understood, and so is left out of the cluster's records."""

    kind: Kind
    key: str
    problem: str

    @property
    def namespace(self) -> str:
        """Its namespace, or "" if its kind has none."""
        return self.key.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind.name} {self.key} is set aside: {self.problem}"


class Snapshot(Struct, frozen=True):
    """The cluster's records at one moment, with measured traffic and use: the planner's input.

    Each table is keyed by "namespace/name", or by name for a kind that has no namespace.
    """

    pods: Mapping[str, Pod] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    namespaces: Mapping[str, ns.Namespace] = field(default_factory=dict)
    deployments: Mapping[str, controllers.Controller] = field(default_factory=dict)
    replica_sets: Mapping[str, controllers.Controller] = field(default_factory=dict)
    stateful_sets: Mapping[str, controllers.Controller] = field(default_factory=dict)
    postgres_clusters: Mapping[str, controllers.Controller] = field(default_factory=dict)
    rollouts: Mapping[str, controllers.Controller] = field(default_factory=dict)
    daemon_sets: Mapping[str, others.OtherController] = field(default_factory=dict)
    jobs: Mapping[str, others.OtherController] = field(default_factory=dict)
    replication_controllers: Mapping[str, others.OtherController] = field(default_factory=dict)
    hpas: Mapping[str, autoscalers.HorizontalAutoscaler] = field(default_factory=dict)
    vpas: Mapping[str, autoscalers.VerticalAutoscaler] = field(default_factory=dict)
    pdbs: Mapping[str, ns.DisruptionBudget] = field(default_factory=dict)
    quotas: Mapping[str, ns.Quota] = field(default_factory=dict)
    limit_ranges: Mapping[str, ns.LimitRange] = field(default_factory=dict)
    services: Mapping[str, network.Service] = field(default_factory=dict)
    endpoint_slices: Mapping[str, EndpointSlice] = field(default_factory=dict)
    ingresses: Mapping[str, routes.Route] = field(default_factory=dict)
    http_routes: Mapping[str, routes.Route] = field(default_factory=dict)
    grpc_routes: Mapping[str, routes.Route] = field(default_factory=dict)
    target_group_bindings: Mapping[str, routes.Route] = field(default_factory=dict)
    network_policies: Mapping[str, network.NetworkPolicy] = field(default_factory=dict)
    claims: Mapping[str, storage.Claim] = field(default_factory=dict)
    volumes: Mapping[str, storage.Volume] = field(default_factory=dict)
    storage_classes: Mapping[str, storage.StorageClass] = field(default_factory=dict)
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    drivers: Mapping[str, storage.Drivers] = field(default_factory=dict)
    attachments: Mapping[str, storage.Attachment] = field(default_factory=dict)
    roles: Mapping[str, rbac.Role] = field(default_factory=dict)
    cluster_roles: Mapping[str, rbac.Role] = field(default_factory=dict)
    role_bindings: Mapping[str, rbac.Binding] = field(default_factory=dict)
    cluster_role_bindings: Mapping[str, rbac.Binding] = field(default_factory=dict)
    tenants: Mapping[str, Tenant] = field(default_factory=dict)
    moves: Mapping[str, Move] = field(default_factory=dict)
    scale_ups: Mapping[str, ScaleUp] = field(default_factory=dict)
    node_pools: Mapping[str, pools.NodePool] = field(default_factory=dict)
    node_claims: Mapping[str, pools.NodeClaim] = field(default_factory=dict)
    autoscaler_status: Mapping[str, pools.AutoscalerStatus] = field(default_factory=dict)
    # The pods again, by `Pod.owner_key` and in no order.
    pods_by_owner: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    traffic: Traffic = Traffic()
    usage: Usage = field(default_factory=dict)
    profiles: Profiles = NO_PROFILES
    prices: Prices = Prices()
    # When the service first saw each taint, by the name of its node.
    taints_seen: Mapping[tuple[str, Taint], float] = field(default_factory=dict)
    # What the service has seen each pool of nodes do, or None if none has watched.
    pool_history: PoolHistories | None = None
    # The kinds that we were not allowed to read.
    unreadable: frozenset[Kind] = frozenset()
    set_aside: tuple[SetAside, ...] = ()
    # The namespaces whose new pods the webhook would not steer, each with the cause.
    unsteerable: Mapping[str, str] = field(default_factory=dict)
    # The pods that another tool is trying to evict, by key.
    asked_to_leave: frozenset[str] = frozenset()
    # The pods that a person asks us to move, by key.
    requested: frozenset[str] = frozenset()
    # Why `pauseWhen` lets no move start, by namespace or under `EVERYWHERE`.
    pauses: Mapping[str, str] = field(default_factory=dict)
    # The API server's release, if it is known.
    version: Version | None = None

    def __repr__(self) -> str:
        # `asyncio.run` takes the repr of what it returns, and a large cluster's takes a gigabyte.
        return f"<Snapshot of {len(self.nodes):,} nodes and {len(self.pods):,} pods>"

    @property
    def paused(self) -> str:
        """Says that the emergency stop is set, and where, or is ""."""
        # Some platforms let nobody annotate kube-system, so our own namespace counts too.
        binding = self.cluster_role_bindings.get("rescheduler")
        accounts = [user.split(":") for user in binding.users] if binding else []
        own = [each[2] for each in accounts if len(each) == 4 and each[3] == "rescheduler"]
        found = filter(None, map(self.namespaces.get, ("kube-system", *own)))
        return next((f"namespace {n.name} has {n.paused}" for n in found if n.paused), "")

    def with_pods(self, more: Iterable[Pod]) -> Self:
        """Returns a copy that also has these pods.

        Each takes the place of any pod of its name, which must be of the same owner.
        """
        pods, by_owner = dict(self.pods), dict(self.pods_by_owner)
        added: dict[str, dict[str, Pod]] = {}
        for pod in more:
            pods[pod.key] = added.setdefault(pod.owner_key, {})[pod.name] = pod
        for key, own in added.items():
            others = (each for each in by_owner.get(key, ()) if each.name not in own)
            by_owner[key] = (*others, *own.values())
        return replace(self, pods=pods, pods_by_owner=by_owner)

    def owners(self, kind: OwnerKind | None) -> Mapping[str, controllers.Controller]:
        """Returns the table of a kind of owner. That of an unknown kind is empty."""
        return getattr(self, kind.table) if kind else {}

    def workload(self, move: Move) -> controllers.Controller | None:
        """Returns the workload that a Move names, or None if it is gone or of an unknown kind."""
        kind, _, name = move.spec.workload.partition("/")
        return self.owners(owner_kind(kind)).get(f"{move.namespace}/{name}")


class Source(NamedTuple):
    """A kind that planning reads, with its table in the snapshot and its wire struct."""

    kind: Kind
    table: str
    wire: type
    # What is lost if we may not read it. Without a kind that has no such text, nothing is planned.
    without: str = ""
    # Which of its objects are read, if not all.
    field_selector: str = ""
    # The name of its only object that is read, to which our rights are limited, or "".
    only: str = ""


_RBAC = "the rbac criterion drops out"
_ROUTES = "it is unknown which Services are behind one"
_CLAIMS = "pods with a claim stay"
# The key of a pause that holds in all namespaces.
EVERYWHERE = ""
GUESSED = "any that has pods is taken to wait for room in a quota"
SOURCES = (
    Source(kinds.POD, "pods", WirePod),
    Source(kinds.NODE, "nodes", WireNode),
    Source(kinds.NAMESPACE, "namespaces", ns.WireNamespace),
    Source(kinds.DEPLOYMENT, "deployments", controllers.WireDeployment),
    Source(kinds.REPLICA_SET, "replica_sets", controllers.WireReplicaSet),
    Source(kinds.STATEFUL_SET, "stateful_sets", controllers.WireStatefulSet),
    Source(kinds.DISRUPTION_BUDGET, "pdbs", ns.WireDisruptionBudget),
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
        "the networkPolicy criterion drops out",
    ),
    Source(kinds.DAEMON_SET, "daemon_sets", others.WireDaemonSet, GUESSED),
    Source(kinds.JOB, "jobs", others.WireJob, GUESSED),
    Source(
        kinds.REPLICATION_CONTROLLER,
        "replication_controllers",
        others.WireReplicationController,
        GUESSED,
    ),
    Source(
        kinds.POSTGRES_CLUSTER,
        "postgres_clusters",
        controllers.WirePostgresCluster,
        "their pods stay",
    ),
    Source(kinds.ROLLOUT, "rollouts", controllers.WireRollout, "their pods stay"),
    Source(
        kinds.HPA,
        "hpas",
        autoscalers.WireHorizontalAutoscaler,
        "a surge may make one add replicas",
    ),
    Source(
        kinds.VPA,
        "vpas",
        autoscalers.WireVerticalAutoscaler,
        "a replacement is taken to be as large as the pod that it replaces",
    ),
    Source(
        kinds.ENDPOINT_SLICE,
        "endpoint_slices",
        WireEndpointSlice,
        "Services with topology-mode count as unhinted and get no advice",
    ),
    Source(kinds.INGRESS, "ingresses", routes.WireIngress, _ROUTES),
    Source(kinds.HTTP_ROUTE, "http_routes", routes.WireGatewayRoute, _ROUTES),
    Source(kinds.GRPC_ROUTE, "grpc_routes", routes.WireGatewayRoute, _ROUTES),
    Source(
        kinds.TARGET_GROUP_BINDING, "target_group_bindings", routes.WireTargetGroupBinding, _ROUTES
    ),
    Source(
        kinds.RUNTIME_CLASS,
        "runtime_classes",
        WireRuntimeClass,
        "no pod is moved to a node whose taint only its RuntimeClass tolerates",
    ),
    Source(
        kinds.STORAGE_CLASS,
        "storage_classes",
        storage.WireStorageClass,
        "pods with an ephemeral volume stay",
    ),
    Source(
        kinds.EVENT,
        "scale_ups",
        WireScaleUp,
        "room may be made for a pod that the Cluster Autoscaler is adding a node for",
        f"reason={REASON}",
    ),
    Source(
        kinds.CONFIG_MAP,
        "autoscaler_status",
        pools.WireAutoscalerStatus,
        f"the least sizes in {pools.STATUS_NAME} are unknown",
        f"metadata.namespace={pools.STATUS_NAMESPACE},metadata.name={pools.STATUS_NAME}",
        pools.STATUS_NAME,
    ),
    Source(kinds.NODE_POOL, "node_pools", pools.WireNodePool, "each is taken to consolidate"),
    Source(
        kinds.NODE_CLAIM,
        "node_claims",
        pools.WireNodeClaim,
        "room may be made for a pod that Karpenter is adding a node for",
    ),
    Source(kinds.CLAIM, "claims", storage.WireClaim, _CLAIMS),
    Source(kinds.VOLUME, "volumes", storage.WireVolume, _CLAIMS),
    Source(kinds.CSI_NODE, "drivers", storage.WireCsiNode, _CLAIMS),
    Source(kinds.ATTACHMENT, "attachments", storage.WireAttachment, _CLAIMS),
    Source(kinds.ROLE, "roles", rbac.WireRole, _RBAC),
    Source(kinds.CLUSTER_ROLE, "cluster_roles", rbac.WireRole, _RBAC),
    Source(kinds.ROLE_BINDING, "role_bindings", rbac.WireBinding, _RBAC),
    Source(kinds.CLUSTER_ROLE_BINDING, "cluster_role_bindings", rbac.WireBinding, _RBAC),
)
