"""Finds the workload that a pod belongs to."""

from dataclasses import dataclass, field

from rescheduler.cluster.decoding.wire import Owner
from rescheduler.cluster.owners import OwnerKind, owner_kind, traits
from rescheduler.cluster.records.controllers import Controller, key_of
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.store.snapshot import Snapshot


@dataclass(slots=True, eq=False)
class Workload:
    """The pods under one topmost owner, such as a Deployment, or a pod that has no owner.

    It never changes once its `ClusterIndex` is built, and later ones use it until its pods change.
    """

    # As in "shop/Deployment/web".
    key: str
    namespace: str
    kind: str
    name: str
    # Its line of the table of owners, or None if we cannot foresee its pods' replacements.
    owner_kind: OwnerKind | None
    # None unless it is of such a kind, and we can see it.
    controller: Controller | None
    # Its ReplicaSets that want pods.
    active_sets: int
    # The keys of its pods' direct owners, as in `Snapshot.pods_by_owner`.
    owner_keys: tuple[str, ...]
    # Its pods that are not on their way out, bound or not.
    pods: list[Pod] = field(default_factory=list)
    # Whether none of those has a measured use of its own.
    unmeasured: bool = True
    # The median of their use.
    typical_use: Use | None = None
    # Those that are on a node and do not serve.
    unready: tuple[Pod, ...] = ()

    @property
    def replicas(self) -> int:
        """How many pods it wants, or has if its controller is unknown."""
        return self.controller.replicas if self.controller else len(self.pods)

    @property
    def traits(self) -> OwnerKind:
        """What a kind of its name can do, even if we cannot foresee its pods' replacements."""
        return traits(self.kind)

    @property
    def through_replica_sets(self) -> bool:
        """Whether it owns its pods through ReplicaSets, as a Deployment does."""
        return bool(self.owner_kind and self.owner_kind.through_replica_sets)

    @property
    def title(self) -> str:
        """Its name in messages, as in "Deployment/web"."""
        return f"{self.kind}/{self.name}"


def controller_of(snapshot: Snapshot, namespace: str, owner: Owner | None) -> Controller | None:
    """Returns the controller that an owner reference names, if we know its kind and see it."""
    if owner is None:
        return None
    table = snapshot.owners(owner_kind(owner.kind, owner.api_version))
    found = table.get(f"{namespace}/{owner.name}")
    return found if found and (found.uid == owner.uid or not (found.uid and owner.uid)) else None


def head_of(snapshot: Snapshot, pod: Pod) -> Owner:
    """Returns a pod's topmost owner that we can see, or else the pod itself."""
    if pod.owner is None or pod.static:
        return Owner("Pod", pod.name)
    creator = controller_of(snapshot, pod.namespace, pod.owner)
    return (creator.owner if creator and traits(creator.kind).revision else None) or pod.owner


def workload_key(snapshot: Snapshot, pod: Pod) -> str:
    """Returns the key of the workload that a pod belongs to."""
    return key_of(pod.namespace, head_of(snapshot, pod))
