"""Tells the autoscaler that is draining a node that a pod has its replacement already.

It seeks room for each pod that is still on the node. During a surge it would count the pod and its
replacement, and buy a node for the second.
"""

from rescheduler.cluster import well_known
from rescheduler.cluster.node_states import DISRUPTED, SCALED_DOWN
from rescheduler.cluster.notices import notice
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod

# Karpenter evicts no pod while it has the mark. So that lapses, in case we do not come back: after
# these seconds, or half of the node's notice.
_LONGEST = 300.0


def replaced_mark(node: Node, pod: Pod, now: float) -> tuple[str, str] | None:
    """Returns the annotation for a pod whose eviction is being held, or None if none is needed.

    On any other pod, the Cluster Autoscaler's would make the node look empty.
    """
    taints = {taint.key for taint in node.taints}
    if SCALED_DOWN in taints:
        return well_known.NOT_RECREATED, "true"
    if DISRUPTED in taints:
        lasts = min((notice(node) or 0) / 2, _LONGEST)
        return well_known.DO_NOT_DISRUPT, f"{max(now - pod.started, 0) + lasts:.0f}s"
    return None
