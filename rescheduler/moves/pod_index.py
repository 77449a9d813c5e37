"""The pods that moves care about, found without a pass over all pods."""

import time

from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.store import Store


def short(uid: str) -> str:
    return uid[:8]


class PodIndex:
    def __init__(self, store: Store) -> None:
        self._families = store.families
        # By UID, each with the time at which we first saw it so.
        self.gated: dict[str, tuple[Pod, float]] = {}
        self.detached: dict[str, tuple[Pod, float]] = {}
        # Steered for a Move, past our gate, and on no node.
        self.unbound: dict[str, tuple[Pod, float]] = {}
        store.listeners.append(self._note)

    def _note(self, old: object, new: object) -> None:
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
        """The pods that the owner of the Move's pod has now."""
        owner = move.spec.owner
        family = self._families.of(f"{move.namespace}/{owner.kind}/{owner.name}")
        return [pod for pod in family if pod.owner and pod.owner.uid == owner.uid]

    def born_during(self, move: Move) -> list[Pod]:
        """The owner's new pods, the likeliest replacement first."""
        before = {*move.status.siblings, short(move.spec.pod_uid)}
        born = [p for p in self.siblings(move) if p.alive and short(p.uid) not in before]
        if move.spec.owner.kind == "StatefulSet":
            born = [pod for pod in born if pod.name == move.spec.pod]
        return sorted(born, key=lambda pod: (pod.move != move.metadata.name, pod.created, pod.name))
