"""No harm from a dying node, a bad node or a strict policy, and blame where it belongs."""

import asyncio

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.moves.writer import path_of
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit import troubles
from tests.kit.groups import pair
from tests.kit.service import (
    STILL,
    at_rest,
    cycles,
    edit,
    ended,
    eventually,
    held_pods,
    in_phase,
    nodes_of,
    order,
    reaches,
    reread,
    same,
    settled,
    surge_held,
    tune,
    uids_of,
)

ROLE = kinds.CLUSTER_ROLE.path(name="rescheduler-pods")


def only_replicas(count, namespace="default"):
    return [deployment(f"app{i}", ["a"], namespace, cpu="400m") for i in range(count)]


@pytest.mark.parametrize("ready_first", [False, True])
async def test_a_surge_whose_origin_dies_is_finished(service, ready_first):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    await tune(service, **STILL, moves={"soak": "4m"})
    move = await surge_held(box)
    if ready_first:
        box.kubelet.reset()
        await settled(box, "web", 2)
    await troubles.set_node_ready(box, "a", False)
    await cycles(service)
    box.kubelet.reset()
    assert (await ended(box, move)).phase == "Succeeded"
    assert await nodes_of(box, "web") == ["b"]


async def test_a_deleted_move_keeps_the_replacement_of_a_pod_whose_node_is_dead(service):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    await tune(service, **STILL, moves={"soak": "4m"})
    move = await order(box, "web", "b")
    await settled(box, "web", 2)
    await box.api.delete(path_of(move))
    await troubles.set_node_ready(box, "a", False)
    await eventually(same(lambda: nodes_of(box, "web"), ["b"]))


@pytest.mark.parametrize("fault", ["starts no pod", "its pods crash"])
async def test_a_bad_node_takes_no_workload_down_and_is_avoided(service, fault):
    box = service.box
    await box.add(node("a"), node("bad"), only_replicas(9))
    before = {each["metadata"]["uid"] for each in await box.pods()}
    box.kubelet.holds = lambda pod: fault == "starts no pod"
    timeout = "3s" if fault == "starts no pod" else "5m"
    async with troubles.crashing_on(box, "bad", after=1):
        await tune(service, moves={"probation": "1m", "timeout": timeout})
        await eventually(service.moves)
        moves = await at_rest(service)
    assert {(move.phase, move.status.blame) for move in moves} == {("Failed", "node")}
    assert len(moves) == 2
    assert {each["metadata"]["uid"] for each in await box.pods()} == before

    box.kubelet.reset()
    # First, or a move to the new node may begin with a minute's probation.
    await tune(service)
    await box.add(node("good"))
    await eventually(lambda: nodes_with(box, "good"))
    assert {move.spec.target for move in (await at_rest(service))[2:]} == {"good"}


async def nodes_with(box, name):
    return [each for each in await box.pods() if each["spec"].get("nodeName") == name]


async def test_a_replacement_that_fails_after_its_move_is_a_miss_and_is_moved_again(service):
    box = service.box
    await box.add(node("a"), node("b"), only_replicas(2))
    move = await ended(box, await order(box, "app0", "b"))
    await cycles(service, 4)
    assert (await reread(box, move)).phase == "Succeeded"
    await troubles.set_pod_ready(box, (await settled(box, "app0", 1))[0], False)

    async def failed():
        status = (await reread(box, move)).status
        return status.phase, status.blame, "stopped serving" in status.message

    await eventually(same(failed, ("Failed", "node", True)))
    assert (await ended(box, await order(box, "app1", "b"))).phase == "Cancelled"
    assert (await settled(box, "app0", 1))[0]["spec"]["nodeName"] == "a"


@pytest.mark.parametrize(("may_try", "short"), [(True, 0), (False, 1)])
async def test_a_template_that_pod_security_now_refuses_costs_one_pod_at_most(
    service, may_try, short
):
    box = service.box
    apps = [c.web("aa", f"app{i}", "300m", strategy=c.RECREATE) for i in range(6)]
    await box.add(node("a"), [node(name) for name in "bcd"], apps)
    await troubles.pod_security(box, "default", "restricted")
    rules = (await box.api.get(ROLE))["rules"]
    # The account of release 0.1 may not create a pod, even as a dry run.
    older = [rule for rule in rules if may_try or rule["verbs"] != ["create", "delete"]]
    await box.api.patch(ROLE, {"rules": older})
    eager = {"perNode": 9, "backoff": {"first": "1ms"}, "breaker": {"misses": 10}}
    try:
        await tune(service, budgets={"perNode": 9} if may_try else eager, moves={"timeout": "2s"})
        await eventually(service.moves)
        first = (await eventually(lambda: with_phase(service, "Failed")))[0]
        await cycles(service, 5)
    finally:
        await tune(service, **STILL)
        await box.api.patch(ROLE, {"rules": rules})
    assert len(await box.pods()) == 12 - short
    assert ("violates PodSecurity" if may_try else "made no replacement") in first.status.message


async def with_phase(service, phase):
    return [move for move in await service.moves() if move.phase == phase]


async def test_an_eviction_webhook_that_fails_closed_is_named_and_its_namespace_waits(service):
    box = service.box
    await box.add(node("a"), node("b"), only_replicas(6, "guarded"))
    async with troubles.eviction_webhook_down(box, "guarded"), Observer(box.api) as observer:
        await tune(service)
        await eventually(service.moves)
        moves = await at_rest(service)
        assert (len(moves), observer.departures, await held_pods(box)) == (2, 0, [])
        assert all('failed calling webhook "guard.example' in m.status.message for m in moves)
        await reaches(service, "refused_pods", lambda count: count > 2, reason="backoff")
        await box.add(only_replicas(1))
        [other] = await eventually(lambda: with_phase(service, "Succeeded"))
    assert other.namespace == "default"


async def test_a_scale_from_2_to_4_to_3_in_mid_surge_is_no_miss(service):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a", "a"]))
    move = await surge_held(box)
    box.kubelet.holds = lambda pod: pod["metadata"]["uid"] == move.status.replacement_uid
    await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 4}})

    async def ready():
        found = await box.api.get(kinds.DEPLOYMENT.path("default", "web"))
        return found["status"].get("readyReplicas")

    await eventually(same(ready, 3))
    await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 3}})
    move = await ended(box, move)
    assert (move.phase, move.status.misses, "scaled" in move.status.message) == (
        "Cancelled",
        0,
        True,
    )
    await settled(box, "web", 3)


async def test_a_pod_that_stops_more_slowly_than_the_timeout_is_no_miss(service):
    box = service.box
    await box.add(node("a"), node("b"), pair("db"))
    await tune(service, **STILL, allow={"statefulSets": True}, moves={"timeout": "4s"})
    box.kubelet.stop_delay = 5
    move = await ended(box, await order(box, "db", "b", "member"))
    assert (move.phase, move.finished - move.started > 4) == ("Succeeded", True)


async def test_the_emergency_stop_rolls_back_and_holds_whatever_the_config_says(service, cli):
    box = service.box
    await box.add(node("a"), node("b"), only_replicas(6))
    before = await uids_of(box, "app0")
    move = await surge_held(box, "app0")
    await box.kubectl("annotate", "namespace", "kube-system", f"{well_known.PAUSED}=incident 7")
    assert "incident 7" in (await ended(box, move)).status.message
    box.kubelet.reset()
    await tune(service, mode="auto")
    await reaches(service, "planned_moves", lambda count: count > 0)
    ordered = await ended(box, await order(box, "app1", "b"))
    assert (ordered.phase, len(await service.moves())) == ("Cancelled", 2)
    assert (await service.metric("paused"), await uids_of(box, "app0")) == (1, before)
    for command in ("doctor", "plan"):
        said = await asyncio.to_thread(cli, command, "--kubeconfig", box.kubeconfig)
        assert "incident 7" in " ".join((said.out + said.err).split())

    await box.kubectl("annotate", "namespace", "kube-system", f"{well_known.PAUSED}-")
    await eventually(lambda: with_phase(service, "Succeeded"))
    assert await service.metric("paused") == 0


async def test_a_surge_that_admission_refuses_is_rolled_back_with_the_cause(service):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    await troubles.pod_security(box, "default", "restricted")
    move = await in_phase(box, await order(box, "web", "b"), "Replacing")
    await eventually(lambda: held_pods(box))
    await tune(service, **STILL, moves={"timeout": "200ms"})
    status = (await ended(box, move)).status
    assert (status.blame, "violates PodSecurity" in status.message) == ("namespace", True)
    assert await held_pods(box) == []
