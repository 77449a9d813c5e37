"""What a cycle costs on hard shapes of cluster, at 100 and at 1,000 nodes.

python -m bench.growth [SHAPE ...]
"""

import argparse
import gc
import multiprocessing
import time
from typing import NamedTuple

from bench.floors import conclude, held
from bench.measured import mebibytes
from rescheduler.planner import History, PlanningCache, cycle_outcome, warm_up
from tests.kit.planning import NOW
from tests.kit.shapes import SHAPES, Shape

SIZES = (100, 1000)


class Cost(NamedTuple):
    seconds: float
    moves: int
    mebibytes: float


def cycle(shape, nodes):
    """Measures a first cycle. It runs in a process of its own, so that the peak is its own."""
    warm_up()
    gc.disable()  # As the service does while it plans.
    made = Shape(nodes, shape)
    taken, rules, times = made.snapshot(), made.policy(), []
    while len(times) < 3 and sum(times) < 3:
        began = time.perf_counter()
        moves = cycle_outcome(taken, rules, History(), NOW, PlanningCache()).plan.moves
        times.append(time.perf_counter() - began)
    return Cost(min(times), len(moves), mebibytes(multiprocessing.current_process(), "VmHWM"))


def judge(found):
    """Yields whether each bound holds."""
    peak = max(large.mebibytes for _, large in found.values())
    yield held("peak memory of any shape (MiB)", peak, ceiling=512, form=".0f")
    if "all_avoid_all" in found:
        small, large = found["all_avoid_all"]
        growth = large.seconds / small.seconds
        yield held("growth where all avoid all", growth, ceiling=15, goal=10)
    if {"large_deployments", "large_deployments_by_node"} <= found.keys():
        _, plain = found["large_deployments"]
        _, by_node = found["large_deployments_by_node"]
        yield held("PreferSameNode over plain Services", by_node.seconds / plain.seconds, ceiling=2)


def main():
    shapes = {shape.__name__: shape for shape in SHAPES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(shapes))
    chosen, found = parser.parse_args().shapes or list(shapes), {}
    if unknown := set(chosen) - shapes.keys():
        parser.error(f"there is no shape {min(unknown)}")
    warm_up()
    print(f"{'':30} {'100 nodes':>10} {'1,000':>8} {'growth':>7} {'moves':>6} {'MiB':>6}")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name in chosen:
            small, large = found[name] = [pool.apply(cycle, (shapes[name], n)) for n in SIZES]
            growth = large.seconds / small.seconds
            times = f"{small.seconds:9.2f}s {large.seconds:7.2f}s {growth:7.1f}"
            print(f"{name:30} {times} {large.moves:6} {large.mebibytes:6.0f}", flush=True)
    conclude(judge(found))


if __name__ == "__main__":
    main()
