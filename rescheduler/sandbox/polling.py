"""Polls for a condition, with a timeout."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

T = TypeVar("T")


@overload
async def until(
    predicate: Callable[[], Awaitable[T | None]], timeout: float = 30, what: str = ""
) -> T: ...
@overload
async def until(predicate: Callable[[], T | None], timeout: float = 30, what: str = "") -> T: ...
async def until(predicate: Callable[[], Any], timeout: float = 30, what: str = "") -> Any:
    """Polls until the predicate, plain or async, gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        answer = predicate()
        result = await answer if inspect.isawaitable(answer) else answer
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {what or predicate}.")
        await asyncio.sleep(pause)
        pause = min(1.3 * pause, 0.25)
