"""An index of the pods that moves care about, so that none takes a pass over all pods."""

from collections import Counter

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.tables import Store
from rescheduler.runtime.clock import Clock


def _proves_node(pod: object) -> bool:
    """Whether it shows that its node runs ordinary pods. A daemon may use the host's network."""
    if not isinstance(pod, Pod) or not pod.serving or pod.static:
        return False
    return not pod.owner_traits.per_node


def is_steered(pod: Pod) -> bool:
    """Whether a pod has left our gate with a hint that may keep an autoscaler from serving it."""
    return not pod.gated and (pod.hinted or bool(pod.move and pod.nominated))


class PodIndex:
    """The pods that bear a mark of ours which must not last, and since when nodes serve.

    The store's events keep it up.
    """

    def __init__(self, store: Store, clock: Clock) -> None:
        self._clock = clock
        self._by_owner = store.pods_by_owner
        # By UID, each with the time at which we first saw it so.
        self.gated: dict[str, tuple[Pod, float]] = {}
        self.detached: dict[str, tuple[Pod, float]] = {}
        self.unschedulable: dict[str, tuple[Pod, float]] = {}
        self.given_up: dict[str, tuple[Pod, float]] = {}
        # By UID, the pods that have a deletion cost of ours, which may last.
        self.ranked: dict[str, Pod] = {}
        # By node: its Ready pods, and the Unix time since which it has had one without a break.
        self._serving: Counter[str] = Counter()
        self.serving_since: dict[str, float] = {}
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        pod = new if isinstance(new, Pod) and new.alive else None
        for table, belongs in (
            (self.gated, pod and pod.gated),
            (self.detached, pod and pod.detached),
            (self.unschedulable, pod and pod.unschedulable and is_steered(pod)),
            (self.given_up, pod and pod.expendable and not pod.detached),
        ):
            known = table.pop(old.uid, None) if isinstance(old, Pod) else None
            if pod and belongs:
                same = known and known[0].uid == pod.uid
                table[pod.uid] = pod, known[1] if known and same else self._clock.monotonic()
        if isinstance(old, Pod):
            self.ranked.pop(old.uid, None)
        if pod and pod.rank:
            self.ranked[pod.uid] = pod
        if pod and _proves_node(pod):
            now = self._clock.time()
            # Where we saw it happen, the node's own clock cannot mislead us.
            since = now if old else min(pod.ready_since or 0, now)
            self._serving[pod.node] += 1
            self.serving_since[pod.node] = min(self.serving_since.get(pod.node, now), since)
        if isinstance(old, Pod) and _proves_node(old):
            self._serving[old.node] -= 1
            if not self._serving[old.node]:
                del self._serving[old.node], self.serving_since[old.node]

    def siblings(self, move: Move) -> list[Pod]:
        """Lists the pods that the owner of the Move's pod has now."""
        owner = move.spec.owner
        owned = self._by_owner.of(f"{move.namespace}/{owner.kind}/{owner.name}")
        return [pod for pod in owned if pod.owner and pod.owner.uid == owner.uid]
