"""The service at 500 and at 5,000 nodes against a real API server, and its memory under churn.

It takes about an hour, 20 GiB of memory and 5 GB of disk.

    python -m bench.scale [--descheduler BINARY] [--nodes 500 5000] [--churn-minutes 30]
"""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from bench.descheduler import deschedule
from bench.scale import churn, offline, running
from bench.scale.fill import alive, fill
from rescheduler.planner.warmup import warm_up
from rescheduler.sandbox import Sandbox
from tests.kit.files import write_traffic
from tests.kit.large_cluster import LargeCluster

_RENEWED_EVERY = 2.0
ROWS = {
    "scored": "pods scored",
    "memory": "peak memory, with a new list after 410 (MiB)",
    "cold": "cold start to the first plan (s)",
    "cold_cpu": "  its CPU (s)",
    "warm": "a cycle from a warm store (s)",
    "warm_cpu": "  its CPU (s)",
    "idle": "a cycle in which nothing changed (CPU s)",
    "events": "pod events absorbed (per CPU s)",
    "webhook": "webhook p99 (ms)",
    "planning": "  share of that time spent planning",
    "lease": "  longest gap between lease renewals (s)",
    "dump": "plan --snapshot (s)",
    "dump_memory": "  its peak memory (MiB)",
    "dump_size": "  the dump's size (MiB)",
    "peer": "descheduler: a cold cycle (s)",
    "peer_cpu": "  its CPU (s)",
    "peer_memory": "  its peak memory (MiB)",
}


async def at_size(nodes, folder, descheduler):
    cluster, dump, traffic = LargeCluster(nodes), folder / "dump.json", folder / "traffic.csv"
    write_traffic(traffic, cluster.flows())
    found = {}
    async with Sandbox() as box:
        await box.install()
        print(f"Filling {nodes} nodes ...", flush=True)
        sample = await fill(box, cluster, dump)
        if descheduler:
            # Thresholds at which it evicts nothing, so this is the least that a cycle costs it.
            async with alive(box):
                cycles = [await deschedule(descheduler, box, 0.1, 100) for _ in range(2)]
            found["peer"], found["peer_cpu"], found["peer_memory"] = min(cycles)
        figures, events = await running.measure(box, traffic, sample, 30 * nodes)
    found["dump"], found["dump_memory"] = offline.plan(dump, traffic)
    found["dump_size"] = dump.stat().st_size / 2**20
    return found | figures | {"events": offline.events_a_second(dump, events)}


def limits(small, large):
    """(what, measured, most allowed)."""
    yield "peak memory (MiB)", large["memory"], 560
    if "peer" in large:
        yield "peak memory over the descheduler's", large["memory"] / large["peer_memory"], 0.25
        yield "cold start over the descheduler's cycle", large["cold"] / large["peer"], 2
        yield "warm cycle over the descheduler's cycle", large["warm"] / large["peer"], 0.1
    yield "idle cycle over a warm one, in CPU", large["idle"] / large["warm_cpu"], 0.05
    yield "CPU seconds for 10,000 events", 10_000 / large["events"], 1
    yield "webhook p99 (ms)", large["webhook"], 10
    yield "longest lease gap over its period", large["lease"] / _RENEWED_EVERY, 1.1
    yield "plan --snapshot (MiB)", large["dump_memory"], 1100
    for key in ("cold", "dump", "memory"):
        yield f"growth of {ROWS[key].partition(' (')[0]}", large[key] / small[key], 12


async def under_churn(nodes, folder, minutes):
    cluster, traffic = LargeCluster(nodes), folder / "traffic.csv"
    write_traffic(traffic, cluster.flows())
    async with Sandbox() as box:
        await box.install()
        await fill(box, cluster, folder / "dump.json")
        means, rollouts, moves = await churn.memory_over_time(box, cluster, traffic, minutes)
    print(f"\n{minutes:g} minutes at {nodes} nodes, with {rollouts} rollouts and {moves} moves.")
    print("MiB in each sixth:", *(f"{mean:.1f}" for mean in means))
    return "memory in the last sixth over the third", means[-1] / means[2], 1.02


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--descheduler", type=Path)
    parser.add_argument("--nodes", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--churn-minutes", type=float, default=30)
    options, results, checks = parser.parse_args(), [], []
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        for nodes in options.nodes:
            results.append(await at_size(nodes, Path(folder), options.descheduler))
        if results:
            print(f"\n{'nodes':48}", *(f"{nodes:>10,}" for nodes in options.nodes))
            for key in (key for key in ROWS if key in results[0]):
                values = (f"{r[key]:>10,.{0 if r[key] >= 100 else 3}f}" for r in results)
                print(f"{ROWS[key]:48}", *values, flush=True)
            checks += limits(results[0], results[-1])
        if options.churn_minutes:
            nodes = min(options.nodes, default=500)
            checks.append(await under_churn(nodes, Path(folder), options.churn_minutes))
    print()
    for what, measured, most in checks:
        print(f"{what:48} {measured:>10.3f}  at most {most:<6g}", "MISSED" * (measured > most))
    sys.exit(0 if all(measured <= most for _, measured, most in checks) else "A target was missed.")


if __name__ == "__main__":
    asyncio.run(main())
