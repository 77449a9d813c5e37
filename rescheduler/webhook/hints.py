"""What to tell a pod that is being created. It is all in memory, so no request waits."""

from collections.abc import Callable

from rescheduler.cluster import well_known
from rescheduler.cluster.moves import Move
from rescheduler.cluster.store import Store
from rescheduler.cluster.wire import Json
from rescheduler.config.policy import Policy
from rescheduler.planner import Choice, InScope, opted_in
from rescheduler.webhook.placement_cache import PlacementCache
from rescheduler.webhook.steering import Hint


class Hints:
    """`led` says whether a leader is there to lift the gate of a pod that has no Move."""

    def __init__(self, store: Store, policy: Callable[[], Policy], led: Callable[[], bool]) -> None:
        self._store, self._policy, self._led = store, policy, led
        self._awaiting: dict[str, Move] = {}
        self._placements = PlacementCache(store)
        # False until the store has synced, and again when we are about to stop.
        self.active = False
        store.listeners.append(self._note)

    def _note(self, old: object, new: object) -> None:
        if isinstance(old, Move) and self._awaiting.get(old.spec.owner.uid) is old:
            del self._awaiting[old.spec.owner.uid]
        if isinstance(new, Move) and new.phase in ("Steering", "Replacing"):
            self._awaiting[new.spec.owner.uid] = new

    def set_choices(self, choices: dict[str, list[Choice]]) -> None:
        self._placements.renew(choices)

    def awaits(self, namespace: str, move: str) -> bool:
        return any(each.key == f"{namespace}/{move}" for each in self._awaiting.values())

    def for_pod(self, namespace: str, pod: Json, dry_run: bool) -> Hint | None:
        metadata, spec = pod["metadata"], pod["spec"]
        notes = {**(metadata.get("annotations") or {}), **(metadata.get("labels") or {})}
        steered = well_known.GATE in notes or well_known.PREFERRED in notes
        foreign = spec.get("schedulerName") not in (None, "", "default-scheduler")
        if not self.active or steered or foreign or spec.get("nodeName"):
            return None
        owners = (
            owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")
        )
        owner: Json = next(owners, {})
        move = self._awaiting.get(owner.get("uid", ""))
        # A StatefulSet's other pods have their own volumes, and replace nobody.
        if move and owner.get("kind") == "StatefulSet" and metadata.get("name") != move.spec.pod:
            move = None
        if move and move.namespace == namespace:
            way, target = move.spec.steering, move.spec.target
            required = (target, move.spec.origin) if way == "required" else ()
            return Hint([(target, 100)], required, way == "nominated", move.metadata.name)
        policy = self._policy()
        if owner.get("kind") == "DaemonSet" or not opted_in(self._store.view(), policy, namespace):
            return None
        if not InScope(policy.scope).pod(frozenset((metadata.get("labels") or {}).items())):
            return None
        # A pod that waits at another's gate may wait for long, and must not hold a node meanwhile.
        gate = policy.steering == "nominated" and self._led() and not spec.get("schedulingGates")
        choice = self._placements.choose(namespace, owner, spec, dry_run)
        return Hint(choice, gate=gate) if choice or gate else None
