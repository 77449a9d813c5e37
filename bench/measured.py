"""The time and memory that a command takes."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between us and it.
_STARTER = """
import os, signal, sys, time
# As at a terminal. A background job ignores SIGINT, and asyncio then does less.
signal.signal(signal.SIGINT, signal.SIG_DFL)
began = time.monotonic()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
print(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mebibytes: float


def measured(command, cwd=None):
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STARTER, *command], cwd=cwd, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return Cost(*map(float, done.stdout.split()))


def children_cpu():
    """The CPU-seconds of all commands that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def mebibytes(process, field):
    """Of a running process: VmRSS is its memory now, and VmHWM its peak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def cpu_seconds(process):
    """Of a running process."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
