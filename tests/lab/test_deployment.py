"""The image as the shipped Deployment, from installing to uninstalling, by kustomize and Helm."""

import json

import msgspec
import pytest
import yaml

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import Move
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import until
from rescheduler.sandbox.service import configure
from tests.kit.command import command
from tests.kit.manifests import CHART, CRDS, K8S, RELEASE, assert_left, helm
from tests.kit.monitoring import MONITORING, firing, load_alerts
from tests.kit.service import (
    STILL,
    ended,
    eventually,
    held_pods,
    in_phase,
    nodes_of,
    order,
    quick,
    same,
    settled,
    steering_works,
    uids_of,
)
from tests.lab import dockerfile
from tests.lab.cluster import Lab
from tests.lab.workloads import deployment

OURS = {"app.kubernetes.io/name": "rescheduler"}
SELECTOR = "app.kubernetes.io/name=rescheduler"
# A surge that is ordered under this config stays detached.
SOAKING = quick(**STILL, moves={"soak": "4m"})


@pytest.fixture(scope="module")
async def running():
    archive = dockerfile.build()
    async with Lab(nodes=2) as lab:
        await lab.load_image(archive)
        [job] = yaml.safe_load((MONITORING / "scrape.yaml").read_text())["scrape_configs"]
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(lab.kubeconfig)
        await lab.prometheus.configure({"scrape_configs": [job | {"scrape_interval": "1s"}]})
        await load_alerts(lab.prometheus, lab.folder)
        yield lab


@pytest.fixture
async def lab(running):
    yield running
    # Shown if the test fails.
    print(await running.kubectl("get", "pods", "-A", "-o", "wide"), await logs(running))
    await running.kubectl("delete", "deployments", "--all", "--cascade=foreground")
    await running.kubectl("delete", "--ignore-not-found", "-k", K8S)


async def logs(lab):
    return await lab.kubectl("logs", "-n", "kube-system", "-l", SELECTOR, "--tail=-1")


async def scraped(lab, query, wanted):
    async def values():
        return [float(each["value"][1]) for each in await lab.prometheus.query(query)]

    await eventually(same(values, [wanted]), f"{query} to be {wanted}")


async def moves(lab):
    return msgspec.convert((await lab.api.get(kinds.MOVE.path()))["items"], list[Move])


async def other_node(lab, app):
    [here] = await nodes_of(lab, app)
    return next(name for name in lab.nodes if name != here)


async def in_mid_surge(lab, app):
    move = await in_phase(lab, await order(lab, app, await other_node(lab, app)), "Landing")
    await settled(lab, app, 2)
    assert await held_pods(lab) == [move.spec.pod]
    return move


async def assert_handed_back(lab, app, move):
    assert await held_pods(lab) == []
    await eventually(same(lambda: uids_of(lab, app), {move.spec.pod_uid}), "the old pod alone")


async def test_the_kustomization_moves_a_pod_is_scraped_and_uninstalls(lab):
    await lab.install(image=dockerfile.IMAGE)
    await lab.ready("kube-system", 2, SELECTOR)
    replicas = await lab.pods("kube-system", **OURS)
    assert {pod["spec"]["nodeName"] for pod in replicas} == lab.nodes.keys()
    await steering_works(lab)
    registration = await lab.api.get(REGISTRATION)
    assert registration["webhooks"][0]["clientConfig"].keys() == {"service", "caBundle"}
    await scraped(lab, 'sum(up{job="rescheduler"})', 2)
    await scraped(lab, "sum(rescheduler_leader)", 1)
    status, *said = await command("doctor", "--kubeconfig", lab.kubeconfig)
    assert status == 0, said

    # Together they ask for most of one node.
    cores = int((await lab.api.get(kinds.NODE.path(name="n1")))["status"]["allocatable"]["cpu"])
    apps = "web", "api"
    await lab.kubectl("cordon", "n2")
    await lab.add(*(deployment("default", app, "httpd -f", cpu=0.4 * cores) for app in apps))
    await lab.ready("default", 2)
    await lab.kubectl("uncordon", "n2")
    await scraped(lab, 'rescheduler_refused_pods{reason="young"}', 2)
    assert await moves(lab) == []

    await configure(lab, quick(interval="2s"))
    [move] = await eventually(lambda: moves(lab), "a move")
    move = await ended(lab, move)
    assert (move.phase, move.spec.method, move.status.landed_on) == ("Succeeded", "surge", "n2")
    homes = [(await settled(lab, app, 1))[0]["spec"]["nodeName"] for app in apps]
    assert sorted(homes) == ["n1", "n2"]
    await scraped(lab, 'sum(rescheduler_moves_total{outcome="succeeded"})', 1)
    await eventually(same(lambda: firing(lab.prometheus), set()), "no alert")
    # A compiled kernel would be a warning. So is a first probe that comes before the endpoints.
    lines = [json.loads(line) for line in (await logs(lab)).splitlines()]
    assert [x for x in lines if x["level"] != "info" and "webhook" not in x["message"]] == []
    for pod in await lab.pods("kube-system", **OURS):
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    [memory] = await lab.prometheus.query("max(process_resident_memory_bytes) / 2^20")
    print(f"\nA replica holds {float(memory['value'][1]):.0f} MiB")

    await configure(lab, SOAKING)
    await lab.add(deployment("default", "small", "httpd -f"))
    await settled(lab, "small", 1)
    move = await in_mid_surge(lab, "small")
    await lab.kubectl("-n", "kube-system", "delete", "deploy/rescheduler", "--cascade=foreground")
    await lab.kubectl("delete", "-k", K8S, "--ignore-not-found", "-l", SELECTOR)
    await assert_handed_back(lab, "small", move)
    await assert_left(lab, CRDS)
    await eventually(same(lambda: firing(lab.prometheus), {"ReschedulerNoLeader"}), "the alert")


async def test_the_chart_upgrades_and_uninstalls_in_mid_move_and_leaves_nothing(lab):
    repository, tag = dockerfile.IMAGE.split(":")
    values = {
        "image": {"repository": repository, "tag": tag},
        "config": SOAKING,
        "agent": {"enabled": True},
        "crds": {"keep": False},
    }
    await helm("install", *RELEASE, CHART, "--wait", on=lab, values=values)
    await steering_works(lab)
    await scraped(lab, "count(rescheduler_agent_rounds_total > 0)", len(lab.nodes))
    await lab.add(*(deployment("default", app, "httpd -f") for app in ("web", "api")))
    await lab.ready("default", 2)

    move = await in_mid_surge(lab, "web")
    old = {pod["metadata"]["name"] for pod in await lab.pods("kube-system", **OURS)}
    change = "--reset-then-reuse-values", "--set=resources.requests.cpu=110m"
    await helm("upgrade", *RELEASE, CHART, *change, "--wait", on=lab)
    assert (await ended(lab, move)).phase == "Interrupted"
    await assert_handed_back(lab, "web", move)

    async def replaced():
        listed = await lab.api.get(kinds.POD.path("kube-system"))
        return not old & {pod["metadata"]["name"] for pod in listed["items"]}

    await until(replaced, 120, "the old replicas to end")
    await steering_works(lab)
    move = await in_mid_surge(lab, "api")
    await helm("uninstall", *RELEASE, on=lab)
    await assert_handed_back(lab, "api", move)
    await assert_left(lab, set())
