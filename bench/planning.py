"""Plans through the real command, each replayed by a checker that shares no code with it."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench.measured import children_cpu
from tests.kit.command import PROGRAM
from tests.kit.files import write_dump, write_traffic
from tests.kit.replay import checked, curve


class Run(NamedTuple):
    plan: dict
    seconds: float
    cpu_seconds: float
    # The local share after each move.
    curve: list


def run_plan(made, flows, config="", max_moves=None):
    """`config` is YAML text."""
    with tempfile.TemporaryDirectory() as folder:
        dump = write_dump(Path(folder, "dump.json"), made)
        traffic = write_traffic(Path(folder, "traffic.csv"), flows)
        (settings := Path(folder, "config.yaml")).write_text(config)
        command = [*PROGRAM, "plan", "-o", "json", "--snapshot", dump]
        command += ["--config", settings, *(("--traffic", traffic) if flows else ())]
        command += ["--until-stable"] if max_moves is None else ["--max-moves", str(max_moves)]
        began, spent = time.monotonic(), children_cpu()
        done = subprocess.run(command, capture_output=True, check=False)
        seconds, cpu_seconds = time.monotonic() - began, children_cpu() - spent
    if done.returncode:
        sys.exit(done.stderr.decode())
    plan = checked(made, json.loads(done.stdout))
    return Run(plan, seconds, cpu_seconds, curve(made, flows, plan) if flows else [])
