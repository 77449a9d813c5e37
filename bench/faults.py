"""Moves under faults, judged by an outside observer: `python -m bench.faults`."""

import argparse
import asyncio
import itertools
import random
import sys
import time

from rescheduler.sandbox import Sandbox
from tests.kit.faults.run import OUTAGES, STEPS, fault_run


def unstruck(run):
    """A kill can land just after the step that it aimed at."""
    phases = {(method, step) for method in STEPS for step in STEPS[method] if step != "Gated"}
    return phases - run.orphaned.keys()


def faults_of(lap):
    """Outages meet the two methods in turn. Only a surge's target is sure to hold no other pod."""
    method = ("surge", "evict")[lap % 2]
    kills = [(method, step) for method in STEPS for step in STEPS[method]]
    return kills + [("surge" if each == "node" else method, each) for each in OUTAGES]


async def measure(wanted, seed):
    shuffler, laps = random.Random(seed), itertools.count()
    async with Sandbox(prometheus=True) as box:
        await box.install()
        async with fault_run(box) as run:
            while (run.made < wanted or unstruck(run)) and not run.violations:
                shuffler.shuffle(faults := faults_of(next(laps)))
                await run.lap(faults, crowded=3)
                print(f"{run.made} moves, {run.faults.total()} faults", file=sys.stderr)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moves", type=int, default=500, help="how many must succeed")
    parser.add_argument("--seed", type=int, default=0, help="for the order of the faults")
    options, began = parser.parse_args(), time.monotonic()
    run = asyncio.run(measure(options.moves, options.seed))
    for title, counts in (
        ("Faults (a step means a SIGKILL of the leader at that step)", run.faults),
        ("Moves that a killed leader left open", run.orphaned),
        ("Outcomes", run.outcomes),
        ("The longest that a pod was so, in seconds", run.longest),
    ):
        print(title)
        for key, count in sorted(counts.items()):
            print(f"  {key if isinstance(key, str) else ' '.join(key):24}{count:8.0f}")
    print(f"{run.made} moves succeeded in {time.monotonic() - began:.0f} s")
    print(f"{len(run.violations)} violations", *run.violations, sep="\n  ")
    sys.exit(bool(run.violations))


if __name__ == "__main__":
    main()
