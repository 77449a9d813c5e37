"""Which nodes an autoscaler would remove once they are empty, and what keeps it from the others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.records.namespaces import DisruptionBudget
from rescheduler.cluster.records.pods import Pod
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.filters.node_resources import CPU, MEMORY, NodeResources
from rescheduler.planner.filters.table import bits
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state import pod_classes
from rescheduler.planner.state.node_pools import NodePool, NodePools
from rescheduler.planner.state.pod_classes import PodClass


class Kept(NamedTuple):
    """Why a node is not removed even if it is empty, with the pod that says so, if one does."""

    code: str
    reason: str
    pod: str = ""


_UNSUITED = bits(lambda each: each.code in ("node-affinity", "taint", "volume"))
_NOT_CHOSEN = Kept("not-autoscaled", "no autoscaler would remove it, by nodes.autoscaled")


class Autoscalers:
    """What the autoscalers can do with each node, as masks [N].

    `pdbs` [C] has the budgets of each pod class, and `lasting` [C] the classes that are not
    short-lived. `fixed` [P] has the pods that stay where they are, if it is we who empty nodes.
    """

    def __init__(
        self,
        pools: NodePools,
        filters: NodeFilters,
        resources: NodeResources,
        pdbs: Sequence[tuple[DisruptionBudget, ...]],
        lasting: Array,
        fixed: Array | None,
        now: float,
    ) -> None:
        self.pools, self._filters, self._now = pools, filters, now
        self._index = index = filters.index
        pods, count = index.placements, len(index.nodes)
        # [P] bool each: the pods that must leave a node before it is empty, and those that count.
        self.occupying = index.column(pod_classes.occupies, bool)[pods["pod_class"]]
        self.lasting = (pods["node"] != NOWHERE) & lasting[pods["pod_class"]]
        # The nodes that have such a pod, and whose number an autoscaler decides.
        self.occupied = self._nodes_of(self.occupying)
        self.autoscaled = np.zeros(count, bool)
        # The nodes that go once they are empty, and those that their pods keep from going.
        self.removable, self.blocked = np.zeros(count, bool), np.zeros(count, bool)
        # The share of requests under which each is taken with its pods, and the share that it has.
        self.underused, self.shares = np.zeros(count), np.zeros(count)
        self._kept = dict(self._opt_outs()) if any(p.shrinks for p in pools.pools) else {}
        for pool in pools.pools:
            self.autoscaled[pool.rows], self.removable[pool.rows] = pool.autoscaled, pool.shrinks
            self.underused[pool.rows] = pool.underused
        if self.removable.any():
            self.removable[list(self._kept)] = False
            held = resources.demands[pods["holds"][self.lasting]][:, [CPU, MEMORY]]
            taken = [np.bincount(pods["node"][self.lasting], each, count) for each in held.T]
            self.shares = (taken / resources.capacity[[CPU, MEMORY]].clip(1)).max(axis=0)
            self.blocked = self._nodes_of(self._unevictable(pdbs)) | pools.stayed & self.occupied
            last = self.blocked if fixed is None else self._nodes_of(fixed & self.occupying)
            for pool in (each for each in pools.pools if each.least):
                self._keep_least_size(pool, last)

    def why_kept(self, n: int) -> Kept | None:
        """Returns why a node would stay if it were empty, or None if it would go."""
        if self.removable[n] or n in self._kept:
            return self._kept.get(n)
        pool = next((each for each in self.pools.pools if n in each.rows), None)
        return (
            Kept(_NOT_CHOSEN.code, f"its pool {pool.name} {pool.reason}") if pool else _NOT_CHOSEN
        )

    def _nodes_of(self, pods: Array) -> Array:
        nodes = self._index.placements["node"][pods]
        return np.bincount(nodes[nodes != NOWHERE], minlength=len(self._index.nodes)) > 0

    def _opt_outs(self) -> Iterator[tuple[int, Kept]]:
        nodes = self._index.nodes
        for pod, n in self._pinned_pods(occupying=False):
            if self.pools.karpenter[n] and _forbids_karpenter(pod, self._now):
                yield (
                    n,
                    Kept("node-kept", f"pod {pod.key} has {well_known.DO_NOT_DISRUPT}", pod.key),
                )
        for n in np.flatnonzero(nodes.labelled([well_known.RESERVED])).tolist():
            yield n, Kept("node-kept", "it is reserved, and so paid for whether it is used or not")
        for n, node in enumerate(nodes.records):
            if node.kept:
                yield n, Kept("node-kept", f"its annotation {node.kept} forbids removing it")

    def _pinned_pods(self, *, occupying: bool) -> Iterator[tuple[Pod, int]]:
        """Yields the pods of the classes that have a pin, each with its node."""
        index = self._index
        chosen = index.column(pod_classes.occupies, bool) == occupying
        for c in np.flatnonzero(chosen & index.column(_has_pin, bool)).tolist():
            for pod in index.classes[c].pods:
                if (n := index.nodes.row_of.get(pod.node)) is not None:
                    yield pod, n

    def _unevictable(self, pdbs: Sequence[tuple[DisruptionBudget, ...]]) -> Array:
        """Returns [P] bool: the pods that their autoscaler surely would not evict."""
        index, filters, pods = self._index, self._filters, self._index.placements
        # A pod that suits only one node, as by its selector or its volume, has nowhere to go.
        suited = (filters.infeasible & np.uint32(_UNSUITED) == 0).sum(axis=1)
        stays = np.append(suited <= 1, False)[filters.row_of]
        for c, budgets in enumerate(pdbs):
            stays[c] |= bool(budgets) and _allow_no_eviction(budgets, index.classes[c])
        bare = index.column(_is_bare, bool)[pods["pod_class"]]
        found = stays[pods["pod_class"]] | bare & ~self.pools.karpenter[pods["node"]]
        for pod, n in self._pinned_pods(occupying=True):
            karpenters = self.pools.karpenter[n] and _forbids_karpenter(pod, self._now)
            others = not self.pools.karpenter[n] and pod.pin.startswith(well_known.SAFE_TO_EVICT)
            found[index.row(pod.key)] |= karpenters or others
        return np.asarray(found & self.occupying & ~pods["terminating"])

    def _keep_least_size(self, pool: NodePool, last: Array) -> None:
        """Leaves only so many nodes removable as may go: the emptiest, but for those in `last`."""
        rows = pool.rows[~self._index.nodes.displacing[pool.rows]]
        free = rows[self.removable[rows]]
        free = free[np.lexsort((self.shares[free], self.occupied[free], last[free]))]
        for n in free[max(rows.size - pool.least, 0) :].tolist():
            self.removable[n] = False
            self._kept[n] = Kept("least-size", f"its pool {pool.name} {pool.reason}")


def _has_pin(pod_class: PodClass) -> bool:
    return any(pod.pin or pod.pinned_until for pod in pod_class.pods)


def _is_bare(pod_class: PodClass) -> bool:
    """The Cluster Autoscaler evicts no pod that nothing would make anew."""
    return not (pod_class.pods[0].owner or pod_class.pods[0].detached_from)


def _allow_no_eviction(budgets: Sequence[DisruptionBudget], pod_class: PodClass) -> bool:
    """Returns whether budgets refuse for good, and not only while a replica is being replaced."""
    if len(budgets) > 1 or budgets[0].zero:
        return True
    workload = pod_class.workload
    refuses = budgets[0].met and not budgets[0].allowed
    return refuses and sum(pod.serving for pod in workload.pods) >= workload.replicas


def _forbids_karpenter(pod: Pod, now: float) -> bool:
    return pod.alive and (pod.pin.startswith(well_known.DO_NOT_DISRUPT) or pod.pinned_until > now)
