"""Sorts the pods into shapes, and settles which node each one counts on."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from rescheduler.cluster import marks
from rescheduler.cluster.controllers import Controller
from rescheduler.cluster.moves import Move
from rescheduler.cluster.namespaces import NAME_LABEL, LimitRange, Namespace
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.podspec import PodSpec
from rescheduler.cluster.selectors import LabelIndex, Selector
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.cluster.telemetry import Use
from rescheduler.cluster.wire import Labels, Owner, label
from rescheduler.placement.kernels.arrays import NOWHERE
from rescheduler.placement.nodes import Nodes
from rescheduler.placement.use import uses
from rescheduler.placement.workloads import Workload, Workloads, controller_of, replacement

# A pod, the node that the cost counts it on, and another on which the scheduler may count it.
Seat = tuple[Pod, int, int]


@dataclass(slots=True, eq=False)
class Shape:
    workload: Workload
    creator: Controller | None
    labels: Labels
    running: PodSpec
    # The spec of a replacement.
    spec: PodSpec
    use: Use | None
    # Part of the cluster's own machinery, and so no tenant's.
    platform: bool
    # The pod's name, where that is its own and outlives it or cannot be replaced.
    identity: str
    seats: list[Seat] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return self.workload.namespace


class Census:
    """`newcomers` are the keys of unbound pods to find a place for."""

    def __init__(self, snapshot: Snapshot, newcomers: Collection[str] = ()) -> None:
        self.snapshot = snapshot
        self.nodes = Nodes(snapshot.nodes.values())
        self.workloads = Workloads(snapshot)
        self.newcomers = newcomers
        self.shapes: list[Shape] = []
        self._defaults: dict[str, tuple[LimitRange, ...]] = defaultdict(tuple)
        for _, each in sorted(snapshot.limit_ranges.items()):
            self._defaults[each.namespace] += (each,)
        self._sort(sorted(self._seats(), key=lambda seat: (seat[0].namespace, seat[0].name)))
        # Whoever walks the workloads must not see the order in which objects were listed.
        self.workloads.by_key = dict(sorted(self.workloads.by_key.items()))
        self.pods = [pod for shape in self.shapes for pod, _, _ in shape.seats]
        self.index = LabelIndex((shape.namespace, shape.labels) for shape in self.shapes)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {pod.key: row for row, pod in enumerate(self.pods)}

    def namespace(self, name: str) -> Namespace:
        known = self.snapshot.namespaces.get(name)
        return known or Namespace(name, frozenset({(NAME_LABEL, name)}))

    def namespaces(self, selector: Selector) -> list[str]:
        """Those that have pods and match."""
        return [n for n in self.index.namespaces if selector.matches(self.namespace(n).labels)]

    def _seats(self) -> Iterator[Seat]:
        at, settled = self.nodes.index, set()
        for _, move in sorted(self.snapshot.moves.items()):
            if move.open and move.phase != "RollingBack" and move.spec.target in at:
                for pod, node, shadow in self._under_way(move):
                    if pod.uid not in settled:
                        settled.add(pod.uid)
                        if node != NOWHERE or shadow != NOWHERE:
                            yield pod, node, shadow
        # The pods that a rollout's new pods are about to replace.
        rolling = {
            self.workloads.of(pod)[0]: pod.owner
            for pod in map(self.snapshot.pods.__getitem__, sorted(self.newcomers))
        }
        for pod in self.snapshot.pods.values():
            if pod.finished or pod.uid in settled:
                continue
            if pod.node in at:
                outgoing = (
                    rolling and rolling.get(self.workloads.of(pod)[0], pod.owner) != pod.owner
                )
                leaving = pod.terminating or outgoing
                yield (pod, NOWHERE, at[pod.node]) if leaving else (pod, at[pod.node], NOWHERE)
            elif self.newcomers and pod.key in self.newcomers:
                yield pod, NOWHERE, NOWHERE
            elif not pod.node and pod.nominated in at:
                yield pod, NOWHERE, at[pod.nominated]
            elif pod.alive:
                self.workloads.of(pod)[0].pods.append(pod)

    def _under_way(self, move: Move) -> Iterator[Seat]:
        """The cost sees a move as made. The scheduler may see its pod at both ends."""
        at, spec = self.nodes.index, move.spec
        owner = Owner(spec.owner.kind, spec.owner.name, spec.owner.uid, "apps/v1", True)
        old = self._pod(move.namespace, spec.pod, spec.pod_uid)
        new = self._pod(move.namespace, move.status.replacement, move.status.replacement_uid)
        origin = at.get(old.node, NOWHERE) if old else NOWHERE
        if old and old.detached:
            restored = (marks.TEMPLATE_HASH, label(old.labels, marks.DETACHED) or "")
            old = replace(old, owner=owner, labels=old.labels | {restored})
        if new and new.node:
            if old:
                yield old, NOWHERE, origin
            return
        subject = old or new or (self._unborn(move, owner) if move.running else None)
        if subject:
            yield subject, at[spec.target], origin
        if old and new:
            yield new, NOWHERE, NOWHERE

    def _pod(self, namespace: str, name: str, uid: str) -> Pod | None:
        pod = self.snapshot.pods.get(f"{namespace}/{name}")
        return pod if pod and pod.uid == uid and not pod.finished else None

    def _unborn(self, move: Move, owner: Owner) -> Pod | None:
        creator = controller_of(self.snapshot, move.namespace, owner)
        return expected_pod(creator, move.metadata.name) if creator else None

    def _sort(self, seats: list[Seat]) -> None:
        for pod, node, shadow in seats:
            if pod.alive and (node != NOWHERE or shadow == NOWHERE or not pod.node):
                self.workloads.of(pod)[0].pods.append(pod)
        measured = uses(self.snapshot.usage, self.workloads.by_key.values())
        known: dict[object, Shape] = {}
        for seat in seats:
            pod = seat[0]
            workload, creator = self.workloads.of(pod)
            identity = pod.name if workload.kind in ("StatefulSet", "Pod") else ""
            use = measured.get(pod.uid)
            key = (workload, pod.owner, pod.labels, pod.spec, use, identity)
            if (shape := known.get(key)) is None:
                spec = pod.spec
                if creator and creator.template:
                    spec = replacement(spec, creator.template.spec, self._defaults[pod.namespace])
                platform = pod.static or workload.kind == "DaemonSet"
                platform |= pod.namespace == "kube-system"
                shape = Shape(
                    workload, creator, pod.labels, pod.spec, spec, use, platform, identity
                )
                known[key] = shape
                workload.shapes.append(len(self.shapes))
                self.shapes.append(shape)
            shape.seats.append(seat)


def expected_pod(creator: Controller, name: str) -> Pod | None:
    """A pod that a controller has yet to create."""
    if creator.template is None:
        return None
    return Pod(
        namespace=creator.namespace,
        name=name,
        uid=f"expected/{creator.namespace}/{name}",
        labels=creator.template.labels,
        spec=creator.template.spec,
        held=creator.template.spec.resources,
        owner=Owner(creator.kind, creator.name, creator.uid, "apps/v1", True),
        node="",
        nominated="",
        created=0.0,
        phase="Pending",
        ready_since=None,
        terminating=False,
        static=False,
        pin="",
        move="",
        gated=False,
    )
