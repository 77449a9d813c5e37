"""Profiles from the real Prometheus, and the real service acting on them."""

import asyncio
import json
import signal
import time

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.profiles import PART, PARTS, part_at
from rescheduler.cluster.records.telemetry import Use
from rescheduler.config.policy import Policy
from rescheduler.config.telemetry import Prometheus as Access
from rescheduler.kube.client import connect
from rescheduler.kube.installed import NAME, NAMESPACE, PROFILES
from rescheduler.sandbox import Prometheus
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service, configure
from rescheduler.service.profile_keeper import ProfileKeeper
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.stored_profiles import KEY, StoredProfiles
from tests.kit import cases as c
from tests.kit.command import command
from tests.kit.daily import DAY, at, daily
from tests.kit.profile_checks import CHECKS, MORNING, NEW, SCRAPED_EVERY, WEB, near, read, rows
from tests.kit.service import (
    STILL,
    at_rest,
    ended,
    eventually,
    held_pods,
    nodes_of,
    quick,
    reaches,
    steering_works,
    surge_held,
    tune,
)


@pytest.fixture(scope="module")
async def server():
    async with Prometheus(step=SCRAPED_EVERY) as running:
        yield running


@pytest.mark.parametrize("check", CHECKS)
async def test_prometheus(server, check):
    await check(server)


async def test_keeping_up_reads_one_part_and_forgets_the_oldest(server):
    start = (time.time() // PART - 1) * PART + 300
    first_part = part_at(start - DAY)
    spike = [3000 if part == first_part else 100 for part in range(PARTS)]
    await server.load(daily(f"{NEW}x2k4p", spike, end=start - DAY + PART - time.time()))
    source, asked = ProfileSource(), []
    assert ((await read(server, DAY, source, start)).pods[WEB][first_part],) == near(3000)
    same = source.profiles
    assert await read(server, DAY, source, start + 60) is same
    await source.read(Access(url=server.url), DAY, start + PART, asked.append)
    assert (len(asked), source.profiles.pods) == (1, {})


async def test_a_query_that_is_too_large_costs_only_its_own_part():
    crowd = {"start": -3 * PART, "end": -2 * PART}
    async with Prometheus("--query.max-samples=300", step=SCRAPED_EVERY) as small:
        many = [x for n in range(200) for x in daily(f"crowd-{n}", [10] * PARTS, **crowd)]
        await small.load([*daily(f"{NEW}x2k4p", MORNING, start=-3 * DAY), *many])
        profiles = await read(small)
    assert rows(profiles.pods)[WEB] == near(*MORNING, 64)
    [warning] = profiles.warnings
    assert "the profiles cover" in warning and "too many samples" in warning
    assert profiles.state == "read"


async def test_an_outage_keeps_what_was_read_and_a_first_read_waits_for_its_end(server):
    await server.load(daily(f"{NEW}x2k4p", MORNING))
    early, late = ProfileSource(), ProfileSource()
    good = await read(server, source=early, now=time.time() - PART)
    await server.stop()
    stale, none = await read(server, source=early), await read(server, source=late)
    await server.start()
    assert (stale.pods.keys(), stale.state) == (good.pods.keys(), "read")
    assert (none.pods, none.state) == ({}, "failed")
    assert all("connection refused" in each.warnings[0] for each in (stale, none))
    assert rows((await read(server, source=late)).pods) == {WEB: near(*MORNING, 64)}


@pytest.mark.slow
async def test_the_service_parts_two_pods_that_peak_together_in_twelve_hours(
    service, server, tmp_path
):
    box, later = service.box, (part_at(time.time()) + 4) % PARTS
    uses = {"web": at(later, high=1900), "api": at(later, high=1900)}
    await box.add(node("a"), node("b"), [deployment(name, ["a"], cpu="10m") for name in uses])
    await server.load(x for name in uses for x in daily(f"{name}-5d8c7b6f94-x2k4p", uses[name]))
    keys = {"prometheus": {"url": server.url}, "load": {"history": "2d"}}
    await tune(service, **keys, mode="observe")
    await reaches(service, "hot_node_hours", 3)
    access, saved = ("--kubeconfig", box.kubeconfig), tmp_path / "saved.json"
    assert (await command("snapshot", saved, *access))[0] == 0
    await tune(service, **keys)
    await reaches(service, "hot_node_hours", 0)
    assert [move.phase for move in await at_rest(service)] == ["Succeeded"]
    assert sorted([*await nodes_of(box, "web"), *await nodes_of(box, "api")]) == ["a", "b"]

    (tmp_path / "offline.yaml").write_text("minPodAge: 0s")
    offline = "--snapshot", saved, "--config", tmp_path / "offline.yaml"
    hours = f"from {3 * later:02}:00 to {3 * later + 3:02}:00 UTC"
    for words in (("plan",), ("explain", "node/a")):
        printed = (await command(*words, *offline))[1]
        assert f"a runs at 95% {hours}; after these moves, 4" in printed


async def test_history_and_metrics_count_the_hours_that_are_hot(service):
    box = service.box
    await box.add(node("a"), web := deployment("web", ["a"], annotations=c.PIN))
    [pod] = c.pods_of(web)
    await box.prometheus.load(daily(pod["metadata"]["name"], [3600] * PARTS, start=-DAY - PART))
    await tune(service, prometheus={"url": box.prometheus.url}, traffic={"window": "100s"})
    for basis in ("predicted", "measured"):
        await reaches(service, "hot_nodes", 1, basis=basis)
    await tune(service, prometheus={"url": box.prometheus.url}, traffic={"window": "4s"})
    await reaches(service, "history_hot_node_hours_total", bool, basis="predicted")
    _, printed, _ = await command("history", "-o", "json", "--kubeconfig", box.kubeconfig)
    assert 0 < json.loads(printed)["total"]["measuredHotNodeHours"] < 0.1


class Turned:
    now = 1_800_000_000.0

    def time(self):
        return self.now


async def test_what_is_learned_from_readings_outlives_the_service_under_its_own_rights(installed):
    clock, reading, path = Turned(), {}, kinds.CONFIG_MAP.path(NAMESPACE, PROFILES)
    async with connect(await installed.kubeconfig_for(NAMESPACE, NAME)) as api:

        def keeper(source):
            return ProfileKeeper(source, StoredProfiles(api, NAMESPACE), lambda: reading, clock)

        async def after_a_restart(leading=False):
            await keeper(source := ProfileSource()).update(Policy(), leading)
            return rows(source.profiles.pods)

        await installed.api.patch(path, {"data": {KEY: "spoilt"}})
        first = keeper(ProfileSource())
        for hour in range(24):
            clock.now += 3600
            reading = {
                ("default", f"{NEW}x2k4{'bc'[hour % 2]}"): Use(MORNING[part_at(clock.now)], 2**26)
            }
            await first.update(Policy(), True)
        reading = {}
        assert await after_a_restart() == {WEB: (*MORNING, 64)}
        clock.now += 8 * DAY
        assert await after_a_restart() == {}
    await installed.api.patch(path, {"data": None})


@pytest.mark.slow
async def test_a_prometheus_that_never_answers_delays_no_rollback(installed):
    box, open_connections = installed, []
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with await asyncio.start_server(
        lambda _, out: open_connections.append(out), "127.0.0.1"
    ) as silent:
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        async with Service(box, "--lease-duration", "4") as service:
            await steering_works(box)
            move = await surge_held(box)
            await service.stop(signal.SIGKILL)
            slow = {"url": url, "timeout": "1h"}
            await configure(box, quick(**STILL, prometheus=slow, moves={"timeout": "2s"}))
            await service.__aenter__()
            await steering_works(box)
            assert (await ended(box, move)).phase == "Interrupted"
            await eventually(lambda: open_connections)
            assert not await held_pods(box)
        for each in open_connections:
            each.close()
