"""The cordons of our drains: set once a node is marked, and never set again against a person."""

import asyncio
import logging

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.nodes import Node
from rescheduler.errors import UserError
from rescheduler.kube.events import record
from rescheduler.moves.dependencies import Dependencies

log = logging.getLogger(__name__)

_TICK, _RETRY = 0.5, 30.0
_UNMARK = {"metadata": {"annotations": {well_known.DRAIN: None, well_known.CORDONED: None}}}


def cordon_patch(node: Node, drain: bool) -> Json | None:
    """Returns the patch that gives a node the cordon of a drain, or takes it away, or None.

    A cordon that was there before the drain is another's, and stays.
    """
    if node.cordoned if drain else not node.cordoned_for_drain:
        return None
    marks = {well_known.CORDONED: "true" if drain else None}
    return {"metadata": {"annotations": marks}, "spec": {"unschedulable": drain or None}}


class Cordons:
    """Keeps each node's cordon in line with its drain annotation. An uncordon ends the drain.

    Every replica follows the nodes, so that a new leader knows of an uncordon too.
    """

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps
        # The marked nodes that somebody has uncordoned. Our own cordon also leaves a mark.
        self._uncordoned: set[str] = set()
        deps.informers.store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        if not isinstance(old, Node):
            return
        if not isinstance(new, Node) or new.cordoned or not new.drain:
            self._uncordoned.discard(old.name)
        elif old.drain and old.cordoned:
            self._uncordoned.add(old.name)

    async def run(self) -> None:
        """Sets and lifts cordons, until it is cancelled."""
        deps, seen = self._deps, None
        while True:
            await asyncio.sleep(_TICK)
            nodes = deps.informers.store.tables[kinds.NODE].copy()
            if nodes is seen or not deps.informers.synced or deps.policy().mode == "observe":
                continue
            seen = nodes
            for name in [n.name for n in nodes.values() if n.drain or n.cordoned_for_drain]:
                try:
                    await self._reconcile(name)
                except UserError as error:
                    log.warning(
                        "Cannot cordon or uncordon %s, so do that yourself: %s", name, error
                    )
                    seen = None
            if seen is None:
                await asyncio.sleep(_RETRY)

    async def _reconcile(self, name: str) -> None:
        api, path = self._deps.api, kinds.NODE.path(name=name)
        if (node := self._deps.informers.store.view().nodes.get(name)) is None:
            return
        undone = name in self._uncordoned or (node.cordoned_for_drain and not node.cordoned)
        if node.drain and undone:
            uid = (await api.patch(path, _UNMARK))["metadata"]["uid"]
            message = f"The drain of {name} has ended, since somebody uncordoned the node."
            log.info(message)
            about = {"apiVersion": "v1", "kind": kinds.NODE.name, "name": name, "uid": uid}
            await record(api, about, "DrainEnded", message)
        elif patch := cordon_patch(node, node.drain):
            await api.patch(path, patch)
