"""Works out what a pod's volumes mean for moving it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import msgspec

from rescheduler.cluster import kinds
from rescheduler.cluster.records.podspec import LOCAL_VOLUMES, MIGRATED_DRIVERS, Mount
from rescheduler.cluster.records.storage import Claim, Volume
from rescheduler.cluster.scratch import SHARED_SOCKET_PATHS
from rescheduler.cluster.store.snapshot import Snapshot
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
    # The nodes that run the daemons whose sockets it mounts, or None if it mounts no such socket.
    hosts: frozenset[str] | None = None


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
    for c, hosts in _daemon_hosts([each for each in mounting if _sockets(each[1])]).items():
        found[c] = replace(found[c], hosts=hosts)
    return found


def _sockets(pod_class: PodClass) -> list[str]:
    return [each.socket for each in pod_class.running.mounts if each.socket]


def _daemon_hosts(mounting: list[tuple[int, PodClass]]) -> dict[int, frozenset[str]]:
    """Returns, by class, the nodes whose daemons serve the sockets that it now finds on its own."""
    daemons: dict[str, set[str]] = defaultdict(set)
    for _, pod_class in mounting:
        for path in () if pod_class.occupies else _sockets(pod_class):
            if path not in SHARED_SOCKET_PATHS:
                daemons[path].update(pod.node for pod in pod_class.pods if pod.serving)
    served = {path: frozenset(nodes) for path, nodes in daemons.items()}
    found: dict[int, frozenset[str]] = {}
    for c, pod_class in mounting:
        for socket in _sockets(pod_class) if pod_class.occupies else ():
            for path, nodes in served.items():
                if f"{socket}/".startswith(f"{path}/") and not nodes.isdisjoint(pod_class.homes):
                    found[c] = found[c] & nodes if c in found else nodes
    return found


def _made_anew(snapshot: Snapshot, claim: Claim, volume: Volume) -> Volume | None:
    """Returns the like of an ephemeral volume that a replacement would get, if that is known."""
    storage_class = snapshot.storage_classes.get(claim.storage_class)
    keys = {
        test.key for term in volume.node_affinity or () for test in term.match_expressions or ()
    }
    # Whether another node's own disks have room for one is not known.
    on_node = volume.local or any(not key.endswith(("zone", "region")) for key in keys)
    if storage_class is None or on_node:
        return None
    if (keys or volume.zones) and not storage_class.follows_pod:
        return None
    return msgspec.structs.replace(volume, node_affinity=storage_class.node_affinity, zones=())


def _of(index: ClusterIndex, pod_class: PodClass, users: Counter[tuple[str, str]]) -> MountSummary:
    snapshot = index.snapshot
    volumes: dict[str, Volume] = {}
    drivers: Counter[str] = Counter()
    local, unmodelled, on_host, single_attach = "", "", False, False
    # A template's ephemeral volume has no claim. The running pod's stands in for it.
    claimed = any(each.type == "ephemeral" and each.name for each in pod_class.running.mounts)
    for mount in pod_class.spec.mounts:
        if mount.type in LOCAL_VOLUMES:
            on_host |= mount.type == "hostPath"
        elif mount.type == "csi":
            drivers[mount.name] += 0
        elif mount.type not in ("persistentVolumeClaim", "ephemeral"):
            unmodelled = f"it has a volume of type {mount.type}"
            if mount.type in MIGRATED_DRIVERS:
                drivers[MIGRATED_DRIVERS[mount.type]] += 1
        elif mount.name or not claimed:
            claim = snapshot.claims.get(f"{pod_class.namespace}/{mount.name}")
            volume = snapshot.volumes.get(claim.volume) if claim else None
            if claim is None or volume is None or snapshot.unreadable & _STORAGE_KINDS:
                unmodelled = unmodelled or f"the volume behind its claim {mount.name} is unknown"
                continue
            if volume.driver and claim.volume not in volumes:
                drivers[volume.driver] += 1
            if mount.type == "ephemeral":
                anew = _made_anew(snapshot, claim, volume)
                volumes[claim.volume] = anew or volume
                if anew is None:
                    unmodelled = "it is unknown where its replacement's ephemeral volume could be"
                continue
            volumes[claim.volume] = volume
            if volume.local:
                local, on_host = claim.volume, True
            if not claim.usable:
                unmodelled = f"its claim {mount.name} is unbound or is being deleted"
            # Only a StatefulSet waits for the old pod to go before it creates the new one.
            replaced_early = not pod_class.workload.traits.stable_names and pod_class.pods[0].node
            if claim.exclusive and replaced_early:
                unmodelled = f"its replacement would be Pending on the one-pod claim {mount.name}"
            if not claim.shareable:
                single_attach = True
                if users[pod_class.namespace, mount.name] > 1:
                    unmodelled = f"other pods hold its claim {mount.name} to its node"
    return MountSummary(
        tuple(volumes.items()), tuple(drivers.items()), local, on_host, single_attach, unmodelled
    )
