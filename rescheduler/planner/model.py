"""Builds the kernels' arrays from a snapshot, and keeps what turns their rows back into names."""

from collections.abc import Collection

import numpy as np

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.costs.criteria import CostTerms
from rescheduler.planner.eligibility.protections import Protections
from rescheduler.planner.filters.inter_pod import InterPodConstraints
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.filters.node_groups import partitions
from rescheduler.planner.filters.node_resources import NodeResources
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays
from rescheduler.planner.kernels.state import count_all
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import REMEMBERED_MOVES, History
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.tenancy import EffectiveTenant, Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import MountSummary, summarize_mounts

# What keeping a node costs under `objective: pack`, in moves. A node holds 110 pods by default.
NODE_COST = 150.0
# A flow at `worthAMove` must pay for its move, and not merely tie with it.
_MARGIN = 1.1


def _starts(owners: Array, count: int) -> Array:
    """Returns [count + 1]: where each owner's run would begin if `owners` were sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=count))]).astype(np.int32)


def _stacked(rows: list[Array], width: int, dtype: type) -> Array:
    return np.array(rows, dtype).reshape(len(rows), width)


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
        self.policy, self.history, self.now = policy, history, now
        cache = cache or PlanningCache()
        self.index = index = ClusterIndex(snapshot, new_pods, cache)
        self.nodes = index.nodes.names
        self.tenancy = tenancy = Tenancy(index, policy)
        self.mounts = summarize_mounts(index)
        pods = index.placements
        self.graph = TrafficGraph(index)
        self.protections = Protections(index, tenancy, self.graph, self.mounts, policy, now, cache)
        self.refusals = self.protections.refusals
        self.resources = NodeResources(index, self.mounts)
        pods["holds"] = self.resources.holds[pods["pod_class"]]
        self.arrays = self._arrays(pods)
        count_all(self.arrays)
        classes = self.arrays.classes
        # [P] bool. `judged`: we can tell where the pod could go. `movable`: it also may move.
        self.judged = (classes["filter_row"][pods["pod_class"]] != NOWHERE) & (
            pods["node"] == pods["home"]
        )
        self.judged &= (pods["node"] != NOWHERE) & (pods["reserved_node"] == NOWHERE)
        self.movable = self.judged & np.array([each is None for each in self.refusals], bool)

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

    def _arrays(self, pods: Array) -> Arrays:
        index, resources = self.index, self.resources
        count = len(index.nodes)
        filters = NodeFilters(index)
        classes = self._classes(filters)
        rules = InterPodConstraints(index, filters, classes["filter_row"], self.policy)
        terms = CostTerms(index, self.tenancy, resources, self.mounts, self.policy)
        entries = terms.entries()
        for name, owners in (("rule", rules.owner), ("entry", entries["pod_class"])):
            starts = _starts(owners, classes.size)
            classes[f"first_{name}"], classes[f"end_{name}"] = starts[:-1], starts[1:]
        tenants = self._tenants(filters, terms)
        domain = _stacked(rules.domains, count, np.int32)
        domain_count = domain.max(axis=1, initial=NOWHERE) + np.int32(1)
        fine = domain_count == (domain != NOWHERE).sum(axis=1)
        classes["partition"], node_groups = partitions(rules, filters, classes["filter_row"], fine)
        set_start, set_classes = index.sets.arrays()
        traffic_peers, links = self.graph.arrays()
        most_replicas = int(np.diff(np.take(index.first_pod, index.first_class)).max(initial=0))
        return Arrays(
            settings=self._settings(),
            pods=pods,
            classes=classes,
            free=resources.free,
            demands=resources.demands,
            infeasible=_stacked(filters.infeasible, count, np.uint16),
            preference=_stacked(filters.preference, count, np.int16),
            left=self._left(),
            domain=domain,
            domain_count=domain_count,
            fine=fine,
            eligible=_stacked(filters.eligible, count, bool),
            rules=rules.rules,
            set_start=set_start,
            set_classes=set_classes,
            node_groups=node_groups,
            group_count=node_groups.max(axis=1, initial=NOWHERE) + np.int32(1),
            weights=terms.score_weights,
            carried=terms.carried,
            gauges=np.zeros((2, a.GAUGE_COUNT, count)),
            scale=terms.scale,
            tenants=tenants,
            entries=entries,
            channel_start=_starts(entries["channel"], terms.channels),
            channel_entries=np.argsort(entries["channel"], kind="stable").astype(np.int32),
            occupants=np.zeros(count, np.int32),
            traffic_peers=traffic_peers,
            links=links,
            domain_size=_stacked(
                [np.bincount(row[index.nodes.open], minlength=count) for row in domain[:3]],
                count,
                np.int32,
            ),
            every=np.arange(count, dtype=np.uint32),
            **a.scratch(count, terms.channels, most_replicas),
        )

    def _arriving(self, pod_class: PodClass, mounts: MountSummary) -> bool:
        """Returns whether the class has a new pod that we can place.

        A new pod needs no replacement, so it can be placed whoever owns it.
        """
        new_pods = self.index.new_pods
        if not new_pods or pod_class.spec.unmodelled or mounts.unmodelled:
            return False
        new = any(pod.key in new_pods for pod in pod_class.pods)
        return new and self.protections.in_scope(pod_class)

    def _settings(self) -> Array:
        policy, traffic = self.policy, self.policy.traffic
        costs = traffic.costs
        per_byte = min(1.0, 2 * traffic.weight) * _MARGIN / traffic.worth_a_move
        settings = np.zeros(1, a.SETTINGS)
        settings["price"] = policy.move_price
        settings["byte_cost"] = per_byte * np.diff([0, costs.node, costs.zone, costs.region])
        settings["max_server_load"] = traffic.max_server_load
        settings["gathering"] = policy.allow.gathering
        settings["traffic_weight"] = traffic.weight
        settings["node_cost"] = NODE_COST if policy.objective == "pack" else 0.0
        settings["open_nodes"] = self.index.nodes.open.sum()
        return settings

    def _classes(self, filters: NodeFilters) -> Array:
        listed, first_pod = self.index.classes, self.index.first_pod
        classes = np.zeros(len(listed), a.POD_CLASS)
        classes["first_pod"], classes["end_pod"] = first_pod[:-1], first_pod[1:]
        classes["needs"] = self.resources.needs
        classes["filter_row"] = [
            NOWHERE
            if refusal and not self._arriving(pod_class, mounts)
            else filters.of(pod_class, mounts)
            for pod_class, mounts, refusal in zip(
                listed, self.mounts, self.protections.permanent_refusals, strict=True
            )
        ]
        classes["tenant"] = self.tenancy.of_class
        classes["traffic_peer"] = self.graph.peer_of
        classes["overlap"] = [
            a.GONE
            if pod_class.workload.kind == "StatefulSet"
            else a.TERMINATING
            if why
            else a.RUNNING
            for pod_class, why in zip(listed, self.protections.no_surge, strict=True)
        ]
        classes["occupies"] = [pod_class.occupies for pod_class in listed]
        return classes

    def _tenants(self, filters: NodeFilters, terms: CostTerms) -> Array:
        tenants = self.tenancy.tenants
        rows = np.zeros(len(tenants), a.TENANT)
        rows["entitlement"] = [tenant.entitlement for tenant in tenants]
        rows["fairness"] = terms.fairness
        rows["pool"] = [NOWHERE if t.pool is None else filters.node_set(t.pool) for t in tenants]
        rows["pool_cost"] = terms.pool_cost
        return rows

    def _left(self) -> Array:
        """Returns [C, REMEMBERED_MOVES]: the nodes that each class's workload recently left."""
        left = np.full((len(self.index.classes), REMEMBERED_MOVES), NOWHERE, np.int32)
        for key, names in self.history.left(self.now).items():
            if workload := self.index.workload(key):
                nodes = [self.index.nodes.row_of.get(name, NOWHERE) for name in names]
                left[self.index.classes_of(workload), : len(nodes)] = nodes
        return left
