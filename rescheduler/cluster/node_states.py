"""The tables of what other programs say about a node, by its taints and conditions."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from rescheduler.cluster.decoding.wire import Condition

# The Cluster Autoscaler, or Karpenter, is draining the node.
SCALED_DOWN, DISRUPTED = "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"
# The node is about to go, with all its pods.
REMOVAL_TAINTS = (
    SCALED_DOWN,
    DISRUPTED,
    "karpenter.sh/disruption",
    "node.kubernetes.io/out-of-service",
    "node.kubernetes.io/unschedulable",
    "node.cloudprovider.kubernetes.io/shutdown",
    "aws-node-termination-handler/spot-itn",
    "aws-node-termination-handler/asg-lifecycle-termination",
    "aws-node-termination-handler/scheduled-maintenance",
    "aws-node-termination-handler/rebalance-recommendation",
    "cloud.google.com/impending-node-termination",
)
REMOVAL_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"
# A new node has one of these until its cloud, its autoscaler and its agents have set it up. An
# agent, as Cilium's, Istio's or a CSI driver's, sets its own again as it restarts. `*` is any text.
STARTUP_TAINTS = (
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "*/agent-not-ready",
    "cni.istio.io/not-ready",
    "readiness.k8s.io/*",
    "startup-taint.cluster-autoscaler.kubernetes.io/*",
)
# Whoever sets one of these also clears it, so it asks no running pod to leave.
PASSING_TAINTS = (
    *REMOVAL_TAINTS,
    REMOVAL_CANDIDATE,
    *STARTUP_TAINTS,
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "status-taint.cluster-autoscaler.kubernetes.io/*",
    "ignore-taint.cluster-autoscaler.kubernetes.io/*",
    "NodeWithImpairedVolumes",
    "weave.works/kured*",
    "kured.dev/*",
)

# The kubelet's own reports that it is short of something.
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
# Anyone can add a condition, and many that are true are harmless. These patterns hold the names
# that node-problem-detector and the clouds' own monitors give to problems, by their bad status.
_PROBLEMS = {
    "True": re.compile(
        r"Frequent|Corrupt|Read[Oo]nly|Deadlock|Shutdown|Problem|Unhealthy|Unavailable|Pressure"
        r"|NotReady|Error|Fail|Scheduled$"
    ),
    "False": re.compile(r"(?<=.)(?<!Not)(Ready|Healthy)$"),
}


def is_starting(taints: Iterable[str]) -> bool:
    """Returns whether one of these taints' keys says that a node is still being set up."""
    return any(fnmatchcase(key, pattern) for key in taints for pattern in STARTUP_TAINTS)


def problem(conditions: Iterable[Condition]) -> str:
    """Returns the first problem that a node's conditions report, as "KernelDeadlock", or ""."""
    for each in conditions:
        pattern = _PROBLEMS.get(each.status)
        if pattern and pattern.search(each.type):
            return each.type if each.status == "True" else f"{each.type}: {each.status}"
    return ""
