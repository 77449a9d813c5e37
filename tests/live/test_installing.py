"""The real API server takes the kustomization and the chart. tests/lab runs their pods."""

import asyncio
from datetime import timedelta

import yaml

from rescheduler.cluster import kinds
from rescheduler.kube.client import connect
from rescheduler.kube.installed import CONFIG, REGISTRATION, SECRET
from rescheduler.kube.state_object import StateObject
from rescheduler.moves.edits import detach
from rescheduler.moves.lookups import live_pods
from rescheduler.sandbox.objects import deployment, node
from rescheduler.webhook.certificates import Certificates
from rescheduler.webhook.registration import Registration
from tests.kit.command import command
from tests.kit.manifests import CHART, CRDS, K8S, RELEASE, assert_left, charted, helm, ours
from tests.kit.service import eventually, held_pods, settled

STRICTLY = ("--validate=strict", "--warnings-as-errors")
LEASE = kinds.LEASE.path("kube-system", "rescheduler")


async def filled_in(box):
    """What a replica has written into the shipped objects."""
    secret = await box.api.get(kinds.SECRET.path("kube-system", SECRET))
    registration = await box.api.get(REGISTRATION)
    authority = registration["webhooks"][0]["clientConfig"]["caBundle"]
    return secret["data"], authority, (await box.api.get(LEASE))["spec"]["holderIdentity"]


async def die_in_mid_surge(box):
    """Leaves what a replica in the cluster would."""
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as api:
        secret = StateObject(api, kinds.SECRET, "kube-system", SECRET)
        await Certificates(secret, Registration(api, "kube-system", None), timedelta(1)).refresh()
        await api.replace(LEASE, await api.get(LEASE) | {"spec": {"holderIdentity": "dead"}})
        assert await detach(api, (await live_pods(api, "default"))[0], "lost")
    await settled(box, "web", 2)


async def test_the_kustomization_is_accepted_and_two_commands_leave_only_the_crds(box):
    for folder in K8S, K8S / "agent":
        await box.kubectl("apply", *STRICTLY, "-k", folder)
    assert {"Deployment/rescheduler", "DaemonSet/rescheduler-agent"} <= await ours(box)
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


async def run_hook(box):
    """No container runs here, so this runs the Job's command under its account and ends its pod."""
    hook = {"app.kubernetes.io/name": "rescheduler-uninstall"}
    [pod] = await eventually(lambda: box.pods("kube-system", **hook), "the hook's pod")
    access = await box.kubeconfig_for("kube-system", pod["spec"]["serviceAccountName"])
    status, output, complaints = await command(
        *pod["spec"]["containers"][0]["args"], "--kubeconfig", access
    )
    assert (status, complaints) == (0, "")
    assert "is back with its ReplicaSet" in output
    assert not await box.pods("kube-system", **{"app.kubernetes.io/name": "rescheduler"})
    path = kinds.POD.path("kube-system", pod["metadata"]["name"], "status")
    await box.api.patch(path, {"status": {"phase": "Succeeded"}})
