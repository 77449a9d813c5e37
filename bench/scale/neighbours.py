"""Keeps the control plane, which has its own machines in production, out of the service's way."""

import contextlib
import os
import time
from pathlib import Path

_NEVER_GIVE_WAY = ("kube-apiserver", "etcd")


def _children():
    """Each program that we have started, as its name and its folder in /proc."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            text = status.read_text()
            if f"PPid:\t{os.getpid()}\n" in text:
                yield text.split()[1], status.parent


def _for_each_thread(process, change):
    for thread in process.glob("task/*"):
        with contextlib.suppress(ProcessLookupError):
            change(int(thread.name))


def give_way():
    """Lowers the priority of the programs started so far.

    Not the API server's or etcd's: scoring would starve them, and with them the Lease.
    """
    low = os.nice(0) + 10
    for name, process in _children():
        if name not in _NEVER_GIVE_WAY:
            _for_each_thread(process, lambda each: os.setpriority(os.PRIO_PROCESS, each, low))
            with contextlib.suppress(OSError):
                (process / "autogroup").write_text("10")
            # The kernel takes one such write in a tenth of a second.
            time.sleep(0.11)


def spare_a_core():
    """Keeps this process, which plays the kubelets, and its programs off one core. Returns that."""
    *others, spared = sorted(os.sched_getaffinity(0))
    for process in (Path("/proc/self"), *(folder for _, folder in _children())):
        _for_each_thread(process, lambda each: os.sched_setaffinity(each, others))
    return {spared}
