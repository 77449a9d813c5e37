"""Tells scratch space, which a pod can lose, from data that holds it to its node."""

from rescheduler.cluster.records.podspec import LOCAL_VOLUMES, Mount
from rescheduler.cluster.well_known import EVICT, SAFE_VOLUMES
from rescheduler.planner.eligibility.facts import Subject


def local_storage(subject: Subject) -> str:
    """Returns what a move of the class's pods would lose, with the remedy, or ""."""
    allowed, volume = subject.policy.allow.local_storage, subject.mounts.local_volume
    if allowed or (allowed is None and subject.evictable):
        return ""
    mounts = [each for each in subject.pod_class.running.mounts if each.type in LOCAL_VOLUMES]
    held = [each for each in mounts if allowed is False or not _may_be_lost(subject, each)]
    if not volume and not held:
        return ""
    names = " and ".join(f"the {each.type} {each.volume}" for each in held)
    what = f"the local volume {volume}" if volume else names
    if allowed is False:
        return f"it has local storage, {what}, and allow.localStorage is false"
    reason = f"it has local storage, {what}, which may hold data"
    if volume:
        return f'{reason}; allow.localStorage or {EVICT}: "true" lets it move'
    listed = ",".join(each.volume for each in mounts if each.safe or each in held)
    only_empty = all(each.type == "emptyDir" for each in held)
    key = "allow.emptyDir: always" if only_empty else "allow.localStorage"
    return (
        f'{reason}; if that is scratch, annotate its pod template with {SAFE_VOLUMES}: "{listed}", '
        f'or else {key} or {EVICT}: "true" lets it move'
    )


def _may_be_lost(subject: Subject, mount: Mount) -> bool:
    if mount.safe or mount.type != "emptyDir":
        return mount.safe or mount.scratch
    workload, creator = subject.workload, subject.pod_class.creator
    template = creator.template if creator else None
    if template and all(each.volume != mount.volume for each in template.spec.mounts):
        # Admission injected it, as for a sidecar.
        return True
    interchangeable = bool(workload.owner_kind and workload.owner_kind.interchangeable)
    return {
        "scratch": mount.scratch,
        "replicated": interchangeable and workload.replicas > 1,
        "always": True,
        "never": False,
    }[subject.policy.allow.empty_dir]
