"""Decides whether a pod class can surge, and whether its pods may be evicted first."""

from rescheduler.planner.eligibility.facts import Subject


def why_no_surge(subject: Subject) -> str:
    """Returns why a replacement cannot start while the old pod serves, or ""."""
    facts, workload = subject.facts, subject.workload
    if not subject.policy.surge:
        return "surge is off in the config"
    if not workload.controller or not workload.owner_kind:
        return f"its owner {workload.title} is not known to allow two copies"
    if not workload.controller.may_surge:
        return workload.owner_kind.no_surge
    if subject.mounts.single_attach:
        return "it has a volume that only one node can attach"
    if why := _miscounted(subject) or _scale_up(subject):
        return why
    if full := facts.over_quota[subject.c][0]:
        return f"ResourceQuota {full} has no room for a second copy"
    return ""


def _miscounted(subject: Subject) -> str:
    """Returns how a budget would count the workload twice while it controls a pod, or ""."""
    workload = subject.workload
    if workload.owner_kind is None or workload.owner_kind.counted_once:
        return ""
    name = next((pdb.name for pdb in subject.pdbs if pdb.relative), "")
    return name and (
        f"PodDisruptionBudget {name} would count the replicas of {workload.title} twice, "
        "unless it had a whole number as minAvailable"
    )


def _scale_up(subject: Subject) -> str:
    """Returns how a HorizontalPodAutoscaler, which counts a detached pod, might add replicas."""
    if subject.displaced:
        # A replica too many for a while is better than a gap.
        return ""
    replicas = subject.workload.replicas
    extra = max(min(subject.policy.budgets.per_workload.of(replicas), replicas), 1)
    for hpa in subject.facts.hpas.get(subject.workload.key, ()):
        if replicas >= hpa.most:
            continue
        if hpa.spare is None or hpa.replicas != replicas:
            return (
                f"HorizontalPodAutoscaler {hpa.name} has no current reading, and may add replicas"
            )
        if hpa.spare < extra:
            return f"HorizontalPodAutoscaler {hpa.name} would count the extra pod and add replicas"
    return ""


def overload(subject: Subject) -> str:
    """Returns how the other replicas would be overloaded while one is replaced, or ""."""
    hpas = subject.facts.hpas.get(subject.workload.key, ())
    name = next((hpa.name for hpa in hpas if hpa.busy), "")
    if not name or subject.displaced or subject.workload.unready:
        return ""
    return f"the other replicas would pass the target of HorizontalPodAutoscaler {name}"


def quota_race(subject: Subject) -> str:
    """Returns how another controller could take an evicted pod's room in a quota, or ""."""
    facts = subject.facts
    if (waiter := facts.rivals.waiters.get(subject.pod_class.namespace)) is None:
        return ""
    name = facts.over_quota[subject.c][0]
    if not name and waiter.refused:
        # A larger pod than ours may lack just the room that ours would free.
        name = next((quota.name for quota in facts.quotas.covering(subject.pod_class)), "")
    return name and f"{waiter.problem}, and could take its room in ResourceQuota {name}"


def may_evict(subject: Subject) -> bool:
    """Returns whether a pod could be evicted before its replacement starts."""
    allowed = all(pdb.allowed and not pdb.zero for pdb in subject.pdbs)
    spared = subject.facts.has_spare(subject.workload) and not overload(subject)
    return allowed and spared and not quota_race(subject)
