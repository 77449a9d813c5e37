"""Each store must give the rates that were loaded, however often pods were replaced."""

from itertools import pairwise

import pytest

from rescheduler.config import telemetry
from rescheduler.config.telemetry import TrafficPolicy
from rescheduler.sandbox import Series
from rescheduler.telemetry.usage import UsageSource
from tests.kit import exporters
from tests.kit.clusters_in_one_store import check_matchers
from tests.kit.exporters import GRAPH, MIB, cadvisor, exported, graph, labelled, read, talk
from tests.kit.profile_checks import CHECKS

EXPORTERS = ["agent", "istio", "linkerd", "beyla", "obi", "caretta", "netobserv", "retina"]
# When web's pod was replaced, in seconds from now.
REPLACEMENTS = {"never": [], "once": [-600], "three times": [-1350, -900, -450]}
APP = {"app": (0.5, 200 * MIB)}


def lives(replaced):
    return [{"start": start, "end": end} for start, end in pairwise([-2100, *replaced, 0])]


async def use(server):
    config = telemetry.Prometheus(url=server.url)
    usage, warnings = await UsageSource().read(config, 1800, None)
    assert not warnings
    return {pod: tuple(used) for (_, pod), used in usage.items()}


@pytest.mark.parametrize("replaced", REPLACEMENTS.values(), ids=REPLACEMENTS)
@pytest.mark.parametrize("exporter", EXPORTERS)
async def test_every_preset_gives_the_same_graph(server, exporter, replaced):
    # Each of web's pods has series of its own, since it ran on another node.
    links = [
        (f"web-{n}", f"node-{n}", "api-1", "b", 1e6, 4e6, life)
        for n, life in enumerate(lives(replaced))
    ]
    links.append(("api-1", "b", "db-0", "c", 5e5, 1.5e6, {}))
    await server.load(exported(getattr(exporters, exporter), links))
    traffic = await read(server)
    assert (traffic.state, traffic.source) == ("fresh", exporter.replace("obi", "beyla"))
    assert graph(traffic) == GRAPH


async def test_a_counter_that_restarts_or_is_old_counts_only_its_growth(server):
    restarted, old = talk("web", "api", 0), talk("api", "db", 0)
    await server.load(
        [
            Series(restarted.name, restarted.labels, values=lambda t: 5e6 * ((t + 2400) % 1500)),
            Series(old.name, old.labels, values=lambda t: 1e13 + 2.4e6 * t, start=-1700, end=-200),
        ]
    )
    assert graph(await read(server)) == GRAPH


async def test_an_exporter_that_went_quiet_is_stale(server):
    await server.load([talk("web", "api", 5e6, {"end": -600})])
    assert (await read(server)).state == "stale"
    assert (await read(server, TrafficPolicy(source="istio"))).state == "empty"


async def test_measured_use_is_each_pods_own_across_replacements(server):
    await server.load(
        [
            *cadvisor("steady", APP | {"proxy": (0.1, 50 * MIB)}),
            *cadvisor("spiky", APP, spike=8),
            *cadvisor("old", APP, end=-900),
            *cadvisor("new", APP, start=-900),
            *cadvisor("young", APP, start=-300),
            *cadvisor("brief", APP, start=-900, end=-700),
            # A StatefulSet's pod keeps its name, and its series change.
            *(
                series
                for n, life in enumerate(lives(REPLACEMENTS["three times"]))
                for series in labelled(cadvisor("db-0", APP, **life), id=str(n))
            ),
        ]
    )
    usual = pytest.approx((500, 200 * MIB), rel=0.01)
    assert await use(server) == {
        "steady": pytest.approx((600, 250 * MIB), rel=0.01),
        **dict.fromkeys(("spiky", "old", "new", "db-0"), usual),
    }


async def test_matchers_pick_one_cluster(server):
    await check_matchers(server)


@pytest.mark.parametrize("check", CHECKS)
async def test_profiles(rarely_scraped, check):
    await check(rarely_scraped)
