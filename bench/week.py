"""A compressed week of deploys and scaling on a part of lived-in M3, with and without a service.

    python -m bench.week M3.json --baseline ../release-0.2 [--machines 5] [--days 7]

The baseline is a checkout with its `.venv`. Each release runs its defaults, with shorter waits.
The arms run side by side, each on a sandbox of its own.
"""

import argparse
import asyncio
import contextlib
import json
import math
import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bench.floors import conclude, held
from bench.live import evictions
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.service import Service, configure
from tests.kit import m3_data
from tests.kit import rollouts as r
from tests.kit.cases import applied
from tests.kit.files import write_traffic
from tests.kit.planning import planned
from tests.kit.replay import LocalShare
from tests.kit.service import quick, reaches, steering_works

# The share of the Deployments that deploy on a day, and of those with three replicas that swing.
DEPLOYING, SWINGING = 0.3, 0.3
# The most seconds that a rollout gets, and that the service gets after each event.
ROLLOUT, REST = 10, 15
# So many Deployments change at once.
AT_ONCE = 8
BUDGETS = {
    "perHour": 100_000,
    "breaker": {"pause": "2s"},
    "backoff": {"first": "2s", "longest": "5s"},
}


class Week(NamedTuple):
    local_share: float
    nodes: float
    restarts: int
    # The rollouts and scale-outs that still had a Pending pod, summed over the events.
    stuck: int


def part_of(path, machines):
    """The first machines with their pods, and the traffic among those."""
    data = json.loads(path.read_text())
    data["MachineList"] = data["MachineList"][:machines]
    kept = {
        each for machine in data["MachineList"] for each in machine["InitialDeployingContainers"]
    }
    for each in data["ServiceList"]:
        each["ContainerList"] = [name for name in each["ContainerList"] if name in kept]
    data["ServiceList"] = [each for each in data["ServiceList"] if each["ContainerList"]]
    names = {each["Service"] for each in data["ServiceList"]}
    data["TrafficList"] = [
        x for x in data["TrafficList"] if {x["Service1"], x["Service2"]} <= names
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(data, file)
        file.flush()
        return m3_data.lived_in(file.name)


def events(made, days):
    """Each day has a night's scale-in by a third, a morning's scale-out, and deploys."""
    rng = random.Random(0)
    sizes = {
        x["metadata"]["name"]: x["spec"]["replicas"] for x in made if x["kind"] == "Deployment"
    }
    large = [name for name, size in sizes.items() if size >= 3]
    swinging = rng.sample(large, round(SWINGING * len(large)))

    def scaled(share):
        return lambda x: {"spec": {"replicas": math.ceil(share * sizes[x["metadata"]["name"]])}}

    for _ in range(days):
        yield scaled(2 / 3), swinging
        yield scaled(1), swinging
        yield lambda _: r.new_release(), rng.sample(list(sizes), round(DEPLOYING * len(sizes)))


async def rests(service):
    """Until a cycle that began after the event plans nothing, and nothing more is written."""

    async def state():
        names = ("cycles_total", "moves_total", "deletion_cost_writes_total")
        busy = await service.metric("planned_moves") + await service.metric("open_moves")
        return busy, *[await service.metric(name) for name in names]

    _, since, *last = await state()
    while True:
        await asyncio.sleep(1.5)
        busy, cycles, *now = await state()
        if busy or now != last:
            since, last = cycles, now
        elif cycles >= since + 2:
            return


async def play(made, flows, days, checkout=None, python=None):
    shares, in_use, so_far, stuck = [], [], [], 0
    async with Sandbox() as box, contextlib.AsyncExitStack() as stack:
        await box.add(made)
        if checkout:
            await box.install(checkout / "k8s")
            await configure(box, quick(budgets=BUDGETS, interval="2s", minPodAge="3s"))
            file = write_traffic(box.kubeconfig.parent / "flows.csv", flows)
            service = await stack.enter_async_context(
                Service(box, "--traffic", file, python=python)
            )
            await steering_works(box)
            await reaches(service, "cycles_total", bool)
            await rests(service)
        before = await evictions(box)
        for patch, which in events(made, days):
            # In so full a cluster a pod may stay Pending.
            for start in range(0, len(which), AT_ONCE):
                with contextlib.suppress(TimeoutError):
                    await r.change(box, patch, which[start : start + AT_ONCE], ROLLOUT)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(rests(service), REST) if checkout else None
            pods = [
                {"kind": "Pod", **pod}
                for pod in await box.pods()
                if pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
            ]
            waiting = (pod for pod in await box.pods() if not pod["spec"].get("nodeName"))
            stuck += len({pod["metadata"]["labels"].get("app") for pod in waiting} & set(which))
            running = {pod["metadata"]["labels"]["app"] for pod in pods}
            measure = LocalShare(pods, flows)
            shares.append(measure.now([x for x in measure.flows if {*x[:2]} <= running]))
            so_far.append(int(await evictions(box) - before))
            in_use.append(len({pod["spec"]["nodeName"] for pod in pods}))
        assert not checkout or "Traceback" not in service.log, service.log
        if checkout:
            made = Counter(
                m.spec.trigger or m.spec.tier for m in await service.moves() if m.status.disrupted
            )
            print(
                f"  {checkout.name}: {dict(made)}, restarts by day {so_far[2::3]}", file=sys.stderr
            )
        return Week(statistics.mean(shares), statistics.mean(in_use), so_far[-1], stuck)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--machines", type=int, default=5)
    parser.add_argument("--days", type=int, default=7)
    options = parser.parse_args()
    made, flows = part_of(options.m3, options.machines)
    first = planned(made, flows=flows)
    print(
        f"{first.scored} pods start where a plan leaves them, {first.after.local_share:.1%} local"
    )
    made = applied(made, first.moves)
    arms = {"Now": (shipped("k8s").parent, (sys.executable,))}
    if baseline := options.baseline and options.baseline.resolve():
        arms |= {"Release 0.2": (baseline, (baseline / ".venv/bin/python", "-P")), "No service": ()}
    plays = (play(made, flows, options.days, *how) for how in arms.values())
    weeks = dict(zip(arms, await asyncio.gather(*plays), strict=True))
    for name, (share, nodes, restarts, stuck) in weeks.items():
        print(f"{name}: {share:.1%}, {nodes:.1f} nodes, {restarts} restarts, {stuck} stuck")
    if baseline:
        now, old = weeks["Now"], weeks["Release 0.2"]
        points = 100 * (now.local_share - old.local_share)
        conclude(
            [
                held("restarts over 0.2's", now.restarts / old.restarts, ceiling=1.4, goal=0.2),
                held("points of local share over 0.2's", points, floor=-2, goal=0, form=".1f"),
            ]
        )


if __name__ == "__main__":
    asyncio.run(main())
