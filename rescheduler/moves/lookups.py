"""Reads pods and Moves straight from the API server.

A watch may lag, so it will not do before a step that cannot be undone.
"""

import msgspec

from rescheduler.cluster import kinds
from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod, WirePod
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages


def _decode(item: msgspec.Raw | bytes) -> Pod:
    return msgspec.json.decode(item, type=WirePod, strict=False).record()


async def live_pod(api: Api, namespace: str, name: str, uid: str) -> Pod | None:
    """Fetches a pod, or None if it is gone, on its way out, or another pod of that name."""
    try:
        pod = _decode(await api.get_raw(kinds.POD.path(namespace, name)))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return pod if pod.uid == uid and pod.alive else None


async def live_pods(api: Api, namespace: str = "", label: str = "", field: str = "") -> list[Pod]:
    """Lists the pods that match a label and a field selector and are alive."""
    pages = list_pages(
        api, kinds.POD, namespace=namespace, label_selector=label, field_selector=field
    )
    pods = [_decode(item) async for page in pages for item in page]
    return [pod for pod in pods if pod.alive]


async def any_serving(api: Api, pods: list[Pod]) -> bool:
    """Whether the API server confirms that one of these pods is still serving."""
    for pod in pods:
        now = await live_pod(api, pod.namespace, pod.name, pod.uid) if pod.serving else None
        if now and now.serving:
            return True
    return False


async def live_move(api: Api, namespace: str, name: str) -> Move | None:
    """Fetches a Move, or None if it is gone."""
    found = await api.find(kinds.MOVE.path(namespace, name))
    return msgspec.convert(found, Move) if found else None
