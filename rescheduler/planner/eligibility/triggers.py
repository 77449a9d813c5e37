"""The triggers: reasons for which a pod must leave its node, whatever the cost says of it.

Each is a function and one line of the table at the end of this file.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.moves import MISSES, URGENT, Move, TriggerName
from rescheduler.cluster.records.pods import Pod
from rescheduler.config.policy import Policy
from rescheduler.planner.eligibility.facts import Facts
from rescheduler.planner.eligibility.protections import Protections, Refusal, all_holds
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.state.history import REMEMBERED_FOR, History

# A kubelet reports pressure for this long after it has passed.
_PRESSURE_LINGERS = 300.0
# Of a node's allocatable memory, by measured use. The kubelet begins to kill at the whole of it.
_NEARLY_OUT_OF_MEMORY = 0.95


class Context:
    """What a trigger reads, and the time at which any of them may next find another pod."""

    def __init__(self, facts: Facts, policy: Policy, history: History) -> None:
        self.index, self.snapshot, self.now = facts.index, facts.snapshot, facts.now
        self.policy, self.history = policy, history
        self.until = math.inf

    def has_come(self, moment: float) -> bool:
        """Returns whether a moment has come, and if not notes it in `until`."""
        self.until = min(self.until, moment) if moment > self.now else self.until
        return moment <= self.now

    def pods_on(self, nodes: Iterable[str]) -> Iterator[tuple[int, Pod]]:
        """Yields the live pods of these nodes with their rows, but for daemons and static pods."""
        index = self.index
        if rows := [index.nodes.row_of[name] for name in nodes]:
            for p in np.flatnonzero(np.isin(index.placements["home"], rows)).tolist():
                pod = index.pod(p)
                if pod.alive and index.classes[index.placements["pod_class"][p]].occupies:
                    yield p, pod

    def moves(self, trigger: TriggerName) -> Iterator[Move]:
        """Yields the Moves of a trigger, open ones included."""
        known = {move.key: move for move in (*self.snapshot.moves.values(), *self.history.moves)}
        return (move for move in known.values() if move.spec.trigger == trigger)


# A pod's row, and the reason for its move, which reads on from "it".
_Found = Iterator[tuple[int, str]]


class Trigger(NamedTuple):
    """A reason to move pods, and how far it outranks the protections."""

    name: TriggerName
    find: Callable[[Context], _Found]
    # The codes of the protections that give way to it.
    waives: frozenset[str] = frozenset()
    surge_only: bool = False
    # Whether only the first pod of each node that may move does.
    one_per_node: bool = False
    # Whether a new pod on the same node will do.
    in_place: bool = False
    # Those that give way too, unless a PodDisruptionBudget would refuse the pod's eviction.
    waives_if_evictable: frozenset[str] = frozenset()
    # Whether its surge is no worse than what happens without it, so that no earlier miss bars it.
    despite_misses: bool = False

    @property
    def urgent(self) -> bool:
        """Whether somebody waits for it, so that budgets which only pace moves do not apply."""
        return self.name in URGENT


class Departure(NamedTuple):
    """A pod's call to leave its node."""

    trigger: Trigger
    reason: str
    # Why it may not, even so, and the codes of the protections that have given way.
    refusal: Refusal | None
    waived: frozenset[str]


def _drain(context: Context) -> _Found:
    nodes = (node.name for node in context.index.nodes.records if node.drain)
    for p, pod in context.pods_on(nodes):
        yield p, f"leaves {pod.node}, which is being drained"


def _assist(context: Context) -> _Found:
    for key in sorted(context.snapshot.asked_to_leave) if context.policy.drain.assist else ():
        pod, p = context.snapshot.pods.get(key), context.index.row(key)
        node = context.snapshot.nodes.get(pod.node) if pod else None
        if p is not None and node and node.leaving:
            yield p, f"leaves {node.name}, from which another tool is evicting it"


def _request(context: Context) -> _Found:
    for key in sorted(context.snapshot.requested):
        if (p := context.index.row(key)) is not None:
            yield p, "moves on request"


def _restarts(context: Context) -> _Found:
    """Finds the pods that crash-loop on one node while more of their siblings serve elsewhere."""
    if not (most := context.policy.triggers.restarts):
        return
    # The workloads whose last try on another node has not helped.
    tried, failed = set(), set()
    for move in context.moves("restarts"):
        if move.open or not context.has_come(move.finished + REMEMBERED_FOR):
            tried.add((move.workload, move.status.replacement_uid))
            failed |= {move.workload} if move.phase in MISSES else set()
    for workload in context.index.workloads:
        looping = [pod for pod in workload.unready if pod.restarts >= most]
        if not looping or workload.key in failed:
            continue
        nodes = {pod.node for pod in workload.unready if pod.restarts}
        sound = {pod.node for pod in workload.pods if pod.serving}
        if len(workload.pods) > 1 and len(nodes) > len(sound - nodes):
            continue
        for pod in looping:
            p = context.index.row(pod.key)
            if p is not None and (workload.key, pod.uid) not in tried:
                yield p, f"has restarted {pod.restarts} times on {pod.node}, and tries another node"


def _relapsed(context: Context) -> _Found:
    """Finds our replacements that have failed on the node that we chose. Each gets one more try."""
    moves = [move for move in context.history.moves if not move.open]
    retried = {move.spec.pod_uid for move in moves if move.spec.trigger == "restarts"}
    for move in moves:
        status = move.status
        if status.blame != "node" or move.spec.trigger == "restarts":
            continue
        pod = context.snapshot.pods.get(f"{move.namespace}/{status.replacement}")
        if pod is None or pod.uid != status.replacement_uid or pod.uid in retried:
            continue
        if pod.alive and not pod.serving and (p := context.index.row(pod.key)) is not None:
            yield p, f"does not serve on {pod.node}, where we moved it, and tries another node"


def _pressure(context: Context) -> _Found:
    """Finds the pods of nodes under pressure, in the order in which a kubelet would kill them."""
    if not context.policy.triggers.node_pressure:
        return
    index, why = context.index, dict[str, str]()
    use = np.array([each.use.memory_bytes if each.use else 0 for each in index.classes], float)
    homes = index.placements["home"]
    used = np.bincount(homes + 1, use[index.placements["pod_class"]], len(index.nodes) + 1)[1:]
    for node, memory in zip(index.nodes.records, used.tolist(), strict=True):
        if node.pressure:
            why[node.name] = f"reports {node.pressure}"
        elif memory > _NEARLY_OUT_OF_MEMORY * dict(node.allocatable).get("memory", math.inf):
            why[node.name] = "is nearly out of memory"
    for move in context.moves("node-pressure"):
        relieved = move.status.disrupted and not context.has_come(move.finished + _PRESSURE_LINGERS)
        if move.open or relieved:
            why.pop(move.spec.origin, None)

    def rank(found: tuple[int, Pod]) -> tuple[bool, int, float, float]:
        c = index.placements["pod_class"][found[0]]
        asked = dict(index.classes[c].holds.requests).get("memory", 0)
        over = max(use[c] - asked, 0)
        return not over, found[1].spec.priority, -over, -asked

    for p, pod in sorted(context.pods_on(why), key=rank):
        yield p, f"relieves {pod.node}, which {why[pod.node]}"


def _age(context: Context) -> _Found:
    if not (most := context.policy.triggers.max_pod_age):
        return
    index, old = context.index, []
    for pod_class, first in zip(index.classes, index.first_pod, strict=False):
        for p, pod in enumerate(pod_class.pods, first) if pod_class.occupies else ():
            if pod.serving and context.has_come(pod.created + most):
                old.append((pod.created, p))
    for _, p in sorted(old):
        yield p, "is older than triggers.maxPodAge"


# A pod that has to go anyway is no better off for waiting.
_GOING_ANYWAY = frozenset(
    {"node-leaving", "young", "stale-traffic", "short-of-replicas", "requested"}
)
# Another tool's eviction loses the pod's local data, whether or not a replacement serves first.
_LOST_ANYWAY = frozenset({"local-storage"})
# A surge of a pod that does not serve takes nothing from its workload or its budget.
_DOWN_ANYWAY = frozenset(
    {"not-ready", "young", "stale-traffic", "short-of-replicas", "disruption-budget", "requested"}
)
# The first that finds a pod has it.
TRIGGERS = (
    Trigger("drain", _drain, _GOING_ANYWAY | {"not-ready"}),
    Trigger(
        "drain-assist",
        _assist,
        _GOING_ANYWAY,
        surge_only=True,
        waives_if_evictable=_LOST_ANYWAY,
        despite_misses=True,
    ),
    Trigger("request", _request, frozenset({"young", "stale-traffic", "requested"})),
    Trigger("restarts", _relapsed, _DOWN_ANYWAY, surge_only=True, despite_misses=True),
    Trigger("restarts", _restarts, frozenset({"not-ready", "short-of-replicas", "requested"})),
    Trigger(
        "node-pressure", _pressure, frozenset({"stale-traffic", "requested"}), one_per_node=True
    ),
    Trigger("max-pod-age", _age, surge_only=True, in_place=True),
)


def departures(protections: Protections, context: Context) -> dict[int, Departure]:
    """Returns by row the pods that a trigger calls on, the most pressing first."""
    found: dict[int, Departure] = {}
    pods = context.index.placements
    for trigger in TRIGGERS:
        taken: dict[int, bool] = defaultdict(bool)
        for p, reason in trigger.find(context):
            home, c = int(pods["home"][p]), int(pods["pod_class"][p])
            if p in found or home == NOWHERE or taken[home]:
                continue
            refusal, waived = protections.refusals[p], trigger.waives
            if all(pdb.allowed for pdb in protections.pdbs[c]):
                waived |= trigger.waives_if_evictable
            if refusal and refusal.code in waived:
                subject = protections.facts.subject(context.policy, c)
                holds = all_holds(subject, context.index.pod(p))
                refusal = next((each for each in holds if each.code not in waived), None)
            if not refusal and not context.index.nodes.records[home].ready:
                refusal = Refusal(
                    "node-leaving", f"its node {context.index.pod(p).node} is not Ready"
                )
            if not refusal and trigger.surge_only and (why := protections.no_surge[c]):
                refusal = Refusal("no-surge", f"it {reason}, but cannot surge: {why}")
            if not (refusal and trigger.one_per_node):
                found[p], taken[home] = (
                    Departure(trigger, reason, refusal, waived),
                    trigger.one_per_node,
                )
    return found
