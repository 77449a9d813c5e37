"""Chooses the best nodes for pods that have none yet."""

from collections.abc import Collection
from itertools import chain, cycle, islice

import msgspec
import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.owners import OWNERS
from rescheduler.cluster.records.controllers import Controller, WireDeployment
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy, ScopeSelector
from rescheduler.config.scope import opted_in
from rescheduler.planner.kernels.arrays import NODE_LEVEL, NOWHERE, SCORE, WORTH, ZONE_LEVEL, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import near_best
from rescheduler.planner.state.assumed import expected_pod
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History
from rescheduler.planner.state.workloads import Workload

# Nodes with their weights from 1 to 100, the best first.
Choice = tuple[tuple[str, int], ...]

_NODES_NAMED = 3
# The most that a costlier node may weigh. Its score can match the best node's, and the scheduler's
# own preference for empty nodes would then take the pod away from its peers.
_FALLBACK_WEIGHT = 25
# After so many best nodes that would each overload a server replica, the scheduler decides.
_MOST_OVERLOADING = 8
# How many choices are precomputed for each workload. A larger one goes round them again.
_FEWEST_CHOICES, _MOST_CHOICES = 8, 32
# Stands in for the workloads that a namespace does not have yet. No real one can have its name.
_STAND_IN = "+new"
_STAND_IN_REQUESTS = {"cpu": "100m", "memory": "128Mi"}


def _apart(simulation: Simulation, workload: Workload) -> Array:
    """Returns [N]: the nodes on which one more replica would not join all the others.

    A zone counts only if the workload's running pods span several.
    """
    pods = simulation.arrays.pods[simulation.model.index.rows_of(workload)]
    placed, homes = (nodes[nodes != NOWHERE] for nodes in (pods["node"], pods["home"]))
    among = np.ones(len(simulation.model.nodes), bool)
    for level in () if simulation.model.policy.allow.gathering else (NODE_LEVEL, ZONE_LEVEL):
        domain = simulation.arrays.domain[level]
        spanned = level == NODE_LEVEL or np.unique(domain[homes]).size > 1
        if spanned and (taken := np.unique(domain[placed])).size == 1:
            among &= domain != taken[0]
    return among


def _overloads(simulation: Simulation, p: int, node: int) -> bool:
    """Returns whether the pod, on this node, would overload a server replica.

    `near_best` makes this costly test only for a pod that has a node. The scores in the arrays are
    left as they are.
    """
    model, replicas = simulation.model, simulation.arrays.traffic_peers["replicas"]
    traffic_peer = model.graph.peer_of[model.class_index(p)]
    controller = model.pod_class(p).workload.controller
    if traffic_peer == NOWHERE:
        return False
    # The first pod of a rollout does not send all of its workload's traffic.
    counted = int(replicas[traffic_peer])
    replicas[traffic_peer] = max(counted, controller.replicas if controller else 0)
    simulation.gains(p, node)
    replicas[traffic_peer] = counted
    return bool(simulation.arrays.failures[node])


def _packed(simulation: Simulation, near: Array) -> Array:
    """Puts first, when packing, the nodes that stay anyway and then the fullest.

    The score would choose the emptiest, which is the next to be emptied. A pod that can never move
    then holds no further node.
    """
    model, arrays = simulation.model, simulation.arrays
    if not simulation.packs:
        return near
    fullness = (arrays.gauges[0, :2] * arrays.scale[:2]).max(axis=0)[near]
    return np.asarray(near[np.lexsort((-fullness, ~model.staying[near]))])


def choose(simulation: Simulation, p: int) -> Choice:
    """Chooses nodes for a new pod, and places it on the best so that the next pod sees it."""
    model, arrays = simulation.model, simulation.arrays
    if arrays.classes["filter_row"][model.class_index(p)] == NOWHERE:
        return ()
    apart, bearable = (
        _apart(simulation, model.pod_class(p).workload),
        np.ones(len(model.nodes), bool),
    )
    for _ in range(_MOST_OVERLOADING):
        near = near_best(simulation, p, among=apart & bearable)
        if not near.size:
            near = near_best(simulation, p, among=bearable)
        if not near.size:
            return ()
        gains = arrays.costs[WORTH].copy()
        near = _packed(simulation, near)
        fitting = np.flatnonzero((arrays.failures == 0) & bearable)
        if not _overloads(simulation, p, int(near[0])):
            break
        bearable[near[0]] = False
    else:
        return ()
    ranked = [*near[:_NODES_NAMED], *fitting[np.argsort(-gains[fitting])[:_NODES_NAMED]]]
    best, *others = list(dict.fromkeys(map(int, ranked)))[:_NODES_NAMED]
    others = [n for n in others if not _overloads(simulation, p, n)]
    top = max(float(arrays.scores[SCORE, best]), 1e-6)
    choice = []
    for n in others:
        most = 99 if n in near and not simulation.packs else _FALLBACK_WEIGHT
        choice.append((n, min(max(round(most * float(arrays.scores[SCORE, n]) / top), 1), most)))
    simulation.move(SimulatedMove(p, NOWHERE, best))
    return tuple((model.nodes[n], weight) for n, weight in [(best, 100), *choice])


def with_nominated(snapshot: Snapshot, but: Collection[str]) -> Snapshot:
    """Returns a snapshot in which the pods that were sent to a node are bound there.

    The last batch may not be bound yet, and the next must not be sent to the same nodes.
    """
    sent = [
        replace(pod, node=pod.nominated)
        for key, pod in snapshot.pods.items()
        if pod.nominated and not (pod.node or pod.gated or pod.move or key in but)
    ]
    return snapshot.with_pods(sent) if sent else snapshot


def place_new(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    pods: Collection[str],
    cache: PlanningCache | None = None,
) -> dict[str, Choice]:
    """Chooses nodes for the unbound pods with these keys.

    Each pod sees those before it, so a burst does not pile up. An empty choice leaves the pod to
    the scheduler.
    """
    snapshot = with_nominated(snapshot, pods)
    simulation = Simulation(Model(snapshot, policy, History(), now, pods, cache))
    rows = {key: simulation.model.index.row(key) for key in sorted(pods)}
    return {key: () if p is None else choose(simulation, p) for key, p in rows.items()}


def precompute_choices(
    snapshot: Snapshot, policy: Policy, now: float, cache: PlanningCache | None = None
) -> dict[str, list[Choice]]:
    """Chooses nodes for the next pods of each opted-in workload, by "namespace/Kind/name".

    The webhook answers from these. They suit a rollout, in which the present pods will go. Under
    the namespace's own name are choices for a small, plain pod of any other workload.
    """
    namespaces = {name for name in snapshot.namespaces if opted_in(snapshot, policy, name)}
    stand_ins = {f"{name}/{_STAND_IN}": _stand_in(name) for name in namespaces}
    snapshot = replace(snapshot, deployments={**snapshot.deployments, **stand_ins})
    # A stand-in has no labels, so the webhook asks whether the real pod is in scope.
    policy = replace(policy, scope=replace(policy.scope, pod_selector=ScopeSelector()))
    expected, replicas = {}, {}
    heads = (snapshot.owners(kind).values() for kind in OWNERS if not kind.revision)
    for owner in chain(*heads):
        if owner.namespace in namespaces and (pod := expected_pod(owner, "")):
            key = f"{owner.namespace}/{owner.kind}/{owner.name}"
            key = owner.namespace if owner.name == _STAND_IN else key
            count = min(max(owner.replicas, _FEWEST_CHOICES), _MOST_CHOICES)
            replicas[key] = owner.replicas
            expected[key] = [
                replace(pod, name=f"{owner.name}+{owner.kind}{i:02}", uid=f"{owner.uid}+{i}")
                for i in range(count)
            ]
    if not expected:
        return {}
    new = {pod.key: pod for pods in expected.values() for pod in pods}
    simulation = Simulation(
        Model(snapshot.with_pods(new.values()), policy, History(), now, new, cache)
    )
    pods, index = simulation.arrays.pods, simulation.model.index
    # The index takes all of these workloads to be rolling at once. Each must see the rest stay.
    for p in np.flatnonzero(pods["reserved_node"] == pods["home"]).tolist():
        if pods["home"][p] != NOWHERE and _stays(simulation, p):
            place(simulation.arrays, p, int(pods["home"][p]), NOWHERE)
    for traffic_peer in range(simulation.arrays.traffic_peers.size):
        simulation.recount(traffic_peer, 0)
    precomputed = {}
    for key, each in sorted(expected.items()):
        choices = _simulate_rollout(
            simulation, [row for pod in each if (row := index.row(pod.key)) is not None]
        )
        precomputed[key] = list(islice(cycle(choices), max(len(choices), replicas[key])))
    return precomputed


def _stand_in(namespace: str) -> Controller:
    """Builds the Deployment that stands in for the workloads that a namespace does not have yet."""
    container = {"resources": {"requests": _STAND_IN_REQUESTS}}
    manifest = {
        "metadata": {"namespace": namespace, "name": _STAND_IN, "uid": namespace + _STAND_IN},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    return msgspec.convert(manifest, WireDeployment).record()


def _stays(simulation: Simulation, p: int) -> bool:
    pod = simulation.model.index.pod(p)
    return pod.alive and pod.uid not in simulation.model.protections.moving


def _simulate_rollout(simulation: Simulation, new: list[int]) -> list[Choice]:
    """Returns the choices for `new` as they replace one workload's pods, then undoes it all."""
    model, pods = simulation.model, simulation.arrays.pods
    workload, traffic_peer = (
        model.pod_class(new[0]).workload,
        model.graph.peer_of[model.class_index(new[0])],
    )
    old = [
        (p, node, int(pods["reserved_node"][p]))
        for p in model.index.rows_of(workload)
        if (node := model.node(p)) != NOWHERE
    ]
    for p, node, _ in old:
        place(simulation.arrays, p, NOWHERE, node)
    choices = []
    for count, p in enumerate(new, 1):
        simulation.recount(traffic_peer, max(len(old), count))
        choices.append(choose(simulation, p))
    simulation.undo()
    for p, node, reserved_node in old:
        place(simulation.arrays, p, node, reserved_node)
    simulation.recount(traffic_peer, 0)
    return [choice for choice in choices if choice]
