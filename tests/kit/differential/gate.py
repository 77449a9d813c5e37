"""A webhook that gates each pod that a ReplicaSet creates, so that it waits to be asked about."""

import base64
import json
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from rescheduler.cluster.kinds import POD, WEBHOOK_REGISTRATION
from rescheduler.sandbox import objects, until
from tests.kit.certificates import self_signed
from tests.kit.phrases import manifest

_OF_REPLICA_SET = (
    "has(object.metadata.ownerReferences) && "
    "object.metadata.ownerReferences.exists(owner, owner.kind == 'ReplicaSet')"
)


@asynccontextmanager
async def gating(box):
    tls, (certificate, key) = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        self_signed(box.kubeconfig.parent),
    )
    tls.load_cert_chain(certificate, key)
    app = web.Application()
    app.router.add_post("/", _review)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        await box.add(_registration(runner.addresses[0][1], certificate.read_bytes()))
        await until(lambda: _is_called(box), what="the API server to call the webhook")
        yield
    finally:
        await box.api.delete(WEBHOOK_REGISTRATION.path(name="gate"))
        await runner.cleanup()


async def _review(request):
    review = await request.json()
    patch = [{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "example.com/ask"}]}]
    review["response"] = {
        "uid": review.pop("request")["uid"],
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
    }
    return web.json_response(review)


async def _is_called(box):
    pod = objects.deployment("any", on=[None])[-1]
    answer = await box.api.create(POD.path("default"), pod, dry_run=True)
    return "schedulingGates" in answer["spec"]


def _registration(port, certificate):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "gate.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "rules": [rule | {"operations": ["CREATE"]}],
        "matchConditions": [{"name": "of-a-replica-set", "expression": _OF_REPLICA_SET}],
        "clientConfig": {
            "url": f"https://127.0.0.1:{port}/",
            "caBundle": base64.b64encode(certificate).decode(),
        },
    }
    return manifest(WEBHOOK_REGISTRATION, "gate", webhooks=[webhook])
