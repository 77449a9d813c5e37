"""The check that `prometheus.matchers` picks one of two clusters in every query."""

import json

import pytest

from rescheduler.config.parse import parse_policy
from rescheduler.doctor import measurements
from rescheduler.sandbox import Series
from rescheduler.telemetry.presets import PRESETS
from rescheduler.telemetry.traffic import TrafficSource
from rescheduler.telemetry.usage import UsageSource
from tests.kit import exporters
from tests.kit.exporters import GRAPH, MIB, cadvisor, exported, graph, labelled, talk

# It must stay text: in PromQL, in a regular expression, and in a custom query's variables.
OURS = "prod\"} or up{é='\\1 $window.*"
_OTHER_LINKS = [("web-9", "x", "db-9", "y", 9e6, 9e6, {})]


def _cluster(name, links, cores, sampling):
    traffic = [each for p in PRESETS for each in exported(getattr(exporters, p), links)]
    return labelled(
        [
            *traffic,
            *cadvisor("web", {"app": (cores, cores * MIB)}),
            Series("netobserv_agent_sampling_rate", value=sampling),
        ],
        cluster=name,
    )


async def check_matchers(server):
    def policy(matchers, **traffic):
        config = {"prometheus": {"url": server.url, "matchers": matchers}, "traffic": traffic}
        return parse_policy(json.dumps(config, ensure_ascii=False), "config")

    async def read(matchers, reader=None, **traffic):
        config = policy(matchers, **traffic)
        return await (reader or TrafficSource(None)).read(config.prometheus, config.traffic)

    await server.load(
        [
            *_cluster(OURS, exporters.LINKS, cores=1, sampling=50),
            *_cluster("other", _OTHER_LINKS, cores=3, sampling=400),
            talk("web", "api", 1, {"end": -600}, cluster="quiet"),
        ]
    )
    ours = {"cluster": OURS}
    for preset in PRESETS:
        traffic = await read(ours, source=preset)
        assert (traffic.state, graph(traffic)) == ("fresh", GRAPH), preset
    assert graph(await read('cluster!~"other|quiet"')) == GRAPH
    assert (await read({"cluster": "quiet"})).state == "stale", "Others' samples are not ours."

    # Another cluster's flows are not the last good ones of this.
    remembering = TrafficSource(None)
    await read(ours, remembering)
    mistyped = await read({"cluster": "prd"}, remembering)
    assert mistyped.state == "empty" and "prometheus.matchers" in mistyped.warnings[0]

    selector = 'rescheduler_traffic_bytes_total{$matchers, job="annotations"}'
    custom = "increase(" + selector + "[${window}]) / $seconds"
    assert graph(await read(ours, query=custom)) == GRAPH
    assert ("web", "db") in graph(await read({}, query=custom)).expected
    unfiltered = await read(ours, query=custom.replace("$matchers, ", ""))
    assert unfiltered.state == "unknown" and "put $matchers" in unfiltered.warnings[0]

    usage, _ = await UsageSource().read(policy(ours).prometheus, 1800, None)
    assert list(usage) == [("shop", "web")]
    assert tuple(usage["shop", "web"]) == pytest.approx((1000, MIB), rel=0.01)

    for matchers, state in ((ours, "ok"), ({"cluster": "prd"}, "warning"), ('a=~"("', "failed")):
        assert (await measurements.prometheus(policy(matchers))).state == state
