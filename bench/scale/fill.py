"""Puts a generated cluster into a halted sandbox, and writes it as kubectl would print it."""

import asyncio
import base64
import contextlib
import itertools
import time

import aiohttp
import msgspec

from rescheduler.cluster import kinds
from rescheduler.errors import UserError
from rescheduler.sandbox import until
from rescheduler.sandbox.discovery import Discovery

# These are written to etcd, status and all. The API would need several calls for each.
_FOLDERS = {
    "Pod": "pods",
    "Node": "minions",
    "Deployment": "deployments",
    "ReplicaSet": "replicasets",
    "DaemonSet": "daemonsets",
    "PodDisruptionBudget": "poddisruptionbudgets",
}
_IN_A_TRANSACTION = 100
_SAMPLED = 60
PATIENCE = 900


async def fill(box, cluster, dump, note):
    """Calls `note` with each object. Returns one in sixty of the Deployments' pods."""
    etcd, discovery = await box.halt(), Discovery(box.api)
    sample, puts, pods = [], [], itertools.count()
    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def flush():
            body = msgspec.json.encode({"success": puts})
            async with session.post(f"{etcd}/v3/kv/txn", data=body) as response:
                await response.read()
            puts.clear()

        for made in _printed(cluster.objects(), dump):
            metadata = made["metadata"]
            note(made)
            if folder := _FOLDERS.get(made["kind"]):
                key = "/".join(filter(None, (folder, metadata.get("namespace"), metadata["name"])))
                put = {"key": f"/registry/{key}".encode(), "value": msgspec.json.encode(made)}
                puts.append(
                    {"requestPut": {k: base64.b64encode(v).decode() for k, v in put.items()}}
                )
            else:
                kind = await discovery.kind_of(made)
                await box.api.create(kind.path(metadata.get("namespace", "")), made)
            if made["kind"] == "Pod" and next(pods) % _SAMPLED == 0 and "generateName" in metadata:
                sample.append(made)
            if len(puts) == _IN_A_TRANSACTION:
                await flush()
        await flush()
    await served(box, next(pods))
    return sample


async def served(box, pods):
    """Waits until the API server lists them all, and from its cache."""

    async def listed():
        with contextlib.suppress(UserError):
            await box.api.get(kinds.POD.path("kube-public"), resourceVersion="0")
            first = await box.api.get(kinds.POD.path(), limit=1)
            return 1 + first["metadata"].get("remainingItemCount", 0) >= pods
        return False

    await until(listed, PATIENCE, f"the API server to list {pods} pods")


@contextlib.asynccontextmanager
async def alive(box):
    """Keeps touching one object of each large kind, as something does in any real cluster.

    The sandbox's etcd is too old to tell the API server that a quiet cache is current, so pages
    would otherwise be read from etcd. The descheduler takes whatever is in the cache.
    """
    paths = []
    for kind in (kinds.POD, kinds.NODE, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.SERVICE):
        metadata = (await box.api.get(kind.path(), limit=1))["items"][0]["metadata"]
        paths.append(kind.path(metadata.get("namespace", ""), metadata["name"]))

    async def touch():
        for path in itertools.cycle(paths):
            await box.api.patch(path, {"metadata": {"annotations": {"seen": str(time.time())}}})
            await asyncio.sleep(0.1)

    async with asyncio.TaskGroup() as tasks:
        touching = tasks.create_task(touch())
        yield
        touching.cancel()


def _printed(objects, path):
    with path.open("wb") as file:
        file.write(b'{\n    "apiVersion": "v1",\n    "items": [')
        for count, made in enumerate(objects):
            metadata = {k: v for k, v in made["metadata"].items() if k != "managedFields"}
            text = msgspec.json.format(msgspec.json.encode(made | {"metadata": metadata}), indent=4)
            file.write(((b",\n" if count else b"\n") + text).replace(b"\n", b"\n        "))
            yield made
        file.write(b'\n    ],\n    "kind": "List",\n    "metadata": {}\n}\n')
