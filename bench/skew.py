"""Ten nodes about 87% full and ten new empty ones, evened out on the sandbox.

The config is the default but for its waits.

    python -m bench.skew [--seed 0] [--descheduler BINARY]
"""

import argparse
import asyncio
from collections import Counter
from pathlib import Path

from bench.descheduler import deschedule
from bench.floors import conclude, held
from bench.live import rests
from bench.planning import run_plan
from rescheduler.sandbox import Sandbox, until
from rescheduler.sandbox.observer import Observer, serving
from rescheduler.sandbox.service import Service, configure
from tests.kit import generated
from tests.kit.checker import demand
from tests.kit.service import quick


async def ours(box):
    await configure(box, quick())
    async with Service(box) as service:
        await rests(service)
        print("Moves:", dict(Counter(move.phase for move in await service.moves())))


async def theirs(box, binary, count):
    """Cycle after cycle, until one evicts nothing."""

    async def settled():
        pods = await box.pods()
        return (
            {pod["metadata"]["uid"] for pod in pods if serving(pod)}
            if _whole(pods, count)
            else None
        )

    before = None
    for _ in range(10):
        if (now := await until(settled, 300)) == before:
            break
        before = now
        await deschedule(binary, box, low=40, high=47)


def _whole(pods, count):
    return len(pods) == count and all(map(serving, pods))


async def measure(name, made, nodes, act):
    async with Sandbox() as box:
        await box.install()
        await box.add(made)
        async with Observer(box.api) as observer:
            await act(box)
        load = Counter()
        for pod in await box.pods():
            load[pod["spec"].get("nodeName")] += demand(pod)["cpu"]
    evenness = load.total() / len(nodes) / max(load.values())
    dark = sum(fewest == 0 for fewest in observer.fewest.values())
    print(
        f"{name:<12} evenness {evenness:.3f} after {observer.departures} evictions; "
        f"{dark} workloads went dark",
        flush=True,
    )
    return evenness, observer.departures, dark


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--descheduler", type=Path)
    arguments = parser.parse_args()
    nodes, apps = generated.newly_doubled(arguments.seed)
    made = generated.built(nodes, apps)
    plan = run_plan(made, []).plan
    print(f"{'plan':<12} evenness {plan['after']['evenness']:.3f} after {len(plan['moves'])} moves")
    evenness, evictions, dark = await measure("rescheduler", made, nodes, ours)
    if binary := arguments.descheduler:
        count = sum(len(app.on) for app in apps)
        await measure("descheduler", made, nodes, lambda box: theirs(box, binary.resolve(), count))
    conclude(
        [
            held("our evenness", evenness, floor=0.93),
            held("our evictions", evictions, ceiling=91),
            held("our dark workloads", dark, ceiling=0),
        ]
    )


if __name__ == "__main__":
    asyncio.run(main())
