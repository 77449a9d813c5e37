"""Runs a descheduler binary that the user supplies, for one cycle against the sandbox."""

import asyncio
import os
import subprocess
import time
from typing import NamedTuple

import yaml

from rescheduler.sandbox import free_port


class Cycle(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mebibytes: float


async def deschedule(binary, box, low, high, *, dry_run=False):
    """LowNodeUtilization between these percentages of CPU, with nodeFit."""
    strategy = {"thresholds": {"cpu": low}, "targetThresholds": {"cpu": high}}
    profile = {
        "name": "bench",
        "pluginConfig": [
            {"name": "DefaultEvictor", "args": {"nodeFit": True}},
            {"name": "LowNodeUtilization", "args": strategy},
        ],
        "plugins": {"balance": {"enabled": ["LowNodeUtilization"]}},
    }
    policy = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    file = box.kubeconfig.parent / "descheduler.yaml"
    file.write_text(yaml.safe_dump(policy | {"profiles": [profile]}))
    command = [binary, "--kubeconfig", box.kubeconfig, "--policy-config-file", file]
    command += ["--bind-address", "127.0.0.1", "--secure-port", str(free_port())]
    with file.with_suffix(".log").open("wb") as log:
        began = time.monotonic()
        process = subprocess.Popen(
            [*command, f"--dry-run={dry_run}"], stdout=log, stderr=log, cwd=file.parent
        )
    _, status, usage = await asyncio.to_thread(os.wait4, process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"The descheduler failed:\n{file.with_suffix('.log').read_text()[-2000:]}")
    return Cycle(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
