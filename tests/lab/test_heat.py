"""Real pods that burn CPU on one node, judged by the figures of the real kubelets."""

import json
import os

import pytest

from rescheduler.cluster.kinds import NODE
from rescheduler.sandbox import until
from rescheduler.sandbox.service import Service, configure
from tests.kit.service import at_rest, nodes_of, quick
from tests.lab.cluster import Lab
from tests.lab.workloads import deployment

# Each node offers all cores of this machine, and each pod burns this share of them.
SHARE, HOT = 0.2, 0.35
BURNERS = ("one", "two")


@pytest.fixture(scope="module")
async def lab():
    async with Lab(nodes=2) as running:
        await running.install()
        yield running


def burner(space, name):
    built = deployment(space, name, "while :; do :; done")
    resources = built["spec"]["template"]["spec"]["containers"][0]["resources"]
    resources["limits"] = {"cpu": f"{round(1000 * SHARE * min(os.cpu_count(), 4))}m"}
    return built


async def pods_use(lab, node):
    """The share of a node's CPU that its pods use, by its kubelet's summary."""
    summary = json.loads(await lab.api.get_raw(NODE.path(name=node) + "/proxy/stats/summary"))
    cores = sum(pod.get("cpu", {}).get("usageNanoCores", 0) for pod in summary["pods"]) / 1e9
    return cores / min(os.cpu_count(), 4)


async def test_two_pods_that_burn_one_node_are_parted(lab):
    first, second = lab.nodes

    async def shares():
        return [round(await pods_use(lab, node), 2) for node in lab.nodes]

    async def hot():
        return found if max(found := await shares()) > HOT else None

    async def parted():
        found = await shares()
        return found if all(SHARE / 2 < each < HOT for each in found) else None

    kubelets = [f"{node.site.addresses[0]}:10250" for node in lab.nodes.values()]
    job = {"job_name": "kubelet", "scheme": "https", "metrics_path": "/metrics/cadvisor"}
    job |= {"scrape_interval": "5s", "tls_config": {"insecure_skip_verify": True}}
    await lab.prometheus.configure(
        {"scrape_configs": [job | {"static_configs": [{"targets": kubelets}]}]}
    )
    async with lab.namespace("heat") as space:
        await lab.kubectl("cordon", second)
        await lab.add(*(burner(space, name) for name in BURNERS))
        await lab.ready(space, 2)
        await lab.kubectl("uncordon", second)
        before = await until(hot, 120, "a node to be hot")
        level = f"{100 * HOT * min(4 / os.cpu_count(), 1):.0f}%"
        keys = {"prometheus": {"url": lab.prometheus.url}, "traffic": {"window": "60s"}}
        await configure(lab, quick(**keys, interval="2s", load={"hot": level}))
        async with Service(lab) as service:
            after = await until(parted, 400, "the pods to be parted")
            [move] = await at_rest(service)
        assert (move.phase, move.spec.origin) == ("Succeeded", first)
        assert move.spec.reason.startswith(f"cools {first}")
        assert {(await nodes_of(lab, name, space))[0] for name in BURNERS} == {first, second}
    print(f"\nThe pods' share of each node's CPU: {before}, and then {after}")
