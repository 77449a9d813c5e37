"""Tells whether the cluster's nodes are being replaced, as in an upgrade."""

import math

from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.store.snapshot import Snapshot

# Fewer nodes than this share come and go in a large cluster at any time.
_LEAST_SHARE = 0.01
# A node that has been cordoned for longer than this is set aside, not about to be replaced.
_LONGEST_CORDON = 6 * 3600.0
_CORDON = "node.kubernetes.io/unschedulable"


def nodes_replaced_until(snapshot: Snapshot, settling: float, now: float) -> float:
    """Returns until when nodes count as being replaced, which is not after `now` if they do not.

    The signs are the Moves of drains, and nodes that join while others are cordoned. Each counts
    for `settling` seconds, and an open Move until it ends.
    """
    signs: dict[str, float] = {}
    for move in snapshot.moves.values():
        origin = snapshot.nodes.get(move.spec.origin)
        # A tenant can create a Move that claims a drain, but cannot make it start.
        if move.urgent and (move.started or (origin and (origin.cordoned or origin.leaving))):
            until = math.inf if move.open else move.as_of(now).finished + settling
            signs[move.spec.origin] = max(until, signs.get(move.spec.origin, 0))
    nodes = snapshot.nodes.values()
    joined = max((node.created for node in nodes if not node.leaving), default=0)
    for node in nodes:
        if node.cordoned and node.created < joined and not _long_cordoned(node, now):
            signs[node.name] = max(joined + settling, signs.get(node.name, 0))
    latest = sorted(signs.values(), reverse=True)[int(_LEAST_SHARE * (len(nodes) - 1)) :]
    return latest[0] if latest else 0.0


def _long_cordoned(node: Node, now: float) -> bool:
    added = (since for taint, since in node.taints_added if taint.key == _CORDON)
    return next(added, now) < now - _LONGEST_CORDON
