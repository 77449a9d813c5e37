"""Every right that the service uses. k8s/rbac.yaml and k8s/rbac-moving.yaml grant just these."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.store.snapshot import SOURCES
from rescheduler.errors import UserError
from rescheduler.kube.installed import HISTORY, NAME, PLAN, PROFILES, SECRET
from rescheduler.kube.permissions import Right

# Returns those of some rights that an account lacks.
Lacking = Callable[[Iterable[Right]], Awaitable[list[Right]]]
# Each right with what is lost without it, or with "" if the service cannot do its work.
Rights = dict[Right, str]

_FORGOTTEN = "a restart loses what was learned from the metrics API"


def _each(verbs: str, kind: Kind, *where: str, without: str = "") -> Rights:
    return {Right(verb, kind, *where): without for verb in verbs.split()}


def to_observe(namespace: str) -> Rights:
    """Returns the rights of a read-only installation in this namespace."""
    rights: Rights = {}
    for source in SOURCES:
        rights |= _each("list watch", source.kind, "", "", source.only, without=source.without)
    return (
        rights
        | _each("get list watch", kinds.CONFIG_MAP, "", namespace, NAME)
        | _each("get", kinds.CONFIG_MAP, "", namespace, PLAN)
        | _each("get", kinds.CONFIG_MAP, "", namespace, PROFILES, without=_FORGOTTEN)
        | _each("get update", kinds.LEASE, "", namespace, NAME)
        | _each("create", kinds.LEASE, "", namespace, without="a missing Lease is not made")
        | _each("list", kinds.POD_METRICS, without="metrics-server gives no measured use")
    )


def to_change_pods(namespace: str) -> Rights:
    """Returns the rights over the pods of one namespace, or with "" of all."""
    return (
        _each("get patch", kinds.POD, "", namespace)
        | _each("patch", kinds.POD, "status", namespace)
        | _each("create", kinds.POD, "eviction", namespace)
        | _each("create", kinds.POD, "", namespace, without="no replacement is tried beforehand")
        | _each("delete", kinds.POD, "", namespace, without="no pod can surge on OpenShift")
    )


_OVER_MOVES = _each("get create delete", kinds.MOVE) | _each("patch", kinds.MOVE, "status")


def every_right(namespace: str, scope: Sequence[str] = ()) -> Rights:
    """Returns the rights of an installation that moves pods in `scope`, or in all namespaces."""
    return (
        to_observe(namespace)
        | {right: loss for each in scope or [""] for right, loss in to_change_pods(each).items()}
        | _OVER_MOVES
        | _each("get patch", kinds.TENANT, "status")
        | _each("get patch", kinds.WEBHOOK_REGISTRATION, "", "", NAME)
        | _each("update", kinds.CONFIG_MAP, "", namespace, PLAN)
        | _each(
            "get update", kinds.CONFIG_MAP, "", namespace, HISTORY, without="no history is kept"
        )
        | _each("update", kinds.CONFIG_MAP, "", namespace, PROFILES, without=_FORGOTTEN)
        | _each("get update", kinds.SECRET, "", namespace, SECRET)
        | _each("patch", kinds.NODE, without="a node that is annotated for a drain is not cordoned")
        | _each("create", kinds.EVENT, without="no Event is recorded")
    )


async def is_read_only(lacking: Lacking) -> bool:
    """Returns whether an account may not write a Move, without which no pod is touched."""
    return bool(await lacking([Right("create", kinds.MOVE)]))


async def check_at_start(lacking: Lacking, namespace: str, scope: Sequence[str]) -> bool:
    """Returns whether our account is read-only, or raises one error that names all that it lacks.

    With only some of the rights to move, we could gate or detach a pod and then not free it. A
    namespace of `scope` in which we have none is no bar: it may have been deleted since the
    installation, and the webhook is not called for it.
    """
    needed = [Right("watch", source.kind) for source in SOURCES if not source.without]
    needed += _each("get update", kinds.LEASE, "", namespace, NAME)
    read_only = await is_read_only(lacking)
    missing = await lacking([*needed, *([] if read_only else _OVER_MOVES)])
    for each in () if read_only else scope or [""]:
        essential = [right for right, loss in to_change_pods(each).items() if not loss]
        absent = await lacking(essential)
        missing += [] if scope and absent == essential else absent
    if missing:
        raise UserError(
            f"Our account lacks {', '.join(map(str, missing))}. The roles in k8s/ hold all that "
            "the rescheduler needs. The chart grants those over pods only in scope.namespaces."
        )
    return read_only
