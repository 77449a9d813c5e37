"""Deployments, ReplicaSets and StatefulSets."""

from typing import ClassVar

from msgspec.structs import replace

from rescheduler.cluster.podspec import PodSpec, WireSpec, pod_spec
from rescheduler.cluster.sharing import shared
from rescheduler.cluster.wire import Labels, Metadata, Object, Owner, Record, Wire


class Template(Record, frozen=True):
    labels: Labels
    spec: PodSpec


class Controller(Record, frozen=True):
    kind: str
    namespace: str
    name: str
    uid: str
    owner: Owner | None
    replicas: int
    template: Template | None
    min_ready: int
    pin: str
    # Whether it lets two copies of a pod run at once.
    may_surge: bool
    revision: str
    # Why its pods are about to change under us, or "".
    changing: str


class _Template(Wire, frozen=True):
    metadata: Metadata = Metadata()
    spec: WireSpec = WireSpec()


class _RollingUpdate(Wire, frozen=True):
    max_surge: int | str | None = None


class _Strategy(Wire, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate | None = None


class _Spec(Wire, frozen=True):
    replicas: int = 1
    template: _Template = _Template()
    min_ready_seconds: int = 0
    strategy: _Strategy = _Strategy()
    paused: bool = False


class _Status(Wire, frozen=True):
    observed_generation: int | None = None
    update_revision: str = ""


class _WireController(Object, frozen=True):
    KIND: ClassVar[str]
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def record(self) -> Controller:
        metadata, spec = self.metadata, self.spec
        surge = (spec.strategy.rolling_update or _RollingUpdate()).max_surge
        observed = self.status.observed_generation
        if metadata.deletion_timestamp:
            changing = "is being deleted"
        elif spec.paused:
            changing = "is paused"
        elif observed is not None and observed < metadata.generation:
            changing = "has a change that its controller has not yet seen"
        else:
            changing = ""
        return Controller(
            kind=self.KIND,
            namespace=metadata.home,
            name=metadata.name,
            uid=metadata.uid,
            owner=metadata.controller,
            replicas=spec.replicas,
            template=self._template(),
            min_ready=spec.min_ready_seconds,
            pin=metadata.pin,
            may_surge=self.KIND == "Deployment"
            and spec.strategy.type == "RollingUpdate"
            and surge not in (0, "0", "0%"),
            revision=self.status.update_revision
            or metadata.annotation("deployment.kubernetes.io/revision"),
            changing=changing,
        )

    def _template(self) -> Template | None:
        template = self.spec.template
        if not template.spec.containers:
            return None
        spec = pod_spec(template.spec, template.metadata)
        if template.spec.node_name:
            spec = replace(spec, unjudged="its template names a node, bypassing the scheduler")
        elif template.spec.scheduling_gates:
            spec = replace(spec, unjudged="its template has a scheduling gate")
        return shared(Template(template.metadata.label_set, spec))


class WireDeployment(_WireController, frozen=True):
    KIND = "Deployment"


class WireReplicaSet(_WireController, frozen=True):
    KIND = "ReplicaSet"


class WireStatefulSet(_WireController, frozen=True):
    KIND = "StatefulSet"
