"""Keeps the interpreter small, and from holding up the event loop, in a large cluster."""

import contextlib
import ctypes
import gc
import sys

_M_MMAP_THRESHOLD = -3
# Below an array over a large cluster's pods, and above the 256 KiB of each of asyncio's reads.
_MAPPED_FROM = 320 * 1024


def tune() -> None:
    """Sets the thread switch interval, the collector's thresholds and malloc's for the service."""
    # The loop gives up the GIL at each read and write, and waits this long for it while we plan.
    sys.setswitchinterval(0.00005)
    # We make almost no reference cycles, so collections can be rare.
    gc.set_threshold(30_000, 2, 100)
    # Left to itself, glibc raises this, and then each thread's heap keeps its peak for good.
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MAPPED_FROM)


def freeze_heap() -> None:
    """Takes the present objects out of later collections, which stop all threads to walk them.

    They are still freed once nothing refers to them.
    """
    gc.freeze()
