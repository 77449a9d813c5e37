"""Namespaces and the limits set on their pods: disruption budgets, quotas and limit ranges."""

import re

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.quantity import Amounts, Quantity, amounts, frozen
from rescheduler.cluster.decoding.wire import Condition, Labels, Object, Record, Unusable, Wire
from rescheduler.cluster.records.network import Routing, istio_routing
from rescheduler.cluster.records.podspec import PodSpec
from rescheduler.cluster.records.selectors import LabelSelector, Requirement, Selector

NAME_LABEL = "kubernetes.io/metadata.name"


class Namespace(Record, frozen=True):
    """A namespace, with its labels and whether it pins its pods or has new ones steered."""

    name: str
    labels: Labels
    pin: str = ""
    terminating: bool = False
    steer_new_pods: bool = False
    # Its emergency stop, as `key: "value"`, or "". Only that of kube-system counts.
    paused: str = ""
    # How Istio routes to those of its Services that do not say.
    istio_routing: Routing = "plain"


class WireNamespace(Object, frozen=True):
    """A Namespace as the API server sends it."""

    def record(self) -> Namespace:
        """Builds the record, adding the name label that a manifest may lack."""
        metadata = self.metadata
        labels = (metadata.labels or {}) | {NAME_LABEL: metadata.name}
        steer = labels.get(well_known.STEER_NEW_PODS) or metadata.annotation(
            well_known.STEER_NEW_PODS
        )
        stop = (metadata.annotations or {}).get(well_known.PAUSED, labels.get(well_known.PAUSED))
        paused = stop is not None and stop.strip().lower() != "false"
        return Namespace(
            metadata.name,
            frozenset(labels.items()),
            metadata.pin,
            terminating=metadata.deletion_timestamp is not None,
            steer_new_pods=steer == "true",
            paused=f'{well_known.PAUSED}: "{stop}"' if paused else "",
            istio_routing=istio_routing(metadata) or "plain",
        )


class DisruptionBudget(Record, frozen=True):
    """A PodDisruptionBudget: the pods that it selects, and how many evictions it allows now."""

    namespace: str
    name: str
    selector: Selector
    allowed: int
    # Whether one more healthy pod would let one go.
    met: bool
    # The field by which it forbids every voluntary eviction, as in "maxUnavailable: 0", or "".
    zero: str = ""
    # Whether it is relative to the replicas that its pods' controllers want.
    relative: bool = False


class _BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None

    def zero(self) -> str:
        if re.fullmatch("0+%?", str(self.max_unavailable)):
            return f"maxUnavailable: {self.max_unavailable}"
        return "minAvailable: 100%" if re.fullmatch("0*100%", str(self.min_available)) else ""


class _BudgetStatus(Wire, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    conditions: tuple[Condition, ...] | None = None


class WireDisruptionBudget(Object, frozen=True):
    """A PodDisruptionBudget as the API server sends it."""

    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()

    def record(self) -> DisruptionBudget:
        """Builds the record. A status that is out of date or failed to sync allows nothing."""
        status = self.status
        current = status.observed_generation >= self.metadata.generation and not any(
            each.reason == "SyncFailed" for each in status.conditions or ()
        )
        allowed = status.disruptions_allowed if current else 0
        return DisruptionBudget(
            self.metadata.namespace_or_default,
            self.metadata.name,
            Selector.of(self.spec.selector),
            allowed,
            met=allowed > 0
            or (current and status.current_healthy >= max(status.desired_healthy, 1)),
            zero=self.spec.zero(),
            relative=not isinstance(self.spec.min_available, int),
        )


class Quota(Record, frozen=True):
    """A ResourceQuota: its limits, what is used of them, and its scopes."""

    namespace: str
    name: str
    hard: Amounts
    used: Amounts
    scopes: tuple[Requirement, ...]

    def covers(self, spec: PodSpec) -> bool:
        """Whether a pod with this spec counts against the quota."""
        if not self.scopes:
            return True
        best_effort = spec.resources.qos() == "BestEffort"
        # A controller's pod has no deadline. A scope that we do not know may cover anything.
        facts = {"BestEffort": best_effort, "NotBestEffort": not best_effort, "Terminating": False}
        return all(
            scope.accepts(spec.priority_class or None)
            if scope.key == "PriorityClass"
            else facts.get(scope.key, True)
            for scope in self.scopes
        )


class _Scope(Wire, frozen=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class _ScopeSelector(Wire, frozen=True):
    match_expressions: tuple[_Scope, ...] = ()


class _QuotaPart(Wire, frozen=True):
    hard: dict[str, Quantity] | None = None
    used: dict[str, Quantity] | None = None
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class WireQuota(Object, frozen=True):
    """A ResourceQuota as the API server sends it."""

    spec: _QuotaPart = _QuotaPart()
    status: _QuotaPart = _QuotaPart()

    def record(self) -> Quota:
        """Builds the record, with `scopes` and `scopeSelector` as one list of requirements."""
        selected = self.spec.scope_selector.match_expressions
        return Quota(
            self.metadata.namespace_or_default,
            self.metadata.name,
            frozen(amounts(self.spec.hard)),
            frozen(amounts(self.status.used)),
            tuple(Requirement(scope, "Exists") for scope in self.spec.scopes)
            + tuple(Requirement(each.scope_name, each.operator, each.values) for each in selected),
        )


class LimitRange(Record, frozen=True):
    """The default requests and limits that a LimitRange gives to containers."""

    namespace: str
    requests: Amounts
    limits: Amounts


class _Limit(Wire, frozen=True):
    type: str = ""
    default: dict[str, Quantity] | None = None
    default_request: dict[str, Quantity] | None = None


class _LimitSpec(Wire, frozen=True):
    limits: tuple[_Limit, ...] | None = None


class WireLimitRange(Object, frozen=True):
    """A LimitRange as the API server sends it."""

    spec: _LimitSpec = _LimitSpec()

    def record(self) -> LimitRange:
        """Builds the record. A missing default request is the default limit."""
        requests: dict[str, int] = {}
        limits: dict[str, int] = {}
        for each in self.spec.limits or ():
            if each.type == "Container":
                try:
                    limits |= amounts(each.default)
                    requests |= amounts(each.default) | amounts(each.default_request)
                except ValueError as error:  # The API server stores a negative default.
                    raise Unusable(str(error)) from None
        return LimitRange(self.metadata.namespace_or_default, frozen(requests), frozen(limits))
