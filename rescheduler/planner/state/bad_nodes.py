"""Finds the nodes on which pods do not start or do not last, and which tenants must avoid them.

Such a node looks idle, so it would draw most moves. What one tenant shows of a node counts for
that tenant, since its pods and Moves may be broken or forged. Closing it to all takes more.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rescheduler.cluster.records.moves import Move, timestamp
from rescheduler.cluster.records.tenants import claiming_tenants
from rescheduler.config.policy import Backoff
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state import pod_classes
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.tenancy import Tenancy
from rescheduler.planner.state.workloads import Workload

# A pod that has been on its node for this many seconds, and has not started, is stuck.
STUCK_AFTER = 300.0
# So many workloads that fail only there condemn a node, however many older pods still serve on it.
_CONCLUSIVE = 3
# A node that is closed to all stays so for at least this many times `budgets.backoff.first`.
_CLOSED_FOR = 6
_TRUSTED = "namespace:kube-system"

# What shows that a node is bad: its own pods, or the Moves that went there.
Evidence = Literal["pods", "moves"]


class BadNode(NamedTuple):
    """A node that is no target for one tenant, or for any."""

    node: str
    evidence: Evidence
    # The tenant's name, or None for all.
    tenant: str | None
    why: str

    def __str__(self) -> str:
        whom = f" of tenant {self.tenant}" if self.tenant else ""
        return f"no pod{whom} is moved to node {self.node}: {self.why}"


class _Witness(NamedTuple):
    """A workload whose pods fail on one node."""

    tenant: str
    # Whether a pod of the same revision serves on another.
    sound: bool


class BadNodes:
    """The nodes that are avoided now, and the time at which that may next change."""

    def __init__(
        self,
        index: ClusterIndex,
        tenancy: Tenancy,
        moves: Iterable[Move],
        backoff: Backoff,
        now: float,
    ) -> None:
        self._index, self._tenancy, self._now = index, tenancy, now
        self.until = math.inf
        found = (*self._by_pods(), *self._by_daemons(), *self._by_moves(moves, backoff))
        nodes = index.snapshot.nodes
        self.listed = [each for each in found if each.node in nodes and not nodes[each.node].closed]
        self._rows: dict[tuple[Evidence, str | None], list[int]] = defaultdict(list)
        for each in self.listed:
            self._rows[each.evidence, each.tenant].append(index.nodes.row_of[each.node])
        # Those that avoid more nodes than all do.
        self.tenants = {each.tenant for each in self.listed if each.tenant}

    def tenant_of(self, namespace: str) -> str:
        """Returns the name of a namespace's tenant, even if it has no pod of its own."""
        t = self._tenancy.of_namespace.get(namespace)
        return f"namespace:{namespace}" if t is None else self._tenancy.tenants[t].name

    def avoided(self, evidence: Evidence, tenant: str | None) -> Array:
        """Returns the rows of the nodes that a tenant avoids on this evidence."""
        rows = self._rows.get
        return np.array([*rows((evidence, None), ()), *rows((evidence, tenant), ())], int)

    def _before(self, moment: float) -> bool:
        """Returns whether a moment is still to come, and if so notes it in `until`."""
        if moment > self._now:
            self.until = min(self.until, moment)
        return moment > self._now

    def _by_pods(self) -> Iterator[BadNode]:
        troubled = [workload for workload in self._index.workloads if workload.unready]
        witnesses: dict[str, list[_Witness]] = defaultdict(list)
        for workload in troubled:
            for node, sound in self._testimony(workload).items():
                witnesses[node].append(_Witness(self.tenant_of(workload.namespace), sound))
        serving = self._serving(troubled) if witnesses else Counter()
        for node, every in sorted(witnesses.items()):
            by_tenant: dict[str, list[_Witness]] = defaultdict(list)
            for each in every:
                by_tenant[each.tenant].append(each)
            sure = [name for name, own in by_tenant.items() if _convincing(own, serving[node])]
            shared = len(by_tenant) > 1 and _convincing(every, serving[node])
            dead = not serving[node] and sum(each.sound for each in every) > 1
            for tenant in [None] if shared or dead or _TRUSTED in sure else sorted(sure):
                count = len(by_tenant[tenant] if tenant else every)
                whose = f"{count} workloads" if count > 1 else "a workload"
                yield BadNode(
                    node, "pods", tenant, f"the pods of {whose} crash or do not start on it"
                )

    def _by_daemons(self) -> Iterator[BadNode]:
        """Yields the nodes on which a DaemonSet's pod is not Ready, unless it fails everywhere.

        One that is no part of the cluster's machinery must also serve on most of its nodes.
        """
        for workload in self._index.workloads:
            if not workload.unready or not workload.traits.per_node:
                continue
            failing, serving = len(workload.unready), sum(pod.serving for pod in workload.pods)
            tenant, spec = self.tenant_of(workload.namespace), workload.unready[0].spec
            vital = tenant == _TRUSTED or spec.critical or spec.host_network
            if failing <= max(serving, 1) or (vital and serving):
                shared = vital or not self._is_claimed(workload.namespace)
                why = f"its pod of {workload.namespace}/{workload.title} is not Ready"
                for node in sorted({pod.node for pod in workload.unready}):
                    yield BadNode(node, "pods", None if shared else tenant, why)

    def _is_claimed(self, namespace: str) -> bool:
        tenants, labels = self._index.snapshot.tenants, self._index.namespace(namespace).labels
        return bool(claiming_tenants(tenants.values(), namespace, labels))

    def _testimony(self, workload: Workload) -> dict[str, bool]:
        """Returns the nodes that a workload speaks against, each with whether it is sound.

        A revision that fails on several nodes and serves on none is broken, and says nothing.
        """
        failing: dict[object, set[str]] = defaultdict(set)
        for pod in workload.unready:
            since = pod.starting_since
            if pod.failing or (since is not None and not self._before(since + STUCK_AFTER)):
                failing[pod.owner].add(pod.node)
        serving = [pod for pod in workload.pods if pod.serving] if failing else []
        good, sound = {pod.node for pod in serving}, {pod.owner for pod in serving}
        found: dict[str, bool] = {}
        for owner, nodes in failing.items():
            for node in nodes - good if owner in sound or len(nodes) == 1 else ():
                found[node] = found.get(node, False) or owner in sound
        return found

    def _serving(self, troubled: Sequence[Workload]) -> Counter[str]:
        """Counts each node's serving pods, but not daemons, which often need no pod network."""
        index, pods = self._index, self._index.placements
        occupies = index.column(pod_classes.occupies, bool)[pods["pod_class"]]
        homes = pods["home"][occupies & ~pods["terminating"] & (pods["home"] != NOWHERE)]
        counts = Counter(dict(zip(index.nodes.names, np.bincount(homes).tolist(), strict=False)))
        for workload in troubled:
            if all(index.classes[c].occupies for c in index.classes_of(workload)):
                counts.subtract(pod.node for pod in workload.unready)
        return +counts

    def _by_moves(self, moves: Iterable[Move], backoff: Backoff) -> Iterator[BadNode]:
        for node, failed in sorted(_failures(moves, self._now).items()):
            last = failed[-1].finished
            wait = min(backoff.first * 2.0 ** min(len(failed) - 1, 40), backoff.longest)
            # One tenant cannot keep a node closed to all with the help of another's old failure.
            recent = (move for move in failed if move.finished >= last - backoff.longest)
            tenants = {self.tenant_of(move.namespace) for move in recent}
            tenant = tenants.pop() if len(tenants) == 1 else None
            until = last + (wait if tenant else max(wait, _CLOSED_FOR * backoff.first))
            if self._before(until):
                what = f"{len(failed)} replacements" if len(failed) > 1 else "a replacement"
                why = f"{what} failed on it, so it is avoided until {timestamp(until)}"
                yield BadNode(node, "moves", tenant, why)


def _convincing(witnesses: Sequence[_Witness], serving: int) -> bool:
    """Returns whether these failures are the node's fault, given how many pods serve on it."""
    sound = sum(each.sound for each in witnesses)
    return sound >= _CONCLUSIVE or (len(witnesses) > serving and len(witnesses) + sound > 1)


def _failures(moves: Iterable[Move], now: float) -> dict[str, list[Move]]:
    """Returns the Moves that were put down to each node since its last success, oldest first."""
    moves = list(moves)
    blamed = {move.spec.target for move in moves if move.status.blame == "node"}
    there = {move.key: move.as_of(now) for move in moves if move.spec.target in blamed}
    failed: dict[str, list[Move]] = defaultdict(list)
    for move in sorted(there.values(), key=lambda move: (move.finished, move.key)):
        if move.phase == "Succeeded":
            failed.pop(move.spec.target, None)
        elif move.phase == "Failed" and move.status.blame == "node":
            failed[move.spec.target].append(move)
    return failed
