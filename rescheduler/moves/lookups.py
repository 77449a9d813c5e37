"""Reads objects straight from the API server.

A watch may lag, so it will not do before a step that cannot be undone.
"""

from collections.abc import Callable

import msgspec

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json, Owner, is_name
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.owners import owner_kind
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.nodes import Node, WireNode
from rescheduler.cluster.records.pods import Pod, WirePod, bare_pod
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages


def _decode(item: msgspec.Raw | bytes) -> Pod:
    try:
        return msgspec.json.decode(item, type=WirePod, strict=False).record()
    except ValueError:
        return bare_pod(item)


async def live_pod(api: Api, namespace: str, name: str, uid: str) -> Pod | None:
    """Fetches a pod, or None if it is gone or is another pod of that name."""
    if not is_name(name):
        return None
    try:
        pod = _decode(await api.get_raw(kinds.POD.path(namespace, name)))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return pod if pod.uid == uid else None


async def live_pods(
    api: Api, namespace: str = "", label: str = "", wanted: Callable[[Pod], object] = bool
) -> list[Pod]:
    """Lists the pods that match a label selector, are alive and are `wanted`."""
    pages = list_pages(api, kinds.POD, namespace=namespace, label_selector=label)
    pods = (_decode(item) async for page in pages for item in page)
    return [pod async for pod in pods if pod.alive and wanted(pod)]


async def live_move(api: Api, namespace: str, name: str) -> Move | None:
    """Fetches a Move, or None if it is gone or cannot be understood."""
    found = await api.find(kinds.MOVE.path(namespace, name)) if is_name(name) else None
    try:
        return msgspec.convert(found, Move, strict=False).record() if found else None
    except ValueError:
        return None


async def all_nodes(api: Api) -> dict[str, Node]:
    """Lists the nodes, by name."""
    items = [item async for page in list_pages(api, kinds.NODE) for item in map(bytes, page)]
    nodes = (msgspec.json.decode(item, type=WireNode).record() for item in items)
    return {node.name: node for node in nodes}


async def live_nodes(api: Api, names: set[str]) -> dict[str, Node]:
    """Fetches those of the named nodes that exist."""
    found = {name: await _listed(api, kinds.NODE, "", name) for name in names}
    return {name: msgspec.convert(each, WireNode).record() for name, each in found.items() if each}


async def live_owner(api: Api, namespace: str, owner: Owner | None) -> Json | None:
    """Fetches the ReplicaSet or StatefulSet of an owner reference, or returns None."""
    known = owner_kind(owner.kind, owner.api_version) if owner else None
    if owner is None or known is None or not known.remakes_pods:
        return None
    found = await _listed(api, known.kind, namespace, owner.name)
    return found if found and found["metadata"]["uid"] == owner.uid else None


async def live_hash_label(api: Api, pod: Pod) -> str:
    """Returns the key of a detached pod's template hash label, by its ReplicaSet's template."""
    owner = await live_owner(api, pod.namespace, pod.detached_from)
    labels = owner["spec"]["template"]["metadata"].get("labels") if owner else None
    return well_known.hash_label(labels or {}) or well_known.TEMPLATE_HASH


async def _listed(api: Api, kind: Kind, namespace: str, name: str) -> Json | None:
    """Fetches one object of a kind on which we have `list`, but not `get`."""
    if not is_name(name):
        return None
    found = await api.get(kind.path(namespace), fieldSelector=f"metadata.name={name}")
    return next(iter(found.get("items") or ()), None)
