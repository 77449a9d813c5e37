"""Finds the other controllers that could take an evicted pod's room in a quota."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.owners import OTHER_OWNERS, OWNERS
from rescheduler.cluster.records.controllers import Controller, key_of
from rescheduler.cluster.records.other_controllers import OtherController
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import PodClass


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
            each.kind: getattr(snapshot, each.table) for each in OTHER_OWNERS
        }
        tables = {kind.name: table for kind, table in self._others.items()}
        # The workloads whose controller we cannot see.
        self._unseen = [
            each
            for each in index.workloads
            if each.controller is None and each.kind != "Pod" and each.pods
            if f"{each.namespace}/{each.name}" not in tables.get(each.kind, ())
        ]

    def _controllers(self) -> Iterator[Controller | OtherController]:
        """Yields the controllers that own pods directly."""
        snapshot = self._index.snapshot
        others = (table.values() for table in self._others.values())
        foreseen = (snapshot.owners(each).values() for each in OWNERS if each.remakes_pods)
        return chain(*foreseen, *others)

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


def _content(pod_class: PodClass) -> tuple[int, int]:
    """Returns the identities of a class's controllers if they have all their pods, or zeros."""
    workload = pod_class.workload
    both = workload.controller, pod_class.creator
    whole = all(each and not each.refused and each.replicas <= len(workload.pods) for each in both)
    return (id(both[0]), id(both[1])) if whole and len(workload.owner_keys) == 1 else (0, 0)
