"""The ten criteria: what each pod adds to the sums of its node.

`docs/criteria.md` has the formulas. Each constant says what a unit of its criterion costs at
weight 1, in moves.
"""

from collections.abc import Callable, Collection, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.namespaces import Quota
from rescheduler.cluster.resources import Resources
from rescheduler.config.policy import Policy
from rescheduler.placement import room as r
from rescheduler.placement.census import Census
from rescheduler.placement.kernels import arrays as a
from rescheduler.placement.kernels.arrays import Array
from rescheduler.placement.power import powerful_shapes
from rescheduler.placement.reach import Reach
from rescheduler.placement.room import Room
from rescheduler.placement.tenancy import PLATFORM, Tenancy
from rescheduler.placement.volumes import Mounted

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


@lru_cache(maxsize=1 << 15)
def _limits_and_factor(resources: Resources) -> tuple[int, int, float]:
    limits = resources.limits()
    return limits.get("cpu", 0), limits.get("memory", 0), _QOS_FACTOR[resources.qos()]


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
        self.entries: list[list[tuple[int, int, float, float, float, bool]]] = [
            [] for _ in range(shapes)
        ]
        self.channels: dict[Hashable, int] = {}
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

    def enter(
        self,
        s: int,
        k: int,
        channel: Hashable,
        *,
        exposure: float = 0.0,
        hazard: float = 0.0,
        view: float = 0.0,
    ) -> None:
        index = self.channels.setdefault((k, channel), len(self.channels))
        self.entries[s].append((index, k, exposure, hazard, view, k in (a.PRIORITY, a.QUOTA)))

    def among_tenants(
        self, k: int, hazard: Array, exposure: Array, viewers: Collection[int] | None = None
    ) -> None:
        """A hazard [S] of other tenants' pods: that of all tenants, less that of one's own."""
        groups = self.tenancy.shapes_of
        risky = {t for t, shapes in groups.items() if hazard[shapes].any()}
        for t, shapes in groups.items() if risky and len(groups) > 1 else ():
            for s in shapes:
                view = 1.0 if viewers is None or s in viewers else 0.0
                mine = view * exposure[s]
                self.enter(s, k, "all", exposure=mine, hazard=hazard[s], view=view)
                if t in risky:
                    self.enter(s, k, t, exposure=-mine, hazard=hazard[s], view=-view)


def _cpu_or_memory(ledger: Ledger, k: int) -> None:
    used = [shape.use[k] if shape.use else 0.0 for shape in ledger.census.shapes]
    load = ledger.gauge(k, np.maximum(ledger.needs[:, k], used), ledger.room.capacity[k])
    ledger.carried[:, 1, k] = ledger.balance * ledger.weights[:, k] * load
    scales = ledger.scale[:2].mean(axis=0)
    ledger.scale[a.GAUGE_COUNT] = np.where(scales > 0, scales, 1.0)


def _qos(ledger: Ledger, k: int) -> None:
    facts = [_limits_and_factor(shape.spec.resources) for shape in ledger.census.shapes]
    *limits, factor = np.array(facts, float).reshape(-1, 3).T
    ledger.score_weights[:, k] *= factor
    for resource, g in ((r.CPU, a.CPU_LIMITS), (r.MEMORY, a.MEMORY_LIMITS)):
        ledger.gauge(g, limits[resource], ledger.room.capacity[resource])
        ledger.carried[:, 1, g] = ledger.spreading * OVERCOMMIT / 2 * ledger.weights[:, k] * factor


def _priority(ledger: Ledger, k: int) -> None:
    tenants = [s for s, t in enumerate(ledger.tenancy.of_shape) if t != PLATFORM]
    values = sorted({ledger.census.shapes[s].spec.priority for s in tenants})
    levels = min(len(values), _PRIORITY_LEVELS)
    level_of = {value: i * levels // len(values) for i, value in enumerate(values)}
    size = ledger.size
    for s in tenants if levels > 1 else ():
        mine = level_of[ledger.census.shapes[s].spec.priority]
        exposure = ledger.spreading * PRIORITY * ledger.weights[s, k] * size[s]
        ledger.enter(s, k, "all", exposure=exposure * mine / (levels - 1), hazard=size[s])
        for level in range(levels):
            ledger.enter(s, k, level, hazard=size[s] * (level == mine), view=np.sign(mine - level))


def _fairness(ledger: Ledger, k: int) -> None:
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
    unbounded = [
        not any(quota.covers(shape.spec) for quota in quotas.get(shape.namespace, ()))
        for shape in ledger.census.shapes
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
    for sources, targets in reach.others.items():
        for s in sources:
            ledger.enter(s, k, sources, hazard=1.0)
        for s in targets:
            ledger.enter(s, k, sources, exposure=exposure[s], view=1.0)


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
