"""`/metrics`, `/healthz` and `/readyz`."""

import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import generate_latest

from rescheduler.errors import UserError
from rescheduler.kube.mirror import Mirror
from rescheduler.metrics import Metrics
from rescheduler.moves.roster import Roster


def application(
    metrics: Metrics, mirror: Mirror, roster: Roster, serving: Callable[[], bool]
) -> web.Application:
    async def scrape(_: web.Request) -> web.Response:
        for kind, watch in mirror.watches.items():
            if watch.synced or kind in mirror.unsynced:
                metrics.watch_age.labels(kind.plural).set(watch.age)
            metrics.watch_synced.labels(kind.plural).set(watch.synced)
        now = time.monotonic()
        for gauge, pods in (
            (metrics.gated_age, roster.gated),
            (metrics.detached_age, roster.detached),
        ):
            gauge.set(max((now - since for _, since in pods.values()), default=0))
        metrics.show_moves(mirror.store.view().moves.values())
        body = b"".join(map(generate_latest, metrics.registries()))
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})

    async def healthy(_: web.Request) -> web.Response:
        """A task that dies is started again or ends the process, so answering is proof enough."""
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if behind := [kind.plural for kind in mirror.unsynced]:
            return web.Response(status=503, text=f"not synced: {', '.join(behind)}\n")
        if not serving():
            return web.Response(status=503, text="starting or stopping\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", healthy), web.get("/readyz", ready)]
    )
    return app


@asynccontextmanager
async def serve(
    app: web.Application, address: tuple[str, int], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    host, port = address
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
