"""The HTTPS endpoint. It never denies a pod, and an eviction only for the time being."""

import base64
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Json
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
    sub_resource: str = ""
    namespace: str = ""
    name: str = ""
    operation: str = ""
    dry_run: bool = False
    object: dict[str, Any] | None = None


class _Review(Struct):
    request: _Request


# From a pod's namespace and name to why its eviction must be tried again later, or to "".
Holds = Callable[[str, str], Awaitable[str]]


def application(hints: Hints, holds: Holds) -> web.Application:
    """Builds the web application that answers AdmissionReviews."""

    async def review(http: web.Request) -> web.Response:
        if (size := http.content_length or 0) > LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, size)
        try:
            request = msgspec.json.decode(await http.read(), type=_Review).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"Not an AdmissionReview: {error}\n") from None
        except ConnectionError:
            # The API server has given up on us, and admits the pod as it is.
            raise web.HTTPRequestTimeout from None
        response: Json = {"uid": request.uid, "allowed": True}
        try:
            patch = _patch(hints, request)
            if _is_foreign_eviction(request) and (
                why := await holds(request.namespace, request.name)
            ):
                # kubectl, autoscalers and managed upgrades all try again after a 429.
                status = {"code": 429, "reason": "TooManyRequests", "message": why}
                response |= {"allowed": False, "status": status}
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


def _is_foreign_eviction(request: _Request) -> bool:
    if request.sub_resource != "eviction" or request.object is None:
        return False
    own = well_known.OWN_EVICTION in (request.object["metadata"].get("annotations") or {})
    return not (own or request.dry_run or (request.object.get("deleteOptions") or {}).get("dryRun"))


def _patch(hints: Hints, request: _Request) -> list[Json]:
    if request.operation != "CREATE" or request.object is None or request.sub_resource:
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
