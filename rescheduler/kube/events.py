"""Records Kubernetes Events, which `kubectl describe` shows."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from rescheduler.cluster.kinds import EVENT
from rescheduler.errors import UserError
from rescheduler.kube.client import USER_AGENT, Api

log = logging.getLogger(__name__)

MAX_MESSAGE = 1024


async def record(
    api: Api, about: Mapping[str, str], reason: str, message: str, *, warning: bool = False
) -> None:
    """Creates an Event about an object. A failure is logged, not raised.

    `about` holds the object's apiVersion, kind, namespace, name and uid.
    """
    # The server wants Events about cluster-wide objects in `default`.
    namespace = about.get("namespace") or "default"
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": namespace, "generateName": f"{about.get('name', USER_AGENT)}-"},
        "involvedObject": dict(about),
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": {"component": USER_AGENT},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(EVENT.path(namespace), event)
    except UserError as error:
        log.warning("Cannot record the Event %s on %s: %s", reason, about.get("name"), error)
