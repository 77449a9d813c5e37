"""Moves beside other controllers, webhooks and autoscalers, under the shipped account."""

import base64
import contextlib
import json
import ssl

from aiohttp import web
from aiohttp.test_utils import TestServer

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.well_known import ROLLOUT_HASH
from rescheduler.sandbox import objects as o
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit.certificates import self_signed
from tests.kit.other_actors import add_rollout, registered, rollouts_defined
from tests.kit.phrases import asks, manifest
from tests.kit.service import (
    at_rest,
    edit,
    eventually,
    held_pods,
    nodes_of,
    reaches,
    settled,
    tune,
    uids_of,
)

API_SERVICE = Kind("APIService", "apiregistration.k8s.io/v1", "apiservices", False)


def crowded(name="web", **more):
    """Two pods on one of two nodes, so that one is worth moving."""
    return [o.node("a"), o.node("b"), *o.deployment(name, "aa", cpu="1500m", **more)]


async def outcomes(service):
    await eventually(service.moves, "a Move")
    return [(move.spec.method, move.phase) for move in await at_rest(service)]


@contextlib.asynccontextmanager
async def serving(handle, folder):
    """Serves HTTPS on loopback, and yields the port and the certificate in base 64."""
    certificate, key = self_signed(folder)
    context, application = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), web.Application()
    context.load_cert_chain(certificate, key)
    application.router.add_route("*", "/{path:.*}", handle)
    server = TestServer(application)
    await server.start_server(ssl=context)
    try:
        yield server.port, base64.b64encode(certificate.read_bytes()).decode()
    finally:
        await server.close()


async def test_a_pod_of_a_rollout_surges_once_its_crd_is_installed(service):
    box = service.box
    async with rollouts_defined(box):
        await box.add(o.node("a"), o.node("b"))
        await add_rollout(box, o.rollout("web", "aa", cpu="1500m"))
        async with Observer(box.api) as observer:
            await tune(service)
            assert await outcomes(service) == [("surge", "Succeeded")]
        assert (await nodes_of(box, "web"), await held_pods(box)) == (["a", "b"], [])
        assert set(observer.fewest.values()) == {2}
        assert all(ROLLOUT_HASH in pod["metadata"]["labels"] for pod in await box.pods("default"))


async def test_a_pod_with_an_injected_sidecar_moves(service, tmp_path):
    async def inject(request):
        asked = (await request.json())["request"]
        patch = [
            {"op": "add", "path": "/spec/containers/-", "value": asks("100m", "proxy")},
            {"op": "add", "path": "/spec/volumes/-", "value": {"name": "envoy", "emptyDir": {}}},
        ]
        answer = {"uid": asked["uid"], "allowed": True, "patchType": "JSONPatch"}
        answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(review | {"response": answer})

    async def injecting():
        tried = await box.api.create(kinds.POD.path("default"), o.pod("probe"), dry_run=True)
        return len(tried["spec"]["containers"]) == 2

    box = service.box
    async with serving(inject, tmp_path) as (port, authority):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        hook = {
            "name": "inject.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
            "rules": [rule | {"operations": ["CREATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        async with registered(box, kinds.WEBHOOK_REGISTRATION, "sidecars", webhooks=[hook]):
            await eventually(injecting, "the injector to be called")
            await box.add(c.lopsided(), o.deployment("web", "a", cpu=1))
            await tune(service)
            assert await outcomes(service) == [("surge", "Succeeded")]
            [moved] = await settled(box, "web", 1)
    assert (moved["spec"]["nodeName"], moved["spec"]["containers"][1]["name"]) == ("b", "proxy")


async def test_a_pod_that_a_daemon_set_selects_too_surges_and_is_not_adopted(service):
    box, labels = service.box, {"app": "web"}
    await box.add(c.lopsided(), o.deployment("web", "a", cpu=1))
    spec = {"containers": [asks("1m")], "nodeSelector": {"agent": "wanted"}}
    template = {"metadata": {"labels": labels}, "spec": spec}
    await box.add(c.controller(kinds.DAEMON_SET, "agent", labels, template=template))
    async with Observer(box.api) as observer:
        await tune(service)
        assert await outcomes(service) == [("surge", "Succeeded")]
    assert observer.fewest["default/web"] == 1


async def test_no_pod_is_evicted_from_a_full_quota_while_another_workload_waits(service):
    box = service.box
    await box.add(crowded(), c.quota(hard={"pods": "2"}))
    await box.add(o.deployment("waiter", [None])[0])
    before = await uids_of(box, "web")
    await tune(service)
    await reaches(service, "refused_pods", 2, reason="quota")
    assert (await service.moves(), await uids_of(box, "web")) == ([], before)

    await edit(box, kinds.DEPLOYMENT, "waiter", {"spec": {"replicas": 0}})
    assert await outcomes(service) == [("evict", "Succeeded")]


async def test_the_real_hpa_ends_with_the_replicas_that_it_began_with(service, tmp_path):
    box, version = service.box, kinds.POD_METRICS.api_version

    async def metrics(request):
        """Stands in for metrics-server: each running pod uses 87% of the memory that it asks."""
        if not request.path.endswith("/pods"):
            pods = {"name": "pods", "kind": "PodMetrics", "namespaced": True, "verbs": ["list"]}
            listed = {"kind": "APIResourceList", "groupVersion": version, "resources": [pods]}
            return web.json_response(listed, status=200 if version in request.path else 404)
        use = {"containers": [{"name": "main", "usage": {"cpu": "1m", "memory": "87Mi"}}]}
        items = [
            {"metadata": {"namespace": "default", "name": pod["metadata"]["name"]}} | use
            for pod in await box.pods("default")
            if pod["status"]["phase"] == "Running"
        ]
        return web.json_response({"apiVersion": version, "kind": "PodMetricsList", "items": items})

    async def has_read():
        status = (await box.api.get(kinds.HPA.path("default", "web")))["status"]
        return any(each.get("resource") for each in status.get("currentMetrics") or ())

    async with serving(metrics, tmp_path) as (port, _):
        route = {"type": "ExternalName", "externalName": "localhost"}
        await box.add(manifest(kinds.SERVICE, "metrics", "kube-system", spec=route))
        spec = {
            "group": kinds.POD_METRICS.group,
            "version": "v1beta1",
            "service": {"namespace": "kube-system", "name": "metrics", "port": port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        async with registered(box, API_SERVICE, "v1beta1.metrics.k8s.io", spec=spec):
            await box.add(crowded(memory="100Mi"), c.hpa(None, 2))
            await eventually(has_read, "the autoscaler's first reading")
            # A surge would make it add a replica, and an eviction would overload the other.
            await tune(service)
            await reaches(service, "refused_pods", 2, reason="no-surge")
            stored = await box.api.get(kinds.DEPLOYMENT.path("default", "web"))
    assert (stored["spec"]["replicas"], await nodes_of(box, "web")) == (2, ["a", "a"])
    assert await service.moves() == []
