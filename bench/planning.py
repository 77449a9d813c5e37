"""Plans through the real command, each replayed by a checker that shares no code with it."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bench.measured import children_cpu
from rescheduler.sandbox.box import shipped
from tests.kit.checker import violations
from tests.kit.command import PROGRAM
from tests.kit.files import write_dump, write_traffic

TRAFFIC_FIRST = shipped("config") / "traffic-first.yaml"


class Run(NamedTuple):
    plan: dict
    seconds: float
    cpu_seconds: float
    # The local share after each move.
    curve: list


class LocalShare:
    """The measure of ByteDance's data set, worked out from the objects alone."""

    def __init__(self, made, flows):
        self.flows = flows
        self.total = sum(rate for *_, rate in flows)
        self.app, self.nodes = {}, {}
        for pod in (each for each in made if each["kind"] == "Pod"):
            app = pod["metadata"]["labels"]["app"]
            self.app[f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"] = app
            self.nodes.setdefault(app, Counter())[pod["spec"]["nodeName"]] += 1

    def move(self, move):
        nodes = self.nodes[self.app[move["pod"]]]
        nodes[move["from"]] -= 1
        nodes[move["to"]] += 1

    def now(self):
        local = 0.0
        for client, server, rate in self.flows:
            a, b = self.nodes[client], self.nodes[server]
            of_a, of_b = a.total(), b.total()
            local += rate * sum(min(a[n] / of_a, b[n] / of_b) for n in a.keys() & b.keys())
        return local / self.total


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


def checked(made, plan):
    if wrong := violations(made, plan):
        sys.exit("\n".join(["The plan does not fit:", *wrong]))
    return plan


def curve(made, flows, plan):
    share = LocalShare(made, flows)
    points = [share.now()]
    for move in plan["moves"]:
        share.move(move)
        points.append(share.now())
    return points
