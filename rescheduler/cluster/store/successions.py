"""Successions: the workloads that are rolling out or scaling, and where their pods belong.

Kubernetes forgets a pod's node with the pod. So each replica notes a workload's nodes as it begins
to change, and its new pods inherit them.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from rescheduler.cluster.owners import OWNERS, heads_replica_sets, owner_kind, traits
from rescheduler.cluster.records.controllers import Controller, key_of
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.podspec import PodSpec
from rescheduler.cluster.store.tables import Store

# A pod that comes later than this after a change of its owners replaces one that was lost.
_FOLLOWS_WITHIN = 60.0
# A canary may pause for long. After this it begins anew from the pods that it has.
_LONGEST_PAUSE = 86400.0
# A workload that serves with less of its replicas is in trouble, and none of its pods may wait.
_HEALTHY = 0.75


class Succession(NamedTuple):
    """One workload in mid-change, as a value that later events leave alone."""

    # As in "shop/Deployment/web".
    workload: str
    replicas: int
    # How many of its pods belong on each node.
    layout: Mapping[str, int]
    # Its pods that are not on their way out, of all revisions.
    pods: tuple[Pod, ...]
    # The spec of the pods that the layout is from.
    spec: PodSpec

    @property
    def newest(self) -> Pod | None:
        """A pod of the revision that is growing. Times of creation are only whole seconds."""
        return max(
            self.pods, key=lambda pod: (pod.gated, pod.created, not pod.serving), default=None
        )


class Redirect(NamedTuple):
    """A change to a layout, and its gain. With no `origin` it adds a pod."""

    workload: str
    origin: str
    target: str
    gain: float = 0.0
    cross_zone_bytes_saved: float = 0.0


@dataclass
class _Record:
    changed_at: float
    layout: Counter[str] = field(default_factory=Counter)
    spec: PodSpec | None = None
    # By node, the redirect that no pod has followed yet.
    unclaimed: dict[str, Redirect] = field(default_factory=dict)


class Successions:
    """Follows the workloads that own their pods through ReplicaSets, by the store's events."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._view, self._clock = store, store.view(), clock
        # By workload, the names of its ReplicaSets.
        self._revisions: dict[str, tuple[str, ...]] = {}
        # In the order of their last change.
        self._records: dict[str, _Record] = {}
        # When each workload's count of replicas last changed.
        self.scaled_at: dict[str, float] = {}
        # False until the store has synced: its first list changes nothing.
        self.active = False
        store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        record = new or old
        if isinstance(record, Pod):
            if self._records and (workload := self.workload_of(record)) in self._records:
                self._settle(workload)
        elif isinstance(record, Controller):
            assert isinstance(old, Controller | None)
            if traits(record.kind).through_replica_sets:
                self._on_head(old, record, gone=new is None)
            elif traits(record.kind).revision:
                self._on_revision(old, record, gone=new is None)

    def _on_head(self, old: Controller | None, head: Controller, *, gone: bool) -> None:
        workload = key_of(head.namespace, head)
        if gone:
            self._records.pop(workload, None)
            self.scaled_at.pop(workload, None)
        elif old and old.generation != head.generation:
            if old.replicas != head.replicas:
                self.scaled_at[workload] = self._clock()
            self._begin(workload, old.replicas)
            if not self._serving(workload, old.replicas):
                self.leave_alone(workload)

    def _on_revision(self, old: Controller | None, revision: Controller, *, gone: bool) -> None:
        if not (revision.owner and heads_replica_sets(revision.owner)):
            return
        workload = key_of(revision.namespace, revision.owner)
        others = tuple(name for name in self._revisions.pop(workload, ()) if name != revision.name)
        if names := others if gone else (*others, revision.name):
            self._revisions[workload] = names
        if revision.replicas != (old.replicas if old else 0) and (head := self.head(workload)):
            self._begin(workload, head.replicas)

    def _begin(self, workload: str, replicas: int) -> None:
        """Notes a change to a workload that wanted so many replicas before it."""
        if not self.active:
            return
        now = self._clock()
        record = self._records.pop(workload, None)
        if record is None or not (record.layout or record.changed_at > now - _FOLLOWS_WITHIN):
            record = _Record(now)
            _lay_out(record, self._serving(workload, replicas))
        record.changed_at = now
        self._records[workload] = record
        self._settle(workload)
        for key, each in list(islice(self._records.items(), 2)):
            if each.changed_at < now - _LONGEST_PAUSE:
                del self._records[key]

    def _serving(self, workload: str, replicas: int) -> list[Pod]:
        """Lists a workload's pods that serve, or none if it is in trouble."""
        serving = [pod for pod in self.pods(workload) if pod.serving]
        return serving if len(serving) >= _HEALTHY * replicas else []

    def _settle(self, workload: str) -> None:
        """Takes the layout anew if the workload is at rest, or forgets it if that has lasted."""
        if (pods := self._at_rest(workload)) is None:
            return
        if self._is_recent(workload):
            _lay_out(self._records[workload], pods)
        else:
            del self._records[workload]

    def _at_rest(self, workload: str) -> list[Pod] | None:
        """Returns a workload's pods if they are all that it wants: of one revision, and serving."""
        head = self.head(workload)
        wanted = [each.replicas for each in self._replica_sets(workload) if each.replicas]
        if head is None or len(wanted) > 1 or sum(wanted) != head.replicas:
            return None
        pods = self.pods(workload)
        alike = len(pods) == head.replicas and len({pod.owner for pod in pods}) <= 1
        return pods if alike and all(pod.serving for pod in pods) else None

    def _is_recent(self, workload: str) -> bool:
        record = self._records.get(workload)
        return record is not None and record.changed_at > self._clock() - _FOLLOWS_WITHIN

    def _replica_sets(self, workload: str) -> list[Controller]:
        namespace = workload.partition("/")[0]
        names = self._revisions.get(workload, ())
        found = (self._view.replica_sets.get(f"{namespace}/{name}") for name in names)
        return [each for each in found if each]

    def pods(self, workload: str) -> list[Pod]:
        """Lists a workload's pods that are not on their way out."""
        owners = (key_of(each.namespace, each) for each in self._replica_sets(workload))
        return [pod for owner in owners for pod in self._store.pods_by_owner.of(owner) if pod.alive]

    def head(self, workload: str) -> Controller | None:
        """Returns the record of a workload, by its key."""
        namespace, kind, name = workload.split("/", 2)
        return self._view.owners(owner_kind(kind)).get(f"{namespace}/{name}")

    def workload_of(self, pod: Pod) -> str:
        """Returns the key of the workload above a pod's ReplicaSet, or ""."""
        return self.above(pod.namespace, pod.owner.kind, pod.owner.name) if pod.owner else ""

    def above(self, namespace: str, kind: str, name: str) -> str:
        """Returns the key of the workload above a ReplicaSet, or "".

        One that the store has yet to show is known by its name: its workload's, and a hash.
        """
        if not traits(kind).revision:
            return ""
        if known := self._view.replica_sets.get(f"{namespace}/{name}"):
            headed = known.owner and heads_replica_sets(known.owner)
            return key_of(namespace, known.owner) if known.owner and headed else ""
        kinds = (each.kind.name for each in OWNERS if each.through_replica_sets)
        keys = (f"{namespace}/{each}/{name.rpartition('-')[0]}" for each in kinds)
        return next(filter(self.head, keys), "")

    def expects(self, workload: str) -> bool:
        """Returns whether a workload's new pods are now those of a rollout or a scale-out."""
        return self._is_recent(workload) and bool(self._records[workload].layout)

    def is_changing(self, workload: str) -> bool:
        """Returns whether a workload has yet to come to rest after a change."""
        return workload in self._records and self._at_rest(workload) is None

    def changed_at(self, workload: str) -> float:
        """Returns when one of the `recent` workloads last changed."""
        return self._records[workload].changed_at

    def recent(self) -> list[str]:
        """Lists the workloads that have changed within the last minute."""
        return list(takewhile(self._is_recent, reversed(self._records)))[::-1]

    def of(self, workload: str) -> Succession | None:
        """Returns the succession of a workload that `expects` new pods."""
        record, head = self._records.get(workload), workload and self.head(workload)
        if not (record and record.spec and head and self.expects(workload)):
            return None
        pods = tuple(self.pods(workload))
        return Succession(workload, head.replicas, dict(record.layout), pods, record.spec)

    def redirect(self, change: Redirect) -> None:
        """Changes a layout, unless it no longer has the origin."""
        record = self._records.get(change.workload)
        if record is None or (change.origin and not record.layout[change.origin]):
            return
        if change.origin:
            record.layout -= Counter([change.origin])
        record.layout[change.target] += 1
        for earlier in filter(None, map(record.unclaimed.get, (change.origin, change.target))):
            del record.unclaimed[earlier.target]
            change = change._replace(
                gain=change.gain + earlier.gain,
                cross_zone_bytes_saved=change.cross_zone_bytes_saved
                + earlier.cross_zone_bytes_saved,
            )
        record.unclaimed[change.target] = change

    def claim(self, workload: str, node: str) -> Redirect | None:
        """Returns the redirect that a pod follows by going to a node, if it is the first to."""
        record = self._records.get(workload)
        return record.unclaimed.pop(node, None) if record else None

    def leave_alone(self, workload: str) -> None:
        """Expects no more of a workload's pods, until it has come to rest."""
        if record := self._records.get(workload):
            record.layout.clear()


def _lay_out(record: _Record, pods: list[Pod]) -> None:
    """Takes the layout from some pods. In mid-rollout, a new pod may stand beside its old one."""
    by_owner: dict[object, Counter[str]] = {}
    for pod in pods:
        by_owner.setdefault(pod.owner, Counter())[pod.node] += 1
    record.layout, record.unclaimed = Counter(), {}
    for each in by_owner.values():
        record.layout |= each
    record.spec = pods[0].spec if pods else None
