"""Keeps the interpreter from holding up the event loop in a large cluster."""

import gc
import sys


def tune() -> None:
    # The loop gives up the GIL at each read and write, and waits this long for it while we plan.
    sys.setswitchinterval(0.0002)
    # We make almost no reference cycles, so collections can be rare.
    gc.set_threshold(5_000, 10, 100)


def settle() -> None:
    """Takes what is there now out of later collections, which would stop all threads to walk it.

    It is still freed once nothing refers to it.
    """
    gc.freeze()
