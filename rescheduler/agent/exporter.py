"""The agent as a process: its start-up, and `/metrics`, `/healthz` and `/readyz`."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from rescheduler.agent.conntrack import Conntrack
from rescheduler.agent.health import PROBLEMS
from rescheduler.agent.rounds import Rounds, Sampler
from rescheduler.agent.series import Series
from rescheduler.cluster.kinds import NODE
from rescheduler.errors import UserError
from rescheduler.kube.client import Api, connect

log = logging.getLogger(__name__)


class Options(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    node: str
    listen: tuple[str, int]
    interval: float
    scrape_interval: float
    max_series: int
    lookups_per_second: float
    accounting_switch: Path | None


async def run(options: Options, stop: asyncio.Event) -> None:
    async with contextlib.AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect(options.kubeconfig, options.context))
        await _check_node(api, options.node)
        conntrack = stack.enter_context(contextlib.closing(Conntrack()))
        if options.accounting_switch:
            _switch_on(options.accounting_switch)
        series = Series(options.max_series, options.scrape_interval)
        rounds = Rounds(api, options.node, Sampler(conntrack), series, options.lookups_per_second)
        runner = web.AppRunner(_application(rounds), access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        host, port = options.listen
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --listen."
            ) from error
        log.info("Counting the traffic of the pods on %s", options.node)
        try:
            async with asyncio.TaskGroup() as tasks:
                counting = tasks.create_task(rounds.run(options.interval), name="rounds")
                await stop.wait()
                counting.cancel()
        except* UserError as failures:
            failure: BaseException = failures
            while isinstance(failure, BaseExceptionGroup):
                failure = failure.exceptions[0]
            raise failure from None


async def _check_node(api: Api, name: str) -> None:
    """A misspelt node has no pods, and would look like one without traffic."""
    found = await api.get(NODE.path(), fieldSelector=f"metadata.name={name}")
    if not found["items"]:
        raise UserError(f"The cluster has no node {name}. Give --node as `kubectl get nodes` does.")


def _switch_on(switch: Path) -> None:
    try:
        if switch.read_text().strip() == "0":
            switch.write_text("1")
            log.info("Switched conntrack accounting on")
    except OSError as error:
        # The node may have it on anyway, and each round says so if not.
        log.warning("Cannot switch accounting on through %s: %s.", switch, error.strerror)


class _Figures(Collector):
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds

    def collect(self) -> Iterator[Metric]:
        rounds = self._rounds
        traffic = CounterMetricFamily(
            "rescheduler_traffic_bytes",
            "Bytes in both directions of the connections that the source opened.",
            labels=("source_namespace", "source", "destination_namespace", "destination"),
        )
        for source, destination, total in rounds.series.scrape(time.monotonic()):
            traffic.add_metric((*source, *destination), total)
        yield traffic
        skipped = {**rounds.ledger.skipped, "overflow": rounds.series.overflow}
        lookups = {"search": rounds.directory.searches, "check": rounds.directory.checks}
        problems = {each: int(each in rounds.health.problems) for each in PROBLEMS}
        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        for family, name, meaning, label, values in (
            (counter, "skipped_bytes", "Our pods' bytes that are in no series.", "reason", skipped),
            (counter, "lookups", "Questions about an address.", "kind", lookups),
            (gauge, "problem", "1 while this makes the counts too low.", "problem", problems),
        ):
            metric = family(f"rescheduler_agent_{name}", meaning, labels=[label])
            for key, value in values.items():
                metric.add_metric([key], value)
            yield metric
        lost = rounds.sampler.conntrack.lost_events
        for family, name, meaning, value in (
            (counter, "rounds", "Readings of the conntrack table.", rounds.done),
            (counter, "lost_events", "Connections whose end the kernel could not report.", lost),
            (gauge, "flows", "Connections in the conntrack table.", rounds.flows),
            (
                gauge,
                "uncounted_flows",
                "Our pods' flows with no counters.",
                rounds.health.uncounted,
            ),
            (gauge, "series", "Pairs of workloads that are exported.", len(rounds.series)),
        ):
            yield family(f"rescheduler_agent_{name}", meaning, value)


def _application(rounds: Rounds) -> web.Application:
    registry = CollectorRegistry()
    registry.register(_Figures(rounds))
    ProcessCollector(registry=registry)

    async def scrape(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4"}
        return web.Response(body=generate_latest(registry), headers=headers)

    async def healthy(_: web.Request) -> web.Response:
        """A restart cures none of the problems, so they are shown but do not fail the probe."""
        problems = [PROBLEMS[each] for each in sorted(rounds.health.problems)]
        return web.Response(text="\n".join(problems or ["ok"]) + "\n")

    async def ready(_: web.Request) -> web.Response:
        if rounds.done and rounds.watch.synced:
            return web.Response(text="ok\n")
        return web.Response(status=503, text=f"{rounds.watch.error or 'starting'}\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", healthy), web.get("/readyz", ready)]
    )
    return app
