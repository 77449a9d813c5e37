"""What a careless or hostile tenant writes stops nothing else, and gets no pod touched."""

import asyncio
import contextlib
import random

import pytest

from rescheduler.kube.failures import ApiError
from rescheduler.sandbox.objects import deployment, flatten, namespace, node
from rescheduler.webhook.steering import Hint, json_patch
from tests.kit import cases as c
from tests.kit import troubles
from tests.kit.hostile import Hostile
from tests.kit.service import (
    STILL,
    cycles,
    ended,
    eventually,
    held_pods,
    order,
    reaches,
    same,
    tune,
)


async def run(cli, box, command, *flags):
    done = await asyncio.to_thread(cli, command, "--kubeconfig", box.kubeconfig, *flags)
    assert done.status == 0, done.err
    return done


async def state_of(box, *namespaces):
    """All that we could change of each pod."""
    parts = ("labels", "annotations", "ownerReferences")
    return {
        each["metadata"]["uid"]: (each["spec"], [each["metadata"].get(part) for part in parts])
        for name in namespaces
        for each in await box.pods(name)
    }


def copied_from_a_steered_pod():
    """A Deployment that fits nowhere, whose template has all the marks of a replacement."""
    [built, *_] = deployment("copy", [None], "careless", cpu=1000)
    template = built["spec"]["template"]
    for step in json_patch(template, Hint([("b", 100)], move="web-x7k2p")):
        _, part, key = step["path"].split("/")
        template[part][key] = step["value"]
    return built


async def test_marks_that_we_did_not_make_mean_nothing(service, cli):
    box = service.box
    await tune(service, **STILL, moves={"timeout": "200ms"})
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    await box.add(troubles.forged_pods("careless"), copied_from_a_steered_pod())
    await eventually(lambda: box.pods("careless", app="copy"))
    before = await state_of(box, "careless")
    await cycles(service, 8)
    await tune(service, **STILL)
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
    assert "No pod is gated" in (await run(cli, box, "release")).out
    assert await state_of(box, "careless") == before


async def test_an_absurd_quantity_is_set_aside_and_counted_and_all_else_goes_on(service, cli):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]), troubles.absurd("careless"))
    for resource in ("deployments", "replicasets", "pods"):
        await reaches(service, "objects_set_aside", 1, resource=resource)
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
    assert "Pod careless/absurd is set aside" in (await run(cli, box, "plan")).err
    await run(cli, box, "release")
    await eventually(same(lambda: held_pods(box), []))


async def test_failed_moves_dated_2099_halt_only_their_own_tenant(service):
    box = service.box
    await box.add(node("a"), node("b"), [c.web(namespace=name) for name in ("default", "forger")])
    await troubles.forge_misses(box, "forger", tenant="namespace:default")
    await reaches(service, "tenant_breaker_open", 1, tenant="namespace:forger")
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
    assert await service.metric("breaker_open") == 0


async def test_a_hand_written_grouped_move_must_pay_like_any_other(service):
    box = service.box
    await box.add(node("a"), node("b"), c.web())
    await cycles(service)
    move = await ended(box, await order(box, "web", "b", tier="must", planned=False))
    assert (move.phase, "not worth a move" in move.status.message) == ("Cancelled", True)
    assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
async def test_arbitrary_marks_moves_and_quantities_stop_nothing_and_touch_no_pod(
    service, cli, seed
):
    box, stored = service.box, 0
    await tune(service, **STILL, moves={"timeout": "1s"})
    own = deployment("own", ["a", "a"], "hostile")
    await box.add(node("a"), node("b"), deployment("web", ["a"]), own, namespace("hostile-limits"))
    hostile = Hostile(random.Random(seed), "hostile", await box.pods())
    for each in flatten(hostile.objects(str(i)) for i in range(12)):
        # The API server refuses some, such as a request above its limit.
        with contextlib.suppress(ApiError):
            await box.add(each)
            stored += 1
    before = await state_of(box, "default", "hostile")
    for _ in range(40):
        spec, status = hostile.move()
        with contextlib.suppress(ApiError):
            # A status of Pending would vouch for a group, and takes a right in all namespaces.
            await troubles.write_move(box, "hostile", status, **spec | {"grouped": False})
            stored += 1
    assert stored > 70

    await cycles(service, 6)
    await run(cli, box, "plan")
    await run(cli, box, "release")
    assert await state_of(box, "default", "hostile") == before
    await tune(service, **STILL, budgets={"perNode": 99, "concurrent": 99})
    await box.add(node("c"))
    assert (await ended(box, await order(box, "web", "c"))).phase == "Succeeded"
