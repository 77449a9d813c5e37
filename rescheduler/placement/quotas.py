"""Whether the ResourceQuotas of its namespace would admit a pod's replacement."""

from collections import defaultdict
from collections.abc import Mapping

from rescheduler.cluster.namespaces import Quota
from rescheduler.cluster.podspec import PodSpec
from rescheduler.placement.census import Shape


def quota_use(spec: PodSpec) -> dict[str, int]:
    """What one more such pod adds to a ResourceQuota."""
    requests = spec.resources.requests()
    return (
        {"pods": 1, "count/pods": 1, **requests}
        | {f"requests.{name}": value for name, value in requests.items()}
        | {f"limits.{name}": value for name, value in spec.resources.limits().items()}
    )


class Quotas:
    def __init__(self, quotas: Mapping[str, Quota]) -> None:
        self._in: dict[str, list[Quota]] = defaultdict(list)
        for _, quota in sorted(quotas.items()):
            self._in[quota.namespace].append(quota)

    def covering(self, shape: Shape) -> list[Quota]:
        return [quota for quota in self._in[shape.namespace] if quota.covers(shape.spec)]

    def refusing(self, shape: Shape, *, beside: bool) -> str:
        """The quota that would refuse the replacement, beside the old pod or in its place."""
        for quota in self.covering(shape):
            used, new = dict(quota.used), quota_use(shape.spec)
            freed = {} if beside else quota_use(shape.running)
            for name, hard in quota.hard:
                # A quota on CPU or memory refuses a pod that does not state it.
                unstated = name.rpartition(".")[2] in ("cpu", "memory") and name not in new
                total = used.get(name, 0) + new.get(name, 0) - freed.get(name, 0)
                if unstated or (new.get(name) and total > hard):
                    return quota.name
        return ""
