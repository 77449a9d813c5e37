"""The first step of uninstalling: the replicas end while they still have their rights."""

import asyncio
import contextlib

from rescheduler.cluster import kinds
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.installed import NAME, NAMESPACE

_DEPLOYMENT = kinds.DEPLOYMENT.path(NAMESPACE, NAME)
# Beyond terminationGracePeriodSeconds. A pod on a node that is down would never end.
_TIMEOUT = 60.0


async def stop_service(api: Api) -> None:
    """Deletes the Deployment, and waits until its pods are gone."""
    try:
        await api.request("DELETE", _DEPLOYMENT, {"propagationPolicy": "Foreground"})
    except ApiError as error:
        if error.status != 404:
            raise
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_TIMEOUT):
            while await api.find(_DEPLOYMENT):
                await asyncio.sleep(0.5)
