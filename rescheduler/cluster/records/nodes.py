"""Records of Nodes."""

from msgspec import field
from msgspec.structs import replace

from rescheduler.cluster import node_states, well_known
from rescheduler.cluster.decoding.quantity import Amounts, Quantity, amounts, frozen
from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import (
    Condition,
    Labels,
    Object,
    Record,
    Wire,
    label,
    seconds,
)
from rescheduler.cluster.records.selectors import Taint
from rescheduler.cluster.records.versions import NodeInfo, Release

_DRAINED = "is being drained"
_NO_CLOUD = ("", "kind", "k3s", "rke2")
_VIRTUAL_LABELS = {("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet")}


class Node(Record, frozen=True):
    """A node: its labels, taints and allocatable, and whether pods may leave or enter it."""

    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Amounts
    # Why its pods are someone else's to move (a drain, an outage), or "".
    leaving: str
    # Why it is never a target, or "".
    closed: str
    # Whether its kubelet reports it Ready. If not, its pods do not serve, whatever they last said.
    ready: bool = True
    # Whether its cloud can take it back at any time.
    spot: bool = False
    # Whether it is marked for a drain; whether it is cordoned, and whether by such a drain.
    drain: bool = False
    cordoned: bool = False
    cordoned_for_drain: bool = False
    # Whether its pods are about to need room elsewhere.
    displacing: bool = False
    # The condition by which its kubelet reports that it is short of something, or "".
    pressure: str = ""
    # Whether it has yet to take pods, if it is new, and when it was created.
    joining: bool = False
    created: float = 0.0
    # Its price annotation as it is written, and the annotation that keeps autoscalers from it.
    price: str = ""
    kept: str = ""
    # When each taint was added, for those that say so.
    taints_added: tuple[tuple[Taint, float], ...] = ()
    # The release of its kubelet, if it reports one.
    kubelet: Release | None = None
    # Whether a cloud has made it, by its provider ID or by the label of its pool.
    in_cloud: bool = False

    def drained(self) -> "Node":
        """Returns it as it is once it is marked for a drain."""
        return replace(self, drain=True, displacing=True, leaving=_DRAINED, closed=_DRAINED)

    def topology(self, key: str) -> str:
        """Returns its zone or region by this label or by its legacy form, or ""."""
        return label(self.labels, key) or label(self.labels, well_known.LEGACY_TOPOLOGY[key]) or ""


class _Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class _Spec(Wire, frozen=True):
    unschedulable: bool = False
    provider_id: str = field(name="providerID", default="")
    taints: tuple[_Taint, ...] | None = None


class _Status(Wire, frozen=True):
    allocatable: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None
    conditions: tuple[Condition, ...] | None = None
    node_info: NodeInfo = NodeInfo()


class WireNode(Object, frozen=True):
    """A Node as the API server sends it."""

    spec: _Spec = _Spec()
    status: _Status = _Status()

    def record(self) -> Node:
        """Builds the record, reducing conditions and removal taints to `leaving` and `closed`."""
        labels = frozenset(shared(pair) for pair in (self.metadata.labels or {}).items())
        added = {
            Taint(each.key, each.effect, each.value): seconds(each.time_added)
            for each in self.spec.taints or ()
        }
        taints = {taint.key for taint in added}
        true = {each.type for each in self.status.conditions or () if each.status == "True"}
        virtual = bool(labels & _VIRTUAL_LABELS) or "virtual-kubelet.io/provider" in taints
        if virtual:
            leaving = "is virtual"
        elif self.spec.unschedulable:
            leaving = "is cordoned"
        elif self.metadata.deletion_timestamp or taints.intersection(node_states.REMOVAL_TAINTS):
            leaving = "is marked for removal"
        else:
            leaving = "" if "Ready" in true else "is not Ready"
        problem = node_states.problem(self.status.conditions or ())
        closed = [leaving, problem and f"reports {problem}"]
        if node_states.REMOVAL_CANDIDATE in taints:
            closed.append("is a candidate for removal")
        node = Node(
            name=self.metadata.name,
            labels=labels,
            taints=tuple(added),
            allocatable=shared(frozen(amounts(self.status.allocatable or self.status.capacity))),
            leaving=leaving,
            closed=next(filter(None, closed), ""),
            ready="Ready" in true,
            spot=any(well_known.SPOT.get(key) == value.lower() for key, value in labels),
            cordoned=self.spec.unschedulable,
            cordoned_for_drain=self.metadata.annotation(well_known.CORDONED) == "true",
            displacing=bool(leaving) and not virtual,
            pressure=next((name for name in node_states.PRESSURES if name in true), ""),
            joining="Ready" not in true or node_states.is_starting(taints),
            created=seconds(self.metadata.creation_timestamp),
            price=self.metadata.annotation(well_known.HOURLY_PRICE),
            kept=next(filter(self._is_set, well_known.NODE_OPT_OUTS), ""),
            taints_added=tuple(each for each in added.items() if each[1]),
            kubelet=self.status.node_info.release,
            in_cloud=self.spec.provider_id.partition(":")[0] not in _NO_CLOUD
            or any(key in well_known.NODE_POOLS for key, _ in labels),
        )
        return node.drained() if self._is_set(well_known.DRAIN) else node

    def _is_set(self, annotation: str) -> bool:
        return self.metadata.annotation(annotation).strip().lower() == "true"
