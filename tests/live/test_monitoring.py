"""The alerts and the dashboard, evaluated by the real Prometheus on the service's own metrics."""

import contextlib
import math
from types import SimpleNamespace

from rescheduler.agent.endpoints import application
from rescheduler.agent.rounds import Rounds, Sampler
from rescheduler.agent.series import Series as AgentSeries
from rescheduler.cluster import well_known
from rescheduler.cluster.records.profiles import PARTS
from rescheduler.kube.installed import REGISTRATION
from rescheduler.runtime.serving import serve
from rescheduler.sandbox import Series, free_port
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import configure
from tests.kit.daily import daily
from tests.kit.monitoring import ALERTS, dashboard_queries, firing, load_alerts, unknown_names
from tests.kit.service import STILL, ended, eventually, flow, order, same, surge_held, tune


@contextlib.asynccontextmanager
async def scraped_agent(box):
    """The agent's own exporter. It reads no conntrack table, which would need root."""
    rounds = Rounds(box.api, "a", Sampler(SimpleNamespace(lost_events=0)), AgentSeries(1, 0), 1)
    async with serve(application(rounds), ("127.0.0.1", port := free_port()), "--listen"):
        await box.prometheus.scrape(f"127.0.0.1:{port}", 0.2)
        yield rounds.health


async def test_every_query_finds_its_metrics_and_real_faults_raise_their_alerts(service, tmp_path):
    box, prometheus = service.box, service.box.prometheus

    async def just(*alerts):
        wanted = {f"Rescheduler{name}" for name in alerts}
        await eventually(same(lambda: firing(prometheus), wanted), f"just the alerts {wanted}")

    use = daily("db-0", [100] * PARTS, start=-3600)
    await prometheus.load([flow("web", "db", 50e6), *use])
    await load_alerts(prometheus, tmp_path)
    await just("NoLeader")
    await prometheus.scrape(service.address, 0.2)
    async with scraped_agent(box) as agent:
        await box.add(
            node("a", zone="east"),
            node("b", zone="west"),
            deployment("web", ["a"]),
            deployment("cache", ["a"]),
            deployment("db", ["b"], annotations={well_known.EVICT: "false"}),
        )
        await tune(service, **STILL, prometheus={"url": prometheus.url}, traffic={"pricePerGB": 1})
        await ended(box, await order(box, "cache", "b"))
        await surge_held(box)

        async def has_numbers(query):
            found = await prometheus.query(query)
            return any(not math.isnan(float(each["value"][1])) for each in found)

        for query in dashboard_queries():
            await eventually(lambda query=query: has_numbers(query), f"data for {query}")
        await eventually(lambda: prometheus.query("rescheduler_agent_problem"))
        for query in (*dashboard_queries(), *(rule["expr"] for rule in ALERTS.values())):
            assert await unknown_names(prometheus, query) == set(), query
        mistyped = 'max by (kind) (rescheduler_leader{pod="a"}) == 0 or absent(rescheduler_gone)'
        assert await unknown_names(prometheus, mistyped) == {"kind", "pod", "rescheduler_gone"}
        await just()

        await tune(service, **STILL, prometheus={"url": f"http://127.0.0.1:{free_port()}"})
        await configure(box, {"mode": "automatic"})
        await box.api.delete(REGISTRATION)
        agent.set_problem("accounting_off", True)
        await just("TrafficDataBad", "ConfigInvalid", "WebhookUnreachable", "AgentUndercounts")
    await service.stop()
    await just("NoLeader")


async def test_faults_that_take_minutes_raise_their_alerts(box, tmp_path):
    series = [
        Series("rescheduler_leader", value=1),
        Series("rescheduler_cycles_total", value=7),
        Series("rescheduler_oldest_gated_pod_seconds", rate=1, start=-90),
        Series("rescheduler_oldest_detached_pod_seconds", rate=1, start=-700),
        Series("rescheduler_watch_age_seconds", {"resource": "pods"}, rate=1, start=-150),
        Series("rescheduler_breaker_open", value=1),
        # As in the mode `observe`, and as after the agent's first start.
        Series("rescheduler_webhook_reachable", value=math.nan),
        Series("rescheduler_agent_problem", {"problem": "uncounted_flows"}, value=1),
    ]
    await box.prometheus.load(series)
    await load_alerts(box.prometheus, tmp_path)
    names = "NotPlanning", "PodGated", "PodDetached", "WatchStale", "BreakerOpen"
    wanted = {f"Rescheduler{name}" for name in names}
    await eventually(same(lambda: firing(box.prometheus), wanted), f"just the alerts {wanted}")
