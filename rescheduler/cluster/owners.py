"""The table of the kinds of owner, and what each can do. Other code asks it, and names no kind.

A pod whose replacement we cannot foresee moves only if it opts in, and then by eviction.
"""

from typing import NamedTuple

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Owner
from rescheduler.cluster.kinds import Kind


class OwnerKind(NamedTuple):
    """A kind of owner, whose objects are in a table of the snapshot."""

    kind: Kind
    table: str
    # Whether any of its replicas can stand in for another.
    interchangeable: bool = False
    # Whether it owns its pods through ReplicaSets, named after a hash that they label them with.
    through_replica_sets: bool = False
    # Whether it is such a ReplicaSet, which may make one revision's pods for a workload above it.
    revision: bool = False
    # Whether its pods are numbered members, each replaced under its own name once it is gone.
    stable_names: bool = False
    # Whether it runs a pod on each node, which comes and goes with that node.
    per_node: bool = False
    # Whether its pods end by themselves, and are kept as the record of how they ended.
    runs_to_completion: bool = False
    # Whether its strategy can allow two copies of a pod, and why one that does not allow it cannot.
    surges: bool = False
    no_surge: str = "only a RollingUpdate Deployment with maxSurge above 0 allows two copies"
    # Whether the disruption controller counts its replicas once, when it controls a detached pod.
    counted_once: bool = True
    # Whether we can read the template of its pods.
    templated: bool = True

    @property
    def remakes_pods(self) -> bool:
        """Whether it replaces a pod itself, from a template that we can read."""
        return self.templated and (self.revision or self.stable_names)


_NAMED = "its replacement takes its name"
# Those whose pods' replacements we can foresee. Their objects are `Controller` records.
OWNERS = (
    OwnerKind(
        kinds.DEPLOYMENT,
        "deployments",
        interchangeable=True,
        through_replica_sets=True,
        surges=True,
    ),
    OwnerKind(kinds.REPLICA_SET, "replica_sets", interchangeable=True, revision=True),
    OwnerKind(kinds.STATEFUL_SET, "stateful_sets", stable_names=True, no_surge=_NAMED),
    OwnerKind(
        kinds.POSTGRES_CLUSTER,
        "postgres_clusters",
        stable_names=True,
        no_surge=_NAMED,
        templated=False,
    ),
    OwnerKind(
        kinds.ROLLOUT,
        "rollouts",
        interchangeable=True,
        through_replica_sets=True,
        surges=True,
        no_surge="its Rollout has a maxSurge of 0, or routes traffic by its pods' hash",
        counted_once=False,
    ),
)
# Those whose pods we only count. Their objects are `OtherController` records.
OTHER_OWNERS = (
    OwnerKind(kinds.DAEMON_SET, "daemon_sets", per_node=True),
    OwnerKind(kinds.JOB, "jobs", runs_to_completion=True),
    OwnerKind(kinds.REPLICATION_CONTROLLER, "replication_controllers"),
)
_UNKNOWN = OwnerKind(Kind("", "", ""), "")
# The kind that a static pod's mirror names as its owner.
OF_STATIC_PODS = kinds.NODE.name
# Flagger owns no pod. It owns the Deployment X-primary, and scales X up for an analysis.
_CANARY, _PRIMARY = ("flagger.app", "Canary"), "-primary"

_BY_GROUP = {(each.kind.group, each.kind.name): each for each in OWNERS}
_BY_NAME = {each.kind.name: each for each in OWNERS}
_TRAITS = {each.kind.name: each for each in (*OWNERS, *OTHER_OWNERS)}


def traits(kind: str) -> OwnerKind:
    """Returns what owners of this name can do, in any API group. An unknown kind can do nothing.

    Other groups' DaemonSets and StatefulSets, such as OpenKruise's, act like the stock ones.
    """
    return _TRAITS.get(kind, _UNKNOWN)


def owner_kind(kind: str, api_version: str = "") -> OwnerKind | None:
    """Returns a kind's line of OWNERS. With no API version, it goes by the name alone."""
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
