"""Evenness with scarce moves after a cluster has doubled, against what shedding could reach.

python -m bench.scale_out [--seeds 3]
"""

import argparse

from bench.floors import conclude, held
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
    results = []
    for seed in range(parser.parse_args().seeds):
        for old in (10, 100):
            name = f"seed {seed}, {2 * old} nodes, the least of the bound"
            results.append(held(name, min(scarce(seed, old)), floor=0.98, form=".1%"))
        plan = run_plan(generated.built(*generated.newly_doubled(seed)), []).plan
        results.append(held("evenness with the defaults", plan["after"]["evenness"], floor=0.93))
        results.append(held("its moves", len(plan["moves"]), ceiling=91))
    conclude(results)


if __name__ == "__main__":
    main()
