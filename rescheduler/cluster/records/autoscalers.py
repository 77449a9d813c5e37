"""Records of HorizontalPodAutoscalers and VerticalPodAutoscalers."""

import math
from fractions import Fraction

from msgspec.structs import replace

from rescheduler.cluster.decoding.quantity import LARGEST, Amounts, Quantity, amounts, frozen, parse
from rescheduler.cluster.decoding.wire import Condition, Metadata, Object, Record, Unusable, Wire
from rescheduler.cluster.records.resources import Container

# A HorizontalPodAutoscaler takes readings up to this multiple of their target to be on it.
_TOLERATED = Fraction(11, 10)


class _Target(Wire, frozen=True):
    kind: str = ""
    name: str = ""

    def key(self, metadata: Metadata) -> str:
        return f"{metadata.namespace_or_default}/{self.kind}/{self.name}"


class HorizontalAutoscaler(Record, frozen=True):
    """A HorizontalPodAutoscaler, without the readings, which change at each of its rounds."""

    name: str
    # The workload that it scales, as in "shop/Deployment/web".
    target: str
    # The count that it last saw, and the one beyond which it adds none.
    replicas: int
    most: int
    # How many more pods of the present use it could count without adding replicas, up to
    # `replicas`. None if a metric has no reading.
    spare: int | None
    # Whether one replica fewer would take the others well past a target.
    busy: bool = False
    # Whether it wants fewer replicas, and only waits for that to last.
    scaling_in: bool = False
    # The count below which it removes none.
    least: int = 1


class _Value(Wire, frozen=True):
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class _MetricName(Wire, frozen=True):
    name: str = ""


class _Source(Wire, frozen=True):
    name: str = ""
    container: str = ""
    metric: _MetricName = _MetricName()
    target: _Value = _Value()
    current: _Value = _Value()


class _Metric(Wire, frozen=True):
    resource: _Source | None = None
    container_resource: _Source | None = None
    pods: _Source | None = None
    object: _Source | None = None
    external: _Source | None = None

    @property
    def source(self) -> _Source:
        per_pod = self.resource or self.container_resource or self.pods
        return per_pod or self.object or self.external or _Source()

    @property
    def identity(self) -> tuple[str, ...]:
        return self.source.name, self.source.container, self.source.metric.name

    @property
    def counts_pods(self) -> bool:
        """Whether it asks for `ceil(ratio * pods)`. A total with a target for each pod does not."""
        return not (self.object or self.external) or self.source.target.average_value is None

    def ratio(self, current: _Value) -> Fraction | None:
        """Returns a reading as a multiple of this metric's target, or None if it has none."""
        target = self.source.target
        for wanted, found in (
            (target.average_utilization, current.average_utilization),
            (target.average_value, current.average_value),
            (target.value, current.value),
        ):
            if wanted is not None and found is not None and parse(wanted) > 0:
                return parse(found) / parse(wanted)
        return None


class _Rules(Wire, frozen=True):
    select_policy: str = ""


class _Behavior(Wire, frozen=True):
    scale_up: _Rules = _Rules()
    scale_down: _Rules = _Rules()


class _HorizontalSpec(Wire, frozen=True):
    scale_target_ref: _Target = _Target()
    min_replicas: int = 1
    max_replicas: int = 0
    metrics: tuple[_Metric, ...] | None = None
    behavior: _Behavior = _Behavior()


class _HorizontalStatus(Wire, frozen=True):
    current_replicas: int = 0
    desired_replicas: int | None = None
    conditions: tuple[Condition, ...] | None = None
    current_metrics: tuple[_Metric, ...] | None = None


class WireHorizontalAutoscaler(Object, frozen=True):
    """A HorizontalPodAutoscaler as the API server sends it."""

    spec: _HorizontalSpec = _HorizontalSpec()
    status: _HorizontalStatus = _HorizontalStatus()

    def record(self) -> HorizontalAutoscaler:
        """Builds the record."""
        spec = self.spec
        return HorizontalAutoscaler(
            self.metadata.name,
            spec.scale_target_ref.key(self.metadata),
            self.status.current_replicas,
            0 if spec.behavior.scale_up.select_policy == "Disabled" else spec.max_replicas,
            self._spare(),
            self._busy(),
            self._scaling_in(),
            spec.min_replicas,
        )

    def _ratios(self, metric: _Metric) -> list[Fraction]:
        readings = (
            metric.ratio(each.source.current)
            for each in self.status.current_metrics or ()
            if each.identity == metric.identity
        )
        return [each for each in readings if each is not None]

    def _busy(self) -> bool:
        replicas = self.status.current_replicas
        ratios = (ratio for each in self.spec.metrics or () for ratio in self._ratios(each))
        return max(ratios, default=0) * replicas > _TOLERATED * max(replicas - 1, 0)

    def _scaling_in(self) -> bool:
        spec, status = self.spec, self.status
        if spec.behavior.scale_down.select_policy == "Disabled":
            return False
        waits = any(each.reason == "ScaleDownStabilized" for each in status.conditions or ())
        fewer = 0 < (status.desired_replicas or 0) < status.current_replicas
        return (waits or fewer) and status.current_replicas > spec.min_replicas

    def _spare(self) -> int | None:
        """Finds the most extra pods for which `ceil(ratio * pods)` stays within the replicas.

        The tolerance is no help: a pod that is still warming up takes the ratio out of it.
        """
        replicas, highest = self.status.current_replicas, Fraction(1, 2)
        if not self.spec.metrics:
            return None
        for metric in (each for each in self.spec.metrics if each.counts_pods):
            if not (ratios := self._ratios(metric)):
                return None
            highest = max(highest, *ratios)
        return max(math.floor(replicas / highest) - replicas, 0)


class Recommendation(Record, frozen=True):
    """The requests that a VerticalPodAutoscaler gives to one container of a new pod."""

    container: str
    requests: Amounts
    # Whether limits keep their proportion to them.
    scales_limits: bool

    def applied_to(self, container: Container) -> Container:
        """Returns a container as the autoscaler's admission leaves it."""
        requests, limits = dict(container.requests), dict(container.limits)
        for name, value in self.requests:
            if name in limits and self.scales_limits:
                scaled = limits[name] * value // requests[name] if requests.get(name) else value
                limits[name] = min(scaled, LARGEST)
            requests[name] = min(value, limits.get(name, value))
        return replace(container, requests=frozen(requests), limits=frozen(limits))


class Boost(Record, frozen=True):
    """The CPU that a VerticalPodAutoscaler adds to a container until it has started."""

    factor: int
    millicores: int
    scales_limits: bool

    def applied_to(self, container: Container) -> Container:
        """Returns a container, of the size that it would otherwise have, as it is created."""
        cpu = dict(container.requests).get("cpu", 0) * self.factor + self.millicores
        boosted = Recommendation(container.name, (("cpu", min(cpu, LARGEST)),), self.scales_limits)
        return boosted.applied_to(container)


class VerticalAutoscaler(Record, frozen=True):
    """A VerticalPodAutoscaler."""

    name: str
    # The workload that it sizes, as in "shop/Deployment/web".
    target: str
    # Whether it sizes new pods, and does not just recommend.
    active: bool
    recommendations: tuple[Recommendation, ...]
    # By a container's name, or "*" for any other. They apply even if it is not `active`.
    boosts: tuple[tuple[str, Boost | None], ...] = ()

    def boost(self, container: Container) -> Boost | None:
        """Returns the startup boost of a container, if it gets one."""
        boosts = dict(self.boosts) if container.role == "app" else {}
        return boosts.get(container.name, boosts.get("*"))


class _UpdatePolicy(Wire, frozen=True):
    update_mode: str = ""


class _CpuBoost(Wire, frozen=True):
    type: str = ""
    factor: int = 1
    quantity: Quantity = 0


class _StartupBoost(Wire, frozen=True):
    cpu: _CpuBoost = _CpuBoost()


class _ContainerPolicy(Wire, frozen=True):
    container_name: str = ""
    mode: str = ""
    controlled_resources: tuple[str, ...] | None = None
    controlled_values: str = ""
    startup_boost: _StartupBoost | None = None


class _ResourcePolicy(Wire, frozen=True):
    container_policies: tuple[_ContainerPolicy, ...] | None = None


class _VerticalSpec(Wire, frozen=True):
    target_ref: _Target = _Target()
    update_policy: _UpdatePolicy = _UpdatePolicy()
    resource_policy: _ResourcePolicy = _ResourcePolicy()
    startup_boost: _StartupBoost | None = None


class _Recommended(Wire, frozen=True):
    container_name: str = ""
    target: dict[str, Quantity] | None = None


class _Recommendations(Wire, frozen=True):
    container_recommendations: tuple[_Recommended, ...] | None = None


class _VerticalStatus(Wire, frozen=True):
    recommendation: _Recommendations = _Recommendations()


class WireVerticalAutoscaler(Object, frozen=True):
    """A VerticalPodAutoscaler as the API server sends it."""

    spec: _VerticalSpec = _VerticalSpec()
    status: _VerticalStatus = _VerticalStatus()

    def record(self) -> VerticalAutoscaler:
        """Builds the record, with only what its policies let it apply."""
        active = self.spec.update_policy.update_mode != "Off"
        listed = self.status.recommendation.container_recommendations if active else None
        policies = (_ContainerPolicy("*"), *(self.spec.resource_policy.container_policies or ()))
        boosts = {each.container_name: self._boost(each) for each in policies}
        return VerticalAutoscaler(
            self.metadata.name,
            self.spec.target_ref.key(self.metadata),
            active,
            tuple(filter(None, map(self._applied, listed or ()))),
            tuple(boosts.items()) if any(boosts.values()) else (),
        )

    def _boost(self, policy: _ContainerPolicy) -> Boost | None:
        asked = policy.startup_boost or self.spec.startup_boost
        if asked is None or policy.mode == "Off":
            return None
        scales_limits = policy.controlled_values != "RequestsOnly"
        if asked.cpu.type == "Quantity":
            return Boost(1, amounts({"cpu": asked.cpu.quantity}).get("cpu", 0), scales_limits)
        return Boost(max(asked.cpu.factor, 1), 0, scales_limits)

    def _applied(self, recommended: _Recommended) -> Recommendation | None:
        name, listed = recommended.container_name, self.spec.resource_policy.container_policies
        policies = {each.container_name: each for each in listed or ()}
        policy = policies.get(name) or policies.get("*") or _ContainerPolicy()
        controlled = policy.controlled_resources
        requests = {
            resource: value
            for resource, value in amounts(recommended.target).items()
            if controlled is None or resource in controlled
        }
        if LARGEST in requests.values():
            raise Unusable("it recommends more than any node could have")
        if policy.mode == "Off":
            return None
        return Recommendation(name, frozen(requests), policy.controlled_values != "RequestsOnly")
