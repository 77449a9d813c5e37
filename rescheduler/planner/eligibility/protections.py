"""Which pods must stay, and how the others may move. Each protection is one line of a table."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.moves import Method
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
from rescheduler.planner.state.volumes import Mounted
from rescheduler.planner.state.workloads import Workload

_CRITICAL_PRIORITY = 2_000_000_000


class Refusal(NamedTuple):
    # One of a fixed few, fit for a metric's label.
    code: str
    reason: str


class _Verdict(NamedTuple):
    # All that it rests on besides the shape, and the times between which it holds.
    grounds: tuple[object, ...]
    since: float
    until: float
    fixed: Refusal | None
    no_surge: str
    held: Refusal | None
    pods: tuple[Refusal | None, ...]


_YOUNG = Refusal("young", "it is younger than minPodAge")


def _min_ready(workload: Workload) -> int:
    return workload.controller.min_ready if workload.controller else 0


class Protections:
    def __init__(
        self,
        index: ClusterIndex,
        tenancy: Tenancy,
        graph: TrafficGraph,
        mounts: list[Mounted],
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
        self.moving = {m.spec.pod_uid for m in snapshot.moves.values() if m.open}
        self.moving |= {m.status.replacement_uid for m in snapshot.moves.values() if m.open}
        self.away: dict[str, int] = defaultdict(int)
        for move in snapshot.moves.values():
            self.away[move.workload] += move.running
        self.local_clients = graph.local_clients()
        self._serving: dict[Workload, int] = {}
        self._unsettled: dict[Workload, str] = {}
        # The quotas that refuse a shape's replacement beside the old pod, and in its place.
        self.over_quota = [self.quotas.refusing(pod_class) for pod_class in index.classes]
        # Why a shape cannot surge, why it is beyond our reach, and why it stays for now.
        self.no_surge = [""] * len(index.classes)
        verdicts = self._verdicts(cache)
        self.fixed = [verdict.fixed for verdict in verdicts]
        self.held = [verdict.held for verdict in verdicts]
        # For each pod, in the census's order.
        self.refusals = [refusal for verdict in verdicts for refusal in verdict.pods]
        # When time alone will next change one of these.
        self.until = min((verdict.until for verdict in verdicts), default=math.inf)

    def method(self, c: int) -> Method:
        return "evict" if self.no_surge[c] else "surge"

    def _verdicts(self, cache: PlanningCache) -> list[_Verdict]:
        """Whatever a protection reads must be in the shape, or else in `common` or `_grounds`."""
        snapshot, now = self.index.snapshot, self.now
        common = (self.policy, self._hash_selectors, snapshot.unreadable, snapshot.traffic.state)
        before, known = cache.verdicts
        earlier = (known if before == common else {}).get
        verdicts: dict[PodClass, _Verdict] = {}
        for c, (pod_class, grounds) in enumerate(
            zip(self.index.classes, self._grounds(), strict=True)
        ):
            verdict = earlier(pod_class)
            if (
                not verdict
                or verdict.grounds != grounds
                or not verdict.since <= now < verdict.until
            ):
                verdict = self._judge(c, pod_class, grounds)
            verdicts[pod_class], self.no_surge[c] = verdict, verdict.no_surge
        cache.verdicts = common, verdicts
        return list(verdicts.values())

    def _grounds(self) -> Iterator[tuple[object, ...]]:
        index, tenancy, graph = self.index, self.tenancy, self.graph
        spaces: list[object] = []
        for name, classes in index.labels.spans.items():
            tenant = tenancy.tenants[tenancy.of_namespace.get(name, 0)]
            facts = (index.namespace(name), tenancy.contested.get(name), tenant.name, tenant.mode)
            spaces += [facts] * len(classes)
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

    def _judge(self, c: int, pod_class: PodClass, grounds: tuple[object, ...]) -> _Verdict:
        if fixed := self._first(_FOR_GOOD, c):
            pods = (fixed,) * len(pod_class.pods)
            return _Verdict(grounds, -math.inf, math.inf, fixed, "", fixed, pods)
        self.no_surge[c] = self._why_no_surge(c)
        held, age, now = self._first(_FOR_NOW, c), self.policy.min_pod_age, self.now
        nodes = list(pod_class.homes)
        for i, placement in pod_class.unsettled:
            nodes[i] = placement.node
        refusals = tuple(
            self._of_pod(pod, node) or held or (_YOUNG if age and now < pod.created + age else None)
            for pod, node in zip(pod_class.pods, nodes, strict=True)
        )
        turns = [pod.created + age for pod in pod_class.pods if age]
        if wait := _min_ready(pod_class.workload):
            turns += [(pod.ready_since or 0) + wait for pod in pod_class.workload.pods]
        since = max((turn for turn in turns if turn <= now), default=-math.inf)
        until = min((turn for turn in turns if turn > now), default=math.inf)
        return _Verdict(grounds, since, until, None, self.no_surge[c], held, refusals)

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
        """Its pods that are Available, and that no running Move is about to take away."""
        if workload not in self._serving:
            wait = _min_ready(workload)
            self._serving[workload] = sum(
                pod.serving and (not wait or (pod.ready_since or 0) + wait <= self.now)
                for pod in workload.pods
                # A pod still reads as Ready for a while after its node has been deleted.
                if pod.node in self.index.nodes.row_of
                if pod.uid not in self.moving or not self.away[workload.key]
            )
        return self._serving[workload]

    def unsettled(self, workload: Workload) -> str:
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
        if len(workload.pods) > controller.replicas + self.away[workload.key]:
            return f"{workload.title} is scaling down"
        return ""

    def _why_no_surge(self, c: int) -> str:
        pod_class = self.index.classes[c]
        controller = pod_class.workload.controller
        selectors = [service.selector for service in self.graph.services[c]]
        selectors += [*(budget.selector for budget in self.pdbs[c]), *self._hash_selectors]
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


def _unjudged(p: Protections, c: int, pod_class: PodClass) -> str:
    template = pod_class.creator.template if pod_class.creator else None
    if template and not template.labels <= pod_class.labels:
        return "its labels are not those of its template"
    return pod_class.spec.unjudged or p.mounts[c].unjudged


def _out_of_scope(p: Protections, _: int, pod_class: PodClass) -> str:
    return "" if p.in_scope(pod_class) else "it is outside the config's scope"


def _pinned(p: Protections, _: int, pod_class: PodClass) -> str:
    for controller in (pod_class.workload.controller, pod_class.creator):
        if controller and controller.pin:
            return f"{controller.kind} {controller.name} is pinned by {controller.pin}"
    pin = p.index.namespace(pod_class.namespace).pin
    return pin and f"namespace {pod_class.namespace} is pinned by {pin}"


def _stateful(p: Protections, _: int, pod_class: PodClass) -> str:
    held = pod_class.workload.kind == "StatefulSet" and not p.policy.allow.stateful_sets
    return "it belongs to a StatefulSet; allow.statefulSets lets it move" if held else ""


def _local_storage(p: Protections, c: int, _: PodClass) -> str:
    local = "" if p.policy.allow.local_storage else p.mounts[c].local
    return local and f"it has local storage, {local}; allow.localStorage lets it move"


def _local_service(p: Protections, c: int, _: PodClass) -> str:
    served = (service.name for service in p.graph.services[c] if service.node_local)
    name = next(served, "") or p.local_clients.get(int(p.graph.peer_of[c]), "")
    return name and f"it is at one end of Service {name}, which has internalTrafficPolicy: Local"


def _observed(p: Protections, c: int, _: PodClass) -> str:
    """A planned move that is never made would take the room and the gain of one that could be."""
    tenant = p.tenancy.tenants[p.tenancy.of_class[c]]
    observed = tenant.mode == "observe" and p.policy.mode != "observe"
    return f"Tenant {tenant.name} has mode: observe" if observed else ""


def _stale_traffic(p: Protections, c: int, _: PodClass) -> str:
    state = p.index.snapshot.traffic.state
    if state == "unknown":
        return "traffic cannot be read, so any move could part pods that talk"
    talks = state == "stale" and p.graph.peer_of[c] != NOWHERE
    return "it is known to talk to other pods, and the traffic data is stale" if talks else ""


def _unsettled(p: Protections, _: int, pod_class: PodClass) -> str:
    if p.index.namespace(pod_class.namespace).terminating:
        return f"namespace {pod_class.namespace} is being deleted"
    return p.unsettled(pod_class.workload)


def _short(p: Protections, _: int, pod_class: PodClass) -> str:
    workload = pod_class.workload
    wanted = workload.controller.replicas if workload.controller else 0
    if (serving := p.serving(workload)) + p.away[workload.key] >= wanted:
        return ""
    return f"{workload.title} is short of replicas: {serving} of {wanted} are available"


def _disruption_budget(p: Protections, c: int, _: PodClass) -> str:
    match p.pdbs[c]:
        case [budget] if not (budget.allowed if p.no_surge[c] else budget.met):
            surge = f", and it cannot surge: {p.no_surge[c]}" if p.no_surge[c] else " after a surge"
            return f"PodDisruptionBudget {budget.name} allows no disruption{surge}"
        case [_, _, *_] as budgets:
            names = " and ".join(budget.name for budget in budgets)
            return f"the PodDisruptionBudgets {names} all select it, so it cannot be evicted"
    return ""


def _only_replica(p: Protections, c: int, pod_class: PodClass) -> str:
    if p.no_surge[c] and p.serving(pod_class.workload) + p.away[pod_class.workload.key] < 2:
        return f"it is the only serving replica, and it cannot surge: {p.no_surge[c]}"
    return ""


def _quota(p: Protections, c: int, _: PodClass) -> str:
    name = p.over_quota[c][1]
    return name and f"ResourceQuota {name} would refuse its replacement"


# Pods that we never judge.
_FOR_GOOD: _Table = (
    ("static", _when(lambda pod_class: pod_class.pods[0].static, "it is a static pod")),
    ("daemonset", _when(lambda c: c.workload.kind == "DaemonSet", "it belongs to a DaemonSet")),
    ("kube-system", _when(lambda c: c.namespace == "kube-system", "it runs in kube-system")),
    ("job", _when(lambda pod_class: pod_class.workload.kind == "Job", "it belongs to a Job")),
    ("ownerless", _when(lambda c: c.workload.kind == "Pod", "it has no owner to replace it")),
    ("critical", _when(_critical, "it has a system-critical priority")),
    ("unknown-owner", _unknown_owner),
    ("out-of-scope", _out_of_scope),
    ("unmodelled", _unjudged),
)
# Pods that we score, but leave where they are.
_FOR_NOW: _Table = (
    ("pinned", _pinned),
    ("statefulset", _stateful),
    ("local-storage", _local_storage),
    ("local-service", _local_service),
    ("tenant-conflict", lambda p, _, pod_class: p.tenancy.contested.get(pod_class.namespace, "")),
    ("observe", _observed),
    ("stale-traffic", _stale_traffic),
    ("rollout", _unsettled),
    ("short-of-replicas", _short),
    ("disruption-budget", _disruption_budget),
    ("only-replica", _only_replica),
    ("quota", _quota),
)
