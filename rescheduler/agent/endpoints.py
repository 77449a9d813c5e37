"""Serves the agent's `/metrics`, `/healthz` and `/readyz`."""

import time
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from rescheduler.agent.health import PROBLEMS
from rescheduler.agent.rounds import Rounds
from rescheduler.runtime.serving import status_routes


class _AgentCollector(Collector):
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds

    def collect(self) -> Iterator[Metric]:
        """Yields the traffic counters and the agent's own metrics."""
        rounds = self._rounds
        traffic = CounterMetricFamily(
            "rescheduler_traffic_bytes",
            "Bytes in both directions of the connections that the source opened.",
            labels=("source_namespace", "source", "destination_namespace", "destination"),
        )
        for source, destination, total in rounds.series.scrape(time.monotonic()):
            traffic.add_metric((*source, *destination), total)
        yield traffic
        skipped = {**rounds.attributor.skipped, "overflow": rounds.series.overflow}
        lookups = {"search": rounds.lookup.searches, "check": rounds.lookup.checks}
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


def application(rounds: Rounds) -> web.Application:
    """Returns the web application that reports on `rounds`."""
    registry = CollectorRegistry()
    registry.register(_AgentCollector(rounds))
    ProcessCollector(registry=registry)

    def why_unready() -> str:
        return "" if rounds.done and rounds.watch.synced else str(rounds.watch.error or "starting")

    def problems() -> list[str]:
        return [PROBLEMS[each] for each in sorted(rounds.health.problems)]

    return status_routes(lambda: [registry], why_unready, problems)
