"""What TOPSIS scores add to the search, beside picking pods at random for as many tries.

python -m bench.directed M3.json [--seeds 6] [--effort 1]
"""

import argparse
import contextlib
import statistics
import time
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import yaml

from bench.floors import conclude, held
from rescheduler.planner import warm_up
from rescheduler.planner.search import local_search
from rescheduler.planner.search.seeds import seeds
from tests.kit import m3_data
from tests.kit.planning import planned
from tests.kit.replay import TRAFFIC_FIRST, checked

MOVES = 350


def without_scores(*, at_random=False):
    """Every pod seems as well placed as any other. `at_random`, no stake is larger either."""

    def blind_seeds(model, candidates, moves):
        level = candidates.copy()
        level["score"] = 0
        found = seeds(model, level, moves)
        if not at_random:
            return found
        table = np.unique(found.table)
        replicas = np.where(
            table["pod"] < 0, model.arrays.traffic_peers["replicas"][table["mover"]], 1
        )
        return found._replace(table=np.repeat(table, replicas))

    return mock.patch.object(local_search, "seeds", blind_seeds)


def gain(made, flows, effort, seed):
    """Returns the points of local share that a plan gains, and its CPU-seconds."""
    config = yaml.safe_load(TRAFFIC_FIRST.read_text()) | {
        "search": {"effort": effort, "seed": seed}
    }
    began = time.process_time()
    plan = planned(made, config=config, max_moves=MOVES, flows=flows)
    seconds = time.process_time() - began
    checked(made, msgspec.to_builtins(plan))
    return 100 * (plan.after.local_share - plan.before.local_share), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    cluster, means = m3_data.lived_in(arguments.m3), {}
    warm_up()
    for name, way in {
        "scores and stakes": contextlib.nullcontext(),
        "stakes alone": without_scores(),
        "at random": without_scores(at_random=True),
    }.items():
        with way:
            runs = [gain(*cluster, arguments.effort, seed) for seed in range(arguments.seeds)]
        gains, seconds = zip(*runs, strict=True)
        means[name], error = statistics.mean(gains), statistics.stdev(gains) / len(gains) ** 0.5
        print(f"{name}: {means[name]:.1f} ± {error:.1f} points in {statistics.mean(seconds):.1f} s")
    ours = means.pop("scores and stakes")
    conclude(
        held(f"points over {name}", ours - mean, floor=-1, goal=0, form="+.1f")
        for name, mean in means.items()
    )


if __name__ == "__main__":
    main()
