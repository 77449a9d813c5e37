"""A webhook that does nothing, over plain HTTP. Its delays are the machine's own."""

import asyncio
import contextlib
import os
import socket
import sys

from aiohttp import web


@contextlib.asynccontextmanager
async def bare_webhook(cores):
    """Runs it in a process of its own, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __spec__.name, stdin=listener, start_new_session=True
        )
        os.sched_setaffinity(process.pid, cores)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            await process.wait()


async def _allow(request):
    await request.read()
    return web.json_response({"response": {"allowed": True}})


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/", _allow)
    web.run_app(app, sock=socket.socket(fileno=sys.stdin.fileno()), print=None)
