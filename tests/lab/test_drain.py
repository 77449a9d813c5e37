"""A client's requests through a Service to an only replica, while its node is drained."""

import contextlib

import pytest

from rescheduler.cluster.kinds import POD
from rescheduler.sandbox.service import Service, configure
from tests.kit.command import command
from tests.kit.service import STILL, eventually, nodes_of, steering_works
from tests.lab.cluster import Lab
from tests.lab.workloads import deployment, service

# Seconds that the server takes to start, and for which it serves on once it is told to stop. Like
# any pod that is to survive a rollout, it gives kube-proxy that time to take it out of the Service.
STARTS_IN, LINGERS = 8, 3
CLIENT = (
    "while :; do busybox timeout 2 wget -q -O /dev/null http://$WEB_SERVICE_HOST/ "
    "2>/dev/null && echo answered || echo failed; sleep 0.05; done"
)


@pytest.fixture(scope="module")
async def lab():
    async with Lab(nodes=2) as running:
        await running.install()
        yield running


def server(space):
    built = deployment(space, "web", f"sleep {STARTS_IN}; echo ok > /index.html; httpd -f -h /")
    built["spec"]["template"]["spec"]["containers"][0] |= {
        "readinessProbe": {"httpGet": {"port": 80}, "periodSeconds": 1},
        "lifecycle": {"preStop": {"sleep": {"seconds": LINGERS}}},
    }
    return built


async def answered(lab, space, after):
    """Waits until 20 requests in a row are answered beyond the first so many, and returns all."""

    async def steady():
        lines = (await lab.kubectl("logs", "--namespace", space, "deploy/client")).split()
        lines = [each for each in lines if each in ("answered", "failed")]
        return lines if lines[after:][-20:] == ["answered"] * 20 else None

    return await eventually(steady, "the client to be answered")


@pytest.mark.parametrize("way", ["kubectl-alone", "kubectl-assisted", "rescheduler-drain"])
async def test_no_request_fails_while_an_only_replica_is_drained_unless_we_are_absent(lab, way):
    async with contextlib.AsyncExitStack() as stack:
        space = await stack.enter_async_context(lab.namespace(way))
        if way != "kubectl-alone":
            await configure(lab, STILL | {"drain": {"assist": way == "kubectl-assisted"}})
            running = await stack.enter_async_context(Service(lab))
            await steering_works(lab)
            await eventually(lambda: running.metric("cycles_total"), "the first cycle")
        await lab.add(server(space), service(space, "web", [80]))
        await lab.ready(space, 1)
        [home] = await nodes_of(lab, "web", space)
        [other] = lab.nodes.keys() - {home}
        await lab.add(deployment(space, "client", CLIENT, pinned_to=other))
        await lab.ready(space, 2)
        before = len(await answered(lab, space, 0))

        if way == "rescheduler-drain":
            status, *said = await command("drain", home, "--kubeconfig", lab.kubeconfig)
            assert status == 0, said
        else:
            await lab.kubectl("drain", home, "--timeout=120s")

        listed = (await lab.api.get(POD.path(space), labelSelector="app=web"))["items"]
        # A kubelet reports that a pod has ended, and only then removes it.
        alive = [x for x in listed if x["status"]["phase"] not in ("Succeeded", "Failed")]
        assert [each["spec"].get("nodeName") for each in alive] == [other]
        drained = len(await answered(lab, space, before))
        requests = (await answered(lab, space, drained))[before:]
        await lab.kubectl("annotate", "node", home, "rescheduler.io/drain-")
        await lab.kubectl("uncordon", home)
    failed = requests.count("failed")
    print(f"\n{way}: {failed} of {len(requests)} requests failed")
    assert failed > 0 if way == "kubectl-alone" else failed == 0
