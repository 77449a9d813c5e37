"""Every right that the service uses. k8s/rbac.yaml grants these and no others."""

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.store.snapshot import SOURCES
from rescheduler.kube.installed import HISTORY, NAME, PLAN, PROFILES, SECRET
from rescheduler.kube.permissions import Right

_FORGOTTEN = "a restart loses what was learned from the metrics API"


def _each(verbs: str, kind: Kind, *where: str, without: str = "") -> dict[Right, str]:
    return {Right(verb, kind, *where): without for verb in verbs.split()}


def needed_to_move(namespace: str) -> list[Right]:
    """Lists the rights that a start checks.

    With only some of them we could gate or detach a pod, and then not free it.
    """
    return [
        *(Right("watch", source.kind) for source in SOURCES if not source.without),
        *_each("get patch", kinds.POD),
        *_each("patch", kinds.POD, "status"),
        *_each("create", kinds.POD, "eviction"),
        *_each("get create delete", kinds.MOVE),
        *_each("patch", kinds.MOVE, "status"),
        *_each("get update", kinds.LEASE, "", namespace, NAME),
    ]


def every_right(namespace: str) -> dict[Right, str]:
    """Maps each right to what is lost without it, or to "" if the service cannot do its work."""
    rights: dict[Right, str] = {}
    for source in SOURCES:
        rights |= _each("list watch", source.kind, "", "", source.only, without=source.without)
    return (
        rights
        | dict.fromkeys(needed_to_move(namespace), "")
        | _each("get patch", kinds.TENANT, "status")
        | _each("get patch", kinds.WEBHOOK_REGISTRATION, "", "", NAME)
        | _each("get list watch", kinds.CONFIG_MAP, "", namespace, NAME)
        | _each("get update", kinds.CONFIG_MAP, "", namespace, PLAN)
        | _each(
            "get update", kinds.CONFIG_MAP, "", namespace, HISTORY, without="no history is kept"
        )
        | _each("get update", kinds.CONFIG_MAP, "", namespace, PROFILES, without=_FORGOTTEN)
        | _each("get update", kinds.SECRET, "", namespace, SECRET)
        | _each("create", kinds.POD, without="a replacement is not tried before an eviction")
        | _each("delete", kinds.POD, without="no pod can surge on OpenShift")
        | _each("create", kinds.LEASE, "", namespace, without="a missing Lease is not made")
        | _each("patch", kinds.NODE, without="a node that is annotated for a drain is not cordoned")
        | _each("create", kinds.EVENT, without="no Event is recorded")
        | _each("list", kinds.POD_METRICS, without="metrics-server gives no measured use")
    )
