"""The real service, in `observe` mode so that every cycle has the same work to do."""

import asyncio
import contextlib
import itertools
import statistics
import time
from copy import deepcopy

from bench.measured import cpu_seconds, mebibytes
from bench.scale import probe
from bench.scale.fill import PATIENCE, alive, served
from bench.scale.recording import longest_lease_gap, recording
from rescheduler.cluster import kinds
from rescheduler.sandbox import until
from rescheduler.sandbox.service import Service, configure

_ROUNDS = 5
_REQUESTS_A_SECOND, _SECONDS = 100, 20


async def _every(service, interval):
    changes = service.log.count("The config has changed")
    await configure(service.box, {"mode": "observe", "interval": interval})
    await until(lambda: service.log.count("The config has changed") > changes, PATIENCE)
    await _cycles(service, await service.metric("cycles_total") + 1)


async def _cycles(service, count):
    async with asyncio.timeout(PATIENCE):
        while await service.metric("cycles_total") < count:
            await asyncio.sleep(0.25)


async def _cold_start(service):
    """Seconds to the first plan, and CPU seconds."""
    began = time.monotonic()
    await service.start()
    async with alive(service.box):
        await _cycles(service, 1)
    return time.monotonic() - began, cpu_seconds(service.process)


@contextlib.asynccontextmanager
async def _planning(box, traffic, found, starts, **options):
    """Starts the service so many times, and gives the last once it has planned."""
    await configure(box, {"mode": "observe", "interval": "1h"})
    service = Service(box, "--traffic", traffic, **options)
    try:
        took = [await _cold_start(service)]
        while len(took) < starts:
            await service.stop()
            service = Service(box, "--traffic", traffic, **options)
            took.append(await _cold_start(service))
        found["cold"], found["cold_cpu"] = map(statistics.median, zip(*took, strict=True))
        yield service
    except Exception as error:
        error.add_note(f"Measured until then: {found}\n{service.log[-2000:]}")
        raise
    finally:
        await service.stop()


async def measure(box, traffic, sample, pods, starts):
    """The figures, and the pod events that were recorded meanwhile."""
    found = {}
    async with _planning(box, traffic, found, starts) as service:
        found["scored"] = await service.metric("scored_pods")
        async with recording(box, kinds.POD.path()) as events:
            found["warm"], found["warm_cpu"] = await _warm_cycles(service, sample)
        found["idle"] = await _idle_cycles(service)
        found |= await _webhook(service, sample[0])
        await _every(service, "1s")
        await box.expire_watches(PATIENCE)
        await served(box, pods)
        await until(lambda: "The watch of pods has expired" in service.log, PATIENCE)
        await until(service.ready, PATIENCE)
        await _cycles(service, await service.metric("cycles_total") + 3)
        found["memory"] = mebibytes(service.process, "VmHWM")
    return found, b"".join(events)


async def measure_baseline(box, traffic, sample, starts, python):
    """The cold start, the cycle and the webhook of another release, on the same cluster."""
    found = {}
    async with _planning(box, traffic, found, starts, python=python) as service:
        found["warm"], found["warm_cpu"] = await _warm_cycles(service, sample)
        found |= await _webhook(service, sample[0])
    return {f"baseline_{key}": value for key, value in found.items()}


async def _replace(box, pod):
    """As a controller, the scheduler and a kubelet would. `pod` then names the new one."""
    new, namespace = deepcopy(pod), pod["metadata"]["namespace"]
    for assigned in ("name", "uid", "creationTimestamp", "managedFields"):
        del new["metadata"][assigned]
    target = {"name": new["spec"].pop("nodeName")}
    name = (await box.api.create(kinds.POD.path(namespace), new))["metadata"]["name"]
    binding = {"metadata": {"name": name}, "target": target}
    await box.api.create(kinds.POD.path(namespace, name, "binding"), binding)
    await box.api.patch(kinds.POD.path(namespace, name, "status"), {"status": pod["status"]})
    await box.api.delete(kinds.POD.path(namespace, pod["metadata"]["name"]), grace=0)
    pod["metadata"]["name"] = name


async def _warm_cycles(service, sample):
    """Before each, one pod in 300 is replaced and a node's label changes, which starts it."""
    box, took, spent = service.box, [], []
    for turn in range(_ROUNDS):
        for pod in sample[1 + turn :: _ROUNDS]:
            await _replace(box, pod)
        await asyncio.sleep(1)
        count, cpu = await service.metric("cycles_total"), cpu_seconds(service.process)
        before = await service.metric("cycle_duration_seconds_sum")
        node = kinds.NODE.path(name=sample[0]["spec"]["nodeName"])
        await box.api.patch(node, {"metadata": {"labels": {"turn": str(turn)}}})
        await asyncio.sleep(5)
        await _cycles(service, count + 1)
        took.append(await service.metric("cycle_duration_seconds_sum") - before)
        spent.append(cpu_seconds(service.process) - cpu)
    return statistics.median(took), statistics.median(spent)


async def _idle_cycles(service):
    """All the CPU that the process uses, for each cycle."""
    await _every(service, "1s")
    await _cycles(service, await service.metric("cycles_total") + 2)
    count, cpu = await service.metric("cycles_total"), cpu_seconds(service.process)
    await asyncio.sleep(10)
    return (cpu_seconds(service.process) - cpu) / (await service.metric("cycles_total") - count)


async def _webhook(service, pod):
    """While one plan follows another."""
    box, metadata = service.box, pod["metadata"]

    async def keep_changing():
        path = kinds.POD.path(metadata["namespace"], metadata["name"], "status")
        for phase in itertools.cycle(("Pending", "Running")):
            await box.api.patch(path, {"status": {"phase": phase}})
            await asyncio.sleep(0.1)

    await _every(service, "100ms")
    changing = asyncio.create_task(keep_changing())
    async with recording(box, kinds.LEASE.path("kube-system")) as lease:
        began, planned = time.monotonic(), await service.metric("cycle_duration_seconds_sum")
        p99, bare = await probe.p99s(service, pod, _REQUESTS_A_SECOND, _SECONDS)
        planned = await service.metric("cycle_duration_seconds_sum") - planned
    changing.cancel()
    await box.api.patch(
        kinds.POD.path(metadata["namespace"], metadata["name"], "status"), {"status": pod["status"]}
    )
    share = planned / (time.monotonic() - began)
    return {"webhook": p99, "bare": bare, "planning": share, "lease": longest_lease_gap(lease)}
