"""The service at 500 and at 5,000 nodes against a real API server, and at work on the last size.

It takes about an hour, 20 GiB of memory and 5 GB of disk.

    python -m bench.scale [--descheduler BINARY] [--nodes 500 5000] [--busy-minutes 20] [--own-core]
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.descheduler import deschedule
from bench.scale import busy, offline, running
from bench.scale.fill import alive, fill
from rescheduler.planner import warm_up
from rescheduler.sandbox import Sandbox
from tests.kit.files import write_traffic
from tests.kit.large_cluster import LargeCluster

_RENEWED_EVERY = 2.0
ROWS = {
    "scored": "pods scored",
    "memory": "peak memory, with a new list after 410 (MiB)",
    "cold": "cold start to the first plan (s)",
    "cold_cpu": "  its CPU (s)",
    "slowest_cold": "  the slowest of three (s)",
    "warm": "a cycle from a warm store (s)",
    "warm_cpu": "  its CPU (s)",
    "idle": "a cycle in which nothing changed (CPU s)",
    "events": "pod events absorbed (per CPU s)",
    "webhook": "webhook p99 (ms)",
    "bare": "  that of a webhook that does nothing (ms)",
    "planning": "  share of that time spent planning",
    "lease": "  longest gap between lease renewals (s)",
    "dump": "plan --snapshot (s)",
    "dump_memory": "  its peak memory (MiB)",
    "dump_size": "  the dump's size (MiB)",
    "peer": "descheduler: a cold cycle (s)",
    "peer_cpu": "  its CPU (s)",
    "peer_memory": "  its peak memory (MiB)",
}


BUSY_ROWS = {
    "rollouts": "rollouts",
    "replacements": "replacements",
    "landed": "  on their planned node",
    "steered": "new pods steered",
    "followed": "  on a node that we named",
    "long_plan": "steps of the longest stored plan",
    "busy_cycle": "mean cycle (s)",
    "busy_cores": "cores used",
    "busy_webhook": "webhook p99 (ms)",
    "busy_bare": "  that of a webhook that does nothing (ms)",
    "busy_lease": "longest gap between lease renewals (s)",
    "busy_peak": "peak memory (MiB)",
    "busy_growth": "mean memory, second half over first",
}


def show(title, rows, results):
    print(f"\n{title}")
    for key in (key for key in rows if key in results):
        value = results[key]
        print(f"{rows[key]:48} {value:>10,.{0 if value >= 100 else 3}f}", flush=True)


async def at_size(nodes, folder, descheduler, minutes, own_core):
    cluster, dump, traffic = LargeCluster(nodes), folder / "dump.json", folder / "traffic.csv"
    write_traffic(traffic, cluster.flows())
    found, series = {}, []
    async with Sandbox() as box:
        await box.install()
        print(f"Filling {nodes} nodes ...", flush=True)
        sample = await fill(box, cluster, dump, partial(busy.note_series, series))
        if descheduler:
            # Thresholds at which it evicts nothing, so this is the least that a cycle costs it.
            async with alive(box):
                cycles = [
                    await deschedule(descheduler, box, 0.1, 100) for _ in range(running.STARTS)
                ]
            found["peer"], found["peer_cpu"], found["peer_memory"] = map(
                statistics.median, zip(*cycles, strict=True)
            )
        figures, events = await running.measure(box, traffic, sample, 30 * nodes)
        found["dump"], found["dump_memory"] = offline.plan(dump, traffic)
        found["dump_size"] = dump.stat().st_size / 2**20
        found |= figures | {"events": offline.events_a_second(dump, events)}
        show(f"At {nodes:,} nodes", ROWS, found)
        if minutes:
            found |= await busy.measure(box, cluster, series, sample[0], minutes, own_core)
            show(f"{minutes:g} minutes at work", BUSY_ROWS, found)
    return found


def limits(small, large):
    """(what, measured, most allowed)."""
    if "peer" in large:
        yield "peak memory over the descheduler's", large["memory"] / large["peer_memory"], 0.17
        yield "cold start over the descheduler's cycle", large["cold"] / large["peer"], 1.5
        yield "warm cycle over the descheduler's cycle", large["warm"] / large["peer"], 0.05
    yield "idle cycle over a warm one, in CPU", large["idle"] / large["warm_cpu"], 0.05
    yield "CPU seconds for 10,000 events", 10_000 / large["events"], 1
    yield "webhook p99 (ms)", large["webhook"], 10
    yield "longest lease gap over its period", large["lease"] / _RENEWED_EVERY, 1.1
    yield "plan --snapshot (MiB)", large["dump_memory"], 1100
    for key in ("cold", "dump", "memory") if small is not large else ():
        yield f"growth of {ROWS[key].partition(' (')[0]}", large[key] / small[key], 12
    if "landed" in large:
        astray = 1 - large["landed"] / max(large["replacements"], 1)
        yield "at work: replacements astray, in 1,000", 1000 * astray, 1
        yield "at work: webhook p99 (ms)", large["busy_webhook"], 10
        yield (
            "at work: longest lease gap over its period",
            large["busy_lease"] / _RENEWED_EVERY,
            1.1,
        )
        yield "at work: peak memory (MiB)", large["busy_peak"], 1024
        yield "at work: memory, second half over first", large["busy_growth"], 1.05


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--descheduler", type=Path)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--busy-minutes", type=float, default=20)
    parser.add_argument("--own-core", action="store_true", help="for the service, while at work")
    options, results = parser.parse_args(), []
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        for nodes in options.nodes:
            minutes = options.busy_minutes * (nodes == options.nodes[-1])
            results.append(
                await at_size(nodes, Path(folder), options.descheduler, minutes, options.own_core)
            )
    checks = list(limits(results[0], results[-1]))
    print()
    for what, measured, most in checks:
        print(f"{what:48} {measured:>10.3f}  at most {most:<6g}", "MISSED" * (measured > most))
    sys.exit(0 if all(measured <= most for _, measured, most in checks) else "A target was missed.")


if __name__ == "__main__":
    asyncio.run(main())
