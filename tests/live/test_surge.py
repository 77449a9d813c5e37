"""Start first, then evict: no gap in service, and a way back from every step."""

import asyncio

import msgspec
import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.moves.writer import path_of
from rescheduler.sandbox import objects
from rescheduler.sandbox.objects import deployment, disruption_budget, node
from rescheduler.sandbox.observer import Observer
from tests.kit.service import (
    STILL,
    cycles,
    edit,
    ended,
    eventually,
    held_pods,
    in_phase,
    nodes_of,
    order,
    same,
    settled,
    surge_held,
    tune,
    uids_of,
)
from tests.kit.troubles import freeze_unbound_pods

SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
OF_WEB = {"labelSelector": "kubernetes.io/service-name=web"}
CORDON = {"spec": {"unschedulable": True}}


@pytest.fixture
async def web(service):
    """One replica on node a, which its budget forbids to evict."""
    box = service.box
    budget = disruption_budget("web", min_available=1)
    await box.add(node("a"), node("b"), deployment("web", ["a"]), budget)
    return box


def ready_in(endpoint_slice):
    endpoints = endpoint_slice["endpoints"] or ()
    return [each["nodeName"] for each in endpoints if each["conditions"]["ready"]]


async def is_as_it_was(box, move):
    [pod] = await settled(box, "web", 1)
    assert pod["metadata"]["uid"] == move.spec.pod_uid
    assert pod["metadata"]["ownerReferences"][0]["controller"]
    assert well_known.MOVE not in pod["metadata"].get("annotations", {})
    assert await held_pods(box) == []


async def test_the_endpoint_slice_never_lacks_a_ready_endpoint(web):
    await web.add(objects.service("web"))

    async def published():
        return next(filter(ready_in, (await web.api.get(SLICES, **OF_WEB))["items"]), None)

    since = (await eventually(published))["metadata"]["resourceVersion"]
    states, text = [], b""
    async with web.api.stream(SLICES, watch="true", resourceVersion=since, **OF_WEB) as chunks:
        assert (await ended(web, await order(web, "web", "b"))).phase == "Succeeded"
        while ["b"] not in states:
            *lines, text = (text + await anext(chunks)).split(b"\n")
            states += [ready_in(msgspec.json.decode(line)["object"]) for line in lines]
    assert all(states), states


async def test_a_replacement_that_never_becomes_ready_is_rolled_back(service, web):
    move = await surge_held(web)
    await tune(service, **STILL, moves={"timeout": "200ms"})
    move = await ended(web, move)
    assert (move.phase, move.status.misses) == ("Failed", 1)
    await is_as_it_was(web, move)


@pytest.mark.parametrize("upset", ["the deadline passes", "the target is deleted"])
async def test_a_rollback_with_a_ready_replacement_keeps_both_originals(service, upset):
    box = service.box
    budget = disruption_budget("web", min_available=1)
    await box.add(node("a"), node("b"), deployment("web", ["a", "a"]), budget)
    originals = await uids_of(box, "web")
    move = await surge_held(box)
    await edit(box, kinds.DISRUPTION_BUDGET, "web", {"spec": {"minAvailable": 3}})
    box.kubelet.reset()
    await in_phase(box, move, "Evicting")
    if upset == "the deadline passes":
        await tune(service, **STILL, moves={"timeout": "200ms"})
    else:
        await box.api.delete(kinds.NODE.path(name="b"))
    assert (await ended(box, move)).status.message.endswith("rolled back")
    await settled(box, "web", 2)
    assert await uids_of(box, "web") == originals


@pytest.mark.parametrize(
    ("kind", "name", "patch", "why"),
    [
        (kinds.NODE, "b", CORDON, "node b is cordoned"),
        (
            kinds.NAMESPACE,
            "default",
            {"metadata": {"labels": {well_known.EVICT: "false"}}},
            "pinned",
        ),
    ],
    ids=["target cordoned", "pinned"],
)
async def test_a_change_in_mid_move_hands_the_pod_back(web, kind, name, patch, why):
    move = await surge_held(web)
    await edit(web, kind, name, patch)
    move = await ended(web, move)
    assert (move.phase, move.status.misses) == ("Cancelled", 0)
    assert why in move.status.message
    await is_as_it_was(web, move)


async def test_a_drain_in_mid_move_finishes_with_no_gap(service, web):
    await tune(service, **STILL, moves={"soak": "4m"})
    async with Observer(web.api) as observer:
        move = await order(web, "web", "b")
        await settled(web, "web", 2)
        # Its view of pods can lag behind ours, and a replacement that is not Ready is rolled back.
        await cycles(service)
        async with asyncio.timeout(90):
            await web.kubectl("drain", "a")
        move = await ended(web, move)
    assert (move.phase, await nodes_of(web, "web")) == ("Succeeded", ["b"])
    assert observer.fewest == {"default/web": 1}


async def test_a_scale_up_in_mid_move_lets_it_finish(web):
    move = await surge_held(web)
    await edit(web, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 3}})
    web.kubelet.reset()
    assert (await ended(web, move)).phase == "Succeeded"
    pods = await settled(web, "web", 3)
    assert sum("affinity" in pod["spec"] for pod in pods) == 1
    assert move.spec.pod_uid not in await uids_of(web, "web")


async def test_a_scale_to_zero_in_mid_move_leaves_no_pod(web):
    move = await surge_held(web)
    await edit(web, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 0}})
    move = await ended(web, move)
    assert (move.phase, "scaled down" in move.status.message) == ("Cancelled", True)
    await settled(web, "web", 0)


async def test_a_rollout_in_mid_move_leaves_no_old_image_and_no_gap(web):
    async with Observer(web.api) as observer:
        move = await surge_held(web)
        await web.kubectl("set", "image", "deployment/web", "main=app:2")
        move = await ended(web, move)
        web.kubelet.reset()

        async def images():
            return [pod["spec"]["containers"][0]["image"] for pod in await web.pods()]

        await eventually(same(images, ["app:2"]))
    assert (move.phase, "rollout" in move.status.message) == ("Cancelled", True)
    assert observer.fewest == {"default/web": 1}


async def test_deleting_the_deployment_in_mid_move_collects_the_detached_pod(web):
    move = await surge_held(web)
    await web.api.delete(kinds.DEPLOYMENT.path("default", "web"))
    assert (await ended(web, move)).phase == "Cancelled"
    await settled(web, "web", 0)


async def test_deleting_the_move_hands_the_pod_back(web):
    move = await surge_held(web)
    await web.api.delete(path_of(move))
    await is_as_it_was(web, move)


async def test_a_replacement_that_we_may_not_edit_is_rolled_back(service, web):
    await freeze_unbound_pods(web)
    move = await in_phase(web, await order(web, "web", "b"), "Landing")
    await tune(service, **STILL, moves={"timeout": "200ms"})
    await is_as_it_was(web, await ended(web, move))


async def test_a_scheduler_that_is_a_minute_behind_causes_no_miss(timed):
    box = timed.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))

    async def queued():
        specs = (pod["spec"] for pod in await box.pods())
        return any("nodeName" not in spec and "schedulingGates" not in spec for spec in specs)

    with box.paused("kube-scheduler"):
        move = await order(box, "web", "b")
        await eventually(queued)
        timed.clock.turn(60)
        await cycles(timed, 4)
    assert ((await ended(box, move)).phase, await nodes_of(box, "web")) == ("Succeeded", ["b"])
