"""Records a watch's events as they come, to be read once the measuring is over."""

import asyncio
import contextlib
import itertools

import msgspec

from rescheduler.cluster.decoding.wire import seconds

_HOUR = 3600


@contextlib.asynccontextmanager
async def recording(box, path):
    version, chunks = (await box.api.get(path, limit=1))["metadata"]["resourceVersion"], []
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(_record(box.api.urgent(_HOUR), path, version, chunks))
        yield chunks
        task.cancel()


async def _record(api, path, version, chunks):
    """A busy server ends watches, so each goes on from the last whole event of the one before."""
    while True:
        params = {"watch": "true", "resourceVersion": version, "timeoutSeconds": _HOUR}
        async with api.stream(path, **params) as stream:
            async for chunk in stream:
                chunks.append(chunk)
        lines = b"".join(chunks).split(b"\n")[:-1]
        chunks[:] = (line + b"\n" for line in lines)
        if lines:
            last = msgspec.json.decode(lines[-1])
            if last["type"] == "ERROR":
                raise RuntimeError(f"The watch of {path} failed: {last['object']['message']}")
            version = last["object"]["metadata"]["resourceVersion"]
        print(f"  The server ended the watch of {path}.", flush=True)


def objects_in(chunks):
    return (msgspec.json.decode(line)["object"] for line in b"".join(chunks).split(b"\n")[:-1])


def longest_lease_gap(chunks):
    ours = (each for each in objects_in(chunks) if each["metadata"]["name"] == "rescheduler")
    renewed = [
        seconds(each["spec"]["renewTime"]) for each in ours if each["spec"].get("holderIdentity")
    ]
    return max(later - earlier for earlier, later in itertools.pairwise(renewed))
