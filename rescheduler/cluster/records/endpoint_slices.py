"""Records of EndpointSlices.

A slice changes with every pod. Its record holds only how it is hinted, so those events are dropped.
"""

import sys
from collections.abc import Iterable

from rescheduler.cluster.decoding.wire import Object, Record, Wire
from rescheduler.cluster.records.network import Routing, least_local

SERVICE_LABEL = "kubernetes.io/service-name"


class EndpointSlice(Record, frozen=True):
    """An EndpointSlice: its Service, and how near the hints of all its endpoints point."""

    namespace: str
    service: str
    # None while it has no ready endpoint.
    hints: Routing | None


class _Named(Wire, frozen=True):
    name: str = ""


class _Hints(Wire, frozen=True):
    for_zones: tuple[_Named, ...] | None = None
    for_nodes: tuple[_Named, ...] | None = None


class _Conditions(Wire, frozen=True):
    ready: bool | None = None


class _Endpoint(Wire, frozen=True):
    conditions: _Conditions = _Conditions()
    hints: _Hints = _Hints()

    def routing(self) -> Routing:
        return "node" if self.hints.for_nodes else "zone" if self.hints.for_zones else "plain"


class WireEndpointSlice(Object, frozen=True):
    """An EndpointSlice as the API server sends it."""

    endpoints: tuple[_Endpoint, ...] | None = None

    def record(self) -> EndpointSlice:
        """Builds the record. kube-proxy ignores all hints if one ready endpoint has none."""
        ready = {e.routing() for e in self.endpoints or () if e.conditions.ready is not False}
        return EndpointSlice(
            self.metadata.namespace_or_default,
            sys.intern((self.metadata.labels or {}).get(SERVICE_LABEL, "")),
            least_local(ready) if ready else None,
        )


def hints_by_service(slices: Iterable[EndpointSlice]) -> dict[tuple[str, str], Routing]:
    """Maps the namespace and name of each Service with a ready endpoint to how it is hinted."""
    found: dict[tuple[str, str], Routing] = {}
    for each in slices:
        if (
            each.hints
            and found.setdefault((each.namespace, each.service), each.hints) != each.hints
        ):
            key = each.namespace, each.service
            found[key] = least_local((found[key], each.hints))
    return found
