"""Keeps the interpreter small, and from holding up the event loop, in a large cluster."""

import contextlib
import ctypes
import gc
import sys

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
# Below an array over a large cluster's pods, and above the 256 KiB of each of asyncio's reads.
_MAPPED_FROM = 320 * 1024


def tune() -> None:
    """Sets the thread switch interval, the collector's thresholds and malloc's for the service."""
    # The loop gives up the GIL at each read and write, and waits this long for it while we plan.
    sys.setswitchinterval(0.00005)
    # We make almost no reference cycles, so collections can be rare.
    gc.set_threshold(30_000, 2, 100)
    with contextlib.suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        # Left to itself, glibc raises this, and then the heap keeps its peak for good.
        mallopt(_M_MMAP_THRESHOLD, _MAPPED_FROM)
        # With a heap for each thread, what one piece of work frees is of no use to the next.
        mallopt(_M_ARENA_MAX, 1)


def freeze_heap() -> None:
    """Takes the present objects out of later collections, which stop all threads to walk them.

    They are still freed once nothing refers to them.
    """
    gc.freeze()
