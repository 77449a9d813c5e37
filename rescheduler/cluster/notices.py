"""The notice that a node gets: how long whoever drains it will wait for a held eviction."""

import math
from collections.abc import Iterator

from rescheduler.cluster.node_states import DISRUPTED, SCALED_DOWN
from rescheduler.cluster.records.nodes import Node

# The seconds from the first eviction, by the taint that announces it. Infinity stands for a
# deadline that the node does not show, such as a NodePool's terminationGracePeriod.
_BY_TAINT = {
    # It gives the node back after --max-pod-eviction-time.
    SCALED_DOWN: 120.0,
    DISRUPTED: math.inf,
    "karpenter.sh/disruption": math.inf,
    "cloud.google.com/impending-node-termination": 30.0,
    "aws-node-termination-handler/spot-itn": 120.0,
    "aws-node-termination-handler/asg-lifecycle-termination": math.inf,
    "aws-node-termination-handler/scheduled-maintenance": math.inf,
}
# Nothing tells an interruption from another drain of a spot node, so each is taken for one.
_SPOT, _SPOT_ON_AWS = 30.0, 120.0
_AWS_LABELS = ("eks.amazonaws.com/", "karpenter.k8s.aws/", "k8s.io/cloud-provider-aws")


def notice(node: Node) -> float | None:
    """Returns the seconds that a drain of this node may take, or None if it is in no hurry."""
    return min(_notices(node), default=None)


def gets_room(node: Node) -> bool:
    """Returns whether its drainer buys a node for each of its pods that fits nowhere else.

    Karpenter does so within seconds, whether or not the pod has been evicted yet.
    """
    return any(taint.key == DISRUPTED for taint in node.taints)


def _notices(node: Node) -> Iterator[float]:
    yield from (_BY_TAINT[taint.key] for taint in node.taints if taint.key in _BY_TAINT)
    if node.spot:
        on_aws = any(key.startswith(_AWS_LABELS) for key, _ in node.labels)
        yield _SPOT_ON_AWS if on_aws else _SPOT
