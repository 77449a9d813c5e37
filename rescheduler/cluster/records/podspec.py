"""The part of a pod's spec that placement depends on. Replicas share one such record."""

from msgspec import field

from rescheduler.cluster.decoding.wire import Labels, Record, Wire
from rescheduler.cluster.records.resources import Resources
from rescheduler.cluster.records.selectors import (
    NodeTerm,
    Selector,
    Toleration,
)

# Volumes whose contents stay behind on the node.
LOCAL_VOLUMES = ("emptyDir", "hostPath")
DEFAULT_SCHEDULER = "default-scheduler"
_CRITICAL_PRIORITY = 2_000_000_000
# In-tree disk types, and the CSI driver whose attach limit they count against.
MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "azureFile": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}


class PodTerm(Record, frozen=True):
    """A pod affinity or anti-affinity term. Weight 0 is a required one."""

    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None
    topology_key: str
    weight: int


class Spread(Record, frozen=True):
    """A topology spread constraint. `hard` stands for DoNotSchedule."""

    selector: Selector
    topology_key: str
    max_skew: int
    min_domains: int
    hard: bool
    honor_affinity: bool
    honor_taints: bool


class PreferredNodes(Wire, frozen=True):
    """A term of preferred node affinity, with its weight."""

    weight: int
    preference: NodeTerm


class Port(Wire, frozen=True):
    """A container's port, and the host port that it may take."""

    container_port: int = 0
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class Mount(Record, frozen=True):
    """A volume that bears on placement: its type, and the claim or driver that it names."""

    type: str
    name: str = ""
    # Of an emptyDir or a hostPath: its own name, and whether the pod marks it as safe to lose.
    volume: str = ""
    safe: bool = False
    # Whether its place or its use shows that it holds no data of the pod's own.
    scratch: bool = False
    # The path of a hostPath that is a socket, or a folder of them.
    socket: str = ""


class PodSpec(Record, frozen=True, cache_hash=True):
    """What decides where a pod can run: its resources, constraints, ports and volumes."""

    resources: Resources
    node_selector: Labels
    # Each entry must hold, by any one of its terms.
    node_affinity: tuple[tuple[NodeTerm, ...], ...]
    preferred_nodes: tuple[PreferredNodes, ...]
    tolerations: tuple[Toleration, ...]
    affinity: tuple[PodTerm, ...]
    anti_affinity: tuple[PodTerm, ...]
    spreads: tuple[Spread, ...]
    host_ports: tuple[Port, ...]
    mounts: tuple[Mount, ...]
    priority: int
    priority_class: str
    service_account: str
    host_network: bool
    # Why we cannot tell where the scheduler would put such a pod, or "".
    unmodelled: str
    # The schedulers, other than the default one, that it names.
    schedulers: tuple[str, ...] = ()
    has_readiness_gate: bool = False
    # The seconds that its probes allow it to start in, and that it may take to stop.
    startup_allowance: int = 0
    grace_period: int = 30
    # Whether its containers are not started again once they have succeeded.
    runs_to_completion: bool = False
    runtime_class: str = ""

    @property
    def claims(self) -> list[str]:
        """The names of the PersistentVolumeClaims that it mounts."""
        return [mount.name for mount in self.mounts if mount.type == "persistentVolumeClaim"]

    @property
    def critical(self) -> bool:
        """Whether it has a system-critical priority."""
        return self.priority >= _CRITICAL_PRIORITY or self.priority_class.startswith("system-")
