"""Spaces out work that is quick in a small cluster and slow in a large one."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Work that takes up to this many seconds needs no pause. Each further second earns so many.
_QUICK, _PAUSE_PER_SECOND = 1.0, 20.0


class Pace:
    """Says when some work is due again, from how long it last took."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._settings: object = None
        self._not_before = 0.0

    def due(self, settings: object) -> bool:
        """Returns whether the pause is over, or the work's settings have changed."""
        return settings != self._settings or self._clock() >= self._not_before

    @contextmanager
    def working(self, settings: object, longest: float, shortest: float = 0) -> Iterator[None]:
        """Times the work. Its next start is then `shortest` to `longest` seconds after this one."""
        began = self._clock()
        yield
        pause = min(_PAUSE_PER_SECOND * (self._clock() - began - _QUICK), longest)
        self._settings, self._not_before = settings, began + max(pause, shortest)
