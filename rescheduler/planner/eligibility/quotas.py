"""Checks whether the ResourceQuotas of its namespace would admit a pod's replacement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rescheduler.cluster.records.namespaces import Quota
from rescheduler.cluster.records.resources import Size
from rescheduler.planner.state.pod_classes import PodClass

_NAMES = ("cpu", "memory")


def quota_use(size: Size) -> dict[str, int]:
    """Returns what one more pod of this size adds to a ResourceQuota."""
    return (
        {"pods": 1, "count/pods": 1, **dict(size.requests)}
        | {f"requests.{name}": value for name, value in size.requests}
        | {f"limits.{name}": value for name, value in size.limits}
    )


def _parts(name: str) -> tuple[bool, str]:
    """Splits the name of a quota's entry into whether it is on limits, and its resource."""
    return name.startswith("limits."), name.removeprefix("limits.").removeprefix("requests.")


def _amount(size: Size, limit: bool, resource: str) -> int | None:
    for name, value in size.limits if limit else size.requests:
        if name == resource:
            return value
    return 1 if resource in ("pods", "count/pods") else None


class Quotas:
    """The ResourceQuotas of each namespace, with the room that is left in them."""

    def __init__(self, quotas: Mapping[str, Quota]) -> None:
        # Each quota, with what is left of each of its entries.
        self._in: dict[str, list[tuple[Quota, list[tuple[bool, str, int]]]]] = defaultdict(list)
        for _, quota in sorted(quotas.items()):
            used = dict(quota.used)
            left = [(*_parts(name), hard - used.get(name, 0)) for name, hard in quota.hard]
            self._in[quota.namespace].append((quota, left))

    def names_in(self, namespace: str) -> list[tuple[str, object]]:
        """Returns the names of a namespace's quotas, each with its scopes."""
        return [(quota.name, quota.scopes) for quota, _ in self._in.get(namespace, ())]

    def covering(self, pod_class: PodClass) -> Sequence[Quota]:
        """Returns the quotas that a replacement of this class counts against."""
        return [
            quota
            for quota, _ in self._in.get(pod_class.namespace, ())
            if quota.covers(pod_class.spec)
        ]

    def refusing(self, pod_class: PodClass) -> tuple[str, str]:
        """Names the quotas that would refuse the replacement beside the old pod, and in its place.

        Either name is "" if no quota would.
        """
        beside = instead = ""
        for quota, entries in self._in.get(pod_class.namespace, ()):
            for limit, resource, left in entries if quota.covers(pod_class.spec) else ():
                new = _amount(pod_class.needs, limit, resource)
                # A quota on CPU or memory refuses a pod that does not state it.
                if (new is None and resource in _NAMES) or (new and new > left):
                    beside = beside or quota.name
                    freed = _amount(pod_class.running.resources.size(), limit, resource) or 0
                    if new is None or new - freed > left:
                        instead = instead or quota.name
        return beside, instead
