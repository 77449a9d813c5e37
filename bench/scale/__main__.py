"""The service at 500 and at 5,000 nodes against a real API server, and at work on the last size.

It takes about an hour, 20 GiB of memory and 5 GB of disk.

    python -m bench.scale [--baseline PROGRAM] [--descheduler BINARY] [--nodes 500 5000] [--quick]
"""

import argparse
import asyncio
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench.descheduler import deschedule
from bench.floors import conclude, held
from bench.scale import busy, offline, running
from bench.scale.fill import alive, fill
from rescheduler.planner import warm_up
from rescheduler.sandbox import Sandbox
from tests.kit.files import write_traffic
from tests.kit.large_cluster import LargeCluster

_RENEWED_EVERY = 2.0
# The descheduler's peak at 5,000 nodes, for a run without it.
_PEER_MEBIBYTES = 3941
_COMPILE_BASELINE = "from rescheduler.service.replica import warm_up_all; warm_up_all()"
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
    "bare": "  that of a webhook that does nothing (ms)",
    "planning": "  share of that time spent planning",
    "lease": "  longest gap between lease renewals (s)",
    "dump": "plan --snapshot (s)",
    "dump_memory": "  its peak memory (MiB)",
    "dump_size": "  the dump's size (MiB)",
    "baseline_cold": "release 0.2: cold start to the first plan (s)",
    "baseline_cold_cpu": "  its CPU (s)",
    "baseline_warm": "  a cycle from a warm store (s)",
    "baseline_warm_cpu": "  its CPU (s)",
    "baseline_webhook": "  webhook p99 (ms)",
    "baseline_bare": "  that of a webhook that does nothing (ms)",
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
    "cost_writes": "deletion costs written a second, at rest",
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


def python_of(program):
    """The interpreter of an installed `rescheduler`. With -P it does not import this checkout."""
    return program.absolute().with_name("python"), "-P"


async def at_size(nodes, folder, options):
    cluster = LargeCluster(nodes)
    dump = folder / "dump.json"
    traffic = folder / "traffic.csv"
    write_traffic(traffic, cluster.flows())
    last = nodes == options.nodes[-1]
    starts = 1 if options.quick else 3
    found = {}
    series = []
    async with Sandbox() as box:
        await box.install()
        print(f"Filling {nodes} nodes ...", flush=True)
        sample = await fill(box, cluster, dump, partial(busy.note_series, series))
        if options.descheduler:
            # Thresholds at which it evicts nothing, so this is the least that a cycle costs it.
            async with alive(box):
                cycles = [
                    await deschedule(options.descheduler, box, 0.1, 100) for _ in range(starts)
                ]
            found["peer"], found["peer_cpu"], found["peer_memory"] = map(
                statistics.median, zip(*cycles, strict=True)
            )
        if options.baseline and last:
            python = python_of(options.baseline)
            found |= await running.measure_baseline(box, traffic, sample, starts, python)
        figures, events = await running.measure(box, traffic, sample, 30 * nodes, starts)
        found |= figures
        if not options.quick:
            found["dump"], found["dump_memory"] = offline.plan(dump, traffic)
            found["dump_size"] = dump.stat().st_size / 2**20
            found["events"] = offline.events_a_second(dump, events)
        show(f"At {nodes:,} nodes", ROWS, found)
        if last and (minutes := options.busy_minutes):
            found |= await busy.measure(box, cluster, series, sample[0], minutes, options.own_core)
            show(f"{minutes:g} minutes at work", BUSY_ROWS, found)
    return found


def judge_observing(found):
    """Yields whether each bound holds. Those on times allow for their varying by half."""
    if "baseline_warm" in found:
        cycle = found["warm"] / found["baseline_warm"]
        yield held("a cycle over release 0.2's", cycle, ceiling=2.25, goal=1.5)
        webhook = found["webhook"] / found["baseline_webhook"]
        yield held("webhook p99 over release 0.2's", webhook, ceiling=2.25, goal=1.5)
    if "peer" in found:
        cold = found["cold"] / found["peer"]
        yield held("cold start over the descheduler's cycle", cold, ceiling=4, goal=1.5)
    # In a small cluster, most of our memory is the interpreter's and the compiler's.
    peer_memory = max(found.get("peer_memory", 0), _PEER_MEBIBYTES)
    share = found["memory"] / peer_memory
    yield held("peak memory over the descheduler's at 5,000 nodes", share, ceiling=0.25)
    yield held("a cycle in which nothing changed (CPU s)", found["idle"], ceiling=0.2)
    gap = found["lease"] / _RENEWED_EVERY
    yield held("longest lease gap over its period", gap, ceiling=1.5, goal=1.1)
    if "dump" in found:
        yield held("events per CPU s", found["events"], floor=5000, goal=10_000, form=",.0f")
        yield held("plan --snapshot (MiB)", found["dump_memory"], ceiling=1100, form=".0f")


def judge_growth(small, large, factor):
    """Ten times the cluster may take fifteen times as much."""
    for key in ("cold", "warm", "dump", "memory"):
        if key in large:
            name = f"growth of {ROWS[key].partition(' (')[0]}"
            yield held(name, large[key] / small[key], ceiling=1.5 * factor, goal=factor)


def judge_at_work(found):
    astray = 1 - found["landed"] / max(found["replacements"], 1)
    yield held("at work: replacements astray", astray, ceiling=0.005, goal=0.001, form=".2%")
    followed = found["followed"] / max(found["steered"], 1)
    yield held("at work: new pods where they were sent", followed, floor=0.9, goal=0.95, form=".1%")
    yield held("at rest: deletion costs a second", found["cost_writes"], ceiling=1)
    gap = found["busy_lease"] / _RENEWED_EVERY
    yield held("at work: longest lease gap over its period", gap, ceiling=1.5, goal=1.1)
    yield held("at work: peak memory (MiB)", found["busy_peak"], ceiling=1024, form=".0f")
    growth = found["busy_growth"]
    yield held("at work: memory, second half over first", growth, ceiling=1.15, goal=1.05)


async def measure(options):
    with tempfile.TemporaryDirectory() as folder:
        return [await at_size(nodes, Path(folder), options) for nodes in options.nodes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--baseline", type=Path, metavar="PROGRAM", help="release 0.2's .venv/bin/rescheduler"
    )
    parser.add_argument("--descheduler", type=Path)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--quick", action="store_true", help="start once, and only observe")
    parser.add_argument("--busy-minutes", type=float, help="20, or with --quick 0")
    parser.add_argument("--own-core", action="store_true", help="for the service, while at work")
    options = parser.parse_args()
    if options.busy_minutes is None:
        options.busy_minutes = 0 if options.quick else 20
    if options.baseline:
        python = python_of(options.baseline)
        if not python[0].exists():
            parser.error(f"there is no python beside {options.baseline}: install it in a venv")
        subprocess.run([*python, "-c", _COMPILE_BASELINE], check=True)
    warm_up()
    results = asyncio.run(measure(options))
    print()
    verdicts = list(judge_observing(results[-1]))
    if len(results) > 1:
        verdicts += judge_growth(results[0], results[-1], options.nodes[-1] / options.nodes[0])
    if "landed" in results[-1]:
        verdicts += judge_at_work(results[-1])
    conclude(verdicts)


if __name__ == "__main__":
    main()
