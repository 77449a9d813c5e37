"""What profiles cost: to the planner at 150,000 pods, and to a real Prometheus at a 200th of that.

python -m bench.profiles [--nodes 5000]
"""

import argparse
import asyncio
import gc
import json
import multiprocessing
import random
import statistics
import time

from bench.floors import conclude, held
from bench.measured import mebibytes
from rescheduler.cluster.records.profiles import MIB, PART, PARTS, family
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.store.tables import Store
from rescheduler.config import telemetry
from rescheduler.planner import History, PlanningCache, cycle_outcome, warm_up
from rescheduler.sandbox import Prometheus, Series
from rescheduler.telemetry.cadvisor import CPU_SERIES, MEMORY_SERIES
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.slices import Slice, profiles_of, table
from rescheduler.telemetry.usage import UsageSource
from tests.kit.large_cluster import LargeCluster
from tests.kit.planning import NOW, policy, traffic

WEEK, CYCLES = 7 * PARTS * PART, 5
PODS, SCALE, DEFAULT_SAMPLES = 750, 200, 50_000_000


def readings(pods):
    """Each workload uses its own share of its requests."""
    shares, found = {}, {}
    for pod in pods:
        share = shares.setdefault(key := family(pod.name), random.Random(key).uniform(0.3, 1.1))
        asked = dict(pod.spec.resources.size().requests)
        found[pod.namespace, pod.name] = Use(*(asked.get(r, 0) * share for r in ("cpu", "memory")))
    return found


def week_of(usage):
    """Each workload swings by half around its reading, and peaks at an hour of its own."""
    uses = {f"{space}/{family(name)}": use for (space, name), use in usage.items()}
    memory, last = {key: use.memory_bytes / MIB for key, use in uses.items()}, int(NOW // PART)

    def cpu(n):
        pairs = enumerate(uses.items())
        return {
            key: use.millicores * (0.5 + abs((n + i) % PARTS - 4) / 4) for i, (key, use) in pairs
        }

    return {n: Slice(table(cpu(n), memory)) for n in range(last - WEEK // PART, last + 1)}


def cycles(store, flows, with_profiles, results):
    """Runs in a process of its own, so that its peak is its own."""
    gc.disable()  # As the service does while it plans.
    usage, cache, times = readings(store.view().pods.values()), PlanningCache(), []
    slices = week_of(usage) if with_profiles else {}
    taken = store.snapshot(traffic=flows, usage=usage, profiles=profiles_of(slices))
    for _ in range(1 + CYCLES):
        began = time.process_time()
        cycle_outcome(taken, policy(), History(), NOW, cache)
        times.append(time.process_time() - began)
    results.put(
        (statistics.median(times[1:]), mebibytes(multiprocessing.current_process(), "VmHWM"))
    )


def of_the_planner(nodes):
    warm_up()
    cluster, store, found = LargeCluster(nodes), Store(), []
    store.load((each["apiVersion"], each["kind"], json.dumps(each)) for each in cluster.objects())
    flows, context = traffic(*cluster.flows()), multiprocessing.get_context("fork")
    for with_profiles in (False, True):
        results = context.SimpleQueue()
        child = context.Process(target=cycles, args=(store, flows, with_profiles, results))
        child.start()
        child.join()
        assert child.exitcode == 0
        found.append(figures := results.get())
        name = "A week" if with_profiles else "One reading"
        print(f"{name}: {figures[0]:.2f} CPU-s a cycle, {figures[1]:.0f} MiB")
    (seconds, memory), (more_seconds, more_memory) = found
    yield held(
        "a cycle with profiles, over one without", more_seconds / seconds, ceiling=1.5, goal=1.25
    )
    yield held("peak memory likewise", more_memory / memory, ceiling=1.25)


def cadvisor():
    """Pods of two containers in workloads of ten, each scraped twice."""
    for n in range(PODS):
        pod = f"app{n // 10}-5d8c7b6f94-x2k4{'bcdfghjklm'[n % 10]}"
        for container, job in ((c, j) for c in ("main", "proxy") for j in ("one", "two")):
            labels = {"namespace": "shop", "pod": pod, "container": container, "job": job}
            labels["node"] = f"node-{n // 30}"
            yield Series(CPU_SERIES, labels, rate=0.1, start=-WEEK - 2 * PART)
            yield Series(MEMORY_SERIES, labels, value=1e8, start=-WEEK - 2 * PART)


async def of_prometheus():
    """Its limit of samples is scaled down as the cluster is."""
    async with Prometheus(f"--query.max-samples={DEFAULT_SAMPLES // SCALE}", step=420) as server:
        await server.load(cadvisor())
        source, access, spent = ProfileSource(), telemetry.Prometheus(url=server.url), []
        for ago in (PART, 0):
            began = time.perf_counter()
            await source.read(access, WEEK, time.time() - ago)
            spent.append(time.perf_counter() - began)
        usage, troubles = await UsageSource().read(access, 10 * 900, None)
    print(f"The first read takes {spent[0]:.2f} s, and that of three hours later {spent[1]:.2f} s")
    troubles += source.profiles.warnings
    whole = len(source.profiles.pods) == PODS // 10 and len(usage) == PODS
    return [
        held(
            f"refused queries or missing pods {troubles or ''}",
            len(troubles) + (not whole),
            ceiling=0,
        ),
        held("keeping up, over the first read", spent[1] / spent[0], ceiling=0.1),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    verdicts = list(of_the_planner(parser.parse_args().nodes))
    conclude(verdicts + asyncio.run(of_prometheus()))


if __name__ == "__main__":
    main()
