"""A newcomer's first `plan`, which compiles the kernels, over the second.

python -m bench.first_plan cluster.json [--traffic traffic.csv]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from tests.kit.command import PROGRAM

TARGET = 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump")
    parser.add_argument("--traffic")
    options, runs = parser.parse_args(), []
    command = [*PROGRAM, "plan", "-o", "json", "--snapshot", options.dump]
    command += ["--traffic", options.traffic] if options.traffic else []
    with tempfile.TemporaryDirectory() as empty:
        for _ in range(2):
            began, environment = time.monotonic(), os.environ | {"NUMBA_CACHE_DIR": empty}
            done = subprocess.run(command, env=environment, capture_output=True, check=True)
            runs.append((time.monotonic() - began, done.stdout))
    (first, plan), (second, again) = runs
    print(
        f"The first took {first:.1f} s and the second {second:.1f} s: {first / second:.1f} times."
    )
    if plan != again:
        sys.exit("The plans differ.")
    sys.exit(0 if first <= TARGET * second else f"The target is {TARGET} times.")


if __name__ == "__main__":
    main()
