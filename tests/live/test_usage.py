"""Measured use from the real Prometheus, and from a stand-in for metrics-server."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rescheduler.cluster import kinds
from rescheduler.cluster.records.telemetry import Use
from rescheduler.config import telemetry
from rescheduler.kube.client import connect
from rescheduler.telemetry.usage import UsageSource
from tests.kit.exporters import MIB, cadvisor

WINDOW = 1800
NO_PROMETHEUS = telemetry.Prometheus()
WEB = ("shop", "web")


@pytest.fixture
async def metrics(tmp_path):
    """Serves `pods`, a mapping from name to each container's usage, or fails with `status`."""
    state = SimpleNamespace(pods={}, status=200, now=0.0)

    async def handle(_):
        items = [
            {
                "metadata": {"namespace": "shop", "name": name},
                "containers": [{"name": "c", "usage": usage} for usage in containers],
            }
            for name, containers in state.pods.items()
        ]
        return web.json_response({"metadata": {}, "items": items}, status=state.status)

    application = web.Application()
    application.router.add_get(kinds.POD_METRICS.path(), handle)
    async with TestServer(application) as server:
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": str(server.make_url(""))}}],
            "users": [{"name": "test", "user": {"token": "test"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        async with connect(tmp_path / "kubeconfig") as state.api:
            yield state


async def test_prometheus_gives_each_pod_its_usual_use_once(server, metrics):
    metrics.pods = {"web": [{"cpu": "9", "memory": "9Gi"}]}
    app = {"app": (0.5, 200 * MIB)}
    await server.load(
        [
            *cadvisor("web", app | {"proxy": (0.1, 50 * MIB)}),
            *cadvisor("spiky", app, spike=8),
            *cadvisor("gone", app, end=-600),
            *cadvisor("young", app, start=-300),
        ]
    )
    config = telemetry.Prometheus(url=server.url)
    usage, warnings = await UsageSource(instant=True).read(config, WINDOW, metrics.api)
    assert {pod: tuple(use) for pod, use in usage.items()} == {
        WEB: pytest.approx((600, 250 * MIB), rel=0.01),
        ("shop", "spiky"): pytest.approx((500, 200 * MIB), rel=0.01),
        ("shop", "gone"): pytest.approx((500, 200 * MIB), rel=0.01),
    }
    assert not warnings


async def test_when_prometheus_fails_its_values_stay_until_another_source_has_some(server, metrics):
    config, source = telemetry.Prometheus(url=server.url), UsageSource(instant=True)
    await server.load(cadvisor("web", {"app": (0.5, MIB)}))
    good, _ = await source.read(config, WINDOW, None)
    assert WEB in good

    await server.load([])
    usage, [warning] = await source.read(config, WINDOW, None)
    assert usage == good and "no longer has any" in warning
    assert await UsageSource().read(config, WINDOW, None) == ({}, ())

    await server.stop()
    usage, [warning] = await source.read(config, WINDOW, None)
    assert usage == good and "out of date" in warning and "refused" in warning

    metrics.pods = {"web": [{"cpu": "2", "memory": "1Mi"}]}
    usage, [warning] = await source.read(config, WINDOW, metrics.api)
    assert usage == {WEB: Use(2000, MIB)} and "comes from the metrics API" in warning


async def test_one_reading_sums_containers_and_skips_partial_ones(metrics):
    metrics.pods = {
        "web": [{"cpu": "250000000n", "memory": "1024Ki"}, {"cpu": "1", "memory": "1Mi"}],
        "starting": [],
        "stopping": [{"cpu": "1"}],
    }
    reading = await UsageSource(instant=True).read(NO_PROMETHEUS, WINDOW, metrics.api)
    assert reading == ({WEB: Use(1250, 2 * MIB)}, ())


async def test_readings_count_only_once_they_span_enough_time(metrics):
    source = UsageSource(clock=lambda: metrics.now)

    async def cycles(count, apart, cpu):
        metrics.pods = {"web": [{"cpu": cpu, "memory": "1Mi"}]} if cpu else {}
        for _ in range(count):
            metrics.now += apart
            usage, _ = await source.read(NO_PROMETHEUS, WINDOW, metrics.api)
        return usage[WEB].millicores if WEB in usage else None

    assert await cycles(20, 1, "8") is None
    assert await cycles(10, 60, "100m") == 100
    assert await cycles(3, 60, "8") == 100
    assert await cycles(60, 60, "200m") == 200
    assert await cycles(20, 60, "300m") == 300, "what is older than the window is forgotten"
    assert await cycles(4, 3600, "400m") == 400, "cycles may be further apart than the window"


async def test_a_pod_that_is_gone_is_forgotten_after_the_window(metrics):
    source = UsageSource(instant=True, clock=lambda: metrics.now)
    for metrics.now, name, known in [(0, "a", "a"), (900, "b", "ab"), (1800, "b", "b")]:
        metrics.pods = {name: [{"cpu": "1", "memory": "1"}]}
        usage, _ = await source.read(NO_PROMETHEUS, WINDOW, metrics.api)
        assert {name for _, name in usage} == set(known)


async def test_a_missing_metrics_api_is_a_warning_only_if_it_once_worked(metrics):
    source = UsageSource(instant=True, clock=lambda: metrics.now)
    metrics.pods, metrics.status = {"web": [{"cpu": "1", "memory": "1Mi"}]}, 404
    assert await source.read(NO_PROMETHEUS, WINDOW, metrics.api) == ({}, ())
    metrics.status = 200
    good, _ = await source.read(NO_PROMETHEUS, WINDOW, metrics.api)
    for metrics.status in (404, 503):
        metrics.now += WINDOW
        usage, [warning] = await source.read(NO_PROMETHEUS, WINDOW, metrics.api)
        assert usage == good == {WEB: Use(1000, MIB)}
        assert "out of date" in warning
