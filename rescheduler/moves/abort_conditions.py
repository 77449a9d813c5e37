"""The changes in mid-move that take away the reason or the right to go on.

Each function returns the message for the Move's status, or "" if the move may go on.
"""

from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.planner import claiming_tenants


def of_workload(view: Snapshot, move: Move) -> str:
    """Reports that the Move's workload was deleted, began a rollout or was scaled down.

    A detached pod would outlive a scale-down and keep the old image through a rollout.
    """
    workload, title = view.workload(move), move.spec.workload
    if workload is None or workload.state == "deleting":
        return f"{title} was deleted"
    if workload.revision != move.status.revision:
        return f"{title} began a rollout"
    if workload.replicas < move.status.replicas:
        return f"{title} was scaled down"
    return ""


def of_node(view: Snapshot, name: str) -> str:
    """Reports that a node is gone, or is cordoned, not Ready or otherwise leaving."""
    node = view.nodes.get(name)
    return f"node {name} {node.leaving if node else 'is gone'}" if not node or node.leaving else ""


def of_opt_out(view: Snapshot, move: Move, pod: Pod, mode: str) -> str:
    """Reports that the pod, its workload or its namespace was pinned, or the mode is observe."""
    namespace = view.namespaces.get(move.namespace)
    for holder in (pod, view.workload(move), namespace):
        if holder and holder.pin:
            return f"it was pinned by {holder.pin}"
    tenants = (
        claiming_tenants(list(view.tenants.values()), namespace.name, namespace.labels)
        if namespace
        else []
    )
    if "observe" in (mode, *(tenant.spec.mode for tenant in tenants)):
        return "the mode was set to observe"
    return ""
