"""The pools of nodes, and what we believe of each: who removes its nodes, and how many may go.

A belief rests on the config, on what an autoscaler says of itself, and on what has happened.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.records.node_pools import NodeGroup
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pool_history import PoolHistory
from rescheduler.cluster.records.selectors import Requirement
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.nodes import Nodes

Autoscaler = Literal["karpenter", "cluster-autoscaler", "unseen", "possible", "none"]
_UNSURE = ("possible", "none")

# The pool of the nodes that no label and no node group names.
UNNAMED = "workers"
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# The Cluster Autoscaler's default. Karpenter takes any node whose pods fit elsewhere.
_UNDERUSED = 0.5
# In the autoscaler's delays: how long we wait for a node to go, for how long we then first believe
# that none will, and how long we remember anything. At the default: 30 minutes, an hour and a week.
_PATIENCE, _FIRST_PAUSE, _MEMORY = 3, 6, 1008
# A pool's history names at most so many nodes.
_MOST_NAMED = 200


@dataclass
class NodePool:
    """Some nodes that are added and removed alike."""

    name: str
    rows: Array
    autoscaler: Autoscaler = "none"
    # Why we believe so, and how many nodes may go if not all. It reads on from the pool's name.
    reason: str = "has no autoscaler in sight"
    # Whether its nodes come and go, and whether an empty one would go.
    autoscaled: bool = False
    shrinks: bool = False
    # The fewest nodes that it may have, and the share of requests under which a node may be taken.
    least: int = 0
    underused: float = _UNDERUSED
    delay: float = 0.0
    # Whether it has only just grown or shrunk, so that nobody knows yet which nodes will stay.
    changing: bool = False

    def has(self, autoscaler: Autoscaler, reason: str) -> None:
        """Believes that an autoscaler adds and removes its nodes."""
        self.autoscaler, self.reason = autoscaler, reason
        self.autoscaled = self.shrinks = True


class NodePools:
    """The pools of a cluster's nodes. `until` is when time alone will change a belief."""

    def __init__(self, snapshot: Snapshot, nodes: Nodes, policy: Policy, now: float) -> None:
        self._snapshot, self._nodes, self._now = snapshot, nodes, now
        self.until = math.inf
        self.karpenter = nodes.having_any(well_known.KARPENTER_POOLS)
        self._setting = setting = policy.nodes.autoscaled
        self._chosen = ~nodes.having_any(_CONTROL_PLANE)
        self._names = nodes.columns.of(_labelled_pool).copy()
        self._least: dict[str, int] = {}
        self._sign = _sign_of_cluster_autoscaler(snapshot, nodes)
        self._ungrouped: set[str] = set()
        starting = any(status.starting for status in snapshot.autoscaler_status.values())
        self._unsized = starting and policy.objective == "pack"
        if labels := setting.labels():
            self._chosen = nodes.meeting(Requirement(k, "In", v) for k, v in labels.items())
        elif setting == "auto":
            self._chosen |= self.karpenter
        for status in snapshot.autoscaler_status.values():
            self._join_groups(status.node_groups)
        members = defaultdict(list)
        for n in np.flatnonzero(self._chosen).tolist():
            members[self._names[n]].append(n)
        self.pools = [NodePool(name, np.array(members[name])) for name in sorted(members)]
        for pool in self.pools:
            pool.delay = policy.nodes.removal_delay
            self._believe(pool)
        # Whoever packs with no autoscaler in sight has another way to remove an empty node.
        if policy.objective == "pack" and all(p.autoscaler in _UNSURE for p in self.pools):
            for pool in (each for each in self.pools if not each.shrinks):
                pool.shrinks = True
                pool.reason += ", so packing takes its empty nodes to be removed by other means"
        # [N] bool: the nodes that were spared in vain.
        self.stayed = np.zeros(len(nodes.names), bool)
        for pool in self.pools:
            self._heed_history(pool)

    def _join_groups(self, groups: Sequence[NodeGroup]) -> None:
        """Makes each node group a pool. The status does not list its nodes, so names must tell."""
        by_stem = {each.name.removesuffix("-grp"): each for each in groups}
        by_label: dict[str, NodeGroup | None] = {}
        rest = []
        for n in np.flatnonzero(self._chosen & ~self.karpenter & bool(groups)).tolist():
            name, labelled = self._nodes.names[n], self._names[n]
            if labelled not in by_label:
                by_label[labelled] = _only_group_named(labelled, groups)
            # As on GKE, as on AKS, and as on EKS.
            group = by_stem.get(name.rpartition("-")[0]) or by_stem.get(name[:-6])
            if group := group or by_label[labelled]:
                self._names[n], self._least[group.name] = group.name, group.health.min_size
            else:
                rest.append(n)
        others = [g for g in groups if g.name not in self._least and g.health.cloud_provider_target]
        if rest and others:
            # They hold the remaining nodes between them, and any beyond their sizes are nobody's.
            self._names[rest] = name = others[0].name if len(others) == 1 else UNNAMED
            sizes = [each.health for each in others]
            static = max(len(rest) - sum(each.cloud_provider_target for each in sizes), 0)
            self._least[name] = static + sum(each.min_size for each in sizes)
        else:
            self._ungrouped.update(self._names[rest])

    def _believe(self, pool: NodePool) -> None:
        if self._setting == "none":
            pool.reason = "has no autoscaler, by nodes.autoscaled"
        elif self.karpenter[pool.rows].all():
            self._believe_karpenter(pool)
        elif pool.name in self._least:
            pool.least = self._least[pool.name]
            least = f"with a least size of {pool.least:,}"
            pool.has("cluster-autoscaler", f"is in the Cluster Autoscaler's status, {least}")
        elif self._unsized:
            pool.least = pool.rows.size
            pool.has("cluster-autoscaler", "is not packed while its autoscaler starts")
        elif self._setting != "auto":
            pool.has("unseen", "has an autoscaler, by nodes.autoscaled")
        elif pool.name in self._ungrouped:
            pool.reason = "is in no node group of the Cluster Autoscaler's status"
        elif self._sign:
            pool.has("cluster-autoscaler", f"is taken to be the Cluster Autoscaler's, {self._sign}")
        elif self._snapshot.pool_history is not None:
            self._believe_what_happened(pool)

    def _believe_karpenter(self, pool: NodePool) -> None:
        pool.has("karpenter", "is a NodePool of Karpenter")
        if (known := self._snapshot.node_pools.get(pool.name)) is None:
            return
        pool.delay = max(pool.delay, known.delay)
        pool.underused = 1.0 if known.removes == "underused" else 0.0
        if known.removes == "empty":
            pool.reason += ", which removes only empty nodes"
        elif known.removes == "none":
            pool.autoscaled = pool.shrinks = False
            pool.reason += f", which removes no node since it has {known.kept_by}"

    def _believe_what_happened(self, pool: NodePool) -> None:
        """In a cloud there may be an autoscaler out of sight, as on GKE and AKS."""
        seen, memory = self._history(pool), _MEMORY * pool.delay
        in_cloud = any(self._nodes.records[n].in_cloud for n in pool.rows.tolist())
        if self._before(seen.went + memory) and (in_cloud or self._before(seen.came + memory)):
            pool.has("unseen", "is taken to have an autoscaler, since its nodes come and go")
        elif in_cloud:
            pool.has("possible", "is in a cloud, and may have an autoscaler out of sight")
            pool.autoscaled = self._before(
                max(seen.watched_since, seen.came) + _PATIENCE * pool.delay
            )

    def _heed_history(self, pool: NodePool) -> None:
        """A pool that has kept an empty node is held at that size. Later, one node is tried."""
        seen = self._history(pool)
        changed = max(seen.came, seen.went)
        pool.changing = pool.autoscaled and self._before(changed + _PATIENCE * pool.delay)
        if seen.stayed:
            self.stayed[[self._nodes.row_of[name] for name in seen.stayed]] = True
            pool.reason += f"; it has kept {len(seen.stayed):,} that we had spared"
        if not (pool.shrinks and seen.setbacks):
            return
        held = self._before(seen.floor_until)
        pool.least = max(pool.least, seen.floor - (not held))
        pool.reason += f"; at a size of {seen.floor:,}, an empty node did not go"
        if held:
            minutes = math.ceil((seen.floor_until - self._now) / 60)
            pool.reason += f", so that counts as its least size for {minutes:,} min more"

    def _before(self, moment: float) -> bool:
        if moment > self._now:
            self.until = min(self.until, moment)
        return moment > self._now

    def _history(self, pool: NodePool) -> PoolHistory:
        """Returns a pool's history up to now. One whose every node is new begins afresh."""
        created = [self._nodes.records[n].created for n in pool.rows.tolist()]
        seen, now = (self._snapshot.pool_history or {}).get(pool.name), self._now
        if seen is None or min(created) > seen.newest:
            return PoolHistory(now, len(created), max(created))
        came = sum(each > seen.newest for each in created)
        came = max(came, len(created) - seen.size)
        if came:
            seen = replace(seen, came=now, waiting_since=0.0)
        if len(created) < seen.size + came:
            seen = replace(seen, went=now, waiting_since=0.0)
        if len(created) < seen.floor:
            seen = replace(seen, floor=0, setbacks=0, floor_until=0.0)
        stayed = tuple(name for name in seen.stayed if name in self._nodes.row_of)
        return replace(seen, size=len(created), newest=max(seen.newest, *created), stayed=stayed)

    def histories(self, expected: Array, occupied: Array) -> Iterator[tuple[str, PoolHistory]]:
        """Yields each pool's history, given the nodes [N] that should now go and that have pods."""
        for pool in self.pools if self._setting != "none" else ():
            seen, rows = self._history(pool), pool.rows[expected[pool.rows]]
            since = (seen.waiting_since or self._now) if rows.size else 0.0
            if since and not self._before(since + _PATIENCE * pool.delay):
                seen, since = self._set_back(pool, seen, rows, occupied), 0.0
            yield pool.name, replace(seen, waiting_since=since)

    def _set_back(
        self, pool: NodePool, seen: PoolHistory, rows: Array, occupied: Array
    ) -> PoolHistory:
        """Only an empty node tells of its pool. Any other may have stayed for one of its pods."""
        if occupied[rows].all():
            names = (*seen.stayed, *(self._nodes.names[n] for n in rows.tolist()))
            return replace(seen, stayed=names[-_MOST_NAMED:])
        pause = min(_FIRST_PAUSE << min(seen.setbacks, 16), _MEMORY) * pool.delay
        until, setbacks = self._now + pause, seen.setbacks + 1
        return replace(seen, floor=seen.size, setbacks=setbacks, floor_until=until)


def _labelled_pool(node: Node) -> str:
    return next(filter(None, (label(node.labels, key) for key in well_known.NODE_POOLS)), UNNAMED)


def _only_group_named(pool: str, groups: Sequence[NodeGroup]) -> NodeGroup | None:
    """Returns the one node group that has a pool's name in its own, if there is just one."""
    word = re.compile(rf"(^|[-.]){re.escape(pool)}($|[-.])")
    found = [each for each in groups if word.search(each.name)]
    return found[0] if len(found) == 1 else None


def _sign_of_cluster_autoscaler(snapshot: Snapshot, nodes: Nodes) -> str:
    """Returns what shows that it runs, as in "by its taints", or ""."""
    deployments = (each for each in snapshot.deployments.values() if each.replicas)
    signs = {
        "status": snapshot.autoscaler_status,
        kinds.DEPLOYMENT.name: any(
            each.name.endswith("cluster-autoscaler") for each in deployments
        ),
        "Events": any(each.pod_uid for each in snapshot.scale_ups.values()),
        "taints": any(taint.key.endswith("ClusterAutoscaler") for taint in nodes.tainted),
    }
    return next((f"by its {name}" for name, found in signs.items() if found), "")
