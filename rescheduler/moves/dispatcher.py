"""Starts the Moves that are approved and still valid, and runs a reconciler for each."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Hashable

from msgspec.structs import replace

from rescheduler.cluster.records.moves import Move, timestamp
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.scope import effective_mode
from rescheduler.errors import UserError
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.methods import method_of
from rescheduler.moves.observation import short_uid
from rescheduler.moves.reconciler import MoveReconciler
from rescheduler.moves.relapses import Relapses
from rescheduler.moves.writer import path_of
from rescheduler.planner import RETRY_LATER, Refusal, kept_for, validate

log = logging.getLogger(__name__)

_TICK = 1.0
_BUSY_TICK = 0.05
_REVALIDATE_INTERVAL = 5.0
_CLEANUP_INTERVAL = 30.0
_SHUTDOWN_TIMEOUT = 8.0
# Moves looked at before the webhook and the lease get a turn.
_YIELD_EVERY = 100


def _turns(move: Move) -> set[Hashable]:
    return method_of(move).turns(move)


class Dispatcher:
    """The leader's loop over Moves: it validates, starts, resumes, expires and deletes them.

    There is one for each term as leader. `snapshot` gives the cluster with the latest measurements.
    """

    def __init__(self, deps: Dependencies, snapshot: Callable[[], Snapshot]) -> None:
        self._deps, self._snapshot = deps, snapshot
        self._reconcilers: dict[str, MoveReconciler] = {}
        # For the Moves that we have begun and that have no reconciler yet, the time of the check.
        self._checked_at: dict[str, float] = {}
        # Finished Moves are kept for hours, and far outnumber these.
        self._open: dict[str, Move] = {}
        self._relapses = Relapses()
        self.stopping = False
        self._changed = asyncio.Event()
        # Held while a cycle's Moves are created, so that they are validated together.
        self.start_lock = asyncio.Lock()

    async def run(self) -> None:
        """Handles Moves until it is cancelled, and starts none while a watch is out of sync."""
        informers = self._deps.informers
        informers.store.listeners.append(self._on_change)
        for move in informers.store.view().moves.values():
            self._on_change(None, move)
        checked = cleaned = watched = 0.0
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    now = self._deps.clock.monotonic()
                    interval = max(self._deps.policy().interval, _TICK)
                    if informers.essentials_synced:
                        self._start_reconcilers(tasks)
                    if informers.synced:
                        tidy = now - cleaned > min(interval, _CLEANUP_INTERVAL)
                        if self._changed.is_set() or tidy or now - checked > _REVALIDATE_INTERVAL:
                            self._changed.clear()
                            checked = now
                            await self._start_unless_locked(with_proposals=tidy)
                            self._start_reconcilers(tasks)
                        if now - watched >= _TICK:
                            watched = now
                            await self._fail_relapsed()
                        if tidy:
                            cleaned = now
                            await self._delete_finished()
                    await asyncio.sleep(_BUSY_TICK)
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_TICK):
                            await self._changed.wait()
        finally:
            informers.store.listeners.remove(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        record = new or old
        if isinstance(record, Move):
            self._changed.set()
            self._relapses.note(record)
            if record is new and record.open:
                self._open[record.key] = record
            else:
                self._open.pop(record.key, None)
        namespace = getattr(record, "namespace", "")
        for reconciler in self._reconcilers.values():
            if namespace in ("", reconciler.move.namespace):
                reconciler.wake()

    async def shut_down(self) -> None:
        """Starts no more Moves, and waits a while for the surges to roll back.

        That reattaches every detached pod, in case no other leader follows.
        """
        self.stopping = True
        for reconciler in self._reconcilers.values():
            reconciler.stopping = True
            reconciler.wake()

        def undone(view: Snapshot) -> bool:
            # From the store, since a replica that has only just come to lead has yet to `run`.
            running = (move for move in view.moves.values() if move.running)
            return not any(method_of(move).undoes_on_stop(move) for move in running)

        await self._deps.informers.catch_up(undone, _SHUTDOWN_TIMEOUT)
        # The watch can show a Move's end before its writer has had the answer, and reported it.
        while self._reconcilers.keys() - self._open.keys():
            await asyncio.sleep(0.01)

    def _start_reconcilers(self, tasks: asyncio.TaskGroup) -> None:
        """Starts a reconciler for each running Move that has none."""
        for move in self._open.values():
            if move.running and move.key not in self._reconcilers:
                reconciler = MoveReconciler(self._deps, move, self._checked_at.pop(move.key, None))
                reconciler.stopping = self.stopping
                self._reconcilers[move.key] = reconciler
                tasks.create_task(self._run_reconciler(reconciler), name=f"move {move.key}")

    async def _run_reconciler(self, reconciler: MoveReconciler) -> None:
        try:
            await reconciler.run()
        finally:
            del self._reconcilers[reconciler.move.key]

    async def _start_unless_locked(self, with_proposals: bool) -> None:
        """Starts the waiting Moves, or leaves them for the next tick if it would have to wait.

        A Move that has just begun needs its reconciler.
        """
        if self.start_lock.locked() or self._deps.planning.busy:
            self._changed.set()
        elif not self.stopping and any(move.waiting for move in self._open.values()):
            # The last cycle's answer may be a whole interval old.
            await self._deps.pauses.refresh(self._deps.policy())
            async with self._deps.planning.hold(), self.start_lock:
                await self._start_waiting(with_proposals)

    def _as_approved(self, move: Move) -> Move:
        """Returns a proposal of ours as approved, once its mode no longer asks for approval."""
        if move.spec.approved or move.status.phase != "Proposed":
            return move
        view, mode = self._deps.informers.store.view(), self._deps.policy().mode
        automatic = effective_mode(view, mode, move.namespace) == "auto"
        return replace(move, spec=replace(move.spec, approved=True)) if automatic else move

    async def _start_waiting(self, with_proposals: bool) -> None:
        """Validates the waiting Moves, and begins, delays, cancels or expires each."""
        deps, moves = self._deps, list(self._open.values())
        policy, now = deps.policy(), deps.clock.time()
        taken = {t for m in moves if m.phase in ("Steering", "Replacing") for t in _turns(m)}
        waiting = {move.key: self._as_approved(move) for move in moves if move.waiting}
        due = []
        for move in sorted(waiting.values(), key=self._rank):
            if now > move.created + policy.moves.proposal_lifetime:
                await _guarded(deps.writer.finish(move, "Expired", "it was not started in time"))
            elif taken.isdisjoint(_turns(move)) and (move.spec.approved or with_proposals):
                due.append(move)
        if not due:
            return
        snapshot, checked_at = self._snapshot(), deps.clock.monotonic()
        current = {
            key: waiting.get(key, m) if m.waiting else m for key, m in snapshot.moves.items()
        }
        try:
            refusals = await deps.planning.in_thread(
                validate, replace(snapshot, moves=current), policy, now, due, deps.cache, _turns
            )
        except Exception:  # A bug in planning must not strand the moves under way.
            log.exception("Cannot check the waiting Moves, so none starts")
            return
        for move, refusal in zip(due, refusals, strict=True):
            await _guarded(self._settle(move, refusal, checked_at))

    def _rank(self, move: Move) -> tuple[bool, float, float, float]:
        """Orders the waiting Moves. A drain's go first, from the workload with fewest replicas."""
        workload = self._deps.informers.store.view().workload(move) if move.urgent else None
        replicas = workload.replicas if workload else math.inf
        return not move.spec.approved, replicas, move.created, -move.spec.gain

    async def _settle(self, move: Move, refusal: Refusal | None, checked_at: float) -> None:
        """Cancels, begins or delays a waiting Move, by what its check has said."""
        # A status of ours would make a hand-written `grouped` pass for the planner's.
        claims_group = move.spec.grouped and not move.grouped
        if refusal and (refusal.code not in RETRY_LATER or claims_group):
            await self._deps.writer.finish(move, "Cancelled", refusal.reason)
        elif not move.spec.approved or self.stopping:
            return
        elif refusal is None:
            await self._begin(move, checked_at)
        elif refusal.reason and move.status.message != refusal.reason:
            stored = self._deps.informers.store.view().moves.get(move.key, move)
            phase = "Pending" if stored.spec.approved else "Proposed"
            await self._deps.writer.update_status(move, phase=phase, message=refusal.reason)

    async def _begin(self, move: Move, checked_at: float) -> None:
        """Puts a Move in the phase Steering, noting its workload's size, revision and pods."""
        deps = self._deps
        workload = deps.informers.store.view().workload(move)
        self._checked_at[move.key] = checked_at
        try:
            await deps.writer.update_status(
                move,
                phase="Steering",
                message="",
                started_at=timestamp(deps.clock.time()),
                replicas=workload.replicas if workload else 0,
                revision=workload.revision if workload else "",
                siblings=tuple(short_uid(p.uid) for p in deps.pod_index.siblings(move)),
            )
        except UserError:
            del self._checked_at[move.key]
            raise

    async def _fail_relapsed(self) -> None:
        deps = self._deps
        view, probation = deps.informers.store.view(), deps.policy().moves.probation
        for move, message in list(self._relapses.find(view, probation, deps.clock.time())):
            await _guarded(deps.writer.finish(move, "Failed", message, blame="node"))

    async def _delete_finished(self) -> None:
        """Deletes finished Moves, but none that a plan still counts on."""
        policy, now = self._deps.policy(), self._deps.clock.time()
        for count, move in enumerate(list(self._deps.informers.store.view().moves.values()), 1):
            if count % _YIELD_EVERY == 0:
                await asyncio.sleep(0)
            due = not move.open and now > move.as_of(now).finished + kept_for(move, policy)
            if due and not move.metadata.deletion_timestamp:
                await _guarded(self._deps.api.delete(path_of(move), uid=move.metadata.uid))


async def _guarded(write: Awaitable[object]) -> None:
    """Makes a write to one Move, whose failure must not hold up the others."""
    try:
        await write
    except UserError as error:
        log.warning("Cannot start, end or delete a Move: %s", error)
