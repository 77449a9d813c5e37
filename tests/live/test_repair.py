"""What the planner decides about constraints, proposals and the webhook, on the real service."""

import asyncio

import pytest

from rescheduler.cluster.well_known import ZONE
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox.objects import node
from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit.phrases import close_to, spread, term
from tests.kit.service import at_rest, cycles, eventually, nodes_of, reaches, same, tune


def zoned(*names):
    return [node(name, zone=name[0]) for name in names]


@pytest.mark.parametrize(
    ("spec", "on", "expected"),
    [
        (c.repelling("web", ZONE), ["a1", "b1"], ["a2", "b1"]),
        (spread("web", ZONE), ["a1", "a3", "b1"], ["a2", "a3", "b1"]),
    ],
)
async def test_a_pod_that_bars_its_own_surge_is_evicted_first_and_lands(
    service, spec, on, expected
):
    """While the old pod stops, the scheduler would take the replacement to the free zone."""
    box = service.box
    box.kubelet.stop_delay = 3
    elsewhere = [zoned("c1"), c.ballast("c1", 3)] if "affinity" in spec else []
    await box.add(
        zoned("a1", "a2", "a3", "b1"), elsewhere, c.ballast("a1", 3), c.ballast("a3", "100m")
    )
    await box.add(c.web(on, spec=spec))
    async with Observer(box.api) as observer:
        await tune(service)
        [move] = await at_rest(service)
    assert (move.spec.method, move.phase) == ("evict", "Succeeded")
    assert await nodes_of(box, "web") == expected
    assert min(count for app, count in observer.fewest.items() if "web" in str(app)) == len(on) - 1


async def test_small_pods_make_room_and_a_hard_spread_is_mended(service):
    box = service.box
    nodes = zoned("a1", "a2", "b1", "c1")
    small = [c.web(["c1"], f"small{i}", "300m") for i in range(3)]
    full = [c.ballast(name, "3100m") for name in ("a1", "a2", "b1", "c1")]
    await box.add(nodes, full, small, c.web(["a1", "a2", "b1"], spec=spread("web", ZONE)))
    await tune(service)
    moves = await at_rest(service)
    assert {move.phase for move in moves} == {"Succeeded"}
    assert [name[0] for name in await nodes_of(box, "web")] == ["a", "b", "c"]
    [repair] = [move.spec for move in moves if move.spec.workload == "Deployment/web"]
    assert (repair.tier, repair.reason) == ("must", f"mends its hard topology spread over {ZONE}")


async def test_a_namespace_that_fails_the_probe_takes_none_of_the_budget(service):
    box, path = service.box, "/webhooks/0/matchConditions/0"
    apps = c.web(namespace="deaf", cpu=1), c.web(namespace="shop", cpu="400m")
    await box.add(node("a"), node("b"), c.ballast("a"), apps)
    deaf = {"name": "deaf", "expression": "request.namespace != 'deaf'"}
    await box.api.patch(REGISTRATION, [{"op": "add", "path": path, "value": deaf}])
    try:
        await asyncio.sleep(1)
        await tune(service, budgets={"concurrent": 1})
        await eventually(same(lambda: nodes_of(box, "web", "shop"), ["b"]))
        await reaches(service, "refused_pods", 1, reason="unsteerable")
        assert await nodes_of(box, "web", "deaf") == ["a"]
    finally:
        await box.api.patch(REGISTRATION, [{"op": "remove", "path": path}])
    await eventually(same(lambda: nodes_of(box, "web", "deaf"), ["b"]))


async def test_a_proposal_that_pays_only_after_another_is_not_cancelled(service):
    """The follower prefers the leader's node, which a taint makes the leader leave."""
    box = service.box
    follower = c.web(
        "a", "follower", spec={"tolerations": [c.TAINT], "affinity": close_to(term("leader"))}
    )
    lasted = c.TAINT | {"timeAdded": "2020-01-01T00:00:00Z"}
    await box.add(node("a", taints=[lasted]), node("b"), c.web("a", "leader"), follower)
    await tune(service, mode="approve")

    async def phases():
        return [move.phase for move in await service.moves()]

    await eventually(same(phases, ["Proposed"] * 2))
    await asyncio.sleep(2)
    await cycles(service, 10)
    assert await phases() == ["Proposed"] * 2
