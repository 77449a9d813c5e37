"""Our traffic gain on small clusters, against the optimum that HiGHS proves for as many moves.

HiGHS chooses only the final placement. It need not find an order in which each move fits, so its
gain is an upper bound on what any plan could reach.

    python -m bench.optimum [--clusters 50]
"""

import argparse
import statistics
import sys

from tests.kit.optimum import gaps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=50)
    ours, theirs = zip(*map(gaps, range(parser.parse_args().clusters)), strict=True)
    for name, found in (("rescheduler", ours), ("greedy", theirs)):
        exact = sum(gap < 1e-6 for gap in found)
        print(
            f"{name:<12} short of the optimum by {statistics.mean(found):.1%} on average and "
            f"{max(found):.1%} at worst; optimal on {exact} of {len(found)}"
        )
    sys.exit(0 if statistics.mean(ours) <= 0.03 else "The mean is above 3%.")


if __name__ == "__main__":
    main()
