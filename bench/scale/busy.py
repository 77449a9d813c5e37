"""The service at work in `auto` mode, beside the real controllers and Prometheus."""

import asyncio
import contextlib
import itertools
import os
import random
import statistics
import time

import msgspec

from bench.measured import cpu_seconds, mebibytes
from bench.scale import neighbours, probe
from bench.scale.fill import PATIENCE, alive
from bench.scale.recording import longest_lease_gap, objects_in, recording
from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding import quantity
from rescheduler.cluster.records.moves import MISSES
from rescheduler.kube import installed
from rescheduler.sandbox import until
from rescheduler.sandbox.prometheus import Prometheus, Series
from rescheduler.sandbox.service import Service, configure
from tests.kit.cases import hpa

_BETWEEN_ROLLOUTS, _MOST_REPLICAS_ROLLED = 4.0, 20
_STEERED_NAMESPACES, _AUTOSCALED = 10, 200
_REQUESTS_A_SECOND = 20
_SCRAPED_EVERY, _WINDOW = 60, 1800
# One for each quarter of the time. Packing always makes a long plan.
_OBJECTIVES = ("spread", "pack", "spread", "pack")
# Wider than the defaults, which would allow 67 moves in 20 minutes.
_BUDGETS = {"concurrent": 60, "perNode": 10, "perHour": 100_000}
_CONFIG = {"interval": "15s", "budgets": _BUDGETS, "search": {"horizon": 300}}


def note_series(series, made):
    """Adds what exporters would say of an object: a node's price, or a pod's use."""
    metadata = made["metadata"]
    if made["kind"] == "Node":
        price = 0.05 * int(made["status"]["allocatable"]["cpu"])
        series.append(
            Series("node_total_hourly_cost", {"node": metadata["name"]}, value=price, start=-60)
        )
    elif made["kind"] == "Pod":
        labels = {"namespace": metadata["namespace"], "pod": metadata["name"], "container": "main"}
        asked = made["spec"]["containers"][0]["resources"]["requests"]
        # Replicas are alike, but for one in twenty.
        share = random.Random(metadata.get("generateName")).uniform(0.3, 1.1)
        rng = random.Random(metadata["name"])
        share *= rng.uniform(0.9, 1.1) * (2 if rng.random() < 0.05 else 1)
        cpu, memory = (float(quantity.parse(asked[name])) * share for name in ("cpu", "memory"))
        series.append(Series("container_cpu_usage_seconds_total", labels, rate=cpu, start=-900))
        series.append(
            Series("container_memory_working_set_bytes", labels, value=memory, start=-900)
        )


def _flows(cluster):
    for *ends, rate in cluster.flows():
        names = ("source_namespace", "source", "destination_namespace", "destination")
        labels = dict(zip(names, "/".join(ends).split("/"), strict=True))
        yield Series("rescheduler_traffic_bytes_total", labels, rate=rate, start=-_WINDOW)


async def _controllers_at_rest(box, services):
    """Their first pass writes each Service's endpoints and each workload's status."""
    versions = [0]

    async def quiet():
        await asyncio.sleep(5)
        listed = await box.api.get(kinds.ENDPOINT_SLICE.path(), limit=1)
        versions.append(int(listed["metadata"]["resourceVersion"]))
        sliced = listed["metadata"].get("remainingItemCount", 0) >= services - 1
        return sliced and versions[-1] - versions[-2] < 20 and box.kubelet.watch.synced

    await box.resume()
    await until(quiet, 2 * PATIENCE, "the controllers to come to rest")


@contextlib.asynccontextmanager
async def _started(box, cores):
    service = Service(box)
    await service.start()
    os.sched_setaffinity(service.process.pid, cores)
    try:
        async with alive(box):
            await until(service.ready, PATIENCE, "the service to be ready")
        yield service
    finally:
        await service.stop()


async def _roll_out(box, cluster, steered, done):
    rng = random.Random(0)
    in_steered = [each for each in cluster.workloads if each[0] in steered]
    for workloads in itertools.cycle((cluster.workloads, in_steered)):
        path = kinds.DEPLOYMENT.path(*rng.choice(workloads))
        if (await box.api.get(path))["spec"]["replicas"] <= _MOST_REPLICAS_ROLLED:
            # Each brings labels and a ReplicaSet that were never seen before.
            template = {"metadata": {"labels": {"version": f"2.{len(done)}.0"}}}
            await box.api.patch(path, {"spec": {"template": template, "revisionHistoryLimit": 0}})
            done.append(path)
            await asyncio.sleep(_BETWEEN_ROLLOUTS)


async def _quarters(service, config, seconds):
    """The mean MiB in each, and the most steps of a stored long plan."""
    means, longest, stored = [], 0, kinds.CONFIG_MAP.path("kube-system", installed.PLAN)
    for objective in _OBJECTIVES:
        await configure(service.box, config | {"objective": objective})
        readings, end = [], time.monotonic() + seconds / len(_OBJECTIVES)
        while time.monotonic() < end:
            readings.append(mebibytes(service.process, "VmRSS"))
            for text in (await service.box.api.get(stored)).get("data", {}).values():
                longest = max(longest, sum(map(len, msgspec.json.decode(text))))
            await asyncio.sleep(3)
        means.append(statistics.mean(readings))
        moves = await service.metric("moves_total", outcome="succeeded")
        print(f"  {objective}: {means[-1]:.0f} MiB, {moves:.0f} moves so far", flush=True)
    return means, longest


async def _writes_at_rest(service, cluster):
    """Deletion costs a second, once many workloads have got an autoscaler and so want them."""
    for namespace, name in cluster.workloads[:_AUTOSCALED]:
        scaler = hpa(None, 1, most=10_000, name=name)
        await service.box.api.create(
            kinds.HPA.path(namespace), scaler | {"metadata": {"name": name}}
        )
    await until(lambda: service.metric("deletion_cost_writes_total"), PATIENCE, "deletion costs")
    # The last rollouts count as changes for a minute.
    await asyncio.sleep(30)
    before, began = await service.metric("deletion_cost_writes_total"), time.monotonic()
    await asyncio.sleep(45)
    return (await service.metric("deletion_cost_writes_total") - before) / (
        time.monotonic() - began
    )


async def measure(box, cluster, series, pod, minutes, own_core):
    steered, rollouts, seconds = cluster.namespaces[:_STEERED_NAMESPACES], [], 60 * minutes
    async with Prometheus(step=_SCRAPED_EVERY) as prometheus:
        print("Starting the controllers and loading Prometheus ...", flush=True)
        await _controllers_at_rest(box, len(cluster.workloads))
        await prometheus.load([*series, *_flows(cluster)])
        for name in steered:
            opted_in = {"metadata": {"labels": {well_known.STEER_NEW_PODS: "true"}}}
            await box.api.patch(kinds.NAMESPACE.path(name=name), opted_in)
        config = _CONFIG | {"prometheus": {"url": prometheus.url, "timeout": "2m"}}
        await configure(box, config)
        neighbours.give_way()
        cores = neighbours.spare_a_core() if own_core else os.sched_getaffinity(0)
        async with (
            _started(box, cores) as service,
            recording(box, kinds.POD.path()) as events,
            recording(box, kinds.LEASE.path("kube-system")) as lease,
            asyncio.TaskGroup() as tasks,
        ):
            spent = cpu_seconds(service.process)
            rolling = tasks.create_task(_roll_out(box, cluster, steered, rollouts))
            webhook = tasks.create_task(probe.p99s(service, pod, _REQUESTS_A_SECOND, seconds))
            means, longest = await _quarters(service, config, seconds)
            rolling.cancel()
            cycles, moves = await service.metric("cycles_total"), await service.moves()
            p99, bare = await webhook
            found = {
                "busy_webhook": p99,
                "busy_bare": bare,
                "busy_peak": mebibytes(service.process, "VmHWM"),
                "busy_cores": (cpu_seconds(service.process) - spent) / seconds,
                "busy_cycle": await service.metric("cycle_duration_seconds_sum") / cycles,
                "busy_growth": sum(means[2:]) / sum(means[:2]),
            }
            found["cost_writes"] = await _writes_at_rest(service, cluster)
            lines = [
                msgspec.json.decode(line) for line in service.log.splitlines() if line[0] == "{"
            ]
            for text in sorted(
                {each["message"][:200] for each in lines if each["level"] != "info"}
            )[:40]:
                print("  logged:", text)
    return (
        found
        | _landings(moves, events)
        | {
            "busy_lease": longest_lease_gap(lease),
            "rollouts": len(rollouts),
            "long_plan": longest,
        }
    )


def _landings(moves, events):
    """Counted from the pods' own events, not from what the service reports.

    A replacement that found no node is astray too.
    """
    homes, hinted, nominated = {}, {}, {}
    for pod in objects_in(events):
        metadata, marks = pod["metadata"], pod["metadata"].get("annotations", {})
        if well_known.STEERED in marks and (sent_to := pod["status"].get("nominatedNodeName")):
            nominated.setdefault(metadata["uid"], sent_to)
        if node := pod["spec"].get("nodeName"):
            homes[metadata["uid"]] = node
            named = nominated.get(metadata["uid"]) or marks.get(well_known.PREFERRED)
            if named and well_known.MOVE not in marks:
                hinted[metadata["uid"]] = node in named.split(",")
    replaced = [
        move
        for move in moves
        if (uid := move.status.replacement_uid) and (uid in homes or move.phase in MISSES)
    ]
    astray = [x for x in replaced if homes.get(x.status.replacement_uid) != x.spec.target]
    for move in astray:
        print(f"  astray, and {move.phase}: {move.status.message}")
    return {
        "replacements": len(replaced),
        "landed": len(replaced) - len(astray),
        "steered": len(hinted),
        "followed": sum(hinted.values()),
    }
