"""The real service beside the real controller of Argo Rollouts."""

import asyncio
import contextlib

import pytest

from rescheduler.cluster import kinds
from rescheduler.sandbox import objects as o
from rescheduler.sandbox.processes import Processes, free_port
from tests.kit import rollouts as r
from tests.kit.endpoints import Endpoints
from tests.kit.other_actors import cordon
from tests.kit.service import (
    at_rest,
    edit,
    eventually,
    held_pods,
    nodes_of,
    settled,
    tune,
    uids_of,
)

PATH = kinds.ROLLOUT.path("default", "web")
STRATEGIES = {
    "canary": {
        "stableService": "live",
        "canaryService": "next",
        "steps": [{"setWeight": 25}, {"pause": {}}],
    },
    "blueGreen": {
        "activeService": "live",
        "previewService": "next",
        "autoPromotionEnabled": False,
        "scaleDownDelaySeconds": 1,
    },
}


async def in_phase(box, phase):
    async def there():
        rollout = await box.api.get(PATH)
        status, generation = rollout.get("status", {}), str(rollout["metadata"]["generation"])
        return (status.get("phase"), status.get("observedGeneration")) == (phase, generation)

    await eventually(there, f"the Rollout to be {phase}")


@pytest.fixture(params=STRATEGIES)
async def box(request, service, programs):
    """With a Rollout at rest, whose four replicas are on node a. Node b is empty."""
    box = service.box
    await box.apply_crds(programs / "rollouts-crds")
    with contextlib.closing(Processes()) as processes:
        await processes.start(
            "rollouts",
            *(f"--kubeconfig={box.kubeconfig}", "--leader-elect=false"),
            *(f"--metricsPort={free_port()}", f"--healthzPort={free_port()}"),
            program=programs / "rollouts-controller",
        )
        rollout = o.rollout("web", "aaaa", cpu="400m")[0]
        rollout["spec"]["strategy"] = {request.param: STRATEGIES[request.param]}
        del rollout["status"]
        await box.add(
            o.node("a"), [o.service(n, selector={"app": "web"}) for n in ("live", "next")]
        )
        await box.add(rollout)
        await in_phase(box, "Healthy")
        await settled(box, "web", 4)
        await box.add(o.node("b"))
        yield box


async def test_a_rollout_at_rest_surges_and_its_services_are_never_short(service, box):
    async with Endpoints(box.api, {"live": 4, "next": 4}) as endpoints:
        await tune(service)
        await eventually(service.moves, "a Move")
        moves = await at_rest(service)
    assert [(move.spec.method, move.phase) for move in moves] == [("surge", "Succeeded")] * 2
    assert endpoints.fewest == {"live": 4, "next": 4}
    await settled(box, "web", 4)
    assert (await nodes_of(box, "web"), await held_pods(box)) == (list("aabb"), [])
    await in_phase(box, "Healthy")


async def test_a_release_in_progress_is_not_disturbed_and_its_pods_move_afterwards(service, box):
    await cordon(box, "b")
    await edit(box, kinds.ROLLOUT, "web", r.new_release())
    await in_phase(box, "Paused")
    await asyncio.sleep(3)
    await cordon(box, "b", False)
    before = await uids_of(box, "web")
    await tune(service)
    assert (await at_rest(service), await uids_of(box, "web")) == ([], before)
    await in_phase(box, "Paused")
    # What `kubectl argo rollouts promote` does.
    await box.api.patch(f"{PATH}/status", {"status": {"pauseConditions": None}})
    await in_phase(box, "Healthy")

    async def even():
        return await nodes_of(box, "web") == list("aabb")

    await eventually(even, "the new pods to be spread")
    assert {move.phase for move in await at_rest(service)} <= {"Succeeded"}
