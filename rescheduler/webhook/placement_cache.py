"""Hands out the choices that were worked out ahead for new pods, each to one pod."""

from collections import Counter, defaultdict, deque

from rescheduler.cluster.pods import Pod
from rescheduler.cluster.store import Store
from rescheduler.cluster.wire import Json
from rescheduler.planner import Choice


class PlacementCache:
    """Once the choices run out the scheduler decides, so that no burst can pile up on them."""

    def __init__(self, store: Store) -> None:
        self._choices: dict[str, list[Choice]] = {}
        # By owner's UID: the nodes that its pods are on, and those named to pods not yet bound.
        self._bound: dict[str, list[str]] = defaultdict(list)
        self._named: dict[str, deque[str]] = defaultdict(deque)
        # One count for all namespaces, whose best nodes are mostly the same.
        self._strangers = 0
        store.listeners.append(self._note)

    def _note(self, old: object, new: object) -> None:
        before, after = _seat(old), _seat(new)
        if before and before != after:
            owner, node = before
            self._bound[owner].remove(node)
            if not self._bound[owner]:
                del self._bound[owner]
        if after and before != after:
            owner, node = after
            self._bound[owner].append(node)
            if named := self._named.get(owner):
                named.popleft()

    def renew(self, choices: dict[str, list[Choice]]) -> None:
        self._choices, self._strangers = choices, 0
        self._named.clear()

    def choose(self, namespace: str, owner: Json, spec: Json, dry_run: bool) -> Choice:
        kind, name = owner.get("kind"), owner.get("name", "")
        workload = name.rpartition("-")[0] if kind == "ReplicaSet" else name
        own = self._choices.get(f"{namespace}/{workload}")
        if own is not None and kind in ("ReplicaSet", "StatefulSet"):
            return self._first_free(own, owner.get("uid", ""), dry_run)
        common = self._choices.get(namespace, [])
        # These were worked out for a plain pod, and must not outvote a pod's own wishes.
        particular = spec.get("affinity") or spec.get("topologySpreadConstraints")
        if particular or self._strangers >= len(common):
            return ()
        choice = common[self._strangers]
        self._strangers += not dry_run
        return choice

    def _first_free(self, choices: list[Choice], owner: str, dry_run: bool) -> Choice:
        taken = Counter([*self._bound.get(owner, ()), *self._named.get(owner, ())])
        for choice in choices:
            best = choice[0][0]
            taken[best] -= 1
            if taken[best] < 0:
                if not dry_run:
                    self._named[owner].append(best)
                return choice
        return ()


def _seat(pod: object) -> tuple[str, str] | None:
    if isinstance(pod, Pod) and pod.alive and pod.owner and pod.node:
        return pod.owner.uid, pod.node
    return None
