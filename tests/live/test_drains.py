"""Drains with no outage, ours and kubectl's, and room for a pod that the scheduler cannot place."""

import asyncio
import signal
from functools import partial

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.client import connect
from rescheduler.sandbox.objects import deployment, disruption_budget, node, pod
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit import troubles
from tests.kit.command import PROGRAM
from tests.kit.other_actors import cordon, try_eviction
from tests.kit.service import (
    PATIENCE,
    STILL,
    at_rest,
    cycles,
    edit,
    ended,
    events,
    eventually,
    held_pods,
    nodes_of,
    order,
    reaches,
    refusal,
    same,
    settled,
    tune,
    uids_of,
)

ASSIST = STILL | {"drain": {"assist": True}}
CORDON = {"spec": {"unschedulable": True}}


def only_replicas():
    """Four on node a, of which two have a budget that allows no eviction."""
    budgets = [disruption_budget(f"app{i}", min_available=1) for i in range(2)]
    return node("a"), node("b"), node("c"), [c.web(name=f"app{i}") for i in range(4)], budgets


async def homes(box):
    return {each["spec"].get("nodeName") for each in await box.pods()}


async def node_state(box, name):
    found = await box.api.get(kinds.NODE.path(name=name))
    marks = set(found["metadata"].get("annotations", {})) & {well_known.DRAIN, well_known.CORDONED}
    return found["spec"].get("unschedulable", False), marks


async def evicted(box, app, **options):
    """Evicts as another tool would. Returns "" if that is accepted, and else why not."""
    return await try_eviction(box, (await box.pods(app=app))[0], **options)


@pytest.fixture
def drain(service, cli):
    async def drain(*arguments):
        return await asyncio.to_thread(
            cli, "drain", "--kubeconfig", service.box.kubeconfig, *arguments
        )

    return drain


async def test_kubectl_drain_ends_by_itself_and_no_workload_is_dark(service):
    box = service.box
    await box.add(only_replicas())
    await tune(service, **ASSIST)
    async with Observer(box.api) as observer:
        async with asyncio.timeout(PATIENCE):
            await box.kubectl("drain", "a")
    assert (set(observer.fewest.values()), observer.departures) == ({1}, 4)
    assert "a" not in await homes(box)
    await reaches(
        service,
        "triggered_moves_total",
        lambda n: n >= 4,
        trigger="drain-assist",
        outcome="succeeded",
    )


async def test_only_an_eviction_that_a_surge_can_make_harmless_is_held(service):
    box = service.box
    apps = (
        c.web("ab", "pair"),
        c.web(name="recreate", strategy=c.RECREATE),
        c.web(name="huge", cpu=2),
    )
    await box.add(node("a", cpu=8), node("b", cpu=2), apps, c.web(), c.web("b", "elsewhere"))
    box.kubelet.holds = lambda pod: True
    await tune(service, **ASSIST)
    await edit(box, kinds.NODE, "a", CORDON)
    assert await evicted(box, "web", deleteOptions={"dryRun": ["All"]}) == ""
    assert await service.moves() == []
    assert "is starting a replacement first" in await evicted(box, "web")
    for app in ("pair", "recreate", "huge", "elsewhere"):
        assert await evicted(box, app) == "", app


async def test_no_eviction_is_held_during_the_emergency_stop(service):
    box, stop = service.box, ("annotate", "namespace", "kube-system")
    await box.add(node("a"), node("b"), c.web())
    await tune(service, **ASSIST)
    await edit(box, kinds.NODE, "a", CORDON)
    await box.kubectl(*stop, f"{well_known.PAUSED}=true")
    try:
        await cycles(service)
        assert (await evicted(box, "web"), await service.moves()) == ("", [])
    finally:
        await box.kubectl(*stop, f"{well_known.PAUSED}-")


@pytest.mark.parametrize("trouble", ["the replacement never starts", "the service is killed"])
async def test_no_eviction_is_held_past_the_bound(service, trouble):
    box = service.box
    await box.add(node("a"), node("b"), c.web())
    box.kubelet.holds = lambda pod: True
    await tune(service, **ASSIST, moves={"timeout": "5m" if "killed" in trouble else "3s"})
    draining = asyncio.create_task(box.kubectl("drain", "a"))
    await eventually(lambda: held_pods(box))
    assert not draining.done()
    if "killed" in trouble:
        await service.stop(signal.SIGKILL)
    async with asyncio.timeout(PATIENCE):
        await draining
    assert "a" not in await homes(box)


async def test_our_drain_moves_each_pod_once_with_no_gap_and_can_be_undone(service, drain):
    box = service.box
    await box.add(only_replicas(), c.web("bb", "pair"))
    await edit(box, kinds.NODE, "b", CORDON)
    async with Observer(box.api) as observer:
        done = await drain("a", "-l", "kubernetes.io/hostname=b")
    assert (done.status, done.out.count("Succeeded"), await homes(box)) == (0, 6, {"c"}), done
    assert (observer.fewest, observer.departures) == (observer.at_first, 6)
    assert await node_state(box, "a") == (True, {well_known.DRAIN, well_known.CORDONED})
    assert (await drain("a", "b", "--undo")).status == 0
    assert [await node_state(box, name) for name in "ab"] == [(False, set()), (True, set())]


async def test_our_drain_ends_with_what_is_left_and_refuses_what_cannot_be_done(service, drain):
    box = service.box
    await box.add(node("a"), node("b"), c.web(cpu=3), c.web("a", "kept", annotations=c.PIN))
    for arguments, words in (
        (["c"], "There is no node 'c'"),
        (["-l", "pool=none"], "No node matches"),
        (["a", "b"], "no other node takes pods"),
    ):
        refused = await drain(*arguments)
        assert (refused.status, words in refused.err) == (1, True), refused
    assert (await node_state(box, "a"), await service.moves()) == ((False, set()), [])
    done = await drain("a")
    assert (done.status, await nodes_of(box, "web")) == (3, ["b"])
    assert "(pinned): it is pinned by" in done.out.partition("Left on a:")[2]


async def test_our_drain_waits_for_a_node_that_is_starting_before_it_changes_anything(
    service, drain
):
    box, starting = service.box, {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}
    await box.add(node("a"), node("b", taints=[starting]), c.web())
    impatient = await drain("a", "--timeout=1s")
    assert (impatient.status, "b is still starting" in impatient.err) == (1, True), impatient
    patient = asyncio.create_task(drain("a"))
    await asyncio.wait([patient], timeout=5)
    assert (patient.done(), await node_state(box, "a")) == (False, (False, set()))
    await box.api.patch(kinds.NODE.path(name="b"), {"spec": {"taints": None}})
    assert ((await patient).status, await nodes_of(box, "web")) == (0, ["b"])


async def test_our_drain_ends_although_moves_that_come_to_nothing_keep_coming(service, drain):
    box = service.box
    await box.add(node("a"), node("b"), c.web())
    await tune(service, **STILL, budgets={"concurrent": 0}, moves={"timeout": "1s"})
    draining = asyncio.create_task(drain("a"))

    async def ended_or_another_move():
        await ended(box, await order(box, "web", "nowhere"))
        return draining.done()

    await eventually(ended_or_another_move, "the drain to end")
    done = await draining
    assert (done.status, "(budget)" in done.out) == (3, True), done


@pytest.mark.parametrize("cordoned_before", [False, True])
async def test_an_uncordon_ends_our_drain(service, drain, cordoned_before):
    box = service.box
    await box.add(node("a"), node("b"), c.web(), c.web(name="second"))
    await cordon(box, "a", cordoned_before)
    box.kubelet.holds = lambda pod: True
    await tune(service, **STILL, budgets={"concurrent": 1})
    draining = asyncio.create_task(drain("a"))
    await eventually(lambda: held_pods(box))
    await box.kubectl("uncordon", "a")
    done = await draining
    assert (done.status, "has ended (undone): it was uncordoned" in done.out) == (3, True), done
    await eventually(lambda: events(box, "DrainEnded"))
    box.kubelet.reset()
    assert len(await at_rest(service)) == 1
    assert (await node_state(box, "a"), await homes(box)) == ((False, set()), {"a", "b"})


@pytest.mark.slow
async def test_ctrl_c_says_how_to_go_on_and_the_service_finishes(service):
    box = service.box
    await box.add(node("a"), node("b"), c.web())
    box.kubelet.holds = lambda pod: True
    pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
    # A shell's background job ignores SIGINT, and so would the command.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = await asyncio.create_subprocess_exec(
        *PROGRAM, "drain", "a", "--kubeconfig", box.kubeconfig, preexec_fn=heed, **pipes
    )
    await eventually(lambda: held_pods(box))
    process.send_signal(signal.SIGINT)
    said = (await process.communicate())[1].decode()
    assert (process.returncode, said.strip().splitlines()[-1]) == (
        130,
        "To end it, run: rescheduler drain a --undo",
    )
    box.kubelet.reset()
    await eventually(same(lambda: nodes_of(box, "web"), ["b"]))


async def test_the_annotation_alone_cordons_and_drains_and_our_account_can_do_no_more(service):
    box = service.box
    await box.add(node("a"), node("b"), c.web())
    await box.kubectl("annotate", "node", "a", f"{well_known.DRAIN}=true")
    await eventually(same(lambda: nodes_of(box, "web"), ["b"]))
    await eventually(
        same(lambda: node_state(box, "a"), (True, {well_known.DRAIN, well_known.CORDONED}))
    )
    ours = {"metadata": {"annotations": {well_known.CORDONED: "true"}}}
    async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as api:
        for name, patch in (
            ("b", CORDON),
            ("b", CORDON | ours),
            ("b", {"metadata": {"annotations": {well_known.DRAIN: "true"}}}),
            ("a", {"metadata": {"annotations": {well_known.DRAIN: None}}}),
            (
                "a",
                {
                    "metadata": {
                        "labels": {"pool": "mine"},
                        "annotations": {well_known.CORDONED: None},
                    }
                },
            ),
            (
                "a",
                {
                    "spec": {"taints": [c.TAINT]},
                    "metadata": {"annotations": {well_known.CORDONED: None}},
                },
            ),
        ):
            assert "the rescheduler may" in await refusal(api, kinds.NODE.path(name=name), patch), (
                patch
            )
    await box.kubectl("annotate", "node", "a", f"{well_known.DRAIN}-")
    await eventually(same(lambda: node_state(box, "a"), (False, set())))


def asking(count):
    asked = {"nvidia.com/gpu": str(count)}
    return {"containers": [{"name": "main", "image": "app", "resources": {"limits": asked}}]}


def gpus(name, on, count):
    return deployment(name, [on], spec=asking(count))


async def test_room_is_made_and_kept_until_the_scheduler_binds_the_pod(service):
    box = service.box
    held = {"a": (4, 2, 1), "b": (4, 2), "c": (4, 2, 1)}
    await box.add(node(name, allocatable={"nvidia.com/gpu": 8}) for name in held)
    await box.add(gpus(f"{on}{count}", on, count) for on in held for count in held[on])
    await box.add(gpus("large", None, 4)[0])
    box.kubelet.holds = lambda pod: True
    [waiting] = await eventually(lambda: box.pods(app="large"))
    status = kinds.POD.path("default", waiting["metadata"]["name"], "status")

    async def nominated():
        return (await box.api.get(status))["status"].get("nominatedNodeName")

    async def latecomers_fate():
        [found] = await box.pods(app="latecomer")
        conditions = found["status"].get("conditions", ())
        return found["spec"].get("nodeName") or next((x.get("reason") for x in conditions), None)

    async def replacements_bound():
        return sum("nodeName" in each["spec"] for each in await box.pods()) == 10

    # A replacement that is bound makes the scheduler try the pod again, and drop the nomination.
    with box.paused("kube-controller-manager"):
        await tune(service, balance=0)
        room = await eventually(nominated)
        # The node's one free GPU is part of the room.
        spec = asking(1) | {"nodeSelector": {well_known.HOSTNAME: room}}
        await box.add(pod("latecomer", labels={"app": "latecomer"}, spec=spec))
        assert await eventually(latecomers_fate) == "Unschedulable"
        await box.api.delete(kinds.POD.path("default", "latecomer"))
    await eventually(replacements_bound)
    await box.api.patch(status, {"status": {"nominatedNodeName": None}})
    assert await eventually(nominated) == room
    box.kubelet.reset()
    [large] = await settled(box, "large", 1)
    assert large["spec"]["nodeName"] == room
    assert [(m.spec.trigger, m.spec.origin) for m in await service.moves()] == [
        ("make-room", room)
    ] * 2


async def test_a_crash_looping_pod_moves_an_old_one_is_renewed_and_a_failed_one_removed(service):
    box = service.box
    await box.add(node("a"), node("b"), node("c"), c.web("ab"), c.web("a", "evicted"))
    looping = next(each for each in await box.pods(app="web") if each["spec"]["nodeName"] == "b")
    await troubles.set_pod_ready(box, looping, False)
    name = (await box.pods(app="evicted"))[0]["metadata"]["name"]
    await box.api.patch(kinds.POD.path("default", name, "status"), {"status": {"phase": "Failed"}})
    await tune(service, **STILL, triggers={"restarts": 1, "failedPods": "1ms"})
    await eventually(same(lambda: nodes_of(box, "web"), ["a", "c"]))
    await eventually(same(lambda: box.api.find(kinds.POD.path("default", name)), None))

    before = await uids_of(box, "web")
    async with Observer(box.api) as observer:
        await tune(
            service,
            **STILL,
            triggers={"maxPodAge": "1s"},
            scope={"podSelector": {"matchLabels": {"app": "web"}}},
        )

        async def renewed():
            return before.isdisjoint(await uids_of(box, "web"))

        await eventually(renewed)
    assert (observer.fewest["default/web"], set(await nodes_of(box, "web"))) == (2, {"a", "c"})
