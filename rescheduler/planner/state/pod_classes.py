"""Splits a workload's pods into classes: sets of pods that placement cannot tell apart."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import Labels, Record
from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.podspec import PodSpec, PreferredNodes
from rescheduler.cluster.records.resources import Resources, Size
from rescheduler.cluster.records.selectors import NodeTerm, Toleration
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.state.assumed import PodPlacement
from rescheduler.planner.state.pod_names import is_member_name
from rescheduler.planner.state.replacements import Admission, replacement
from rescheduler.planner.state.workloads import Workload, controller_of

# A pod that became Ready later than this, and than its probes allow, has been Ready before.
_LONGEST_STARTUP = 3600.0
_NO_LABELS: Labels = frozenset()
# The classes of a workload are made one after another, and mostly have the same.
_size = lru_cache(maxsize=64)(Resources.size)


class NodeRequirements(Record, frozen=True, cache_hash=True):
    """What a replacement asks of a node's labels and taints."""

    node_selector: Labels
    node_affinity: tuple[tuple[NodeTerm, ...], ...]
    preferred_nodes: tuple[PreferredNodes, ...]
    tolerations: tuple[Toleration, ...]
    # Those of the running pod.
    tolerating: tuple[Toleration, ...]


@dataclass(slots=True, eq=False)
class PodClass:
    """The pods of one workload that placement cannot tell apart.

    It holds no row number, so that one `ClusterIndex` after another can use it.
    """

    workload: Workload
    namespace: str
    creator: Controller | None
    labels: Labels
    running: PodSpec
    # The spec of a replacement, what that needs, and what each pod holds now.
    spec: PodSpec
    needs: Size
    holds: Size
    node_requirements: NodeRequirements
    use: Use | None
    # Part of the cluster's own machinery, and so no tenant's.
    platform: bool
    # Whether it keeps an autoscaler from removing its node.
    occupies: bool
    # The pod's name, where that is its own and outlives it or cannot be replaced.
    identity: str
    deletion_cost: int
    # The labels that its pods have and their template lacks, which with no template is all.
    added_labels: Labels
    # The part whose size is not what a replacement would be given, as in "its container web".
    resized: str
    # Whether a VerticalPodAutoscaler sizes its replacement.
    recommended: bool
    # Whether its pods or their workload lift our cautions about moving them, and accept a stop.
    evictable: bool
    stoppable: bool
    # The seconds that the quickest of its workload's pods took to become Ready, or 0.
    startup: float = 0.0
    serial: int = field(default_factory=count().__next__)
    pods: list[Pod] = field(default_factory=list)
    # Their nodes. A cycle reads these, and leaves the pods themselves out of the CPU's cache.
    homes: list[str] = field(default_factory=list)
    # The placements of those that are coming or going, each with its place among the pods.
    in_transit: tuple[tuple[int, PodPlacement], ...] = ()


def scheduling_priority(pod_class: PodClass) -> int:
    """Returns the priority of a class's replacements."""
    return pod_class.spec.priority


def occupies(pod_class: PodClass) -> bool:
    """Returns whether a class's pods keep an autoscaler from removing their nodes."""
    return pod_class.occupies


def replica_count(pod_class: PodClass) -> int:
    """Counts the pods of a class's workload that are not on their way out."""
    return len(pod_class.workload.pods)


def classes_of(
    snapshot: Snapshot,
    workload: Workload,
    placements: Sequence[PodPlacement],
    measured: Mapping[str, Use],
    admission: Admission,
) -> tuple[PodClass, ...]:
    """Splits a workload's pods into classes by owner, labels, spec, resources and measured use.

    A pod whose name outlives it, or one with no owner, is a class of its own.
    """
    known: dict[object, PodClass] = {}
    last: tuple[object, ...] = ()
    may_be_named = not workload.owner_kind or workload.traits.stable_names
    for placement in placements:
        pod, node = placement.pod, placement.node
        named = may_be_named and (workload.kind == "Pod" or is_member_name(workload, pod.name))
        use, identity = measured.get(pod.uid) if measured else None, pod.name if named else ""
        # Most are like the one before, and comparing shared values is quicker than hashing them.
        marks = (pod.deletion_cost, pod.autosized, pod.evictable, pod.stoppable)
        key = (pod.owner, pod.labels, pod.spec, pod.allocated, marks, use, identity)
        if key != last:
            if key not in known:
                known[key] = _pod_class(snapshot, workload, pod, use, identity, admission)
            pod_class, last = known[key], key
        if placement.reserved_node or node != pod.node or not node:
            pod_class.in_transit += ((len(pod_class.pods), placement),)
        pod_class.pods.append(pod)
        pod_class.homes.append(pod.node)
    startup = _startup(workload)
    for pod_class in known.values():
        pod_class.startup = startup
        # A pod that was never edited shows that admission gives this size.
        if pod_class.resized and not all(pod.edited or pod.autosized for pod in pod_class.pods):
            pod_class.resized = ""
    return tuple(known.values())


def _startup(workload: Workload) -> float:
    """Returns the shortest time that a pod took on its node to become Ready.

    Where no pod shows that, it is what the probes allow, or 0.
    """
    times = [pod.ready_since - pod.started for pod in workload.pods if pod.ready_since]
    allowance = workload.pods[0].spec.startup_allowance if workload.pods else 0
    quickest = min(times, default=math.inf)
    # Pulling the image comes on top of what the probes allow.
    return quickest if quickest < _LONGEST_STARTUP + allowance else allowance


def _pod_class(
    snapshot: Snapshot,
    workload: Workload,
    pod: Pod,
    use: Use | None,
    identity: str,
    admission: Admission,
) -> PodClass:
    creator = None if pod.static else controller_of(snapshot, pod.namespace, pod.owner)
    template = creator.template if creator else None
    spec, resized = replacement(pod, template.spec if template else None, admission)
    added_labels = (pod.labels - template.labels if template else pod.labels) or _NO_LABELS
    needs = _size(spec.resources)
    node_requirements = NodeRequirements(
        spec.node_selector,
        spec.node_affinity,
        spec.preferred_nodes,
        spec.tolerations,
        pod.spec.tolerations,
    )
    daemon = pod.static or workload.traits.per_node
    return PodClass(
        workload=workload,
        namespace=pod.namespace,
        creator=creator,
        labels=pod.labels,
        running=pod.spec,
        spec=spec,
        needs=needs,
        holds=needs if pod.allocated is spec.resources else _size(pod.allocated),
        node_requirements=shared(node_requirements),
        use=use,
        platform=daemon or pod.namespace == "kube-system",
        occupies=not daemon,
        identity=identity,
        deletion_cost=pod.deletion_cost,
        added_labels=added_labels,
        resized=resized,
        recommended=bool(admission.vpa and (admission.vpa.recommendations or admission.vpa.boosts)),
        evictable=any(each and each.evictable for each in (pod, workload.controller or creator)),
        stoppable=any(each and each.stoppable for each in (pod, workload.controller or creator)),
    )
