"""The service beside Jobs, cordons, fresh taints and routes, on the real control plane."""

import time

from rescheduler.cluster import kinds
from rescheduler.cluster.load_balancers import behind_unchecked_load_balancer
from rescheduler.cluster.records.moves import timestamp
from rescheduler.kube.informers import read_once
from rescheduler.kube.permissions import served
from rescheduler.sandbox import objects as o
from rescheduler.sandbox.discovery import CRD
from tests.kit import cases as c
from tests.kit.phrases import asks, definition, manifest
from tests.kit.service import (
    at_rest,
    cycles,
    edit,
    eventually,
    nodes_of,
    reaches,
    same,
    settled,
    tune,
    uids_of,
)


async def test_long_lived_pods_stay_while_the_pods_of_jobs_come_and_go(service):
    async def long_lived():
        pods = await box.pods("default")
        return {pod["metadata"]["uid"] for pod in pods if "web" in pod["metadata"]["name"]}

    box = service.box
    await box.add(
        map(o.node, "abc"),
        [c.web(on, f"web-{on}{i}", cpu="400m") for on in "abc" for i in range(4)],
    )
    before = await long_lived()
    await tune(service)
    for name in "abc":
        # What a CronJob creates at each run. Its own schedule would take a minute for each.
        spec = {"containers": [asks("2")], "restartPolicy": "Never", "nodeName": name}
        template = {"metadata": {"labels": {"app": f"run-{name}"}}, "spec": spec}
        await box.add(manifest(kinds.JOB, f"run-{name}", "default", spec={"template": template}))
        [pod] = await settled(box, f"run-{name}", 1)
        await cycles(service, 3)
        status = kinds.POD.path("default", pod["metadata"]["name"], "status")
        await box.api.patch(status, {"status": {"phase": "Succeeded"}})
        await cycles(service, 2)
    assert (await service.moves(), await long_lived()) == ([], before)

    await box.add(c.ballast("a"))
    await eventually(service.moves, "the same load to move a pod, once it is there to stay")
    assert {move.spec.origin for move in await at_rest(service)} == {"a"}


async def test_no_replica_is_evicted_while_the_other_is_on_a_cordoned_node(service):
    box = service.box
    await box.add(c.lopsided(), o.node("c"), c.web("ac", cpu=1, strategy=c.RECREATE))
    await edit(box, kinds.NODE, "c", {"spec": {"unschedulable": True}})
    before = await uids_of(box, "web")
    await tune(service)
    await reaches(service, "refused_pods", 1, reason="node-leaving")
    await reaches(service, "refused_pods", 1, reason="short-of-replicas")
    await cycles(service)
    assert (await service.moves(), await uids_of(box, "web")) == ([], before)

    await edit(box, kinds.NODE, "c", {"spec": {"unschedulable": False}})
    await eventually(same(lambda: nodes_of(box, "web"), ["b", "c"]), "the replica to move")
    assert [move.spec.method for move in await at_rest(service)] == ["evict"]


async def test_a_pod_leaves_a_taint_only_once_that_has_lasted(service):
    box = service.box
    await box.add(o.node("a"), o.node("b"), c.web(cpu="10m"))
    await tune(service)
    await edit(box, kinds.NODE, "a", {"spec": {"taints": [c.TAINT]}})
    await cycles(service, 3)
    assert await service.moves() == []

    dated = c.TAINT | {"timeAdded": timestamp(time.time() - 598)}
    await edit(box, kinds.NODE, "a", {"spec": {"taints": [dated]}})
    await eventually(same(lambda: nodes_of(box, "web"), ["b"]), "the pod to leave")
    assert [move.phase for move in await at_rest(service)] == ["Succeeded"]


async def test_a_pod_is_behind_a_load_balancer_once_a_target_group_binding_names_its_service(box):
    async def behind():
        taken = await read_once(box.api)
        return behind_unchecked_load_balancer(taken, *taken.pods.values())

    kind = kinds.TARGET_GROUP_BINDING
    await box.add(o.node("a"), c.web(), o.service("web"))
    assert not await behind()
    await box.add(crd := definition(kind))
    try:
        await box.add(c.target_group_binding("web"))
        assert await behind()
    finally:
        await box.api.delete(CRD.path(name=crd["metadata"]["name"]))
        await eventually(same(lambda: served(box.api, kind), False), "the CRD to go")
