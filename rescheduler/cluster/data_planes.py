"""The table of data planes: what chooses an endpoint for a client, and what each goes by."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from rescheduler.cluster.decoding.wire import Labels
from rescheduler.cluster.records.network import PREFER_CLOSE, Routing, Service, least_local
from rescheduler.cluster.records.podspec import PodSpec

_AMBIENT, _NO_MESH = (("istio.io/dataplane-mode", mode) for mode in ("ambient", "none"))
_NGINX = frozenset(("app.kubernetes.io/name", n) for n in ("ingress-nginx", "rke2-ingress-nginx"))


class Client(NamedTuple):
    """What a pod shows of its data plane."""

    labels: Labels
    spec: PodSpec
    namespace_labels: Labels

    def runs(self, container: str) -> bool:
        """Returns whether it has a container or a sidecar of this name."""
        return any(each.name == container for each in self.spec.resources.containers)


class Destination(NamedTuple):
    """A Service, with all else that a data plane may read about it."""

    service: Service
    # How its EndpointSlices are hinted, or None if none is known to have a ready endpoint.
    hints: Routing | None
    # What Istio's annotation on its namespace asks for.
    namespace_routing: Routing

    @property
    def asks_for_locality(self) -> bool:
        """Whether anything is set that some data plane routes by. For most Services nothing is."""
        service = self.service
        hinted = self.hints in ("zone", "node") or self.namespace_routing != "plain"
        return bool(hinted or service.distribution or service.node_local or service.istio_routing)

    def patched(self) -> "Destination":
        """Returns it as it is with `trafficDistribution` by zone, and no `topology-mode`."""
        service = replace(self.service, distribution=PREFER_CLOSE, topology_mode=False)
        return self._replace(service=service, hints="zone")


def _hints(to: Destination) -> Routing:
    # `topology-mode` wins over the field, and only the slices show whether it withholds its hints.
    return to.hints or ("plain" if to.service.topology_mode else to.service.routing)


def _kube_proxy(to: Destination) -> Routing:
    return "node" if to.service.node_local else _hints(to)


def _istio(to: Destination) -> Routing:
    service = to.service
    if service.node_local:
        return "node"
    if service.routing != "plain":
        return service.routing
    return service.istio_routing or to.namespace_routing


def _linkerd(to: Destination) -> Routing:
    return "node" if to.service.node_local else least_local((_hints(to), "zone"))


def _nginx_by_zone(to: Destination) -> Routing:
    asks = to.service.topology_mode or to.service.distribution == PREFER_CLOSE
    return least_local((_hints(to), "zone")) if asks else "plain"


def _is_ambient(pod: Client) -> bool:
    enrolled = _AMBIENT in pod.labels or _AMBIENT in pod.namespace_labels
    return enrolled and _NO_MESH not in pod.labels and not pod.spec.host_network


class DataPlane(NamedTuple):
    """One way in which clients reach a Service's endpoints."""

    # As `traffic.dataPlanes` spells it.
    name: str
    routes: Callable[[Destination], Routing]
    # Whether a pod is seen to use it. With None, only the config can say so.
    carries: Callable[[Client], bool] | None = None
    # Whether it knows same-zone routing only by the older name, `PreferClose`.
    old_spelling: bool = False

    def routing(self, to: Destination) -> Routing:
        """Returns how near an endpoint it looks first. A headless Service's client chooses."""
        return "plain" if to.service.headless else self.routes(to)


# The first that carries a pod counts. ingress-nginx picks an endpoint before any mesh sees it.
DATA_PLANES = (
    DataPlane("ingress-nginx", lambda _: "plain", lambda pod: not _NGINX.isdisjoint(pod.labels)),
    DataPlane("ingress-nginx-topology-aware", _nginx_by_zone, old_spelling=True),
    DataPlane("istio", _istio, lambda pod: pod.runs("istio-proxy") or _is_ambient(pod)),
    DataPlane("linkerd", _linkerd, lambda pod: pod.runs("linkerd-proxy")),
    DataPlane("no-hints", lambda to: "node" if to.service.node_local else "plain"),
    DataPlane("kube-proxy", _kube_proxy, lambda _: True),
)
BY_NAME = {each.name: each for each in DATA_PLANES}


def data_plane_of(pod: Client) -> DataPlane:
    """Returns the data plane that a pod is seen to use."""
    return next(each for each in DATA_PLANES if each.carries and each.carries(pod))
