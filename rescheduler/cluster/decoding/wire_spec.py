"""A pod's spec as the API server sends it, and how a `PodSpec` is built from that."""

import sys
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import field, json
from msgspec.structs import replace

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.quantity import LARGEST, Quantity, amounts, frozen
from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import Metadata, Unusable, Wire
from rescheduler.cluster.records.podspec import (
    DEFAULT_SCHEDULER,
    LOCAL_VOLUMES,
    Mount,
    PodSpec,
    PodTerm,
    Port,
    PreferredNodes,
    Spread,
)
from rescheduler.cluster.records.resources import Container, Resources
from rescheduler.cluster.records.selectors import (
    PREFERRED,
    REQUIRED,
    LabelSelector,
    NodeSelector,
    NodeTerm,
    Requirement,
    Selector,
    Toleration,
)
from rescheduler.cluster.scratch import VolumeUse, is_scratch, socket_path

# Volumes that any node can provide and that hold no data of the pod's own.
_PORTABLE_VOLUMES = {"configMap", "secret", "projected", "downwardAPI", "image", "nfs"}
# The label by which the coscheduling plugin knows a gang.
_POD_GROUP = "scheduling.x-k8s.io/pod-group"
# An extended resource of this prefix names a DeviceClass.
_DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"
DYNAMIC_DEVICES = "its extended resources come from dynamic resource allocation"


class WireRequirements(Wire, frozen=True):
    """The `resources` of a container or a pod, as the API server sends them."""

    requests: dict[str, Quantity] | None = None
    limits: dict[str, Quantity] | None = None


class _RestartRule(Wire, frozen=True):
    action: str = ""


class _Probe(Wire, frozen=True):
    initial_delay_seconds: int = 0
    period_seconds: int = 0
    failure_threshold: int = 0


class _VolumeMount(Wire, frozen=True):
    name: str = ""
    mount_path: str = ""
    read_only: bool = False


class _Container(Wire, frozen=True):
    name: str = ""
    resources: WireRequirements | None = None
    restart_policy: str = ""
    restart_policy_rules: tuple[_RestartRule, ...] | None = None
    ports: tuple[Port, ...] | None = None
    startup_probe: _Probe | None = None
    readiness_probe: _Probe | None = None
    volume_mounts: tuple[_VolumeMount, ...] | None = None


class _Term(Wire, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


class _WeightedTerm(Wire, frozen=True):
    weight: int
    pod_affinity_term: _Term


class _PodAffinity(Wire, frozen=True):
    required: tuple[_Term, ...] | None = field(default=None, name=REQUIRED)
    preferred: tuple[_WeightedTerm, ...] | None = field(default=None, name=PREFERRED)


class _NodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodes, ...] | None = field(default=None, name=PREFERRED)


class _Affinity(Wire, frozen=True):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Spread(Wire, frozen=True):
    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class _Named(Wire, frozen=True):
    name: str = ""


class Present(Wire, frozen=True):
    """A part of which we read only that it is there."""


class WireSpec(Wire, frozen=True):
    """The spec of a pod or a pod template, as the API server sends it."""

    containers: tuple[_Container, ...] | None = None
    init_containers: tuple[_Container, ...] | None = None
    resources: WireRequirements | None = None
    overhead: dict[str, Quantity] | None = None
    node_name: str | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[_Spread, ...] | None = None
    volumes: tuple[dict[str, Any], ...] | None = None
    priority: int | None = None
    priority_class_name: str = ""
    scheduler_name: str = ""
    service_account_name: str = ""
    host_network: bool = False
    resource_claims: tuple[_Named, ...] | None = None
    scheduling_gates: tuple[_Named, ...] | None = None
    readiness_gates: tuple[Present, ...] | None = None
    host_users: bool | None = None
    restart_policy: str = ""
    runtime_class_name: str = ""
    termination_grace_period_seconds: int = 30
    workload_ref: Present | None = None
    scheduling_group: Present | None = None

    def without_node_affinity(self) -> "WireSpec":
        """Returns a copy with no node affinity."""
        return replace(self, affinity=self.affinity and replace(self.affinity, node_affinity=None))

    def shared_part(self) -> "WireSpec":
        """Returns a copy without what replicas differ in: the node, and the names of volumes."""
        return replace(
            self,
            node_name=None,
            volumes=None,
            containers=_unmounted(self.containers),
            init_containers=_unmounted(self.init_containers),
        )

    def prefers_by_name(self, nodes: str) -> bool:
        """Whether it has the term by which we prefer one of these comma-separated nodes."""
        affinity = self.affinity and self.affinity.node_affinity
        terms = (affinity and affinity.preferred) or ()
        return len(_preferred_nodes(terms, nodes)) < len(terms)


def _unmounted(containers: tuple[_Container, ...] | None) -> tuple[_Container, ...] | None:
    return containers and tuple([replace(each, volume_mounts=None) for each in containers])


_MOST_RECENT = 512
_recent: dict[bytes, PodSpec] = {}
_resources_of: dict[bytes, Resources] = {}
_encode = json.Encoder().encode


def pod_spec(spec: WireSpec, metadata: Metadata, *, stored: bool = False) -> PodSpec:
    """Builds the record of a spec, without the node affinity that our steering added.

    `stored` is true for a pod that the API server has created, and false for a template.
    """
    mounts = mounts_of(spec, metadata)
    ours = metadata.annotation(well_known.REQUIRED), metadata.annotation(well_known.PREFERRED)
    common = spec.shared_part()
    key = _encode((common, mounts, metadata.labels, ours, stored))
    if (known := _recent.get(key)) is None:
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
            _resources_of.clear()
        known = _recent[key] = _pod_spec(common, metadata, mounts, stored)
    return known


def _pod_spec(
    spec: WireSpec, metadata: Metadata, mounts: tuple[Mount, ...], stored: bool
) -> PodSpec:
    affinity = spec.affinity or _Affinity()
    labels = metadata.labels or {}
    # Creation merges matchLabelKeys into the selectors, and a later change of labels leaves them.
    unmerged = {} if stored else labels
    nodes = affinity.node_affinity or _NodeAffinity()
    record = PodSpec(
        resources=_recent_resources(spec),
        node_selector=shared(frozenset((spec.node_selector or {}).items())),
        node_affinity=_required_nodes(nodes.required, metadata.annotation(well_known.REQUIRED)),
        preferred_nodes=_preferred_nodes(
            nodes.preferred, metadata.annotation(well_known.PREFERRED)
        ),
        tolerations=shared(spec.tolerations or ()),
        affinity=_terms(affinity.pod_affinity, unmerged),
        anti_affinity=_terms(affinity.pod_anti_affinity, unmerged),
        spreads=tuple(_spread(each, labels) for each in spec.topology_spread_constraints or ()),
        host_ports=tuple(_host_ports(spec)),
        mounts=shared(mounts),
        priority=spec.priority or 0,
        priority_class=sys.intern(spec.priority_class_name),
        service_account=sys.intern(spec.service_account_name or "default"),
        host_network=spec.host_network,
        unmodelled=_unmodelled(spec, labels),
        schedulers=() if spec.scheduler_name in ("", DEFAULT_SCHEDULER) else (spec.scheduler_name,),
        has_readiness_gate=bool(spec.readiness_gates),
        startup_allowance=_startup_allowance(spec),
        grace_period=spec.termination_grace_period_seconds,
        runs_to_completion=spec.restart_policy in ("Never", "OnFailure"),
        runtime_class=sys.intern(spec.runtime_class_name),
    )
    return shared(record)


def _startup_allowance(spec: WireSpec) -> int:
    """Sidecars start one after another, and then the other containers together."""

    def allowed(container: _Container) -> int:
        unready = (container.readiness_probe or _Probe()).initial_delay_seconds
        if (probe := container.startup_probe) is None:
            return unready
        probing = (probe.period_seconds or 10) * (probe.failure_threshold or 3)
        return max(probe.initial_delay_seconds + probing, unready)

    sidecars = sum(map(allowed, spec.init_containers or ()))
    return sidecars + max(map(allowed, spec.containers or ()), default=0)


def _recent_resources(spec: WireSpec) -> Resources:
    """A workload's templates and pods differ in much, but seldom in this."""
    key = _encode((spec.containers, spec.init_containers, spec.resources, spec.overhead))
    if (known := _resources_of.get(key)) is None:
        known = _resources_of[key] = shared(_resources(spec))
    return known


def _resources(spec: WireSpec) -> Resources:
    def container(wire: _Container, role: Literal["app", "init", "sidecar"]) -> Container:
        stated = wire.resources or WireRequirements()
        limits = amounts(stated.limits)
        # The API server fills a pod's missing requests from its limits, but not a template's.
        requests = frozen(limits | amounts(stated.requests))
        return Container(wire.name, role, shared(requests), shared(frozen(limits)))

    containers = tuple(
        container(each, "sidecar" if each.restart_policy == "Always" else "init")
        for each in spec.init_containers or ()
    ) + tuple(container(each, "app") for each in spec.containers or ())
    pod = spec.resources or WireRequirements()
    limits = amounts(pod.limits)
    requested = {name for each in containers for name, _ in each.requests}
    requests = {name: limits[name] for name in limits.keys() - requested} | amounts(pod.requests)
    whole = Resources(containers, frozen(requests), frozen(limits), frozen(amounts(spec.overhead)))
    for name, value in whole.requests().items():
        if value >= LARGEST:
            raise Unusable(f"it asks for more {name} than any node could have")
    return whole


def _names_one_of(fields: tuple[Requirement, ...], nodes: str) -> bool:
    return any(fields == (Requirement("metadata.name", "In", (n,)),) for n in nodes.split(","))


def _required_nodes(selector: NodeSelector | None, ours: str) -> tuple[tuple[NodeTerm, ...], ...]:
    """The owner's terms, without the node names that our steering appended to each."""
    if selector is None:
        return ()
    terms = []
    for term in selector.node_selector_terms or ():
        fields = term.match_fields or ()
        if ours and _names_one_of(fields[-1:], ours):
            term = replace(term, match_fields=fields[:-1] or None)
            if not term.match_fields and not term.match_expressions:
                return ()
        terms.append(term)
    return (tuple(dict.fromkeys(terms)),)


def _preferred_nodes(
    terms: tuple[PreferredNodes, ...] | None, ours: str
) -> tuple[PreferredNodes, ...]:
    return tuple(
        term
        for term in terms or ()
        if term.preference.match_expressions
        or not _names_one_of(term.preference.match_fields or (), ours)
    )


def _own_values(
    keys: tuple[str, ...] | None, operator: str, labels: dict[str, str]
) -> list[Requirement]:
    return [Requirement(key, operator, (labels[key],)) for key in keys or () if key in labels]


def _terms(affinity: _PodAffinity | None, labels: dict[str, str]) -> tuple[PodTerm, ...]:
    if affinity is None:
        return ()
    weighted = [(term, 0) for term in affinity.required or ()]
    weighted += [(each.pod_affinity_term, max(each.weight, 1)) for each in affinity.preferred or ()]
    return tuple(
        PodTerm(
            Selector.of(term.label_selector).narrowed(
                _own_values(term.match_label_keys, "In", labels)
                + _own_values(term.mismatch_label_keys, "NotIn", labels)
            ),
            term.namespaces or (),
            None if term.namespace_selector is None else Selector.of(term.namespace_selector),
            term.topology_key,
            weight,
        )
        for term, weight in weighted
    )


def _spread(wire: _Spread, labels: dict[str, str]) -> Spread:
    return Spread(
        Selector.of(wire.label_selector).narrowed(_own_values(wire.match_label_keys, "In", labels)),
        wire.topology_key,
        wire.max_skew,
        wire.min_domains or 1,
        hard=wire.when_unsatisfiable != "ScheduleAnyway",
        honor_affinity=wire.node_affinity_policy != "Ignore",
        honor_taints=wire.node_taints_policy == "Honor",
    )


def _host_ports(spec: WireSpec) -> Iterator[Port]:
    sidecars = [each for each in spec.init_containers or () if each.restart_policy == "Always"]
    for container in (*sidecars, *(spec.containers or ())):
        for port in container.ports or ():
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                yield Port(0, number, port.protocol or "TCP", port.host_ip or "0.0.0.0")


def mounts_of(spec: WireSpec, metadata: Metadata) -> tuple[Mount, ...]:
    """Returns the volumes that bear on placement."""
    found: tuple[Mount, ...] = ()
    for volume in spec.volumes or ():
        source = "emptyDir"
        for key in volume:
            if key != "name" and volume[key] is not None:
                source = key
                break
        if source not in _PORTABLE_VOLUMES:
            found += (_mount(spec, volume, source, metadata),)
    return found


def _mount(spec: WireSpec, volume: dict[str, Any], source: str, metadata: Metadata) -> Mount:
    name = str(volume.get("name", ""))
    if source == "ephemeral":
        return Mount(source, f"{metadata.name}-{name}" if metadata.name else "")
    details = found if isinstance(found := volume.get(source), dict) else {}
    if source not in LOCAL_VOLUMES:
        return Mount(source, str(details.get("claimName") or details.get("driver") or ""))
    uses = tuple(_uses(spec, name))
    socket = ""
    if source == "emptyDir":
        containers = (*(spec.init_containers or ()), *(spec.containers or ()))
        scratch = is_scratch(name, uses, tuple(each.name for each in containers))
    else:
        socket = socket_path(str(details.get("path") or ""), str(details.get("type") or ""))
        scratch = bool(socket) or (bool(uses) and all(each.read_only for each in uses))
    return Mount(source, "", name, _marked_safe(name, metadata), scratch, socket)


def _uses(spec: WireSpec, volume: str) -> Iterator[VolumeUse]:
    for containers, first in ((spec.init_containers, True), (spec.containers, False)):
        for container in containers or ():
            for each in container.volume_mounts or ():
                if each.name == volume:
                    init = first and container.restart_policy != "Always"
                    yield VolumeUse(each.mount_path, each.read_only, init)


def _marked_safe(volume: str, metadata: Metadata) -> bool:
    listed = metadata.annotation(well_known.SAFE_VOLUMES)
    return metadata.annotation(well_known.SAFE_TO_EVICT).strip().lower() == "true" or (
        bool(listed) and volume in map(str.strip, listed.split(","))
    )


def _unmodelled(spec: WireSpec, labels: dict[str, str]) -> str:
    if spec.resource_claims:
        return "it has resource claims"
    if spec.workload_ref or spec.scheduling_group or _POD_GROUP in labels:
        return "it is scheduled as one of a gang"
    containers = (*(spec.init_containers or ()), *(spec.containers or ()))
    actions = {rule.action for each in containers for rule in each.restart_policy_rules or ()}
    if "RestartAllContainers" in actions:
        return "it needs a node that declares the feature of restarting all containers"
    limits = (each.resources.limits or () for each in containers if each.resources)
    if any(name.startswith(_DEVICE_CLASS) for names in limits for name in names):
        return DYNAMIC_DEVICES
    if spec.host_network and spec.host_users is False:
        return "it needs a node that declares the feature of user namespaces on the host network"
    return ""
