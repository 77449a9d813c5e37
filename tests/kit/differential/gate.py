"""A webhook that gates each pod that a ReplicaSet creates, so that it waits to be asked about."""

import base64
import json
import ssl
import tempfile
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rescheduler.cluster.kinds import POD, WEBHOOK_REGISTRATION
from rescheduler.sandbox import objects, until
from tests.kit.differential.disks import manifest

_PEM = serialization.Encoding.PEM
_OF_REPLICA_SET = (
    "has(object.metadata.ownerReferences) && "
    "object.metadata.ownerReferences.exists(owner, owner.kind == 'ReplicaSet')"
)


@asynccontextmanager
async def gating(box):
    tls, certificate = _self_signed()
    app = web.Application()
    app.router.add_post("/", _review)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        await box.add(_registration(runner.addresses[0][1], certificate))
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


def _self_signed():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=gate")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate.public_bytes(_PEM) + secret)
        file.flush()
        tls.load_cert_chain(file.name)
    return tls, certificate.public_bytes(_PEM)
