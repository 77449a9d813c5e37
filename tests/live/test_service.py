"""The whole loop, from the watches to a verified landing, under the shipped RBAC."""

from collections import Counter

from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import configure
from tests.kit.service import (
    STILL,
    at_rest,
    cycles,
    ended,
    events,
    eventually,
    flow,
    nodes_of,
    order,
    quick,
    reaches,
    tune,
)


def skewed(apps=6):
    return node("a"), node("b"), [deployment(f"app{i}", ["a"], cpu="600m") for i in range(apps)]


async def load(box):
    return Counter(pod["spec"]["nodeName"] for pod in await box.pods())


async def test_a_skewed_cluster_evens_out_and_stays_at_rest(service):
    box = service.box
    await box.add(skewed())
    async with Observer(box.api) as observer:
        await tune(service)
        moves = await at_rest(service)
        await cycles(service, 10)
    assert (await load(box))["b"] == len(moves) >= 2
    assert [move.phase for move in await service.moves()] == ["Succeeded"] * len(moves)
    assert set(observer.fewest.values()) == {1}
    assert observer.departures == len(moves)


async def test_observe_touches_nothing_and_an_edit_to_auto_moves(service):
    box = service.box
    await box.add(skewed())
    before = await box.pods()
    await tune(service, mode="observe")
    await reaches(service, "planned_moves", lambda count: count > 0)
    await cycles(service, 3)
    assert "Would move default/app" in service.log
    assert (await box.pods(), await service.moves()) == (before, [])
    await tune(service, mode="auto")
    assert await at_rest(service)


async def test_a_node_that_joins_brings_the_cycle_forward(service):
    box = service.box
    a, b, apps = skewed()
    await box.add(a, apps)
    await tune(service, interval="1h")
    # An edit brings one cycle of its own, which must be over before node b joins.
    before = await service.metric("cycles_total")
    await box.add(node("too-small", cpu="100m"))
    await reaches(service, "cycles_total", lambda count: count > before)
    assert await service.moves() == []
    await box.add(b)
    assert (await eventually(service.moves))[0].spec.target == "b"


async def test_a_bad_edit_keeps_the_last_good_config(service):
    box = service.box
    await box.add(skewed())
    await tune(service, mode="observe")
    errors = await service.metric("config_errors_total")
    await configure(box, quick(mode="auto", intervall="1s"))
    [event] = await eventually(lambda: events(box, "InvalidConfig"))
    assert "intervall" in event["message"]
    await cycles(service, 3)
    assert await service.metric("config_valid") == 0
    assert await service.metric("config_errors_total") == errors + 1
    assert await service.metric("planned_moves") > 0
    assert await service.moves() == []
    await tune(service, **STILL)
    assert await service.metric("config_valid") == 1


async def test_finished_moves_are_cleaned_up_unless_a_budget_counts_them(service):
    box = service.box
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    made = await ended(box, await order(box, "web", "b"))
    refused = await ended(box, await order(box, "web", "nowhere"))
    assert (made.phase, refused.phase) == ("Succeeded", "Cancelled")
    await tune(service, **STILL, moves={"retention": "1s"})

    async def tidied():
        return [move.key for move in await service.moves()] == [made.key]

    await eventually(tidied)


async def test_a_client_joins_its_server_and_stays_while_prometheus_is_down(service):
    box, prometheus = service.box, service.box.prometheus
    pinned = {"rescheduler.io/evict": "false"}
    server = deployment("server", ["b"], annotations=pinned)
    await box.add(node("a"), node("b"), node("c"), server, deployment("client", ["a"], cpu=1))
    await prometheus.load([flow("client", "server", 50e6)])
    await tune(service, prometheus={"url": prometheus.url})
    await eventually(service.moves)
    [move] = await at_rest(service)
    assert (move.phase, await nodes_of(box, "client")) == ("Succeeded", ["b"])
    assert await service.metric("cross_node_bytes_per_second") == 0

    await prometheus.stop()
    await box.add(deployment("hog", ["b"], cpu="2800m", annotations=pinned))
    await tune(service, prometheus={"url": prometheus.url}, traffic={"staleAfter": "1s"})
    await reaches(service, "traffic_state", 0, state="fresh")
    assert len(await at_rest(service)) == 1
    # With traffic out of the picture, the load alone does part them.
    await tune(service)
    assert len(await at_rest(service)) == 2
