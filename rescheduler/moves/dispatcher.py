"""Starts the Moves that are approved and still valid, and runs a reconciler for each."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from rescheduler.cluster.moves import Move, timestamp
from rescheduler.cluster.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.pod_index import short_uid
from rescheduler.moves.reconciler import MoveReconciler
from rescheduler.moves.writer import path_of
from rescheduler.planner import HOUR, RETRY_LATER, validate
from rescheduler.runtime.threads import in_background

log = logging.getLogger(__name__)

_TICK = 0.05
_REVALIDATE_INTERVAL = 5.0
_CLEANUP_INTERVAL = 30.0
_SHUTDOWN_TIMEOUT = 8.0


class Dispatcher:
    """The leader's loop over Moves: it validates, starts, resumes, expires and deletes them.

    There is one for each term as leader. `snapshot` gives the cluster with the latest measurements.
    """

    def __init__(self, deps: Dependencies, snapshot: Callable[[], Snapshot]) -> None:
        self._deps, self._snapshot = deps, snapshot
        self._reconcilers: dict[str, MoveReconciler] = {}
        self._started: set[str] = set()
        self.stopping = False
        self._changed = True
        # Held while a cycle's Moves are created, so that they are validated together.
        self.start_lock = asyncio.Lock()

    async def run(self) -> None:
        """Handles Moves until it is cancelled, pausing while a watch is out of sync."""
        store = self._deps.informers.store
        store.listeners.append(self._on_change)
        checked = cleaned = 0.0
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await asyncio.sleep(_TICK)
                    now = time.monotonic()
                    if not self._deps.informers.synced:
                        continue
                    try:
                        interval = max(self._deps.policy().interval, 1.0)
                        cleanup_due = now - cleaned > min(interval, _CLEANUP_INTERVAL)
                        cleaned = now if cleanup_due else cleaned
                        if self._changed or cleanup_due or now - checked > _REVALIDATE_INTERVAL:
                            self._changed, checked = False, now
                            self._start_reconcilers(tasks)
                            await self._start_unless_locked(with_proposals=cleanup_due)
                        if cleanup_due:
                            await self._delete_finished()
                    except UserError as error:
                        log.warning("Cannot start or tidy Moves: %s", error)
        finally:
            store.listeners.remove(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        self._changed |= isinstance(old, Move) or isinstance(new, Move)

    async def shut_down(self) -> None:
        """Starts no more Moves, and waits a while for the surges to roll back.

        That reattaches every detached pod, in case no other leader follows.
        """
        self.stopping = True
        for reconciler in self._reconcilers.values():
            reconciler.stopping = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT):
                while any(m.running and m.spec.method == "surge" for m in self._moves()):
                    await asyncio.sleep(_TICK)

    def _moves(self) -> list[Move]:
        return list(self._deps.informers.store.view().moves.values())

    def _start_reconcilers(self, tasks: asyncio.TaskGroup) -> None:
        """Starts a reconciler for each running Move that has none."""
        for move in self._moves():
            if move.running and move.key not in self._reconcilers:
                reconciler = MoveReconciler(self._deps, move, resumed=move.key not in self._started)
                reconciler.stopping = self.stopping
                self._reconcilers[move.key] = reconciler
                tasks.create_task(self._run_reconciler(reconciler), name=f"move {move.key}")

    async def _run_reconciler(self, reconciler: MoveReconciler) -> None:
        try:
            await reconciler.run()
        finally:
            self._started.discard(reconciler.move.key)
            del self._reconcilers[reconciler.move.key]

    async def _start_unless_locked(self, with_proposals: bool) -> None:
        """Starts the waiting Moves, or leaves them for the next tick if the lock is taken.

        It never waits for the lock, since a Move that has just begun needs its reconciler.
        """
        if self.start_lock.locked():
            self._changed = True
        elif not self.stopping:
            async with self.start_lock:
                await self._start_waiting(with_proposals)

    async def _start_waiting(self, with_proposals: bool) -> None:
        """Validates the waiting Moves, and begins, delays, cancels or expires each."""
        deps, moves = self._deps, self._moves()
        policy, now = deps.policy(), time.time()
        # The webhook knows a replacement by its owner, so one Move at a time may await one.
        awaited = {m.spec.owner.uid for m in moves if m.phase in ("Steering", "Replacing")}
        due = []
        for move in sorted(moves, key=lambda m: (not m.spec.approved, m.created, -m.spec.gain)):
            if move.waiting and now > move.created + policy.moves.proposal_lifetime:
                await deps.writer.finish(move, "Expired", "it was not started in time")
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
                await deps.writer.finish(move, "Cancelled", refusal.reason)
            elif not move.spec.approved or self.stopping:
                continue
            elif refusal is None:
                await self._begin(move)
            elif move.status.message != refusal.reason:
                await deps.writer.update_status(move, phase="Pending", message=refusal.reason)

    async def _begin(self, move: Move) -> None:
        """Puts a Move in the phase Steering, noting its workload's size, revision and pods."""
        deps = self._deps
        if workload := deps.informers.store.view().workload(move):
            self._started.add(move.key)
            await deps.writer.update_status(
                move,
                phase="Steering",
                message="",
                started_at=timestamp(time.time()),
                replicas=workload.replicas,
                revision=workload.revision,
                siblings=tuple(short_uid(p.uid) for p in deps.pod_index.siblings(move)),
            )

    async def _delete_finished(self) -> None:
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
