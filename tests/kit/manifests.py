"""The shipped manifests as kustomize and Helm give them, and as a cluster holds them."""

import contextlib
import json
import os

import yaml

from rescheduler.cluster import kinds
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox import until
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.discovery import Discovery
from rescheduler.sandbox.processes import run_client
from rescheduler.webhook.registration import client_config_patch
from tests.kit.command import command
from tests.kit.service import eventually

K8S = shipped("k8s")
CHART = K8S / "chart"
CRDS = {f"CustomResourceDefinition/{name}.rescheduler.io" for name in ("moves", "tenants")}
RELEASE = ("rescheduler", "--namespace=kube-system")


async def helm(*arguments, on=None, values=None):
    """`on` is a sandbox or a lab."""
    kubeconfig, more = on.kubeconfig if on else os.devnull, ["--values=-"] if values else []
    return await run_client("helm", kubeconfig, *arguments, *more, input=json.dumps(values))


@contextlib.asynccontextmanager
async def webhook_as_shipped(box, service):
    """For an upgrade: here the webhook has a replica's address, where the chart has our Service."""
    if found := await box.api.find(REGISTRATION):
        shipped = {
            "service": {"name": "rescheduler", "namespace": "kube-system", "path": "/mutate"}
        }
        shipped["caBundle"] = found["webhooks"][0]["clientConfig"].get("caBundle")
        await box.api.patch(REGISTRATION, client_config_patch(shipped))
    yield
    if service:
        await service.register()


def _by_name(text):
    objects = filter(None, yaml.safe_load_all(text))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


async def kustomized(*folders):
    texts = [await run_client("kubectl", os.devnull, "kustomize", K8S / x) for x in folders]
    return _by_name("---\n".join(texts))


async def charted(*flags, **values):
    return _by_name(await helm("template", CHART, *flags, values=values))


async def ours(cluster):
    """Every stored object with our name in its own or in its group."""
    found = set()
    for kind in await Discovery(cluster.api).stored_kinds():
        # Events expire, and an APIService is the API server's note of a CRD.
        if kind.name not in ("Event", "APIService"):
            for each in (await cluster.api.get(kind.path()))["items"]:
                if "rescheduler" in each["metadata"]["name"] + kind.group:
                    found.add(f"{kind.name}/{each['metadata']['name']}")
    return found


async def assert_left(cluster, wanted):
    """Once the garbage collector has had its turn. Moves belong with the CRDs."""

    async def left():
        return {name for name in await ours(cluster) if not (wanted and name.startswith("Move/"))}

    async def done():
        return await left() == wanted

    with contextlib.suppress(TimeoutError):
        await until(done, 90)
    assert (found := await left()) == wanted, found


async def run_hook(box, namespace="kube-system", says="is back with its ReplicaSet"):
    """No container runs here, so this runs the Job's command under its account and ends its pod."""
    hook = {"app.kubernetes.io/name": "rescheduler-uninstall"}
    [pod] = await eventually(lambda: box.pods(namespace, **hook), "the hook's pod")
    access = await box.kubeconfig_for(namespace, pod["spec"]["serviceAccountName"])
    status, output, complaints = await command(
        *pod["spec"]["containers"][0]["args"], "--kubeconfig", access
    )
    assert (status, complaints) == (0, "")
    assert says in output
    assert not await box.api.find(kinds.DEPLOYMENT.path(namespace, "rescheduler"))
    assert not await box.pods(namespace, **{"app.kubernetes.io/name": "rescheduler"})
    path = kinds.POD.path(namespace, pod["metadata"]["name"], "status")
    await box.api.patch(path, {"status": {"phase": "Succeeded"}})
