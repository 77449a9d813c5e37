"""The bill and the restarts beside the real Cluster Autoscaler or Karpenter, and with it alone.

    python -m bench.autoscalers --cluster-autoscaler PROGRAM [--seeds 3]
    python -m bench.autoscalers --karpenter PROGRAM --crds FOLDER [--seeds 3]

A loose cluster goes through a scale-out, a scale-in, a round of rollouts and Karpenter's drift of
all nodes. Every arm gives each phase the same time, and our own waits are a sixtieth.
"""

import argparse
import asyncio
import contextlib
import logging
import math
import random
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.floors import conclude, held
from bench.live import evictions
from rescheduler.sandbox import Sandbox, objects
from rescheduler.sandbox.observer import Observer
from rescheduler.sandbox.service import Service, configure
from tests.kit import rollouts as r
from tests.kit.autoscalers import PRICES, TYPES, USUAL, ZONES, ClusterAutoscaler, Karpenter
from tests.kit.cases import spreading
from tests.kit.service import steering_works

log = logging.getLogger(__name__)

NODES, REQUESTED = 21, 0.45
# In the autoscaler's delays: a phase, and the rest after the last.
PHASE, REST = 6, 10
# In seconds, the least that a phase takes. Pods and rollouts do not speed up with the delay.
SHORTEST_PHASE = 90
# For a change to come to rest, on cores that several sandboxes share.
PATIENCE = 300
# The share of the workloads that scale out, and by how much.
SCALING, FACTOR = 0.5, 2
PACK = {"objective": "pack", "drain": {"assist": True}}
# How a Move's reason begins if it mends availability.
MENDS = ("unstacks its replicas", "spreads its replicas")


class Run(NamedTuple):
    # Means over all the time, and the mean price at the end of a phase.
    hourly_price: float
    nodes: float
    settled_price: float
    # By the autoscaler, by us, and those of ours for load alone.
    evictions: int
    moves: int
    idle_moves: int
    bought: int
    given_up: int
    dark: int
    # The delays after the last phase for which pods went on moving or nodes being bought.
    unrest: float


def workloads(seed, nodes):
    """Deployments of mixed shapes on random nodes, which come zone by zone."""
    rng, per_zone = random.Random(seed), len(nodes) // len(ZONES)
    cores, gib, _ = TYPES[USUAL]
    free, made = {name: [900 * cores, 900 * gib] for name in nodes}, []
    while sum(cpu for cpu, _ in free.values()) > (0.9 - REQUESTED) * 1000 * cores * len(nodes):
        name, replicas = f"app{len(made)}", rng.choice([1, 1, 2, 2, 3, 3, 4, 6])
        cpu = rng.choice([100, 250, 250, 500, 500, 750, 1000])
        memory, spread, on = cpu * rng.choice([1, 2, 4, 4, 8]), rng.random() < 0.3, []
        first = rng.randrange(len(ZONES))
        for i in range(replicas):
            start = (first + i) % len(ZONES) * per_zone
            roomy = [n for n in nodes if free[n][0] >= cpu and free[n][1] >= memory and n not in on]
            on.append(rng.choice([n for n in roomy if n in nodes[start : start + per_zone]]))
            free[on[-1]] = [free[on[-1]][0] - cpu, free[on[-1]][1] - memory]
        spec = spreading(name) if spread and replicas > 1 else None
        made.append(objects.deployment(name, on, cpu=f"{cpu}m", memory=f"{memory}Mi", spec=spec))
        if replicas > 1 and rng.random() < 0.5:
            made[-1].append(objects.disruption_budget(name, max_unavailable=1))
    return made


def config(keys, delay):
    budgets = {
        "cooldown": "1s",
        "perHour": 12_000,
        "breaker": {"pause": "15s"},
        "backoff": {"first": "5s"},
    }
    return keys | {
        "interval": f"{delay / 10}s",
        "minPodAge": "5s",
        "budgets": budgets,
        "moves": {"soak": "100ms", "probation": "500ms"},
        "nodes": {"prices": PRICES, "removalDelay": f"{delay}s"},
    }


def changes(box, autoscaler, seed, made):
    """Yields what begins each phase but the first."""
    sizes = {each[0]["metadata"]["name"]: each[0]["spec"]["replicas"] for each in made}
    scaling = random.Random(seed).sample(list(sizes), round(SCALING * len(sizes)))

    def scaled(factor):
        return lambda x: {"spec": {"replicas": factor * sizes[x["metadata"]["name"]]}}

    async def roll_out():
        for start in range(0, len(sizes), 4):
            await r.roll_out_all(box, list(sizes)[start : start + 4], PATIENCE)

    yield partial(r.change, box, scaled(FACTOR), scaling, PATIENCE)
    yield partial(r.change, box, scaled(1), scaling, PATIENCE)
    yield roll_out
    if isinstance(autoscaler, Karpenter):
        yield autoscaler.drift
        # Its budget lets a tenth of the nodes go at a time, and it consolidates only afterwards.
        yield partial(asyncio.sleep, 0)


async def comes_to_rest(observer, autoscaler):
    """Returns the delays that pass before REST of them in which nothing happens, or infinity."""
    began = changed = time.monotonic()
    last = observer.departures, len(autoscaler.bought)
    while time.monotonic() < changed + REST * autoscaler.delay:
        await asyncio.sleep(0.5)
        if last != (last := (observer.departures, len(autoscaler.bought))):
            changed = time.monotonic()
        if changed > began + 2 * REST * autoscaler.delay:
            return math.inf
    return (changed - began) / autoscaler.delay


def mending_nothing(moves):
    """Counts the moves for a weighed gain but availability. One that makes way serves the next."""
    count, idle = 0, True
    for move in reversed(moves):
        if not move.reason.startswith("makes way"):
            idle = move.tier == "weighed" and not (move.trigger or move.reason.startswith(MENDS))
        count += idle
    return count


async def play(kind, seed, keys, places, starting):
    async with places, contextlib.AsyncExitStack() as stack:
        async with starting:
            box = await stack.enter_async_context(Sandbox())
        box.kubelet.start_delay = 0.5
        autoscaler = await stack.enter_async_context(kind(box))
        made = workloads(seed, await autoscaler.provide(NODES))
        await box.add(made)
        await box.install()
        service = None
        if keys is not None:
            await configure(box, {"mode": "observe"})
            service = await stack.enter_async_context(Service(box))
            await steering_works(box)
        observer = await stack.enter_async_context(Observer(box.api))
        await autoscaler.release()
        await configure(box, config(keys or {}, autoscaler.delay))
        loop, prices = asyncio.get_running_loop(), []
        began = loop.time()
        for change in (partial(asyncio.sleep, 0), *changes(box, autoscaler, seed, made)):
            await asyncio.gather(
                change(), asyncio.sleep(max(PHASE * autoscaler.delay, SHORTEST_PHASE))
            )
            prices.append(autoscaler.hourly_price)
        means = [
            each / (loop.time() - began) for each in (autoscaler.bill, autoscaler.node_seconds)
        ]
        unrest = await comes_to_rest(observer, autoscaler)
        assert not service or "Traceback" not in service.log, service.log
        moves = [m for m in await service.moves() if m.status.disrupted] if service else []
        moves.sort(key=lambda each: each.started)
        for move in moves:
            at, spec = move.started - time.time() + loop.time() - began, move.spec
            log.debug(
                "%4.0f s: %s, %s to %s, %s", at, spec.pod, spec.origin, spec.target, spec.reason
            )
        for at, what in autoscaler.events:
            log.debug("%4.0f s: %s", at - began, what)
        # An assisted eviction is the autoscaler's own restart.
        moves = [move.spec for move in moves if move.spec.trigger != "drain-assist"]
        run = Run(
            *means,
            statistics.mean(prices),
            int(await evictions(box)) - len(moves),
            len(moves),
            mending_nothing(moves),
            len(autoscaler.bought),
            len(autoscaler.given_up),
            sum(not fewest for fewest in observer.fewest.values()),
            unrest,
        )
        print(
            f"  seed {seed}, {keys}, after each phase {[round(x, 2) for x in prices]}: {run}",
            file=sys.stderr,
        )
        return run


def judge(arms, saving):
    alone, pack = arms.pop("alone"), arms.pop("pack, assisting")
    for name, run in arms.items():
        yield held(
            f"{name}: bill over alone",
            run.hourly_price / alone.hourly_price,
            ceiling=1.1,
            goal=1.02,
        )
        idle = run.idle_moves / alone.evictions
        yield held(f"{name}: restarts that mend nothing, over its own", idle, ceiling=0.25)
    share = pack.hourly_price / alone.hourly_price
    yield held("pack: bill over alone", share, ceiling=1.05, goal=1 - saving)
    yield held("pack: workloads that went dark", pack.dark, ceiling=0)
    yield held("pack: drains given up", pack.given_up, ceiling=alone.given_up)
    unrest = max(run.unrest for run in (pack, *arms.values()))
    yield held("delays until both are at rest", unrest, ceiling=2 * REST)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--cluster-autoscaler", type=Path, metavar="PROGRAM")
    which.add_argument("--karpenter", type=Path, metavar="PROGRAM")
    parser.add_argument("--crds", type=Path, metavar="FOLDER", help="Karpenter's")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--together", type=int, default=6, help="sandboxes that run side by side")
    parser.add_argument("--verbose", action="store_true", help="list the Moves and the nodes")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.DEBUG if options.verbose else logging.INFO)
    if options.karpenter and not options.crds:
        parser.error("--karpenter needs --crds")
    kind = partial(ClusterAutoscaler, program=options.cluster_autoscaler)
    hidden = {"defaults, status hidden": (partial(kind, hidden=True), {})}
    if options.karpenter:
        kind, hidden = partial(Karpenter, program=options.karpenter, crds=options.crds), {}
    arms = {
        "alone": (kind, None),
        "defaults": (kind, {}),
        **hidden,
        "pack, assisting": (kind, PACK),
    }
    turns = asyncio.Semaphore(options.together), asyncio.Lock()
    seeds = range(options.seeds)
    runs = await asyncio.gather(
        *(play(kind, seed, keys, *turns) for seed in seeds for kind, keys in arms.values())
    )
    means = {
        name: Run(*map(statistics.mean, zip(*runs[i :: len(arms)], strict=True)))
        for i, name in enumerate(arms)
    }
    print(f"{'Means':24}", *(f"{name:>13}" for name in Run._fields))
    for name, run in means.items():
        print(f"{name:24}", *(f"{value:13.3g}" for value in run))
    conclude(list(judge(means, 0.05 if options.karpenter else 0.2)))


if __name__ == "__main__":
    asyncio.run(main())
