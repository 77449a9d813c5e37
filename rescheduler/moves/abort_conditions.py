"""The changes in mid-move that take away the reason or the right to go on.

Each function returns the message for the Move's status, or "" if the move may go on.
"""

from collections.abc import Mapping

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.well_known import DO_NOT_DISRUPT
from rescheduler.config.scope import effective_mode


def of_workload(view: Snapshot, move: Move) -> str:
    """Reports that the Move's workload was deleted, began a rollout or was scaled down.

    A detached pod would outlive a scale-down and keep the old image through a rollout.
    """
    workload, title = view.workload(move), move.spec.workload
    # Of an owner that we do not know we see nothing, neither at the start nor now.
    if workload is None and not move.status.replicas:
        return ""
    if workload is None or workload.state == "deleting":
        return f"{title} was deleted"
    if workload.revision != move.status.revision:
        return f"{title} began a rollout"
    if workload.replicas < move.status.replicas:
        return f"{title} was scaled down"
    return ""


def of_node(nodes: Mapping[str, Node], name: str) -> str:
    """Reports that a node is gone, or is cordoned, not Ready or otherwise leaving."""
    node = nodes.get(name)
    return f"node {name} {node.leaving if node else 'is gone'}" if not node or node.leaving else ""


def of_opt_out(view: Snapshot, move: Move, pod: Pod | None, mode: str, now: float) -> str:
    """Reports a pin, the emergency stop, the mode observe, or that the Move is being deleted."""
    for holder in (pod, view.workload(move), view.namespaces.get(move.namespace)):
        if holder and holder.pin:
            return f"it was pinned by {holder.pin}"
    if pod and pod.pinned_until > now:
        return f"it was pinned by {DO_NOT_DISRUPT}"
    if move.metadata.deletion_timestamp:
        return "the Move was deleted"
    observed = effective_mode(view, mode, move.namespace) == "observe"
    return view.paused or ("the mode was set to observe" if observed else "")
