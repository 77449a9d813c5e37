"""Decides which pods must stay, and how the others may move.

Each protection is one line of a table at the end of this file.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.wire import label
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.quotas import Quotas
from rescheduler.planner.eligibility.scope import InScope
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.traffic_graph import TrafficGraph
from rescheduler.planner.state.volumes import MountSummary
from rescheduler.planner.state.workloads import Workload

_CRITICAL_PRIORITY = 2_000_000_000
# The refusals of a pod that we judge which neither time nor another move will lift.
LASTING = frozenset({"pinned", "statefulset", "local-storage", "local-service"})


class Refusal(NamedTuple):
    """Why a pod may not move, as a code and a sentence."""

    # One of a fixed few, fit for a metric's label.
    code: str
    reason: str


class _Verdict(NamedTuple):
    """What the protections say of one pod class, cached from cycle to cycle."""

    # All that it rests on besides the class, and the times between which it holds.
    inputs: tuple[object, ...]
    since: float
    until: float
    permanent: Refusal | None
    no_surge: str
    may_evict: bool
    # The permanent refusal, or else a temporary one that applies to the whole class.
    refusal: Refusal | None
    pods: tuple[Refusal | None, ...]


_YOUNG = Refusal("young", "it is younger than minPodAge")


def _min_ready(workload: Workload) -> int:
    return workload.controller.min_ready if workload.controller else 0


class Protections:
    """The protections applied to a cluster: why each pod must stay, or how it may move."""

    def __init__(
        self,
        index: ClusterIndex,
        tenancy: Tenancy,
        graph: TrafficGraph,
        mounts: list[MountSummary],
        policy: Policy,
        now: float,
        cache: PlanningCache,
    ) -> None:
        self.index, self.tenancy, self.graph = index, tenancy, graph
        self.mounts, self.policy, self.now = mounts, policy, now
        snapshot = index.snapshot
        self._scope = InScope(policy.scope)
        self.pdbs = index.labels.selecting(snapshot.pdbs)
        self.quotas = Quotas(snapshot.quotas)
        self._hash_selectors = {
            selector
            for each in snapshot.network_policies.values()
            for selector in each.selectors()
            if selector.reads(well_known.TEMPLATE_HASH)
        }
        # The UIDs of the pods that are part of an open Move.
        self.moving = {m.spec.pod_uid for m in snapshot.moves.values() if m.open}
        self.moving |= {m.status.replacement_uid for m in snapshot.moves.values() if m.open}
        # By workload key, how many of its Moves are running.
        self.running_moves: dict[str, int] = defaultdict(int)
        for move in snapshot.moves.values():
            self.running_moves[move.workload] += move.running
        self.local_clients = graph.local_clients()
        self._serving: dict[Workload, int] = {}
        self._unsettled: dict[Workload, str] = {}
        # The quotas that refuse a class's replacement beside the old pod, and in its place.
        self.over_quota = [self.quotas.refusing(pod_class) for pod_class in index.classes]
        # For each class: why it cannot surge, or "".
        self.no_surge = [""] * len(index.classes)
        verdicts = self._verdicts(cache)
        # For each class: why it is never judged, and why all its pods stay, for good or for now.
        self.permanent_refusals = [verdict.permanent for verdict in verdicts]
        # Whether a pod could be evicted first, even if it can surge.
        self.may_evict = [verdict.may_evict for verdict in verdicts]
        self.class_refusals = [verdict.refusal for verdict in verdicts]
        # For each pod, in the index's order.
        self.refusals = [refusal for verdict in verdicts for refusal in verdict.pods]
        # When time alone will next change one of these.
        self.until = min((verdict.until for verdict in verdicts), default=math.inf)

    def _verdicts(self, cache: PlanningCache) -> list[_Verdict]:
        """Returns each class's verdict, reusing the cached ones that still hold.

        Whatever a protection reads must be in the class, or else in `common` or `_inputs`.
        """
        snapshot, now = self.index.snapshot, self.now
        common = (self.policy, self._hash_selectors, snapshot.unreadable, snapshot.traffic.state)
        before, known = cache.verdicts
        earlier = (known if before == common else {}).get
        verdicts: dict[PodClass, _Verdict] = {}
        for c, (pod_class, inputs) in enumerate(
            zip(self.index.classes, self._inputs(), strict=True)
        ):
            verdict = earlier(pod_class)
            if not verdict or verdict.inputs != inputs or not verdict.since <= now < verdict.until:
                verdict = self._judge(c, pod_class, inputs)
            verdicts[pod_class], self.no_surge[c] = verdict, verdict.no_surge
        cache.verdicts = common, verdicts
        return list(verdicts.values())

    def _inputs(self) -> Iterator[tuple[object, ...]]:
        """Yields for each class what its verdict depends on besides the class itself."""
        index, tenancy, graph = self.index, self.tenancy, self.graph
        spaces: list[object] = []
        for name, classes in index.labels.spans.items():
            tenant = tenancy.tenants[tenancy.of_namespace.get(name, 0)]
            facts = (index.namespace(name), tenancy.contested.get(name), tenant.name, tenant.mode)
            spaces += [(facts, index.snapshot.unsteerable.get(name))] * len(classes)
        traffic_peers = graph.peer_of.tolist()
        return zip(
            spaces,
            graph.services,
            self.pdbs,
            self.mounts,
            self.over_quota,
            (traffic_peer != NOWHERE for traffic_peer in traffic_peers),
            map(self.local_clients.get, traffic_peers),
            strict=True,
        )

    def _judge(self, c: int, pod_class: PodClass, inputs: tuple[object, ...]) -> _Verdict:
        if permanent := self._first(_FOR_GOOD, c):
            pods = (permanent,) * len(pod_class.pods)
            return _Verdict(inputs, -math.inf, math.inf, permanent, "", False, permanent, pods)
        self.no_surge[c] = self._why_no_surge(c)
        refusal, age, now = self._first(_FOR_NOW, c), self.policy.min_pod_age, self.now
        nodes = list(pod_class.homes)
        for i, placement in pod_class.in_transit:
            nodes[i] = placement.node
        refusals = tuple(
            self._of_pod(pod, node)
            or refusal
            or (_YOUNG if age and now < pod.created + age else None)
            for pod, node in zip(pod_class.pods, nodes, strict=True)
        )
        turns = [pod.created + age for pod in pod_class.pods if age]
        if wait := _min_ready(pod_class.workload):
            turns += [(pod.ready_since or 0) + wait for pod in pod_class.workload.pods]
        since = max((turn for turn in turns if turn <= now), default=-math.inf)
        until = min((turn for turn in turns if turn > now), default=math.inf)
        may_evict = all(pdb.allowed for pdb in self.pdbs[c]) and self.has_spare(pod_class.workload)
        return _Verdict(inputs, since, until, None, self.no_surge[c], may_evict, refusal, refusals)

    def has_spare(self, workload: Workload) -> bool:
        """Returns whether another replica would serve while one is evicted."""
        return self.serving(workload) + self.running_moves[workload.key] > 1

    def _of_pod(self, pod: Pod, node: str) -> Refusal | None:
        if pod.uid in self.moving:
            return Refusal("moving", "it is part of an open Move")
        if pod.pin:
            return Refusal("pinned", f"it is pinned by {pod.pin}")
        if not node or not pod.serving:
            return Refusal("not-ready", "it is not running and Ready")
        if leaving := self.index.snapshot.nodes[node].leaving:
            return Refusal("node-leaving", f"its node {pod.node} {leaving}")
        return None

    def _first(self, table: "_Table", c: int) -> Refusal | None:
        pod_class = self.index.classes[c]
        for code, check in table:
            if reason := check(self, c, pod_class):
                return Refusal(code, reason)
        return None

    def serving(self, workload: Workload) -> int:
        """Counts a workload's Available pods that no running Move is about to take away."""
        if workload not in self._serving:
            wait = _min_ready(workload)
            self._serving[workload] = sum(
                pod.serving and (not wait or (pod.ready_since or 0) + wait <= self.now)
                for pod in workload.pods
                # A pod still reads as Ready for a while after its node has been deleted.
                if pod.node in self.index.nodes.row_of
                if pod.uid not in self.moving or not self.running_moves[workload.key]
            )
        return self._serving[workload]

    def unsettled(self, workload: Workload) -> str:
        """Returns why a workload is not at rest, such as a rollout or a scale-down, or ""."""
        if workload not in self._unsettled:
            self._unsettled[workload] = self._why_unsettled(workload)
        return self._unsettled[workload]

    def _why_unsettled(self, workload: Workload) -> str:
        controller = workload.controller
        assert controller is not None
        if controller.changing:
            return f"{workload.title} {controller.changing}"
        revisions = {pod.owner for pod in workload.pods}
        outdated = workload.kind == "StatefulSet" and any(
            label(pod.labels, "controller-revision-hash") not in (None, controller.revision)
            for pod in workload.pods
            if controller.revision
        )
        if len(revisions) > 1 or workload.active_sets > 1 or outdated:
            return f"{workload.title} is in mid-rollout"
        if len(workload.pods) > controller.replicas + self.running_moves[workload.key]:
            return f"{workload.title} is scaling down"
        return ""

    def _why_no_surge(self, c: int) -> str:
        pod_class = self.index.classes[c]
        controller = pod_class.workload.controller
        selectors = [service.selector for service in self.graph.services[c]]
        selectors += [*(pdb.selector for pdb in self.pdbs[c]), *self._hash_selectors]
        if not self.policy.surge:
            return "surge is off in the config"
        if not controller or not controller.may_surge:
            return "only a RollingUpdate Deployment with maxSurge above 0 allows two copies"
        if label(pod_class.labels, well_known.TEMPLATE_HASH) is None:
            return f"it has no {well_known.TEMPLATE_HASH} label"
        if self.mounts[c].single_attach:
            return "it has a volume that only one node can attach"
        if kinds.NETWORK_POLICY in self.index.snapshot.unreadable:
            return "NetworkPolicies cannot be read"
        detached = frozenset(
            pair for pair in pod_class.labels if pair[0] != well_known.TEMPLATE_HASH
        )
        if any(each.matches(pod_class.labels) != each.matches(detached) for each in selectors):
            return f"a Service, budget or NetworkPolicy selects on {well_known.TEMPLATE_HASH}"
        if full := self.over_quota[c][0]:
            return f"ResourceQuota {full} has no room for a second copy"
        return ""

    def in_scope(self, pod_class: PodClass) -> bool:
        """Returns whether the config's scope covers the class's namespace and labels."""
        namespace = self.index.namespace(pod_class.namespace)
        return self._scope.namespace(namespace) and self._scope.pod(pod_class.labels)


_Table = tuple[tuple[str, Callable[[Protections, int, PodClass], str]], ...]


def _when(
    test: Callable[[PodClass], object], reason: str
) -> Callable[[Protections, int, PodClass], str]:
    return lambda _, __, pod_class: reason if test(pod_class) else ""


def _critical(pod_class: PodClass) -> bool:
    spec = pod_class.running
    return spec.priority >= _CRITICAL_PRIORITY or spec.priority_class.startswith("system-")


def _unknown_owner(_: Protections, __: int, pod_class: PodClass) -> str:
    if pod_class.workload.controller and pod_class.creator:
        return ""
    return f"its owner {pod_class.workload.title} is unknown, so its replacement cannot be foreseen"


def _unmodelled(protections: Protections, c: int, pod_class: PodClass) -> str:
    template = pod_class.creator.template if pod_class.creator else None
    if template and not template.labels <= pod_class.labels:
        return "its labels are not those of its template"
    return pod_class.spec.unmodelled or protections.mounts[c].unmodelled


def _out_of_scope(protections: Protections, _: int, pod_class: PodClass) -> str:
    return "" if protections.in_scope(pod_class) else "it is outside the config's scope"


def _pinned(protections: Protections, _: int, pod_class: PodClass) -> str:
    for controller in (pod_class.workload.controller, pod_class.creator):
        if controller and controller.pin:
            return f"{controller.kind} {controller.name} is pinned by {controller.pin}"
    pin = protections.index.namespace(pod_class.namespace).pin
    return pin and f"namespace {pod_class.namespace} is pinned by {pin}"


def _stateful(protections: Protections, _: int, pod_class: PodClass) -> str:
    protected = (
        pod_class.workload.kind == "StatefulSet" and not protections.policy.allow.stateful_sets
    )
    return "it belongs to a StatefulSet; allow.statefulSets lets it move" if protected else ""


def _local_storage(protections: Protections, c: int, _: PodClass) -> str:
    local = "" if protections.policy.allow.local_storage else protections.mounts[c].local
    return local and f"it has local storage, {local}; allow.localStorage lets it move"


def _local_service(protections: Protections, c: int, _: PodClass) -> str:
    served = (service.name for service in protections.graph.services[c] if service.node_local)
    name = next(served, "") or protections.local_clients.get(int(protections.graph.peer_of[c]), "")
    return name and f"it is at one end of Service {name}, which has internalTrafficPolicy: Local"


def _tenant_conflict(protections: Protections, _: int, pod_class: PodClass) -> str:
    return protections.tenancy.contested.get(pod_class.namespace, "")


def _observed(protections: Protections, c: int, _: PodClass) -> str:
    """Protects the pods of a Tenant in observe mode, unless the whole cluster is in it.

    A planned move that is never made would take the room and the gain of one that could be.
    """
    tenant = protections.tenancy.tenants[protections.tenancy.of_class[c]]
    observed = tenant.mode == "observe" and protections.policy.mode != "observe"
    return f"Tenant {tenant.name} has mode: observe" if observed else ""


def _unsteerable(protections: Protections, _: int, pod_class: PodClass) -> str:
    return protections.index.snapshot.unsteerable.get(pod_class.namespace, "")


def _stale_traffic(protections: Protections, c: int, _: PodClass) -> str:
    state = protections.index.snapshot.traffic.state
    if state == "unknown":
        return "traffic cannot be read, so any move could part pods that talk"
    talks = state == "stale" and protections.graph.peer_of[c] != NOWHERE
    return "it is known to talk to other pods, and the traffic data is stale" if talks else ""


def _unsettled(protections: Protections, _: int, pod_class: PodClass) -> str:
    if protections.index.namespace(pod_class.namespace).terminating:
        return f"namespace {pod_class.namespace} is being deleted"
    return protections.unsettled(pod_class.workload)


def _short(protections: Protections, _: int, pod_class: PodClass) -> str:
    workload = pod_class.workload
    wanted = workload.controller.replicas if workload.controller else 0
    serving = protections.serving(workload)
    if serving + protections.running_moves[workload.key] >= wanted:
        return ""
    return f"{workload.title} is short of replicas: {serving} of {wanted} are available"


def _disruption_budget(protections: Protections, c: int, _: PodClass) -> str:
    no_surge = protections.no_surge[c]
    match protections.pdbs[c]:
        case [pdb] if not (pdb.allowed if no_surge else pdb.met):
            surge = f", and it cannot surge: {no_surge}" if no_surge else " after a surge"
            return f"PodDisruptionBudget {pdb.name} allows no disruption{surge}"
        case [_, _, *_] as pdbs:
            names = " and ".join(pdb.name for pdb in pdbs)
            return f"the PodDisruptionBudgets {names} all select it, so it cannot be evicted"
    return ""


def _only_replica(protections: Protections, c: int, pod_class: PodClass) -> str:
    no_surge, workload = protections.no_surge[c], pod_class.workload
    if no_surge and not protections.has_spare(workload):
        return f"it is the only serving replica, and it cannot surge: {no_surge}"
    return ""


def _quota(protections: Protections, c: int, _: PodClass) -> str:
    name = protections.over_quota[c][1]
    return name and f"ResourceQuota {name} would refuse its replacement"


# Pods that we never judge.
_FOR_GOOD: _Table = (
    ("static", _when(lambda pc: pc.pods[0].static, "it is a static pod")),
    ("daemonset", _when(lambda pc: pc.workload.kind == "DaemonSet", "it belongs to a DaemonSet")),
    ("kube-system", _when(lambda pc: pc.namespace == "kube-system", "it runs in kube-system")),
    ("job", _when(lambda pc: pc.workload.kind == "Job", "it belongs to a Job")),
    ("ownerless", _when(lambda pc: pc.workload.kind == "Pod", "it has no owner to replace it")),
    ("critical", _when(_critical, "it has a system-critical priority")),
    ("unknown-owner", _unknown_owner),
    ("out-of-scope", _out_of_scope),
    ("unmodelled", _unmodelled),
)
# Pods that we score, but leave where they are.
_FOR_NOW: _Table = (
    ("pinned", _pinned),
    ("statefulset", _stateful),
    ("local-storage", _local_storage),
    ("local-service", _local_service),
    ("tenant-conflict", _tenant_conflict),
    ("observe", _observed),
    ("unsteerable", _unsteerable),
    ("stale-traffic", _stale_traffic),
    ("rollout", _unsettled),
    ("short-of-replicas", _short),
    ("disruption-budget", _disruption_budget),
    ("only-replica", _only_replica),
    ("quota", _quota),
)
