"""What the real service makes of a pool of nodes, and prices from the real Prometheus."""

import json

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.node_pools import STATUS_NAME, STATUS_NAMESPACE
from rescheduler.cluster.records.telemetry import Prices
from rescheduler.config import telemetry
from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import node
from rescheduler.telemetry.prices import NODE_SERIES, OFFERING_SERIES, PriceSource
from tests.kit import cases as c
from tests.kit.autoscalers import status
from tests.kit.command import command
from tests.kit.fleets import priced
from tests.kit.service import at_rest, cycles, eventually, tune


async def history(service):
    """The nodes that were emptied and then removed, and what they cost an hour."""
    await cycles(service, 3)
    _, out, _ = await command("history", "-o", "json", "--kubeconfig", str(service.box.kubeconfig))
    total = json.loads(out)["allTime"]
    return total["nodesRemoved"], total["measuredNodeSaving"] / 730


@pytest.mark.slow
async def test_the_history_counts_a_node_that_we_emptied_once_it_has_gone(service):
    box, prices = service.box, {"a": 3, "b": 1, "c": 1, "d": 1}
    apps = [c.web(on, f"app{i}", "1" if on != "a" else "700m") for i, on in enumerate("aaabbcc")]
    await box.add([priced(node(name), price) for name, price in prices.items()], apps)
    removed, saved = await history(service)
    await tune(service, objective="pack")
    moves = await at_rest(service)
    assert [(move.spec.origin, move.phase) for move in moves] == [("a", "Succeeded")] * 3
    assert await history(service) == (removed, saved)
    await box.kubectl("delete", "node", "a", "d")
    # Node d was empty from the start.
    assert await history(service) == (removed + 1, pytest.approx(saved + 3))


async def test_packing_follows_the_least_size_in_the_cluster_autoscalers_status(service):
    box, path = service.box, kinds.CONFIG_MAP.path(STATUS_NAMESPACE, STATUS_NAME)
    await box.add(node("a"), node("b"), c.singles("abb"), status(workers=(2, 2)))
    try:
        await tune(service, objective="pack")
        assert await at_rest(service) == []
        await box.api.patch(path, status(workers=(2, 1)))
        await eventually(service.moves, "a Move")
        assert [move.spec.origin for move in await at_rest(service)] == ["a"]
    finally:
        await box.api.delete(path)


@pytest.mark.slow
async def test_a_node_that_does_not_go_is_used_again_and_doctor_and_plan_say_why(service):
    box = service.box
    await box.add([node(name) for name in "abc"], c.singles("aaabbb", "1200m"))
    await tune(service, nodes={"autoscaled": "all", "removalDelay": "1s"})
    await eventually(service.moves, "a Move")
    assert {move.spec.target for move in await at_rest(service)} == {"c"}
    for name in ("doctor", "plan"):
        _, out, _ = await command(name, "--kubeconfig", str(box.kubeconfig))
        assert "at a size of 3, an empty node did not go" in " ".join(out.split())


async def test_prices_come_from_opencost_and_karpenter_and_outlast_a_failure(server):
    offering = {"instance_type": "m6i.large", "capacity_type": "spot", "zone": "a"}
    copies = [Series(NODE_SERIES, {"node": "a", "pod": str(n)}, value=n) for n in (0.2, 0.3)]
    absurd = Series(NODE_SERIES, {"node": "b"}, value=-1)
    await server.load([*copies, absurd, Series(OFFERING_SERIES, offering, value=0.04)])
    source, expected = PriceSource(), Prices({"a": 0.3, "b": 0}, {(*offering.values(),): 0.04})
    assert await source.read(telemetry.Prometheus(server.url)) == (expected, ())
    prices, [warning] = await source.read(telemetry.Prometheus(f"{server.url}/elsewhere"))
    assert prices == expected and warning.startswith("node prices are out of date")
