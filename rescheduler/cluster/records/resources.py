"""What a pod requests, counted as the scheduler counts it."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec.structs import replace

from rescheduler.cluster.decoding.quantity import Amounts, added, frozen, largest
from rescheduler.cluster.decoding.sharing import shared
from rescheduler.cluster.decoding.wire import Record

_RESIZABLE = ("cpu", "memory")


class Container(Record, frozen=True):
    """One container's requests and limits."""

    name: str
    role: Literal["app", "init", "sidecar"]
    requests: Amounts
    limits: Amounts


class Size(Record, frozen=True, cache_hash=True):
    """A whole pod's requests, limits and QoS class."""

    requests: Amounts
    limits: Amounts
    qos: str


class Resources(Record, frozen=True, cache_hash=True):
    """A pod's requests and limits: by container, at pod level, and as overhead."""

    # Init containers and sidecars come first, in the order in which they start.
    containers: tuple[Container, ...] = ()
    pod_requests: Amounts = ()
    pod_limits: Amounts = ()
    overhead: Amounts = ()

    def size(self) -> Size:
        """Returns the totals for the whole pod."""
        return shared(Size(frozen(self.requests()), frozen(self.limits()), self.qos()))

    def requests(self) -> dict[str, int]:
        """Returns the pod's effective requests, with init containers, sidecars and overhead."""
        return self._total(((c.role, c.requests) for c in self.containers), self.pod_requests)

    def limits(self) -> dict[str, int]:
        """Returns the pod's effective limits, totalled as its requests are."""
        return self._total(((c.role, c.limits) for c in self.containers), self.pod_limits)

    def _total(self, containers: Iterable[tuple[str, Amounts]], pod: Amounts) -> dict[str, int]:
        running: dict[str, int] = {}
        starting: dict[str, int] = {}
        for role, values in containers:
            if role == "init":
                starting = largest(starting, added(running, dict(values)))
            else:
                running = added(running, dict(values))
        return added(largest(running, starting) | dict(pod), dict(self.overhead))

    def qos(self) -> Literal["Guaranteed", "Burstable", "BestEffort"]:
        """Returns the pod's QoS class."""
        parts = [(c.requests, c.limits) for c in self.containers]
        if self.pod_requests or self.pod_limits:
            parts = [(self.pod_requests, self.pod_limits)]
        pairs = [
            (dict(requests).get(name, 0), dict(limits).get(name, 0))
            for requests, limits in parts
            for name in ("cpu", "memory")
        ]
        if not any(request or limit for request, limit in pairs):
            return "BestEffort"
        return (
            "Guaranteed" if all(0 < request == limit for request, limit in pairs) else "Burstable"
        )

    def defaulted(self, requests: Mapping[str, int], limits: Mapping[str, int]) -> "Resources":
        """Fills in what each container leaves out, as a LimitRange would."""
        containers = tuple(
            replace(
                each,
                requests=frozen({**requests, **dict(each.requests)}),
                limits=frozen({**limits, **dict(each.limits)}),
            )
            for each in self.containers
        )
        return replace(self, containers=containers)

    def resized_from(self, template: "Resources") -> str:
        """Names the first part whose CPU or memory is not what a template gives it, or is "".

        A container that the template lacks, such as an injected sidecar, does not count.
        """
        declared = {each.name: each for each in template.containers}
        for each in self.containers:
            other = declared.get(each.name, each)
            if _resizable(each.requests, each.limits) != _resizable(other.requests, other.limits):
                return f"its container {each.name}"
        # The API server fills in the pod's own requests that a template leaves out.
        stated = _resizable(template.pod_requests, template.pod_limits)
        return "" if stated <= _resizable(self.pod_requests, self.pod_limits) else "it"

    def with_containers(self, containers: Iterable[Container]) -> "Resources":
        """Returns it with these containers in place of those of the same names."""
        named = {each.name: each for each in containers}
        return replace(self, containers=tuple(named.get(c.name, c) for c in self.containers))

    def at_least(self, other: "Resources") -> "Resources":
        """Returns the larger of two, container by container, with those that only one has."""
        merged = {each.name: each for each in self.containers}
        for each in other.containers:
            mine = merged.get(each.name, each)
            merged[each.name] = replace(
                each,
                requests=_most(mine.requests, each.requests),
                limits=_most(mine.limits, each.limits),
            )
        return Resources(
            tuple(sorted(merged.values(), key=lambda each: each.role == "app")),
            _most(self.pod_requests, other.pod_requests),
            _most(self.pod_limits, other.pod_limits),
            _most(self.overhead, other.overhead),
        )


def _most(one: Amounts, other: Amounts) -> Amounts:
    return frozen(largest(dict(one), dict(other)))


def _resizable(*parts: Amounts) -> set[tuple[int, str, int]]:
    return {(i, *pair) for i, part in enumerate(parts) for pair in part if pair[0] in _RESIZABLE}
