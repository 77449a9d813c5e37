"""Packing the cluster of Alibaba's Tianchi contest of 2020, and random parts of it.

The folder has its two tables, as docs/benchmarks.md describes them.

    python -m bench.contest FOLDER [--draws 4] [--share 0.4]
"""

import argparse
import json
from pathlib import Path

from bench.floors import conclude, held
from bench.planning import run_plan
from rescheduler.planner import warm_up
from tests.kit import contest

BEST_PUBLISHED = 252_009


def packed(title, cluster):
    """Returns the score, its share of the provable saving, the bound and the seconds."""
    run = run_plan(cluster.objects(), [], json.dumps(contest.CONFIG))
    moves = run.plan["moves"]
    start, score, bound = cluster.score(), cluster.score(moves), cluster.bound()
    print(
        f"{title}: {start:,} -> {score:,}, with a bound of {bound:,.0f}; {len(moves):,} moves of "
        f"{len({move['pod'] for move in moves}):,} pods, planned in {run.seconds:.0f} s"
    )
    return score, (start - score) / (start - bound), bound, run.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--share", type=float, default=0.4, help="of the nodes, in each draw")
    arguments = parser.parse_args()
    whole = contest.load(arguments.folder)
    warm_up()
    score, saving, bound, seconds = packed("The contest", whole)
    results = [
        held("score", score, ceiling=BEST_PUBLISHED - 1, goal=bound, form=",.0f"),
        held("of the provable saving", saving, form=".1%"),
        held("seconds", seconds, ceiling=300, form=".0f"),
    ]
    for seed in range(arguments.draws):
        _, saving, *_ = packed(f"Draw {seed}", whole.drawn(seed, arguments.share))
        results.append(held("of the provable saving", saving, floor=0.82, form=".1%"))
    conclude(results)


if __name__ == "__main__":
    main()
