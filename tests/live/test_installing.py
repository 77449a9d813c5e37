"""The real API server takes the kustomization and the chart. tests/lab runs their pods."""

import asyncio
import json
from datetime import timedelta

import pytest
import yaml

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.client import connect
from rescheduler.kube.installed import CONFIG, PLAN, REGISTRATION, SECRET
from rescheduler.kube.state_object import StateObject
from rescheduler.moves.edits import detach
from rescheduler.moves.lookups import live_pods
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service
from rescheduler.webhook.certificates import Certificates
from rescheduler.webhook.registration import Registration, probe
from tests.kit.cases import ballast, web
from tests.kit.command import command
from tests.kit.manifests import (
    CHART,
    CRDS,
    K8S,
    RELEASE,
    assert_left,
    charted,
    helm,
    ours,
    run_hook,
)
from tests.kit.service import (
    at_rest,
    cycles,
    eventually,
    held_pods,
    nodes_of,
    quick,
    refusal,
    same,
    settled,
    steering_works,
)

pytestmark = pytest.mark.slow

STRICTLY = ("--validate=strict", "--warnings-as-errors")
LEASE = kinds.LEASE.path("kube-system", "rescheduler")
STORED_PLAN = kinds.CONFIG_MAP.path("kube-system", PLAN)


async def filled_in(box):
    """What a replica has written into the shipped objects."""
    secret = await box.api.get(kinds.SECRET.path("kube-system", SECRET))
    registration = await box.api.get(REGISTRATION)
    authority = registration["webhooks"][0]["clientConfig"]["caBundle"]
    leader = (await box.api.get(LEASE))["spec"]["holderIdentity"]
    return secret["data"], authority, leader, (await box.api.get(STORED_PLAN))["data"]


async def die_in_mid_surge(box):
    """Leaves what a replica in the cluster would."""
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as api:
        secret = StateObject(api, kinds.SECRET, "kube-system", SECRET)
        await Certificates(secret, Registration(api, "kube-system", None), timedelta(1)).refresh()
        await api.replace(LEASE, await api.get(LEASE) | {"spec": {"holderIdentity": "dead"}})
        await api.replace(STORED_PLAN, await api.get(STORED_PLAN) | {"data": {"steps": "[]"}})
        assert await detach(api, (await live_pods(api, "default"))[0], "lost")
    await settled(box, "web", 2)


async def test_the_kustomization_is_accepted_keeps_our_state_and_two_commands_leave_only_the_crds(
    box,
):
    for folder in K8S, K8S / "agent":
        await box.kubectl("apply", *STRICTLY, "-k", folder)
    assert {"Deployment/rescheduler", "DaemonSet/rescheduler-agent"} <= await ours(box)
    await box.add(node("a"), deployment("web", ["a"]))
    await die_in_mid_surge(box)
    before = await filled_in(box)
    # As Argo CD's self-heal applies them, and as Flux does.
    for how in (), ("--server-side", "--force-conflicts", "--field-manager=kustomize-controller"):
        await box.kubectl("apply", *how, "-k", K8S)
        assert await filled_in(box) == before
    await box.kubectl("-n", "kube-system", "delete", "deploy/rescheduler", "--cascade=foreground")
    keeping_crds = "-l", "app.kubernetes.io/name=rescheduler"
    await box.kubectl("delete", "-k", K8S, "--ignore-not-found", *keeping_crds)
    await box.kubectl("delete", "-k", K8S / "agent")
    await assert_left(box, CRDS)


async def test_the_chart_installs_upgrades_and_in_mid_move_uninstalls(box):
    values = {"agent": {"enabled": True}, "monitoring": {"dashboard": True}}
    everything = yaml.safe_dump_all((await charted(**values)).values())
    await box.kubectl("apply", *STRICTLY, "--dry-run=server", "-f", "-", input=everything)
    # Earlier tests may have left the CRDs.
    await helm("install", *RELEASE, CHART, "--take-ownership", on=box, values=values)
    await box.add(node("a"), deployment("web", ["a"]))
    await die_in_mid_surge(box)

    # As AKS does to every webhook.
    aks = {"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}
    patch = [{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": aks}]
    await box.api.patch(REGISTRATION, patch)
    before = await filled_in(box)
    await helm(
        "upgrade", *RELEASE, CHART, "--reset-then-reuse-values", "--set=config.mode=observe", on=box
    )
    config = await box.api.get(CONFIG)
    assert "mode: observe" in config["data"]["config.yaml"]
    assert await filled_in(box) == before

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(helm("uninstall", *RELEASE, on=box))
        await run_hook(box)
    assert await held_pods(box) == []
    await assert_left(box, CRDS)


async def test_in_another_namespace_it_moves_pods_but_not_those_beside_it(box):
    values = {"namespace": "ours", "replicas": 0, "config": quick()}
    release = "rescheduler", "--namespace=ours"
    flags = "--create-namespace", "--take-ownership"
    await helm("install", *release, CHART, *flags, on=box, values=values)
    apps = web(namespace="shop", cpu=1), web(namespace="ours", cpu=1)
    await box.add(node("a"), node("b"), ballast("a"), apps)

    _, output, _ = await command("plan", "-o", "json", "--kubeconfig", box.kubeconfig)
    plan = json.loads(output)
    assert [move["pod"].partition("/")[0] for move in plan["moves"]] == ["shop"]
    assert [each["code"] for each in plan["refused"] if each["pod"].startswith("ours/")] == [
        "out-of-scope"
    ]

    stop = "annotate", "namespace", "ours"
    await box.kubectl(*stop, f"{well_known.PAUSED}=true")
    async with Service(box) as service:
        await steering_works(box)
        await cycles(service)
        assert await service.moves() == []
        await box.kubectl(*stop, f"{well_known.PAUSED}-")
        await eventually(same(lambda: nodes_of(box, "web", "shop"), ["b"]))
        assert {move.namespace for move in await at_rest(service)} == {"shop"}
        assert "no answer from the webhook" in await probe(box.api, "ours")
        status, output, _ = await command("doctor", "--kubeconfig", box.kubeconfig)
        assert (status, "ServiceAccount ours/rescheduler has all" in output) == (0, True), output

    async with connect(await box.kubeconfig_for("ours", "rescheduler")) as api:
        for namespace, patch, words in (
            ("ours", {"annotations": {well_known.MOVE: "m"}}, "its own namespace"),
            ("shop", {"labels": {"app": "other"}}, "only its own marks"),
        ):
            [pod] = await box.pods(namespace, app="web")
            path = kinds.POD.path(namespace, pod["metadata"]["name"])
            assert words in await refusal(api, path, {"metadata": patch})

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(helm("uninstall", *release, on=box))
        await run_hook(box, "ours", "No pod is gated or detached")
    await assert_left(box, CRDS)
