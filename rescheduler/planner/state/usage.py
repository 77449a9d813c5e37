"""Gives each pod its measured use, or its workload's where it has no history of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.cluster.telemetry import Use
from rescheduler.planner.state.assumed import PodPlacement
from rescheduler.planner.state.pod_names import PodNames
from rescheduler.planner.state.workloads import Workload

# Replicas this near their workload's median count as the median, and so stay one class.
_ALIKE = 0.25


class UsageEstimator:
    """Estimates each pod's use of CPU and memory from its own readings or its workload's."""

    def __init__(self, snapshot: Snapshot, workloads: Iterable[Workload]) -> None:
        self._snapshot, self._workloads = snapshot, workloads

    @cached_property
    def _gone(self) -> dict[Workload, list[Use]]:
        pod_names = PodNames(sorted((w for w in self._workloads if w.pods), key=lambda w: w.key))
        gone: dict[Workload, list[Use]] = defaultdict(list)
        for (namespace, name), use in self._snapshot.usage.items():
            pod = self._snapshot.pods.get(f"{namespace}/{name}")
            if not (pod and pod.alive) and (owner := pod_names.owner(namespace, name)):
                gone[owner].append(use)
        return gone

    def of(self, workload: Workload, placements: Sequence[PodPlacement]) -> dict[str, Use]:
        """Returns the use of each of a workload's pods, by UID.

        If none has a reading, it borrows those of outgoing and deleted pods, and sets
        `workload.unmeasured`.
        """
        usage = self._snapshot.usage
        if not usage or not workload.pods:
            return {}
        own = [usage.get((pod.namespace, pod.name)) for pod in workload.pods]
        known = [use for use in own if use]
        workload.unmeasured = not known
        if not known:
            outgoing = (
                usage.get((each.pod.namespace, each.pod.name))
                for each in placements
                if each.pod.alive
            )
            known = [*filter(None, outgoing), *self._gone.get(workload, ())]
        if not known:
            return {}
        typical = Use(*map(median, zip(*known, strict=True)))
        return {
            pod.uid: mine if mine and _apart(mine, typical) else typical
            for pod, mine in zip(workload.pods, own, strict=True)
        }


def _apart(mine: Use, typical: Use) -> bool:
    return (
        abs(mine.millicores - typical.millicores) > _ALIKE * typical.millicores
        or abs(mine.memory_bytes - typical.memory_bytes) > _ALIKE * typical.memory_bytes
    )
