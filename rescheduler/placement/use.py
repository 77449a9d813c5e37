"""Gives each pod its measured use, or its workload's where it has no history of its own."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from rescheduler.cluster.telemetry import Usage, Use
from rescheduler.placement.workloads import Workload

# Replicas this near their workload's median count as the median, and so stay one shape.
_ALIKE = 0.25


def former_owners(pod: str) -> tuple[str, ...]:
    """The names that the workload of a pod that is gone may have, the likeliest first."""
    owner = pod.rpartition("-")[0]
    return tuple(filter(None, (owner.rpartition("-")[0], owner)))


def uses(usage: Usage, workloads: Iterable[Workload]) -> dict[str, Use]:
    """By pod UID."""
    if not usage:
        return {}
    gone: dict[tuple[str, str], list[Use]] = defaultdict(list)
    for (namespace, name), use in usage.items():
        for owner in former_owners(name)[:1]:
            gone[namespace, owner].append(use)
    found = {}
    for workload in workloads:
        own = [usage.get((pod.namespace, pod.name)) for pod in workload.pods]
        known = [use for use in own if use] or gone.get((workload.namespace, workload.name))
        if known:
            typical = Use(*map(median, zip(*known, strict=True)))
            for pod, mine in zip(workload.pods, own, strict=True):
                apart = mine and any(
                    abs(x - y) > _ALIKE * y for x, y in zip(mine, typical, strict=True)
                )
                found[pod.uid] = mine if mine and apart else typical
    return found
