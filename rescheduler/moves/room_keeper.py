"""Keeps the room that is made for a Pending pod, by nominating the pod for that node.

The scheduler gives a nominated pod's room to no pod of the same or a lower priority. It drops the
nomination whenever it tries the pod in vain, so that is written again until the pod is bound.
"""

import asyncio
import logging
from collections.abc import Mapping

from rescheduler.cluster import kinds
from rescheduler.cluster.records.pods import Pod
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies

log = logging.getLogger(__name__)

_PAUSE = 0.05


class RoomKeeper:
    """Holds the nominations of the latest plan."""

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        self._nodes: dict[str, str] = {}
        self._woken = asyncio.Event()

    def keep(self, nodes: Mapping[str, str]) -> None:
        """Sets the node on which room is being made for each pod, by "namespace/name"."""
        self._nodes = dict(nodes)
        self._woken.set()

    def _on_change(self, _: object, new: object) -> None:
        if self._nodes and isinstance(new, Pod) and new.key in self._nodes:
            self._woken.set()

    async def run(self) -> None:
        """Writes each nomination that is missing, until it is cancelled."""
        store = self._deps.informers.store
        store.listeners.append(self._on_change)
        try:
            while True:
                await self._woken.wait()
                self._woken.clear()
                for key, node in list(self._nodes.items()):
                    pod = store.view().pods.get(key)
                    # Any other nomination is the scheduler's, which has preempted for the pod.
                    if pod and pod.unschedulable and pod.alive and not pod.nominated:
                        await self._nominate(pod, node)
                await asyncio.sleep(_PAUSE)
        finally:
            store.listeners.remove(self._on_change)

    async def _nominate(self, pod: Pod, node: str) -> None:
        patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node}}
        try:
            await self._deps.api.patch(kinds.POD.path(pod.namespace, pod.name, "status"), patch)
        except UserError as error:
            self._nodes.pop(pod.key, None)
            log.info("Cannot keep the room on %s for %s: %s", node, pod.key, error)
