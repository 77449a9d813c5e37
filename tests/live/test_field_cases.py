"""Failures reported against other tools that need a live cluster. Each test ends with its twin.

A bare number is an issue of kubernetes-sigs/descheduler.
"""

import json
import math

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.moves import timestamp
from rescheduler.kube.installed import REGISTRATION
from rescheduler.moves.writer import path_of
from rescheduler.sandbox.objects import deployment, disruption_budget, node
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import Service
from tests.kit.command import command
from tests.kit.groups import pair
from tests.kit.proxies import Balancer
from tests.kit.service import (
    STILL,
    at_rest,
    cycles,
    edit,
    ended,
    eventually,
    in_phase,
    nodes_of,
    order,
    reaches,
    reread,
    restart,
    same,
    settled,
    steering_works,
    tune,
    uids_of,
)

# The API server does not show the webhook a pod with this label, so it goes where it likes.
UNSEEN = {"app.kubernetes.io/name": "rescheduler"}


def crowded(replicas=4):
    return node("a"), node("b"), deployment("web", ["a"] * replicas, cpu="900m")


async def approved(box, move):
    await box.api.patch(path_of(move), {"spec": {"approved": True}})
    return await ended(box, move)


async def moves_succeed(service):
    await eventually(service.moves)
    return {move.phase for move in await at_rest(service)} == {"Succeeded"}


@pytest.mark.slow
async def test_424_and_994_misses_back_off_and_trip_the_breaker_across_a_restart(service):
    box = service.box
    web, api = deployment("web", ["a"], labels=UNSEEN), deployment("api", ["a"])
    roomy = [node(name, cpu=64, memory="256Gi") for name in "ac"]
    await box.add(roomy, node("b", cpu=1, memory="1Gi"), web, api)
    await tune(service, **STILL, budgets={"backoff": {"first": "1ms"}})
    for count in (1, 2):
        await settled(box, "web", 1)
        miss = await ended(box, await order(box, "web", "b"))
        assert (miss.phase, miss.status.landed_on, miss.status.misses) == ("Missed", "c", count)
        await cycles(service)
    await tune(service, **STILL, budgets={"breaker": {"misses": 2}})
    await restart(service)
    halted = await in_phase(box, await order(box, "api", "b"), "Pending")
    await reaches(service, "breaker_open", 1)
    await cycles(service)
    assert "all are halted" in (await reread(box, halted)).status.message

    await tune(service, **STILL)
    assert (await ended(box, halted)).phase == "Succeeded"
    refused = await ended(box, await order(box, "web", "b"))
    assert f"waits until {timestamp(miss.finished + 2 * 300)}" in refused.status.message


async def test_786_one_replica_with_no_budget_stays_or_surges(service):
    box = service.box
    await box.add(node("a"), node("b"), [deployment(n, ["a"], cpu="1800m") for n in ("x", "y")])
    async with Observer(box.api) as observer:
        await tune(service, surge=False)
        await reaches(service, "refused_pods", 2, reason="only-replica")
        assert (await ended(box, await order(box, "x", "b", "evict"))).phase == "Cancelled"
        assert observer.departures == 0
        await tune(service)
        await eventually(lambda: observer.departures)
    assert observer.fewest == {"default/x": 1, "default/y": 1}


async def test_1712_three_replicas_move_one_at_a_time(service):
    box = service.box
    await box.add(crowded(3), node("c"))
    box.kubelet.holds = lambda pod: True
    async with Observer(box.api) as observer:
        await tune(service, surge=False)
        await in_phase(box, (await eventually(service.moves))[0], "Landing")
        await cycles(service, 4)
        assert len(await service.moves()) == 1
        box.kubelet.reset()
        assert await moves_succeed(service)
    assert (await nodes_of(box, "web"), observer.fewest) == (["a", "b", "c"], {"default/web": 2})


async def test_1805_a_budget_that_allows_nothing_blocks_the_preview_and_the_run(service):
    box = service.box
    await box.add(crowded(), disruption_budget("web", min_available=4))
    before = await uids_of(box, "web")
    await tune(service, surge=False)
    config = box.kubeconfig.parent / "no-surge.yaml"
    config.write_text("{surge: false, minPodAge: 0s}")
    preview = ("plan", "--kubeconfig", box.kubeconfig, "--config", config, "-o", "json")
    plan = json.loads((await command(*preview))[1])
    assert plan["moves"] == []
    assert "PodDisruptionBudget web allows no disruption" in plan["refused"][0]["reason"]
    await reaches(service, "refused_pods", lambda count: count > 0, reason="disruption-budget")
    assert (await service.moves(), await uids_of(box, "web")) == ([], before)

    await edit(box, kinds.DISRUPTION_BUDGET, "web", {"spec": {"minAvailable": 3}})
    assert await moves_succeed(service)


async def test_kubernetes_64923_the_successor_of_a_planned_pod_is_untouched(service):
    box = service.box
    await box.add(node("a"), pair("db"))
    await tune(service, **STILL, allow={"statefulSets": True})
    planned = await uids_of(box, "db")
    await box.api.delete(kinds.POD.path("default", "db-1"), grace=0)
    await settled(box, "db", 2)
    successors = await uids_of(box, "db")
    await box.add(node("b"))
    await cycles(service)
    [old] = planned - successors
    stale = await ended(box, await order(box, "db", "b", "member", podUID=old))
    assert (stale.phase, "recreated" in stale.status.message) == ("Cancelled", True)
    assert await uids_of(box, "db") == successors

    assert (await ended(box, await order(box, "db", "b", "member"))).phase == "Succeeded"


@pytest.mark.parametrize(("value", "outcome"), [("false", "Cancelled"), ("true", "Succeeded")])
async def test_karpenter_1167_a_pod_pinned_after_the_plan_stays(service, value, outcome):
    box = service.box
    await box.add(crowded(2))
    await tune(service, **STILL, surge=False)
    move = await order(box, "web", "b", "evict", approved=False)
    await edit(
        box, kinds.POD, move.spec.pod, {"metadata": {"annotations": {well_known.EVICT: value}}}
    )
    assert (await approved(box, move)).phase == outcome
    assert (move.spec.pod_uid in await uids_of(box, "web")) == (value == "false")


@pytest.mark.slow
async def test_autoscaler_2715_evictions_stop_without_the_registration(service):
    box = service.box
    await box.add(crowded())
    before, registration = await uids_of(box, "web"), await box.api.get(REGISTRATION)
    await box.api.delete(REGISTRATION)
    # This one is already past the planner, so only the probe before its eviction can stop it.
    move = await ended(box, await order(box, "web", "b"))
    assert (move.phase, "is missing" in move.status.message) == ("Cancelled", True)
    await box.api.delete(path_of(move))
    await tune(service)
    await cycles(service, 3)
    assert await service.metric("webhook_reachable") == 0
    assert (await service.moves(), await uids_of(box, "web")) == ([], before)
    # With no probe, an alert must not fire on the last one.
    await tune(service, mode="observe")
    await cycles(service, 2)
    assert math.isnan(await service.metric("webhook_reachable"))

    await box.add(registration | {"metadata": {"name": "rescheduler"}})
    await tune(service)
    assert await moves_succeed(service)


@pytest.mark.slow
async def test_cozystack_3125_pods_are_created_while_the_webhook_is_down(service):
    box = service.box
    await box.add(crowded(1))
    await service.stop()
    await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 2}})
    await edit(box, kinds.DEPLOYMENT, "rescheduler", {"spec": {"replicas": 2}}, "kube-system")
    await settled(box, "web", 2)

    async def ours():
        return [bool(pod["spec"].get("nodeName")) for pod in await box.pods("kube-system")]

    await eventually(same(ours, [True, True]))
    await edit(box, kinds.DEPLOYMENT, "rescheduler", {"spec": {"replicas": 0}}, "kube-system")
    await box.add(node("c"))
    await restart(service)
    assert (await ended(box, await order(box, "web", "c"))).phase == "Succeeded"


async def test_autoscaler_6884_evictions_stop_when_the_webhook_answers_late(installed):
    box = installed
    await box.add(crowded())
    before = await uids_of(box, "web")
    async with Balancer() as balancer, balancer.replica(box) as service:
        await steering_works(box)
        balancer.delay = 2.5
        await tune(service)
        await reaches(service, "refused_pods", lambda count: count > 0, reason="unsteerable")
        await cycles(service, 1)
        assert await service.ready()
        assert await service.metric("webhook_reachable") == 0
        assert (await service.moves(), await uids_of(box, "web")) == ([], before)

        balancer.delay = 0
        assert await moves_succeed(service)


async def test_1882_nothing_moves_while_the_watch_on_budgets_is_not_synced(installed):
    box, role = installed, kinds.CLUSTER_ROLE.path(name="rescheduler")
    await box.add(crowded())
    rules = (await box.api.get(role))["rules"]
    async with Service(box, "--watch-silence", "4") as service:
        await box.api.patch(role, {"rules": [r for r in rules if r["apiGroups"] != ["policy"]]})
        await eventually(lambda: "Cannot watch poddisruptionbudgets" in service.log)
        await tune(service)
        budgets = {"resource": "poddisruptionbudgets"}
        age = await service.metric("watch_age_seconds", **budgets)
        await reaches(service, "watch_age_seconds", lambda now: now > age + 2, **budgets)
        assert "poddisruptionbudgets" in (await service.get("/readyz"))[1]
        assert await service.moves() == []

        await box.api.patch(role, {"rules": rules})
        assert await moves_succeed(service)


@pytest.mark.slow
async def test_kopf_787_a_silently_dead_watch_is_unready_until_it_reconnects(installed, relay):
    box = installed
    async with Service(box, "--watch-silence", "3", kubeconfig=relay.kubeconfig) as service:
        await tune(service)
        relay.freeze()
        await eventually(same(service.ready, False))
        assert (await service.get("/healthz"))[0] == 200
        await box.add(crowded())
        assert not await service.ready()

        relay.thaw()
        await eventually(service.ready)
        assert await moves_succeed(service)
