"""Writes Moves to the API server: the resource, its status and its Events."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.decoding.wire import Json, at_or_after
from rescheduler.cluster.owners import owner_kind
from rescheduler.cluster.records.moves import (
    MISSES,
    Move,
    MoveSpec,
    MoveStatus,
    MoveTraffic,
    Steering,
    timestamp,
)
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.events import record
from rescheduler.kube.informers import InformerCache
from rescheduler.planner import History, PlannedMove
from rescheduler.runtime.clock import Clock

log = logging.getLogger(__name__)

# A Move's name is also a label's value, so with its random suffix it has at most 63 characters.
_LONGEST_PREFIX = 50
# Far past the longest backoff. An earlier Move may claim any count.
_MOST_MISSES = 1000


def path_of(move: Move, subresource: str = "") -> str:
    """Returns the URL path of a Move or of one of its subresources."""
    return kinds.MOVE.path(move.namespace, move.metadata.name, subresource)


def manifest(planned: PlannedMove, steering: Steering, group: str = "") -> Json:
    """Builds the Move for a planned move."""
    spec = MoveSpec(
        pod=planned.pod.partition("/")[2],
        pod_uid=planned.uid,
        owner=planned.owner,
        workload=planned.workload,
        origin=planned.origin,
        target=planned.target,
        method=planned.method,
        steering=steering,
        tenant=planned.tenant,
        gain=planned.gain,
        reason=planned.reason,
        approved=planned.mode == "auto",
        grouped=planned.grouped,
        tier=planned.tier,
        trigger=planned.trigger,
        room_for=planned.room_for,
    )
    prefix = planned.workload.partition("/")[2][:_LONGEST_PREFIX].rstrip(".-")
    labels = {well_known.GROUP: group} if group else {}
    return {
        "apiVersion": kinds.MOVE.api_version,
        "kind": kinds.MOVE.name,
        "metadata": {"generateName": f"{prefix}-", "labels": labels},
        "spec": spec,
    }


class MoveWriter:
    """Creates Moves and updates their status.

    It calls `finished` with each Move that ends, and whether it had ended as a success before. An
    update fails with a 409 if the Move has changed, so two leaders cannot both advance it.
    """

    def __init__(
        self,
        api: Api,
        informers: InformerCache,
        clock: Clock,
        finished: Callable[[Move, bool], None],
    ) -> None:
        self._clock = clock
        self._api, self._informers, self._finished = api, informers, finished

    async def create(self, planned: PlannedMove, steering: Steering, group: str = "") -> Move:
        """Creates the Move for a planned move: approved in the mode auto, and else a proposal.

        `group` is the label that it shares with the Moves that must start with it.
        """
        namespace, body = planned.pod.partition("/")[0], manifest(planned, steering, group)
        move = msgspec.convert(await self._api.create(kinds.MOVE.path(namespace), body), Move)
        try:
            move = await self.update_status(move, phase=move.phase, traffic=self._forecast(planned))
        except UserError as error:
            # The Move stands without it. Often the dispatcher has begun it already.
            log.info("Cannot write the first status of Move %s: %s", move.key, error)
        if not move.spec.approved:
            await self.record_event(move, "Proposed", f"Awaits approval: it {planned.reason}")
        return move

    def _forecast(self, planned: PlannedMove) -> MoveTraffic | None:
        """Returns what a move should do to traffic, if it is for traffic or changes the bill."""
        if planned.gains.get("traffic", 0) <= 0 and not planned.cross_zone_bytes_saved:
            return None
        origin = self._informers.store.view().nodes.get(planned.origin)
        return MoveTraffic(
            planned.cross_node_bytes,
            planned.cross_node_bytes_saved,
            predicted_zone_gain=planned.cross_zone_bytes_saved,
            origin_zone=origin.topology(well_known.ZONE) if origin else "",
        )

    async def update_status(self, move: Move, **changes: Any) -> Move:
        """Changes fields of a Move's status, and waits briefly for the store to show them."""
        status: MoveStatus = replace(move.status, **changes)
        whole = dict.fromkeys(MoveStatus.__struct_encode_fields__) | msgspec.to_builtins(status)
        body = {"metadata": {"resourceVersion": move.metadata.resource_version}, "status": whole}
        written = msgspec.convert(await self._api.patch(path_of(move, "status"), body), Move)
        # Budgets are counted from the store, so it must show this before anything else is decided.
        version = written.metadata.resource_version

        def seen(view: Snapshot) -> bool:
            stored = view.moves.get(move.key)
            return stored is not None and at_or_after(stored.metadata.resource_version, version)

        await self._informers.catch_up(seen, timeout=2)
        return written

    async def finish(self, move: Move, outcome: str, message: str, **changes: Any) -> Move:
        """Ends a Move with an outcome, counts its workload's misses, and records an Event."""
        moves = self._informers.store.view().moves.values()
        near = (m for m in moves if m.metadata.namespace == move.metadata.namespace)
        own = (m for m in near if m.workload == move.workload and m.key != move.key)
        earlier = History(own).as_of(self._clock.time()).misses(move.workload)
        relapsed = not move.open
        move = await self.update_status(
            move,
            phase=outcome,
            message=message,
            finished_at=timestamp(self._clock.time()),
            misses=min(earlier + 1, _MOST_MISSES) if outcome in MISSES else 0,
            siblings=(),
            outcome="",
            **changes,
        )
        self._finished(move, relapsed)
        await self.record_event(move, outcome, message[:1].upper() + message[1:])
        return move

    async def record_event(self, move: Move, reason: str, message: str) -> None:
        """Logs a message and records it as an Event on the Move.

        The workload gets it too, once one of its pods has been detached or evicted.
        """
        spec, missed = move.spec, reason in MISSES
        text = f"Pod {spec.pod} from {spec.origin} to {spec.target}. {message}."
        facts = {"move": move.key, "phase": reason, "from": spec.origin, "to": spec.target}
        log.log(logging.WARNING if missed else logging.INFO, text, extra={"facts": facts})
        # On the workload too, where its owners look.
        await record(self._api, self._subject(move), f"Move{reason}", text, warning=missed)
        if workload := self._workload(move):
            await record(self._api, workload, f"Move{reason}", text, warning=missed)

    def _subject(self, move: Move) -> Json:
        return {
            "apiVersion": kinds.MOVE.api_version,
            "kind": kinds.MOVE.name,
            "namespace": move.namespace,
            "name": move.metadata.name,
            "uid": move.metadata.uid,
        }

    def _workload(self, move: Move) -> Json | None:
        found = self._informers.store.view().workload(move)
        if found is None or not move.status.disrupted or not (known := owner_kind(found.kind)):
            return None
        names = {"kind": found.kind, "namespace": found.namespace, "name": found.name}
        return {"apiVersion": known.kind.api_version, "uid": found.uid, **names}
