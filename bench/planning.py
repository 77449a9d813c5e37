"""Plans through the real command, each replayed by a checker that shares no code with it."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench import m3_data
from rescheduler.sandbox.box import shipped
from tests.kit.checker import violations

TRAFFIC_FIRST = shipped("config") / "traffic-first.yaml"


class Run(NamedTuple):
    plan: dict
    seconds: float
    cpu_seconds: float
    # The local share after each move, by the data set's own measure.
    curve: list


def run_plan(made, flows, config="", max_moves=None):
    """`config` is YAML text."""
    with tempfile.TemporaryDirectory() as folder:
        dump, traffic = m3_data.write(made, flows, folder)
        (settings := Path(folder, "config.yaml")).write_text(config)
        command = [sys.executable, "-m", "rescheduler", "plan", "-o", "json", "--snapshot", dump]
        command += ["--config", settings, *(("--traffic", traffic) if flows else ())]
        command += ["--until-stable"] if max_moves is None else ["--max-moves", str(max_moves)]
        began, spent = time.monotonic(), _children()
        done = subprocess.run(command, capture_output=True, check=False)
        seconds, cpu_seconds = time.monotonic() - began, _children() - spent
    if done.returncode:
        sys.exit(done.stderr.decode())
    plan = checked(made, json.loads(done.stdout))
    return Run(plan, seconds, cpu_seconds, curve(made, flows, plan) if flows else [])


def checked(made, plan):
    if wrong := violations(made, plan):
        sys.exit("\n".join(["The plan does not fit:", *wrong]))
    return plan


def curve(made, flows, plan):
    share = m3_data.LocalShare(made, flows)
    points = [share.now()]
    for move in plan["moves"]:
        share.move(move)
        points.append(share.now())
    return points


def _children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
