"""Each source against the real Prometheus, loaded with series in that exporter's own shape."""

import asyncio
import contextlib
import datetime
import ipaddress
import math
import os
from collections import Counter
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescheduler.cluster.telemetry import End, Flow, Traffic
from rescheduler.config import telemetry
from rescheduler.config.telemetry import TrafficLabels, TrafficPolicy
from rescheduler.config.values import Duration
from rescheduler.errors import UserError
from rescheduler.sandbox.prometheus import Prometheus, Series
from rescheduler.traffic.source import TrafficSource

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


def exported(exporter):
    return [series for link in LINKS for series in exporter(*link)]


def graph(traffic):
    """By workload, with replies turned round where the source says that it counts packets."""
    rates = Counter()
    for source, destination, rate in traffic.flows:
        pair = owner(source.name), owner(destination.name)
        rates[pair if traffic.client_first or pair in GRAPH else pair[::-1]] += rate
    return pytest.approx(dict(rates), rel=0.02)


@pytest.fixture(scope="module")
async def running():
    async with Prometheus() as server:
        yield server


@pytest.fixture
async def server(running):
    await running.start()
    return running


async def read(server, policy=AUTO, source=None, **settings):
    config = telemetry.Prometheus(**{"url": server.url} | settings)
    return await (source or TrafficSource(None)).read(config, policy)


@pytest.mark.parametrize(
    ("exporter", "name", "kinds"),
    [
        (agent, "agent", {""}),
        (istio, "istio", {"workload"}),
        (linkerd, "linkerd", {"pod"}),
        (beyla, "beyla", {"workload"}),
        (obi, "beyla", {"workload"}),
        (caretta, "caretta", {"workload", "service"}),
        (netobserv, "netobserv", {"workload"}),
    ],
)
async def test_every_preset_yields_the_same_graph(server, exporter, name, kinds):
    await server.load(exported(exporter))
    for policy in (TrafficPolicy(source=name), AUTO):
        traffic = await read(server, policy)
        assert (traffic.state, traffic.source) == ("fresh", name)
        assert graph(traffic) == GRAPH
        assert {end.kind for flow in traffic.flows for end in flow[:2]} == kinds
        assert list(traffic.flows) == sorted(traffic.flows)
        assert ["1 packet in 50" in w for w in traffic.warnings] == [True] * (name == "netobserv")


async def test_netobserv_is_scaled_by_the_sampling_that_its_agent_reports(server):
    await server.load([*exported(netobserv), Series("netobserv_agent_sampling_rate", value=100)])
    traffic = await read(server)
    assert graph(traffic) == {pair: 2 * rate for pair, rate in GRAPH.items()}
    assert not traffic.warnings


@pytest.mark.parametrize("label", ["node_name", "name"])
async def test_beyla_adds_up_replicas_that_it_can_tell_apart(server, label):
    ends = {"k8s_src_owner_name": "web", "k8s_dst_owner_name": "api"}
    spaces = {"k8s_src_namespace": "shop", "k8s_dst_namespace": "shop"}
    await server.load(
        counter("obi_network_flow_bytes_total", 1e6, {}, ends, spaces, where, instance=node)
        for here, there in ("ab", "cd", "ee")
        for where in [{f"k8s_src_{label}": f"web-{here}", f"k8s_dst_{label}": f"api-{there}"}]
        for node in {here, there}
    )
    assert graph(await read(server)) == {("web", "api"): 3e6}


async def test_auto_takes_one_source_and_stays_with_it(server):
    source = TrafficSource(None)
    await server.load(exported(istio) + exported(caretta))
    assert graph(await read(server, source=source)) == GRAPH
    await server.load([*exported(istio), talk("web", "api", 5e6, {"start": -60})])
    traffic = await read(server, source=source)
    assert (traffic.source, graph(traffic)) == ("istio", GRAPH)


async def test_a_custom_query_is_sent_as_written_and_bad_rows_are_counted(server):
    def row(name, value, **labels):
        return Series("mine", {"ns": "shop", "from": name, "to": "api"} | labels, value=value)

    odd = 'a&b="c" {0} %s +'
    bad = [row("nan", math.nan), row("inf", math.inf), row("minus", -1), row("lost", 1, to="")]
    await server.load([row("web", 3, note=odd), row("web", 4), row("idle", 0), *bad])
    policy = TrafficPolicy(
        query=f"max_over_time(mine{{note=~`\\Q{odd}\\E|`}}[$window]) # ours",
        labels=TrafficLabels("ns", "from", "ns", "to"),
    )
    traffic = await read(server, policy)
    assert (traffic.state, traffic.source) == ("fresh", "custom")
    assert traffic.flows == (Flow(End("shop", "web"), End("shop", "api"), 7),)
    unnamed, invalid = traffic.warnings
    assert "1 of 7" in unnamed and "lacks to" in unnamed
    assert "3 of 7" in invalid and "NaN" in invalid

    for query, cause in [
        ("mine", "traffic.labels"),
        ("rate(mine[$window]", "parse error"),
        ("mine[$window]", "instant vector"),
        ("1", "instant vector"),
    ]:
        traffic = await read(server, TrafficPolicy(query=query))
        assert traffic.state == "unknown"
        assert cause in traffic.warnings[0]


async def test_an_exporter_that_went_quiet_leaves_the_last_good_flows(server):
    source = TrafficSource(None)
    await server.load([])
    empty = await read(server, source=source)
    assert empty.state == "empty"
    assert "returned nothing" in empty.warnings[0]

    await server.load([talk("web", "api", 5e6)])
    good = await read(server, source=source)
    assert good.state == "fresh"

    await server.load([talk("web", "api", 5e6, {"end": -600})])
    late = await read(server, source=source)
    assert (late.state, late.flows) == ("stale", good.flows)
    assert "no sample in the last 300s" in late.warnings[0]
    # After our own restart there are no last good flows, and the old samples must not pass.
    for policy in (AUTO, TrafficPolicy(query="rate(rescheduler_traffic_bytes_total[$window])")):
        restarted = await read(server, policy)
        assert (restarted.state, graph(restarted)) == ("stale", {("web", "api"): 5e6 * 2 / 3})
    assert (await read(server, TrafficPolicy(stale_after=Duration(900)))).state == "fresh"

    await server.load([])
    for _ in range(2):
        gone = await read(server, source=source)
        assert (gone.state, gone.flows, gone.source) == ("stale", good.flows, "agent")
    assert (await read(server, TrafficPolicy(source="istio"), source)).state == "empty"


async def test_a_stopped_prometheus_is_stale_or_unknown_until_it_returns(server):
    source = TrafficSource(None)
    await server.load(exported(beyla))
    good = await read(server, source=source)
    await server.stop()
    stale = await read(server, source=source)
    assert (stale.state, stale.flows, stale.client_first) == ("stale", good.flows, False)
    assert "connection refused" in stale.warnings[0]
    assert (await read(server)).state == "unknown"
    await server.start()
    assert (await read(server, source=source)).state == "fresh"


async def test_off(server):
    assert await read(server, TrafficPolicy(source="none")) == Traffic("off")
    assert await read(server, url="") == Traffic("off")


async def test_an_answer_over_the_limit_is_refused(server, monkeypatch):
    await server.load(talk(f"web-{n}", "api", 1, {"start": -30}) for n in range(8000))
    assert len((await read(server)).flows) == 8000
    monkeypatch.setattr("rescheduler.traffic.prometheus.MAX_ANSWER_BYTES", 1 << 20)
    traffic = await read(server)
    assert traffic.state == "unknown"
    assert "limit of 1 MiB" in traffic.warnings[0]


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=prometheus")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "cert").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return {"cert_file": str(folder / "cert"), "key_file": str(folder / "key")}


async def test_a_private_ca_a_password_and_a_path_prefix(tmp_path):
    hashed = "$2b$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy"
    web_config = {"tls_server_config": self_signed(tmp_path), "basic_auth_users": {"ali": hashed}}
    (tmp_path / "password").write_text("open sesame\r\n")
    ca = {"ca_file": str(tmp_path / "cert")}
    right = ca | {"username": "ali", "password_file": str(tmp_path / "password")}
    async with Prometheus(prefix="prom", web_config=web_config, auth=("ali", "open sesame")) as tls:
        await tls.load(exported(agent))
        assert graph(await read(tls, **right)) == GRAPH
        assert graph(await read(tls, **right, url=tls.url + "/api/v1/")) == GRAPH
        inline = tls.url.replace("//", "//ali:open%20sesame@")
        assert graph(await read(tls, **ca, url=inline)) == GRAPH
        for wrong, cause in [
            (right | {"ca_file": ""}, "not trusted"),
            (right | {"ca_file": str(tmp_path / "password")}, "holds no certificate"),
            (right | {"password_file": str(tmp_path / "absent")}, "does not exist"),
            (right | {"url": tls.url.removesuffix("/prom")}, "path prefix"),
            (right | {"url": tls.url.replace("https", "http")}, "prometheus.url"),
            (ca | {"url": inline.replace("open", "shut")}, "401"),
            (ca | {"url": inline.removeprefix("https://")}, "not an address"),
            (ca | {"url": inline.replace("open%20", "1/")}, "not an address"),
        ]:
            traffic = await read(tls, **wrong)
            assert traffic.state == "unknown"
            assert cause in traffic.warnings[0]
            assert "sesame" not in traffic.warnings[0]


@contextlib.asynccontextmanager
async def gateway(server, intercept):
    """A reverse proxy. `intercept` may answer in Prometheus's place, or give fields to add."""

    async def handle(request):
        form = dict(await request.post())
        outcome = await intercept(request)
        if isinstance(outcome, web.Response):
            return outcome
        async with aiohttp.request("POST", server.url + request.path, data=form) as response:
            return web.json_response(await response.json() | outcome, status=response.status)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(application, handler_cancellation=True) as proxy:
        yield str(proxy.make_url(""))


async def test_a_rotated_token_and_a_tenant_header(server, tmp_path):
    async def check(request):
        sent = request.headers.get("Authorization"), request.headers.get("X-Scope-OrgID")
        if sent == (f"Bearer {valid}", "team"):
            return {}
        return web.json_response({"status": "error", "error": f"refused {sent}"}, status=401)

    await server.load(exported(agent))
    source, token, valid = TrafficSource(None), tmp_path / "token", "first-secret"
    token.write_text(valid + "\n")
    async with gateway(server, check) as url:
        login = {"url": url, "bearer_token_file": str(token), "headers": {"X-Scope-OrgID": "team"}}
        assert graph(await read(server, source=source, **login)) == GRAPH
        valid = "second-secret"
        refused = await read(server, source=source, **login)
        assert (refused.state, graph(refused)) == ("stale", GRAPH)
        assert "refused" in refused.warnings[0]
        assert "secret" not in refused.warnings[0]
        token.write_text(valid)
        assert (await read(server, source=source, **login)).state == "fresh"
        token.write_text("two-line\nsecret")
        [warning] = (await read(server, **login)).warnings
        assert "stray characters" in warning and "secret" not in warning


async def test_a_gateway_that_misbehaves(server):
    async def intercept(request):
        paths.add(request.path)
        if outcome == "hang":
            await asyncio.Event().wait()
        return outcome

    await server.load(exported(agent))
    source, paths, outcome = TrafficSource(None), set(), {}
    async with gateway(server, intercept) as url:
        outcome = {"warnings": ["PromQL info: metric might not be a counter"]}
        good = await read(server, source=source, url=url)
        assert (good.state, good.warnings) == ("fresh", ())
        for outcome, cause in [
            ({"warnings": ["store eu-1 is down"]}, "store eu-1 is down"),
            ({"isPartial": True}, "only in part"),
            (web.Response(status=307, headers={"Location": "/elsewhere"}), "redirect"),
            (web.Response(text="<html>Sign in</html>"), "other than a query result"),
            (web.Response(status=502, text="<html>"), "answered 502"),
            ("hang", "did not answer in 200ms"),
        ]:
            timeout = Duration(0.2 if outcome == "hang" else 30)
            traffic = await read(server, source=source, url=url, timeout=timeout)
            assert (traffic.state, traffic.flows) == ("stale", good.flows)
            assert cause in traffic.warnings[0]
    assert paths == {"/api/v1/query"}


async def test_a_file_wins_and_survives_a_bad_edit(server, tmp_path):
    def table(rate):
        return f"source,destination,bytes_per_second\nshop/web,shop/db,{rate}\n"

    await server.load(exported(agent))
    path = tmp_path / "flows.csv"
    source = TrafficSource(path)
    with pytest.raises(UserError, match="does not exist"):
        await read(server, source=source)
    for text, state, rate in [
        (table(1), "fresh", 1),
        (table(20), "fresh", 20),
        (table("many"), "stale", 20),
        ("", "stale", 20),
        (None, "stale", 20),
        (table(300), "fresh", 300),
    ]:
        path.unlink() if text is None else path.write_text(text)
        for _ in range(2):
            traffic = await read(server, source=source)
            assert (traffic.state, graph(traffic)) == (state, {("web", "db"): rate})
            assert bool(traffic.warnings) == (state == "stale")

    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as pipe:
        pipe.write(table(7))
        pipe.close()
        source = TrafficSource(Path(f"/dev/fd/{reading}"))
        assert [(await read(server, source=source)).state for _ in range(2)] == ["fresh"] * 2
