"""Decides which node each pod counts on while moves and rollouts are under way."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from rescheduler.cluster.decoding.wire import Owner, Record
from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.planner.state.workloads import controller_of, workload_key

# Room is kept, or made, for so many Pending pods at a time.
_MOST_PENDING = 256


class PodPlacement(Record, frozen=True):
    """A pod and the nodes that it counts on."""

    pod: Pod
    # The node that the cost counts it on, and another on which the scheduler may count it, or "".
    node: str
    reserved_node: str


class AssumedPlacement:
    """Where pods are assumed to be, given the open Moves and the pods about to be placed.

    `new_pods` are the keys of unbound pods to find a place for, and `unbound` are all such pods.
    """

    def __init__(
        self, snapshot: Snapshot, new_pods: Collection[str], unbound: Iterable[Pod]
    ) -> None:
        self._snapshot, self._new_pods = snapshot, new_pods
        # By UID, the pods that a Move places. It gives None to one that counts nowhere.
        self.moved: dict[str, PodPlacement | None] = {}
        # The owners (see `Pod.owner_key`) and the workloads that a Move or a new pod affects.
        self.owner_keys: set[str] = set()
        self.workloads: set[str] = set()
        for _, move in sorted(item for item in snapshot.moves.items() if item[1].open):
            self._note(move)
        # For each workload with a new pod, the owner whose pods are about to replace the others.
        self._rolling: dict[str, Owner | None] = {}
        for pod in map(snapshot.pods.__getitem__, sorted(new_pods)):
            self._rolling[workload_key(snapshot, pod)] = pod.owner
            self.owner_keys.add(pod.owner_key)
        self.workloads.update(self._rolling)
        # By key, the pods that wait for the scheduler, the most important first.
        self.pending = {} if new_pods else self._pending(unbound)
        self.owner_keys.update(pod.owner_key for pod in self.pending.values())

    def _pending(self, unbound: Iterable[Pod]) -> dict[str, Pod]:
        waiting = [
            pod
            for pod in unbound
            if pod.alive and not (pod.gated or pod.uid in self.moved)
            if pod.unschedulable or not pod.nominated
        ]
        waiting.sort(key=lambda pod: (-pod.spec.priority, pod.created, pod.key))
        # Pods take turns by namespace, so that one's backlog cannot hide another's pod.
        seen, turn = Counter[str](), {}
        for pod in waiting:
            turn[pod.key] = seen[pod.namespace]
            seen[pod.namespace] += 1
        chosen = set(sorted(turn, key=turn.__getitem__)[:_MOST_PENDING])
        return {pod.key: pod for pod in waiting if pod.key in chosen}

    def placement(self, pod: Pod, workload: str) -> PodPlacement | None:
        """Returns where a pod counts, or None if it takes no room anywhere.

        It is only for pods that no Move places; the others are in `moved`.
        """
        nodes = self._snapshot.nodes
        if pod.node in nodes:
            outgoing = self._rolling and self._rolling.get(workload, pod.owner) != pod.owner
            return (
                PodPlacement(pod, "", pod.node)
                if pod.terminating or outgoing
                else PodPlacement(pod, pod.node, "")
            )
        if self._new_pods and pod.key in self._new_pods:
            return PodPlacement(pod, "", "")
        if not pod.node and pod.nominated in nodes:
            return PodPlacement(pod, "", pod.nominated)
        return PodPlacement(pod, "", "") if pod.key in self.pending else None

    def _note(self, move: Move) -> None:
        old = self._pod(move.namespace, move.spec.pod, move.spec.pod_uid)
        new = self._pod(move.namespace, move.status.replacement, move.status.replacement_uid)
        self.workloads.add(move.workload)
        self.owner_keys.update(pod.owner_key for pod in (old, new) if pod)
        if move.phase != "RollingBack" and move.spec.target in self._snapshot.nodes:
            for placement in self._under_way(move, old, new):
                self.moved.setdefault(
                    placement.pod.uid,
                    placement if placement.node or placement.reserved_node else None,
                )
                self.workloads.add(workload_key(self._snapshot, placement.pod))

    def _under_way(self, move: Move, old: Pod | None, new: Pod | None) -> Iterator[PodPlacement]:
        """Yields the placements of an open Move's pods.

        The cost sees the move as made. The scheduler may see its pod at both ends.
        """
        spec = move.spec
        owner = Owner(spec.owner.kind, spec.owner.name, spec.owner.uid, "apps/v1", True)
        origin = old.node if old and old.node in self._snapshot.nodes else ""
        if old and old.detached:
            old = replace(old, owner=owner)
        if new and new.node:
            if old:
                yield PodPlacement(old, "", origin)
            return
        subject = old or new or (self._unborn(move, owner) if move.running else None)
        if subject:
            yield PodPlacement(subject, spec.target, origin)
        if old and new:
            yield PodPlacement(new, "", "")

    def _pod(self, namespace: str, name: str, uid: str) -> Pod | None:
        pod = self._snapshot.pods.get(f"{namespace}/{name}")
        return pod if pod and pod.uid == uid and not pod.finished else None

    def _unborn(self, move: Move, owner: Owner) -> Pod | None:
        creator = controller_of(self._snapshot, move.namespace, owner)
        return expected_pod(creator, move.metadata.name) if creator else None


def expected_pod(creator: Controller, name: str) -> Pod | None:
    """Builds the pod that a controller has yet to create, or returns None without a template."""
    if creator.template is None:
        return None
    return Pod(
        namespace=creator.namespace,
        name=name,
        uid=f"expected/{creator.namespace}/{name}",
        labels=creator.template.labels,
        spec=creator.template.spec,
        allocated=creator.template.spec.resources,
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
