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
from rescheduler.planner.costs.network_policy import Reach
from rescheduler.planner.costs.rbac import powerful_shapes
from rescheduler.planner.filters import node_resources as r
from rescheduler.planner.filters.node_resources import Room
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.index import Census
from rescheduler.planner.state.tenancy import PLATFORM, Tenancy
from rescheduler.planner.state.volumes import Mounted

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


class Ledger:
    """Collects each shape's loads and its entries in channels."""

    def __init__(
        self, census: Census, tenancy: Tenancy, room: Room, mounts: list[Mounted], policy: Policy
    ) -> None:
        self.census, self.tenancy, self.room, self.mounts = census, tenancy, room, mounts
        shapes = len(census.shapes)
        self.needs = room.demands[room.needs]
        self.carried = np.zeros((shapes, 2, a.GAUGE_COUNT))
        self.scale = np.zeros((a.GAUGE_COUNT + 1, len(census.nodes)))
        self._entries: list[Array] = []
        # The first are the tenants' own.
        self.channels = len(tenancy.parties)
        # The shapes that belong to a tenant.
        self.tenanted = np.flatnonzero(tenancy.of_shape != PLATFORM)
        self.fairness = np.zeros(len(tenancy.parties))
        self.pool_cost = np.zeros(len(tenancy.parties))
        # The traffic weight shifts the cost between the criteria and the network.
        known = bool(census.snapshot.traffic.flows)
        emphasis = min(1.0, 2 * (1 - policy.traffic.weight)) if known else 1.0
        weights = np.array([party.weights for party in tenancy.parties])
        for k, criterion in enumerate(CRITERIA):
            if census.snapshot.unreadable & criterion.reads:
                weights[:, k] = 0
        self.tenant_weights = weights * emphasis
        # As TOPSIS takes them, and as the cost does.
        self.score_weights = weights[tenancy.of_shape].astype(np.float32)
        self.weights = self.tenant_weights[tenancy.of_shape]
        self.balance = LOAD * policy.balance if policy.objective == "spread" else 0.0
        self.spreading = policy.balance if policy.objective == "spread" else 0.0
        for k, criterion in enumerate(CRITERIA):
            if not census.snapshot.unreadable & criterion.reads:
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
        shapes: Array,
        k: int,
        channel: ArrayLike,
        *,
        exposure: ArrayLike = 0.0,
        hazard: ArrayLike = 0.0,
        view: ArrayLike = 0.0,
    ) -> None:
        """Each value is one for all of the shapes, or one for each."""
        new = np.zeros(shapes.size, a.ENTRY)
        new["shape"], new["criterion"], new["channel"] = shapes, k, channel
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
        return entries.take(np.argsort(entries["shape"], kind="stable"))

    def among_tenants(
        self, k: int, hazard: Array, exposure: Array, viewers: Array | None = None
    ) -> None:
        """A hazard [S] of other tenants' pods: that of all tenants, less that of one's own."""
        shapes, count = self.tenanted, len(self.tenancy.parties)
        tenant, hazard = self.tenancy.of_shape[shapes], hazard[shapes]
        if hazard.any() and len(self.tenancy.busy) > 1:
            view = np.ones(shapes.size) if viewers is None else viewers[shapes].astype(float)
            mine = view * exposure[shapes]
            self.enter(shapes, k, self.open(), exposure=mine, hazard=hazard, view=view)
            risky = (np.bincount(tenant, hazard != 0) > 0)[tenant]
            self.enter(
                shapes[risky],
                k,
                self.open(count) + tenant[risky],
                exposure=-mine[risky],
                hazard=hazard[risky],
                view=-view[risky],
            )


def _cpu_or_memory(ledger: Ledger, k: int) -> None:
    used = [shape.use[k] if shape.use else 0.0 for shape in ledger.census.shapes]
    load = ledger.gauge(k, np.maximum(ledger.needs[:, k], used), ledger.room.capacity[k])
    ledger.carried[:, 1, k] = ledger.balance * ledger.weights[:, k] * load
    scales = ledger.scale[:2].mean(axis=0)
    ledger.scale[a.GAUGE_COUNT] = np.where(scales > 0, scales, 1.0)


def _qos(ledger: Ledger, k: int) -> None:
    facts = [
        (limits.get("cpu", 0), limits.get("memory", 0), _QOS_FACTOR[size.qos])
        for size in ledger.room.sizes
        for limits in (dict(size.limits),)
    ]
    *limits, factor = np.array(facts, float).reshape(-1, 3)[ledger.room.needs].T
    ledger.score_weights[:, k] *= factor
    for resource, g in ((r.CPU, a.CPU_LIMITS), (r.MEMORY, a.MEMORY_LIMITS)):
        ledger.gauge(g, limits[resource], ledger.room.capacity[resource])
        ledger.carried[:, 1, g] = ledger.spreading * OVERCOMMIT / 2 * ledger.weights[:, k] * factor


def _priority(ledger: Ledger, k: int) -> None:
    shapes = ledger.tenanted
    priority = np.array([shape.spec.priority for shape in ledger.census.shapes], int)[shapes]
    values, rank = np.unique(priority, return_inverse=True)
    if (levels := min(values.size, _PRIORITY_LEVELS)) > 1:
        mine, size = rank * levels // values.size, ledger.size[shapes]
        exposure = ledger.spreading * PRIORITY * ledger.weights[shapes, k] * size
        ledger.enter(shapes, k, ledger.open(), exposure=exposure * mine / (levels - 1), hazard=size)
        for level in range(levels):
            hazard, view = size * (mine == level), np.sign(mine - level)
            ledger.enter(shapes, k, ledger.open(), hazard=hazard, view=view)


def _fairness(ledger: Ledger, k: int) -> None:
    cpu, memory = ledger.carried[:, 0, :2].T
    ledger.enter(np.arange(cpu.size), k, ledger.tenancy.of_shape, hazard=cpu, exposure=memory)
    if ledger.census.snapshot.tenants:
        ledger.fairness[1:] = FAIRNESS * ledger.tenant_weights[1:, k]


def _storage(ledger: Ledger, k: int) -> None:
    room = ledger.room
    limits = room.capacity[room.attachable]
    limited = [row for row in room.attachable if (room.capacity[row] < r.UNLIMITED).any()]
    attachable = np.where(limits < r.UNLIMITED, limits, 0).sum(axis=0)
    for g, load, capacity in (
        (a.DISK_LOAD, ledger.needs[:, r.DISK], room.capacity[r.DISK]),
        (a.ATTACHMENTS, ledger.needs[:, limited].sum(axis=1), attachable),
    ):
        share = ledger.gauge(g, load, capacity)
        ledger.carried[:, 1, g] = ledger.balance / 2 * ledger.weights[:, k] * share


def _quota(ledger: Ledger, k: int) -> None:
    quotas: dict[str, list[Quota]] = {}
    for quota in ledger.census.snapshot.quotas.values():
        if any(name.rpartition(".")[2] in ("cpu", "memory") for name, _ in quota.hard):
            quotas.setdefault(quota.namespace, []).append(quota)
    unbounded = np.ones(len(ledger.census.shapes), bool)
    for namespace, bounds in quotas.items():
        shapes = ledger.census.index.spans.get(namespace, range(0))
        unbounded[shapes.start : shapes.stop] = all(quota.scopes for quota in bounds) and [
            not any(quota.covers(ledger.census.shapes[s].spec) for quota in bounds) for s in shapes
        ]
    cost = UNBOUNDED_NODE if quotas else 0.0
    ledger.among_tenants(k, ledger.size * unbounded, cost * ledger.weights[:, k])


def _rbac(ledger: Ledger, k: int) -> None:
    ledger.among_tenants(k, powerful_shapes(ledger.census), RISKY_NEIGHBOUR * ledger.weights[:, k])


def _network_policy(ledger: Ledger, k: int) -> None:
    reach = Reach(ledger.census, ledger.tenancy)
    # Only a pod under an ingress policy has an owner who has shown that this matters.
    exposure = RISKY_NEIGHBOUR * ledger.weights[:, k] * reach.guarded
    ledger.among_tenants(k, reach.unconfined, exposure, reach.open)
    first, ways = ledger.open(len(reach.others)), reach.others
    sources, channel = _listed(ways.keys(), first)
    ledger.enter(sources, k, channel, hazard=1.0)
    targets, channel = _listed(ways.values(), first)
    ledger.enter(targets, k, channel, exposure=exposure[targets], view=1.0)


def _listed(groups: Collection[Collection[int]], first: int) -> tuple[Array, Array]:
    """The groups' members, each with its group's number."""
    members = np.array([s for group in groups for s in group], int)
    return members, first + np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def _isolation(ledger: Ledger, k: int) -> None:
    on_host = np.array([mounted.on_host for mounted in ledger.mounts], float)
    cost = RISKY_NEIGHBOUR if ledger.census.snapshot.tenants else 0.0
    ledger.among_tenants(k, on_host, cost * ledger.weights[:, k])
    ledger.pool_cost = OUTSIDE_POOL * ledger.tenant_weights[:, k]


class Criterion(NamedTuple):
    key: str
    enter: Callable[[Ledger, int], None]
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
