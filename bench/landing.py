"""How often a replacement lands on its planned node: `python -m bench.landing`."""

import argparse
import asyncio

from bench.floors import conclude, held
from rescheduler.sandbox import Sandbox, until
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service, configure
from tests.kit.service import quick

PODS_PER_CROWDED_NODE = 5


async def measure(nodes, wanted, steering):
    """Counted from where the pods are at the end, not from what the service reports."""
    names = [f"node-{i:04}" for i in range(nodes)]
    apps = [
        deployment(f"app-{i}", [names[i // PODS_PER_CROWDED_NODE]], cpu="750m")
        for i in range(2 * wanted)
    ]
    # The breaker would end a run of a weaker steering at its third miss.
    budgets = {"perHour": wanted, "perNamespace": 10, "breaker": {"misses": 1000, "ofLast": 1000}}
    async with Sandbox() as box:
        await box.install()
        await configure(box, quick(steering=steering, budgets=budgets, interval="1s"))
        await box.add(map(node, names), apps)
        async with Service(box) as service:

            async def done():
                made = [m for m in await service.moves() if m.status.disrupted and not m.open]
                return made if len(made) >= wanted else None

            moves = await until(done, 20 * wanted, f"{wanted} moves")
        homes = {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in await box.pods()}
    return sum(homes.get(move.status.replacement_uid) == move.spec.target for move in moves)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--moves", type=int, default=100)
    ways = ("nominated", "required", "preferred")
    parser.add_argument("--steering", choices=ways, default="nominated")
    options = parser.parse_args()
    landed = asyncio.run(measure(options.nodes, options.moves, options.steering))
    print(f"{options.steering}, {options.nodes} nodes: {landed} of {options.moves} landed")
    # A preference promises nothing: the scheduler looks at only a sample of the nodes.
    floor = None if options.steering == "preferred" else 0.99
    conclude([held("landed", landed / options.moves, floor=floor, goal=1, form=".1%")])


if __name__ == "__main__":
    main()
