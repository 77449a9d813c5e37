"""Assistance never does worse than none, and leaves no gap where there is time."""

import asyncio
import time

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import seconds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.moves import timestamp
from rescheduler.sandbox.objects import node
from rescheduler.sandbox.observer import Observer, serving
from tests.kit import cases as c
from tests.kit.other_actors import cordon, registered, try_eviction
from tests.kit.service import STILL, cycles, edit, ended, eventually, refusal, settled, tune

ASSIST = STILL | {"drain": {"assist": True}}
HELD = "is starting a replacement first"
SPOT = {"labels": {"karpenter.sh/capacity-type": "spot"}}
SCALE_DOWN = {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}
DISRUPTED = {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}
ADMISSION = "admissionregistration.k8s.io/v1"
POLICY = Kind("ValidatingAdmissionPolicy", ADMISSION, "validatingadmissionpolicies", False)
BINDING = Kind(f"{POLICY.name}Binding", ADMISSION, "validatingadmissionpolicybindings", False)


async def cordoned(service, *objects, origin=None, **config):
    """Cordons node a, on which these run, and keeps new pods from starting. Returns its pods."""
    box = service.box
    await box.add(node("a", **origin or {}), node("b"), node("c"), objects)
    box.kubelet.holds = lambda pod: True
    await tune(service, **ASSIST, **config)
    await cordon(box, "a")
    return await box.pods()


def only_replicas(count):
    return [c.web(name=f"app{i}", cpu="100m") for i in range(count)]


async def held(box, pods):
    """Tries all the evictions at once, as a drain does. Returns the pods that stay."""
    answers = await asyncio.gather(*(try_eviction(box, pod) for pod in pods))
    assert all(HELD in answer for answer in answers if answer), answers
    return [pod for pod, answer in zip(pods, answers, strict=True) if answer]


async def keep_trying(service, pods, seconds):
    """Lets so long pass, and tries the evictions every 20 s. Returns the pods that stay."""
    for _ in range(seconds // 20):
        service.clock.turn(20)
        pods = await held(service.box, pods)
    return pods


async def starting(box, count):
    """Waits until so many replacements are on a node and not Ready, and returns them."""

    async def there():
        found = [p for p in await box.pods() if p["spec"].get("nodeName") and not serving(p)]
        return found if len(found) == count else None

    return await eventually(there, f"{count} replacements to be bound")


async def outcomes(service):
    return {(await ended(service.box, move)).phase for move in await service.moves()}


@pytest.mark.parametrize(("origin", "notice"), [(SPOT, 30), (SCALE_DOWN, 120)])
@pytest.mark.slow
async def test_under_a_deadline_all_replacements_start_at_once_and_the_hold_ends_in_time(
    timed, origin, notice
):
    box = timed.box
    pods = await cordoned(timed, only_replicas(14), origin=origin, budgets={"concurrent": 2})
    began = timed.clock.time()
    assert await held(box, pods) == pods
    await starting(box, 14)
    for moment, staying in (0.6 * notice, pods), (0.8 * notice, []):
        while (left := began + moment - timed.clock.time()) > 20:
            await keep_trying(timed, pods, 20)
        timed.clock.turn(left)
        assert await held(box, pods) == staying
    box.kubelet.reset()
    assert await outcomes(timed) == {"Succeeded"}


@pytest.mark.parametrize("origin", [DISRUPTED, SCALE_DOWN])
async def test_a_pod_that_fits_nowhere_is_held_only_if_a_node_will_be_bought_for_it(timed, origin):
    box = timed.box
    [pod] = await cordoned(timed, c.web(cpu=6), origin=origin | {"cpu": 8})
    assert await held(box, [pod]) == [pod] * (origin is DISRUPTED)
    if origin is DISRUPTED:
        await box.add(node("bought", cpu=8))
        await cycles(timed)
        assert await held(box, [pod]) == [pod]
        [new] = await starting(box, 1)
        assert new["spec"]["nodeName"] == "bought"


async def test_under_a_deadline_a_pod_that_is_known_to_start_too_slowly_goes_at_once(timed):
    box = timed.box
    pods = await cordoned(timed, only_replicas(2), origin=SPOT)
    for pod, took in zip(pods, (15, 29), strict=True):
        ready = {"type": "Ready", "status": "True"}
        ready["lastTransitionTime"] = timestamp(time.time() + took)
        path = kinds.POD.path("default", pod["metadata"]["name"], "status")
        await box.api.patch(path, {"status": {"conditions": [ready]}})
    await cycles(timed, 1)
    assert await held(box, pods) == pods[:1]


async def test_with_no_deadline_a_hold_lasts_while_the_line_moves(timed):
    box = timed.box
    pods = await cordoned(timed, only_replicas(3), budgets={"concurrent": 1})
    async with Observer(box.api) as observer:
        for left in 3, 2, 1:
            assert len(await held(box, pods)) == left
            [new] = await starting(box, 1)
            assert len(await keep_trying(timed, pods, 200)) == left
            name = new["metadata"]["name"]
            box.kubelet.holds = lambda pod, name=name: pod["metadata"]["name"] != name
            await settled(box, new["metadata"]["labels"]["app"], 1)
    assert (set(observer.fewest.values()), await outcomes(timed)) == ({1}, {"Succeeded"})


@pytest.mark.parametrize(("probed_for", "outcome"), [(1200, "Succeeded"), (30, "Failed")])
async def test_a_hold_lasts_for_as_long_as_a_startup_probe_allows(timed, probed_for, outcome):
    box, probe = timed.box, {"tcpSocket": {"port": 80}, "failureThreshold": probed_for // 10}
    slow = {"containers": [{"name": "main", "image": "app", "startupProbe": probe}]}
    pods = await cordoned(timed, c.web(spec=slow))
    assert await held(box, pods)
    await starting(box, 1)
    await cycles(timed, 1)
    assert bool(await keep_trying(timed, pods, 900)) == (outcome == "Succeeded")
    if outcome == "Succeeded":
        box.kubelet.reset()
    assert await outcomes(timed) == {outcome}


async def test_a_hold_whose_surge_never_gets_its_turn_ends(timed):
    pods = await cordoned(timed, c.web())
    with pytest.MonkeyPatch.context() as patch:
        # As if the leader were stuck.
        patch.setattr("rescheduler.runtime.conditional_lock.ConditionalLock.busy", True)
        assert await held(timed.box, pods)
        assert await keep_trying(timed, pods, 240)
        assert [move.phase for move in await timed.moves()] == ["Pending"]
        assert await keep_trying(timed, pods, 80) == []


@pytest.mark.parametrize("uncordoned", [True, False])
@pytest.mark.slow
async def test_a_drain_that_is_tried_again_is_assisted_again(timed, uncordoned):
    box = timed.box
    pods = await cordoned(timed, c.web())
    async with Observer(box.api) as observer:
        assert await held(box, pods)
        await starting(box, 1)
        await cordon(box, "a", not uncordoned)
        timed.clock.turn(301)
        assert await outcomes(timed) == {"Failed"}
        box.kubelet.reset()
        await box.kubectl("drain", "a")
    assert observer.fewest == {"default/web": 1}


async def test_a_rollout_while_the_eviction_is_held_leaves_no_gap(timed):
    box = timed.box
    pods = await cordoned(timed, c.web())
    async with Observer(box.api) as observer:
        assert await held(box, pods)
        await starting(box, 1)
        await box.kubectl("set", "image", "deployment/web", "main=app:2")

        async def rolled_back():
            assert await held(box, pods)
            return not (await timed.moves())[0].open

        await eventually(rolled_back)
        assert await keep_trying(timed, pods, 60)
        box.kubelet.reset()
        [pod] = await settled(box, "web", 1)
    assert (pod["spec"]["containers"][0]["image"], observer.fewest) == ("app:2", {"default/web": 1})


async def test_a_replacement_that_lands_on_another_node_is_kept(timed):
    box = timed.box
    pods = await cordoned(timed, c.web())
    with box.paused("kube-scheduler"):
        assert await held(box, pods)

        async def ungated():
            return next((p for p in await box.pods() if p["status"].get("nominatedNodeName")), None)

        target = (await eventually(ungated))["status"]["nominatedNodeName"]
        await edit(box, kinds.NODE, target, {"spec": {"taints": [c.TAINT]}})
        [other] = {"b", "c"} - {target}

        async def bound():
            name = (await ungated())["metadata"]["name"]
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": other}}
            path = kinds.POD.path("default", name, "binding")
            return not (await ungated())["spec"].get("schedulingGates") and await box.api.create(
                path, binding
            )

        await eventually(bound)
    box.kubelet.reset()
    move = await ended(box, (await timed.moves())[0])
    assert (move.phase, move.status.landed_on) == ("Succeeded", other)


async def test_a_failed_status_write_does_not_release_the_eviction(timed):
    box = timed.box
    pods = await cordoned(timed, c.web())
    rule = {"apiGroups": [kinds.MOVE.group], "apiVersions": ["*"], "operations": ["UPDATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resources": ["moves/status"]}]},
        "validations": [{"expression": "object.status.phase != 'Pending'"}],
    }
    async with (
        registered(box, POLICY, "no-first-status", spec=policy),
        registered(
            box,
            BINDING,
            "no-first-status",
            spec={"policyName": "no-first-status", "validationActions": ["Deny"]},
        ),
    ):
        trial = c.move(c.web(name="other"), phase="Proposed")
        await box.api.create(kinds.MOVE.path("default"), trial)
        path = kinds.MOVE.path("default", trial["metadata"]["name"], "status")
        await eventually(lambda: refusal(box.api, path, {"status": {"phase": "Pending"}}))
        assert await held(box, pods)
        await starting(box, 1)
    assert "Cannot write the first status" in timed.log


async def test_a_replica_that_stops_leaves_an_assisted_surge_to_go_on(timed):
    box = timed.box
    pods = await cordoned(timed, c.web())
    assert await held(box, pods)
    [new] = await starting(box, 1)
    await timed.stop()
    assert [move.phase for move in await timed.moves()] == ["Landing"]
    assert await held(box, pods) == []
    box.kubelet.reset()
    assert (await settled(box, "web", 1))[0]["metadata"]["uid"] == new["metadata"]["uid"]


@pytest.mark.parametrize(
    ("origin", "key"),
    [(SCALE_DOWN, well_known.NOT_RECREATED), (DISRUPTED, well_known.DO_NOT_DISRUPT), ({}, "")],
)
async def test_an_autoscaler_is_told_that_a_pod_has_its_replacement_while_it_has(
    timed, origin, key
):
    """Both real ones otherwise count the two pods, and buy a node."""
    box = timed.box
    [pod] = await held(box, await cordoned(timed, only_replicas(1), origin=origin))
    path = kinds.POD.path("default", pod["metadata"]["name"])
    await starting(box, 1)
    await cycles(timed)
    [move], marked = await timed.moves(), await box.api.get(path)
    assert move.phase == "Landing"
    assert well_known.set_for_autoscaler(marked["metadata"]["annotations"]) == key
    lasts = well_known.go_duration(marked["metadata"]["annotations"].get(key, ""))
    if origin is DISRUPTED:
        lapses = seconds(marked["status"]["startTime"]) + lasts
        assert lapses - move.started == pytest.approx(300, abs=2)
    await box.api.delete(kinds.MOVE.path("default", move.metadata.name))
    await settled(box, "app0", 1)
    assert not (await box.api.get(path))["metadata"].get("annotations")
