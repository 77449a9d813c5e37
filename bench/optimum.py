"""Our traffic gain on small clusters, against the optimum that HiGHS proves for as many moves.

HiGHS chooses only the final placement. It need not find an order in which each move fits, so its
gain is an upper bound on what any plan could reach.

    python -m bench.optimum [--clusters 50]
"""

import argparse
import statistics

from bench.floors import conclude, held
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
    conclude([held("our mean gap", statistics.mean(ours), ceiling=0.03, form=".1%")])


if __name__ == "__main__":
    main()
