"""The real service beside the real Cluster Autoscaler and Karpenter."""

import asyncio

import pytest

from rescheduler.sandbox.observer import Observer
from tests.kit import cases as c
from tests.kit import rollouts as r
from tests.kit.autoscalers import ClusterAutoscaler, Karpenter
from tests.kit.service import STILL, at_rest, cycles, eventually, settled, tune


@pytest.fixture(params=["cluster-autoscaler", "karpenter"])
async def autoscaler(request, service, programs):
    program = programs / request.param
    if request.param == "karpenter":
        made = Karpenter(service.box, program, programs / "karpenter-crds", types=["m4"])
    else:
        made = ClusterAutoscaler(service.box, program)
    async with made:
        yield made
        print(made.log[-5000:])


def apps(nodes, counts, cpu):
    """So many only replicas on each node."""
    on = [name for name, count in zip(nodes, counts, strict=True) for _ in range(count)]
    return c.singles(on, cpu)


async def test_a_node_that_packing_empties_goes_and_no_surge_buys_one(service, autoscaler):
    """The two nodes that stay end up nine tenths full."""
    await service.box.add(apps(await autoscaler.provide(3), (4, 4, 4), "600m"))
    async with Observer(service.box.api) as observer:
        await autoscaler.release()
        await tune(service, objective="pack")
        await eventually(lambda: len(autoscaler.nodes) == 2, "a node to go")
        moves = await at_rest(service)
    assert [(move.spec.method, move.phase) for move in moves] == [("surge", "Succeeded")] * 4
    assert (autoscaler.bought, observer.departures, min(observer.fewest.values())) == ([], 4, 1)


async def test_pods_that_pass_our_gate_get_the_nodes_that_they_need_and_no_more(
    service, autoscaler
):
    box = service.box
    await box.add(c.web(await autoscaler.provide(2) * 2, cpu="1200m"))
    await autoscaler.release()
    await cycles(service)
    await r.roll_out_all(box)
    assert autoscaler.bought == []
    await r.scale_all(box, 9)
    assert len(autoscaler.bought) == 1
    assert await service.metric("steered_pods_total") >= 4


async def test_an_assisted_drain_leaves_no_workload_dark_and_buys_no_node(service, autoscaler):
    await service.box.add(apps(await autoscaler.provide(2), (5, 2), "500m"))
    # Karpenter counts the pods of a node that it drains every 10 s.
    service.box.kubelet.start_delay = 15
    await tune(service, drain={"assist": True}, **STILL)
    async with Observer(service.box.api) as observer:
        await autoscaler.release()
        await eventually(lambda: len(autoscaler.nodes) == 1, "a node to go")
        await settled(service.box, "app6", 1)
    assert (autoscaler.bought, autoscaler.given_up, min(observer.fewest.values())) == ([], [], 1)


async def test_karpenter_buys_a_node_for_pods_that_are_held_and_none_goes_dark(service, programs):
    box = service.box
    async with Karpenter(
        box, programs / "karpenter", programs / "karpenter-crds", types=["m4"]
    ) as k:
        await box.add(apps(nodes := await k.provide(2), (3, 3), "1100m"))
        await tune(service, drain={"assist": True}, **STILL)
        async with Observer(box.api) as observer:
            await k.release()
            await box.kubectl("delete", "node", nodes[0], "--timeout=120s")
    assert (len(k.bought), observer.departures, min(observer.fewest.values())) == (1, 3, 1)


async def test_nothing_is_packed_in_groups_at_their_least_size(service, programs):
    program = programs / "cluster-autoscaler"
    async with ClusterAutoscaler(service.box, program, least=1) as autoscaler:
        await service.box.add(apps(await autoscaler.provide(3), (1, 1, 1), "500m"))
        await autoscaler.release()
        await asyncio.sleep(2 * autoscaler.delay)
        await tune(service, objective="pack")
        assert (await at_rest(service), len(autoscaler.nodes)) == ([], 3)
