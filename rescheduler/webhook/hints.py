"""Decides how to steer a pod that is being created. It is all in memory, so no request waits."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Json, Labels
from rescheduler.cluster.owners import owner_kind, traits
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.successions import Successions
from rescheduler.cluster.store.tables import Store
from rescheduler.config.policy import Policy
from rescheduler.config.scope import InScope, keeps_placement, opted_in
from rescheduler.webhook.placement_cache import Choice, PlacementCache
from rescheduler.webhook.steering import Hint

# As many gated pods as the leader can let through in a few seconds. Any more get no gate.
_MOST_AT_GATE = 150
# At its default rates a controller creates no more pods of one owner in a second. To keep up with a
# quicker one we would have to slow it, so its further successors get no gate.
_MOST_IN_A_SECOND = 50
# So many different seconds are counted at once, since the watch does not keep their order.
_SECONDS_COUNTED = 5
# No pod gets one while one has waited for so long: the leader or the API server is behind.
_BEHIND = 1.5
# Nor for a while after one has waited until any replica lets it go. The leader may be dead, and its
# Lease says so only later.
_GIVEN_UP, _WARY_FOR = 2.9, 20.0
# A pod that we have gated and that the store does not show within this time was never created.
_WATCH_LAG = 10.0
# An owner that is too quick, or whose steered pod found no node, is not steered for this long.
_LEFT_ALONE = 600.0


class Hints:
    """Chooses each new pod's hint: a Move's target, an old pod's node, or the best nodes.

    `has_leader` says whether a leader is there to lift the gate of a pod that has no Move.
    """

    def __init__(
        self,
        store: Store,
        placements: PlacementCache,
        successions: Successions,
        policy: Callable[[], Policy],
        has_leader: Callable[[], bool],
    ) -> None:
        self._store, self._policy, self._has_leader = store, policy, has_leader
        # By namespace and the owner's UID, so that no Move reaches into another namespace.
        self._awaiting: dict[tuple[str, str], Move] = {}
        self._unschedulable_at: dict[tuple[str, str], float] = {}
        self._placements, self._successions = placements, successions
        self._wary_until = -math.inf
        # Since when the store shows each pod at our gate, and when we gated those it has yet to.
        self._at_gate: dict[str, float] = {}
        self._just_gated: deque[float] = deque()
        # How many successors were created in each of the latest seconds, by their owner's UID.
        self._created: dict[float, Counter[str]] = {}
        self._karpenter_nodes = 0
        # False until the store has synced, and again when we are about to stop.
        self.active = False
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        if isinstance(old, Move) and self._awaiting.get(_awaited(old)) is old:
            del self._awaiting[_awaited(old)]
        if isinstance(new, Move) and new.phase in ("Steering", "Replacing"):
            self._awaiting[_awaited(new)] = new
        self._karpenter_nodes += _is_karpenters(new) - _is_karpenters(old)
        was, now = _gated(old), _gated(new)
        if was != now and time.monotonic() > self._at_gate.pop(was, math.inf) + _GIVEN_UP:
            if isinstance(new, Pod) and new.alive:
                self._wary_until = time.monotonic() + _WARY_FOR
            elif isinstance(old, Pod) and old.owner:
                # Its gate could not be lifted, which says nothing of other owners' pods.
                self._leave_alone(old.namespace, old.owner.uid)
        if now and was != now and self._may_have_gated(new):
            self._at_gate[now] = time.monotonic()
            if self._just_gated:
                self._just_gated.popleft()
        if isinstance(new, Pod) and new.unschedulable and new.hinted and new.owner:
            self._leave_alone(new.namespace, new.owner.uid)
        if self.active and old is None and isinstance(new, Pod):
            self._count_successor(new)

    def _count_successor(self, pod: Pod) -> None:
        """Leaves a new pod's owner alone if it is too quick.

        The count is of the store's pods, since each replica admits only a share of them.
        """
        expected = self._successions.expects(self._successions.workload_of(pod))
        if not (pod.owner and expected and self._policy().steering == "nominated"):
            return
        by_owner = self._created.setdefault(pod.created, Counter())
        by_owner[pod.owner.uid] += 1
        if by_owner[pod.owner.uid] > _MOST_IN_A_SECOND:
            self._leave_alone(pod.namespace, pod.owner.uid)
        if len(self._created) > _SECONDS_COUNTED:
            del self._created[next(iter(self._created))]

    def _may_have_gated(self, record: object) -> bool:
        """Elsewhere we may lack the right to lift a copied gate, and would seem behind for ever."""
        namespace, named = getattr(record, "namespace", ""), self._policy().scope.namespaces
        return namespace != "kube-system" and (not named or namespace in named)

    def _leave_alone(self, namespace: str, owner: str) -> None:
        now, since = time.monotonic(), self._unschedulable_at
        since.pop((namespace, owner), None)
        since[namespace, owner] = now
        while since[oldest := next(iter(since))] < now - _LEFT_ALONE:
            del since[oldest]

    def may_prefer(self) -> bool:
        """Whether a nominated pod also gets a preference for its node.

        Karpenter before 1.5 buys no node for a pod that has one, and a node does not show which
        release made it.
        """
        return not self._karpenter_nodes

    def awaits(self, namespace: str, move: str) -> bool:
        """Whether this replica would steer the replacement of the named Move."""
        return any(each.key == f"{namespace}/{move}" for each in self._awaiting.values())

    def for_pod(self, namespace: str, pod: Json, dry_run: bool) -> Hint | None:
        """Returns the hint for a pod that is being admitted, or None to leave it as it is."""
        metadata, spec = pod["metadata"], pod["spec"]
        steered = {"name": well_known.GATE} in (spec.get("schedulingGates") or ())
        policy = self._policy()
        foreign = not InScope(policy.scope).scheduler(spec.get("schedulerName") or "")
        if not self.active or steered or foreign or spec.get("nodeName"):
            return None
        owners = (
            owner for owner in metadata.get("ownerReferences") or () if owner.get("controller")
        )
        owner: Json = next(owners, {})
        kind = traits(owner.get("kind", ""))
        move = self._awaiting.get(key := (namespace, owner.get("uid", "")))
        # A StatefulSet's other pods have their own volumes, and replace nobody.
        if move and kind.stable_names and metadata.get("name") != move.spec.pod:
            move = None
        if move:
            steering, target = move.spec.steering, move.spec.target
            # A pod that is left Pending by our affinity has to be one that we can replace.
            known = owner_kind(owner.get("kind", ""), owner.get("apiVersion", ""))
            binds = steering == "required" and known is not None and known.remakes_pods
            required = (target, move.spec.origin) if binds else ()
            nominated = steering == "nominated"
            preferred = [(target, 100)] if self.may_prefer() or not nominated else []
            return Hint(preferred, required, nominated, move.metadata.name)
        if (
            kind.per_node
            or time.monotonic() < self._unschedulable_at.get(key, -math.inf) + _LEFT_ALONE
        ):
            return None
        labels = frozenset((metadata.get("labels") or {}).items())
        opted = opted_in(self._store.view(), policy, namespace) and InScope(policy.scope).pod(
            labels
        )
        workload = self._successions.above(namespace, owner.get("kind", ""), owner.get("name", ""))
        succeeds = self._successions.expects(workload) and self._is_kept(workload, pod, labels)
        if not (opted or succeeds):
            return None
        # A pod that waits at another's gate may wait for long, and must not hold a node meanwhile.
        gate = (
            policy.steering == "nominated"
            and self._has_leader()
            and not spec.get("schedulingGates")
            and (succeeds or self._pods_to_come(namespace, owner) <= _MOST_AT_GATE)
            and self._take_place_at_gate(dry_run)
        )
        choice: Choice = ()
        if opted and ((self.may_prefer() and not succeeds) or policy.steering != "nominated"):
            choice = self._placements.choose(namespace, owner, spec, dry_run)
        elif policy.steering != "nominated" and (succession := self._successions.of(workload)):
            choice = self._placements.inherit(succession, owner.get("uid", ""), dry_run)
        return Hint(choice, gate=gate) if choice or gate else None

    def _is_kept(self, workload: str, pod: Json, labels: Labels) -> bool:
        """Returns whether `keepPlacement` holds for a new pod of a workload."""
        head, metadata = self._successions.head(workload), pod["metadata"]
        pinned = well_known.pin(metadata.get("annotations") or {}, metadata.get("labels") or {})
        # The scheduler leaves such a pod a nomination that does not fit, and so no node is bought.
        if head is None or pinned or pod["spec"].get("preemptionPolicy") == "Never":
            return False
        return keeps_placement(self._store.view(), self._policy(), head, labels)

    def _pods_to_come(self, namespace: str, owner: Json) -> int:
        """Counts the pods that an owner has yet to make, as far as the store shows.

        A controller doubles its batches, until hundreds of requests are ahead of each of ours.
        """
        kind, name = owner.get("kind", ""), owner.get("name", "")
        found = self._store.view().owners(owner_kind(kind)).get(f"{namespace}/{name}")
        made = self._store.pods_by_owner.of(f"{namespace}/{kind}/{name}")
        return found.replicas - len(made) if found else 0

    def _take_place_at_gate(self, dry_run: bool) -> bool:
        """Counts one more gated pod, unless the leader has enough to do. Returns whether."""
        now = time.monotonic()
        while self._just_gated and self._just_gated[0] < now - _WATCH_LAG:
            self._just_gated.popleft()
        behind = next(iter(self._at_gate.values()), now) < now - _BEHIND or now < self._wary_until
        room = not behind and len(self._at_gate) + len(self._just_gated) < _MOST_AT_GATE
        if room and not dry_run:
            self._just_gated.append(now)
        return room


def _awaited(move: Move) -> tuple[str, str]:
    return move.namespace, move.spec.owner.uid


def _is_karpenters(record: object) -> bool:
    labels = record.labels if isinstance(record, Node) else ()
    return any(key in well_known.KARPENTER_POOLS for key, _ in labels)


def _gated(record: object) -> str:
    """Returns the UID of a pod that waits at our gate with no Move, or "" for any other record."""
    waits = isinstance(record, Pod) and record.gated and record.alive and not record.move
    return record.uid if isinstance(record, Pod) and waits else ""
