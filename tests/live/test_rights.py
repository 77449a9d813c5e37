"""The read-only installation, the scoped one, and `helm upgrade` from one to the next."""

import itertools
import json

import aiohttp
import pytest

from rescheduler import __version__
from rescheduler.cluster import kinds
from rescheduler.kube.client import connect
from rescheduler.kube.failures import ApiError
from rescheduler.kube.permissions import Right, lacking
from rescheduler.sandbox.discovery import Discovery
from rescheduler.sandbox.objects import node
from rescheduler.sandbox.service import Service
from rescheduler.webhook.registration import probe
from tests.kit.cases import ballast, tenant, web
from tests.kit.command import command
from tests.kit.manifests import CHART, RELEASE, helm, webhook_as_shipped
from tests.kit.reports import data_of
from tests.kit.service import (
    at_rest,
    cycles,
    eventually,
    nodes_of,
    quick,
    requests_counted,
    same,
    tune,
)

pytestmark = pytest.mark.slow

WRITES = ("create", "update", "patch", "delete", "deletecollection")
SUBRESOURCES = {kinds.POD: ("eviction", "status"), kinds.MOVE: ("status",)}


async def writes_allowed(box, api):
    """Of every stored kind: on our own objects, and on any in a tenant's namespace."""
    stored = await Discovery(box.api).stored_kinds()
    places = ("kube-system", "rescheduler"), ("shop", "")
    rights = [
        Right(verb, kind, subresource, *place)
        for kind, verb, place in itertools.product(stored, WRITES, places)
        for subresource in ("", *SUBRESOURCES.get(kind, ()))
    ]
    allowed = set(rights) - set(await lacking(api, rights))
    return {(right.verb, right.kind.name, right.namespace) for right in allowed}


async def eviction_status(box, api, space):
    name = (await box.pods(space, app="web"))[0]["metadata"]["name"]
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        await api.create(kinds.POD.path(space, name, "eviction"), body, dry_run=True)
    except ApiError as error:
        return error.status
    return 201


async def test_helm_goes_from_read_only_to_one_namespace_to_all(box, tmp_path):
    async def release(**values):
        flags = "--install", "--take-ownership", "--reset-values", "--force-conflicts"
        await helm("upgrade", *RELEASE, CHART, *flags, on=box, values={"replicas": 0} | values)

    async def doctor():
        status, output, _ = await command("doctor", "--kubeconfig", box.kubeconfig)
        assert status == 0, output
        return output

    async def moves_web_in(space):
        await eventually(same(lambda: nodes_of(box, "web", space), ["b"]), f"{space} to move")
        return {move.namespace for move in await at_rest(service)}

    await release(readOnly=True, config=quick())
    apps = [web(namespace=each, cpu="500m") for each in ("shop", "bank")]
    await box.add(node("a"), node("b"), ballast("a"), apps, tenant("shop"))
    account = await box.kubeconfig_for("kube-system", "rescheduler")
    async with connect(account, qps=2000) as api, Service(box) as service:
        lease = {(verb, "Lease", "kube-system") for verb in ("create", "update")}
        assert await writes_allowed(box, api) == lease
        refused = await requests_counted(box, code="403")
        await cycles(service)
        status, served = await service.get("/report")
        report = tmp_path / "plan.html"
        await command("plan", "--kubeconfig", box.kubeconfig, "--report", report)
        assert data_of(served)["moves"] == data_of(report.read_text())["moves"] != []
        assert await service.metric("planned_moves") == len(data_of(served)["moves"])
        assert await service.metric("build_info", version=__version__) == 1
        assert "Would move shop/web-" in service.log
        levels = [json.loads(line)["level"].lower() for line in service.log.splitlines()]
        assert levels.count("warning") == 1, service.log
        assert await requests_counted(box, code="403") == refused
        rebound = {"Host": "elsewhere.example"}
        async with aiohttp.request("GET", f"http://{service.address}/report", headers=rebound) as r:
            assert (status, r.status) == (200, 403)
        assert "The installation is read-only" in await doctor()

        await release(config=quick(scope={"namespaces": ["shop"]}))
        assert await service.process.wait() == 0
        await service.__aenter__()
        assert await moves_web_in("shop") == {"shop"}
        await doctor()
        await tune(service, scope={"namespaces": ["deleted", "shop"]})
        await cycles(service)
        assert [await eviction_status(box, api, each) for each in ("shop", "bank")] == [201, 403]
        assert await probe(box.api, "bank") and await service.metric("webhook_reachable") == 1

        # As when a namespace is deleted and made anew: no pod may be gated there.
        await box.api.delete(kinds.ROLE_BINDING.path("shop", "rescheduler-pods"))
        await eventually(lambda: probe(box.api, "shop"), "the webhook to be left out")

        async with webhook_as_shipped(box, service):
            await release(config=quick())
        assert await moves_web_in("bank") == {"shop", "bank"}
    await helm("uninstall", *RELEASE, "--no-hooks", on=box)
