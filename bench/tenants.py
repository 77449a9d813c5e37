"""Tenants come and go on four small workers: `python -m bench.tenants`."""

import argparse
import asyncio
import random
import sys
from collections import Counter
from statistics import mean, stdev

from bench.floors import conclude, held
from bench.live import evictions
from rescheduler.cluster import kinds
from rescheduler.cluster.decoding import quantity
from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.objects import deployment, namespace, node
from rescheduler.sandbox.observer import serving
from rescheduler.sandbox.service import Service, configure
from tests.kit.cases import tenant
from tests.kit.service import at_rest, eventually, quick

WORKERS = [f"worker-{i}" for i in range(1, 5)]
CORES, MEMORY = 4, "11G"
MILLICORES = (100, 200, 250, 500, 750)
MEBIBYTES = (128, 256, 512, 1024, 1536)
# Tenants that (arrive, leave) at each step. From the second on, two workloads also scale.
STEPS = ((3, 0), (1, 0), (0, 1), (1, 0), (0, 1))
# Of the cluster's CPU and memory. Beyond this some pod might fit nowhere.
FULLEST = 0.8


def story(seed):
    """For each step, what should run: {(tenant, app): (millicores, MiB, replicas)}."""
    rng, apps, arrived = random.Random(seed), {}, 0
    for arriving, leaving in STEPS:
        while not _fits(drawn := _step(rng, apps, range(arrived, arrived + arriving), leaving)):
            continue
        apps, arrived = drawn, arrived + arriving
        yield apps


def _step(rng, before, arriving, leaving):
    gone = rng.sample(sorted({owner for owner, _ in before}), leaving)
    apps = {key: size for key, size in before.items() if key[0] not in gone}
    for key in rng.sample(sorted(apps), min(2, len(apps))):
        apps[key] = (*apps[key][:2], rng.randint(1, 4))
    for number in arriving:
        for app in range(rng.randint(2, 4)):
            size = rng.choice(MILLICORES), rng.choice(MEBIBYTES), rng.randint(1, 4)
            apps[f"tenant-{number}", f"app-{app}"] = size
    return apps


def _fits(apps):
    cores = sum(cpu * count for cpu, _, count in apps.values()) / 1000
    held = sum(memory * count for _, memory, count in apps.values()) * 2**20
    fullness = max(cores / CORES, held / float(quantity.parse(MEMORY))) / len(WORKERS)
    return fullness <= FULLEST


async def enact(box, before, apps, declared):
    """Only Deployments are written, so the real scheduler places every pod."""
    were, are = ({owner for owner, _ in each} for each in (before, apps))
    for key in before.keys() - apps.keys():
        await box.api.delete(kinds.DEPLOYMENT.path(*key))
    for owner in were - are if declared else ():
        await box.api.delete(kinds.TENANT.path(name=owner))
    await box.add([[namespace(owner), [tenant(owner)] * declared] for owner in sorted(are - were)])
    for (owner, app), (cpu, memory, count) in apps.items():
        if (owner, app) not in before:
            await box.add(deployment(app, [None] * count, owner, f"{cpu}m", f"{memory}Mi")[0])
        elif before[owner, app][2] != count:
            await box.api.patch(kinds.DEPLOYMENT.path(owner, app), {"spec": {"replicas": count}})


async def running(box, apps):
    wanted = {key: count for key, (_, _, count) in apps.items()}

    async def there():
        pods = await box.pods()
        found = Counter((p["metadata"]["namespace"], p["metadata"]["labels"]["app"]) for p in pods)
        return pods if found == wanted and all(map(serving, pods)) else None

    return await eventually(there, "every pod to run")


def request(pod, resource):
    return float(quantity.parse(pod["spec"]["containers"][0]["resources"]["requests"][resource]))


def jain(values):
    return sum(values) ** 2 / (len(values) * sum(value**2 for value in values))


def judge(pods):
    """From the pods as the API server has them, with nothing of the planner's."""
    load = {resource: Counter() for resource in ("cpu", "memory")}
    for pod in pods:
        for resource, of_node in load.items():
            of_node[pod["spec"]["nodeName"]] += request(pod, resource)
    spare = {}
    for pod in pods:
        free = CORES - load["cpu"][pod["spec"]["nodeName"]]
        spare.setdefault(pod["metadata"]["namespace"], []).append(free)
    cpu, memory = (each.total() / len(WORKERS) / max(each.values()) for each in load.values())
    return cpu, memory, jain([mean(each) for each in spare.values()])


async def planning(service):
    """Seconds and cycles so far."""
    parts = ("sum", "count") if service else ()
    return [await service.metric(f"cycle_duration_seconds_{part}") for part in parts]


async def replay(box, seed, service):
    await box.reset(restore=False)
    await box.add(node(name, CORES, MEMORY) for name in WORKERS)
    evicted, planned = await evictions(box), await planning(service)
    before, samples = {}, []
    for apps in story(seed):
        await enact(box, before, apps, declared=service is not None)
        before = apps
        if service:
            await running(box, apps)
            await at_rest(service)
        samples.append(judge(await running(box, apps)))
    figures = [*map(mean, zip(*samples, strict=True)), await evictions(box) - evicted]
    if service:
        seconds, count = (b - a for a, b in zip(planned, await planning(service), strict=True))
        figures.append(1000 * seconds / count)
    print(f"seed {seed}:", *(f"{figure:.3f}" for figure in figures), file=sys.stderr)
    return figures


async def row(title, box, seeds, service=None):
    runs = [await replay(box, seed, service) for seed in range(seeds)]
    columns = zip(zip(*runs, strict=True), (3, 3, 3, 1, 0), strict=False)
    cells = [f"{mean(each):.{digits}f} ± {stdev(each):.{digits}f}" for each, digits in columns]
    print("|", " | ".join([title, *cells, *([] if service else [""])]), "|", flush=True)
    return [mean(each) for each in zip(*runs, strict=True)]


def judge_default(cpu, memory, fairness, evicted, _milliseconds):
    """The bounds allow for the scheduler, whose choices depend on timing."""
    return [
        held("CPU evenness", cpu, floor=0.9, goal=0.95, form=".3f"),
        held("memory evenness", memory, floor=0.81, form=".3f"),
        held("Jain's index", fairness, floor=0.99, form=".3f"),
        held("evictions", evicted, ceiling=12, form=".1f"),
    ]


async def measure(seeds, balances):
    """Prints the table, and returns the means of each balance."""
    means = {}
    print("| | CPU evenness | Memory evenness | Jain's index | Evictions | Decision (ms) |")
    print("|---|---|---|---|---|---|")
    async with Sandbox() as box:
        await row("default scheduler alone", box, seeds)
        await box.install()
        for balance in balances:
            await box.reset()
            await configure(box, quick(balance=balance))
            async with Service(box) as service:
                title = f"rescheduler, `balance: {balance:g}`"
                means[balance] = await row(title, box, seeds, service)
    return means


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--balance", type=float, nargs="*", default=[1], help="a row for each")
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("a deviation needs at least two seeds")
    means = asyncio.run(measure(options.seeds, options.balance))
    conclude(judge_default(*means[1]) if 1 in means else ())


if __name__ == "__main__":
    main()
