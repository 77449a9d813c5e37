"""Ten copies of lived-in M3 as one cluster, and M3 beside large flows that cannot be improved.

python -m bench.m3_copies M3.json
"""

import argparse
from pathlib import Path

from bench.floors import conclude, held
from bench.planning import run_plan
from rescheduler.cluster.well_known import HOSTNAME
from rescheduler.planner import warm_up
from rescheduler.sandbox.objects import deployment, flatten, node
from tests.kit import m3_data
from tests.kit.replay import TRAFFIC_FIRST, curve

COPIES, MOVES = 10, 350


def planned(title, made, flows, limit, beside=()):
    """The local share of `flows` alone, and the seconds."""
    run = run_plan(made, [*flows, *beside], TRAFFIC_FIRST.read_text(), limit)
    share = curve(made, flows, run.plan)[-1]
    print(
        f"{title:<28} {share:6.1%} in {len(run.plan['moves']):>5} moves, {run.seconds:4.0f} s",
        flush=True,
    )
    return share, run.seconds


def hopeless(flows, pairs=20):
    """Flows, each of a hundred times all the others, between pods that must stay on their nodes."""
    rate, made, more = 100 * sum(rate for *_, rate in flows), [], []
    for i in range(pairs):
        for end in (f"left-{i}", f"right-{i}"):
            spec = {"nodeSelector": {HOSTNAME: end}}
            made += [node(end, "100m", zone="zone-0"), deployment(end, [end], spec=spec)]
        more.append((f"left-{i}", f"right-{i}", rate))
    return flatten(made), more


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    m3 = parser.parse_args().m3
    warm_up()
    made, flows = m3_data.lived_in(m3)
    one, seconds = planned("One copy", made, flows, MOVES)
    more, stuck = hopeless(flows)
    beside, _ = planned("Beside 20 hopeless flows", made + more, flows, MOVES, stuck)
    many, longer = planned(f"{COPIES} copies", *m3_data.lived_in(m3, copies=COPIES), COPIES * MOVES)
    conclude(
        [
            held("points lost beside hopeless flows", 100 * (one - beside), ceiling=2, form=".1f"),
            held(f"points lost in {COPIES} copies", 100 * (one - many), ceiling=5, form=".1f"),
            held("their time over one copy's", longer / seconds, ceiling=15),
        ]
    )


if __name__ == "__main__":
    main()
