"""A newcomer's first `plan`, which compiles the kernels, beside release 0.2's.

python -m bench.first_plan RELEASE/.venv/bin/rescheduler cluster.json [--traffic traffic.csv]
"""

import argparse
import os
import subprocess
import tempfile
import time
from typing import NamedTuple

from bench.floors import conclude, held
from bench.measured import children_cpu
from tests.kit.command import PROGRAM


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    plan: bytes


def run(command, cache):
    began = time.monotonic()
    spent = children_cpu()
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return Run(time.monotonic() - began, children_cpu() - spent, done.stdout)


def first_and_second(title, command):
    with tempfile.TemporaryDirectory() as empty:
        first = run(command, empty)
        second = run(command, empty)
    print(
        f"{title}: the first takes {first.seconds:.1f} s and {first.cpu_seconds:.1f} CPU-s, "
        f"and the second {second.seconds:.1f} s and {second.cpu_seconds:.1f} CPU-s",
        flush=True,
    )
    return first, second


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", metavar="PROGRAM", help="release 0.2's `rescheduler`")
    parser.add_argument("dump")
    parser.add_argument("--traffic")
    options = parser.parse_args()
    flags = ["plan", "-o", "json", "--snapshot", options.dump]
    if options.traffic:
        flags += ["--traffic", options.traffic]
    baseline, _ = first_and_second("Release 0.2", [options.baseline, *flags])
    first, second = first_and_second("This checkout", [*PROGRAM, *flags])
    ratio = first.seconds / baseline.seconds
    # Release 0.2 compiles on two cores, so only this ratio is the same on a busy machine.
    cpu_ratio = first.cpu_seconds / baseline.cpu_seconds
    conclude(
        [
            held("the first plan over release 0.2's", ratio, ceiling=3.5, goal=1.5),
            held("the same in CPU", cpu_ratio, ceiling=2),
            held("plans that differ from the first", int(first.plan != second.plan), ceiling=0),
        ]
    )


if __name__ == "__main__":
    main()
