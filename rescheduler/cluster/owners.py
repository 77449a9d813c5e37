"""The table of the owners whose pods' replacements we can foresee, and what each can do.

A pod of any other owner moves only if it opts in, and then by eviction.
"""

from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.wire import Owner


class OwnerKind(NamedTuple):
    """A kind of owner, whose objects are `Controller` records in a table of the snapshot."""

    kind: Kind
    table: str
    # Whether any of its replicas can stand in for another.
    interchangeable: bool
    # Whether it owns its pods through ReplicaSets, named after a hash that they label them with.
    through_replica_sets: bool = False
    # Why one that does not allow two copies of a pod does not.
    no_surge: str = "only a RollingUpdate Deployment with maxSurge above 0 allows two copies"
    # Whether the disruption controller counts its replicas once, when it controls a detached pod.
    counted_once: bool = True


OWNERS = (
    OwnerKind(kinds.DEPLOYMENT, "deployments", interchangeable=True, through_replica_sets=True),
    OwnerKind(kinds.REPLICA_SET, "replica_sets", interchangeable=True),
    OwnerKind(kinds.STATEFUL_SET, "stateful_sets", interchangeable=False),
    OwnerKind(
        kinds.ROLLOUT,
        "rollouts",
        interchangeable=True,
        through_replica_sets=True,
        no_surge="its Rollout has a maxSurge of 0, or routes traffic by its pods' hash",
        counted_once=False,
    ),
)
# Flagger owns no pod. It owns the Deployment X-primary, and scales X up for an analysis.
_CANARY, _PRIMARY = ("flagger.app", "Canary"), "-primary"

_BY_GROUP = {(each.kind.group, each.kind.name): each for each in OWNERS}
_BY_NAME = {each.kind.name: each for each in OWNERS}


def owner_kind(kind: str, api_version: str = "") -> OwnerKind | None:
    """Returns the table's line for a kind. With no API version, it goes by the name alone."""
    if not api_version:
        return _BY_NAME.get(kind)
    return _BY_GROUP.get((api_version.rpartition("/")[0], kind))


def heads_replica_sets(owner: Owner) -> bool:
    """Returns whether an owner is of a kind that has ReplicaSets make its pods."""
    known = owner_kind(owner.kind, owner.api_version)
    return known is not None and known.through_replica_sets


def canary_of(name: str, owner: Owner) -> str:
    """Returns the name of the canary of a Deployment that is Flagger's primary, or else ""."""
    flagged = (owner.api_version.rpartition("/")[0], owner.kind) == _CANARY
    return name.removesuffix(_PRIMARY) if flagged and name.endswith(_PRIMARY) else ""
