"""How near the real service comes to its preview, on the sandbox: for traffic, and for packing.

The config is the plan's but for its waits, and `budgets.perHour` stops it after the plan's moves.
The service is killed halfway, so that a new one must carry on.

    python -m bench.preview [--m3 M3.json] [--fleet us-east-1.csv]
"""

import argparse
import asyncio
import json
import signal
from collections import Counter
from pathlib import Path

import yaml

from bench import fleet
from bench.floors import conclude, held
from bench.live import rests
from bench.planning import run_plan
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import Service, configure
from tests.kit import fleets, m3_data
from tests.kit.checker import broken_spreads
from tests.kit.files import write_traffic
from tests.kit.replay import TRAFFIC_FIRST, LocalShare
from tests.kit.service import quick


async def carried_out(made, flows, config, moves):
    """Returns the nodes and pods as the service leaves them, and whether it did no harm."""
    async with Sandbox() as box:
        await box.install()
        await box.add(made)
        flags = ("--traffic", write_traffic(box.kubeconfig.parent / "flows.csv", flows)) * bool(
            flows
        )
        await configure(box, quick(**config, budgets={"perHour": moves}))
        async with Observer(box.api) as observer:
            async with Service(box, *flags) as service:
                await rests(service, or_after=moves // 2)
                await service.stop(signal.SIGKILL)
            async with Service(box, *flags) as service:
                await rests(service)
                print("Moves:", dict(Counter(move.phase for move in await service.moves())))
        pods = [{"kind": "Pod", **pod} for pod in await box.pods()]
    left = [each for each in made if each["kind"] == "Node"] + pods
    dark = sum(fewest == 0 for fewest in observer.fewest.values())
    harmless = held("workloads that went dark", dark, ceiling=0)
    return left, held("pods under a broken spread", broken_spreads(left), ceiling=0) and harmless


def near(name, reached, predicted, ceiling=2):
    print(f"{name}: {reached:.1%}, and {predicted:.1%} in the preview")
    short = 100 * (predicted - reached)
    return held("points short of the preview", short, ceiling=ceiling, goal=2, form=".1f")


async def traffic(path, moves=350):
    (made, flows), profile = m3_data.lived_in(path), TRAFFIC_FIRST.read_text()
    predicted = run_plan(made, flows, profile, moves).curve[-1]
    left, harmless = await carried_out(made, flows, yaml.safe_load(profile), moves)
    return near("Local share", LocalShare(left, flows).now(), predicted) and harmless


async def packing(path, moves=fleet.MOVES):
    made = fleets.fleet(fleet.instance_types(path), 0)
    plan, before = run_plan(made, [], json.dumps(fleet.PACK), moves).plan, fleet.node_bill(made)
    left, harmless = await carried_out(made, [], fleet.PACK, moves)
    predicted = 1 - plan["after"]["monthlyNodeCost"] / before
    reached = 1 - fleet.node_bill(left) / before
    return near("Saved of the bill", reached, predicted, ceiling=4) and harmless


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--m3", type=Path)
    parser.add_argument("--fleet", type=Path)
    arguments = parser.parse_args()
    parts = {traffic: arguments.m3, packing: arguments.fleet}
    if not any(parts.values()):
        parser.error("give --m3, --fleet or both")
    conclude([await part(path) for part, path in parts.items() if path])


if __name__ == "__main__":
    asyncio.run(main())
