"""Steady churn and ±20% noise on traffic and use: does anything flap, and does it come to rest?

The planner runs cycle after cycle as the service calls it, with each move taken as landed. The
baseline is the same run with the measurements taken raw.

    python -m bench.noise [--seeds 3]
"""

import argparse
import sys

from tests.kit.noise import CHURNING, run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    print(f"Evictions in each 50 cycles. The churn stops after {CHURNING}.")
    met = True
    for seed in range(parser.parse_args().seeds):
        for steadied in (True, False):
            evictions, returns = run(seed, steadied)
            spans = [sum(evictions[at : at + 50]) for at in range(0, len(evictions), 50)]
            name = "as shipped" if steadied else "raw readings"
            print(f"seed {seed}, {name:<13}", *(f"{n:>4}" for n in spans), f"  returns: {returns}")
            met &= not steadied or (returns == 0 and spans[-1] <= spans[-3] / 10)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
