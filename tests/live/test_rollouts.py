"""Rollouts and scaling through the real controllers and scheduler."""

import json
import signal

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.sandbox.objects import deployment, namespace, node
from rescheduler.sandbox.objects import pod as bare_pod
from rescheduler.sandbox.objects import service as kube_service
from tests.kit import cases as c
from tests.kit import rollouts as r
from tests.kit.command import command
from tests.kit.new_pods import admitted
from tests.kit.proxies import Balancer
from tests.kit.service import (
    STILL,
    cycles,
    edit,
    eventually,
    flow,
    held_pods,
    reaches,
    same,
    steering_works,
    tune,
)
from tests.kit.troubles import freeze_unbound_pods

NODES = [node(f"{zone}{n}", zone=zone) for zone in "abc" for n in (1, 2, 3)]
# The scheduler would choose any other nodes before these.
ON = ["a1", "b1", "c1"]
BALLAST = [c.ballast(name, cpu=1) for name in ON]
# Uneven load is no reason to leave them.
KEEP = STILL | {"balance": 0}


@pytest.fixture
async def service(service):
    """An earlier test may have left it wary of gating pods."""
    await service.box.add(
        namespace("probe", {well_known.STEER_NEW_PODS: "true"}), bare_pod("p", "x", "probe")
    )

    async def gates():
        return "schedulingGates" in (await admitted(service.box, namespace="probe"))["spec"]

    await eventually(gates)
    await service.box.api.request(
        "DELETE", kinds.POD.path("probe", "p"), params={"gracePeriodSeconds": 0}
    )
    return service


def rolling(surge, unavailable):
    return {
        "type": "RollingUpdate",
        "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable},
    }


async def costs(box, app="web"):
    """The nodes of the pods that have a deletion cost, the lowest first."""
    found = [
        (int(cost), pod["spec"]["nodeName"])
        for pod in await box.pods(app=app)
        if (cost := pod["metadata"].get("annotations", {}).get(well_known.DELETION_COST))
    ]
    return [name for _, name in sorted(found)]


async def has_costs(box, count, app="web"):
    async def there():
        return len(await costs(box, app)) == count

    await eventually(there, f"{count} deletion costs")


async def test_every_strategy_inherits_and_spreads_hold(service):
    box, spread = service.box, c.spreading
    apps = {
        "surging": {"strategy": rolling(1, 0), "spec": spread("surging")},
        "doubling": {"strategy": rolling("100%", 0)},
        "dipping": {"strategy": rolling(0, 1)},
        "recreated": {"strategy": c.RECREATE},
    }
    await box.add(NODES, BALLAST, [deployment(app, ON, **more) for app, more in apps.items()])
    await tune(service, **KEEP)
    before = await r.deployments(box)
    async with r.Spreads(box.api) as spreads:
        for _ in range(2):
            await r.roll_out_all(box)
            assert await r.layout(box) == dict.fromkeys(apps, ON)
    assert (spreads.skew["surging"], spreads.fewest["default/surging"]) == (1, 3)
    assert await service.moves() == await held_pods(box) == []
    assert not any("affinity" in pod["spec"] for pod in await box.pods("default"))
    # Nothing but the test has written to them, so a GitOps tool sees no drift.
    generations = [
        [x["metadata"]["generation"] for x in each] for each in (before, await r.deployments(box))
    ]
    assert {new - old for old, new in zip(*generations, strict=True)} <= {0, 2}


async def test_rollouts_that_overlap_and_a_rollback_end_where_the_pods_were(service):
    box = service.box
    await box.add(NODES, BALLAST, made := deployment("web", ON))
    await tune(service, **KEEP)
    for last in (r.new_release(), {"spec": {"template": {"metadata": {"annotations": None}}}}):
        box.kubelet.holds = lambda _: True
        await edit(box, kinds.DEPLOYMENT, "web", r.new_release())

        async def surged():
            return sum(bool(pod["spec"].get("nodeName")) for pod in await box.pods(app="web")) == 4

        await eventually(surged)
        held = {pod["metadata"]["uid"] for pod in await box.pods(app="web")}
        box.kubelet.holds = lambda pod, held=held: pod["metadata"]["uid"] in held
        await r.change(box, lambda _, last=last: last)
        assert await r.layout(box) == {"web": ON}
    owners = {pod["metadata"]["ownerReferences"][0]["name"] for pod in await box.pods(app="web")}
    assert made[1]["metadata"]["name"] in owners


async def test_pods_that_have_grown_keep_the_nodes_that_have_room(service):
    box = service.box
    await box.add(NODES, BALLAST[1:], c.ballast("a1", cpu=3), deployment("web", ON))
    await tune(service, **KEEP)
    grown = {"spec": {"template": {"spec": c.sized({"cpu": "1500m"})}}}
    grown["spec"]["template"]["spec"]["containers"][0]["image"] = "next"
    await r.change(box, lambda _: grown)
    moved, *kept = (await r.layout(box))["web"]
    assert (moved in ("a2", "a3"), kept) == (True, ["b1", "c1"])


def measuring(box):
    """While the history of use is being read, pods would only inherit."""
    return {"prometheus": {"url": box.prometheus.url}, "load": {"history": "0s"}}


async def beside_a_server(service, on, served_on, **config):
    box = service.box
    local = kube_service("db", trafficDistribution="PreferSameNode")
    web = deployment("web", on, spec=c.spreading("web"))
    await box.add(NODES, web, deployment("db", served_on, annotations=c.PIN), local)
    await box.prometheus.load([flow("web", "db", 50e6)])
    await tune(service, **STILL, **measuring(box), **config)
    await reaches(service, "traffic_bytes_per_second", lambda rate: rate > 0)


@pytest.mark.slow
async def test_a_rollout_carries_out_the_plan_and_history_says_that_it_was_free(service):
    box = service.box
    await beside_a_server(service, ["a2", "b3", "c1"], ON, mode="approve")
    await r.roll_out_all(box, ["web"])
    assert (await r.layout(box))["web"] == ["a2", "b3", "c1"]
    await tune(service, **STILL, **measuring(box))
    async with r.Spreads(box.api) as spreads:
        await r.roll_out_all(box, ["web"])
    assert ((await r.layout(box))["web"], spreads.skew["web"], await service.moves()) == (ON, 1, [])

    async def improved():
        printed = (await command("history", "-o", "json", "--kubeconfig", box.kubeconfig))[1]
        return json.loads(printed)["total"]["podsImproved"] >= 2

    await eventually(improved)
    assert await service.metric("history_gain_total", by="rollouts") > 0
    assert "Free, in rollouts" in (await command("history", "--kubeconfig", box.kubeconfig))[1]


async def test_a_scale_out_joins_its_peers_and_a_scale_in_removes_the_worst_placed(service):
    box = service.box
    await beside_a_server(service, ["a3", "b1", "c1"], ON)
    assert await costs(box) == []
    await r.scale_all(box, 4, ["web"])
    assert (await r.layout(box))["web"] == ["a1", "a3", "b1", "c1"]
    await has_costs(box, 4)
    await r.scale_all(box, 3, ["web"])
    assert (await r.layout(box))["web"] == ON
    await tune(service, **STILL, keepPlacement=False)
    await has_costs(box, 0)


async def test_under_pack_a_halved_workload_empties_two_of_four_nodes(service):
    box, names = service.box, list("abcd")
    await box.add(map(node, names), deployment("web", names * 4, cpu=1))
    await tune(service, **STILL, objective="pack")
    await r.scale_all(box, 15)
    await r.scale_all(box, 16)
    await has_costs(box, 16)
    await r.scale_all(box, 8)
    assert (len(set((await r.layout(box))["web"])), await service.moves()) == (2, [])


@pytest.mark.slow
async def test_an_owners_deletion_cost_is_never_touched_and_release_takes_ours_off(service):
    box, own = service.box, {well_known.DELETION_COST: "7"}
    await box.add(NODES, deployment("web", ON), deployment("api", ON, annotations=own))
    await r.scale_all(box, 4)
    await has_costs(box, 4)
    await cycles(service)
    notes = [pod["metadata"]["annotations"] for pod in await box.pods(app="api")]
    assert {each[well_known.DELETION_COST] for each in notes} == {"7"}
    await tune(service, **STILL, mode="observe")
    await command("release", "--kubeconfig", box.kubeconfig)
    assert await costs(box) == []


@pytest.mark.parametrize("stopped", [False, True])
async def test_the_emergency_stop_leaves_a_rollout_to_the_scheduler(service, stopped):
    box, path = service.box, kinds.NAMESPACE.path(name="kube-system")
    await box.add(NODES, BALLAST, deployment("web", ON))
    await tune(service, **KEEP)
    try:
        await box.api.patch(path, {"metadata": {"annotations": {well_known.PAUSED: str(stopped)}}})
        await reaches(service, "paused", stopped)
        await r.roll_out_all(box)
    finally:
        await box.api.patch(path, {"metadata": {"annotations": {well_known.PAUSED: None}}})
    assert ((await r.layout(box))["web"] == ON) != stopped


async def test_a_policy_that_keeps_us_from_lifting_a_gate_stops_no_rollout(service):
    box = service.box
    await box.add(NODES, deployment("web", ON))
    await freeze_unbound_pods(box)
    async with r.Spreads(box.api) as observer:
        await r.roll_out_all(box)
    assert (observer.fewest["default/web"], await held_pods(box)) == (3, [])
    assert "is replaced, since its gate cannot be lifted" in service.log


async def test_by_preference_a_rollout_inherits_with_no_gate(service):
    box = service.box
    await box.add(NODES, BALLAST, deployment("web", ON))
    await tune(service, **KEEP, steering="preferred")
    await r.roll_out_all(box)
    assert await r.layout(box) == {"web": ON}
    notes = [pod["metadata"]["annotations"] for pod in await box.pods(app="web")]
    assert not any(well_known.STEERED in each for each in notes)


@pytest.mark.slow
async def test_a_rollout_ends_while_the_leader_hangs_and_with_no_replica_at_all(installed):
    box = installed
    await box.add(NODES, deployment("web", ON * 2))
    async with Balancer() as balancer, balancer.replica(box) as one, balancer.replica(box) as two:
        await eventually(lambda: one.leading or two.leading)
        leader = one if one.leading else two
        balancer.ports.remove(leader.webhook_port)
        balancer.hang_up()
        await steering_works(box)
        leader.process.send_signal(signal.SIGSTOP)
        try:
            await r.roll_out_all(box)
        finally:
            await leader.stop(signal.SIGKILL)
        notes = [pod["metadata"]["annotations"] for pod in await box.pods(app="web")]
        assert 0 < sum(well_known.STEERED in each for each in notes) < 6
    await r.roll_out_all(box)
    await eventually(same(lambda: held_pods(box), []))
