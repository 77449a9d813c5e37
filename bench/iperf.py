"""The traffic study's experiments in the node lab, as root: `python -m bench.iperf`."""

import argparse
import asyncio
import sys
from pathlib import Path

from matplotlib.figure import Figure

from bench.floors import conclude, held
from rescheduler.errors import UserError
from tests.lab import experiments
from tests.lab.cluster import Lab
from tests.lab.experiments import PAIRS, WINDOW

STEP = 4


async def measure(link_mbits, offers):
    outcomes = {}
    async with Lab(link_mbits=link_mbits) as lab:
        await lab.install_agent()
        for name in offers:
            outcomes[name] = await experiments.run(lab, name, offers[name])
            report(name, offers[name], outcomes[name])
    return outcomes


def report(name, offers, outcome):
    print(
        f"{name}, offering {' + '.join(map(str, offers))} Mbit/s: "
        f"{outcome.before:.0f} -> {outcome.after:.0f} Mbit/s in all, "
        f"{outcome.beside_before} -> {outcome.beside_after} of {PAIRS} beside the heaviest server, "
        f"{len(outcome.moves)} moves within {outcome.settled - outcome.started:.0f} s"
    )
    for move in outcome.moves:
        spec, traffic = move.spec, move.status.traffic
        gains = (traffic.predicted_gain, traffic.measured_gain) if traffic else (None, None)
        predicted, measured = ("none" if x is None else f"{x / 1e6:.1f} MB/s" for x in gains)
        print(
            f"  {spec.workload} {spec.origin} -> {spec.target} {move.phase}: "
            f"predicted gain {predicted}, measured {measured}"
        )
    if outcome.beside_after < PAIRS:
        print(outcome.log)
    sys.stdout.flush()


def plot(outcomes, offers, link_mbits, path):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, len(outcomes), sharey=True, squeeze=False)[0]
    top = 1.2 * PAIRS * max(map(sum, offers.values()))
    for panel, (name, outcome) in zip(panels, outcomes.items(), strict=True):
        times = range(-WINDOW, int(outcome.ended - outcome.started) - STEP, STEP)
        rates = [outcome.mean(outcome.started + t, outcome.started + t + STEP) for t in times]
        panel.plot([t + STEP / 2 for t in times], rates, label="received by all servers")
        panel.axhline(PAIRS * sum(offers[name]), color="grey", linestyle=":", label="offered")
        panel.axvline(0, color="black", linewidth=0.8)
        ends = [move.finished - outcome.started for move in outcome.moves if not move.open]
        panel.plot(ends, [top / 25] * len(ends), "|", color="C1", ms=12, label="a move ends")
        offered = " + ".join(map(str, offers[name]))
        panel.set(
            title=f"{name}: each client offers {offered} Mbit/s",
            xlabel="seconds since the service was started",
            ylim=(0, top),
        )
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"Mbit/s, with links of {link_mbits} Mbit/s")
    panels[-1].legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=110)


def judge(outcomes, offers):
    """Yields whether each bound holds. The goal is that all that is offered arrives."""
    for name, outcome in outcomes.items():
        yield held(f"{name}: beside the heaviest server", outcome.beside_after, floor=PAIRS)
        offered = PAIRS * sum(offers[name])
        yield held(f"{name}: Mbit/s", outcome.after, floor=outcome.before, goal=offered, form=".0f")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--link", type=int, default=100, metavar="MBITS")
    parser.add_argument("--offer", type=int, nargs="+", metavar="MBITS", help="in place of A and B")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args()
    offers = (
        {"Custom": sorted(options.offer, reverse=True)} if options.offer else experiments.OFFERS
    )
    try:
        outcomes = asyncio.run(measure(options.link, offers))
    except UserError as error:
        sys.exit(f"error: {error}")
    if options.plot:
        plot(outcomes, offers, options.link, options.plot)
    conclude(judge(outcomes, offers))


if __name__ == "__main__":
    main()
