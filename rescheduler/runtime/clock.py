"""The clock that the service's controllers read."""

import time


class Clock:
    """The system's clock. A test passes one that it can turn."""

    def time(self) -> float:
        """Returns the Unix time, for dates that others read or wrote."""
        return time.time()

    def monotonic(self) -> float:
        """Returns seconds that never step, for waits."""
        return time.monotonic()
