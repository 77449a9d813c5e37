"""Collects what each term of the cost adds to gauges, channels, rules and the kernels' settings."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rescheduler.cluster.records.profiles import MIB
from rescheduler.planner.costs.differences import small_differences
from rescheduler.planner.costs.pools import Pools
from rescheduler.planner.filters import node_resources as r
from rescheduler.planner.filters.autoscalers import Autoscalers
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.filters.node_resources import NodeResources
from rescheduler.planner.filters.rules import Constraint, Rules
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, joined
from rescheduler.planner.state.daily_use import DailyUse
from rescheduler.planner.state.node_prices import NodePrices
from rescheduler.planner.state.passing import PassingLoad, is_placeholder
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.tenancy import PLATFORM, Tenancy
from rescheduler.planner.state.volumes import MountSummary


class NodeConstraint(NamedTuple):
    """A constraint on a node's labels or taints, and the nodes on which a pod breaks it."""

    constraint: Constraint
    # 0 for a hard one.
    weight: int
    nodes: Array | list[int]


NodeConstraints = Callable[[NodeFilters, PodClass], Iterable[NodeConstraint]]


class _Gauge(NamedTuple):
    term: int
    # [C] each.
    load: Array
    exposure: Array
    # [N] each.
    scale: Array
    threshold: Array


def in_mean_nodes(load: Array, capacity: Array) -> tuple[Array, Array]:
    """Returns a load [C] and a capacity [N] as multiples of the mean node that has any."""
    mean = capacity[capacity > 0].mean() if (capacity > 0).any() else np.inf
    return load / mean, capacity / mean


def _scale(capacity: Array) -> Array:
    return np.asarray(np.divide(1, capacity, np.zeros(capacity.size), where=capacity > 0))


class CostTerms:
    """What the units of `costs/table.py` read, and write their terms to.

    `weights` [T, K] has each tenant's weights, and `fixed` [P] the pods that stay for good.
    `spared` [N] has the nodes that are about to be removed.
    """

    def __init__(
        self,
        rules: Rules,
        tenancy: Tenancy,
        resources: NodeResources,
        mounts: list[MountSummary],
        weights: Array,
        fixed: Array,
        settings: Array,
        node_prices: NodePrices,
        autoscalers: Autoscalers,
        spared: Array,
        passing: PassingLoad,
        now: float,
    ) -> None:
        self.node_prices, self.autoscalers = node_prices, autoscalers
        self.rules, self.filters, self.index = rules, rules.filters, rules.index
        self.tenancy, self.resources, self.mounts = tenancy, resources, mounts
        self.policy, self.settings = rules.policy, settings
        rows = resources.needs
        if self.index.snapshot.vpas:
            # A recommendation decides where a replacement fits, but is no load until it is applied.
            rows = np.where([c.recommended for c in self.index.classes], resources.holds, rows)
        self.needs = resources.demands[rows]
        # [C] bool. What a placeholder requests is headroom, so only what it uses is load.
        self.placeholders = self.index.column(is_placeholder, bool)
        self.needs[self.placeholders, : r.SLOTS + 1] = 0
        # [C] bool: the classes whose load lasts. And the pods whose load may pass.
        self.lasting = ~passing.short_lived
        self.passing = self.index.placements[passing.pods]
        # [N] bool: the nodes that such load makes fuller than is even.
        self.busy = np.zeros(len(self.index.nodes), bool)
        # The classes that belong to a tenant.
        self.tenanted = np.flatnonzero(tenancy.of_class != PLATFORM)
        # The traffic weight shifts the cost between the criteria and the network.
        known = bool(self.index.snapshot.traffic.flows)
        emphasis = min(1.0, 2 * (1 - self.policy.traffic.weight)) if known else 1.0
        self.tenant_weights = weights * emphasis
        # [C, K] each: as the cost takes them, and as TOPSIS does.
        self.weights = self.tenant_weights[tenancy.of_class]
        self.score_weights = weights[tenancy.of_class].astype(np.float32)
        self.balance = self.policy.balance if self.policy.objective == "spread" else 0.0

        # [C, 2] in millicores and MiB.
        units = np.array([1, MIB])
        self.requests = self.needs[:, [r.CPU, r.MEMORY]] / units
        offers = resources.capacity[[r.CPU, r.MEMORY]] / units[:, None]
        self.now = now
        self.daily = DailyUse(self.index, self.requests, offers, passing.short_lived, now)
        # The fields of `Arrays` that describe heat.
        self.heat = {
            "uses": np.zeros((len(self.needs), 0), np.float32),
            "used": np.zeros((0, offers.shape[1]), np.float32),
            "warm": np.zeros((0, offers.shape[1]), np.float32),
            "tolerated": np.zeros((0, offers.shape[1]), np.float32),
            "heat_prices": np.zeros(0),
        }
        # CPU and memory: each class's requests [C], and each node's capacity [N].
        self.loads = [
            in_mean_nodes(self.needs[:, k], resources.capacity[k]) for k in (r.CPU, r.MEMORY)
        ]
        self.size, extent = (np.mean(each, axis=0) for each in zip(*self.loads, strict=True))
        usable, kind_of = self._usable()
        pods, size = self.index.placements, self.size * self.lasting
        self.pools = Pools(usable & ~spared, kind_of, pods, fixed, size, extent)
        # [N] bool each: the nodes that are to go, and those whose requests need no evening out.
        self.spared = spared
        self._even_enough = spared | small_differences(autoscalers, self.pools.of_node)

        # [N]: what each node costs while it is in use.
        self.node_cost = np.zeros(len(self.index.nodes))
        self.gauges: list[_Gauge] = []
        self._entries = [np.zeros(0, a.ENTRY)]
        # The first are the tenants' own.
        self.channels = len(tenancy.tenants)
        self.columns = np.zeros(weights.shape[1], a.COLUMN)
        self.columns["kind"] = a.VIEWED
        self.tenants = np.zeros(len(tenancy.tenants), a.TENANT)
        self.tenants["entitlement"] = [tenant.entitlement for tenant in tenancy.tenants]
        self.tenants["pool"] = NOWHERE
        self.node_constraints: list[NodeConstraints] = []
        # [C]: the most that a move of one pod can gain or lose in evenness, and in heat.
        self.stake = np.zeros(len(self.index.classes))
        self.heat_stake = np.zeros(len(self.index.classes))

    def _usable(self) -> tuple[Array, Array]:
        """Returns the nodes [kinds, N] that each kind of pod could use, and each class's kind."""
        rows, capacity = self.filters.row_of, self.resources.capacity[r.SLOTS + 1 :]
        judged = np.flatnonzero(rows != NOWHERE)
        asks = self.needs[judged, r.SLOTS + 1 :] > 0
        # One number for each pair of a filter row and the first extended resource asked for.
        first = np.column_stack([asks, np.ones(judged.size, bool)]).argmax(axis=1)
        kinds, of_judged = np.unique(
            rows[judged] * (len(capacity) + 1) + first, return_inverse=True
        )
        row, resource = np.divmod(kinds, len(capacity) + 1)
        offered = np.vstack([capacity > 0, np.ones(len(self.index.nodes), bool)])
        kind_of = np.full(rows.size, NOWHERE)
        kind_of[judged] = of_judged
        return self.filters.usable(row) & offered[resource], kind_of

    def gauge(
        self, k: int, load: Array, capacity: Array, exposure: Array, threshold: ArrayLike
    ) -> int:
        """Adds a gauge to term `k`, and returns its number. Load and capacity are in mean nodes."""
        scale = _scale(capacity)
        thresholds = np.broadcast_to(threshold, capacity.shape)
        if self.passing.size:
            # Load that may pass fills the room below the threshold, but costs nothing above it.
            shares, passing = self._shares(load, scale)
            thresholds = thresholds + (shares - thresholds).clip(0, passing)
            exposure = exposure * self.lasting
        self.gauges.append(_Gauge(k, load, exposure, scale, thresholds))
        return len(self.gauges) - 1

    def _shares(self, load: Array, scale: Array) -> tuple[Array, Array]:
        """Returns the share of each node [N] that a load [C] fills, and the part that may pass."""
        whole, passing = (
            np.bincount(pods["node"] + 1, load[pods["pod_class"]], scale.size + 1)[1:] * scale
            for pods in (self.index.placements, self.passing)
        )
        return whole, passing

    def even_out(
        self, k: int, load: Array, capacity: Array, weight: Array, band: float, floor: float = 0.0
    ) -> int:
        """Adds a gauge that costs nothing up to `band` above the pool's even level, or `floor`."""
        band /= max(self.balance, 1) ** 0.5
        threshold = (self.pools.level(load * self.lasting, capacity) + band).clip(floor)
        if self.balance and self._even_enough.any():
            # To leave such a node gains nothing, and to add to it costs. Any other is a better
            # target than one that is to go.
            whole, passing = self._shares(load, _scale(capacity))
            shares = whole - passing
            threshold = np.where(self._even_enough, np.maximum(threshold, shares), threshold)
            threshold = np.where(self.spared, shares, threshold)
        g = self.gauge(k, load, capacity, self.balance * weight * load, threshold)
        if self.passing.size and self.gauges[g].exposure.any():
            shares, passing = self._shares(load, self.gauges[g].scale)
            even = (self.pools.level(load, capacity) + band).clip(floor)
            self.busy |= (passing > band) & (shares > even)
        self.settings["load_terms"] |= 1 << k
        total = (load * self.lasting) @ np.diff(self.index.first_pod)
        fullest = min(total * self.gauges[g].scale.max(initial=0), 1)
        if fullest > (lowest := threshold.min(initial=1)):
            self.stake += self.balance * weight.max(initial=0) * load * (2 * fullest - lowest)
        return g

    def gauged_column(self, k: int, gauges: tuple[int, int], *, free: bool) -> None:
        """Makes column `k` the mean of two gauges, or with `free` what they leave of a node."""
        self.columns[k] = (a.GAUGED, gauges, float(free), -0.5 if free else 0.5)

    def open(self, count: int = 1) -> int:
        """Opens so many channels, and returns the number of the first."""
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
        per_size: bool = False,
    ) -> None:
        """Enters classes in a channel of term `k`. Each value is one for all, or one for each."""
        new = np.zeros(classes.size, a.ENTRY)
        new["pod_class"], new["term"], new["channel"] = classes, k, channel
        new["exposure"], new["hazard"], new["view"] = exposure, hazard, view
        new["per_size"] = per_size
        for part in ("exposure", "hazard"):
            new[part] *= self.lasting[classes]
        used = (new["exposure"] != 0) | (new["hazard"] != 0) | (new["view"] != 0)
        self._entries.append(new.compress(used))

    def among_tenants(
        self,
        k: int,
        hazard: Array,
        exposure: Array,
        viewers: Array | None = None,
        per_size: bool = False,
    ) -> None:
        """Enters a hazard [C] of other tenants' pods: that of all tenants, less one's own."""
        classes, count = self.tenanted, len(self.tenancy.tenants)
        tenant, hazard = self.tenancy.of_class[classes], hazard[classes]
        if not hazard.any() or len(self.tenancy.busy) < 2:
            return
        view = np.ones(classes.size) if viewers is None else viewers[classes].astype(float)
        mine, risky = view * exposure[classes], (np.bincount(tenant, hazard != 0) > 0)[tenant]
        everyone = np.ones(classes.size, bool)
        for chosen, channel, sign in (
            (everyone, np.full(classes.size, self.open()), 1),
            (risky, self.open(count) + tenant, -1),
        ):
            self.enter(
                classes[chosen],
                k,
                channel[chosen],
                exposure=sign * mine[chosen],
                hazard=hazard[chosen],
                view=sign * view[chosen],
                per_size=per_size,
            )

    def entries(self) -> Array:
        """Returns the entries of all channels, in the order of their classes."""
        entries = joined(self._entries)
        exposed = np.bincount(entries["channel"], entries["exposure"] != 0) > 0
        has_part = (entries["exposure"] != 0) | (entries["hazard"] != 0)
        entries["priced"] = exposed[entries["channel"]] & has_part
        entries["priced"] &= entries["channel"] >= len(self.tenancy.tenants)
        return entries.take(np.argsort(entries["pod_class"], kind="stable"))

    def gauge_arrays(self) -> dict[str, Array]:
        """Returns the fields of `Arrays` that describe the gauges and heat."""
        terms, loads, exposures, scales, thresholds = zip(*self.gauges, strict=True)
        kinds = np.zeros(len(terms), a.GAUGE)
        kinds["term"] = terms
        kinds["priced"] = [each.any() for each in exposures]
        of_size = np.mean(scales[:2], axis=0)
        offers = self.daily.offers
        return self.heat | {
            "per_unit": np.divide(1, offers, np.zeros(offers.shape), where=offers > 0),
            "gauge_kinds": kinds,
            "carried": np.ascontiguousarray(np.array([loads, exposures]).transpose(2, 0, 1)),
            "gauges": np.zeros((2, len(terms), of_size.size)),
            "scale": np.array([*scales, np.where(of_size > 0, of_size, 1.0)]),
            "thresholds": np.array(thresholds, float),
        }

    def node_tiers(self) -> Array:
        """Returns [rows, 2, N]: the hard node constraints and the weights that each row breaks."""
        filters = self.filters
        tiers = np.zeros((len(filters.examples), 2, len(filters.nodes)), np.int16)
        for row, (pod_class, _) in zip(tiers, filters.examples, strict=True):
            weights = np.zeros(len(filters.nodes), int)
            for unit in self.node_constraints:
                for _constraint, weight, nodes in unit(filters, pod_class):
                    row[0, nodes] += not weight
                    weights[nodes] += weight
            # What no node can offer is nothing that a pod lacks.
            row[1] = (weights - weights.min(initial=1 << 30)).clip(max=30_000)
        return tiers
