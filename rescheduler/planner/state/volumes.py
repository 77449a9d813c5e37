"""Works out what a pod's volumes mean for moving it."""

from collections import Counter
from dataclasses import dataclass

from rescheduler.cluster import kinds
from rescheduler.cluster.podspec import LOCAL_VOLUMES, MIGRATED_DRIVERS, Mount
from rescheduler.cluster.storage import Volume
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass

_STORAGE_KINDS = {kinds.CLAIM, kinds.VOLUME, kinds.CSI_NODE, kinds.ATTACHMENT}


@dataclass(frozen=True, slots=True)
class MountSummary:
    """What the volumes of one pod class mean for moving its pods."""

    # Its persistent volumes, by name.
    volumes: tuple[tuple[str, Volume], ...] = ()
    # The CSI drivers that its node must run, and the attachments that it needs of each.
    drivers: tuple[tuple[str, int], ...] = ()
    # The name of a persistent volume of its that is on its node's own disks, or "".
    local_volume: str = ""
    # Whether other tenants should be wary of it: it uses the node's own disks.
    on_host: bool = False
    # Whether it has a volume that only one node can attach.
    single_attach: bool = False
    # Why we cannot tell where its replacement could run, or "".
    unmodelled: str = ""


_NOTHING = MountSummary()


def summarize_mounts(index: ClusterIndex) -> list[MountSummary]:
    """Returns a summary of the volumes of each pod class."""
    chosen = index.columns.named("mounts", lambda each: bool(each.spec.mounts), bool)
    mounting = [(c, index.classes[c]) for c in chosen.nonzero()[0].tolist()]
    users: Counter[tuple[str, str]] = Counter()
    for _, pod_class in mounting:
        for mount in pod_class.spec.mounts:
            if mount.type == "persistentVolumeClaim":
                users[pod_class.namespace, mount.name] += len(pod_class.pods)
    found = [_NOTHING] * len(index.classes)
    # Volumes that name no claim mean the same for any pod.
    plain: dict[tuple[Mount, ...], MountSummary] = {}
    for c, pod_class in mounting:
        mounts = pod_class.spec.mounts
        found[c] = plain.get(mounts) or _of(index, pod_class, users)
        if not any(mount.name for mount in mounts):
            plain[mounts] = found[c]
    return found


def _of(index: ClusterIndex, pod_class: PodClass, users: Counter[tuple[str, str]]) -> MountSummary:
    snapshot = index.snapshot
    volumes: dict[str, Volume] = {}
    drivers: Counter[str] = Counter()
    local, unmodelled, on_host, single_attach = "", "", False, False
    for mount in pod_class.spec.mounts:
        if mount.type in LOCAL_VOLUMES:
            on_host |= mount.type == "hostPath"
        elif mount.type == "csi":
            drivers[mount.name] += 0
        elif mount.type not in ("persistentVolumeClaim", "ephemeral"):
            unmodelled = f"it has a volume of type {mount.type}"
            if mount.type in MIGRATED_DRIVERS:
                drivers[MIGRATED_DRIVERS[mount.type]] += 1
        else:
            if mount.type == "ephemeral":
                unmodelled = "its replacement would need a new ephemeral volume"
            claim = snapshot.claims.get(f"{pod_class.namespace}/{mount.name}")
            volume = snapshot.volumes.get(claim.volume) if claim else None
            if claim is None or volume is None or snapshot.unreadable & _STORAGE_KINDS:
                unmodelled = unmodelled or f"the volume behind its claim {mount.name} is unknown"
                continue
            if volume.driver and claim.volume not in volumes:
                drivers[volume.driver] += 1
            volumes[claim.volume] = volume
            if volume.local:
                local, on_host = claim.volume, True
            if not claim.usable:
                unmodelled = f"its claim {mount.name} is unbound or is being deleted"
            # Only a StatefulSet waits for the old pod to go before it creates the new one.
            replaced_early = pod_class.workload.kind != "StatefulSet" and pod_class.pods[0].node
            if claim.exclusive and replaced_early:
                unmodelled = f"its replacement would be Pending on the one-pod claim {mount.name}"
            if not claim.shareable:
                single_attach = True
                if users[pod_class.namespace, mount.name] > 1:
                    unmodelled = f"other pods hold its claim {mount.name} to its node"
    return MountSummary(
        tuple(volumes.items()), tuple(drivers.items()), local, on_host, single_attach, unmodelled
    )
