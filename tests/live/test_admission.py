"""What the webhook takes, and what the shipped policies let our account do."""

import aiohttp

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.client import connect
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox.objects import deployment, node, pod
from rescheduler.webhook.server import LARGEST_REQUEST
from tests.kit.service import eventually, refusal, steering_works

DENIED = "the rescheduler may"


async def post(service, body):
    url = f"https://127.0.0.1:{service.webhook_port}/mutate"
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, data=body, ssl=False) as response,
    ):
        return response.status, await response.text()


async def test_malformed_and_oversized_requests_are_refused(service):
    async def in_chunks():
        yield b" " * (LARGEST_REQUEST + 1)

    deep = b'{"request": {"uid": "1", "object": {"a": ' + b"[" * 100_000
    for body in (b"", b"\xff", b"[]", b"{}", b'{"request": {"uid": 1}}', deep):
        assert (await post(service, body))[0] == 400, body[:40]
    assert (await post(service, in_chunks()))[0] == 413
    await steering_works(service.box)


async def test_a_malformed_pod_is_allowed_unchanged(service):
    request = '"uid": "7", "operation": "CREATE", "resource": {"resource": "pods"}, "object": '
    for broken in ("{}", '{"metadata": 3, "spec": []}', '{"metadata": {"labels": 1}, "spec": {}}'):
        status, text = await post(service, '{"request": {' + request + broken + "}}")
        assert (status, '"response":{"uid":"7","allowed":true}' in text) == (200, True)


async def test_our_account_can_change_only_what_a_move_needs(service):
    box = service.box
    waiting = pod("waiting", spec={"schedulingGates": [{"name": "example.com/other"}]})
    await box.add(node("a"), web := deployment("web", ["a"]), waiting)
    running, gated = (kinds.POD.path("default", p["metadata"]["name"]) for p in (web[-1], waiting))
    forbidden = [
        (running, {"spec": {"activeDeadlineSeconds": 1}}),
        (running, [{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]),
        (running, {"metadata": {"labels": {"app": "other"}}}),
        (running, {"metadata": {"labels": {well_known.TEMPLATE_HASH: "other"}}}),
        (running, {"metadata": {"annotations": {"example.com/note": "x"}}}),
        (running, {"metadata": {"ownerReferences": None}}),
        (running, {"metadata": {"finalizers": ["example.com/hold"]}}),
        (f"{running}/status", {"status": {"phase": "Failed"}}),
        (f"{running}/status", {"metadata": {"labels": {"app": "other"}}}),
        (gated, {"spec": {"schedulingGates": None}}),
        (f"{gated}/status", {"status": {"nominatedNodeName": "a"}}),
        (
            REGISTRATION,
            [{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "secrets"}],
        ),
        (REGISTRATION, [{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]),
    ]
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        # The API server takes a moment to enforce a policy that was just installed.
        await eventually(lambda: refusal(ours, *forbidden[-1]))
        for path, patch in forbidden:
            assert DENIED in await refusal(ours, path, patch), patch
            assert not await refusal(box.api, path, patch), patch
        assert not await refusal(
            ours, running, {"metadata": {"annotations": {well_known.MOVE: "m"}}}
        )
