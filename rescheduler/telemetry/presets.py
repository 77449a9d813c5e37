"""The PromQL that asks for bytes between pods, in each exporter's own terms."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from rescheduler.cluster.records.telemetry import End, EndKind
from rescheduler.config.matchers import Matchers
from rescheduler.config.telemetry import TrafficLabels
from rescheduler.telemetry.prometheus import QueryError, mean_rate, span

_KINDS: dict[str, EndKind] = {"": "", "pod": "pod", "service": "service"}
# As $name or ${name}, with any comma that follows it.
_VARIABLE = re.compile(r"\$(\{)?(?P<name>window|seconds|matchers)(?(1)\}|\b)(?P<comma>\s*,)?")
# One target under two scrape jobs, or as seen by both halves of an HA pair.
_SCRAPES = ("job", "prometheus_replica")


class EndLabels(NamedTuple):
    """The labels that name one end. A pod's name, where a row has one, wins over its owner's."""

    namespace: str
    owner: str = ""
    owner_kind: str = ""
    pod: str = ""
    # What an owner is when no label says.
    kind: EndKind = ""

    def names(self) -> list[str]:
        """Lists the labels that are set, for a query to group by."""
        return [name for name in (self.namespace, self.owner, self.owner_kind, self.pod) if name]

    def read(self, labels: Mapping[str, str], external: Collection[str] = ()) -> End | None:
        """Returns the end that a row's labels name, or None if they name none.

        Only those in `external` need no namespace.
        """
        namespace = labels.get(self.namespace)
        if namespace and (pod := labels.get(self.pod)):
            return End(namespace, pod, "pod")
        if namespace and (owner := labels.get(self.owner)):
            kind = self.kind or _KINDS.get(labels.get(self.owner_kind, "").lower(), "workload")
            return End(namespace, owner, kind)
        host = labels.get(self.owner, "").lower()
        return End("", host) if host in external else None


class Sampling(NamedTuple):
    """The sampling of an exporter that counts one packet in N. `metric` tells N, if scraped."""

    metric: str
    default: int


@dataclass(frozen=True)
class Preset:
    """One exporter's traffic series, and how to count each byte in them once."""

    metrics: tuple[str, ...]
    matchers: str
    source: EndLabels
    destination: EndLabels
    client_first: bool = True
    # Series that differ in `copies` saw the same bytes, unless they differ in `parts` too.
    copies: tuple[str, ...] = _SCRAPES
    parts: tuple[str, ...] = ("instance",)
    sampling: Sampling | None = None
    # The matchers of a second hop, which a proxy reports under the name of the original client.
    relayed: str = ""
    # The labels that name the zones of the two ends, if the exporter can add them.
    zones: tuple[str, ...] = ()
    # The matchers of the rows that leave the cluster, and the label that names their destination.
    outside: tuple[str, str] | None = None

    def leaving(self) -> "Preset | None":
        """Returns the preset for the rows that leave the cluster, if they name their end."""
        if not self.outside:
            return None
        matchers, label = self.outside
        return replace(self, matchers=matchers, destination=EndLabels("", label), relayed="")

    def by_zone(self, window: float, cluster: Matchers) -> str:
        """Builds the query for the mean bytes per second by the labels in `zones`."""
        known = "".join(f', {label}!=""' for label in self.zones)
        zoned = replace(self, matchers=self.matchers + known)
        return zoned._summed(self.zones, window, cluster)

    def rates(self, window: float, cluster: Matchers) -> str:
        """Builds the query for the mean bytes per second of each pair of ends.

        The mean is over the whole window, so a pod and its replacement add up to their workload's.
        """
        return self._summed((), window, cluster)

    def _summed(self, by: tuple[str, ...], window: float, cluster: Matchers) -> str:
        # `a + b` would drop a pair that has only one of the two. `or` keeps both, once a label
        # tells them apart.
        def rate(matchers: str) -> str:
            rates = (mean_rate(cluster.selector(name, matchers), window) for name in self.metrics)
            return " or ".join(
                f'label_replace({each}, "metric", "{name}", "", "")'
                for name, each in zip(self.metrics, rates, strict=True)
            )

        series = rate(self.matchers)
        if self.relayed:
            # The hop starts at the proxy, which is the pod that was scraped.
            hop = _copied(rate(self.relayed), "pod", self.source.pod)
            series += f" or {_copied(hop, 'namespace', self.source.namespace)}"
        ends = [*self.source.names(), *self.destination.names(), *by]
        seen = _over("sum", [*ends, *self.parts, *self.copies], series)
        return _over("sum", by or ends, _over("max", [*ends, *self.parts], seen))

    def freshness(self, seconds: float, cluster: Matchers) -> str:
        """Builds a query that has a row if a sample is this recent, by the server's own clock."""
        return " or ".join(
            f"count(count_over_time({each}[{span(seconds)}]))" for each in self._selectors(cluster)
        )

    def _selectors(self, cluster: Matchers) -> list[str]:
        kinds = (self.matchers, self.relayed) if self.relayed else (self.matchers,)
        return [cluster.selector(metric, each) for each in kinds for metric in self.metrics]


class Custom:
    """The user's own traffic query, in place of a preset.

    It is sent as written. Their label names only look things up in its result.
    """

    client_first = True
    sampling = None

    def __init__(self, query: str, labels: TrafficLabels) -> None:
        self._query = query
        self.source = EndLabels(labels.source_namespace, labels.source)
        self.destination = EndLabels(labels.destination_namespace, labels.destination)

    def leaving(self) -> None:
        """Returns no second query, since the user's own can name the ends outside the cluster."""

    def rates(self, window: float, cluster: Matchers) -> str:
        """Returns the query with `$window`, `$seconds` and `$matchers` filled in.

        Raises QueryError if there are matchers, and the query has no place for them.
        """
        if cluster and not any(
            found["name"] == "matchers" for found in _VARIABLE.finditer(self._query)
        ):
            raise QueryError(
                "traffic.query does not use prometheus.matchers, so it would read every cluster: "
                "put $matchers in each of its selectors, as in my_bytes_total{$matchers}"
            )

        values = {"window": span(window), "seconds": f"{window:.3f}", "matchers": cluster}

        def value(found: re.Match[str]) -> str:
            # With no matchers, a comma after them would be a syntax error.
            text = values[found["name"]]
            return text and text + (found["comma"] or "")

        return _VARIABLE.sub(value, self._query)

    def freshness(self, seconds: float, cluster: Matchers) -> str:
        """Builds a query that has a row if the user's has one over this short a window."""
        # On lines of its own, since it may end in a comment.
        return f"count(\n{self.rates(seconds, cluster)}\n)"


def _over(operator: str, labels: Iterable[str], series: str) -> str:
    return f"{operator} by ({', '.join(labels)}) ({series})"


def _copied(series: str, label: str, to: str) -> str:
    return f'label_replace({series}, "{to}", "$1", "{label}", "(.+)")'


def _both(matchers: str, *sides: str) -> str:
    return ", ".join(matchers.replace("*", side) for side in sides)


# In the order that `auto` tries them.
PRESETS = {
    "agent": Preset(
        ("rescheduler_traffic_bytes_total",),
        "",
        EndLabels("source_namespace", "source"),
        EndLabels("destination_namespace", "destination"),
    ),
    # Both proxies report each request.
    "istio": Preset(
        (
            "istio_request_bytes_sum",
            "istio_response_bytes_sum",
            "istio_tcp_sent_bytes_total",
            "istio_tcp_received_bytes_total",
        ),
        'reporter="source", ' + _both('*_workload!~"unknown|"', "source", "destination"),
        EndLabels(
            "source_workload_namespace", "source_workload", pod="waypoint_pod", kind="workload"
        ),
        EndLabels("destination_workload_namespace", "destination_workload", kind="workload"),
        relayed='reporter="waypoint", pod!="", namespace!="", destination_workload!~"unknown|"',
        outside=(
            'reporter="source", source_workload!~"unknown|", destination_workload=~"unknown|"',
            "destination_service",
        ),
    ),
    # Each byte passes four sockets: two in each proxy.
    "linkerd": Preset(
        ("tcp_write_bytes_total", "tcp_read_bytes_total"),
        'direction="outbound", peer="dst", dst_pod!=""',
        EndLabels("namespace", pod="pod"),
        EndLabels("dst_namespace", pod="dst_pod"),
    ),
    # Two agents count a flow between nodes and one a local flow, so a sum would fake a gain from
    # every move. A row for a Service repeats the row for the pod behind it.
    "beyla": Preset(
        ("beyla_network_flow_bytes_total", "obi_network_flow_bytes_total"),
        _both(
            'k8s_*_namespace!="", k8s_*_owner_type!~"Service|Node", k8s_*_type!~"Service|Node"',
            "src",
            "dst",
        ),
        EndLabels("k8s_src_namespace", "k8s_src_owner_name", "k8s_src_owner_type", "k8s_src_name"),
        EndLabels("k8s_dst_namespace", "k8s_dst_owner_name", "k8s_dst_owner_type", "k8s_dst_name"),
        client_first=False,
        copies=(*_SCRAPES, "instance", "metric"),
        parts=("k8s_src_node_name", "k8s_dst_node_name"),
        zones=("src_zone", "dst_zone"),
    ),
    # Each role counts what its side sent, so the two add up. The client's side names the Service.
    "caretta": Preset(
        ("caretta_links_observed",),
        _both('*_kind!~"(?i)external|node"', "client", "server"),
        EndLabels("client_namespace", "client_name", "client_kind"),
        EndLabels("server_namespace", "server_name", "server_kind"),
        outside=('client_kind!~"(?i)external|node", server_kind=~"(?i)external"', "server_name"),
    ),
    # The egress series holds the same bytes again, as does a row for a Service.
    "netobserv": Preset(
        ("netobserv_workload_ingress_bytes_total",),
        _both('*K8S_Namespace!="", *K8S_OwnerType!~"Service|Node"', "Src", "Dst"),
        EndLabels("SrcK8S_Namespace", "SrcK8S_OwnerName", "SrcK8S_OwnerType"),
        EndLabels("DstK8S_Namespace", "DstK8S_OwnerName", "DstK8S_OwnerType"),
        client_first=False,
        sampling=Sampling("netobserv_agent_sampling_rate", 50),
        zones=("SrcK8S_Zone", "DstK8S_Zone"),
    ),
    # The agents at both ends count a packet, and the client's knows no pod behind a Service.
    "retina": Preset(
        ("networkobservability_adv_forward_bytes",),
        _both('*_podname!~"unknown|kubernetes-apiserver|"', "source", "destination"),
        EndLabels("source_namespace", pod="source_podname"),
        EndLabels("destination_namespace", pod="destination_podname"),
        client_first=False,
        copies=(*_SCRAPES, "instance", "direction"),
        parts=(),
    ),
}
