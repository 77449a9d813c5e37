"""Traffic and measured use as each exporter would show them, with all of their duplicates."""

from collections import Counter
from dataclasses import replace

import pytest

from rescheduler.config import telemetry
from rescheduler.config.telemetry import TrafficPolicy
from rescheduler.sandbox import Series
from rescheduler.telemetry.traffic import TrafficSource

MIB = 2**20
AUTO = TrafficPolicy()
GRAPH = {("web", "api"): 5e6, ("api", "db"): 2e6}
# Client pod, its node, server pod, its node, bytes a second each way, and the pods' lifetime.
# Ten minutes ago web was moved beside api.
LINKS = [
    ("web-old", "a", "api-1", "b", 1e6, 4e6, {"end": -600}),
    ("web-new", "b", "api-1", "b", 1e6, 4e6, {"start": -600}),
    ("api-1", "b", "db-0", "c", 5e5, 1.5e6, {}),
]


def owner(pod):
    return pod.partition("-")[0]


def counter(name, rate, life, *labels, **more):
    merged = {key: value for each in (*labels, more) for key, value in each.items()}
    return Series(name, merged, rate=rate, **life)


def talk(source, destination, rate, life=None, name="rescheduler_traffic_bytes_total", **more):
    ends = {"source": source, "destination": destination}
    spaces = {"source_namespace": "shop", "destination_namespace": "shop"}
    return counter(name, rate, life or {}, ends, spaces, more)


def agent(client, here, server, _there, up, down, life):
    for job in ("annotations", "pod-monitor"):
        yield talk(owner(client), owner(server), up + down, life, instance=here, job=job)


def istio(client, _here, server, _there, up, down, life):
    ends = {
        "source_workload": owner(client),
        "source_workload_namespace": "shop",
        "destination_workload": owner(server),
        "destination_workload_namespace": "shop",
    }
    names = ("istio_request_bytes_sum", "istio_response_bytes_sum")
    if owner(server) == "db":
        names = ("istio_tcp_received_bytes_total", "istio_tcp_sent_bytes_total")
    for name, rate in zip(names, (up, down), strict=True):
        for reporter, pod in (("source", client), ("destination", server)):
            seen = {"reporter": reporter, "instance": pod, "connection": client}
            yield counter(name, rate * 0.9, life, ends, seen, response_flags="-")
            yield counter(name, rate * 0.1, life, ends, seen, response_flags="UC")
        outside = {"reporter": "source", "instance": client, "destination_workload": "unknown"}
        yield counter(name, 9e6, life, ends, outside)


def linkerd(client, _here, server, _there, up, down, life):
    out = {"namespace": "shop", "pod": client, "instance": client, "direction": "outbound"}
    into = {"namespace": "shop", "pod": server, "instance": server, "direction": "inbound"}
    far = {"dst_namespace": "shop", "dst_pod": server}
    for name, rate in (("tcp_write_bytes_total", up), ("tcp_read_bytes_total", down)):
        for peer in ("src", "dst"):
            yield counter(name, rate, life, out, far, peer=peer)
            yield counter(name, rate, life, into, peer=peer, client_id=client)
        yield counter(name, 9e6, life, out, peer="dst", target_addr="outside")


def beyla(client, here, server, there, up, down, life, name="beyla_network_flow_bytes_total"):
    def side(prefix, pod, kind="Deployment"):
        labels = {"namespace": "shop", "owner_name": owner(pod), "owner_type": kind}
        return {f"k8s_{prefix}_{key}": value for key, value in labels.items()}

    for node in {here, there}:
        # Two series told apart by `via` stand in for one that goes on across web's move.
        seen = {"instance": node, "via": client}
        yield counter(name, up, life, side("src", client), side("dst", server), seen)
        yield counter(name, down, life, side("src", server), side("dst", client), seen)
    seen = {"instance": here, "via": client}
    yield counter(name, up, life, side("src", client), side("dst", server, "Service"), seen)
    yield counter(name, 9e6, life, side("src", client), seen, k8s_dst_owner_name="outside")


def obi(*link):
    return beyla(*link, name="obi_network_flow_bytes_total")


def caretta(client, here, server, there, up, down, life):
    near = {"client_namespace": "shop", "client_name": owner(client), "client_kind": "Deployment"}
    for role, node, space, kind, rate in (
        ("1", here, "shop", "Service", up),
        ("2", there, "shop", "Deployment", down),
        ("1", here, "external", "external", 9e6),
        ("1", here, "node", "node", 9e6),
    ):
        far = {"server_namespace": space, "server_name": owner(server), "server_kind": kind}
        seen = {"role": role, "instance": node, "link_id": client}
        yield counter("caretta_links_observed", rate, life, near, far, seen)


def netobserv(client, here, server, there, up, down, life):
    def side(prefix, pod, kind="Deployment"):
        labels = {"Namespace": "shop", "OwnerName": owner(pod), "OwnerType": kind}
        return {f"{prefix}K8S_{key}": value for key, value in labels.items()}

    for way in ("ingress", "egress"):
        for source, destination, node, rate in (
            (side("Src", client), side("Dst", server), there, up),
            (side("Src", server), side("Dst", client), here, down),
            (side("Src", server, "Service"), side("Dst", client), here, down),
        ):
            name = f"netobserv_workload_{way}_bytes_total"
            yield counter(name, rate / 50, life, source, destination, instance=node, via=client)


def retina(client, here, server, there, up, down, life):
    """The database is called by its pod's address, and the other server through a Service."""
    far = server if owner(server) == "db" else "unknown"
    for node, direction, other in (there, "INGRESS", server), (here, "EGRESS", far):
        for source, destination, rate in (client, other, up), (other, client, down):
            ends = {"source_podname": source, "destination_podname": destination}
            spaces = {"source_namespace": "shop", "destination_namespace": "shop"}
            seen = {"instance": node, "direction": direction}
            yield counter("networkobservability_adv_forward_bytes", rate, life, ends, spaces, seen)


def cadvisor(pod, containers, spike=0, **life):
    """As two jobs scrape it. Each container runs `spike` cores and GiB higher for two minutes."""
    total = tuple(map(sum, zip(*containers.values(), strict=True)))
    for container, (cores, memory) in (containers | {"": total, "POD": (0.05, 50 * MIB)}).items():

        def seconds(t, cores=cores):
            return cores * (t + 3000) + spike * min(max(t + 500, 0), 120)

        def held(t, memory=memory):
            return memory + spike * 1024 * MIB * (-500 <= t < -380)

        for job in ("kubelet", "cadvisor"):
            labels = {"namespace": "shop", "pod": pod, "container": container, "job": job}
            yield Series("container_cpu_usage_seconds_total", labels, values=seconds, **life)
            yield Series("container_memory_working_set_bytes", labels, values=held, **life)


def exported(exporter, links=LINKS):
    return [series for link in links for series in exporter(*link)]


def labelled(series, **labels):
    return [replace(each, labels={**each.labels, **labels}) for each in series]


def graph(traffic):
    """By workload, with replies turned round where the source says that it counts packets."""
    rates = Counter()
    for source, destination, rate in traffic.flows:
        pair = owner(source.name), owner(destination.name)
        rates[pair if traffic.client_first or pair in GRAPH else pair[::-1]] += rate
    return pytest.approx(dict(rates), rel=0.02)


async def read(server, policy=AUTO, source=None, **settings):
    config = telemetry.Prometheus(**{"url": server.url} | settings)
    return await (source or TrafficSource(None)).read(config, policy)
