"""Evenness with scarce moves after a cluster has doubled, against what shedding could reach.

python -m bench.scale_out [--seeds 3]
"""

import argparse
import sys

from bench.planning import run_plan
from tests.kit import generated
from tests.kit.shedding import evenness_bound

GATHERING = "allow: {gathering: true}"


def scarce(seed, old):
    """Yields the evenness over the bound, with a part of the moves that a whole plan takes."""
    nodes, apps = generated.newly_doubled(seed, old)
    made = generated.built(nodes, apps)
    whole = len(run_plan(made, [], GATHERING).plan["moves"])
    for share in (0.25, 0.5, 0.75):
        limit = round(share * whole)
        reached = run_plan(made, [], GATHERING, limit).plan["after"]["evenness"]
        yield reached / evenness_bound(nodes, apps, limit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    met = True
    for seed in range(parser.parse_args().seeds):
        for old in (10, 100):
            ratios = list(scarce(seed, old))
            print(f"seed {seed}, {2 * old:>3} nodes, of the bound:", *(f"{r:.1%}" for r in ratios))
            met &= min(ratios) >= 0.98
        plan = run_plan(generated.built(*generated.newly_doubled(seed)), []).plan
        evenness, moves = plan["after"]["evenness"], len(plan["moves"])
        print(
            f"seed {seed},  20 nodes, default config: {evenness:.3f} in {moves} moves", flush=True
        )
        met &= evenness >= 0.93 and moves <= 91
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
