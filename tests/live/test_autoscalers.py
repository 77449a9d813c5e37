"""The real service beside node autoscalers, and prices from the real Prometheus."""

import json

import pytest

from rescheduler.cluster.records.telemetry import Prices
from rescheduler.config import telemetry
from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import node
from rescheduler.telemetry.prices import NODE_SERIES, OFFERING_SERIES, PriceSource
from tests.kit import cases as c
from tests.kit.autoscalers import NODE_POOL, Autoscaler, ClusterAutoscaler, Karpenter
from tests.kit.command import command
from tests.kit.fleets import priced
from tests.kit.service import at_rest, cycles, eventually, tune


async def history(service):
    """The nodes that were emptied and then removed, and what they cost an hour."""
    await cycles(service, 3)
    _, out, _ = await command("history", "-o", "json", "--kubeconfig", str(service.box.kubeconfig))
    total = json.loads(out)["allTime"]
    return total["nodesRemoved"], total["measuredNodeSaving"] / 730


async def settle(service, autoscaler: Autoscaler, **config):
    """Lets the service act first, as it does within an autoscaler's delay. Returns its Moves."""
    autoscaler.delay, delay = float("inf"), autoscaler.delay
    async with autoscaler:
        await tune(service, **config)
        await at_rest(service)
        autoscaler.delay = delay
        await eventually(autoscaler.idle, "the autoscaler to come to rest")
        moves = await at_rest(service)
        assert await autoscaler.idle()
    assert not autoscaler.bought_for
    assert {move.phase for move in moves} == {"Succeeded"}
    return moves


def owned(kind, prices):
    """The nodes, and the config by which we know that they are an autoscaler's."""
    labels, config = (NODE_POOL, {}) if kind is Karpenter else ({}, {"autoscaled": "all"})
    return [priced(node(name, labels=labels), price) for name, price in prices.items()], config


@pytest.mark.parametrize("kind", [Karpenter, ClusterAutoscaler])
async def test_evening_out_keeps_no_node_from_its_autoscaler(service, kind):
    """Node c is underused and node d is empty, so alone it would remove just those."""
    nodes, config = owned(kind, dict.fromkeys("abcd", 1))
    apps = [c.web(on, f"app{i}") for i, on in enumerate("aaaaaaaabbbbc")]
    await service.box.add(nodes, apps)
    autoscaler = kind(service.box, delay=0.3)
    before = await history(service)
    moves = await settle(service, autoscaler, nodes=config)
    # It would have removed both without us, and none of our moves emptied either.
    assert await history(service) == before
    assert {move.spec.target for move in moves} == {"b"}
    assert sorted(autoscaler.removed) == ["c", "d"]


@pytest.mark.parametrize("kind", [Karpenter, ClusterAutoscaler])
async def test_the_nodes_that_packing_empties_are_removed_with_no_eviction(service, kind):
    nodes, config = owned(kind, {"a": 3, "b": 1, "c": 1, "d": 1})
    apps = [c.web(on, f"app{i}", "1" if on != "a" else "700m") for i, on in enumerate("aaabbcc")]
    await service.box.add(nodes, apps)
    autoscaler = kind(service.box, delay=0.3)
    removed, saved = await history(service)
    moves = await settle(service, autoscaler, objective="pack", nodes=config)
    # Node d was empty from the start.
    assert await history(service) == (removed + 1, pytest.approx(saved + 3))
    assert [move.spec.origin for move in moves] == ["a"] * 3
    assert (sorted(autoscaler.removed), autoscaler.evicted) == (["a", "d"], [])


async def test_prices_come_from_opencost_and_karpenter_and_outlast_a_failure(server):
    offering = {"instance_type": "m6i.large", "capacity_type": "spot", "zone": "a"}
    copies = [Series(NODE_SERIES, {"node": "a", "pod": str(n)}, value=n) for n in (0.2, 0.3)]
    absurd = Series(NODE_SERIES, {"node": "b"}, value=-1)
    await server.load([*copies, absurd, Series(OFFERING_SERIES, offering, value=0.04)])
    source, expected = PriceSource(), Prices({"a": 0.3, "b": 0}, {(*offering.values(),): 0.04})
    assert await source.read(telemetry.Prometheus(server.url)) == (expected, ())
    prices, [warning] = await source.read(telemetry.Prometheus(f"{server.url}/elsewhere"))
    assert prices == expected and warning.startswith("node prices are out of date")
