"""What the service answers on `/metrics` and `/readyz`."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import CollectorRegistry

from rescheduler.moves.dependencies import Dependencies
from rescheduler.runtime.serving import status_routes
from rescheduler.service.metrics import Metrics


def application(
    metrics: Metrics, deps: Dependencies, serving: Callable[[], bool]
) -> web.Application:
    """Builds the web application for `/metrics`, `/healthz` and `/readyz`."""
    informers, pod_index = deps.informers, deps.pod_index

    def registries() -> list[CollectorRegistry]:
        for kind, watch in informers.watches.items():
            if watch.synced or kind in informers.unsynced:
                metrics.watch_age.labels(kind.plural).set(watch.age)
            metrics.watch_synced.labels(kind.plural).set(watch.synced)
            metrics.set_aside.labels(kind.plural).set(len(informers.store.tables[kind].set_aside))
        metrics.paused.set(bool(informers.store.view().paused))
        now = deps.clock.monotonic()
        for gauge, pods in (
            (metrics.gated_age, pod_index.gated),
            (metrics.detached_age, pod_index.detached),
        ):
            gauge.set(max((now - since for _, since in pods.values()), default=0))
        metrics.observe_moves(informers.store.view().moves.values())
        return metrics.registries()

    def why_unready() -> str:
        if behind := [kind.plural for kind in informers.unsynced]:
            return f"not synced: {', '.join(behind)}"
        return "" if serving() else "starting or stopping"

    return status_routes(registries, why_unready)
