"""An index of the pods that moves care about, so that none takes a pass over all pods."""

import time

from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.store import Store


def short_uid(uid: str) -> str:
    """Shortens a UID to the form in a Move's `status.siblings`."""
    return uid[:8]


class PodIndex:
    """The pods that are gated, detached, or steered and unbound, kept up by the store's events."""

    def __init__(self, store: Store) -> None:
        self._by_owner = store.pods_by_owner
        # By UID, each with the time at which we first saw it so.
        self.gated: dict[str, tuple[Pod, float]] = {}
        self.detached: dict[str, tuple[Pod, float]] = {}
        # Steered for a Move, past our gate, and on no node.
        self.unbound: dict[str, tuple[Pod, float]] = {}
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        pod = new if isinstance(new, Pod) and new.alive else None
        for table, belongs in (
            (self.gated, pod and pod.gated),
            (self.detached, pod and pod.detached),
            (self.unbound, pod and pod.move and not pod.gated and not pod.node),
        ):
            known = table.pop(old.uid, None) if isinstance(old, Pod) else None
            if pod and belongs:
                same = known and known[0].uid == pod.uid
                table[pod.uid] = pod, known[1] if known and same else time.monotonic()

    def siblings(self, move: Move) -> list[Pod]:
        """Lists the pods that the owner of the Move's pod has now."""
        owner = move.spec.owner
        owned = self._by_owner.of(f"{move.namespace}/{owner.kind}/{owner.name}")
        return [pod for pod in owned if pod.owner and pod.owner.uid == owner.uid]

    def created_since_start(self, move: Move) -> list[Pod]:
        """Lists the owner's pods made since the Move started, the likeliest replacement first."""
        before = {*move.status.siblings, short_uid(move.spec.pod_uid)}
        created = [p for p in self.siblings(move) if p.alive and short_uid(p.uid) not in before]
        if move.spec.owner.kind == "StatefulSet":
            created = [pod for pod in created if pod.name == move.spec.pod]
        return sorted(
            created, key=lambda pod: (pod.move != move.metadata.name, pod.created, pod.name)
        )
