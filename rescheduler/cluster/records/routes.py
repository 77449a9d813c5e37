"""Records of the objects that put Services behind a load balancer."""

from collections.abc import Iterable

from rescheduler.cluster.decoding.wire import Object, Record, Wire


class Route(Record, frozen=True):
    """An Ingress, a Gateway API route or a TargetGroupBinding."""

    # The Services behind it, as "namespace/name".
    services: frozenset[str]


class _Reference(Wire, frozen=True):
    name: str = ""


class _Backend(Wire, frozen=True):
    service: _Reference = _Reference()


class _Path(Wire, frozen=True):
    backend: _Backend = _Backend()


class _Http(Wire, frozen=True):
    paths: tuple[_Path, ...] = ()


class _IngressRule(Wire, frozen=True):
    http: _Http = _Http()


class _IngressSpec(Wire, frozen=True):
    default_backend: _Backend = _Backend()
    rules: tuple[_IngressRule, ...] = ()


def _within(owner: Object, references: Iterable[_Reference]) -> Route:
    namespace = owner.metadata.namespace_or_default
    return Route(frozenset(f"{namespace}/{each.name}" for each in references if each.name))


class WireIngress(Object, frozen=True):
    """An Ingress as the API server sends it."""

    spec: _IngressSpec = _IngressSpec()

    def record(self) -> Route:
        """Builds the record."""
        routed = (path.backend for rule in self.spec.rules for path in rule.http.paths)
        return _within(self, (each.service for each in (self.spec.default_backend, *routed)))


class _BackendReference(Wire, frozen=True):
    kind: str = "Service"
    namespace: str = ""
    name: str = ""


class _GatewayRule(Wire, frozen=True):
    backend_refs: tuple[_BackendReference, ...] = ()


class _Parent(Wire, frozen=True):
    kind: str = "Gateway"


class _GatewayRouteSpec(Wire, frozen=True):
    parent_refs: tuple[_Parent, ...] = ()
    rules: tuple[_GatewayRule, ...] = ()


class WireGatewayRoute(Object, frozen=True):
    """An HTTPRoute or a GRPCRoute as the API server sends it."""

    spec: _GatewayRouteSpec = _GatewayRouteSpec()

    def record(self) -> Route:
        """Builds the record. A route whose only parents are Services is a mesh's, and has none."""
        parents = {each.kind for each in self.spec.parent_refs}
        rules = () if parents == {"Service"} else self.spec.rules
        own = self.metadata.namespace_or_default
        backends = (each for rule in rules for each in rule.backend_refs if each.kind == "Service")
        return Route(frozenset(f"{each.namespace or own}/{each.name}" for each in backends))


class _BindingSpec(Wire, frozen=True):
    service_ref: _Reference = _Reference()


class WireTargetGroupBinding(Object, frozen=True):
    """A TargetGroupBinding of the AWS Load Balancer Controller as the API server sends it."""

    spec: _BindingSpec = _BindingSpec()

    def record(self) -> Route:
        """Builds the record."""
        return _within(self, [self.spec.service_ref])
