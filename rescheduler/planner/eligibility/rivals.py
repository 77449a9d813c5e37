"""Finds the other controllers that would adopt a detached pod, or take an evicted pod's quota."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.controllers import Controller
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.other_controllers import OtherController
from rescheduler.cluster.selectors import Selector
from rescheduler.cluster.wire import Labels
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass
from rescheduler.planner.state.workloads import Workload, key_of

# A selector nearly always has one of these, if the pods have any.
_NAME_LABELS = ("app", "app.kubernetes.io/name", "k8s-app", "name")
# Controllers and admission add these to pods, so no selector is written with them.
_ADDED_LABELS = (
    "controller-revision-hash",
    "pod-template-generation",
    well_known.ZONE,
    well_known.REGION,
)
# A pod with one of these has a controller whose selector no detached pod can match.
_OWN_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid", *well_known.HASH_LABELS)


class Adopter(NamedTuple):
    """A controller that adopts the pods that any of its selectors match."""

    title: str
    selectors: frozenset[Selector]
    # Whether we cannot see it, so that the selectors are guessed from its pods.
    guessed: bool = False


class Waiter(NamedTuple):
    """A controller that has fewer pods than it wants, or may have."""

    # As in "Job/backup is short of pods".
    problem: str
    # Whether the API server is known to refuse its pods.
    refused: bool = False


class Rivals:
    """The controllers of each namespace that could take what a move lets go of."""

    def __init__(self, index: ClusterIndex) -> None:
        self._index, snapshot = index, index.snapshot
        self._others: dict[Kind, Mapping[str, OtherController]] = {
            kinds.DAEMON_SET: snapshot.daemon_sets,
            kinds.JOB: snapshot.jobs,
            kinds.REPLICATION_CONTROLLER: snapshot.replication_controllers,
        }
        tables = {kind.name: table for kind, table in self._others.items()}
        # The workloads whose controller we cannot see.
        self._unseen = [
            each
            for each in index.workloads
            if each.controller is None and each.kind != "Pod" and each.pods
            if f"{each.namespace}/{each.name}" not in tables.get(each.kind, ())
        ]
        found: dict[str, set[Adopter]] = defaultdict(set)
        for each in self._controllers():
            if each.adopts is not None:
                title = f"{each.kind}/{each.name}"
                found[each.namespace].add(Adopter(title, frozenset({each.adopts})))
        for workload in self._unseen:
            if selectors := _possible_selectors(workload):
                found[workload.namespace].add(Adopter(workload.title, selectors, guessed=True))
        # By namespace.
        self._adopters = {namespace: frozenset(each) for namespace, each in found.items()}

    def fingerprint(self, namespace: str) -> int:
        """Returns a number that changes with a namespace's adopters, and is quick to compare."""
        return hash(self._adopters.get(namespace, 0))

    def _controllers(self) -> Iterator[Controller | OtherController]:
        """Yields the controllers that own pods directly."""
        snapshot = self._index.snapshot
        others = (table.values() for table in self._others.values())
        return chain(snapshot.replica_sets.values(), snapshot.stateful_sets.values(), *others)

    def adopter(self, namespace: str, labels: Labels) -> Adopter | None:
        """Returns a controller that would adopt a pod with these labels and no owner."""
        adopters = self._adopters.get(namespace, ())
        matching = (each for each in adopters if any(s.matches(labels) for s in each.selectors))
        return min(matching, key=lambda each: (each.guessed, each.title), default=None)

    def absent_kinds(self) -> list[Kind]:
        """Lists the kinds that own pods in the snapshot, although it has no object of theirs."""
        unseen = {each.kind for each in self._unseen if each.namespace != "kube-system"}
        return [kind for kind, table in self._others.items() if not table and kind.name in unseen]

    @cached_property
    def waiters(self) -> Mapping[str, Waiter]:
        """A controller that waits to create a pod, for each namespace with a quota that has one."""
        snapshot = self._index.snapshot
        limited = {quota.namespace for quota in snapshot.quotas.values()}
        found: dict[str, list[Waiter]] = defaultdict(list)
        content = set(
            self._index.column(_content, np.dtype((int, 2))).ravel().tolist() if limited else ()
        )
        for each in chain(self._controllers(), snapshot.deployments.values()) if limited else ():
            if (
                id(each) not in content
                and (each.replicas or each.refused)
                and each.namespace in limited
            ):
                title = f"{each.kind}/{each.name}"
                if each.refused:
                    found[each.namespace].append(Waiter(f"{title} cannot create a pod", True))
                elif self._pods_of(each) < each.replicas:
                    found[each.namespace].append(Waiter(f"{title} is short of pods"))
        names = {kind.name for kind in self._others}
        for workload in self._unseen:
            if workload.kind in names and workload.namespace in limited:
                problem = f"{workload.title}, which cannot be read, may be short of pods"
                found[workload.namespace].append(Waiter(problem))
        return {
            namespace: min(listed, key=lambda each: (not each.refused, each.problem))
            for namespace, listed in found.items()
        }

    def _pods_of(self, controller: Controller | OtherController) -> int:
        """Counts a controller's pods, with no look at each where they are all its workload's."""
        key = f"{controller.namespace}/{controller.kind}/{controller.name}"
        owner = controller.owner if isinstance(controller, Controller) else None
        workload = self._index.workload(key)
        if workload is None and owner:
            above = self._index.workload(key_of(controller.namespace, owner))
            workload = above if above and above.owner_keys == (key,) else None
        if workload:
            return len(workload.pods)
        return sum(pod.alive for pod in self._index.snapshot.pods_by_owner.get(key, ()))


def _possible_selectors(workload: Workload) -> frozenset[Selector]:
    """Guesses labels of which the selector of a controller that we cannot see has at least one."""
    common = dict(workload.pods[0].labels & workload.pods[-1].labels)
    if any(key in common for key in _OWN_LABELS):
        return frozenset()
    keys = [key for key in _NAME_LABELS if key in common] or common.keys() - _ADDED_LABELS
    return frozenset(Selector(frozenset({(key, common[key])})) for key in keys)


def _content(pod_class: PodClass) -> tuple[int, int]:
    """Returns the identities of a class's controllers if they have all their pods, or zeros."""
    workload = pod_class.workload
    both = workload.controller, pod_class.creator
    whole = all(each and not each.refused and each.replicas <= len(workload.pods) for each in both)
    return (id(both[0]), id(both[1])) if whole and len(workload.owner_keys) == 1 else (0, 0)
