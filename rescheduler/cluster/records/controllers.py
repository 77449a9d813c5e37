"""Records of Deployments, ReplicaSets, StatefulSets, Argo Rollouts and CloudNativePG's Clusters."""

from typing import ClassVar, Literal

from msgspec import field
from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import (
    Condition,
    Labels,
    Metadata,
    Object,
    Owner,
    Record,
    Wire,
)
from rescheduler.cluster.decoding.wire_spec import WireSpec, pod_spec
from rescheduler.cluster.owners import traits
from rescheduler.cluster.records.podspec import PodSpec

# `unobserved`: its controller has not yet seen the latest generation.
# `progressing`: a Rollout is not at rest. That is also so while one of its pods is being replaced.
ControllerState = Literal["stable", "deleting", "paused", "unobserved", "progressing", "unhealthy"]

_CHANGING: dict[ControllerState, str] = {
    "stable": "",
    "deleting": "is being deleted",
    "paused": "is paused",
    "unobserved": "has a change that its controller has not yet seen",
    "progressing": "is not Healthy on its stable revision",
    "unhealthy": "is not in a healthy state",
}
_NO_SURGE = (0, "0", "0%")


class Template(Record, frozen=True):
    """A controller's pod template: the labels and spec of the next pod that it creates."""

    labels: Labels
    spec: PodSpec


class Controller(Record, frozen=True):
    """An owner of a kind in the table `OWNERS`."""

    kind: str
    namespace: str
    name: str
    uid: str
    owner: Owner | None
    replicas: int
    template: Template | None
    min_ready: int
    # The annotation that forbids moving its pods, or "".
    pin: str
    # Whether it lets two copies of a pod run at once.
    may_surge: bool
    revision: str
    state: ControllerState
    # It rises with each change of the spec, such as of `replicas`.
    generation: int = 0
    # Whether the API server refuses to create its pods.
    refused: bool = False
    # Whether its owner lifts our cautions about moving its pods, and accepts a stop.
    evictable: bool = False
    stoppable: bool = False
    # Whether it makes a member only once those with lower numbers are Ready.
    ordered: bool = False

    @property
    def changing(self) -> str:
        """Says why its pods are about to change under us, or "" if they are not."""
        return _CHANGING[self.state]


def key_of(namespace: str, owner: Controller | Owner) -> str:
    """Returns an owner's key, as in "shop/Deployment/web"."""
    return f"{namespace}/{owner.kind}/{owner.name}"


def replica_failure(conditions: tuple[Condition, ...] | None) -> bool:
    """Returns whether a controller's conditions say that its pods cannot be created."""
    return any(each.type == "ReplicaFailure" and each.status == "True" for each in conditions or ())


class _Template(Wire, frozen=True):
    metadata: Metadata = Metadata()
    spec: WireSpec = WireSpec()

    def record(self) -> Template | None:
        if not self.spec.containers:
            return None
        spec = pod_spec(self.spec, self.metadata)
        if self.spec.node_name:
            spec = replace(spec, unmodelled="its template names a node, bypassing the scheduler")
        elif self.spec.scheduling_gates:
            spec = replace(spec, unmodelled="its template has a scheduling gate")
        return shared(Template(self.metadata.label_set, spec))


class _RollingUpdate(Wire, frozen=True):
    max_surge: int | str | None = None


class _Strategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate | None = None


class _Named(Wire, frozen=True):
    name: str = ""


class _ClaimTemplate(Wire, frozen=True):
    metadata: _Named = _Named()


class _Spec(Wire, frozen=True):
    replicas: int = 1
    template: _Template = _Template()
    min_ready_seconds: int = 0
    strategy: _Strategy = _Strategy()
    pod_management_policy: str = ""
    volume_claim_templates: tuple[_ClaimTemplate, ...] | None = None
    paused: bool = False

    def pod_template(self) -> Template | None:
        """A member's own claim takes the place of the template's volume of that name."""
        if not self.volume_claim_templates:
            return self.template.record()
        own, spec = {each.metadata.name for each in self.volume_claim_templates}, self.template.spec
        volumes = tuple(each for each in spec.volumes or () if each.get("name") not in own)
        return replace(self.template, spec=replace(spec, volumes=volumes)).record()


class _Status(Wire, frozen=True):
    observed_generation: int | None = None
    update_revision: str = ""
    conditions: tuple[Condition, ...] | None = None


class _WireController(Object, frozen=True):
    KIND: ClassVar[str]
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def record(self) -> Controller:
        metadata, spec = self.metadata, self.spec
        surge = (spec.strategy.rolling_update or _RollingUpdate()).max_surge
        observed = self.status.observed_generation
        state: ControllerState = "stable"
        if metadata.deletion_timestamp:
            state = "deleting"
        elif spec.paused:
            state = "paused"
        elif observed is not None and observed < metadata.generation:
            state = "unobserved"
        return Controller(
            kind=self.KIND,
            namespace=metadata.namespace_or_default,
            name=metadata.name,
            uid=metadata.uid,
            owner=metadata.controller,
            replicas=spec.replicas,
            template=spec.pod_template(),
            min_ready=spec.min_ready_seconds,
            pin=metadata.pin,
            may_surge=traits(self.KIND).surges
            and spec.strategy.type == "RollingUpdate"
            and surge not in _NO_SURGE,
            revision=self.status.update_revision
            or metadata.annotation("deployment.kubernetes.io/revision"),
            state=state,
            generation=metadata.generation,
            refused=replica_failure(self.status.conditions),
            ordered=traits(self.KIND).stable_names and spec.pod_management_policy != "Parallel",
            evictable=metadata.evictable,
            stoppable=metadata.stoppable,
        )


class WireDeployment(_WireController, frozen=True):
    """A Deployment as the API server sends it."""

    KIND = kinds.DEPLOYMENT.name


class WireReplicaSet(_WireController, frozen=True):
    """A ReplicaSet as the API server sends it."""

    KIND = kinds.REPLICA_SET.name


class WireStatefulSet(_WireController, frozen=True):
    """A StatefulSet as the API server sends it."""

    KIND = kinds.STATEFUL_SET.name


class _TrafficRouting(Wire, frozen=True):
    """Present where a mesh or an ingress splits traffic, which it does by the pods' hash."""


class _Canary(Wire, frozen=True):
    max_surge: int | str | None = None
    traffic_routing: _TrafficRouting | None = None


class _RolloutStrategy(Wire, frozen=True):
    canary: _Canary = _Canary()


class _RolloutSpec(Wire, frozen=True):
    replicas: int = 1
    # Empty with `workloadRef`. The ReplicaSet has the template either way.
    template: _Template = _Template()
    min_ready_seconds: int = 0
    strategy: _RolloutStrategy = _RolloutStrategy()
    paused: bool = False


class _RolloutStatus(Wire, frozen=True):
    observed_generation: int | str = ""
    phase: str = ""
    stable_set: str = field(default="", name="stableRS")
    current_pod_hash: str = ""


class WireRollout(Object, frozen=True):
    """An Argo Rollout as the API server sends it."""

    spec: _RolloutSpec = _RolloutSpec()
    status: _RolloutStatus = _RolloutStatus()

    def record(self) -> Controller:
        """Builds the record, whose revision is the hash of its current pods."""
        metadata, spec, canary = self.metadata, self.spec, self.spec.strategy.canary
        return Controller(
            kind=kinds.ROLLOUT.name,
            namespace=metadata.namespace_or_default,
            name=metadata.name,
            uid=metadata.uid,
            owner=metadata.controller,
            replicas=spec.replicas,
            template=spec.template.record(),
            min_ready=spec.min_ready_seconds,
            pin=metadata.pin,
            may_surge=canary.max_surge not in _NO_SURGE and canary.traffic_routing is None,
            revision=self.status.current_pod_hash,
            state=self._state(),
            generation=metadata.generation,
            evictable=metadata.evictable,
            stoppable=metadata.stoppable,
        )

    def _state(self) -> ControllerState:
        metadata, status = self.metadata, self.status
        if metadata.deletion_timestamp:
            return "deleting"
        if self.spec.paused:
            return "paused"
        if metadata.generation and str(status.observed_generation) != str(metadata.generation):
            return "unobserved"
        at_rest = status.phase == "Healthy" and status.stable_set == status.current_pod_hash
        return "stable" if at_rest else "progressing"


class _PostgresSpec(Wire, frozen=True):
    instances: int = 1


class _PostgresStatus(Wire, frozen=True):
    phase: str = ""


class WirePostgresCluster(Object, frozen=True):
    """A Cluster of CloudNativePG as the API server sends it."""

    spec: _PostgresSpec = _PostgresSpec()
    status: _PostgresStatus = _PostgresStatus()

    def record(self) -> Controller:
        """Builds the record. It has no template, so a replacement is taken to be like its pod."""
        metadata = self.metadata
        state: ControllerState = "stable"
        if metadata.deletion_timestamp:
            state = "deleting"
        elif self.status.phase != "Cluster in healthy state":
            state = "unhealthy"
        return Controller(
            kind=kinds.POSTGRES_CLUSTER.name,
            namespace=metadata.namespace_or_default,
            name=metadata.name,
            uid=metadata.uid,
            owner=metadata.controller,
            replicas=self.spec.instances,
            template=None,
            min_ready=0,
            pin=metadata.pin,
            may_surge=False,
            revision="",
            state=state,
            generation=metadata.generation,
            evictable=metadata.evictable,
            stoppable=metadata.stoppable,
        )
