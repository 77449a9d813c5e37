"""Groups a snapshot's pods into workloads and classes, reusing an earlier snapshot's grouping.

Changes are tracked by direct owner, such as a ReplicaSet (`Pod.owner_key`).
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import NamedTuple

from rescheduler.cluster.owners import owner_kind
from rescheduler.cluster.records.controllers import key_of
from rescheduler.cluster.records.namespaces import LimitRange
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.state.assumed import AssumedPlacement, PodPlacement
from rescheduler.planner.state.changes import touched
from rescheduler.planner.state.pod_classes import PodClass, classes_of
from rescheduler.planner.state.replacements import Admission
from rescheduler.planner.state.usage import MeasuredPods, UsageEstimator
from rescheduler.planner.state.workloads import (
    Workload,
    controller_of,
    head_of,
    workload_key,
)


class PodGrouping(NamedTuple):
    """A snapshot's pods, grouped into workloads and their pod classes."""

    snapshot: Snapshot
    # By key, in the order of the keys.
    workloads: dict[str, tuple[Workload, tuple[PodClass, ...]]]
    # The owners and workloads that were grouped with regard to a Move or a new pod.
    provisional: frozenset[str]
    # The keys of the pods that wait for the scheduler, the most important first.
    pending: tuple[str, ...] = ()
    unbound: tuple[Pod, ...] = ()
    measured: MeasuredPods = MeasuredPods({})


NOTHING = PodGrouping(Snapshot(), {}, frozenset())


def group_pods(snapshot: Snapshot, new_pods: Collection[str], earlier: PodGrouping) -> PodGrouping:
    """Groups a snapshot's pods, redoing only the workloads that changed since `earlier`.

    The result is the same whatever `earlier` is. The nearer it is, the less there is to do.
    """
    keys = touched(earlier.snapshot, snapshot)
    unbound = [pod for pod in earlier.unbound if pod.owner_key not in keys]
    unbound += (pod for key in keys for pod in snapshot.pods_by_owner.get(key, ()) if not pod.node)
    assumed = AssumedPlacement(snapshot, new_pods, unbound)
    provisional = frozenset(assumed.owner_keys | assumed.workloads)
    keys |= provisional | earlier.provisional
    if snapshot.usage or earlier.snapshot.usage:
        # These borrow from pods that are gone, whose readings name no owner.
        keys.update(key for key, (each, _) in earlier.workloads.items() if each.unmeasured)
    members = _members(snapshot, earlier, keys)
    moved: dict[str, list[PodPlacement]] = defaultdict(list)
    for placement in filter(None, assumed.moved.values()):
        moved[workload_key(snapshot, placement.pod)].append(placement)
    active = Counter(
        key_of(each.namespace, each.owner)
        for each in (snapshot.replica_sets.values() if members else ())
        if each.replicas and each.owner
    )
    placed = [
        found
        for key, by_owner in members.items()
        if (found := _placed(snapshot, assumed, key, by_owner, moved.get(key, []), active[key]))
    ]
    kept = {key: each for key, each in earlier.workloads.items() if key not in members}
    same = earlier.measured.usage is snapshot.usage
    read = earlier.measured if same else MeasuredPods(snapshot.usage)
    usage = UsageEstimator(snapshot, (each for each, _ in (*kept.values(), *placed)), read)
    defaults: dict[str, list[LimitRange]] = defaultdict(list)
    for _, each in sorted(snapshot.limit_ranges.items()):
        defaults[each.namespace].append(each)
    # Of several for one workload, one that sizes pods counts.
    ranked = sorted(snapshot.vpas.values() if placed else (), key=lambda v: (v.active, v.name))
    vpas = {each.target: each for each in ranked}
    while placed:
        workload, placements = placed.pop()
        measured = usage.of(workload, placements)
        admission = Admission(
            defaults[workload.namespace], vpas.get(workload.key), snapshot.runtime_classes
        )
        classes = classes_of(snapshot, workload, placements, measured, admission)
        kept[workload.key] = workload, classes
    workloads = {key: kept[key] for key in sorted(kept)}
    return PodGrouping(
        snapshot, workloads, provisional, tuple(assumed.pending), tuple(unbound), read
    )


def _by_workload(snapshot: Snapshot, pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """Splits an owner's pods by workload.

    There is nearly always one, but an owner that was made anew under its old name can leave two.
    """
    keys: dict[object, str] = {}
    found: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if (key := keys.get(pod.owner)) is None:
            key = keys[pod.owner] = workload_key(snapshot, pod)
        found[key].append(pod)
    return found


def _members(
    snapshot: Snapshot, earlier: PodGrouping, keys: set[str]
) -> dict[str, dict[str, list[Pod]]]:
    """Returns the pods, by owner, of each workload that must be grouped again."""
    stale = set(keys)
    for key in keys:
        stale.update(_by_workload(earlier.snapshot, earlier.snapshot.pods_by_owner.get(key, ())))
    members: dict[str, dict[str, list[Pod]]] = {key: {} for key in stale}
    for owner_key in keys:
        for key, pods in _by_workload(snapshot, snapshot.pods_by_owner.get(owner_key, ())).items():
            members.setdefault(key, {})[owner_key] = pods
    for key, by_owner in members.items():
        known = earlier.workloads.get(key)
        for owner_key in known[0].owner_keys if known else ():
            if owner_key not in keys:
                by_owner[owner_key] = _by_workload(snapshot, snapshot.pods_by_owner[owner_key])[key]
    return members


def _placed(
    snapshot: Snapshot,
    assumed: AssumedPlacement,
    key: str,
    by_owner: dict[str, list[Pod]],
    placements: list[PodPlacement],
    active_sets: int,
) -> tuple[Workload, list[PodPlacement]] | None:
    """Builds a workload and its pods' placements, or returns None if none of its pods counts."""
    waiting = []
    for pods in by_owner.values():
        for pod in pods:
            if not pod.finished and not (assumed.moved and pod.uid in assumed.moved):
                if placement := assumed.placement(pod, key):
                    placements.append(placement)
                elif pod.alive:
                    waiting.append(pod)
    if not placements and not waiting:
        return None
    placements.sort(key=attrgetter("pod.name"))
    waiting.sort(key=lambda pod: pod.name)
    first = placements[0].pod if placements else waiting[0]
    head = head_of(snapshot, first)
    controller = controller_of(snapshot, first.namespace, head)
    kind = owner_kind(head.kind, head.api_version)
    workload = Workload(
        key, first.namespace, head.kind, head.name, kind, controller, active_sets, tuple(by_owner)
    )
    workload.pods = waiting + [
        each.pod
        for each in placements
        if each.pod.alive and (each.node or not each.reserved_node or not each.pod.node)
    ]
    workload.unready = tuple(pod for pod in workload.pods if pod.node and not pod.serving)
    return workload, placements
