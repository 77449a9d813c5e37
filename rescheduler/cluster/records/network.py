"""Records of Services and NetworkPolicies."""

from collections.abc import Collection
from typing import Any, Literal

from rescheduler.cluster.decoding.wire import Metadata, Object, Record, Wire, label_set
from rescheduler.cluster.records.selectors import (
    EVERYTHING,
    NOTHING,
    LabelSelector,
    Requirement,
    Selector,
)

# How near an endpoint a client's data plane looks for first.
Routing = Literal["plain", "zone", "node"]

PREFER_CLOSE = "PreferClose"
# Annotations of a Service: the older one, which wins, and the present one.
TOPOLOGY_MODES = (
    "service.kubernetes.io/topology-aware-hints",
    "service.kubernetes.io/topology-mode",
)
# On a Service or a Namespace.
ISTIO_DISTRIBUTION = "networking.istio.io/traffic-distribution"
# On a Service: the labels of the nodes that its load balancer sends to, as in "pool=edge,public".
TARGET_NODE_LABELS = "service.beta.kubernetes.io/aws-load-balancer-target-node-labels"
# On a node that is behind no load balancer.
_NOT_BALANCED = (
    "node.kubernetes.io/exclude-from-external-load-balancers",
    "alpha.service-controller.kubernetes.io/exclude-balancer",
)

_ROUTING: dict[str, Routing] = {
    "preferclose": "zone",
    "prefersamezone": "zone",
    "prefersamenode": "node",
}


def least_local(routings: Collection[Routing]) -> Routing:
    """Returns the routing that reaches farthest, which is "plain" if there is none."""
    if not routings or "plain" in routings:
        return "plain"
    return "zone" if "zone" in routings else "node"


def istio_routing(metadata: Metadata) -> Routing | None:
    """Returns what Istio's annotation on a Service or a Namespace asks for, if it has one."""
    value = metadata.annotation(ISTIO_DISTRIBUTION)
    return _ROUTING.get(value.lower(), "plain") if value else None


class Service(Record, frozen=True):
    """A Service: the pods that it selects, and how it asks to be routed."""

    namespace: str
    name: str
    selector: Selector
    # Its `trafficDistribution`, as it is spelled.
    distribution: str
    # With `internalTrafficPolicy: Local`, traffic is dropped on a node that has no endpoint.
    node_local: bool
    # Its clients choose an address themselves, without kube-proxy.
    headless: bool = False
    load_balancer: bool = False
    # Whether `topology-mode: Auto` leaves its hints to the EndpointSlice controller.
    topology_mode: bool = False
    istio_routing: Routing | None = None
    # With `externalTrafficPolicy: Local`, a node passes outside traffic only to its own pods. Those
    # must then be on the nodes behind its load balancer. With none, clients name the node.
    balanced_nodes: Selector | None = None
    addressed_by_node: bool = False

    @property
    def key(self) -> str:
        """The Service's "namespace/name"."""
        return f"{self.namespace}/{self.name}"

    @property
    def routing(self) -> Routing:
        """What its `trafficDistribution` asks for."""
        return _ROUTING.get(self.distribution.lower(), "plain")


class _ServiceSpec(Wire, frozen=True):
    selector: dict[str, str] | None = None
    traffic_distribution: str = ""
    internal_traffic_policy: str = ""
    external_traffic_policy: str = ""
    clusterIP: str = ""
    type: str = ""


class WireService(Object, frozen=True):
    """A Service as the API server sends it."""

    spec: _ServiceSpec = _ServiceSpec()

    def record(self) -> Service:
        """Builds the record. A Service with no selector selects no pod."""
        spec = self.spec
        mode = next(filter(None, map(self.metadata.annotation, TOPOLOGY_MODES)), "")
        local = spec.external_traffic_policy == "Local"
        balanced = spec.type == "LoadBalancer"
        return Service(
            self.metadata.namespace_or_default,
            self.metadata.name,
            Selector(label_set(spec.selector)) if spec.selector else NOTHING,
            spec.traffic_distribution,
            node_local=spec.internal_traffic_policy == "Local",
            headless=spec.clusterIP == "None",
            load_balancer=balanced,
            topology_mode=mode in ("Auto", "auto"),
            istio_routing=istio_routing(self.metadata),
            balanced_nodes=self._balanced_nodes() if local and balanced else None,
            addressed_by_node=local and not balanced,
        )

    def _balanced_nodes(self) -> Selector:
        tests = [Requirement(key, "DoesNotExist") for key in _NOT_BALANCED]
        for entry in self.metadata.annotation(TARGET_NODE_LABELS).split(","):
            key, _, value = (part.strip() for part in entry.partition("="))
            if key:
                tests.append(
                    Requirement(key, "In", (value,)) if value else Requirement(key, "Exists")
                )
        return EVERYTHING.narrowed(tests)


class Peer(Record, frozen=True):
    """The pods that one entry of a NetworkPolicy's rule admits."""

    # None is the policy's own namespace.
    namespaces: Selector | None
    pods: Selector


ANYONE = Peer(EVERYTHING, EVERYTHING)


class NetworkPolicy(Record, frozen=True):
    """A NetworkPolicy: the pods that it governs, and their allowed peers."""

    namespace: str
    name: str
    selector: Selector
    # Who is let in and out, on any port. None where the policy does not govern that direction.
    ingress: tuple[Peer, ...] | None
    egress: tuple[Peer, ...] | None

    def selectors(self) -> tuple[Selector, ...]:
        """Lists every pod selector in the policy: its own and those of its peers."""
        peers = (*(self.ingress or ()), *(self.egress or ()))
        return (self.selector, *(peer.pods for peer in peers))


class _Peer(Wire, frozen=True):
    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    ip_block: dict[str, Any] | None = None


class _Rule(Wire, frozen=True, rename={"sources": "from"}):
    sources: tuple[_Peer, ...] | None = None
    to: tuple[_Peer, ...] | None = None


class _PolicySpec(Wire, frozen=True):
    pod_selector: LabelSelector = LabelSelector()
    policy_types: tuple[str, ...] | None = None
    ingress: tuple[_Rule, ...] | None = None
    egress: tuple[_Rule, ...] | None = None


class WireNetworkPolicy(Object, frozen=True):
    """A NetworkPolicy as the API server sends it."""

    spec: _PolicySpec = _PolicySpec()

    def record(self) -> NetworkPolicy:
        """Builds the record, defaulting `policyTypes` as the API server does."""
        spec = self.spec
        types = spec.policy_types or ("Ingress", *(("Egress",) if spec.egress else ()))
        return NetworkPolicy(
            self.metadata.namespace_or_default,
            self.metadata.name,
            Selector.of(spec.pod_selector),
            _peers(spec.ingress) if "Ingress" in types else None,
            _peers(spec.egress) if "Egress" in types else None,
        )


def _peers(rules: tuple[_Rule, ...] | None) -> tuple[Peer, ...]:
    peers = []
    for rule in rules or ():
        named = rule.sources or rule.to
        if not named:
            return (ANYONE,)
        for peer in named:
            if peer.ip_block is None:
                namespaces = peer.namespace_selector
                peers.append(
                    Peer(
                        None if namespaces is None else Selector.of(namespaces),
                        Selector.of(peer.pod_selector or LabelSelector()),
                    )
                )
            elif peer.ip_block.get("cidr") in ("0.0.0.0/0", "::/0") and not peer.ip_block.get(
                "except"
            ):
                # Narrower blocks are meant for addresses outside the cluster.
                return (ANYONE,)
    return tuple(peers)
