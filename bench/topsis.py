"""The TOPSIS kernel against numpy, on one core: `python -m bench.topsis`."""

import argparse
import os
import time

import numpy as np

from bench.floors import conclude, held
from rescheduler.planner.costs.table import BENEFIT
from rescheduler.planner.kernels.topsis import closeness

# The planner writes each matrix just before it scores it, so both sides read from a warm cache.
MATRICES = 4
ROUNDS = 30


def with_numpy(columns, weights, benefit, among, out, _spare):
    """The same work in float32, on whole arrays, with no BLAS threads and few temporaries."""
    x = columns.compress(among, axis=1)
    x *= (weights / np.sqrt(np.einsum("kn,kn->k", x, x)))[:, None]
    low, high = x.min(axis=1), x.max(axis=1)
    short = x - np.where(benefit, high, low)[:, None]
    x -= np.where(benefit, low, high)[:, None]
    ahead = np.sqrt(np.einsum("kn,kn->n", x, x))
    out[:] = 0
    out[among] = ahead / (ahead + np.sqrt(np.einsum("kn,kn->n", short, short)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=15_000)
    parser.add_argument("--nodes", type=int, default=5_000)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rng = np.random.default_rng(0)
    cases = [
        (
            rng.random((BENEFIT.size, options.nodes), np.float32),
            rng.random(BENEFIT.size, np.float32),
            BENEFIT,
            rng.random(options.nodes) < 0.9,
        )
        for _ in range(MATRICES)
    ]
    ours, theirs, spare = np.zeros((3, options.nodes), np.float32)
    for case in cases:
        closeness(*case, ours, spare)
        with_numpy(*case, theirs, spare)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    # The two take turns, so that a busy machine slows both alike.
    spent = {closeness: 0.0, with_numpy: 0.0}
    for classes in np.array_split(np.arange(options.classes), ROUNDS):
        batch = [cases[s % MATRICES] for s in classes]
        for score in spent:
            start = time.process_time()
            for case in batch:
                score(*case, ours, spare)
            spent[score] += time.process_time() - start
    ratio = spent[with_numpy] / spent[closeness]
    print(f"{options.classes:,} pod classes x {options.nodes:,} nodes x {BENEFIT.size} criteria")
    print(f"kernel {spent[closeness]:.2f} CPU-s, numpy {spent[with_numpy]:.2f} CPU-s")
    conclude([held("times as fast as numpy", ratio, floor=4, form=".1f")])


if __name__ == "__main__":
    main()
