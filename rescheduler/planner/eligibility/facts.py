"""What the protections need to know of a cluster, worked out once for all of its pod classes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.owners import canary_of
from rescheduler.cluster.records.autoscalers import HorizontalAutoscaler
from rescheduler.cluster.records.namespaces import DisruptionBudget
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.selectors import EVERYTHING
from rescheduler.cluster.store.snapshot import SetAside
from rescheduler.config.policy import Policy
from rescheduler.config.scope import InScope
from rescheduler.planner.eligibility.quotas import Quotas
from rescheduler.planner.eligibility.rivals import Rivals
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.history import REMEMBERED_FOR
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import MountSummary
from rescheduler.planner.state.workloads import Workload

# One of these may forbid any move in its namespace, so none is safe while it cannot be understood.
_GOVERNING = (
    kinds.DISRUPTION_BUDGET,
    kinds.SERVICE,
    kinds.NETWORK_POLICY,
    kinds.QUOTA,
    kinds.LIMIT_RANGE,
    kinds.HPA,
    kinds.VPA,
)


def min_ready(workload: Workload) -> int:
    """Returns the seconds for which a workload's pod must be Ready before it is Available."""
    return workload.controller.min_ready if workload.controller else 0


class Facts:
    """The budgets, quotas, rivals and open Moves of a cluster, and the state of its workloads."""

    def __init__(
        self,
        index: ClusterIndex,
        tenancy: Tenancy,
        graph: TrafficGraph,
        mounts: list[MountSummary],
        scope: InScope,
        now: float,
    ) -> None:
        self.index, self.tenancy, self.graph = index, tenancy, graph
        self.mounts, self.scope, self.now = mounts, scope, now
        self.snapshot = snapshot = index.snapshot
        self.pdbs = index.labels.selecting(snapshot.pdbs)
        self.quotas = Quotas(snapshot.quotas)
        # The quotas that refuse a class's replacement beside the old pod, and in its place.
        self.over_quota = index.columns.named(
            "over quota", self.quotas.refusing, tables=[snapshot.quotas]
        )
        self.rivals = Rivals(index)
        # The UIDs of the pods that are part of an open Move.
        self.moving = {
            uid
            for move in snapshot.moves.values()
            if move.open
            for name, uid in (
                (move.spec.pod, move.spec.pod_uid),
                (move.status.replacement, move.status.replacement_uid),
            )
            # A Move must not reach into another namespace by naming a UID there.
            if (pod := snapshot.pods.get(f"{move.namespace}/{name}")) and pod.uid == uid
        }
        # By workload key, how many of its Moves are running.
        self.running_moves: dict[str, int] = defaultdict(int)
        # By workload key and then by UID, until when a pod stays where a person had it moved.
        self.placed_by_hand: dict[str, dict[str, float]] = {}
        for move in snapshot.moves.values():
            self.running_moves[move.workload] += move.running
            if move.spec.trigger == "request" and move.phase == "Succeeded":
                stays = self.placed_by_hand.setdefault(move.workload, {})
                stays[move.status.replacement_uid] = move.as_of(now).finished + REMEMBERED_FOR
        self.local_clients = graph.local_clients()
        self._set_aside: dict[str | None, SetAside] = {}
        for each in snapshot.set_aside:
            if each.kind is kinds.TENANT:
                self._set_aside.setdefault(None, each)
            elif each.kind is kinds.NAMESPACE or each.kind in _GOVERNING:
                self._set_aside.setdefault(each.namespace or each.key, each)
        # By workload key.
        self.hpas: dict[str, tuple[HorizontalAutoscaler, ...]] = {}
        for _, hpa in sorted(snapshot.hpas.items()):
            self.hpas[hpa.target] = (*self.hpas.get(hpa.target, ()), hpa)
        self._analysed = dict(self._analyses())
        nodes = () if scope.nodes == EVERYTHING else index.nodes.records
        # The names of the nodes outside the scope.
        self.outside = frozenset(n.name for n in nodes if not scope.nodes.matches(n.labels))
        leaving = index.nodes.columns.named("leaving", lambda node: bool(node.leaving), bool)
        # Those, and the others on which a pod is protected for where it is.
        self.special_nodes = self.outside.union(compress(index.nodes.names, leaving))
        self._displacing = frozenset(compress(index.nodes.names, index.nodes.displacing))
        self._displaced: dict[Workload, Node | None] = {}
        self._serving: dict[Workload, int] = {}
        self._unsettled: dict[Workload, str] = {}

    def _analyses(self) -> Iterator[tuple[str, str]]:
        """Yields the keys of the Deployments that Flagger is comparing, each with its Canary."""
        deployments = self.snapshot.deployments
        for each in deployments.values():
            if each.owner and (name := canary_of(each.name, each.owner)):
                canary = deployments.get(f"{each.namespace}/{name}")
                for compared in (name, each.name) if canary and canary.replicas else ():
                    yield f"{each.namespace}/{each.kind}/{compared}", each.owner.name

    def common(self) -> tuple[object, ...]:
        """Returns what the verdicts of all classes depend on."""
        snapshot = self.snapshot
        return self.outside, snapshot.unreadable, snapshot.traffic.state

    def inputs(self) -> Iterator[tuple[object, ...]]:
        """Yields for each class what else its verdict depends on, besides the class itself."""
        index, tenancy, graph = self.index, self.tenancy, self.graph
        spaces: list[object] = []
        for name, classes in index.labels.spans.items():
            tenant = tenancy.tenants[tenancy.of_namespace.get(name, 0)]
            facts = (
                index.namespace(name),
                (tenancy.contested.get(name), tenant.name, tenant.mode),
                (self.snapshot.unsteerable.get(name), self.set_aside(name)),
                waiter := self.rivals.waiters.get(name),
                waiter and self.quotas.names_in(name),
            )
            spaces += [facts] * len(classes)
        traffic_peers = graph.peer_of.tolist()
        keys = index.columns.named("workload", attrgetter("workload.key")).tolist()
        return zip(
            spaces,
            map(self.hpas.get, keys),
            map(self._analysed.get, keys),
            map(self.placed_by_hand.get, keys),
            graph.services,
            self.pdbs,
            self.mounts,
            self.over_quota.tolist(),
            (graph.peer_of != NOWHERE).tolist(),
            map(self.local_clients.get, traffic_peers),
            strict=True,
        )

    def set_aside(self, namespace: str) -> SetAside | None:
        """Returns an object that may govern a namespace's pods, and that cannot be understood."""
        return self._set_aside.get(None) or self._set_aside.get(namespace)

    def subject(self, policy: Policy, c: int) -> "Subject":
        """Returns a pod class as it is to be judged under the config."""
        pod_class = self.index.classes[c]
        return Subject(
            self, policy, self.scope, c, pod_class, pod_class.evictable, pod_class.stoppable
        )

    def serving(self, workload: Workload) -> int:
        """Counts a workload's Available pods that no running Move is about to take away."""
        if workload not in self._serving:
            wait = min_ready(workload)
            self._serving[workload] = sum(
                pod.serving and (not wait or (pod.ready_since or 0) + wait <= self.now)
                for pod in workload.pods
                # A pod still reads as Ready for a while after its node has been deleted.
                if pod.node in self.index.nodes.row_of
                if pod.uid not in self.moving or not self.running_moves[workload.key]
            )
        return self._serving[workload]

    def displacing(self, workload: Workload) -> Node | None:
        """Returns a node that a workload's replica is about to lose, as to a drain, if any."""
        if self._displacing and workload not in self._displaced:
            names = (pod.node for pod in workload.pods if pod.node in self._displacing)
            self._displaced[workload] = self.snapshot.nodes.get(next(names, ""))
        return self._displaced.get(workload)

    def is_drained(self, pod: Pod) -> bool:
        """Returns whether a pod's node is marked for a drain of ours."""
        return pod.node in self._displacing and self.snapshot.nodes[pod.node].drain

    def staying(self, workload: Workload) -> int:
        """Counts its serving pods that nobody else is about to take. Our drain takes its turn."""
        pods = workload.pods if self.displacing(workload) else ()
        nodes = (self.snapshot.nodes.get(pod.node) for pod in pods if pod.serving)
        doomed = sum(node.displacing and not node.drain for node in nodes if node)
        return self.serving(workload) - doomed

    def has_spare(self, workload: Workload) -> bool:
        """Returns whether another replica would serve while one is evicted."""
        return self.staying(workload) + self.running_moves[workload.key] > 1

    def unsettled(self, workload: Workload) -> str:
        """Returns why a workload is not at rest, such as a rollout or a scale-down, or ""."""
        if workload not in self._unsettled:
            self._unsettled[workload] = self._why_unsettled(workload)
        return self._unsettled[workload]

    def _why_unsettled(self, workload: Workload) -> str:
        controller = workload.controller
        if controller and controller.changing:
            return f"{workload.title} {controller.changing}"
        if canary := self._analysed.get(workload.key):
            return f"{workload.title} is in an analysis of Flagger's Canary {canary}"
        revisions = {pod.owner for pod in workload.pods}
        outdated = workload.traits.stable_names and any(
            label(pod.labels, "controller-revision-hash") not in (None, controller.revision)
            for pod in workload.pods
            if controller and controller.revision
        )
        if len(revisions) > 1 or workload.active_sets > 1 or outdated:
            return f"{workload.title} is in mid-rollout"
        if len(workload.pods) > workload.replicas + self.running_moves[workload.key]:
            return f"{workload.title} is scaling down"
        return ""


class Subject(NamedTuple):
    """One pod class to be judged under a config."""

    facts: Facts
    policy: Policy
    scope: InScope
    c: int
    pod_class: PodClass
    # Whether its owner lifts our cautions, and accepts that no replica serves for a while.
    evictable: bool
    stoppable: bool
    # Why it cannot surge, or "". It is known once no permanent protection holds the class.
    no_surge: str = ""

    @property
    def workload(self) -> Workload:
        """The class's workload."""
        return self.pod_class.workload

    @property
    def displaced(self) -> bool:
        """Whether its workload is about to lose a replica, whatever we do.

        Only that replica may then move, so what a plain eviction would do to it is no objection.
        """
        return self.facts.displacing(self.workload) is not None

    @property
    def pdbs(self) -> tuple[DisruptionBudget, ...]:
        """The budgets that select it."""
        return self.facts.pdbs[self.c]

    @property
    def mounts(self) -> MountSummary:
        """What its volumes mean for a move."""
        return self.facts.mounts[self.c]

    @property
    def in_scope(self) -> bool:
        """Whether the scope covers its namespace and labels."""
        namespace = self.facts.index.namespace(self.pod_class.namespace)
        return self.scope.namespace(namespace) and self.scope.pod(self.pod_class.labels)

    @property
    def foreign_scheduler(self) -> str:
        """The name of a scheduler of its that may not filter as the stock one does, or ""."""
        names = self.pod_class.spec.schedulers
        return next((name for name in names if not self.scope.scheduler(name)), "")
