"""Lets large pieces of work run one at a time, and small ones side by side."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class ConditionalLock:
    """A lock that is taken only while `large` says that the work is too large to overlap."""

    def __init__(self, large: Callable[[], bool]) -> None:
        self._large = large
        self._lock = asyncio.Lock()
        self._holding_or_waiting = 0

    @property
    def busy(self) -> bool:
        """Whether `hold` may have to wait."""
        return self._holding_or_waiting > 0

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Holds the lock if the work is large. Waiters get it in the order of asking."""
        if not self._large():
            yield
            return
        self._holding_or_waiting += 1
        try:
            async with self._lock:
                yield
        finally:
            self._holding_or_waiting -= 1
