"""Decides how to steer a pod that is being created. It is all in memory, so no request waits."""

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
    """Chooses each new pod's hint: a Move's target, or the best nodes for an opted-in pod.

    `has_leader` says whether a leader is there to lift the gate of a pod that has no Move.
    """

    def __init__(
        self, store: Store, policy: Callable[[], Policy], has_leader: Callable[[], bool]
    ) -> None:
        self._store, self._policy, self._has_leader = store, policy, has_leader
        self._awaiting: dict[str, Move] = {}
        self._placements = PlacementCache(store)
        # False until the store has synced, and again when we are about to stop.
        self.active = False
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        if isinstance(old, Move) and self._awaiting.get(old.spec.owner.uid) is old:
            del self._awaiting[old.spec.owner.uid]
        if isinstance(new, Move) and new.phase in ("Steering", "Replacing"):
            self._awaiting[new.spec.owner.uid] = new

    def set_choices(self, choices: dict[str, list[Choice]]) -> None:
        """Replaces the precomputed choices of node for opted-in new pods."""
        self._placements.renew(choices)

    def awaits(self, namespace: str, move: str) -> bool:
        """Whether this replica would steer the replacement of the named Move."""
        return any(each.key == f"{namespace}/{move}" for each in self._awaiting.values())

    def for_pod(self, namespace: str, pod: Json, dry_run: bool) -> Hint | None:
        """Returns the hint for a pod that is being admitted, or None to leave it as it is."""
        metadata, spec = pod["metadata"], pod["spec"]
        keys = {**(metadata.get("annotations") or {}), **(metadata.get("labels") or {})}
        steered = well_known.GATE in keys or well_known.PREFERRED in keys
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
            steering, target = move.spec.steering, move.spec.target
            required = (target, move.spec.origin) if steering == "required" else ()
            return Hint([(target, 100)], required, steering == "nominated", move.metadata.name)
        policy = self._policy()
        if owner.get("kind") == "DaemonSet" or not opted_in(self._store.view(), policy, namespace):
            return None
        if not InScope(policy.scope).pod(frozenset((metadata.get("labels") or {}).items())):
            return None
        # A pod that waits at another's gate may wait for long, and must not hold a node meanwhile.
        gate = (
            policy.steering == "nominated"
            and self._has_leader()
            and not spec.get("schedulingGates")
        )
        choice = self._placements.choose(namespace, owner, spec, dry_run)
        return Hint(choice, gate=gate) if choice or gate else None
