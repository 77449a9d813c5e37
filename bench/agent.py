"""The agent's CPU and memory with a full conntrack table, as root: `python -m bench.agent`.

The real command runs under its shipped rights in a network namespace that has only loopback, where
real UDP flows run between the addresses of the sandbox's pods. Each flow grows in each round.
"""

import argparse
import asyncio
import contextlib
import socket
import subprocess
import time
from collections import Counter

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from bench.floors import conclude, held
from bench.measured import children_cpu, mebibytes
from rescheduler.errors import UserError
from rescheduler.sandbox import Sandbox, until
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.objects import node, pod
from rescheduler.sandbox.programs import locate
from tests.kit.command import PROGRAM
from tests.lab.namespaces import Namespace, require

INTERVAL = 15
RESIDENTS, PEERS, PEERS_EACH = 100, 50, 10
PAYLOAD, HEADERS = bytes(100), 28
LISTEN = "127.0.0.1:9753"


async def scrape():
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", f"http://{LISTEN}/metrics") as response:
            sums = Counter()
            for family in text_string_to_metric_families(await response.text()):
                for sample in family.samples:
                    sums[sample.name.removeprefix("rescheduler_")] += sample.value
            return sums
    return Counter()


def baseline():
    """The CPU-seconds in which conntrack's own tool, written in C, prints the same table."""
    before = children_cpu()
    subprocess.run(["conntrack", "-L"], capture_output=True, check=True)
    return children_cpu() - before


def udp(stack, address, port=0):
    end = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    end.bind((address, port))
    return end


async def populate(box, stack, flows):
    """A socket and a destination for each flow."""
    await box.install(shipped("k8s") / "agent")
    await box.add(
        [node(name, cpu=64, memory="64Gi") for name in ("here", "there")],
        [pod(f"client-{n}", "here", labels={"side": "client"}) for n in range(RESIDENTS)],
        [pod(f"server-{n}", "there", labels={"side": "server"}) for n in range(PEERS)],
    )
    clients = [udp(stack, x["status"]["podIP"]) for x in await box.pods(side="client")]
    servers = [x["status"]["podIP"] for x in await box.pods(side="server")]
    ports = [udp(stack, "").getsockname()[1] for _ in range(flows // RESIDENTS // PEERS_EACH)]
    return [
        (client, (servers[(n + k) % PEERS], port))
        for n, client in enumerate(clients)
        for k in range(PEERS_EACH)
        for port in ports
    ]


async def measure(size, rounds):
    require("ip", "nft", "conntrack")
    await locate("etcd")
    async with contextlib.AsyncExitStack() as stack:
        namespace = stack.enter_context(Namespace())
        namespace.run("ip route add local 10.0.0.0/8 dev lo")
        namespace.track_connections()
        namespace.sysctl(
            {"netfilter.nf_conntrack_acct": 1, "netfilter.nf_conntrack_udp_timeout": 120}
        )
        stack.enter_context(namespace.entered())
        box = await stack.enter_async_context(Sandbox())
        flows = await populate(box, stack, size)
        access = await box.kubeconfig_for("kube-system", "rescheduler-agent")
        command = [*PROGRAM, "agent", "--node=here"]
        flags = [f"--kubeconfig={access}", f"--listen={LISTEN}", "--scrape-interval=0"]
        agent = stack.enter_context(subprocess.Popen([*command, *flags]))
        stack.callback(agent.terminate)

        async def started():
            return (await scrape())["agent_rounds_total"]

        await until(started, 120, "the agent's first round")
        idle, first, began, theirs = mebibytes(agent, "VmHWM"), await scrape(), time.monotonic(), []
        # Each burst falls between two readings, and each scrape just after one.
        await asyncio.sleep(1)
        for number in range(1, rounds + 1):
            for client, destination in flows:
                client.sendto(PAYLOAD, destination)
            theirs.append(baseline())
            await asyncio.sleep(began + number * INTERVAL + 3 - time.monotonic())
            last = await scrape()
        peak = mebibytes(agent, "VmHWM")

    ours = last - first
    each = ours["process_cpu_seconds_total"] / ours["agent_rounds_total"]
    sent = rounds * len(flows) * (len(PAYLOAD) + HEADERS)
    print(f"{last['agent_flows']:,.0f} flows, {last['agent_series']:,.0f} series, {rounds} rounds")
    print(f"sent {sent:,} bytes, exported {ours['traffic_bytes_total']:,.0f}")
    print(f"agent {each:.2f} CPU-s a round, `conntrack -L` {sum(theirs) / rounds:.2f} CPU-s")
    print(f"{idle:.0f} MiB before the flows")
    return [
        held("bytes miscounted", abs(ours["traffic_bytes_total"] - sent), ceiling=0, form=",.0f"),
        held("share of a core", each / INTERVAL, ceiling=0.10, goal=0.05, form=".1%"),
        held("peak memory (MiB)", peak, ceiling=112, form=".0f"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    if options.flows < RESIDENTS * PEERS_EACH or options.rounds < 2:
        parser.error("give at least 1,000 flows and 2 rounds")
    try:
        conclude(asyncio.run(measure(options.flows, options.rounds)))
    except UserError as error:
        return f"error: {error}"


if __name__ == "__main__":
    raise SystemExit(main())
