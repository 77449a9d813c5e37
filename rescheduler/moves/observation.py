"""What a phase sees of the cluster: one Move with its pods, its owner and its nodes."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rescheduler.cluster.owners import traits
from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.network import Service
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.moves import abort_conditions


def short_uid(uid: str) -> str:
    """Shortens a UID to the form in a Move's `status.siblings`."""
    return uid[:8]


def on_dead_node(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    """Whether a pod's node is gone or not Ready. The pod may still read as Ready."""
    return bool(pod.node) and not ((node := nodes.get(pod.node)) and node.ready)


def serves(pod: Pod | None, nodes: Mapping[str, Node]) -> bool:
    """Whether a pod is Ready, on a node that is Ready too."""
    return pod is not None and pod.serving and not on_dead_node(pod, nodes)


def to_give_up(original: Pod, spare: Pod | None, nodes: Mapping[str, Node]) -> list[Pod]:
    """Chooses what a ReplicaSet should delete once it has a detached pod back.

    It keeps the healthier of the two, or the original if they are alike, and none on a dead node.
    """

    def health(pod: Pod) -> int:
        return serves(pod, nodes) - on_dead_node(pod, nodes)

    pair = [spare, original] if spare else [original]
    worse = min(pair, key=health) if spare else None
    return [pod for pod in pair if pod is worse or health(pod) < 0]


class Observation(NamedTuple):
    """A Move and all that bears on it, at one moment."""

    move: Move
    # The pod that moves, and the one that the Move has recorded as its replacement. Either may be
    # terminating or finished.
    original: Pod | None
    replacement: Pod | None
    # The owner's live pods, but for the original.
    siblings: Sequence[Pod]
    # The ReplicaSet or StatefulSet that creates the replacement, and the workload above it.
    owner: Controller | None
    workload: Controller | None
    nodes: Mapping[str, Node]
    # Why the workload no longer wants the move, and why we may no longer touch its pods, or "".
    overtaken: str
    opt_out: str
    # The deadline, the overlap of a surge, and how long the target has yet to be tried, or 0.
    timeout: float
    soak: float
    probation: float
    # Whether this replica is shutting down.
    stopping: bool
    # The UIDs of the pods that were read afresh, or None if all come from the cache.
    fresh: Collection[str] | None = None
    # For a member that has yet to be stopped, the Services of its namespace.
    services: Sequence[Service] = ()

    def is_fresh(self, pod: Pod) -> bool:
        """Whether a pod was read afresh, or is yet to be before any step is taken."""
        return self.fresh is None or pod.uid in self.fresh

    def target(self) -> str:
        """Returns the node that the replacement is to serve on. For a drain, any other will do."""
        spec, new = self.move.spec, self.replacement
        elsewhere = self.move.urgent and new and new.node not in ("", spec.origin)
        return new.node if new and elsewhere else spec.target

    def target_leaves(self) -> str:
        """Says that the target is gone or is leaving, or returns ""."""
        return abort_conditions.of_node(self.nodes, self.target())

    def origin_leaves(self) -> str:
        """Says that the origin is leaving, unless that is what the move is for and it is up."""
        origin = self.nodes.get(self.move.spec.origin)
        expected = self.move.urgent and origin and origin.ready
        return "" if expected else abort_conditions.of_node(self.nodes, self.move.spec.origin)

    def serves(self, pod: Pod | None) -> bool:
        """Whether a pod is Ready, on a node that is Ready too."""
        return serves(pod, self.nodes)

    def created(self) -> list[Pod]:
        """Lists the owner's pods made since the Move started, the likeliest replacement first."""
        move, before = self.move, set(self.move.status.siblings)
        created = [pod for pod in self.siblings if short_uid(pod.uid) not in before]
        if traits(move.spec.owner.kind).stable_names:
            created = [pod for pod in created if pod.name == move.spec.pod]
        return sorted(
            created, key=lambda pod: (pod.move != move.metadata.name, pod.created, pod.name)
        )

    def spare(self) -> Pod | None:
        """Returns the pod that stands in for the original, be it the recorded one or a later."""
        if self.replacement and self.replacement.alive:
            return self.replacement
        return next(iter(self.created()), None)

    def rests_on(self, others: Sequence[Pod]) -> list[tuple[str, str]]:
        """Lists by name and UID the pods to read afresh before a step: the Move's, and others."""
        spec, status = self.move.spec, self.move.status
        named = {spec.pod_uid: spec.pod, status.replacement_uid: status.replacement}
        named |= {pod.uid: pod.name for pod in others}
        return [(name, uid) for uid, name in named.items() if name]

    def confirmed(self, fresh: Mapping[str, Pod | None]) -> "Observation":
        """Returns it with these pods, by UID, in place of the cached ones."""
        original = fresh.get(self.move.spec.pod_uid)
        siblings = [pod for each in self.siblings if (pod := fresh.get(each.uid, each))]
        pinned = f"it was pinned by {original.pin}" if original and original.pin else ""
        return self._replace(
            original=original,
            replacement=fresh.get(self.move.status.replacement_uid),
            siblings=[pod for pod in siblings if pod.alive],
            opt_out=self.opt_out or pinned,
            fresh=fresh.keys(),
        )

    def stopping_original(self) -> Pod | None:
        """Returns the original if it is on its way out, and still holds its name and volumes."""
        old = self.original
        return old if old and old.terminating and not old.finished else None

    def barred(self) -> bool:
        """Whether the evicted pod, until it is gone, keeps its replacement off the target."""
        old, new, spec = self.stopping_original(), self.replacement, self.move.spec
        origin, target = self.nodes.get(spec.origin), self.nodes.get(spec.target)
        if not (old and new and origin and target) or new.node:
            return False
        shared = dict(origin.labels & target.labels)
        return any(
            not term.weight and term.topology_key in shared and term.selector.matches(old.labels)
            for term in new.spec.anti_affinity
            if term.namespace_selector or old.namespace in (term.namespaces or [old.namespace])
        )
