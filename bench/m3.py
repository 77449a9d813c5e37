"""Local share against moves, on ByteDance's M3 and on generated clusters, beside greedy.

python -m bench.m3 M3.json [--plot FILE] [--only lived-in deals plain generated]
"""

import argparse
from pathlib import Path

from bench.floors import conclude, held
from bench.planning import run_plan
from rescheduler.planner import warm_up
from tests.kit import generated, m3_data
from tests.kit.greedy import greedy
from tests.kit.replay import TRAFFIC_FIRST, checked, curve

LONGEST = 90


def compare(title, made, flows, limit, config=None):
    """Our run, and greedy's curve within as many moves."""
    run = run_plan(made, flows, TRAFFIC_FIRST.read_text() if config is None else config, limit)
    moves = len(run.curve) - 1
    theirs = curve(made, flows, checked(made, greedy(made, flows, limit or moves)))
    print(
        f"{title:<32} {run.curve[0]:6.1%} -> {run.curve[-1]:6.1%} in {moves:>5} moves, "
        f"{run.seconds:4.0f} s ({run.cpu_seconds:.0f} s of CPU); "
        f"greedy {theirs[-1]:6.1%} in {len(theirs) - 1}",
        flush=True,
    )
    return run, theirs


def reaching(title, cluster, bounds):
    """Yields whether each limit keeps its floor in time, with the runs and greedy's curve."""
    for limit, (floor, goal) in bounds.items():
        run, theirs = compare(f"{title}, {limit} moves", *cluster, limit)
        in_time = held("seconds", run.seconds, ceiling=LONGEST, form=".0f")
        reached = held("local share", run.curve[-1], floor=floor, goal=goal, form=".1%")
        yield reached and in_time, limit, run, theirs


def ahead(run, theirs, floor):
    return held("over greedy's", run.curve[-1] / theirs[-1], floor=floor)


def lived_in(arguments):
    cluster = m3_data.lived_in(arguments.m3)
    results = list(reaching("Lived-in M3", cluster, {350: (0.575, 0.6), 1200: (0.78, 0.8)}))
    if arguments.plot:
        plot(arguments.plot, {limit: run for _, limit, run, _ in results}, results[-1][-1])
    default, _ = compare("Lived-in M3, default config", *cluster, 350, "")
    gains = held("local share", default.curve[-1], floor=0.13, form=".1%")
    return [gains, *(holds for holds, *_ in results)]


def deals(arguments):
    """Other zones, namespaces and rates."""
    for deal in (1, 2, 3):
        cluster = m3_data.lived_in(arguments.m3, deal)
        yield ahead(*compare(f"Lived-in M3, deal {deal}", *cluster, 350), 1.05)


def plain(arguments):
    bounds = {350: (0.65, None), 1200: (0.84, None)}
    return [holds for holds, *_ in reaching("Plain M3", m3_data.load(arguments.m3), bounds)]


def made_up(_):
    for seed, limit in ((1, 50), (2, 150), (3, 400)):
        nodes, apps, flows = generated.microservices(seed)
        title = f"Generated ({seed}), {limit} moves"
        yield ahead(*compare(title, generated.built(nodes, apps), flows, limit), 1.02)


def plot(path, runs, baseline):
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot, ticker

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for limit, run in runs.items():
        axes.plot(run.curve, label=f"rescheduler, --max-moves {limit}")
    axes.plot(baseline, "--", color="gray", label="best single move, repeated")
    title = "ByteDance's M3, in 20 namespaces under hard zone spreads"
    axes.set(xlabel="Moves", ylabel="Local share", ylim=(0, 1), title=title)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main():
    parts = {"lived-in": lived_in, "deals": deals, "plain": plain, "generated": made_up}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warm_up()
    conclude([each for name in arguments.only for each in parts[name](arguments)])


if __name__ == "__main__":
    main()
