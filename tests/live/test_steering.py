"""A replacement gets to its node by each of the three ways, or is set free."""

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.selectors import REQUIRED
from rescheduler.sandbox.objects import deployment, node, pod
from rescheduler.sandbox.observer import Observer
from tests.kit.groups import pair
from tests.kit.service import (
    STILL,
    edit,
    ended,
    events,
    eventually,
    held_pods,
    in_phase,
    nodes_of,
    order,
    same,
    settled,
    tune,
    uids_of,
)

STATEFUL = STILL | {"allow": {"statefulSets": True}}


@pytest.mark.parametrize("steering", ["nominated", "required", "preferred"])
async def test_a_replacement_lands_where_the_scheduler_would_not_put_it(service, steering):
    box = service.box
    await box.add(node("a"), node("b", cpu=2), node("roomy", cpu=64), deployment("web", ["a"]))
    before = await service.metric("moves_total", outcome="succeeded")
    move = await ended(box, await order(box, "web", "b", steering=steering))
    [new] = await settled(box, "web", 1)
    assert (move.phase, move.status.landed_on, new["spec"]["nodeName"]) == ("Succeeded", "b", "b")
    assert (REQUIRED in new["spec"]["affinity"]["nodeAffinity"]) == (steering == "required")
    assert await held_pods(box) == []

    async def told():
        return {event["involvedObject"]["kind"] for event in await events(box, "MoveSucceeded")}

    await eventually(same(told, {"Move", "Deployment"}))
    assert await service.metric("moves_total", outcome="succeeded") == before + 1
    assert await service.metric("landing_rate") == 1


async def test_a_stateful_set_moves_by_eviction_and_its_other_pods_are_not_steered(service):
    box = service.box
    await box.add(node("a"), node("b"), node("roomy", cpu=64), db := pair("db"))
    await tune(service, **STATEFUL)
    await edit(box, kinds.POD, "db-1", {"metadata": {"finalizers": ["example.com/slow"]}})
    async with Observer(box.api) as observer:
        move = await in_phase(box, await order(box, "db", "b", "member"), "Replacing")
        other = db[-2] | {"metadata": db[-2]["metadata"] | {"name": "db-2"}}
        other["metadata"]["ownerReferences"][0]["uid"] = move.spec.owner.uid
        del other["spec"]["nodeName"]
        tried = await box.api.create(kinds.POD.path("default"), other, dry_run=True)
        assert "affinity" not in tried["spec"]
        await edit(box, kinds.POD, "db-1", {"metadata": {"finalizers": None}})
        move = await ended(box, move)
    assert (move.phase, move.status.replacement) == ("Succeeded", "db-1")
    assert (await nodes_of(box, "db"), observer.fewest) == (["a", "b"], {"default/db": 1})


@pytest.mark.parametrize("upset", ["target fills up", "target is deleted"])
async def test_a_steered_pod_that_stays_pending_is_replaced_by_an_unsteered_one(service, upset):
    box = service.box
    await box.add(node("a"), node("b"), node("c"), deployment("web", ["a", "a"]))
    await tune(service, **STILL, surge=False)
    with box.paused("kube-controller-manager"):
        move = await in_phase(box, await order(box, "web", "b", "evict", "required"), "Replacing")
        await box.add(pod("fills-a", "a", cpu="3900m"), pod("fills-b", "b", cpu=4))
    await in_phase(box, move, "Landing")
    if upset == "target is deleted":
        await box.api.delete(kinds.NODE.path(name="b"))
        await ended(box, move)
    await tune(service, **STILL, moves={"timeout": "200ms"})
    move = await ended(box, move)
    pods = await settled(box, "web", 2)
    assert move.phase == ("Missed" if upset == "target fills up" else "Cancelled")
    assert move.status.replacement_uid not in await uids_of(box, "web")
    assert not any("affinity" in each["spec"] for each in pods)


async def test_a_gate_does_not_outlive_its_move(service):
    box = service.box
    stray = pod(
        "stray", labels={well_known.GATE: "true"}, annotations={well_known.MOVE: "long-gone"}
    )
    stray["spec"]["schedulingGates"] = [{"name": well_known.GATE}, {"name": "example.com/other"}]
    await box.add(node("a"), stray)

    async def gates():
        return (await box.pods())[0]["spec"]["schedulingGates"]

    await eventually(same(gates, [{"name": "example.com/other"}]))
