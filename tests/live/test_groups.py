"""Members of groups, moves on request and `pauseWhen`, on the real control plane."""

import json

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import flatten, node
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit.command import command
from tests.kit.groups import ALLOWED, group, zoned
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
    surge_held,
    tune,
    uids_of,
)

NODES = zoned("a1 a2 a3"), node("b1", zone="b", cpu=64)
LAGS = {"default": 30, "elsewhere": 90}


def run(box, *arguments):
    return command(*arguments, "--kubeconfig", str(box.kubeconfig))


async def add(box, *objects):
    """A claim that comes before its volume is bound only at the controller's next round."""
    made = flatten(objects)
    await box.add(each for each in made if each["kind"] == kinds.VOLUME.name)
    await box.add(each for each in made if each["kind"] != kinds.VOLUME.name)
    await box.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "pvc", "--all")


async def test_followers_move_one_at_a_time_and_within_their_volumes_zone(service):
    box = service.box
    await add(box, NODES, group("a1 a1 a1", leader=1), group("a1 a1 a1", "disk", volumes="local"))
    async with Observer(box.api) as observer:
        await tune(service, **ALLOWED)
        await eventually(service.moves, "a Move")
        moves = await at_rest(service)
    assert sorted((move.spec.pod, move.spec.method, move.phase) for move in moves) == [
        ("db-0", "member", "Succeeded"),
        ("db-2", "member", "Succeeded"),
    ]
    assert (await nodes_of(box, "db"), observer.fewest["default/db"]) == (["a1", "a2", "a3"], 2)


@pytest.mark.slow
async def test_a_drain_takes_the_leader_last(service):
    box = service.box
    await add(box, NODES, group("a1 a1 a1", leader=0))
    await tune(service, **STILL, **ALLOWED)
    async with Observer(box.api) as observer:
        status, *said = await run(box, "drain", "a1")
    moves = sorted(await service.moves(), key=lambda move: move.started)
    assert (status, observer.fewest["default/db"]) == (0, 2), said
    assert [move.spec.pod for move in moves if move.status.disrupted][2:] == ["db-0"]


async def test_a_member_that_has_just_become_the_leader_is_not_stopped(service):
    box = service.box
    await add(box, NODES, group("a1 a1 a1", leader=None))
    await tune(service, **STILL, **ALLOWED)
    before = await uids_of(box, "db")
    move = await in_phase(box, await order(box, "db", "a2", "member"), "Steering")
    await edit(box, kinds.POD, move.spec.pod, {"metadata": {"labels": {"state": "writable"}}})
    move = await ended(box, move)
    assert (move.phase, await uids_of(box, "db")) == ("Cancelled", before)
    assert "it has become the leader" in move.status.message


async def test_no_further_member_moves_after_one_has_failed_while_another_was_away(service):
    box = service.box
    await add(box, NODES, group("a1 a1 a1", leader=0))
    box.kubelet.holds = lambda pod: True
    await tune(service, **ALLOWED)
    [move] = await eventually(service.moves, "a Move")
    await in_phase(box, move, "Landing")
    box.kubelet.holds = lambda pod: pod["metadata"]["name"] == "db-0"
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    await box.api.patch(kinds.POD.path("default", "db-0", "status"), unready)
    assert [each.phase for each in await at_rest(service)] == ["Succeeded"]


@pytest.mark.slow
async def test_a_pod_moves_on_request_and_is_not_moved_back(service):
    box = service.box
    await box.add(node("a"), node("b"), c.ballast("b", 3), web := c.web(cpu="900m"))
    await tune(service)
    key = f"default/{web[-1]['metadata']['name']}"
    status, out, err = await run(box, "move", key, "--to", "c")
    assert (status, "There is no node 'c'" in err, await service.moves()) == (1, True, [])
    status, out, err = await run(box, "move", key, "--to", "b")
    assert (status, out.splitlines()[-1].partition(":")[0]) == (0, "Succeeded"), (out, err)
    assert (len(await at_rest(service)), await nodes_of(box, "web")) == (1, ["b"])


async def test_an_only_replica_stops_for_a_move_if_its_owner_accepts_that(service):
    box, accepted = service.box, {well_known.EVICT: well_known.ALLOW_DOWNTIME}
    await box.add(c.lopsided(), c.web(cpu=1, strategy=c.RECREATE, annotations=accepted))
    await tune(service)
    await eventually(service.moves, "a Move")
    assert [(x.spec.method, x.phase) for x in await at_rest(service)] == [("evict", "Succeeded")]


@pytest.mark.slow
async def test_pause_when_holds_moves_back_also_if_it_is_bad_and_rollbacks_go_on(service, tmp_path):
    box = service.box
    lags = [Series("replica_lag_seconds", {"namespace": name}, value=s) for name, s in LAGS.items()]
    await box.prometheus.load(lags)
    await box.add(node("a"), node("b"), c.web(), c.web(name="other"))
    under_way = await surge_held(box)

    async def pausing(promql):
        await tune(service, **STILL, pauseWhen=promql, prometheus={"url": box.prometheus.url})
        _, out, _ = await run(box, "doctor")
        return next(line for line in out.splitlines() if "PauseWhen" in line).split()

    assert "failed" in await pausing("replica_lag_seconds >")
    waiting = await order(box, "other", "b")
    await box.api.delete(kinds.MOVE.path("default", under_way.metadata.name))
    await eventually(lambda: nodes_are(box, ["a"]), "the rollback")
    box.kubelet.reset()
    for promql in (
        ["absent(vector(1))", "replica_lag_seconds > 10"],
        "max(replica_lag_seconds) > 60",
    ):
        assert "warning" in await pausing(promql)
        await cycles(service)
        assert [move.phase for move in await service.moves()] == ["Pending"]
    assert "warning" in await pausing("replica_lag_seconds > 60")
    assert (await ended(box, waiting)).phase == "Succeeded"
    saved = tmp_path / "cluster.json"
    await run(box, "snapshot", saved)
    assert (await command("plan", "--snapshot", saved))[0] == 0


async def nodes_are(box, wanted):
    return await nodes_of(box, "web") == wanted


@pytest.mark.slow
async def test_plan_lose_agrees_with_the_real_scheduler_and_controllers(box):
    apps = c.web(["a1", "a2"]), c.web(["a1", "b1"], "apart", spec=c.repelling("apart"))
    groups = group("a1 b1 c1"), group("a1 a2 b1", "queue"), group("a1 b1 c1", "cache", volumes=None)
    await add(box, zoned("a1 a2 b1 c1"), apps, groups, c.web(["a2"], "large", "3900m"))
    _, out, _ = await run(box, "plan", "--lose", f"{well_known.ZONE}=a", "-o", "json")
    stranded = {
        each["pod"].removeprefix("default/") for each in json.loads(out)["loss"]["stranded"]
    }
    before = {pod["metadata"]["name"]: pod["metadata"]["labels"]["app"] for pod in await box.pods()}
    wanted = sorted(app for name, app in before.items() if name not in stranded)
    await box.kubectl("delete", "node", "a1", "a2")
    for name in ("a1", "a2"):
        await box.kubectl("delete", "pods", "--force", f"--field-selector=spec.nodeName={name}")

    async def as_foretold():
        pods = await box.pods()
        bound = sorted(x["metadata"]["labels"]["app"] for x in pods if x["spec"].get("nodeName"))
        refused = [x for x in pods if "Unschedulable" in json.dumps(x["status"])]
        return bound == wanted and len(refused) == len(pods) - len(bound) == 3

    assert len(stranded) == 4, stranded
    await eventually(as_foretold, "the pods to start again, or to be unschedulable")
