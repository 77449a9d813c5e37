"""Makes a generated cluster on the real API server."""

import asyncio
import time

import msgspec

from rescheduler.cluster import kinds
from rescheduler.cluster.records.pods import WirePod
from rescheduler.moves import edits
from rescheduler.sandbox import until
from tests.kit.differential.scheduler import path_of
from tests.kit.differential.specs import POD_LABELS
from tests.kit.storage import csi_node


async def stage(box, cluster):
    """The last object of each kind that the scheduler's barrier uses is created after the rest."""
    storage = cluster.disks
    drivers = [csi_node(name, storage.limits[name]) for name in reversed(cluster.names)]
    await box.add(cluster.classes, storage.volumes[:-1], cluster.nodes[1:])
    await box.add(storage.volumes[-1], cluster.nodes[0], storage.attachments[:-1], drivers[:-1])
    await _bind(box, storage.claims[:-1])
    await box.add(storage.attachments[-1], drivers[-1])
    await box.add([pod for pod, _, _ in cluster.bystanders], cluster.movers)
    await asyncio.gather(*(_befall(box.api, *each) for each in cluster.bystanders))
    # After the running pods, so that a replacement asks for more than the pod that it replaces.
    await box.add(cluster.limit_range)
    await box.add(cluster.newcomers)
    await _bind(box, storage.claims[-1:])
    # Copies live for a moment, and starting them would only cost time.
    box.kubelet.start_delay = 3600


async def _bind(box, claims):
    await box.add(claims)

    async def bound():
        listed = (await box.api.get(kinds.CLAIM.path()))["items"]
        waiting = [each["metadata"] for each in listed if each["status"]["phase"] != "Bound"]
        for each in waiting:
            # If the binder saw a claim before its volume, it would look again only after 15 s.
            nudge = {"metadata": {"annotations": {"nudged": str(time.monotonic())}}}
            await box.api.patch(kinds.CLAIM.path(each["namespace"], each["name"]), nudge)
        return not waiting

    await until(bound, 60, "the claims to be bound")


async def _befall(api, pod, fate, node):
    status = path_of(pod, "status")
    if fate == "terminating":
        await terminate(api, pod)
    elif fate == "finished":
        await api.patch(status, {"status": {"phase": "Succeeded"}})
    elif fate == "nominated":
        await api.patch(status, {"status": {"nominatedNodeName": node}})
    elif fate == "relabelled":
        tier = next(
            each for each in POD_LABELS["tier"] if each != pod["metadata"]["labels"]["tier"]
        )
        await api.patch(path_of(pod), {"metadata": {"labels": {"tier": tier}}})
    elif fate == "with a deleted claim":
        name = pod["spec"]["volumes"][-1]["name"]
        await api.delete(kinds.CLAIM.path(pod["metadata"]["namespace"], name))
    elif fate.startswith("resizing"):
        await api.patch(status, _resizing(infeasible=fate != "resizing"))


def _resizing(infeasible):
    """CPU is the larger in one field and memory in the other, so that both must be read."""
    cpu, memory = ("100m", "128Mi") if infeasible else ("1", "2Gi")
    added = {
        "containerStatuses/0/resources": {"requests": {"cpu": cpu, "memory": "64Mi"}},
        "containerStatuses/0/allocatedResources": {"cpu": "50m", "memory": memory},
        "conditions/-": {
            "type": "PodResizePending",
            "status": "True",
            "reason": "Infeasible" if infeasible else "Deferred",
        },
    }
    return [{"op": "add", "path": f"/status/{at}", "value": value} for at, value in added.items()]


async def terminate(api, pod):
    """The finalizer stands for a long grace period."""
    await api.patch(path_of(pod), {"metadata": {"finalizers": ["example.com/slow"]}})
    await api.delete(path_of(pod))


async def detach(api, pod):
    """As a surge does: the pod runs on, and its ReplicaSet replaces it."""
    assert await edits.detach(api, msgspec.convert(pod, WirePod).record(), "staged")


async def remove(api, pod):
    await api.patch(path_of(pod), {"metadata": {"finalizers": None}})
    await api.delete(path_of(pod), grace=0)
