"""When a cycle runs: every interval, and early once a change to the nodes has settled."""

import asyncio
import contextlib
import time

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.namespaces import Namespace
from rescheduler.cluster.records.nodes import Node

_QUIET = 2.0
# Somebody waits for the moves that follow one of these.
_AWAITED = ("drain", "make-room")
# A node that flaps must not put off the cycle for ever.
_LONGEST_DEBOUNCE = 10.0


class CycleTimer:
    """The timer between planning cycles, which a change to a node or the config cuts short."""

    def __init__(self) -> None:
        self._woken = asyncio.Event()
        self._not_before = 0.0

    def note(self, old: object, new: object) -> None:
        """Ends the wait early, as a listener of the store, when a node joins or changes.

        A heartbeat changes nothing that we keep, so it never gets here. Setting or lifting the
        emergency stop ends the wait too, as does a mark for a drain, the end of a move for a drain
        or a Pending pod, and a replacement that fails after its move.
        """
        if isinstance(new, Node) and new.drain:
            self._woken.set()
        elif isinstance(new, Node):
            self._not_before = time.monotonic() + _QUIET
            self._woken.set()
        elif isinstance(old, Move) and isinstance(new, Move):
            awaited = new.spec.trigger in _AWAITED and old.running and not new.open
            if awaited or (old.phase, new.phase) == ("Succeeded", "Failed"):
                self._woken.set()
        elif isinstance(old, Namespace) and isinstance(new, Namespace) and old.paused != new.paused:
            self._woken.set()

    def wake(self) -> None:
        """Ends the wait early."""
        self._woken.set()

    async def wait(self, interval: float) -> None:
        """Waits for the interval to pass, or for a wake-up and then for the nodes to be quiet."""
        began = time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(interval):
                await self._woken.wait()
        latest = min(time.monotonic() + _LONGEST_DEBOUNCE, began + interval)
        while (left := min(self._not_before, latest) - time.monotonic()) > 0:
            await asyncio.sleep(left)
        self._woken.clear()
