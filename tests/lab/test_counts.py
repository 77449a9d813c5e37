"""The shipped DaemonSet on real nodes, against what the programs say that they sent."""

import json

import aiohttp
import pytest

from rescheduler.cluster.kinds import SERVICE
from rescheduler.sandbox import until
from tests.lab.cluster import AGENT_PORT, PACE
from tests.lab.workloads import deployment, service

SPACE = "counts"
FILE_BYTES = 100_000
SERVE = f"head -c {FILE_BYTES} /dev/zero >/tmp/file; httpd -h /tmp; iperf3 -s"


@pytest.fixture(scope="module")
async def pods(lab):
    async with lab.namespace(SPACE):
        await lab.add(
            deployment(SPACE, "client", "sleep 3600", "n1"),
            *(deployment(SPACE, name, SERVE, on) for name, on in (("near", "n1"), ("far", "n2"))),
            *(service(SPACE, name, [80, 5201]) for name in ("near", "far")),
        )
        await lab.ready(SPACE, 3)
        yield {pod["metadata"]["labels"]["app"]: pod for pod in await lab.pods(SPACE)}


async def in_client(lab, script):
    return await lab.kubectl("exec", "-n", SPACE, "deploy/client", "--", "sh", "-c", script)


async def total(lab, query):
    return sum(float(row["value"][1]) for row in await lab.prometheus.query(query))


async def counted(lab, server):
    """By all agents together and in either direction, once they have caught up."""
    rounds = await total(lab, "max(rescheduler_agent_rounds_total)")
    done = {x["metric"]["instance"]: float(x["value"][1]) for x in await _rounds(lab)}

    async def caught_up():
        now = {x["metric"]["instance"]: float(x["value"][1]) for x in await _rounds(lab)}
        return len(now) == 3 and all(now[x] >= done.get(x, rounds) + 5 for x in now)

    await until(caught_up, 60 * PACE, "five more rounds")
    series = "rescheduler_traffic_bytes_total"
    assert not await total(lab, f'{series}{{source="{server}"}}')
    return await total(lab, f'{series}{{source="client", destination="{server}"}}')


async def _rounds(lab):
    return await lab.prometheus.query("rescheduler_agent_rounds_total")


async def address_of(lab, pods, server, way, family):
    if way == "pod":
        addresses = [each["ip"] for each in pods[server]["status"]["podIPs"]]
    else:
        addresses = (await lab.api.get(SERVICE.path(SPACE, server)))["spec"]["clusterIPs"]
    return addresses[family == "IPv6"]


def check(what, seen, sent):
    print(f"\n{what}: sent {sent:,}, counted {seen:,.0f} ({seen / sent - 1:+.2%})")
    assert seen == pytest.approx(sent, rel=0.03)


@pytest.mark.parametrize("family", ["IPv4", "IPv6"])
@pytest.mark.parametrize("way", ["pod", "service"])
@pytest.mark.parametrize("server", ["near", "far"])
async def test_counts_match_iperf(lab, pods, server, way, family):
    address = await address_of(lab, pods, server, way, family)
    before = await counted(lab, server)
    # Both ways at once, and for longer than a round.
    report = json.loads(await in_client(lab, f"iperf3 -c {address} --bidir -b 40M -t 5 --json"))
    sent = report["end"]["sum_sent"]["bytes"] + report["end"]["sum_sent_bidir_reverse"]["bytes"]
    check(f"{server} {way} {family}", await counted(lab, server) - before, sent)


@pytest.mark.parametrize("server", ["near", "far"])
async def test_a_thousand_short_connections(lab, pods, server):
    address = await address_of(lab, pods, server, "service", "IPv4")
    before = await counted(lab, server)
    fetch = f"for i in $(seq 1000); do wget -q -O - http://{address}/file; done | wc -c"
    sent = int(await in_client(lab, fetch))
    assert sent == 1000 * FILE_BYTES
    check(f"1,000 connections to {server}", await counted(lab, server) - before, sent)


async def test_a_healthy_node_reports_no_problem(lab, pods):
    await counted(lab, "near")
    assert await total(lab, "count(rescheduler_agent_problem)")
    assert not await lab.prometheus.query("max_over_time(rescheduler_agent_problem[1h]) > 0")


async def says(lab, words):
    url = f"http://{lab.nodes['n1'].site.addresses[0]}:{AGENT_PORT}/healthz"
    async with aiohttp.request("GET", url) as response:
        return words in await response.text()


async def test_it_says_when_traffic_bypasses_conntrack(lab, pods):
    node, send = lab.nodes["n1"].namespace, f"iperf3 -c {pods['near']['status']['podIP']} -n 20M"
    node.sysctl({"bridge.bridge-nf-call-iptables": 0})
    try:
        await in_client(lab, send)
        await until(lambda: says(lab, "never reach conntrack"), 60)
    finally:
        node.sysctl({"bridge.bridge-nf-call-iptables": 1})
    await in_client(lab, send)
    await until(lambda: says(lab, "ok\n"), 60)


async def test_it_says_when_accounting_is_off(lab, pods):
    node = lab.nodes["n1"].namespace
    node.sysctl({"netfilter.nf_conntrack_acct": 0})
    try:
        await until(lambda: says(lab, "accounting is off"), 60)
        await in_client(lab, f"wget -q -O /dev/null http://{pods['near']['status']['podIP']}/file")
    finally:
        node.sysctl({"netfilter.nf_conntrack_acct": 1})
    await until(lambda: says(lab, "never have byte counts"), 60)
    logs = await lab.kubectl(
        "logs", "-n", "kube-system", "-l", "app.kubernetes.io/name=rescheduler-agent", "--tail=-1"
    )
    assert "net.netfilter.nf_conntrack_acct=1" in logs
