"""Lets large pieces of work run one at a time, and small ones side by side."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from rescheduler.runtime.threads import run_without_gc

_T = TypeVar("_T")


class ConditionalLock:
    """A lock that is taken only while `large` says that the work is too large to overlap."""

    def __init__(self, large: Callable[[], bool]) -> None:
        self._large = large
        self._lock = asyncio.Lock()
        self._holding_or_waiting = 0
        self._threads: set[asyncio.Future[Any]] = set()

    @property
    def busy(self) -> bool:
        """Whether `hold` may have to wait."""
        return self._holding_or_waiting > 0 or (bool(self._threads) and self._large())

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Holds the lock if the work is large. Waiters get it in the order of asking."""
        if not self._large():
            yield
            return
        self._holding_or_waiting += 1
        try:
            async with self._lock:
                if self._threads:
                    await asyncio.wait(self._threads)
                yield
        finally:
            self._holding_or_waiting -= 1

    async def in_thread(self, work: Callable[..., _T], *args: Any) -> _T:
        """Runs a holder's work in a thread.

        A thread cannot be cancelled. So if the holder is, the next one waits for the work to end.
        """
        thread = asyncio.ensure_future(run_without_gc(work, *args))
        self._threads.add(thread)
        thread.add_done_callback(self._threads.discard)
        return await asyncio.shield(thread)
