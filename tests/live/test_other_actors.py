"""Moves while people, other tools and the API server act too."""

import asyncio

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.informers import read_once
from rescheduler.moves import dispatcher
from rescheduler.sandbox import objects as o
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit.detached import is_detached
from tests.kit.other_actors import (
    add_rollout,
    conversion_down,
    cordon,
    evictions_throttled,
    rollouts_defined,
)
from tests.kit.rollouts import scale_all
from tests.kit.service import (
    edit,
    ended,
    events,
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
    uids_of,
)

NODES = [o.node(name) for name in "abc"]


async def annotations_of(box, name):
    return (await box.api.get(kinds.POD.path("default", name)))["metadata"].get("annotations", {})


@pytest.mark.parametrize("state", ["running", "terminating"])
async def test_kubectl_drain_takes_a_detached_pod(service, state):
    box = service.box
    await box.add(NODES, c.web(), o.disruption_budget("web", max_unavailable=1))
    move = await surge_held(box)
    if state == "terminating":
        box.kubelet.reset()
        box.kubelet.stop_delay = 3
        await ended(box, move)
    else:
        # The budget refuses until the replacement is Ready.
        asyncio.get_running_loop().call_later(1, box.kubelet.reset)
    assert is_detached(await box.api.get(kinds.POD.path("default", move.spec.pod)))
    await box.kubectl("drain", "a")
    assert ((await ended(box, move)).phase, await nodes_of(box, "web")) == ("Succeeded", ["b"])


async def test_a_detach_changes_no_label_so_the_pod_keeps_its_network_identity(service):
    box = service.box
    await box.add(NODES, c.web())
    [before] = await box.pods()
    move = await surge_held(box)
    detached = await box.api.get(kinds.POD.path("default", move.spec.pod))
    assert is_detached(detached)
    assert detached["metadata"]["labels"] == before["metadata"]["labels"]


async def test_a_detached_pod_does_not_outlive_its_replica_set(service):
    box = service.box
    await box.add(NODES, c.web())
    move = await surge_held(box)
    await box.api.delete(kinds.REPLICA_SET.path("default", move.spec.owner.name))
    await ended(box, move)
    box.kubelet.reset()
    await settled(box, "web", 1)
    assert move.spec.pod_uid not in await uids_of(box, "web")


async def test_a_pod_that_release_0_2_detached_is_handed_back(service):
    box = service.box
    await box.add(NODES, c.web())
    box.kubelet.holds = lambda pod: True
    metadata = (await box.pods())[0]["metadata"]
    revision = metadata["labels"]["pod-template-hash"]
    marks = {
        "labels": {"pod-template-hash": None, "rescheduler.io/detached": revision},
        "annotations": {"rescheduler.io/move": "web-x7k2p"},
        "ownerReferences": [metadata["ownerReferences"][0] | {"controller": False}],
    }
    await edit(box, kinds.POD, metadata["name"], {"metadata": marks})
    await eventually(same(lambda: held_pods(box), []))
    [pod] = await settled(box, "web", 1)
    kept = "uid", "labels", "ownerReferences"
    assert [pod["metadata"][key] for key in kept] == [metadata[key] for key in kept]


async def test_a_replica_that_is_cordoned_at_the_last_moment_is_no_spare(service):
    box = service.box
    await box.add(NODES, c.web("ab", strategy=c.RECREATE))
    before, [staying, _] = await uids_of(box, "web"), await box.pods()
    async with evictions_throttled(box):
        move = await in_phase(box, await order(box, "web", "c", "evict"), "Steering")
        await cordon(box, staying["spec"]["nodeName"])
        move = await ended(box, move)
    assert (move.phase, await uids_of(box, "web")) == ("Cancelled", before)
    assert "no other replica is serving on a node that stays" in move.status.message


@pytest.mark.parametrize("method", ["surge", "evict"])
async def test_a_move_goes_on_after_its_evictions_were_throttled(timed, method):
    box = timed.box
    await box.add(NODES, c.web("aa", strategy=c.RECREATE if method == "evict" else None))
    move = await surge_held(box) if method == "surge" else None
    async with evictions_throttled(box):
        box.kubelet.reset()
        move = move or await order(box, "web", "b", "evict")
        for tries in 1, 2:
            await eventually(lambda tries=tries: timed.log.count("answered 429") >= tries)
            timed.clock.turn(25)
        assert (await reread(box, move)).open
    assert (await ended(box, move)).phase == "Succeeded"
    assert len(await timed.moves()) == 1


async def test_an_optional_watch_that_answers_500_is_set_aside_alone(installed, start_timed):
    box = installed
    await box.add(NODES, c.web(), c.web(name="other"))
    async with rollouts_defined(box):
        await add_rollout(box, o.rollout("argo", "a"))
        service = await start_timed()
        surge = await surge_held(box)
        argo = await in_phase(
            box, await order(box, "argo", "c", workload="Rollout/argo"), "Landing"
        )
        async with conversion_down(box):
            await reaches(service, "watch_synced", 0, resource="rollouts")
            assert (await ended(box, argo)).status.message.startswith("rollouts cannot be watched")
            await cordon(box, "b")
            assert (await ended(box, surge)).status.message.endswith("rolled back")
            box.kubelet.reset()
            assert (await ended(box, await order(box, "other", "c"))).phase == "Succeeded"
            assert await service.ready()
            assert (await read_once(box.api)).unreadable == {kinds.ROLLOUT}
    about = {e["involvedObject"]["apiVersion"] for e in await events(box, "MoveStarted")}
    assert about == {"rescheduler.io/v1alpha1", "apps/v1", "argoproj.io/v1alpha1"}


@pytest.mark.parametrize("cost", ["7", "-2147483647", None])
async def test_a_rollback_leaves_the_owners_deletion_cost_as_it_was(service, cost):
    box, marks = service.box, {well_known.DELETION_COST: cost} if cost else {}
    await box.add(NODES, c.web(annotations=marks))
    move = await surge_held(box)
    [new] = [pod["metadata"]["name"] for pod in await box.pods() if not is_detached(pod)]
    # The replacement is given up, and then is needed after all.
    with box.paused("kube-controller-manager"):
        await edit(box, kinds.NAMESPACE, "default", {"metadata": {"annotations": c.PIN}})
        await eventually(same(lambda: held_pods(box), []))
        given_up = await annotations_of(box, new)
        assert given_up[well_known.DELETION_COST] == well_known.LOWEST_DELETION_COST
        await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 2}})
        await edit(box, kinds.REPLICA_SET, move.spec.owner.name, {"spec": {"replicas": 2}})
        await ended(box, move)
        for name in move.spec.pod, new:
            present = await annotations_of(box, name)
            assert present.get(well_known.DELETION_COST) == cost
            assert well_known.OWN_DELETION_COST not in present


async def test_a_deletion_cost_that_a_crash_left_behind_is_put_back(timed):
    box, name = timed.box, c.web()[-1]["metadata"]["name"]
    await box.add(NODES, c.web())
    marks = {well_known.DELETION_COST: "-2147483647", well_known.OWN_DELETION_COST: "7"}
    await edit(box, kinds.POD, name, {"metadata": {"annotations": marks}})

    async def put_back():
        timed.clock.turn(5)
        return await annotations_of(box, name) == {well_known.DELETION_COST: "7"}

    await eventually(put_back)


async def test_a_workload_that_has_not_scaled_for_a_week_loses_our_deletion_costs(timed):
    box = timed.box
    await box.add(NODES, c.web("abc"))

    async def ranked():
        marks = (pod["metadata"].get("annotations", {}) for pod in await box.pods())
        return sum(well_known.RANK in each for each in marks)

    await scale_all(box, 4)
    await eventually(same(ranked, 4))
    timed.clock.turn(8 * 86400)
    await eventually(same(ranked, 0))


async def test_a_move_whose_check_has_grown_old_is_checked_again(timed, monkeypatch):
    box, checks, validate = timed.box, [], dispatcher.validate

    def slow_at_first(snapshot, policy, now, moves, *more):
        if any(move.spec.approved for move in moves):
            checks.append(any(pod.detached for pod in snapshot.pods.values()))
            timed.clock.turn(60 * (len(checks) == 1))
        return validate(snapshot, policy, now, moves, *more)

    monkeypatch.setattr(dispatcher, "validate", slow_at_first)
    await box.add(NODES, c.web())
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
    assert checks == [False, False]


async def test_beside_karpenter_a_replacement_lands_with_no_preferred_term(service):
    box = service.box
    await box.add(NODES, o.node("k", labels={"karpenter.sh/nodepool": "default"}), c.web())
    async with Observer(box.api) as observer:
        assert (await ended(box, await order(box, "web", "c"))).phase == "Succeeded"
    [pod] = await settled(box, "web", 1)
    assert (pod["spec"]["nodeName"], pod["spec"].get("affinity")) == ("c", None)
    assert observer.fewest == {"default/web": 1}
