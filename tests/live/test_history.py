"""`rescheduler history` and its metrics, from real moves and across a restart."""

import json
import signal

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.installed import HISTORY, NAMESPACE
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service
from tests.kit import cases as c
from tests.kit.command import command
from tests.kit.service import (
    STILL,
    ended,
    eventually,
    flow,
    order,
    reaches,
    restart,
    steering_works,
    tune,
)


def history(box, *flags):
    return command("history", "--kubeconfig", str(box.kubeconfig), *flags)


@pytest.mark.slow
async def test_what_a_move_saved_outlives_the_move_and_the_leader(installed):
    box, prometheus = installed, installed.prometheus
    nodes = node("a", zone="1"), node("b", zone="2"), node("tiny", cpu="10m", zone="1")
    for each in nodes:
        each["metadata"]["annotations"] = {well_known.HOURLY_PRICE: "0.1"}
    server = deployment("server", ["b"], annotations=c.PIN)
    await box.add(nodes, server, deployment("client", ["a"]))
    await prometheus.load([flow("client", "server", 50e6)])
    async with Service(box, "--lease-duration", "4") as service:
        await steering_works(box)
        source, traffic = {"url": prometheus.url}, {"pricePerGB": 0.02}
        await tune(service, prometheus=source, traffic=traffic)
        await reaches(service, "history_nodes_total", 1, event="emptied")
        await restart(service, signal.SIGKILL)
        await box.api.delete(kinds.NODE.path(name="a"))
        await tune(service, prometheus=source, traffic=traffic | {"window": "10s"})
        await reaches(service, "saved_cross_zone_bytes_per_second", bool, basis="measured")
        assert await service.metric("history_moves_total", outcome="succeeded") == 1
        await reaches(service, "saved_monthly_cost", 73, of="nodes", basis="measured")
    [move] = await service.moves()
    await box.api.delete(kinds.MOVE.path(move.namespace, move.metadata.name))
    total = json.loads((await history(box, "-o", "json"))[1])["total"]
    assert (total["moves"], total["nodesRemoved"]) == ({"cost": {"succeeded": 1}}, 1)
    assert total["predictedTrafficSaving"] == pytest.approx(2628, rel=0.05)
    assert total["measuredTrafficSaving"] == pytest.approx(2628, rel=0.05)
    assert "1 removed" in (await history(box))[1]


@pytest.mark.slow
async def test_an_unreadable_history_stops_no_move_and_is_not_overwritten(installed):
    box, path = installed, kinds.CONFIG_MAP.path(NAMESPACE, HISTORY)
    await box.api.patch(path, {"data": {"ledger.v1.json": "{"}})
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with Service(box) as service:
        await steering_works(box)
        await tune(service, **STILL)
        assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
        await eventually(lambda: "Cannot keep the history" in service.log)
    status, _, complaint = await history(box)
    assert (status, "is unreadable" in complaint) == (1, True)
    assert (await box.api.get(path))["data"] == {"ledger.v1.json": "{"}
    await box.api.patch(path, {"data": None})


async def test_history_with_no_service_says_what_is_missing(box):
    status, _, complaint = await history(box)
    assert (status, "There is no ConfigMap kube-system/rescheduler-history" in complaint) == (
        1,
        True,
    )
