"""The 350-move plan for lived-in M3, carried out by the real service on the sandbox.

The config is traffic-first but for its waits, and `budgets.perHour` stops it after those moves.
The service is killed halfway, so that a new one must carry on with the plan.

    python -m bench.m3_live M3.json
"""

import argparse
import asyncio
import signal
import sys
from collections import Counter
from pathlib import Path

import yaml

from bench.live import rests
from bench.planning import run_plan
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import Service, configure
from tests.kit import m3_data
from tests.kit.checker import broken_spreads
from tests.kit.files import write_traffic
from tests.kit.replay import TRAFFIC_FIRST, LocalShare
from tests.kit.service import quick

MOVES = 350


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    made, flows = m3_data.lived_in(parser.parse_args().m3)
    predicted = run_plan(made, flows, TRAFFIC_FIRST.read_text(), MOVES).curve[-1]
    print(f"predicted: {predicted:.1%}", flush=True)
    async with Sandbox() as box:
        await box.install()
        await box.add(made)
        traffic = write_traffic(box.kubeconfig.parent / "traffic.csv", flows)
        profile = yaml.safe_load(TRAFFIC_FIRST.read_text())
        await configure(box, quick(**profile, budgets={"perHour": MOVES}))
        async with Observer(box.api) as observer:
            async with Service(box, "--traffic", traffic) as service:
                await rests(service, or_after=MOVES // 2)
                await service.stop(signal.SIGKILL)
            async with Service(box, "--traffic", traffic) as service:
                await rests(service)
                outcomes = Counter(move.phase for move in await service.moves())
        pods = [{"kind": "Pod", **pod} for pod in await box.pods()]
    reached = LocalShare(pods, flows).now()
    broken = broken_spreads([each for each in made if each["kind"] == "Node"] + pods)
    dark = sum(fewest == 0 for fewest in observer.fewest.values())
    print(f"reached:   {reached:.1%} with Moves {dict(outcomes)}; {dark} workloads went dark")
    print(f"{broken} pods are under a broken spread")
    sys.exit(
        0
        if abs(reached - predicted) <= 0.02 and not dark and not broken
        else "A target was missed."
    )


if __name__ == "__main__":
    asyncio.run(main())
