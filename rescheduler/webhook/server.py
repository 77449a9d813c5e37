"""The HTTPS endpoint. It never denies a pod: at worst the pod is left as it came."""

import base64
import logging
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from rescheduler.cluster import well_known
from rescheduler.cluster.wire import Json
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.steering import json_patch

log = logging.getLogger(__name__)

# The API server takes objects of up to 3 MiB.
LARGEST_REQUEST = 4 << 20


class _Resource(Struct):
    resource: str = ""


class _Request(Struct, rename="camel"):
    uid: str
    resource: _Resource = msgspec.field(default_factory=_Resource)
    namespace: str = ""
    operation: str = ""
    dry_run: bool = False
    object: dict[str, Any] | None = None


class _Review(Struct):
    request: _Request


def application(hints: Hints) -> web.Application:
    """Builds the web application that answers AdmissionReviews."""

    async def review(http: web.Request) -> web.Response:
        if (size := http.content_length or 0) > LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, size)
        try:
            request = msgspec.json.decode(await http.read(), type=_Review).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"Not an AdmissionReview: {error}\n") from None
        response: Json = {"uid": request.uid, "allowed": True}
        try:
            patch = _patch(hints, request)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            # We see an object before it is validated. The API server will say what is wrong.
            log.warning("Left a malformed object in %s unsteered: %r", request.namespace, error)
            patch = []
        if patch:
            encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        body = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }
        return web.Response(body=msgspec.json.encode(body), content_type="application/json")

    app = web.Application(client_max_size=LARGEST_REQUEST)
    app.router.add_post("/{path:.*}", review)
    return app


def _patch(hints: Hints, request: _Request) -> list[Json]:
    if request.operation != "CREATE" or request.object is None:
        return []
    if request.resource.resource == "pods":
        hint = hints.for_pod(request.namespace, request.object, request.dry_run)
        return json_patch(request.object, hint) if hint else []
    # A probe may name a Move, to learn whether we would steer that Move's replacement.
    move = (request.object["metadata"].get("labels") or {}).get(well_known.PROBE)
    if move is None or not request.dry_run or not hints.active:
        return []
    if move and not hints.awaits(request.namespace, move):
        return []
    return [{"op": "add", "path": "/metadata/annotations", "value": {well_known.PROBE: "answered"}}]
