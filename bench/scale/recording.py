"""Records a watch's events as they come, to be read once the measuring is over."""

import asyncio
import contextlib
import itertools

import msgspec

from rescheduler.cluster.wire import seconds

_HOUR = 3600


@contextlib.asynccontextmanager
async def recording(box, path):
    version, chunks = (await box.api.get(path, limit=1))["metadata"]["resourceVersion"], []

    async def record():
        params = {"watch": "true", "resourceVersion": version, "timeoutSeconds": _HOUR}
        async with box.api.urgent(_HOUR).stream(path, **params) as stream:
            async for chunk in stream:
                chunks.append(chunk)

    task = asyncio.create_task(record())
    try:
        yield chunks
        if task.done():
            raise RuntimeError(f"The watch of {path} ended early.") from task.exception()
    finally:
        task.cancel()
        await asyncio.wait([task])


def objects_in(chunks):
    return (msgspec.json.decode(line)["object"] for line in b"".join(chunks).split(b"\n")[:-1])


def longest_lease_gap(chunks):
    ours = (each for each in objects_in(chunks) if each["metadata"]["name"] == "rescheduler")
    renewed = [
        seconds(each["spec"]["renewTime"]) for each in ours if each["spec"].get("holderIdentity")
    ]
    return max(later - earlier for earlier, later in itertools.pairwise(renewed))
