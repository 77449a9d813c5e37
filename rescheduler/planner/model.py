"""Builds the kernels' arrays from a snapshot, and keeps what turns their rows back into names."""

from collections.abc import Collection, Iterator

import numpy as np

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.config.scope import InScope
from rescheduler.planner.costs.prices import prices
from rescheduler.planner.costs.table import BENEFIT, apply_terms, criteria_weights
from rescheduler.planner.costs.terms import CostTerms, NodeConstraint
from rescheduler.planner.eligibility.facts import Facts
from rescheduler.planner.eligibility.protections import FOR_EVER, FREE, Protections, held_for
from rescheduler.planner.eligibility.triggers import Context, departures
from rescheduler.planner.filters.autoscalers import Autoscalers
from rescheduler.planner.filters.cautions import cautions, idle_devices
from rescheduler.planner.filters.counters import lay_out_counters
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.filters.node_groups import partitions
from rescheduler.planner.filters.node_resources import MEMORY, NodeResources
from rescheduler.planner.filters.rules import Rules
from rescheduler.planner.filters.spared import spared_nodes
from rescheduler.planner.filters.table import PASSING_LOAD, apply_filters
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, run_starts
from rescheduler.planner.kernels.state import count_all
from rescheduler.planner.state.bad_nodes import BadNodes
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import REMEMBERED_MOVES, History
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.node_pools import NodePools
from rescheduler.planner.state.node_prices import NodePrices
from rescheduler.planner.state.passing import LastingTaints, PassingLoad
from rescheduler.planner.state.pod_classes import PodClass, occupies
from rescheduler.planner.state.tenancy import EffectiveTenant, Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import summarize_mounts


def _is_member(pod_class: PodClass) -> bool:
    return pod_class.workload.traits.stable_names


class Model:
    """A cluster as the planner sees it: the index, protections, traffic graph and arrays.

    Throughout the planner, `p` is a pod's row, `c` a pod class's and `n` a node's. Simulated moves
    change `arrays` in place.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        history: History,
        now: float,
        new_pods: Collection[str] = (),
        cache: PlanningCache | None = None,
    ) -> None:
        self.policy, self.history, self.now = policy, history.as_of(now), now
        cache = cache or PlanningCache()
        self.index = index = ClusterIndex(snapshot, new_pods, cache)
        self.nodes = index.nodes.names
        self.node_prices = NodePrices(index.nodes, policy.nodes.prices, snapshot.prices)
        self.tenancy = tenancy = Tenancy(index, policy)
        self.mounts = summarize_mounts(index)
        pods = index.placements
        self.graph = TrafficGraph(index)
        self.facts = facts = Facts(
            index, tenancy, self.graph, self.mounts, InScope(policy.scope), now
        )
        self.protections = Protections(facts, policy, cache)
        moves = (*snapshot.moves.values(), *history.moves)
        self.bad_nodes = bad_nodes = BadNodes(index, tenancy, moves, policy.budgets.backoff, now)
        taints, passing = LastingTaints(index, policy, now), PassingLoad(index, policy, now)
        timed = (self.protections, bad_nodes, taints, passing)
        self.protections.until = min(each.until for each in timed)
        self.triggers = Context(facts, policy, self.history)
        # By row, the pods that a trigger calls on.
        self.departures = departures(self.protections, self.triggers)
        self.refusals, held = self.protections.refusals, self.protections.held
        for p, departure in self.departures.items():
            self.refusals[p], held[p] = departure.refusal, held_for(departure.refusal)
        self._pending_classes = set(pods["pod_class"][index.pending].tolist())
        self.resources = NodeResources(index, self.mounts)
        pods["holds"] = self.resources.holds[pods["pod_class"]]
        refused = enumerate(self.protections.permanent_refusals)
        judged = (not refusal or self._arriving(c) for c, refusal in refused)
        devices = idle_devices(index, self.resources)
        wary = cautions(index, policy, bad_nodes, devices, self.graph.services, facts.pdbs)
        self.filters = NodeFilters(
            index, self.mounts, wary, bad_nodes, taints, devices, facts.outside, judged
        )
        # [P] bool. `judged`: we can tell where the pod could go. `movable`: it also may move.
        placeable = self.filters.row_of[pods["pod_class"]] != NOWHERE
        self.judged = placeable & (pods["node"] == pods["home"]) & (pods["node"] != NOWHERE)
        self.judged &= pods["reserved_node"] == NOWHERE
        for c in self._pending_classes:
            if self.protections.permanent_refusals[c]:
                self.judged[index.first_pod[c] : index.first_pod[c + 1]] = False
        self.movable = self.judged & (held == FREE)
        # [P] bool: the pods that we will never move.
        self.fixed = (held == FOR_EVER) | ~placeable
        # These move for their trigger, or not at all.
        self.movable[[p for p, each in self.departures.items() if not each.refusal]] = False

        settings, rules = np.zeros(1, a.SETTINGS), Rules(self.filters, policy, passing.short_lived)
        apply_filters(self.filters, rules, settings)
        weights = criteria_weights(tenancy, snapshot.unreadable)
        self.autoscalers = Autoscalers(
            NodePools(snapshot, index.nodes, policy, now),
            self.filters,
            self.resources,
            facts.pdbs,
            ~passing.short_lived,
            self.fixed & ~pods["terminating"] if policy.objective == "pack" else None,
            now,
        )
        # [N] bool: the nodes that stay, whatever we do.
        self.staying = ~self.autoscalers.removable
        holding = self.fixed & self.autoscalers.occupying & ~pods["terminating"]
        self.staying[pods["node"][holding & (pods["node"] != NOWHERE)]] = True
        spared = spared_nodes(index, self.resources, self.autoscalers, policy, history.multi_step)
        terms = CostTerms(
            rules,
            tenancy,
            self.resources,
            self.mounts,
            weights,
            held == FOR_EVER,
            settings,
            self.node_prices,
            self.autoscalers,
            spared,
            passing,
            now,
        )
        apply_terms(terms)
        self.daily = terms.daily
        self.protections.until = min(self.protections.until, self.daily.until)
        self.filters.infeasible[:, terms.busy] |= np.uint32(PASSING_LOAD)
        self.constraints, self._node_constraints = list(rules.constraints), terms.node_constraints
        # [N]: the pool within which each node's load should be even, or NOWHERE.
        self.pool_of = terms.pools.of_node
        self.arrays = self._arrays(terms, spared)
        count_all(self.arrays)
        # [P]: what a move of each pod must gain.
        self.prices = self.arrays.classes["price"][pods["pod_class"]]

    def pod_class(self, p: int) -> PodClass:
        """Returns the class of pod `p`."""
        return self.index.classes[self.class_index(p)]

    def class_index(self, p: int) -> int:
        """Returns the row of pod `p`'s class."""
        return int(self.arrays.pods["pod_class"][p])

    def node(self, p: int) -> int:
        """Returns the row of the node that pod `p` now counts on, or NOWHERE."""
        return int(self.arrays.pods["node"][p])

    def tenant(self, p: int) -> EffectiveTenant:
        """Returns the tenant that pod `p` belongs to."""
        return self.tenancy.tenants[int(self.tenancy.of_class[self.class_index(p)])]

    def node_constraints(self, p: int) -> Iterator[NodeConstraint]:
        """Yields the constraints of pod `p` on nodes' labels and taints."""
        for unit in self._node_constraints:
            yield from unit(self.filters, self.pod_class(p))

    def _arrays(self, terms: CostTerms, spared: Array) -> Arrays:
        index, filters, count = self.index, self.filters, len(self.nodes)
        domain = np.array(terms.rules.domains, np.int32)
        domain_count = domain.max(axis=1, initial=NOWHERE) + np.int32(1)
        fine = ((domain == domain[a.NODE_LEVEL]) | (domain == NOWHERE)).all(axis=1)
        owner, rules = terms.rules.arrays()
        traffic_peers, links = self.graph.arrays(terms.rules.short_lived)
        counters = lay_out_counters(index, domain_count, owner, rules, traffic_peers)
        classes, entries, node_tiers = self._classes(), terms.entries(), terms.node_tiers()
        for name, starts in (
            ("pod", index.first_pod),
            ("rule", run_starts(owner, classes.size)),
            ("entry", run_starts(entries["pod_class"], classes.size)),
            ("counter", counters.starts),
        ):
            classes[f"first_{name}"], classes[f"end_{name}"] = starts[:-1], starts[1:]
        classes["partition"], groups = partitions(filters, node_tiers, domain, fine, owner, rules)
        set_start, set_classes = index.sets.arrays()
        most_replicas = int(np.diff(np.take(index.first_pod, index.first_class)).max(initial=0))
        return Arrays(
            settings=terms.settings,
            pods=index.placements,
            classes=classes,
            free=self.resources.free,
            demands=self.resources.demands,
            devices=self.resources.devices,
            infeasible=filters.infeasible,
            node_tiers=node_tiers,
            left=self._left(),
            node_sets=np.array(filters.node_sets),
            node_groups=groups,
            group_count=groups.max(axis=1, initial=NOWHERE) + np.int32(1),
            domain=domain,
            domain_count=domain_count,
            fine=fine,
            rules=rules,
            counters=counters.counters,
            cells=counters.cells,
            class_counters=counters.class_counters,
            set_start=set_start,
            set_classes=set_classes,
            **terms.gauge_arrays(),
            tenants=terms.tenants,
            entries=entries,
            channel_start=run_starts(entries["channel"], terms.channels),
            channel_entries=np.argsort(entries["channel"], kind="stable").astype(np.int32),
            occupants=np.zeros(count, np.int32),
            node_cost=terms.node_cost,
            spared=spared,
            column_kinds=terms.columns,
            benefit=BENEFIT,
            weights=terms.score_weights,
            traffic_peers=traffic_peers,
            links=links,
            ceiling=self._ceiling(domain[:3]),
            every=np.arange(count, dtype=np.uint32),
            placement_hashes=np.zeros(traffic_peers.size, np.int64),
            **a.scratch(
                count, int(domain_count[a.ZONE_LEVEL]), terms.channels, BENEFIT.size, most_replicas
            ),
        )

    def _arriving(self, c: int) -> bool:
        """Returns whether the class has a new or Pending pod that we can place.

        A new pod needs no replacement, so it can be placed whoever owns it.
        """
        new_pods, pod_class = self.index.new_pods, self.index.classes[c]
        new = new_pods and any(pod.key in new_pods for pod in pod_class.pods)
        if not new and c not in self._pending_classes:
            return False
        subject = self.facts.subject(self.policy, c)
        unmodelled = pod_class.spec.unmodelled or subject.mounts.unmodelled
        return subject.in_scope and not (unmodelled or subject.foreign_scheduler)

    def _classes(self) -> Array:
        index, protections = self.index, self.protections
        classes = np.zeros(len(index.classes), a.POD_CLASS)
        classes["needs"], classes["filter_row"] = self.resources.needs, self.filters.row_of
        classes["tenant"], classes["traffic_peer"] = self.tenancy.of_class, self.graph.peer_of
        classes["overlap"] = np.where(
            list(map(bool, protections.no_surge)), a.TERMINATING, a.RUNNING
        )
        classes["overlap"][index.column(_is_member, bool)] = a.GONE
        memory = self.resources.demands[self.resources.needs, MEMORY]
        classes["price"] = prices(index, memory, self.policy.move_price)
        classes["occupies"] = index.column(occupies, bool)
        classes["may_evict_first"] = protections.may_evict
        return classes

    def _ceiling(self, levels: Array) -> Array:
        """Returns [3, N]: each domain's share of the open nodes, or 1 if replicas may gather."""
        if self.policy.allow.gathering:
            return np.ones(levels.shape)
        is_open = self.index.nodes.open
        sizes = np.array([np.bincount(row[is_open], minlength=row.size) for row in levels])
        return np.asarray(np.maximum(sizes, 1) / max(is_open.sum(), 1))

    def _left(self) -> Array:
        """Returns [C, REMEMBERED_MOVES]: the nodes that each class's workload recently left."""
        left = np.full((len(self.index.classes), REMEMBERED_MOVES), NOWHERE, np.int32)
        for key, names in self.history.left(self.now).items():
            if workload := self.index.workload(key):
                nodes = [self.index.nodes.row_of.get(name, NOWHERE) for name in names]
                left[self.index.classes_of(workload), : len(nodes)] = nodes
        return left
