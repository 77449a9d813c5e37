"""Each source against the real Prometheus, loaded with series in that exporter's own shape."""

import math
import os
from pathlib import Path

import pytest

from rescheduler.cluster.records.telemetry import End, Flow, Traffic
from rescheduler.config.telemetry import TrafficLabels, TrafficPolicy
from rescheduler.config.values import Duration
from rescheduler.errors import UserError
from rescheduler.sandbox.prometheus import Series
from rescheduler.telemetry.traffic import TrafficSource
from tests.kit.clusters_in_one_store import check_matchers
from tests.kit.exporters import (
    AUTO,
    GRAPH,
    LINKS,
    agent,
    beyla,
    caretta,
    counter,
    exported,
    graph,
    istio,
    labelled,
    linkerd,
    netobserv,
    obi,
    read,
    retina,
    talk,
)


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
        (retina, "retina", {"pod"}),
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


async def test_matchers_pick_one_cluster_in_every_query(server):
    await check_matchers(server)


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


async def test_a_waypoints_hop_starts_at_the_waypoint(server):
    def hop(destination, **seen):
        ends = {"source_workload": "web", "destination_workload": destination}
        spaces = {"source_workload_namespace": "front", "destination_workload_namespace": "shop"}
        return counter("istio_tcp_sent_bytes_total", 1e6, {}, ends, spaces, seen)

    await server.load(
        [
            hop("waypoint", reporter="source", namespace="istio-system", pod="ztunnel-1"),
            hop("api", reporter="waypoint", namespace="shop", pod="waypoint-1"),
            hop("api", reporter="destination", namespace="istio-system", pod="ztunnel-2"),
        ]
    )
    assert {flow[:2]: flow[2] for flow in (await read(server)).flows} == {
        (End("front", "web", "workload"), End("shop", "waypoint", "workload")): pytest.approx(
            1e6, rel=0.02
        ),
        (End("shop", "waypoint-1", "pod"), End("shop", "api", "workload")): pytest.approx(
            1e6, rel=0.02
        ),
    }


@pytest.mark.parametrize(
    ("exporter", "labels", "host"),
    [(istio, {"destination_service": "db.example.com"}, "db.example.com"), (caretta, {}, "db")],
)
async def test_only_the_listed_ends_outside_the_cluster_are_read(server, exporter, labels, host):
    await server.load(labelled(exported(exporter, LINKS[2:]), **labels))
    for external, count in ((host, 1), ("other.example.com", 0)):
        traffic = await read(server, TrafficPolicy(external={external: "a"}))
        assert [flow.destination for flow in traffic.flows].count(End("", host)) == count
        assert not traffic.warnings


@pytest.mark.parametrize(
    ("exporter", "zones"),
    [(beyla, ("src_zone", "dst_zone")), (netobserv, ("SrcK8S_Zone", "DstK8S_Zone"))],
)
async def test_series_with_zones_tell_the_share_that_crossed(server, exporter, zones):
    await server.load(exported(exporter))
    assert (await read(server)).cross_zone_share is None
    await server.reset()
    near, far = (dict(zip(zones, pair, strict=True)) for pair in ("aa", "ab"))
    series = labelled(exported(exporter, LINKS[:2]), **near)
    await server.load(series + labelled(exported(exporter, LINKS[2:]), **far))
    assert (await read(server)).cross_zone_share == pytest.approx(2 / 7, rel=0.02)
