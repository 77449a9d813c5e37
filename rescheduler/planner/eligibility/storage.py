"""Tells scratch space, which a pod can lose, from data that holds it to its node."""

from rescheduler.cluster.records.podspec import LOCAL_VOLUMES, Mount
from rescheduler.cluster.well_known import SAFE_VOLUMES
from rescheduler.planner.eligibility.facts import Subject


def local_storage(subject: Subject) -> str:
    """Returns what a move of the class's pods would lose, or ""."""
    allowed, mounts = subject.policy.allow.local_storage, subject.mounts
    if pinning := next((name for name, x in mounts.volumes if x.local and x.node_affinity), ""):
        return f"it has local storage, the local volume {pinning}, which only its node can reach"
    if allowed or (allowed is None and subject.evictable):
        return ""
    held = [each for each in _local(subject) if allowed is False or not _may_be_lost(subject, each)]
    if not mounts.local_volume and not held:
        return ""
    names = " and ".join(f"the {each.type} {each.volume}" for each in held)
    what = f"the local volume {mounts.local_volume}" if mounts.local_volume else names
    why = "and allow.localStorage is false" if allowed is False else "which may hold data"
    return f"it has local storage, {what}, {why}"


def as_scratch(subject: Subject) -> str:
    """Returns the annotation that makes all its local storage scratch, or "" if none can."""
    if subject.mounts.local_volume or subject.policy.allow.local_storage is False:
        return ""
    listed = (
        each.volume for each in _local(subject) if each.safe or not _may_be_lost(subject, each)
    )
    return f'{SAFE_VOLUMES}: "{",".join(listed)}"'


def _local(subject: Subject) -> list[Mount]:
    return [each for each in subject.pod_class.running.mounts if each.type in LOCAL_VOLUMES]


def _may_be_lost(subject: Subject, mount: Mount) -> bool:
    if mount.safe or mount.type != "emptyDir":
        return mount.safe or mount.scratch
    workload, creator = subject.workload, subject.pod_class.creator
    template = creator.template if creator else None
    if template and all(each.volume != mount.volume for each in template.spec.mounts):
        # Admission injected it, as for a sidecar.
        return True
    interchangeable = bool(workload.owner_kind and workload.owner_kind.interchangeable)
    # A member keeps what must last in its own volume, and loses the rest at each rollout.
    keeps_data_elsewhere = workload.traits.stable_names and subject.mounts.single_attach
    return {
        "scratch": mount.scratch or keeps_data_elsewhere,
        "replicated": (interchangeable and workload.replicas > 1) or keeps_data_elsewhere,
        "always": True,
        "never": False,
    }[subject.policy.allow.empty_dir]
