"""What a cycle costs on hard shapes of cluster, at 100 and at 1,000 nodes.

python -m bench.growth [SHAPE ...]
"""

import argparse
import gc
import multiprocessing
import sys
import time

from bench.measured import mebibytes
from rescheduler.planner import History, PlanningCache, cycle_outcome, warm_up
from tests.kit.planning import NOW
from tests.kit.shapes import SHAPES, Shape

SIZES = (100, 1000)
SHIPPED_MEBIBYTES = 1024


def cycle(shape, nodes):
    """In a process of its own: the seconds of a first cycle, its moves, and the peak MiB."""
    warm_up()
    gc.disable()  # As the service does while it plans.
    made = Shape(nodes, shape)
    taken, rules, times = made.snapshot(), made.policy(), []
    while len(times) < 3 and sum(times) < 3:
        began = time.perf_counter()
        moves = cycle_outcome(taken, rules, History(), NOW, PlanningCache()).plan.moves
        times.append(time.perf_counter() - began)
    return min(times), len(moves), mebibytes(multiprocessing.current_process(), "VmHWM")


def limits(found):
    """(what, measured, most allowed)."""
    for name, (_, large) in found.items():
        yield f"{name}: MiB", large[2], SHIPPED_MEBIBYTES
    if sizes := found.get("all_avoid_all"):
        yield "all_avoid_all: growth", sizes[1][0] / sizes[0][0], 15
    if {"large_deployments", "large_deployments_by_node"} <= found.keys():
        ratio = found["large_deployments_by_node"][1][0] / found["large_deployments"][1][0]
        print(f"PreferSameNode over plain Services: {ratio:.2f}")
        yield "PreferSameNode over plain Services", ratio, 2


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
            times = f"{small[0]:9.2f}s {large[0]:7.2f}s {large[0] / small[0]:7.1f}"
            print(f"{name:30} {times} {large[1]:6} {large[2]:6.0f}", flush=True)
    missed = [what for what, measured, most in limits(found) if measured > most]
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
