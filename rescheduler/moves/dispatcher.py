"""Starts Moves that are approved and still right, and keeps a mover on each that runs."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from rescheduler.cluster.moves import Move, timestamp
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.pod_index import short
from rescheduler.moves.reconciler import MoveReconciler
from rescheduler.moves.writer import path_of
from rescheduler.planner import HOUR, RETRY_LATER, validate
from rescheduler.runtime.threads import in_background

log = logging.getLogger(__name__)

_TICK = 0.05
_RECHECK_APPROVED = 5.0
_TIDY = 30.0
_WIND_DOWN = 8.0


class Dispatcher:
    """One for each term as leader. `snapshot` gives the cluster with the latest measurements."""

    def __init__(self, deps: Dependencies, snapshot: Callable[[], Snapshot]) -> None:
        self._deps, self._snapshot = deps, snapshot
        self._reconcilers: dict[str, MoveReconciler] = {}
        self._started: set[str] = set()
        self.stopping = False
        self._changed = True
        # Held while a cycle's Moves are written, so that they are checked together.
        self.turn = asyncio.Lock()

    async def run(self) -> None:
        store = self._deps.informers.store
        store.listeners.append(self._note)
        checked = tidied = 0.0
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await asyncio.sleep(_TICK)
                    now = time.monotonic()
                    if not self._deps.informers.synced:
                        continue
                    try:
                        interval = max(self._deps.policy().interval, 1.0)
                        tidying = now - tidied > min(interval, _TIDY)
                        tidied = now if tidying else tidied
                        if self._changed or tidying or now - checked > _RECHECK_APPROVED:
                            self._changed, checked = False, now
                            self._staff(tasks)
                            await self._start_in_turn(with_proposals=tidying)
                        if tidying:
                            await self._tidy()
                    except UserError as error:
                        log.warning("Cannot start or tidy Moves: %s", error)
        finally:
            store.listeners.remove(self._note)

    def _note(self, old: object, new: object) -> None:
        self._changed |= isinstance(old, Move) or isinstance(new, Move)

    async def wind_down(self) -> None:
        """Hands back every detached pod, in case no other leader follows."""
        self.stopping = True
        for reconciler in self._reconcilers.values():
            reconciler.stopping = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN):
                while any(m.running and m.spec.method == "surge" for m in self._moves()):
                    await asyncio.sleep(_TICK)

    def _moves(self) -> list[Move]:
        return list(self._deps.informers.store.view().moves.values())

    def _staff(self, tasks: asyncio.TaskGroup) -> None:
        for move in self._moves():
            if move.running and move.key not in self._reconcilers:
                reconciler = MoveReconciler(self._deps, move, resumed=move.key not in self._started)
                reconciler.stopping = self.stopping
                self._reconcilers[move.key] = reconciler
                tasks.create_task(self._see_through(reconciler), name=f"move {move.key}")

    async def _see_through(self, reconciler: MoveReconciler) -> None:
        try:
            await reconciler.run()
        finally:
            self._started.discard(reconciler.move.key)
            del self._reconcilers[reconciler.move.key]

    async def _start_in_turn(self, with_proposals: bool) -> None:
        """It never waits for the turn, since a Move that has just begun needs its mover."""
        if self.turn.locked():
            self._changed = True
        elif not self.stopping:
            async with self.turn:
                await self._start(with_proposals)

    async def _start(self, with_proposals: bool) -> None:
        deps, moves = self._deps, self._moves()
        policy, now = deps.policy(), time.time()
        # The webhook knows a replacement by its owner, so one Move at a time may await one.
        awaited = {m.spec.owner.uid for m in moves if m.phase in ("Steering", "Replacing")}
        due = []
        for move in sorted(moves, key=lambda m: (not m.spec.approved, m.created, -m.spec.gain)):
            if move.waiting and now > move.created + policy.moves.proposal_lifetime:
                await deps.writer.close(move, "Expired", "it was not started in time")
            elif move.waiting and move.spec.owner.uid not in awaited:
                due += [move] if move.spec.approved or with_proposals else []
                awaited |= {move.spec.owner.uid} if move.spec.approved else set()
        if not due:
            return
        try:
            refusals = await in_background(validate, self._snapshot(), policy, now, due, deps.cache)
        except Exception:  # A bug in planning must not strand the moves under way.
            log.exception("Cannot check the waiting Moves, so none starts")
            return
        for move, refusal in zip(due, refusals, strict=True):
            if refusal and refusal.code not in RETRY_LATER:
                await deps.writer.close(move, "Cancelled", refusal.reason)
            elif not move.spec.approved or self.stopping:
                continue
            elif refusal is None:
                await self._begin(move)
            elif move.status.message != refusal.reason:
                await deps.writer.write(move, phase="Pending", message=refusal.reason)

    async def _begin(self, move: Move) -> None:
        deps = self._deps
        if workload := deps.informers.store.view().workload(move):
            self._started.add(move.key)
            await deps.writer.write(
                move,
                phase="Steering",
                message="",
                started_at=timestamp(time.time()),
                replicas=workload.replicas,
                revision=workload.revision,
                siblings=tuple(short(p.uid) for p in deps.pod_index.siblings(move)),
            )

    async def _tidy(self) -> None:
        """Deletes finished Moves, but none that a budget still counts on."""
        policy, now = self._deps.policy(), time.time()
        budgets = policy.budgets
        for move in self._moves():
            kept: float = policy.moves.retention
            if move.status.disrupted:
                kept = max(kept, HOUR, budgets.cooldown, budgets.breaker.pause)
            if move.status.misses:
                kept = max(kept, 2 * budgets.backoff.longest)
            if not move.open and now > move.finished + kept:
                await self._deps.api.delete(path_of(move), uid=move.metadata.uid)
