"""Records of what Karpenter and the Cluster Autoscaler say of their pools of nodes."""

from typing import Any, Literal

import msgspec
import yaml
from msgspec.structs import replace

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Condition, Object, Record, Wire, seconds

# The Cluster Autoscaler's ConfigMap. In another namespace a tenant could have written it.
STATUS_NAMESPACE, STATUS_NAME = "kube-system", "cluster-autoscaler-status"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class NodePool(Record, frozen=True):
    """A NodePool of Karpenter: which of its nodes it removes, and after how many seconds."""

    removes: Literal["underused", "empty", "none"]
    delay: float
    # The field by which it removes none, or "".
    kept_by: str = ""


class _Budget(Wire, frozen=True):
    nodes: str = ""
    schedule: str = ""
    reasons: tuple[str, ...] | None = None

    def forbids(self, reason: str) -> bool:
        applies = not self.schedule and (self.reasons is None or reason in self.reasons)
        return applies and self.nodes in ("0", "0%")


class _Disruption(Wire, frozen=True):
    consolidation_policy: str = ""
    consolidate_after: str = ""
    budgets: tuple[_Budget, ...] | None = None


class _PoolSpec(Wire, frozen=True):
    replicas: int | None = None
    disruption: _Disruption = _Disruption()


class WireNodePool(Object, frozen=True):
    """A NodePool as the API server sends it."""

    spec: _PoolSpec = _PoolSpec()

    def record(self) -> NodePool:
        """Builds the record."""
        disruption, budgets = self.spec.disruption, self.spec.disruption.budgets or ()
        if self.spec.replicas is not None:
            return NodePool("none", 0.0, "replicas")
        if disruption.consolidate_after == "Never":
            return NodePool("none", 0.0, "consolidateAfter: Never")
        if any(each.forbids("Empty") for each in budgets):
            return NodePool("none", 0.0, "a budget of 0")
        only_empty = disruption.consolidation_policy == "WhenEmpty" or any(
            each.forbids("Underutilized") for each in budgets
        )
        delay = well_known.go_duration(disruption.consolidate_after)
        return NodePool("empty" if only_empty else "underused", delay)


class NodeClaim(Record, frozen=True):
    """A node that Karpenter has asked for: when, and whether it has yet to take pods."""

    created: float
    launching: bool


class _ClaimStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class WireNodeClaim(Object, frozen=True):
    """A NodeClaim as the API server sends it."""

    status: _ClaimStatus = _ClaimStatus()

    def record(self) -> NodeClaim:
        """Builds the record."""
        true = {each.type for each in self.status.conditions or () if each.status == "True"}
        launching = "Initialized" not in true and not self.metadata.deletion_timestamp
        return NodeClaim(seconds(self.metadata.creation_timestamp), launching)


class _Health(Wire, frozen=True):
    cloud_provider_target: int = 0
    min_size: int = 0


class NodeGroup(Wire, frozen=True):
    """A node group in the Cluster Autoscaler's status."""

    name: str = ""
    health: _Health = _Health()


class AutoscalerStatus(Wire, frozen=True):
    """The Cluster Autoscaler's status, without the times, which change at each of its rounds."""

    node_groups: tuple[NodeGroup, ...] = ()
    autoscaler_status: str = ""

    @property
    def starting(self) -> bool:
        """Whether it has yet to list its groups."""
        return self.autoscaler_status == "Initializing"


def autoscaler_status(text: str) -> AutoscalerStatus:
    """Parses a status. One that is no YAML, as before release 1.30, names no group."""
    try:
        status = msgspec.convert(yaml.load(text, _LOADER), AutoscalerStatus)
    except (yaml.YAMLError, msgspec.ValidationError):
        return AutoscalerStatus()
    # A name may be a URL, of which only the end says anything about nodes.
    named = (NodeGroup(each.name.rpartition("/")[2], each.health) for each in status.node_groups)
    return replace(status, node_groups=tuple(sorted(named, key=lambda each: each.name)))


class _Data(Wire, frozen=True):
    status: Any = ""


class WireAutoscalerStatus(Object, frozen=True):
    """A ConfigMap as the API server sends it."""

    data: _Data | None = None

    def record(self) -> AutoscalerStatus | None:
        """Builds the record, or returns None for any other ConfigMap that a dump holds."""
        if (self.metadata.namespace, self.metadata.name) != (STATUS_NAMESPACE, STATUS_NAME):
            return None
        return autoscaler_status(str(self.data.status) if self.data else "")
