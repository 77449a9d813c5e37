"""Records of Pods."""

import math
import sys

from msgspec import Raw, json
from msgspec.structs import replace

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.quantity import Quantity, amounts, frozen, largest
from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import (
    Condition,
    Labels,
    Metadata,
    Object,
    Owner,
    Record,
    Wire,
    is_name,
    seconds,
)
from rescheduler.cluster.decoding.wire_spec import (
    DYNAMIC_DEVICES,
    Present,
    WireRequirements,
    WireSpec,
    mounts_of,
    pod_spec,
)
from rescheduler.cluster.owners import OwnerKind, heads_replica_sets, traits
from rescheduler.cluster.records.podspec import PodSpec
from rescheduler.cluster.records.resources import Resources

# Why a container waits, where it has been tried and has failed.
_FAILING = frozenset(
    {"CrashLoopBackOff", "RunContainerError", "CreateContainerError", "ImagePullBackOff"}
)


class Pod(Record, frozen=True):
    """A pod, with only the fields that planning and moving use."""

    namespace: str
    name: str
    uid: str
    labels: Labels
    spec: PodSpec
    # What it holds on its node. During a resize in place that is not what its spec says.
    allocated: Resources
    owner: Owner | None
    node: str
    nominated: str
    created: float
    phase: str
    ready_since: float | None
    terminating: bool
    static: bool
    # The annotation that forbids moving it, or "".
    pin: str
    # The Move that it claims to be part of, and whether it waits at our gate. A tenant can write
    # any mark, so no mark alone may get a pod evicted.
    move: str
    gated: bool
    # Its owner's `pod-deletion-cost`, or 0 if it has none that is above that.
    deletion_cost: int = 0
    # The deletion cost that we gave it, or 0; and whether somebody else has given it one.
    rank: int = 0
    costed: bool = False
    # Whether a rollback has given it up, by a deletion cost of ours.
    expendable: bool = False
    # Whether its affinity has a preference that its annotation names as ours.
    hinted: bool = False
    # The ReplicaSet that a surge has taken it from, or its workload once that ReplicaSet is
    # deleted. Such a pod has no `owner`.
    detached_from: Owner | None = None
    # Whether the scheduler has tried it and found no node.
    unschedulable: bool = False
    # Whether a container of it crash-loops or cannot be started.
    failing: bool = False
    # While it is terminating, when its grace period ends.
    stops_by: float = 0.0
    # While it is on a node and has yet to start, when it was bound.
    starting_since: float | None = None
    # Whether its spec may have changed since its admission, as by a resize in place.
    edited: bool = False
    # Whether a VerticalPodAutoscaler has set its requests.
    autosized: bool = False
    # Whether its owner lifts our cautions about moving it, and accepts a stop.
    evictable: bool = False
    stoppable: bool = False
    # When a pin that is written as a duration lapses, or 0. `pin` is "" for such a one.
    pinned_until: float = 0.0
    # While it is not Ready, the restarts of its containers. Once it has failed, when that was.
    restarts: int = 0
    ended: float = 0.0
    # When its node took it up, or else when it was created.
    started: float = 0.0

    @property
    def key(self) -> str:
        """The pod's "namespace/name"."""
        return f"{self.namespace}/{self.name}"

    @property
    def owner_traits(self) -> OwnerKind:
        """What its direct owner can do. With no owner, that is nothing."""
        return traits(self.owner.kind if self.owner else "")

    @property
    def owner_key(self) -> str:
        """The key that it shares with its siblings: its owner, as "namespace/Kind/name".

        An ownerless or static pod stands for its own owner.
        """
        if self.owner is None or self.static:
            return f"{self.namespace}/Pod/{self.name}"
        return f"{self.namespace}/{self.owner.kind}/{self.owner.name}"

    @property
    def finished(self) -> bool:
        """Whether its phase is Succeeded or Failed."""
        return self.phase in ("Succeeded", "Failed")

    @property
    def alive(self) -> bool:
        """Whether it is neither terminating nor finished."""
        return not self.terminating and not self.finished

    @property
    def serving(self) -> bool:
        """Whether it is Running and Ready, and not terminating."""
        return self.ready_since is not None and self.phase == "Running" and not self.terminating

    @property
    def detached(self) -> bool:
        """Whether a surge has taken it from its ReplicaSet."""
        return self.detached_from is not None


class _Waiting(Wire, frozen=True):
    reason: str = ""


class _State(Wire, frozen=True):
    waiting: _Waiting | None = None


class _ContainerStatus(Wire, frozen=True):
    name: str = ""
    state: _State | None = None
    restart_count: int = 0
    allocated_resources: dict[str, Quantity] | None = None
    resources: WireRequirements | None = None


class _Status(Wire, frozen=True):
    phase: str = "Pending"
    nominated_node_name: str = ""
    resize: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[_ContainerStatus, ...] | None = None
    init_container_statuses: tuple[_ContainerStatus, ...] | None = None
    extended_resource_claim_status: Present | None = None


class WirePod(Object, frozen=True):
    """A Pod as the API server sends it."""

    spec: WireSpec
    status: _Status = _Status()

    def record(self) -> Pod:
        """Builds the record, which shares its spec and labels with the pod's replicas."""
        metadata, status, node = self.metadata, self.status, self.spec.node_name
        common, ready_since = self._common(), None
        for each in status.conditions or ():
            if each.type == "Ready" and each.status == "True":
                ready_since = seconds(each.last_transition_time)
                break
        if status.extended_resource_claim_status is not None:
            common = replace(common, spec=shared(replace(common.spec, unmodelled=DYNAMIC_DEVICES)))
        created = seconds(metadata.creation_timestamp)
        started = seconds(status.start_time)
        pod = replace(
            common,
            name=metadata.name,
            uid=metadata.uid or f"{metadata.namespace}/{metadata.name}",
            node=sys.intern(node or ""),
            created=created,
            started=max(created, started),
            ready_since=ready_since,
            edited=self._edited(),
        )
        running = status.phase == "Running" and ready_since is not None and node
        passing = status.nominated_node_name or metadata.deletion_timestamp or common.pinned_until
        if running and not passing and _matches_spec(self.spec, status):
            return pod
        return replace(
            pod,
            allocated=pod.allocated
            if _matches_spec(self.spec, status)
            else _allocated(pod.allocated, status),
            nominated=status.nominated_node_name,
            phase=sys.intern(status.phase),
            terminating=metadata.deletion_timestamp is not None,
            unschedulable=not node
            and any(c.reason == "Unschedulable" for c in status.conditions or ()),
            failing=ready_since is None and _failing(status),
            restarts=_restarts(status) if ready_since is None else 0,
            ended=_ended(metadata, status) if status.phase == "Failed" else 0.0,
            stops_by=seconds(metadata.deletion_timestamp),
            starting_since=self._bound_at() if node and status.phase == "Pending" else None,
            pinned_until=common.pinned_until and common.pinned_until + (started or math.inf),
        )

    def _common(self) -> Pod:
        """Returns a running pod's record with all that this one shares with its replicas.

        Those are listed one after another, so the last one's nearly always serves.
        """
        metadata, wire = self.metadata, self.spec
        owners, marks = metadata.owner_references, metadata.annotations
        daemon = (
            owners
            and wire.node_name
            and any(o.controller and traits(o.kind).per_node for o in owners)
        )
        if daemon and not wire.topology_spread_constraints:
            # Each names its own node, and would be a pod class by itself for nothing.
            wire = wire.without_node_affinity()
        key = (
            (metadata.namespace, owners, metadata.labels, not metadata.creation_timestamp),
            marks and {name: marks[name] for name in well_known.ON_PODS.intersection(marks)},
            wire.shared_part(),
            mounts_of(wire, metadata),
        )
        known, pod = _last[0]
        if pod is None or known != key:
            pod = _template_pod(wire, replace(metadata, annotations=key[1]))
            _last[0] = key, pod
        return pod

    def _bound_at(self) -> float:
        bound = (c for c in self.status.conditions or () if c.type == "PodScheduled")
        since = next((each.last_transition_time for each in bound), None)
        return seconds(since or self.metadata.creation_timestamp)

    def _edited(self) -> bool:
        if generation := self.metadata.generation:
            return generation > 1 + bool(self.metadata.annotation(well_known.STEERED))
        # Before 1.33 a pod has no generation, and only a kubelet that can resize reports these.
        return any(each.resources for each in self.status.container_statuses or ())


_last: list[tuple[object, Pod | None]] = [(None, None)]


def _template_pod(wire: WireSpec, metadata: Metadata) -> Pod:
    """Builds a record with no name, node or status. Its `pinned_until` is the pin's duration."""
    marks = metadata.annotations or {}
    detached_from = _detached_from(metadata)
    spec = pod_spec(wire, metadata, stored=bool(metadata.creation_timestamp))
    move, hint = map(metadata.annotation, (well_known.MOVE, well_known.PREFERRED))
    cost = marks.get(well_known.OWN_DELETION_COST, metadata.annotation(well_known.DELETION_COST))
    ours = bool(cost) and cost == marks.get(well_known.RANK)
    return Pod(
        namespace=metadata.namespace_or_default,
        name="",
        uid="",
        labels=metadata.label_set,
        spec=spec,
        allocated=spec.resources,
        owner=None if detached_from else metadata.controller,
        node="",
        nominated="",
        created=0.0,
        phase="Running",
        ready_since=None,
        terminating=False,
        static=well_known.MIRROR in marks,
        pin=well_known.pin(marks, metadata.labels or {}),
        move=move if move and is_name(move) else "",
        gated=any(gate.name == well_known.GATE for gate in wire.scheduling_gates or ()),
        deletion_cost=0 if ours else _deletion_cost(cost),
        rank=(_deletion_cost(cost) or -1) if ours else 0,
        costed=bool(cost) and not ours,
        expendable=well_known.OWN_DELETION_COST in marks,
        hinted=bool(hint) and wire.prefers_by_name(hint),
        detached_from=detached_from,
        autosized=any(map(metadata.annotation, well_known.VPA_MARKS)),
        evictable=metadata.evictable,
        stoppable=metadata.stoppable,
        pinned_until=well_known.pinned_for(marks),
    )


def bare_pod(item: Raw | bytes) -> Pod:
    """Builds the record of a pod that is set aside, from all but its resources and volumes.

    It is never moved, but our gate and our label must still come off it.
    """
    whole = json.decode(item)
    spec, status = whole.get("spec") or {}, whole.get("status") or {}
    whole["spec"] = {key: spec.get(key) for key in ("nodeName", "schedulingGates")}
    whole["status"] = {key: status[key] for key in ("phase", "conditions") if status.get(key)}
    pod = json.decode(json.encode(whole), type=WirePod, strict=False).record()
    return replace(pod, spec=shared(replace(pod.spec, unmodelled="its spec cannot be read")))


def _detached_from(metadata: Metadata) -> Owner | None:
    """Returns where a pod is from, if it bears every trace of a detach and not just a mark."""
    controller = metadata.controller
    owners = metadata.owner_references or ()
    replica_sets = (each for each in owners if traits(each.kind).revision)
    if controller:
        marked = heads_replica_sets(controller) and metadata.annotation(well_known.MOVE)
        return next(replica_sets, controller) if marked else None
    labels = metadata.labels or {}
    if well_known.HASH_PUT_ASIDE not in labels or well_known.hash_label(labels):
        return None
    suffix = f"-{labels[well_known.HASH_PUT_ASIDE]}"
    return next((each for each in replica_sets if each.name.endswith(suffix)), None)


def _restarts(status: _Status) -> int:
    containers = (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
    return sum(each.restart_count for each in containers)


def _ended(metadata: Metadata, status: _Status) -> float:
    changes = (each.last_transition_time for each in status.conditions or ())
    return max(map(seconds, (metadata.creation_timestamp, *changes)))


def _failing(status: _Status) -> bool:
    containers = (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
    waiting = (each.state and each.state.waiting for each in containers)
    return any(each and each.reason in _FAILING for each in waiting)


def _deletion_cost(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 10 else 0


def _matches_spec(spec: WireSpec, status: _Status) -> bool:
    """Whether each container plainly has what its spec asks for, as all do but during a resize."""
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    asked = {each.name: each.resources and each.resources.requests for each in containers}
    for each in (*(status.container_statuses or ()), *(status.init_container_statuses or ())):
        if each.resources is not None:
            requests = each.resources.requests
            if requests != asked.get(each.name) or each.allocated_resources not in (None, requests):
                return False
    return True


def _allocated(resources: Resources, status: _Status) -> Resources:
    granted = {
        each.name: largest(amounts(each.resources.requests), amounts(each.allocated_resources))
        for each in (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
        if each.resources is not None
    }
    if not granted:
        return resources
    infeasible = status.resize == "Infeasible" or any(
        c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions or ()
    )
    containers = tuple(
        replace(
            c, requests=frozen(largest(granted[c.name], {} if infeasible else dict(c.requests)))
        )
        if c.name in granted and c.role != "init"
        else c
        for c in resources.containers
    )
    return shared(replace(resources, containers=containers))
