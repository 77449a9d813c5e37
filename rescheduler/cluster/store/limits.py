"""The largest cluster that we take on: twice the largest that Kubernetes supports."""

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.errors import UserError

MOST = {kinds.NODE: 10_000, kinds.POD: 300_000}


def require_within_limit(kind: Kind, count: int) -> None:
    """Raises a UserError if `count` objects of this kind are more than we plan for."""
    if count > MOST.get(kind, count):
        raise UserError(
            f"The cluster has more than {MOST[kind]:,} {kind.plural}, which is the most that "
            "rescheduler plans for. Delete finished pods and unused nodes, or split the cluster."
        )
