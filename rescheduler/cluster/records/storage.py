"""Records of claims, volumes, and what each node can attach."""

from typing import Any

import msgspec

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Object, Record, Wire
from rescheduler.cluster.records.podspec import MIGRATED_DRIVERS
from rescheduler.cluster.records.selectors import NodeSelector, NodeTerm, Requirement


class Claim(Record, frozen=True):
    """A PersistentVolumeClaim: its volume, and which pods may use it."""

    # The volume that it names, or "".
    volume: str
    # Whether a new pod could use it. A claim that is being deleted still serves its old pods.
    usable: bool
    # Whether pods on several nodes may use it at once.
    shareable: bool
    # Whether the scheduler refuses a second pod, even on the same node.
    exclusive: bool
    storage_class: str = ""


class _ClaimSpec(Wire, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()


class _ClaimStatus(Wire, frozen=True):
    phase: str = "Bound"


class WireClaim(Object, frozen=True):
    """A PersistentVolumeClaim as the API server sends it."""

    spec: _ClaimSpec = _ClaimSpec()
    status: _ClaimStatus = _ClaimStatus()

    def record(self) -> Claim:
        """Builds the record, reducing the access modes to `shareable` and `exclusive`."""
        modes = set(self.spec.access_modes)
        return Claim(
            self.spec.volume_name,
            usable=self.status.phase == "Bound" and not self.metadata.deletion_timestamp,
            shareable="ReadWriteMany" in modes or modes == {"ReadOnlyMany"},
            exclusive="ReadWriteOncePod" in modes,
            storage_class=self.spec.storage_class_name or "",
        )


class Volume(Record, frozen=True):
    """A PersistentVolume: its CSI driver, and the nodes that can reach it."""

    driver: str
    # Whether its data lies on one node.
    local: bool
    node_affinity: tuple[NodeTerm, ...] | None
    # From the older zone and region labels: each label and the values that it may have.
    zones: tuple[tuple[str, tuple[str, ...]], ...]


class _Csi(Wire, frozen=True):
    driver: str = ""


class _VolumeAffinity(Wire, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(Wire, frozen=True):
    csi: _Csi = _Csi()
    node_affinity: _VolumeAffinity = _VolumeAffinity()


class WireVolume(Object, frozen=True):
    """A PersistentVolume as the API server sends it."""

    spec: dict[str, Any]

    def record(self) -> Volume:
        """Builds the record. An in-tree disk counts under the CSI driver that it migrated to."""
        spec = msgspec.convert(self.spec, _VolumeSpec)
        migrated = (driver for source, driver in MIGRATED_DRIVERS.items() if source in self.spec)
        required = spec.node_affinity.required
        labels = self.metadata.labels or {}
        return Volume(
            driver=spec.csi.driver or next(migrated, ""),
            local="local" in self.spec or "hostPath" in self.spec,
            node_affinity=None if required is None else required.node_selector_terms or (),
            zones=tuple(
                (name, tuple(labels[name].split("__")))
                for names in well_known.LEGACY_TOPOLOGY.items()
                for name in names
                if name in labels
            ),
        )


class StorageClass(Record, frozen=True):
    """A StorageClass: where the volume of a new claim can be."""

    # Whether it is made only once its pod has a node, and so where that node can reach it.
    follows_pod: bool
    node_affinity: tuple[NodeTerm, ...] | None


class _TopologyValues(Wire, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Wire, frozen=True):
    match_label_expressions: tuple[_TopologyValues, ...] = ()

    def term(self) -> NodeTerm:
        tests = self.match_label_expressions
        return NodeTerm(tuple(Requirement(each.key, "In", each.values) for each in tests))


class WireStorageClass(Object, frozen=True):
    """A StorageClass as the API server sends it."""

    volume_binding_mode: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()

    def record(self) -> StorageClass:
        """Builds the record."""
        terms = tuple(each.term() for each in self.allowed_topologies)
        return StorageClass(self.volume_binding_mode == "WaitForFirstConsumer", terms or None)


class Drivers(Record, frozen=True):
    """The CSI drivers of a node, each with the number of volumes that it can attach, if limited."""

    limits: tuple[tuple[str, int | None], ...]


class _Allocatable(Wire, frozen=True):
    count: int | None = None


class _Driver(Wire, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Wire, frozen=True):
    drivers: tuple[_Driver, ...] | None = None


class WireCsiNode(Object, frozen=True):
    """A CSINode as the API server sends it."""

    spec: _CsiNodeSpec = _CsiNodeSpec()

    def record(self) -> Drivers:
        """Builds the record of the node's attach limits."""
        return Drivers(tuple((d.name, d.allocatable.count) for d in self.spec.drivers or ()))


class Attachment(Record, frozen=True):
    """A VolumeAttachment, which takes up one of a node's attachments for a driver."""

    node: str
    driver: str
    volume: str


class _Source(Wire, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _Source = _Source()


class WireAttachment(Object, frozen=True):
    """A VolumeAttachment as the API server sends it."""

    spec: _AttachmentSpec = _AttachmentSpec()

    def record(self) -> Attachment:
        """Builds the record. An inline volume has no name in it."""
        spec = self.spec
        return Attachment(spec.node_name, spec.attacher, spec.source.persistent_volume_name)
