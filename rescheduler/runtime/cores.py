"""Runs kernels in parallel, within the container's CPU limit."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

# Each thread has its own scratch arrays, and beyond this many the rest of a cycle takes longer.
_MOST_THREADS = 4
_NICE = 10


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns how many cores the process may use, by its CPU affinity and cgroup quota.

    The quota is rounded down: more threads would use it up, and the webhook would wait with them.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        # With no limit the quota is "max" or -1.
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return max(min(cores, quota // period), 1)
    return cores


def on_all_cores(work: Callable[[], None]) -> None:
    """Runs `work` in one low-priority thread for each usable core, and waits for them all.

    It starts four threads at most, and raises the first exception of any of them.
    """
    failures: list[Exception] = []

    def run() -> None:
        if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
            with contextlib.suppress(OSError):
                os.nice(_NICE)
        try:
            work()
        except Exception as error:
            failures.append(error)

    count = min(usable_cores(), _MOST_THREADS)
    threads = [threading.Thread(target=run, name="sweep", daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures:
        raise failures[0]
