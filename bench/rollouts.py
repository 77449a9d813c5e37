"""Whether placement outlasts rollouts and scaling, and what steering them costs in time.

python -m bench.rollouts [--seeds 0 1 2] [--only lasting free speed] [--full 0.45]
"""

import argparse
import asyncio
import signal
import time
from contextlib import asynccontextmanager

from bench.floors import conclude, held
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service, configure
from tests.kit import rollouts as r
from tests.kit.cases import applied
from tests.kit.files import write_traffic
from tests.kit.planning import planned
from tests.kit.proxies import Balancer
from tests.kit.service import eventually, held_pods, reaches, steering_works

PODS, NODES = 500, 50


@asynccontextmanager
async def serving(made, flows, config):
    async with Sandbox() as box:
        await box.install()
        await box.add(made)
        await configure(box, config)
        file = write_traffic(box.kubeconfig.parent / "flows.csv", flows)
        async with Service(box, "--traffic", file) as service:
            await reaches(service, "cycles_total", bool)
            await steering_works(box)
            yield box, service


async def writes_end(service):
    while True:
        before = await service.metric("deletion_cost_writes_total")
        await asyncio.sleep(3)
        if before == await service.metric("deletion_cost_writes_total"):
            return


async def lasting(seed, spread, full, keep=True):
    """From where a whole plan leaves the pods."""
    made, flows = r.chains(seed, spread, full=full)
    made, verdicts = applied(made, planned(made, flows=flows).moves), []
    async with serving(made, flows, {"keepPlacement": keep}) as (box, service):
        was = (await r.whole_plan(box, flows)).before.local_share

        async def judge(name):
            left = await r.whole_plan(box, flows)
            share, needing = left.before.local_share, len(left.moves) / left.scored
            print(f"      {name}: local share {was:.1%} -> {share:.1%}")
            if keep:
                verdicts.append(
                    held("pods that need a Move", needing, ceiling=0.1, goal=0.05, form=".1%")
                )
                verdicts.append(
                    held("points lost", 100 * (was - share), ceiling=10, goal=5, form=".1f")
                )
            else:
                print(f"      pods that need a Move: {needing:.1%}")

        async with r.Spreads(box.api) as spreads:
            await r.roll_out_all(box)
            await judge("rollouts")
            await r.scale_all(box, 5)
            await writes_end(service)
            await r.scale_all(box, 3)
            await judge("out and in")
        if spread and keep:
            verdicts.append(held("greatest skew", max(spreads.skew.values()), ceiling=1))
        verdicts.append(held("Moves", len(await service.moves()), ceiling=0))
    return all(verdicts)


async def free(seed, spread, full):
    """From a random placement, with no Move worth its price."""
    made, flows = r.chains(seed, spread, full=full)
    async with serving(made, flows, {"movePrice": 1e9}) as (box, service):
        whole = await r.whole_plan(box, flows)
        for _ in range(3):
            await r.roll_out_all(box)
        left, moves = await r.whole_plan(box, flows), len(await service.moves())
    first, best, now = whole.before, whole.after, left.before
    shares = (f"{each.local_share:.1%}" for each in (first, now, best))
    print("      local share {} -> {}, and {} by a whole plan".format(*shares))
    won = 1 - sum(move.gain for move in left.moves) / sum(move.gain for move in whole.moves)
    share = (now.local_share - first.local_share) / (best.local_share - first.local_share)
    return all(
        [
            held("won of the plan's gain", won, floor=0.8, form=".0%"),
            held("won of its local share", share, floor=0.7, goal=0.8, form=".0%"),
            held("Moves", moves, ceiling=0),
        ]
    )


async def speed(stock_rates):
    """One Deployment with the default strategy. Its pods take five seconds to start."""
    names = [f"n{n}" for n in range(NODES)]

    async def timed(box):
        began = time.monotonic()
        await r.roll_out_all(box, patience=600)
        seconds = time.monotonic() - began
        await r.whole_plan(box, [])
        return seconds

    async def kill_leader(services):
        await asyncio.sleep(alone / 3)
        await next(each for each in services if each.leading).stop(signal.SIGKILL)

    async with Sandbox(stock_rates=stock_rates) as box:
        await box.add(map(node, names), deployment("web", names * (PODS // NODES)))
        box.kubelet.start_delay = 5
        alone = (await timed(box) + await timed(box)) / 2
        await box.install()
        async with (
            Balancer() as balancer,
            balancer.replica(box) as one,
            balancer.replica(box) as two,
        ):
            await steering_works(box)
            await eventually(lambda: one.leading or two.leading)
            steered = await timed(box)
            sent = sum([await each.metric("steered_pods_total") for each in (one, two)])
            killed, _ = await asyncio.gather(timed(box), kill_leader((one, two)))
            gated = len(await held_pods(box))
    print(f"{alone:.1f} s without us. With us, {sent:.0f} of {PODS} pods were steered.")
    return all(
        [
            held("with us, over without", steered / alone, ceiling=1.3, goal=1.1),
            held("with the leader killed", killed / alone, ceiling=1.3, goal=1.1),
            held("pods left gated", gated, ceiling=0),
        ]
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=["lasting", "free", "speed"])
    parser.add_argument("--full", type=float, default=0.45, help="the share of CPU requested")
    options, verdicts = parser.parse_args(), []
    for part in (each for each in (lasting, free) if each.__name__ in options.only):
        for seed, spread in ((s, x) for s in options.seeds for x in (False, True)):
            print(f"\n{part.__name__}, seed {seed}, {'with' if spread else 'no'} spreads")
            verdicts.append(await part(seed, spread, options.full))
    if "lasting" in options.only:
        print("\nWithout keepPlacement")
        await lasting(options.seeds[0], False, options.full, keep=False)
    for stock_rates in (False, True) if "speed" in options.only else ():
        print(f"\nControllers at {'their default rates' if stock_rates else '1,000 requests/s'}")
        verdicts.append(await speed(stock_rates))
    conclude(verdicts)


if __name__ == "__main__":
    asyncio.run(main())
