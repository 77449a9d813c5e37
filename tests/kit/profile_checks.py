"""What any store that speaks PromQL must give as profiles. Each check loads its own series."""

import math
import time
from dataclasses import replace

import pytest

from rescheduler.cluster.records.profiles import PART, PARTS, UNKNOWN, part_at
from rescheduler.config import telemetry
from rescheduler.sandbox import Series
from rescheduler.telemetry.cadvisor import CPU_SERIES
from rescheduler.telemetry.profiles import ProfileSource
from tests.kit.daily import DAY, at, counter, daily

# The seconds between samples.
SCRAPED_EVERY = 120
WEB, OLD, NEW = "default/web-xxxxxxxxxx-xxxxx", "web-5d8c7b6f94-", "web-7f9b8c6d5-"
MORNING = at(3, high=2000, low=200)


def near(*values):
    return pytest.approx(values, rel=0.03, abs=3)


async def read(server, history=2 * DAY, source=None, now=None, **settings):
    source, config = source or ProfileSource(), telemetry.Prometheus(url=server.url, **settings)
    await source.read(config, history, now or time.time())
    return source.profiles


def rows(table):
    return {name: tuple(each) for name, each in table.items()}


async def workloads_outlive_their_pods(server):
    long = "a" * 55 + "-7f"
    await server.load(
        [
            *daily(f"{OLD}bcdfg", MORNING, 500, end=-DAY),
            *daily(f"{NEW}x2k4p", at(6, high=900, low=200), 300, start=-DAY),
            # Of three replicas, one has run away.
            *daily("api-6c5d4f8b9-bbbbb", [4000] * PARTS),
            *daily("api-6c5d4f8b9-ccccc", [100] * PARTS),
            *daily("api-6c5d4f8b9-ddddd", [100] * PARTS),
            *daily("db-0", [700] * PARTS),
            *daily("db-0", [50] * PARTS, 16, container="proxy"),
            *daily("db-0", [750] * PARTS, 80, container=""),
            *daily("db-1", [70] * PARTS),
            *daily("web-proxy", [30] * PARTS),
            *daily(f"{long}x2k4p", [40] * PARTS),
        ]
    )
    profiles = await read(server)
    assert rows(profiles.pods) == {
        WEB: near(200, 200, 200, 2000, 200, 200, 900, 200, 500),
        "default/api-xxxxxxxxxx-xxxxx": near(*[100] * PARTS, 64),
        "default/db-0": near(*[750] * PARTS, 80),
        "default/db-1": near(*[70] * PARTS, 64),
        "default/web-proxy": near(*[30] * PARTS, 64),
        f"default/{long}xxxxx": near(*[40] * PARTS, 64),
    }
    assert (profiles.warnings, min(profiles.days)) == ((), 2)


async def resets_copies_and_nan_change_nothing(server):
    cpu, memory = daily(f"{NEW}x2k4p", MORNING)
    restarting = replace(cpu, values=lambda t: cpu.at(t) - cpu.at(t // 7000 * 7000))
    broken = [
        replace(
            each, value=None, values=lambda t, each=each: math.nan if t % 5000 < 400 else each.at(t)
        )
        for each in (restarting, memory)
    ]
    copies = [replace(x, labels=x.labels | {"job": job}) for x in broken for job in ("one", "two")]
    await server.load(copies)
    assert rows((await read(server)).pods) == {WEB: near(*MORNING, 64)}


async def a_gap_or_a_short_retention_is_a_smaller_history_that_says_so(server):
    """Two parts of the day are missing from the only day that there is."""
    now = time.time()
    gap = (now // PART - 4) * PART - now
    lives = {"start": -DAY, "end": gap}, {"start": gap + 2 * PART}
    await server.load([x for life in lives for x in daily(f"{NEW}x2k4p", MORNING, **life)])
    profiles, missing = (
        await read(server, 7 * DAY),
        {part_at(now + gap + 60 + n * PART) for n in (0, 1)},
    )
    expected = [UNKNOWN if part in missing else use for part, use in enumerate(MORNING)]
    assert rows(profiles.pods) == {WEB: near(*expected, 64)}
    assert {part for part, days in enumerate(profiles.days) if not days} == missing
    [warning] = profiles.warnings
    assert "of the 168 hours of load.history" in warning and "gaps or a short retention" in warning


async def a_node_has_what_recurs_on_it(server):
    midnight = -(time.time() % DAY) - DAY
    nights = [(midnight - n * DAY + PART, f"{29_700_000 + n}-x2k4p") for n in range(3)]

    def run(name, start, node):
        return daily(name, [3000] * PARTS, 900, start, start + 7200, node=node)

    def root(name, node, millicores):
        labels = {"id": "/", "instance": node}
        return Series(name, labels, values=counter(millicores), start=-4 * DAY - PART)

    await server.load(
        [
            *daily(f"{NEW}x2k4p", [500] * PARTS, start=-4 * DAY - PART, instance="b"),
            *daily("logs-x2k4p", [100] * PARTS, start=-5 * DAY, instance="b"),
            *(x for start, name in nights for x in run(f"backup-{name}", start, "a")),
            *(x for start, name in nights for x in run(f"roam-{name}", start, name)),
            root(CPU_SERIES, "b", at(5, high=2600, low=900)),
            root("container_pressure_cpu_waiting_seconds_total", "b", at(5, high=600, low=10)),
        ]
    )
    profiles = await read(server, 4 * DAY)
    assert rows(profiles.jobs) == {"a": near(*at(1, high=3000, low=UNKNOWN), 900)}
    assert rows(profiles.system) == {"b": near(*at(5, high=2000, low=300), UNKNOWN)}
    assert rows(profiles.stalls) == {"b": near(*at(5, high=2600, low=UNKNOWN), UNKNOWN)}
    assert profiles.pods.keys() == {WEB, "default/logs-xxxxx"}


CHECKS = (
    workloads_outlive_their_pods,
    resets_copies_and_nan_change_nothing,
    a_gap_or_a_short_retention_is_a_smaller_history_that_says_so,
    a_node_has_what_recurs_on_it,
)
