"""What the webhook takes, and what the shipped policies let our account do."""

import aiohttp
import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.installed import REGISTRATION
from rescheduler.moves.writer import path_of
from rescheduler.sandbox.objects import deployment, node, pod
from rescheduler.webhook.registration import Registration, client_config_patch
from rescheduler.webhook.server import LARGEST_REQUEST
from tests.kit.cases import account, ballast, binding, role
from tests.kit.phrases import manifest
from tests.kit.service import ended, eventually, order, refusal, steering_works

DENIED = "the rescheduler may"
MARK = {well_known.MOVE: "m"}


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
    await box.add(node("a"), web := deployment("web", ["a"]), waiting, ballast("a"))
    running, gated = (kinds.POD.path("default", p["metadata"]["name"]) for p in (web[-1], waiting))
    forbidden = [
        (running, {"spec": {"activeDeadlineSeconds": 1}}),
        (running, [{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]),
        (running, {"metadata": {"labels": {"app": "other"}}}),
        (running, {"metadata": {"labels": {well_known.TEMPLATE_HASH: "other"}}}),
        (running, {"metadata": {"annotations": {"example.com/note": "x"}}}),
        (running, {"metadata": {"annotations": {well_known.DO_NOT_DISRUPT: "true"}}}),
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
        (REGISTRATION, client_config_patch({"url": "https://127.0.0.1:1"})),
        (REGISTRATION, client_config_patch({"service": {"namespace": "default", "name": "web"}})),
        (kinds.POD.path("kube-system", "ballast-a"), {"metadata": {"annotations": MARK}}),
    ]
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        # The API server takes a moment to enforce a policy that was just installed.
        await eventually(lambda: refusal(ours, *forbidden[-1]))
        for path, patch in forbidden:
            assert DENIED in await refusal(ours, path, patch), patch
            assert not await refusal(box.api, path, patch), patch
        assert not await refusal(ours, running, {"metadata": {"annotations": MARK}})


@pytest.mark.parametrize("label", well_known.HASH_LABELS)
async def test_our_account_can_only_put_back_a_hash_that_was_put_aside(service, label):
    box, aside = service.box, well_known.HASH_PUT_ASIDE
    [other] = set(well_known.HASH_LABELS) - {label}
    path = kinds.POD.path("default", "web")
    await box.add(node("a"), pod("web", "a"))

    def labels(changed):
        return {"metadata": {"labels": changed}}

    await box.api.patch(path, labels({label: "x"}))
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        await eventually(lambda: refusal(ours, path, labels({"app": "other"})))
        for changed in {label: "y"}, {label: None, aside: "x"}, {aside: "y"}, {other: "y"}:
            assert "template hash" in await refusal(ours, path, labels(changed)), changed
        await box.api.patch(path, labels({label: None, aside: "x"}))
        for changed in {aside: "y"}, {aside: None}, {aside: None, label: "y"}, {other: "y"}:
            assert "template hash" in await refusal(ours, path, labels(changed)), changed
        await ours.patch(path, labels({aside: None, label: "x"}))


async def test_our_account_cannot_have_a_pod_collected_by_way_of_its_owners(service):
    box = service.box
    await box.add(node("a"), deployment("web", ["a"]), pod("bare", "a"))
    [owned] = await box.pods(app="web")
    web, bare = (kinds.POD.path("default", name) for name in (owned["metadata"]["name"], "bare"))
    replica_set = owned["metadata"]["ownerReferences"][0] | {"controller": False}
    gone = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "gone", "uid": "1"}

    def owners(*references):
        return {"metadata": {"ownerReferences": references}}

    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        await eventually(lambda: refusal(ours, bare, owners(gone)))
        for forbidden in [gone], [replica_set | {"uid": "2"}, gone], [gone | {"kind": "Job"}]:
            assert "who owns" in await refusal(ours, web, owners(*forbidden)), forbidden
        assert not await refusal(ours, web, owners(replica_set, gone))


async def test_our_account_creates_and_deletes_no_pod_and_evicts_none_in_kube_system(service):
    box = service.box
    await box.add(node("a"), pod("web", "a"), ballast("a"))
    uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in await box.pods()}
    new = {"metadata": {"name": "new"}, "spec": pod("new")["spec"]}
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
        for request in (
            lambda: ours.create(kinds.POD.path("default"), new),
            lambda: ours.create(kinds.POD.path("kube-system"), new, dry_run=True),
            lambda: ours.delete(kinds.POD.path("default", "web")),
            lambda: evict(ours, "kube-system", "ballast-a", uids["ballast-a"]),
            lambda: ours.create(kinds.LEASE.path("kube-system"), {"metadata": {"name": "other"}}),
        ):
            with pytest.raises(UserError, match=DENIED):
                await request()
        with pytest.raises(UserError, match="Have an administrator set that"):
            await Registration(ours, "kube-system", "https://127.0.0.1:1").publish(b"")
        await ours.create(kinds.POD.path("default"), new, dry_run=True)
        assert await evict(ours, "default", "web", uids["web"]) is Eviction.ACCEPTED


async def test_a_role_in_one_namespace_cannot_write_the_status_of_a_move(service):
    box = service.box
    everything = {"apiGroups": ["rescheduler.io"], "resources": ["*"], "verbs": ["*"]}
    granted = role("moves", everything, namespace="default")
    await box.add(manifest(kinds.SERVICE_ACCOUNT, "team", "default"), granted)
    await box.add(binding(granted, account("default", "team"), namespace="default"))
    await box.add(node("a"), deployment("web", ["a"]))
    move, forged = await ended(box, await order(box, "web", "nowhere")), {"status": {"misses": 9}}
    async with connect(await box.kubeconfig_for("default", "team")) as theirs:
        assert not await refusal(theirs, path_of(move), {"spec": {"approved": False}})
        assert "in all namespaces" in await refusal(theirs, path_of(move, "status"), forged)
