"""Steady churn and ±20% noise on traffic and use: does anything flap, and does it come to rest?

The planner runs cycle after cycle as the service calls it, with each move taken as landed. The
baseline is the same run with the measurements taken raw.

    python -m bench.noise [--seeds 3]
"""

import argparse

from bench.floors import conclude, held
from tests.kit.noise import CHURNING, run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    print(f"Evictions in each 50 cycles. The churn stops after {CHURNING}.")
    returned = 0
    worst = 0.0
    for seed in range(parser.parse_args().seeds):
        for steadied in (True, False):
            evictions, returns = run(seed, steadied)
            spans = [sum(evictions[at : at + 50]) for at in range(0, len(evictions), 50)]
            name = "as shipped" if steadied else "raw readings"
            print(f"seed {seed}, {name:<13}", *(f"{n:>4}" for n in spans), f"  returns: {returns}")
            if steadied:
                returned += returns
                worst = max(worst, spans[-1] / max(spans[-3], 1))
    conclude(
        [
            held("returns to a node that was left", returned, ceiling=0),
            held("evictions at rest over those under churn", worst, ceiling=0.1, goal=0),
        ]
    )


if __name__ == "__main__":
    main()
