"""Serves HTTP, with the metrics and probe routes that the service and the agent share."""

import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from rescheduler.errors import UserError


def status_routes(
    registries: Callable[[], Iterable[CollectorRegistry]],
    why_unready: Callable[[], str],
    problems: Callable[[], list[str]] = list,
) -> web.Application:
    """Returns an application that serves `/metrics`, `/healthz` and `/readyz`.

    A restart cures none of the `problems`, so `/healthz` shows them and still passes.
    """

    async def scrape(_: web.Request) -> web.Response:
        body = b"".join(map(generate_latest, registries()))
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})

    async def healthy(_: web.Request) -> web.Response:
        """A task that dies is started again or ends the process, so answering is proof enough."""
        return web.Response(text="\n".join(problems() or ["ok"]) + "\n")

    async def ready(_: web.Request) -> web.Response:
        why = why_unready()
        return web.Response(status=503 if why else 200, text=f"{why or 'ok'}\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", scrape), web.get("/healthz", healthy), web.get("/readyz", ready)]
    )
    return app


@asynccontextmanager
async def serve(
    app: web.Application, address: tuple[str, int], flag: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Serves `app` at `address` for the length of the context.

    `flag` is the command-line flag that gave the address, which an error names.
    """
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    host, port = address
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with {flag}."
            ) from None
        yield
    finally:
        await runner.cleanup()
