"""Hot nodes on Google's jobs: planned from a week in a real Prometheus, judged by two more days.

    python -m bench.heat FOLDER [--seeds 0 1 2] [--service] [--descheduler BINARY]

FOLDER has the trace's cpu.csv and memory.csv. The last two flags run the first seed on the sandbox.
"""

import argparse
import asyncio
import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec

from bench.descheduler import deschedule_by_use
from bench.floors import conclude, held
from bench.live import evictions, rests
from bench.planning import run_plan
from rescheduler.config.telemetry import Prometheus as Access
from rescheduler.planner import PlannedMove
from rescheduler.sandbox import Prometheus, Sandbox, Series, until
from rescheduler.sandbox.observer import Observer, serving
from rescheduler.sandbox.service import Service, configure
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.usage import UsageSource
from tests.kit import google_jobs as google
from tests.kit.cases import applied
from tests.kit.planning import planned, policy
from tests.kit.replay import checked
from tests.kit.service import eventually, quick

MOVES, SCRAPED_EVERY = 40, 75


async def moves_of(made, server, limit=None, **config):
    config = json.dumps(config | {"prometheus": {"url": server.url}})
    plan = (await asyncio.to_thread(run_plan, made, [], config, limit)).plan
    return msgspec.convert(plan["moves"], list[PlannedMove])


def removed(jobs, before, after):
    return 1 - google.future(jobs, after).hot / google.future(jobs, before).hot


async def hour_by_hour(jobs, made, server):
    """Plans as the service's sources read it, in each hour of the future. Returns the moves."""
    await server.load(google.series(jobs, made, google.WEEK + google.FUTURE))
    start, access, rules = time.time() - google.FUTURE, Access(url=server.url), policy()
    profiles, usage, counts = ProfileSource(), UsageSource(), []
    for now in (start + 3600 * hour for hour in range(google.FUTURE // 3600)):
        await profiles.read(access, rules.load.history, now)
        use, _ = await usage.read(access, rules.traffic.window, None, now)
        plan = planned(made, now=now, usage=use, profiles=profiles.profiles)
        checked(made, msgspec.to_builtins(plan))
        made = applied(made, plan.moves)
        counts.append(len(plan.moves))
    return counts


async def by_plans(jobs, seed, server):
    """Returns the share that the plan of `MOVES` removes, and whether all bounds hold."""
    made, loose = google.cluster(jobs, seed), google.cluster(jobs, seed, used=0.35, requested=0.5)
    await server.load(google.series(jobs, made))
    before = google.future(jobs, made)
    print(f"\nSeed {seed}: {before.nodes} nodes, with {before.hot:.0f} hot node-hours to come")
    share = removed(jobs, made, applied(made, await moves_of(made, server, MOVES)))
    whole = await moves_of(made, server)
    packed = google.future(jobs, applied(loose, await moves_of(loose, server, objective="pack")))
    first, *later = await hour_by_hour(jobs, made, server)
    print(f"      the whole plan removes {removed(jobs, made, applied(made, whole)):.1%}")
    return share, all(
        [
            held(f"removed in {MOVES} moves", share, floor=0.95, form=".1%"),
            held("moves of the whole plan", len(whole), ceiling=90),
            held(
                f"later moves ({sum(later)}) over the first {first}",
                sum(later) / first,
                ceiling=0.3,
                goal=0.1,
            ),
            held(
                "pack: nodes kept",
                packed.nodes / google.future(jobs, loose).nodes,
                ceiling=0.56,
                form=".1%",
            ),
            held("pack: node-hours above all CPU", packed.overloaded, ceiling=3),
            held("pack: node-hours above all memory", packed.out_of_memory, ceiling=0),
        ]
    )


async def on_the_sandbox(name, jobs, made, act):
    async with Sandbox() as box:
        await box.install()
        await box.add(made)
        async with Observer(box.api) as observer:
            await act(box)
        pods = [{"kind": "Pod", **pod} for pod in await box.pods()]
    share, dark = removed(jobs, made, pods), sum(fewest == 0 for fewest in observer.fewest.values())
    harm = f"{observer.departures} evictions, and {dark} workloads dark"
    print(f"{name} removes {share:.1%}, with {harm}")
    return share


async def none_runs(service):
    """Whether each Move has ended, or has been told to wait."""
    return all(not m.open or (m.waiting and m.status.message) for m in await service.moves())


async def by_the_service(jobs, made, server, predicted):
    async def run(box):
        await configure(box, quick(prometheus={"url": server.url}, budgets={"perHour": MOVES}))
        async with Service(box) as service:
            await eventually(service.moves, "the history to be read")
            # One Move more may have been written, and would wait out the hour.
            await rests(service, or_after=MOVES)
            await eventually(lambda: none_runs(service), "the last Moves to end")

    await server.load(google.series(jobs, made))
    short = 100 * (predicted - await on_the_sandbox("The service", jobs, made, run))
    return held("points short of the plan", short, ceiling=3, form=".1f")


async def by_the_descheduler(binary, jobs, box):
    """It sees only the present, so it gets a cycle in each hour of the week's last day."""
    by_name, count = {job.name: job for job in jobs}, sum(job.replicas for job in jobs)

    async def settled():
        pods = await box.pods()
        return pods if len(pods) == count and all(map(serving, pods)) else None

    async with Prometheus() as server:
        for moment in range(google.WEEK - google.DAY, google.WEEK, 3600):
            shares = Counter()
            for pod in await until(settled, 300):
                job = by_name[pod["metadata"]["labels"]["app"]]
                shares[pod["spec"]["nodeName"]] += job.cores[moment // google.ROW] / google.CORES
            await server.load(
                Series("in_use", {"instance": node}, value=min(share, 1), start=-30)
                for node, share in shares.items()
            )
            if (left := MOVES - int(await evictions(box))) > 0:
                await deschedule_by_use(binary, box, server.url, "in_use", 60, 80, left)
    assert await evictions(box), "The descheduler evicted nothing, so it was not set up right"
    await until(settled, 300)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--service", action="store_true")
    parser.add_argument("--descheduler", type=Path)
    options, verdicts = parser.parse_args(), []
    async with Prometheus(step=SCRAPED_EVERY) as server:
        for seed in options.seeds:
            jobs = google.jobs(options.folder, seed)
            share, holds = await by_plans(jobs, seed, server)
            made, first = google.cluster(jobs, seed), seed == options.seeds[0]
            verdicts.append(holds)
            if options.service and first:
                verdicts.append(await by_the_service(jobs, made, server, share))
            if options.descheduler and first:
                peer = partial(by_the_descheduler, options.descheduler, jobs)
                await on_the_sandbox("The descheduler", jobs, made, peer)
    conclude(verdicts)


if __name__ == "__main__":
    asyncio.run(main())
