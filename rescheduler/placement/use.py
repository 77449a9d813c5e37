"""Gives each pod its measured use, or its workload's where it has no history of its own."""

from collections import defaultdict
from collections.abc import Collection
from statistics import median

from rescheduler.cluster.telemetry import Usage, Use
from rescheduler.placement.lineage import Lineage
from rescheduler.placement.workloads import Workload

# Replicas this near their workload's median count as the median, and so stay one shape.
_ALIKE = 0.25


def uses(usage: Usage, workloads: Collection[Workload]) -> dict[str, Use]:
    """By pod UID."""
    if not usage:
        return {}
    live = {(pod.namespace, pod.name) for workload in workloads for pod in workload.pods}
    lineage = Lineage(workload for workload in workloads if workload.pods)
    gone: dict[Workload, list[Use]] = defaultdict(list)
    for key, use in usage.items():
        if key not in live and (owner := lineage.owner(*key)):
            gone[owner].append(use)
    found = {}
    for workload in workloads:
        own = [usage.get((pod.namespace, pod.name)) for pod in workload.pods]
        known = [use for use in own if use] or gone.get(workload)
        if known:
            typical = Use(*map(median, zip(*known, strict=True)))
            for pod, mine in zip(workload.pods, own, strict=True):
                apart = mine and any(
                    abs(x - y) > _ALIKE * y for x, y in zip(mine, typical, strict=True)
                )
                found[pod.uid] = mine if mine and apart else typical
    return found
