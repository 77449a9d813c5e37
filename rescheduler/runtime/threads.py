"""Runs blocking work, such as planning, off the event loop."""

import asyncio
import contextlib
import gc
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


async def in_background(work: Callable[..., _T], *args: Any) -> _T:
    """Runs `work` in a daemon thread and returns its result.

    Unlike with `asyncio.to_thread`, a long search cannot hold up the process when it stops.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[_T] = loop.create_future()

    def deliver(setter: Callable[[Any], None], value: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(lambda: None if future.done() else setter(value))

    def run() -> None:
        try:
            deliver(future.set_result, work(*args))
        except Exception as error:
            deliver(future.set_exception, error)

    threading.Thread(target=run, name=work.__name__, daemon=True).start()
    return await future


async def run_without_gc(work: Callable[..., _T], *args: Any) -> _T:
    """Runs planning work in the background, with garbage collection off until any such ends.

    A collection stops all threads, and would walk a model that soon frees itself.
    """
    gc.disable()
    try:
        return await in_background(work, *args)
    finally:
        gc.enable()
