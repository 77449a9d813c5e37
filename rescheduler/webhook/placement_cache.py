"""Hands out the choices of node that were precomputed for new pods, each to one pod."""

from collections import Counter, defaultdict, deque

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.owners import OWNERS, traits
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.successions import Succession
from rescheduler.cluster.store.tables import Store

# Nodes with their weights from 1 to 100, the best first.
Choice = tuple[tuple[str, int], ...]


class PlacementCache:
    """The precomputed choices of node for new pods, and which of them are taken.

    Once the choices run out the scheduler decides, so that no burst can pile up on them.
    """

    def __init__(self, store: Store) -> None:
        self._choices: dict[str, list[Choice]] = {}
        # By owner's UID: the nodes that its pods are on, and those chosen for its unbound pods.
        self._bound: dict[str, list[str]] = defaultdict(list)
        # A pod that is gated is given a choice twice, so the gate has an account of its own.
        self._assumed: dict[tuple[str, bool], deque[str]] = defaultdict(deque)
        # The choices handed to pods whose workload has none of its own. It is one count for all
        # namespaces, whose best nodes are mostly the same.
        self._generic_used = 0
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        before, after = _binding(old), _binding(new)
        if before and before != after:
            owner, node = before
            self._bound[owner].remove(node)
            if not self._bound[owner]:
                del self._bound[owner]
        if after and before != after:
            owner, node = after
            self._bound[owner].append(node)
            for at_gate in (False, True):
                if assumed := self._assumed.get((owner, at_gate)):
                    assumed.popleft()

    def renew(self, choices: dict[str, list[Choice]]) -> None:
        """Replaces the choices, which are keyed by "namespace/Kind/name" or by namespace."""
        self._choices, self._generic_used = choices, 0
        self._assumed.clear()

    def choose_at_gate(self, pod: Pod) -> Choice:
        """Returns the next choice for a pod that waits at our gate, or an empty one."""
        owner = pod.owner
        own = owner and self._of_workload(pod.namespace, owner.kind, owner.name)
        return self._first_free(own, (owner.uid, True), False) if owner and own else ()

    def _of_workload(self, namespace: str, kind: str, name: str) -> list[Choice] | None:
        if not traits(kind).revision:
            return self._choices.get(f"{namespace}/{kind}/{name}")
        heads = (each.kind.name for each in OWNERS if each.through_replica_sets)
        keys = (f"{namespace}/{head}/{name.rpartition('-')[0]}" for head in heads)
        return next((self._choices[key] for key in keys if key in self._choices), None)

    def choose(self, namespace: str, owner: Json, spec: Json, dry_run: bool) -> Choice:
        """Returns the next choice for a pod, or an empty one. A dry run does not use it up."""
        own = self._of_workload(namespace, owner.get("kind", ""), owner.get("name", ""))
        if own is not None:
            return self._first_free(own, (owner.get("uid", ""), False), dry_run)
        generic = self._choices.get(namespace, [])
        # These were computed for a generic pod, and must not outvote a pod's own constraints.
        constrained = spec.get("affinity") or spec.get("topologySpreadConstraints")
        if constrained or self._generic_used >= len(generic):
            return ()
        choice = generic[self._generic_used]
        self._generic_used += not dry_run
        return choice

    def inherit(self, succession: Succession, owner: str, dry_run: bool) -> Choice:
        """Returns a node of a layout that the ReplicaSet of this UID has yet to fill, if any."""
        choices: list[Choice] = [((node, 100),) for node in Counter(succession.layout).elements()]
        return self._first_free(choices, (owner, False), dry_run)

    def _first_free(
        self, choices: list[Choice], account: tuple[str, bool], dry_run: bool
    ) -> Choice:
        taken = Counter([*self._bound.get(account[0], ()), *self._assumed.get(account, ())])
        for choice in choices:
            best = choice[0][0]
            taken[best] -= 1
            if taken[best] < 0:
                if not dry_run:
                    self._assumed[account].append(best)
                return choice
        return ()


def _binding(pod: object) -> tuple[str, str] | None:
    if isinstance(pod, Pod) and pod.alive and pod.owner and pod.node:
        return pod.owner.uid, pod.node
    return None
