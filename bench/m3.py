"""Local share against moves, on ByteDance's M3 and on generated clusters, beside greedy.

python -m bench.m3 M3.json [--plot FILE]
"""

import argparse
import sys
from pathlib import Path

from bench.planning import run_plan
from rescheduler.planner.warmup import warm_up
from tests.kit import generated, m3_data
from tests.kit.greedy import greedy
from tests.kit.replay import TRAFFIC_FIRST, checked, curve

# The best placement published with the RASA solver, rescored by the data set's measure.
PUBLISHED = (3334, 0.8495)


def compare(title, made, flows, limit, config, baseline=None):
    baseline = baseline or curve(made, flows, checked(made, greedy(made, flows, limit or 10**6)))
    run = run_plan(made, flows, config, limit)
    moves = len(run.curve) - 1
    theirs = baseline[: (moves if limit is None else limit) + 1]
    print(
        f"{title:<28} {run.curve[0]:6.1%} -> {run.curve[-1]:6.1%} in {moves:>5} moves, "
        f"{run.seconds:4.0f} s ({run.cpu_seconds:.0f} s of CPU); "
        f"greedy {theirs[-1]:6.1%} in {len(theirs) - 1}",
        flush=True,
    )
    return run, theirs[-1]


def plot(path, runs, baseline):
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for limit, run in runs.items():
        axes.plot(run.curve, label=f"rescheduler, --max-moves {limit}")
    axes.plot(baseline, "--", color="gray", label="best single move, repeated")
    axes.plot(*PUBLISHED, "k*", markersize=10, label="best published placement")
    axes.set(xlabel="Moves", ylabel="Local share", ylim=(0, 1), title="ByteDance's cluster M3")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    warm_up()
    config, (made, flows) = TRAFFIC_FIRST.read_text(), m3_data.load(arguments.m3)
    baseline = curve(made, flows, checked(made, greedy(made, flows, 10**6)))
    default, _ = compare("M3, default config", made, flows, None, "", baseline)
    met = [default.curve[-1] > default.curve[0]]
    runs = {}
    for limit, target in ((350, 0.55), (1200, 0.8)):
        runs[limit], _ = compare(f"M3, {limit} moves", made, flows, limit, config, baseline)
        met.append(runs[limit].curve[-1] >= target and runs[limit].seconds < 60)
    for seed in (1, 2, 3):
        shuffled = m3_data.load(arguments.m3, seed)
        met.append(
            compare(f"M3, rates shuffled ({seed})", *shuffled, 1200, config)[0].curve[-1] >= 0.8
        )
    for seed, limit in ((1, 50), (2, 150), (3, 400)):
        nodes, apps, flows = generated.microservices(seed)
        title = f"generated ({seed}), {limit} moves"
        run, theirs = compare(title, generated.built(nodes, apps), flows, limit, config)
        met.append(run.curve[-1] > theirs)
    if arguments.plot:
        plot(arguments.plot, runs, baseline)
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
