"""What the loss of one pod would do to its workload."""

from collections.abc import Sequence

from rescheduler.cluster.load_balancers import behind_unchecked_load_balancer
from rescheduler.cluster.owners import owner_kind
from rescheduler.cluster.records.controllers import Controller
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.tables import Store

# A cloud's load balancer takes a new target after three health checks, up to 15 s apart.
_LOAD_BALANCER_DELAY = 45.0


def _is_found(pod: Pod, now: float) -> bool:
    """Whether a load balancer has had the time to find a pod."""
    return pod.serving and (pod.ready_since or 0) + _LOAD_BALANCER_DELAY <= now


def load_balancer_wait(move: Move, siblings: Sequence[Pod], now: float) -> float:
    """Returns how long a pod behind a load balancer stays on, so that its replacement is found.

    Somebody waits for our drain, so it does without while half of the replicas get traffic.
    """
    found = sum(_is_found(pod, now) for pod in siblings)
    covered = move.spec.trigger == "drain" and 2 * found >= max(move.status.replicas, 1)
    return 0.0 if covered else _LOAD_BALANCER_DELAY


class Exposure:
    """A pod and the other pods of its workload, of any revision, as the store shows them now."""

    def __init__(self, store: Store, pod: Pod, now: float) -> None:
        self._store, self._pod, self._now = store, pod, now
        self._view = view = store.view()
        owner = pod.owner or pod.detached_from
        creator = view.replica_sets.get(f"{pod.namespace}/{owner.name}") if owner else None
        self._head = creator.owner if creator and owner and creator.uid == owner.uid else None
        self._revisions = [
            each
            for each in (view.replica_sets.values() if self._head else ())
            if each.owner == self._head and each.namespace == pod.namespace
        ]
        self.siblings = [
            each for made in self._revisions for each in self._pods_of(made) if each.uid != pod.uid
        ]

    def _pods_of(self, replica_set: Controller) -> list[Pod]:
        key = f"{replica_set.namespace}/{replica_set.kind}/{replica_set.name}"
        return [pod for pod in self._store.pods_by_owner.of(key) if pod.alive]

    @property
    def replaceable(self) -> bool:
        """Whether it has a ReplicaSet under a workload, as a surge needs."""
        return self._head is not None

    def _stays(self, pod: Pod) -> bool:
        node = self._view.nodes.get(pod.node)
        return node is not None and not node.leaving

    def at_risk(self) -> bool:
        """Whether evicting it would leave its workload dark, or be refused by its budget.

        A sibling on a node that is leaving too does not count: it may go in the same moment. Nor
        does one that a load balancer has yet to find.
        """
        pod, view = self._pod, self._view
        balanced = behind_unchecked_load_balancer(view, pod)
        staying = filter(self._stays, self.siblings)
        covered = any(_is_found(each, self._now) if balanced else each.serving for each in staying)
        return not covered or any(
            pdb.namespace == pod.namespace and not pdb.allowed and pdb.selector.matches(pod.labels)
            for pdb in view.pdbs.values()
        )

    def rolling_out(self) -> bool:
        """Whether a rollout is bringing a successor, so that no surge can begin or is needed."""
        head, own = self._head, self._pod.owner
        table = self._view.owners(owner_kind(head.kind, head.api_version) if head else None)
        workload = table.get(f"{self._pod.namespace}/{head.name}") if head else None
        if workload and workload.state == "unobserved":
            return True
        others = (each for each in self._revisions if own is None or each.uid != own.uid)
        return any(self._under_way(each) for each in others if each.replicas)

    def _under_way(self, revision: Controller) -> bool:
        pods = self._pods_of(revision)
        if len(pods) < revision.replicas:
            return not revision.refused
        return any(not pod.failing and (not pod.node or self._stays(pod)) for pod in pods)
