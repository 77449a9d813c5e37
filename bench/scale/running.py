"""The real service, in `observe` mode so that every cycle has the same work to do."""

import asyncio
import contextlib
import itertools
import os
import statistics
import time
from copy import deepcopy
from pathlib import Path

import aiohttp
import msgspec

from bench.measured import mebibytes
from bench.scale.fill import PATIENCE, alive, served
from rescheduler.cluster import kinds
from rescheduler.cluster.wire import seconds
from rescheduler.sandbox import until
from rescheduler.sandbox.service import Service, configure

_ROUNDS = 5
_REQUESTS_A_SECOND, _REQUESTS = 100, 2000


def _cpu(service):
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def _every(service, interval):
    changes = service.log.count("The config has changed")
    await configure(service.box, {"mode": "observe", "interval": interval})
    await until(lambda: service.log.count("The config has changed") > changes, PATIENCE)
    await _cycles(service, await service.metric("cycles_total") + 1)


async def _cycles(service, count):
    async with asyncio.timeout(PATIENCE):
        while await service.metric("cycles_total") < count:
            await asyncio.sleep(0.25)


async def measure(box, traffic, sample, pods):
    """The figures, and the pod events that were recorded meanwhile."""
    await configure(box, {"mode": "observe", "interval": "1h"})
    service, found = Service(box, "--traffic", traffic), {}
    began = time.monotonic()
    await service.start()
    try:
        async with alive(box):
            await _cycles(service, 1)
        found["cold"], found["cold_cpu"] = time.monotonic() - began, _cpu(service)
        found["scored"] = await service.metric("scored_pods")
        async with _recording(box, kinds.POD.path()) as events:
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
    except Exception as error:
        error.add_note(f"Measured until then: {found}\n{service.log[-2000:]}")
        raise
    finally:
        await service.stop()
    return found, b"".join(events)


@contextlib.asynccontextmanager
async def _recording(box, path):
    version, chunks = (await box.api.get(path, limit=1))["metadata"]["resourceVersion"], []

    async def record():
        async with box.api.urgent(PATIENCE).stream(
            path, watch="true", resourceVersion=version
        ) as stream:
            async for chunk in stream:
                chunks.append(chunk)

    task = asyncio.create_task(record())
    try:
        yield chunks
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _replace(box, pod):
    """As a controller, the scheduler and a kubelet would."""
    new, namespace = deepcopy(pod), pod["metadata"]["namespace"]
    for assigned in ("name", "uid", "creationTimestamp", "managedFields"):
        del new["metadata"][assigned]
    target = {"name": new["spec"].pop("nodeName")}
    name = (await box.api.create(kinds.POD.path(namespace), new))["metadata"]["name"]
    binding = {"metadata": {"name": name}, "target": target}
    await box.api.create(kinds.POD.path(namespace, name, "binding"), binding)
    await box.api.patch(kinds.POD.path(namespace, name, "status"), {"status": pod["status"]})
    await box.api.delete(kinds.POD.path(namespace, pod["metadata"]["name"]), grace=0)


async def _warm_cycles(service, sample):
    """Before each, one pod in 300 is replaced and a node's label changes, which starts it."""
    box, took, spent = service.box, [], []
    for turn in range(_ROUNDS):
        for pod in sample[1 + turn :: _ROUNDS]:
            await _replace(box, pod)
        await asyncio.sleep(1)
        count, cpu = await service.metric("cycles_total"), _cpu(service)
        before = await service.metric("cycle_duration_seconds_sum")
        node = kinds.NODE.path(name=sample[0]["spec"]["nodeName"])
        await box.api.patch(node, {"metadata": {"labels": {"turn": str(turn)}}})
        await asyncio.sleep(5)
        await _cycles(service, count + 1)
        took.append(await service.metric("cycle_duration_seconds_sum") - before)
        spent.append(_cpu(service) - cpu)
    return statistics.median(took), statistics.median(spent)


async def _idle_cycles(service):
    """All the CPU that the process uses, for each cycle."""
    await _every(service, "1s")
    await _cycles(service, await service.metric("cycles_total") + 2)
    count, cpu = await service.metric("cycles_total"), _cpu(service)
    await asyncio.sleep(10)
    return (_cpu(service) - cpu) / (await service.metric("cycles_total") - count)


async def _webhook(service, pod):
    """Requests go out on time, answered or not, while one plan follows another."""
    box, metadata = service.box, pod["metadata"]
    request = {"uid": "u", "resource": {"resource": "pods"}, "operation": "CREATE"}
    unbound = pod | {"spec": pod["spec"] | {"nodeName": ""}}
    body = msgspec.json.encode(
        {"request": request | {"namespace": metadata["namespace"], "object": unbound}}
    )
    url, waits = f"https://127.0.0.1:{service.webhook_port}/", []

    async def keep_changing():
        path = kinds.POD.path(metadata["namespace"], metadata["name"], "status")
        for phase in itertools.cycle(("Pending", "Running")):
            await box.api.patch(path, {"status": {"phase": phase}})
            await asyncio.sleep(0.1)

    async def ask(session):
        began = time.perf_counter()
        async with session.post(url, data=body, ssl=False) as response:
            assert msgspec.json.decode(await response.read())["response"]["allowed"]
        waits.append(time.perf_counter() - began)

    await _every(service, "100ms")
    changing = asyncio.create_task(keep_changing())
    async with (
        aiohttp.ClientSession() as session,
        _recording(box, kinds.LEASE.path("kube-system")) as lease,
    ):
        # The API server keeps its connections open, so handshakes are not counted.
        await asyncio.gather(*(ask(session) for _ in range(10)))
        waits.clear()
        began, planned = time.monotonic(), await service.metric("cycle_duration_seconds_sum")
        async with asyncio.TaskGroup() as tasks:
            for i in range(_REQUESTS):
                await asyncio.sleep(began + i / _REQUESTS_A_SECOND - time.monotonic())
                tasks.create_task(ask(session))
        planned = await service.metric("cycle_duration_seconds_sum") - planned
    changing.cancel()
    leases = (msgspec.json.decode(line)["object"] for line in b"".join(lease).splitlines())
    renewed = [
        seconds(e["spec"]["renewTime"]) for e in leases if e["metadata"]["name"] == "rescheduler"
    ]
    return {
        "webhook": 1000 * statistics.quantiles(waits, n=100)[-1],
        "planning": planned * _REQUESTS_A_SECOND / _REQUESTS,
        "lease": max(later - earlier for earlier, later in itertools.pairwise(renewed)),
    }
