"""Works out which nodes we keep each pod class from, although the scheduler would allow them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.decoding.wire import Labels
from rescheduler.cluster.records.namespaces import DisruptionBudget
from rescheduler.cluster.records.network import Service
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.selectors import Selector
from rescheduler.config.policy import Policy
from rescheduler.planner.filters.node_resources import NodeResources, distinct_rows, is_device
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.bad_nodes import BadNodes
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass

# A start or a grace period of so many seconds is worth no weighed gain.
_SLOW_START, _SLOW_STOP = 900.0, 3600.0


class Caution(NamedTuple):
    """What sets one pod class's targets apart from those of a class with the same spec."""

    # Whether it is an only replica that is not on a spot node.
    off_spot: bool = False
    # Whether it takes very long to start or stop, and whether its autoscaler waits to scale in.
    slow: bool = False
    scaling_in: bool = False
    # The newest kubelet that its workload runs on, as in `Nodes.kubelets`.
    kubelet: int = 0
    # A bit for each of `Nodes.platforms` on which its workload serves, or none if all are alike.
    platforms: int = 0
    # A bit for each of `idle_devices` that it runs without.
    devices: int = 0
    # Its tenant, if that avoids more nodes than all do.
    tenant: str | None = None
    # The labels that it got from its node and is selected by, which its next node must have too.
    copied: Labels = frozenset()
    # For each load balancer that reaches it only through its own node, the nodes behind that.
    balancers: frozenset[Selector] = frozenset()


NONE = Caution()


class IdleDevice(NamedTuple):
    """A kind of device, such as a GPU, as [N] bool: the nodes that have it, and have one free."""

    offered: Array
    free: Array


def _devices(node: Node) -> dict[str, int]:
    return {name: count for name, count in node.allocatable if is_device(name, count)}


def idle_devices(index: ClusterIndex, resources: NodeResources) -> list[IdleDevice]:
    """Returns the kinds of device that only some nodes have, and of which one is free."""
    offers, found = index.nodes.columns.of(_devices), []
    pods = index.placements
    for name in sorted(set().union(*offers)):
        counts = np.array([each.get(name, 0) for each in offers])
        taken: Array = np.zeros(counts.size)
        if name in resources.names:
            held = resources.demands[pods["holds"], resources.names.index(name)]
            taken = np.bincount(pods["node"] + 1, held, counts.size + 1)[1:]
        if not counts.all() and (counts > taken).any():
            found.append(IdleDevice(counts > 0, counts > taken))
    # Each has a bit of a 64-bit integer.
    return found[:62]


def cautions(
    index: ClusterIndex,
    policy: Policy,
    bad_nodes: BadNodes,
    devices: Sequence[IdleDevice],
    services: Sequence[Sequence[Service]],
    pdbs: Sequence[Sequence[DisruptionBudget]],
) -> list[Caution]:
    """Returns the caution of each pod class, given the Services and budgets that select each."""
    homes = _Homes(index)
    # A pod that has to go anyway, or that is new, loses nothing more by a restart.
    staying = ~homes.any_on(index.nodes.displacing)
    restarts = staying & (not index.new_pods)
    columns = (
        staying & _off_spot(index, homes),
        restarts & index.column(_is_slow, bool) & (policy.objective == "spread"),
        restarts & _scaling_in(index),
        homes.newest_kubelet(),
        homes.platforms(),
        sum(homes.any_on(~each.offered) * (1 << i) for i, each in enumerate(devices)),
    )
    rows, of_class = distinct_rows(np.column_stack(np.broadcast_arrays(*columns)))
    kinds = [Caution(*row) if any(row) else NONE for row in rows.tolist()]
    found = [kinds[k] for k in of_class.tolist()]
    for namespace, span in index.labels.spans.items() if bad_nodes.tenants else ():
        if (tenant := bad_nodes.tenant_of(namespace)) in bad_nodes.tenants:
            found[span.start : span.stop] = [found[c]._replace(tenant=tenant) for c in span]
    for c, pair in _selecting_labels(index, services, pdbs):
        found[c] = found[c]._replace(copied=found[c].copied | {pair})
    for c, nodes in _balancers(index, services):
        found[c] = found[c]._replace(balancers=found[c].balancers | {nodes})
    return found


def _serving(pod_class: PodClass) -> bytes:
    return bytes(pod.serving for pod in pod_class.pods)


class _Homes:
    """What the nodes that pods run on now say of each class, as arrays [C]."""

    def __init__(self, index: ClusterIndex) -> None:
        self._index, pods = index, index.placements
        self._bound = pods["home"] != NOWHERE
        self._nodes = pods["home"][self._bound]
        self._classes = pods["pod_class"][self._bound]

    def any_on(self, nodes: Array) -> Array:
        """Returns whether a pod of each class is on one of these nodes [N]."""
        found = np.zeros(len(self._index.classes), bool)
        found[self._classes[nodes[self._nodes]]] = True
        return found

    def _by_workload(self, combine: np.ufunc, values: Array) -> Array:
        index = self._index
        found = np.zeros(len(index.workloads), np.int64)
        combine.at(found, index.workload_of[self._classes], values)
        return np.asarray(found[index.workload_of])

    def newest_kubelet(self) -> Array | int:
        """Returns `Caution.kubelet`."""
        ranks = self._index.nodes.kubelets
        return self._by_workload(np.maximum, ranks[self._nodes]) if ranks.max(initial=0) > 1 else 0

    def platforms(self) -> Array | int:
        """Returns `Caution.platforms`. A workload that serves nowhere keeps to where it is."""
        nodes = self._index.nodes
        if len(nodes.platforms) < 2:
            return 0
        bits = 1 << nodes.platform_of[self._nodes].astype(np.int64)
        serving = np.frombuffer(b"".join(self._index.column(_serving)), bool)[self._bound]
        served = self._by_workload(np.bitwise_or, bits * serving)
        return np.where(served, served, self._by_workload(np.bitwise_or, bits))


def _is_only_replica(pod_class: PodClass) -> bool:
    return pod_class.workload.replicas < 2


def _off_spot(index: ClusterIndex, homes: _Homes) -> Array | bool:
    spot = index.nodes.spot
    return bool(spot.any()) and index.column(_is_only_replica, bool) & ~homes.any_on(spot)


def _is_slow(pod_class: PodClass) -> bool:
    return pod_class.startup >= _SLOW_START or pod_class.running.grace_period >= _SLOW_STOP


def _scaling_in(index: ClusterIndex) -> Array:
    found = np.zeros(len(index.classes), bool)
    for hpa in index.snapshot.hpas.values():
        if hpa.scaling_in and (workload := index.workload(hpa.target)):
            found[index.classes_of(workload)] = True
    return found


def _selecting_labels(
    index: ClusterIndex,
    services: Sequence[Sequence[Service]],
    pdbs: Sequence[Sequence[DisruptionBudget]],
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yields each label that a class got from its node, and by which something selects it."""
    policies = {s for each in index.snapshot.network_policies.values() for s in each.selectors()}
    in_policies: dict[str, bool] = {}
    for c, pod_class in enumerate(index.classes):
        for key, value in _copied(index, pod_class) if pod_class.added_labels else ():
            if key not in in_policies:
                in_policies[key] = any(selector.reads(key) for selector in policies)
            selectors = [each.selector for each in services[c]]
            selectors += [each.selector for each in pdbs[c]]
            if in_policies[key] or any(selector.reads(key) for selector in selectors):
                yield c, (key, value)


def _copied(index: ClusterIndex, pod_class: PodClass) -> Labels:
    """Returns the labels that a class's pods have in common with their node, not their template."""
    node = index.snapshot.nodes.get(pod_class.homes[0])
    return pod_class.added_labels & node.labels if node else frozenset()


def _balancers(
    index: ClusterIndex, services: Sequence[Sequence[Service]]
) -> Iterator[tuple[int, Selector]]:
    """Yields the nodes behind each load balancer that a class now gets traffic from."""
    nodes = index.snapshot.nodes
    if not any(each.balanced_nodes for each in index.snapshot.services.values()):
        return
    for c, selecting in enumerate(services):
        for service in selecting:
            if behind := service.balanced_nodes:
                workload = index.classes[c].workload
                homes = (nodes[pod.node] for pod in workload.pods if pod.node in nodes)
                if any(behind.matches(node.labels) for node in homes):
                    yield c, behind
