"""Which pods must stay, and how the others may move. Each protection is one line of a table."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster import well_known as marks
from rescheduler.cluster.moves import Method
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.wire import label
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.quotas import Quotas
from rescheduler.planner.eligibility.scope import InScope
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.cache import Memo
from rescheduler.planner.state.index import Census
from rescheduler.planner.state.pod_classes import Shape
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.traffic_graph import Graph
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
        census: Census,
        tenancy: Tenancy,
        graph: Graph,
        mounts: list[Mounted],
        policy: Policy,
        now: float,
        memo: Memo,
    ) -> None:
        self.census, self.tenancy, self.graph = census, tenancy, graph
        self.mounts, self.policy, self.now = mounts, policy, now
        snapshot = census.snapshot
        self._scope = InScope(policy.scope)
        self.budgets = census.index.selecting(snapshot.budgets)
        self.quotas = Quotas(snapshot.quotas)
        self._hash_selectors = {
            selector
            for each in snapshot.network_policies.values()
            for selector in each.selectors()
            if selector.reads(marks.TEMPLATE_HASH)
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
        self.over_quota = [self.quotas.refusing(shape) for shape in census.shapes]
        # Why a shape cannot surge, why it is beyond our reach, and why it stays for now.
        self.no_surge = [""] * len(census.shapes)
        verdicts = self._verdicts(memo)
        self.fixed = [verdict.fixed for verdict in verdicts]
        self.held = [verdict.held for verdict in verdicts]
        # For each pod, in the census's order.
        self.refusals = [refusal for verdict in verdicts for refusal in verdict.pods]
        # When time alone will next change one of these.
        self.until = min((verdict.until for verdict in verdicts), default=math.inf)

    def method(self, s: int) -> Method:
        return "evict" if self.no_surge[s] else "surge"

    def _verdicts(self, memo: Memo) -> list[_Verdict]:
        """Whatever a protection reads must be in the shape, or else in `common` or `_grounds`."""
        snapshot, now = self.census.snapshot, self.now
        common = (self.policy, self._hash_selectors, snapshot.unreadable, snapshot.traffic.state)
        before, known = memo.verdicts
        earlier = (known if before == common else {}).get
        verdicts: dict[Shape, _Verdict] = {}
        for s, (shape, grounds) in enumerate(zip(self.census.shapes, self._grounds(), strict=True)):
            verdict = earlier(shape)
            if (
                not verdict
                or verdict.grounds != grounds
                or not verdict.since <= now < verdict.until
            ):
                verdict = self._judge(s, shape, grounds)
            verdicts[shape], self.no_surge[s] = verdict, verdict.no_surge
        memo.verdicts = common, verdicts
        return list(verdicts.values())

    def _grounds(self) -> Iterator[tuple[object, ...]]:
        census, tenancy, graph = self.census, self.tenancy, self.graph
        spaces: list[object] = []
        for name, shapes in census.index.spans.items():
            party = tenancy.parties[tenancy.of_namespace.get(name, 0)]
            facts = (census.namespace(name), tenancy.contested.get(name), party.name, party.mode)
            spaces += [facts] * len(shapes)
        talkers = graph.talker_of.tolist()
        return zip(
            spaces,
            graph.services,
            self.budgets,
            self.mounts,
            self.over_quota,
            (talker != NOWHERE for talker in talkers),
            map(self.local_clients.get, talkers),
            strict=True,
        )

    def _judge(self, s: int, shape: Shape, grounds: tuple[object, ...]) -> _Verdict:
        if fixed := self._first(_FIXED, s):
            pods = (fixed,) * len(shape.pods)
            return _Verdict(grounds, -math.inf, math.inf, fixed, "", fixed, pods)
        self.no_surge[s] = self._why_no_surge(s)
        held, age, now = self._first(_HELD, s), self.policy.min_pod_age, self.now
        nodes = list(shape.homes)
        for i, seat in shape.unsettled:
            nodes[i] = seat.node
        refusals = tuple(
            self._of_pod(pod, node) or held or (_YOUNG if age and now < pod.created + age else None)
            for pod, node in zip(shape.pods, nodes, strict=True)
        )
        turns = [pod.created + age for pod in shape.pods if age]
        if wait := _min_ready(shape.workload):
            turns += [(pod.ready_since or 0) + wait for pod in shape.workload.pods]
        since = max((turn for turn in turns if turn <= now), default=-math.inf)
        until = min((turn for turn in turns if turn > now), default=math.inf)
        return _Verdict(grounds, since, until, None, self.no_surge[s], held, refusals)

    def _of_pod(self, pod: Pod, node: str) -> Refusal | None:
        if pod.uid in self.moving:
            return Refusal("moving", "it is part of an open Move")
        if pod.pin:
            return Refusal("pinned", f"it is pinned by {pod.pin}")
        if not node or not pod.serving:
            return Refusal("not-ready", "it is not running and Ready")
        if leaving := self.census.snapshot.nodes[node].leaving:
            return Refusal("node-leaving", f"its node {pod.node} {leaving}")
        return None

    def _first(self, table: "_Table", s: int) -> Refusal | None:
        shape = self.census.shapes[s]
        for code, check in table:
            if reason := check(self, s, shape):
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
                if pod.node in self.census.nodes.index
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

    def _why_no_surge(self, s: int) -> str:
        shape = self.census.shapes[s]
        controller = shape.workload.controller
        selectors = [service.selector for service in self.graph.services[s]]
        selectors += [*(budget.selector for budget in self.budgets[s]), *self._hash_selectors]
        if not self.policy.surge:
            return "surge is off in the config"
        if not controller or not controller.may_surge:
            return "only a RollingUpdate Deployment with maxSurge above 0 allows two copies"
        if label(shape.labels, marks.TEMPLATE_HASH) is None:
            return f"it has no {marks.TEMPLATE_HASH} label"
        if self.mounts[s].single_attach:
            return "it has a volume that only one node can attach"
        if kinds.NETWORK_POLICY in self.census.snapshot.unreadable:
            return "NetworkPolicies cannot be read"
        detached = frozenset(pair for pair in shape.labels if pair[0] != marks.TEMPLATE_HASH)
        if any(each.matches(shape.labels) != each.matches(detached) for each in selectors):
            return f"a Service, budget or NetworkPolicy selects on {marks.TEMPLATE_HASH}"
        if full := self.over_quota[s][0]:
            return f"ResourceQuota {full} has no room for a second copy"
        return ""

    def in_scope(self, shape: Shape) -> bool:
        namespace = self.census.namespace(shape.namespace)
        return self._scope.namespace(namespace) and self._scope.pod(shape.labels)


_Table = tuple[tuple[str, Callable[[Protections, int, Shape], str]], ...]


def _when(test: Callable[[Shape], object], reason: str) -> Callable[[Protections, int, Shape], str]:
    return lambda _, __, shape: reason if test(shape) else ""


def _critical(shape: Shape) -> bool:
    spec = shape.running
    return spec.priority >= _CRITICAL_PRIORITY or spec.priority_class.startswith("system-")


def _unknown_owner(_: Protections, __: int, shape: Shape) -> str:
    if shape.workload.controller and shape.creator:
        return ""
    return f"its owner {shape.workload.title} is unknown, so its replacement cannot be foreseen"


def _unjudged(p: Protections, s: int, shape: Shape) -> str:
    template = shape.creator.template if shape.creator else None
    if template and not template.labels <= shape.labels:
        return "its labels are not those of its template"
    return shape.spec.unjudged or p.mounts[s].unjudged


def _out_of_scope(p: Protections, _: int, shape: Shape) -> str:
    return "" if p.in_scope(shape) else "it is outside the config's scope"


def _pinned(p: Protections, _: int, shape: Shape) -> str:
    for controller in (shape.workload.controller, shape.creator):
        if controller and controller.pin:
            return f"{controller.kind} {controller.name} is pinned by {controller.pin}"
    pin = p.census.namespace(shape.namespace).pin
    return pin and f"namespace {shape.namespace} is pinned by {pin}"


def _stateful(p: Protections, _: int, shape: Shape) -> str:
    held = shape.workload.kind == "StatefulSet" and not p.policy.allow.stateful_sets
    return "it belongs to a StatefulSet; allow.statefulSets lets it move" if held else ""


def _local_storage(p: Protections, s: int, _: Shape) -> str:
    local = "" if p.policy.allow.local_storage else p.mounts[s].local
    return local and f"it has local storage, {local}; allow.localStorage lets it move"


def _local_service(p: Protections, s: int, _: Shape) -> str:
    served = (service.name for service in p.graph.services[s] if service.node_local)
    name = next(served, "") or p.local_clients.get(int(p.graph.talker_of[s]), "")
    return name and f"it is at one end of Service {name}, which has internalTrafficPolicy: Local"


def _observed(p: Protections, s: int, _: Shape) -> str:
    """A planned move that is never made would take the room and the gain of one that could be."""
    party = p.tenancy.parties[p.tenancy.of_shape[s]]
    observed = party.mode == "observe" and p.policy.mode != "observe"
    return f"Tenant {party.name} has mode: observe" if observed else ""


def _stale_traffic(p: Protections, s: int, _: Shape) -> str:
    state = p.census.snapshot.traffic.state
    if state == "unknown":
        return "traffic cannot be read, so any move could part pods that talk"
    talks = state == "stale" and p.graph.talker_of[s] != NOWHERE
    return "it is known to talk to other pods, and the traffic data is stale" if talks else ""


def _unsettled(p: Protections, _: int, shape: Shape) -> str:
    if p.census.namespace(shape.namespace).terminating:
        return f"namespace {shape.namespace} is being deleted"
    return p.unsettled(shape.workload)


def _short(p: Protections, _: int, shape: Shape) -> str:
    workload = shape.workload
    wanted = workload.controller.replicas if workload.controller else 0
    if (serving := p.serving(workload)) + p.away[workload.key] >= wanted:
        return ""
    return f"{workload.title} is short of replicas: {serving} of {wanted} are available"


def _disruption_budget(p: Protections, s: int, _: Shape) -> str:
    match p.budgets[s]:
        case [budget] if not (budget.allowed if p.no_surge[s] else budget.met):
            surge = f", and it cannot surge: {p.no_surge[s]}" if p.no_surge[s] else " after a surge"
            return f"PodDisruptionBudget {budget.name} allows no disruption{surge}"
        case [_, _, *_] as budgets:
            names = " and ".join(budget.name for budget in budgets)
            return f"the PodDisruptionBudgets {names} all select it, so it cannot be evicted"
    return ""


def _only_replica(p: Protections, s: int, shape: Shape) -> str:
    if p.no_surge[s] and p.serving(shape.workload) + p.away[shape.workload.key] < 2:
        return f"it is the only serving replica, and it cannot surge: {p.no_surge[s]}"
    return ""


def _quota(p: Protections, s: int, _: Shape) -> str:
    name = p.over_quota[s][1]
    return name and f"ResourceQuota {name} would refuse its replacement"


# Pods that we never judge.
_FIXED: _Table = (
    ("static", _when(lambda shape: shape.pods[0].static, "it is a static pod")),
    ("daemonset", _when(lambda s: s.workload.kind == "DaemonSet", "it belongs to a DaemonSet")),
    ("kube-system", _when(lambda s: s.namespace == "kube-system", "it runs in kube-system")),
    ("job", _when(lambda shape: shape.workload.kind == "Job", "it belongs to a Job")),
    ("ownerless", _when(lambda s: s.workload.kind == "Pod", "it has no owner to replace it")),
    ("critical", _when(_critical, "it has a system-critical priority")),
    ("unknown-owner", _unknown_owner),
    ("out-of-scope", _out_of_scope),
    ("unmodelled", _unjudged),
)
# Pods that we score, but leave where they are.
_HELD: _Table = (
    ("pinned", _pinned),
    ("statefulset", _stateful),
    ("local-storage", _local_storage),
    ("local-service", _local_service),
    ("tenant-conflict", lambda p, _, shape: p.tenancy.contested.get(shape.namespace, "")),
    ("observe", _observed),
    ("stale-traffic", _stale_traffic),
    ("rollout", _unsettled),
    ("short-of-replicas", _short),
    ("disruption-budget", _disruption_budget),
    ("only-replica", _only_replica),
    ("quota", _quota),
)
