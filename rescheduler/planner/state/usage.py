"""Gives each pod its measured use, or its workload's where it has no history of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from statistics import median

from rescheduler.cluster.records.telemetry import Usage, Use
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.state.assumed import PodPlacement
from rescheduler.planner.state.pod_names import PodNames
from rescheduler.planner.state.workloads import Workload

# Replicas this near their workload's median count as the median, and so stay one class.
_ALIKE = 0.25


class MeasuredPods:
    """The pods that some readings name."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """Their names, by namespace."""
        found = defaultdict(list)
        for namespace, name in self.usage:
            found[namespace].append(name)
        return found


class UsageEstimator:
    """Estimates each pod's use of CPU and memory from its own readings or its workload's."""

    def __init__(
        self, snapshot: Snapshot, workloads: Iterable[Workload], measured: MeasuredPods
    ) -> None:
        self._snapshot, self._workloads, self._measured = snapshot, workloads, measured
        self._gone_in: dict[str, dict[Workload, list[Use]]] = {}

    @cached_property
    def _by_namespace(self) -> dict[str, list[Workload]]:
        found = defaultdict(list)
        for workload in self._workloads:
            found[workload.namespace].append(workload)
        return found

    def _gone(self, namespace: str) -> dict[Workload, list[Use]]:
        if namespace not in self._gone_in:
            workloads = (each for each in self._by_namespace[namespace] if each.pods)
            pod_names = PodNames(sorted(workloads, key=lambda each: each.key))
            gone = self._gone_in[namespace] = defaultdict(list)
            for name in self._measured.names.get(namespace, ()):
                pod = self._snapshot.pods.get(f"{namespace}/{name}")
                if not (pod and pod.alive) and (owner := pod_names.owner(namespace, name)):
                    gone[owner].append(self._snapshot.usage[namespace, name])
        return self._gone_in[namespace]

    def of(self, workload: Workload, placements: Sequence[PodPlacement]) -> dict[str, Use]:
        """Returns the use of each of a workload's pods, by UID.

        If none has a reading, it borrows those of outgoing and deleted pods. It sets the workload's
        `unmeasured` and `typical_use`.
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
            known = [*filter(None, outgoing), *self._gone(workload.namespace).get(workload, ())]
        if not known:
            return {}
        typical = workload.typical_use = Use(*map(median, zip(*known, strict=True)))
        return {
            pod.uid: mine if mine and _apart(mine, typical) else typical
            for pod, mine in zip(workload.pods, own, strict=True)
        }


def _apart(mine: Use, typical: Use) -> bool:
    return (
        abs(mine.millicores - typical.millicores) > _ALIKE * typical.millicores
        or abs(mine.memory_bytes - typical.memory_bytes) > _ALIKE * typical.memory_bytes
    )
