"""Which nodes an autoscaler owns, and which of them it may remove."""

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.records.selectors import Requirement
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state import pod_classes
from rescheduler.planner.state.index import ClusterIndex

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class Autoscalers:
    """The nodes of Karpenter and of the Cluster Autoscaler, as masks [N]."""

    def __init__(self, index: ClusterIndex, policy: Policy, now: float) -> None:
        nodes, setting = index.nodes, policy.nodes.autoscaled
        self.karpenter = nodes.having_any(well_known.KARPENTER_POOLS)
        workers = ~nodes.having_any(_CONTROL_PLANE)
        self.owned: Array
        if labels := setting.labels():
            self.owned = nodes.meeting(Requirement(k, "In", v) for k, v in labels.items())
        elif setting == "auto":
            self.owned = self.karpenter | (workers & _cluster_autoscaler_runs(index))
        else:
            self.owned = workers & (setting == "all")
        # Whoever packs with no autoscaler in sight has another way to remove an empty node.
        by_hand = policy.objective == "pack" and not labels and not self.owned.any()
        opted_out = nodes.columns.named("kept", lambda node: bool(node.kept), bool).copy()
        occupies = index.column(pod_classes.occupies, bool)
        # [P] bool: the pods that must leave a node before it is empty.
        self.occupying = occupies[index.placements["pod_class"]]
        # By node: a pod that would go with its node, but that forbids Karpenter to remove it.
        self.pinning_daemons = {
            n: pod
            for c in np.flatnonzero(~occupies & self.karpenter.any()).tolist()
            for pod in index.classes[c].pods
            if _forbids_karpenter(pod, now)
            and (n := nodes.row_of.get(pod.node)) is not None
            and self.karpenter[n]
        }
        opted_out[list(self.pinning_daemons)] = True
        self._index, self._now = index, now
        # The nodes that go once they are empty.
        self.removable = (workers if by_hand else self.owned) & ~opted_out

    def blocked(self) -> Array:
        """Returns [N] bool: the nodes with a pod that their autoscaler surely refuses to evict."""
        index, blocked = self._index, np.zeros(self.owned.size, bool)
        classes = (each for each in index.classes if each.occupies)
        for pod in (pod for each in classes for pod in each.pods if pod.pin or pod.pinned_until):
            if (n := index.nodes.row_of.get(pod.node)) is None:
                continue
            if self.karpenter[n]:
                blocked[n] |= _forbids_karpenter(pod, self._now)
            else:
                blocked[n] |= pod.pin.startswith(well_known.SAFE_TO_EVICT)
        return blocked


def _forbids_karpenter(pod: Pod, now: float) -> bool:
    return pod.alive and (pod.pin.startswith(well_known.DO_NOT_DISRUPT) or pod.pinned_until > now)


def _cluster_autoscaler_runs(index: ClusterIndex) -> bool:
    """Returns whether its Deployment, its Events or its taints are to be seen."""
    snapshot = index.snapshot
    return (
        bool(snapshot.scale_ups)
        or any(taint.key.endswith("ClusterAutoscaler") for taint in index.nodes.tainted)
        or any(
            each.replicas and each.name.endswith("cluster-autoscaler")
            for each in snapshot.deployments.values()
        )
    )
