"""Naming the two ends, against the real API server and with the agent's shipped rights."""

import asyncio
import contextlib
import ipaddress

import pytest

from rescheduler.agent.attribution import ANSWERED_WITHIN, PUBLISHED_WITHIN, Attributor
from rescheduler.agent.local_pods import LocalPods
from rescheduler.agent.lookup import PodLookup
from rescheduler.agent.peers import TTL_BYTES, TTL_SECONDS, PeerCache
from rescheduler.cluster.kinds import POD
from rescheduler.kube.client import connect
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import Watch
from rescheduler.sandbox import until
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.objects import deployment, node, pod, stateful_set
from tests.kit.command import command
from tests.kit.differential.staging import detach

CLIENT, SERVER = "10.200.0.1", "10.200.1.1"


def packed(address):
    return ipaddress.ip_address(address).packed


class Agent:
    """All of an agent but the kernel, whose flows and clock the test supplies."""

    def __init__(self, api, node_name, lookups):
        self.local_pods = LocalPods()
        self.watch = Watch(api, POD, self.local_pods, field_selector=f"spec.nodeName={node_name}")
        self.lookup = PodLookup(api)
        self.peers = PeerCache(self.lookup, lookups)
        self.attributor = Attributor(self.peers)

    async def round(self, *flows, now=0):
        carried = {(packed(source), packed(to)): size for source, to, size in flows}
        here = self.local_pods.next_round()
        named = await self.attributor.attribute(carried, here, self.local_pods.primary, now)
        return {(source.name, to.name): size for (source, to), size in named.items()}

    async def sees(self, address, name):
        def holder():
            found = self.local_pods.next_round().get(packed(address))
            return (found and found.name) == name

        await until(holder)


@pytest.fixture
async def access(box):
    manifests = shipped("k8s") / "agent" / "rbac.yaml"
    await box.kubectl("apply", "-f", manifests)
    nodes = [node("a"), node("b")]
    for number, each in enumerate(nodes):
        each["spec"]["podCIDRs"] = [f"10.200.{number}.0/24", f"fd00:{number}::/64"]
    await box.add(nodes)
    kubeconfig = await box.kubeconfig_for("kube-system", "rescheduler-agent")
    async with connect(kubeconfig) as api:

        async def granted():
            with contextlib.suppress(ApiError):
                return await api.get(POD.path())

        await until(granted)
    yield kubeconfig
    await box.kubectl("delete", "--ignore-not-found", "-f", manifests)


@contextlib.asynccontextmanager
async def agent_on(access, node_name, lookups=1):
    async with connect(access) as api, asyncio.TaskGroup() as tasks:
        agent = Agent(api, node_name, lookups)
        watching = tasks.create_task(agent.watch.run())
        await until(lambda: agent.watch.synced)
        yield agent
        watching.cancel()


async def give(box, name, *addresses, **status):
    status |= {"podIP": addresses[0], "podIPs": [{"ip": each} for each in addresses]}
    await box.api.patch(POD.path("default", name, "status"), {"status": status})
    # The agent reads the server's cache, which a consistent list brings up to date.
    await box.pods()


async def start(box, name, on, *addresses, spec=None, **status):
    await box.add(pod(name, on, spec=spec))
    await give(box, name, *addresses, **status)


async def remove(box, name):
    await box.api.delete(POD.path("default", name), grace=0)
    await box.pods()


async def address_of(box, app):
    return (await box.pods(app=app))[0]["status"]["podIP"]


async def test_ends_are_named_by_workload_and_only_where_the_flow_began(box, access):
    await box.add(deployment("web", on=["a"]), stateful_set("db", on=["b"]))
    await start(box, "tool", "a", CLIENT)
    web, db = await address_of(box, "web"), await address_of(box, "db")
    flows = (web, db, 1), (db, web, 20), (CLIENT, web, 300)
    async with agent_on(access, "a") as a, agent_on(access, "b") as b:
        assert await a.round(*flows) == {("web", "db-0"): 1, ("tool", "web"): 300}
        assert await b.round(*flows) == {("db-0", "web"): 20}
        assert await a.round(now=1000) == await b.round(now=1000) == {}
        assert a.attributor.skipped.total() == b.attributor.skipped.total() == 0


async def test_a_detached_pod_still_belongs_to_its_deployment(box, access):
    await box.add(deployment("my-web", on=["b"]))
    await start(box, "tool", "a", CLIENT)
    (web,) = await box.pods(app="my-web")
    await detach(box.api, web)
    async with agent_on(access, "a") as agent:
        assert await agent.round((CLIENT, web["status"]["podIP"], 5)) == {("tool", "my-web"): 5}


async def test_the_second_address_family_is_found_through_its_node(box, access):
    await start(box, "client", "a", CLIENT, "fd00::1")
    await start(box, "server", "b", SERVER, "fd00:1::1")
    async with agent_on(access, "a") as agent:
        flows = ("fd00::1", "fd00:1::1", 5), (CLIENT, SERVER, 2), ("fd00::1", "fd00:9::1", 100)
        assert await agent.round(*flows) == {("client", "server"): 7}


async def test_ipv6_alone(box, access):
    await start(box, "client", "a", "fd77::1")
    await start(box, "server", "b", "fd77:0:0:1::a")
    async with agent_on(access, "a") as agent:
        assert await agent.round(("fd77::1", "fd77:0:0:1::a", 5)) == {("client", "server"): 5}


@pytest.mark.parametrize(("size", "later"), [(TTL_BYTES + 1, 2), (5, TTL_SECONDS + 1)])
async def test_a_remote_address_passes_to_another_pod(box, access, size, later):
    await start(box, "client", "a", CLIENT)
    await start(box, "old", "b", SERVER)
    async with agent_on(access, "a") as agent:
        for now in (0, 1):
            assert await agent.round((CLIENT, SERVER, 5), now=now) == {("client", "old"): 5}
        assert (agent.lookup.searches, agent.lookup.checks) == (1, 0)
        await start(box, "new", "b", SERVER)
        # A finished pod goes on showing its address.
        await give(box, "old", SERVER, phase="Succeeded")
        assert await agent.round((CLIENT, SERVER, size), now=later) == {("client", "new"): size}


async def test_a_local_address_passes_to_another_pod(box, access):
    await start(box, "old", "a", CLIENT)
    await start(box, "server", "a", SERVER)
    async with agent_on(access, "a") as agent:
        await start(box, "new", "a", CLIENT)
        await remove(box, "old")
        await agent.sees(CLIENT, "new")
        assert await agent.round((CLIENT, SERVER, 5)) == {("new", "server"): 5}


async def test_the_last_bytes_of_pods_that_have_gone_are_still_theirs(box, access):
    await start(box, "client", "a", CLIENT)
    await start(box, "server", "b", SERVER)
    async with agent_on(access, "a") as agent:
        await agent.round((CLIENT, SERVER, 5))
        await remove(box, "server")
        await remove(box, "client")
        # Events come in order, so this one shows that the deletion has arrived.
        await start(box, "marker", "a", "fd00::9")
        await until(lambda: agent.local_pods.primary == 16)
        last = 2 * TTL_BYTES
        assert await agent.round((CLIENT, SERVER, last)) == {("client", "server"): last}
        await agent.sees(CLIENT, None)


async def test_bytes_wait_for_pods_whose_addresses_are_published_late(box, access):
    async with agent_on(access, "a") as agent:
        assert await agent.round((CLIENT, SERVER, 5)) == {}
        await start(box, "client", "a", CLIENT)
        await agent.sees(CLIENT, "client")
        assert await agent.round((CLIENT, SERVER, 5), now=5) == {}
        await start(box, "server", "b", SERVER)
        assert await agent.round(now=20) == {("client", "server"): 10}


async def test_nodes_and_the_internet_are_not_pods(box, access):
    await start(box, "client", "a", CLIENT)
    await start(box, "daemon", "b", SERVER, spec={"hostNetwork": True}, hostIP=SERVER)
    async with agent_on(access, "a") as agent:
        assert await agent.round((CLIENT, SERVER, 5), (CLIENT, "1.2.3.4", 70)) == {}
        assert agent.lookup.searches == 1
        assert await agent.round(now=PUBLISHED_WITHIN) == {}
        assert agent.attributor.skipped["not_a_pod"] == 75


async def test_lookups_are_rationed_and_the_heaviest_go_first(box, access):
    await start(box, "client", "a", CLIENT)
    await start(box, "server", "b", SERVER)
    scan = [(CLIENT, f"10.201.0.{n}", 60) for n in range(200)]
    async with agent_on(access, "a", lookups=0.05) as agent:
        assert await agent.round(*scan, (CLIENT, SERVER, 61)) == {("client", "server"): 61}
        assert agent.lookup.searches == 3
        await agent.round(now=ANSWERED_WITHIN)
        assert agent.lookup.searches == 6
        assert agent.attributor.skipped == {"not_a_pod": 3 * 60, "unnamed": 197 * 60}


async def test_bytes_outlast_a_refusal_by_the_api_server(box, access):
    await start(box, "client", "a", CLIENT)
    await start(box, "server", "b", SERVER)
    async with agent_on(access, "a") as agent, connect(access) as api:

        async def allowed(wanted):
            try:
                return bool(await api.get(POD.path())) == wanted
            except ApiError:
                return not wanted

        await box.kubectl("delete", "clusterrolebinding", "rescheduler-agent")
        await until(lambda: allowed(False))
        assert await agent.round((CLIENT, SERVER, 5)) == {}
        assert "Grant that account `list` on `pods`" in str(agent.peers.error)
        await box.kubectl("apply", "-f", shipped("k8s") / "agent" / "rbac.yaml")
        await until(lambda: allowed(True))
        assert await agent.round(now=60) == {("client", "server"): 5}
        assert agent.peers.error is None


async def test_a_misspelt_node_is_an_error(access):
    done = await command("agent", "--node=c", f"--kubeconfig={access}")
    assert done.status == 1
    assert done.err.startswith("error: The cluster has no node c.")
