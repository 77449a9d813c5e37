"""Which workload a pod belongs to, and what its replacement will look like."""

from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from rescheduler.cluster.controllers import Controller
from rescheduler.cluster.namespaces import LimitRange
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.podspec import PodSpec
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.cluster.wire import Owner


@dataclass(slots=True, eq=False)
class Workload:
    namespace: str
    kind: str
    name: str
    # None unless it is a Deployment, ReplicaSet or StatefulSet that we can see.
    controller: Controller | None
    shapes: list[int] = field(default_factory=list)
    # Its pods that are not on their way out, bound or not.
    pods: list[Pod] = field(default_factory=list)
    # Its ReplicaSets that want pods.
    active_sets: int = 0

    @property
    def title(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


def controller_of(snapshot: Snapshot, namespace: str, owner: Owner | None) -> Controller | None:
    if owner is None or (owner.api_version and not owner.api_version.startswith("apps/")):
        return None
    table = {
        "ReplicaSet": snapshot.replica_sets,
        "Deployment": snapshot.deployments,
        "StatefulSet": snapshot.stateful_sets,
    }.get(owner.kind, {})
    found = table.get(f"{namespace}/{owner.name}")
    return found if found and (found.uid == owner.uid or not (found.uid and owner.uid)) else None


class Workloads:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_owner: dict[tuple[str, Owner], tuple[Workload, Controller | None]] = {}
        self.by_key: dict[str, Workload] = {}
        for each in snapshot.replica_sets.values():
            if each.replicas and each.owner:
                self._named(each.namespace, each.owner).active_sets += 1

    def of(self, pod: Pod) -> tuple[Workload, Controller | None]:
        """Its workload, and the controller that would create its replacement."""
        if pod.owner is None or pod.static:
            return self._named(pod.namespace, Owner("Pod", pod.name)), None
        known = self._by_owner.get((pod.namespace, pod.owner))
        if known is None:
            creator = controller_of(self._snapshot, pod.namespace, pod.owner)
            above = creator.owner if creator and creator.kind == "ReplicaSet" else None
            known = self._named(pod.namespace, above or pod.owner), creator
            self._by_owner[pod.namespace, pod.owner] = known
        return known

    def _named(self, namespace: str, owner: Owner) -> Workload:
        key = f"{namespace}/{owner.kind}/{owner.name}"
        if key not in self.by_key:
            controller = controller_of(self._snapshot, namespace, owner)
            self.by_key[key] = Workload(namespace, owner.kind, owner.name, controller)
        return self.by_key[key]


@lru_cache(maxsize=1 << 15)
def replacement(running: PodSpec, template: PodSpec, defaults: tuple[LimitRange, ...]) -> PodSpec:
    """The template has what will be asked for, and the running pod what admission adds to that.

    We cannot tell which of their differences will come back, so the replacement is held to both.
    """
    resources = template.resources
    for each in defaults:
        resources = resources.defaulted(dict(each.requests), dict(each.limits))
    both = {
        name: tuple(dict.fromkeys(getattr(running, name) + getattr(template, name)))
        for name in (
            "node_affinity",
            "preferred_nodes",
            "affinity",
            "anti_affinity",
            "spreads",
            "host_ports",
            "mounts",
        )
    }
    # More constraints can mean fewer pods to count, so holding it to both is not always cautious.
    edited = not template.node_selector <= running.node_selector or any(
        both[name] != tuple(dict.fromkeys(getattr(running, name)))
        for name in ("node_affinity", "affinity")
    )
    counts = (running.spreads or running.affinity) and (template.spreads or template.affinity)
    unclear = "its template selects other nodes or peers than it does" if edited and counts else ""
    return replace(
        running,
        resources=resources.at_least(running.resources),
        node_selector=running.node_selector | template.node_selector,
        # A toleration that only the running pod has may have been added by hand.
        tolerations=template.tolerations,
        unjudged=running.unjudged or template.unjudged or unclear,
        **both,
    )
