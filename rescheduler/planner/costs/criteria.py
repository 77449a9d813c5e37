"""The ten criteria: what each pod adds to the sums of its node.

`docs/criteria.md` has the formulas. Each constant says what a unit of its criterion costs at
weight 1, in moves.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.namespaces import Quota
from rescheduler.config.policy import Policy
from rescheduler.planner.costs.network_policy import Reachability
from rescheduler.planner.costs.rbac import powerful_classes
from rescheduler.planner.filters import node_resources as r
from rescheduler.planner.filters.node_resources import NodeResources
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.tenancy import PLATFORM, Tenancy
from rescheduler.planner.state.volumes import MountSummary

# At the default weights and half load, a pod of 3% of a node is worth moving across a gap of 6%.
LOAD = 3000.0
OVERCOMMIT = 12.0
PRIORITY = 300.0
FAIRNESS = 400.0
UNBOUNDED_NODE = 8.0
RISKY_NEIGHBOUR = 1.5
OUTSIDE_POOL = 100.0

_QOS_FACTOR = {"Guaranteed": 0.25, "Burstable": 0.6, "BestEffort": 1.0}
_PRIORITY_LEVELS = 8


class CostTerms:
    """Collects each shape's loads and its entries in channels."""

    def __init__(
        self,
        index: ClusterIndex,
        tenancy: Tenancy,
        resources: NodeResources,
        mounts: list[MountSummary],
        policy: Policy,
    ) -> None:
        self.index, self.tenancy, self.resources, self.mounts = index, tenancy, resources, mounts
        classes = len(index.classes)
        self.needs = resources.demands[resources.needs]
        self.carried = np.zeros((classes, 2, a.GAUGE_COUNT))
        self.scale = np.zeros((a.GAUGE_COUNT + 1, len(index.nodes)))
        self._entries: list[Array] = []
        # The first are the tenants' own.
        self.channels = len(tenancy.tenants)
        # The shapes that belong to a tenant.
        self.tenanted = np.flatnonzero(tenancy.of_class != PLATFORM)
        self.fairness = np.zeros(len(tenancy.tenants))
        self.pool_cost = np.zeros(len(tenancy.tenants))
        # The traffic weight shifts the cost between the criteria and the network.
        known = bool(index.snapshot.traffic.flows)
        emphasis = min(1.0, 2 * (1 - policy.traffic.weight)) if known else 1.0
        weights = np.array([tenant.weights for tenant in tenancy.tenants])
        for k, criterion in enumerate(CRITERIA):
            if index.snapshot.unreadable & criterion.reads:
                weights[:, k] = 0
        self.tenant_weights = weights * emphasis
        # As TOPSIS takes them, and as the cost does.
        self.score_weights = weights[tenancy.of_class].astype(np.float32)
        self.weights = self.tenant_weights[tenancy.of_class]
        self.balance = LOAD * policy.balance if policy.objective == "spread" else 0.0
        self.spreading = policy.balance if policy.objective == "spread" else 0.0
        for k, criterion in enumerate(CRITERIA):
            if not index.snapshot.unreadable & criterion.reads:
                criterion.enter(self, k)

    @property
    def size(self) -> Array:
        """[S] in mean nodes."""
        return np.asarray(self.carried[:, 0, :2].mean(axis=1))

    def gauge(self, g: int, load: Array, capacity: Array) -> Array:
        """Returns the load in mean nodes."""
        offered = capacity > 0
        if offered.any():
            mean = capacity[offered].mean()
            self.scale[g, offered] = mean / capacity[offered]
            self.carried[:, 0, g] = load / mean
        return np.asarray(self.carried[:, 0, g])

    def open(self, count: int = 1) -> int:
        """The first of so many new channels."""
        self.channels += count
        return self.channels - count

    def enter(
        self,
        classes: Array,
        k: int,
        channel: ArrayLike,
        *,
        exposure: ArrayLike = 0.0,
        hazard: ArrayLike = 0.0,
        view: ArrayLike = 0.0,
    ) -> None:
        """Each value is one for all of the shapes, or one for each."""
        new = np.zeros(classes.size, a.ENTRY)
        new["pod_class"], new["criterion"], new["channel"] = classes, k, channel
        new["exposure"], new["hazard"], new["view"] = exposure, hazard, view
        new["per_size"] = k in (a.PRIORITY, a.QUOTA)
        used = (new["exposure"] != 0) | (new["hazard"] != 0) | (new["view"] != 0)
        self._entries.append(new.compress(used))

    def entries(self) -> Array:
        """In the order of their shapes."""
        entries = np.concatenate(self._entries, dtype=a.ENTRY)
        exposed = np.bincount(entries["channel"], entries["exposure"] != 0) > 0
        has_part = (entries["exposure"] != 0) | (entries["hazard"] != 0)
        entries["priced"] = exposed[entries["channel"]] & has_part
        entries["priced"] &= entries["criterion"] != a.FAIRNESS
        return entries.take(np.argsort(entries["pod_class"], kind="stable"))

    def among_tenants(
        self, k: int, hazard: Array, exposure: Array, viewers: Array | None = None
    ) -> None:
        """A hazard [S] of other tenants' pods: that of all tenants, less that of one's own."""
        classes, count = self.tenanted, len(self.tenancy.tenants)
        tenant, hazard = self.tenancy.of_class[classes], hazard[classes]
        if hazard.any() and len(self.tenancy.busy) > 1:
            view = np.ones(classes.size) if viewers is None else viewers[classes].astype(float)
            mine = view * exposure[classes]
            self.enter(classes, k, self.open(), exposure=mine, hazard=hazard, view=view)
            risky = (np.bincount(tenant, hazard != 0) > 0)[tenant]
            self.enter(
                classes[risky],
                k,
                self.open(count) + tenant[risky],
                exposure=-mine[risky],
                hazard=hazard[risky],
                view=-view[risky],
            )


def _cpu_or_memory(terms: CostTerms, k: int) -> None:
    used = [pod_class.use[k] if pod_class.use else 0.0 for pod_class in terms.index.classes]
    load = terms.gauge(k, np.maximum(terms.needs[:, k], used), terms.resources.capacity[k])
    terms.carried[:, 1, k] = terms.balance * terms.weights[:, k] * load
    scales = terms.scale[:2].mean(axis=0)
    terms.scale[a.GAUGE_COUNT] = np.where(scales > 0, scales, 1.0)


def _qos(terms: CostTerms, k: int) -> None:
    facts = [
        (limits.get("cpu", 0), limits.get("memory", 0), _QOS_FACTOR[size.qos])
        for size in terms.resources.sizes
        for limits in (dict(size.limits),)
    ]
    *limits, factor = np.array(facts, float).reshape(-1, 3)[terms.resources.needs].T
    terms.score_weights[:, k] *= factor
    for resource, g in ((r.CPU, a.CPU_LIMITS), (r.MEMORY, a.MEMORY_LIMITS)):
        terms.gauge(g, limits[resource], terms.resources.capacity[resource])
        terms.carried[:, 1, g] = terms.spreading * OVERCOMMIT / 2 * terms.weights[:, k] * factor


def _priority(terms: CostTerms, k: int) -> None:
    classes = terms.tenanted
    priority = np.array([pod_class.spec.priority for pod_class in terms.index.classes], int)[
        classes
    ]
    values, rank = np.unique(priority, return_inverse=True)
    if (levels := min(values.size, _PRIORITY_LEVELS)) > 1:
        mine, size = rank * levels // values.size, terms.size[classes]
        exposure = terms.spreading * PRIORITY * terms.weights[classes, k] * size
        terms.enter(classes, k, terms.open(), exposure=exposure * mine / (levels - 1), hazard=size)
        for level in range(levels):
            hazard, view = size * (mine == level), np.sign(mine - level)
            terms.enter(classes, k, terms.open(), hazard=hazard, view=view)


def _fairness(terms: CostTerms, k: int) -> None:
    cpu, memory = terms.carried[:, 0, :2].T
    terms.enter(np.arange(cpu.size), k, terms.tenancy.of_class, hazard=cpu, exposure=memory)
    if terms.index.snapshot.tenants:
        terms.fairness[1:] = FAIRNESS * terms.tenant_weights[1:, k]


def _storage(terms: CostTerms, k: int) -> None:
    resources = terms.resources
    limits = resources.capacity[resources.attachable]
    limited = [row for row in resources.attachable if (resources.capacity[row] < r.UNLIMITED).any()]
    attachable = np.where(limits < r.UNLIMITED, limits, 0).sum(axis=0)
    for g, load, capacity in (
        (a.DISK_LOAD, terms.needs[:, r.DISK], resources.capacity[r.DISK]),
        (a.ATTACHMENTS, terms.needs[:, limited].sum(axis=1), attachable),
    ):
        share = terms.gauge(g, load, capacity)
        terms.carried[:, 1, g] = terms.balance / 2 * terms.weights[:, k] * share


def _quota(terms: CostTerms, k: int) -> None:
    quotas: dict[str, list[Quota]] = {}
    for quota in terms.index.snapshot.quotas.values():
        if any(name.rpartition(".")[2] in ("cpu", "memory") for name, _ in quota.hard):
            quotas.setdefault(quota.namespace, []).append(quota)
    unbounded = np.ones(len(terms.index.classes), bool)
    for namespace, bounds in quotas.items():
        classes = terms.index.labels.spans.get(namespace, range(0))
        unbounded[classes.start : classes.stop] = all(quota.scopes for quota in bounds) and [
            not any(quota.covers(terms.index.classes[c].spec) for quota in bounds) for c in classes
        ]
    cost = UNBOUNDED_NODE if quotas else 0.0
    terms.among_tenants(k, terms.size * unbounded, cost * terms.weights[:, k])


def _rbac(terms: CostTerms, k: int) -> None:
    terms.among_tenants(k, powerful_classes(terms.index), RISKY_NEIGHBOUR * terms.weights[:, k])


def _network_policy(terms: CostTerms, k: int) -> None:
    reachability = Reachability(terms.index, terms.tenancy)
    # Only a pod under an ingress policy has an owner who has shown that this matters.
    exposure = RISKY_NEIGHBOUR * terms.weights[:, k] * reachability.guarded
    terms.among_tenants(k, reachability.unconfined, exposure, reachability.open)
    first, ways = terms.open(len(reachability.others)), reachability.others
    sources, channel = _listed(ways.keys(), first)
    terms.enter(sources, k, channel, hazard=1.0)
    targets, channel = _listed(ways.values(), first)
    terms.enter(targets, k, channel, exposure=exposure[targets], view=1.0)


def _listed(groups: Collection[Collection[int]], first: int) -> tuple[Array, Array]:
    """The groups' members, each with its group's number."""
    members = np.array([c for group in groups for c in group], int)
    return members, first + np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def _isolation(terms: CostTerms, k: int) -> None:
    on_host = np.array([mounted.on_host for mounted in terms.mounts], float)
    cost = RISKY_NEIGHBOUR if terms.index.snapshot.tenants else 0.0
    terms.among_tenants(k, on_host, cost * terms.weights[:, k])
    terms.pool_cost = OUTSIDE_POOL * terms.tenant_weights[:, k]


class Criterion(NamedTuple):
    key: str
    enter: Callable[[CostTerms, int], None]
    # It drops out if we may not read one of these.
    reads: frozenset[Kind] = frozenset()


_ACCESS = {kinds.ROLE, kinds.CLUSTER_ROLE, kinds.ROLE_BINDING, kinds.CLUSTER_ROLE_BINDING}
CRITERIA = (
    Criterion("cpu", _cpu_or_memory),
    Criterion("memory", _cpu_or_memory),
    Criterion("qos", _qos),
    Criterion("priority", _priority),
    Criterion("fairness", _fairness),
    Criterion("storage", _storage),
    Criterion("quota", _quota, frozenset({kinds.QUOTA})),
    Criterion("rbac", _rbac, frozenset(_ACCESS)),
    Criterion("networkPolicy", _network_policy, frozenset({kinds.NETWORK_POLICY})),
    Criterion("isolation", _isolation),
)
TERMS = (*(criterion.key for criterion in CRITERIA), "traffic", "repair", "packing")
