"""The work of the replica that holds the Lease: planning cycles, moves and their records."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from rescheduler.cluster import kinds
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.kube import installed
from rescheduler.kube.lease import Lease
from rescheduler.kube.state_object import ReadOnlyState, StateObject
from rescheduler.moves.cordons import Cordons
from rescheduler.moves.deletion_costs import DeletionCosts
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.dispatcher import Dispatcher
from rescheduler.moves.new_pods import Gatekeeper
from rescheduler.moves.room_keeper import RoomKeeper
from rescheduler.service.bookkeeper import Bookkeeper
from rescheduler.service.cycle_timer import CycleTimer
from rescheduler.service.cycles import CycleRunner
from rescheduler.service.measurements import LONGEST_WAIT_FOR_READINGS, Measurements
from rescheduler.service.metrics import Metrics
from rescheduler.service.stored_plan import StoredPlan
from rescheduler.service.tenant_status import TenantStatus
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.placement_cache import PlacementCache

log = logging.getLogger(__name__)

_RETRY_DELAY = 10.0

# One planning cycle: it takes a snapshot, the config, and the time at which it began.
_Cycle = Callable[[Snapshot, Policy, float], Awaitable[object]]


async def retry_on_exception(work: Callable[[], Awaitable[None]]) -> None:
    """Runs planning work, and starts it again after any exception.

    An object that crashed the process on every start would strand the moves under way.
    """
    while True:
        try:
            return await work()
        except Exception:
            log.exception("Planning failed, and will be tried again")
            await asyncio.sleep(_RETRY_DELAY)


class Leader:
    """The tasks that a replica runs for each term in which it holds the Lease."""

    def __init__(
        self,
        deps: Dependencies,
        namespace: str,
        lease: Lease,
        measurements: Measurements,
        metrics: Metrics,
        placements: PlacementCache,
        hints: Hints,
    ) -> None:
        self._deps, self._namespace, self._lease = deps, namespace, lease
        self._measurements, self._metrics = measurements, metrics
        self._steering = placements.choose_at_gate, hints.may_prefer
        self._cordons = Cordons(deps)
        self.timer = CycleTimer()
        # None outside a term in which we move pods.
        self.dispatcher: Dispatcher | None = None
        self.stopping = False

    def stop(self) -> None:
        """Starts no further cycle or move, in this term or a later one."""
        self.stopping = True
        if self.dispatcher:
            self.dispatcher.stopping = True

    async def lead(self, read_only: bool) -> None:
        """Runs the tasks of one term. A read-only replica only plans."""
        state = ReadOnlyState if read_only else StateObject
        stored = StoredPlan(
            state(self._deps.api, kinds.CONFIG_MAP, self._namespace, installed.PLAN)
        )
        self._measurements.stored_plan = stored
        self._metrics.leading(True)
        try:
            await (self._observe if read_only else self._move)(stored)
        finally:
            self.dispatcher = self._measurements.stored_plan = None
            self._metrics.leading(False)

    async def _observe(self, stored: StoredPlan) -> None:
        cycles = CycleRunner(
            self._deps, self._metrics, stored, asyncio.Lock(), RoomKeeper(self._deps)
        )
        self._measurements.reset()
        await retry_on_exception(partial(self._plan, cycles.run_once))

    async def _move(self, stored: StoredPlan) -> None:
        """Runs the dispatcher, the steering of new pods, the records, and planning cycles."""
        deps, snapshot = self._deps, self._measurements.snapshot

        async def cycle(taken: Snapshot, policy: Policy, began: float) -> None:
            plan = await cycles.run_once(taken, policy, began)
            bookkeeper.note(plan)
            await tenants.publish(taken, plan)

        self.dispatcher = dispatcher = Dispatcher(deps, snapshot)
        dispatcher.stopping = self.stopping
        ledger = StateObject(deps.api, kinds.CONFIG_MAP, self._namespace, installed.HISTORY)
        keeper, bookkeeper = RoomKeeper(deps), Bookkeeper(deps, ledger, self._metrics)
        cycles = CycleRunner(deps, self._metrics, stored, dispatcher.start_lock, keeper)
        tenants = TenantStatus(deps.api)
        gatekeeper = Gatekeeper(deps, snapshot, *self._steering, bookkeeper.note_steered)
        costs = DeletionCosts(deps, snapshot, self._metrics.deletion_costs.inc)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(dispatcher.run(), name="dispatcher")
            for name, work in (
                ("new pods", gatekeeper.run),
                ("deletion costs", costs.run),
                ("cordons", self._cordons.run),
                ("room", keeper.run),
                ("history", bookkeeper.run),
            ):
                tasks.create_task(retry_on_exception(work), name=name)
            # Moves resume at once. None starts on what a follower measured, which may be old.
            async with dispatcher.start_lock:
                self._measurements.reset()
                await self._measurements.refresh(deps.policy())
            await retry_on_exception(partial(self._plan, cycle))

    async def _plan(self, cycle: _Cycle) -> None:
        deps = self._deps
        async with asyncio.TaskGroup() as tasks:
            reading: asyncio.Task[None] | None = None
            while not self.stopping:
                if reading is None or reading.done():
                    reading = tasks.create_task(self._measurements.refresh(deps.policy()))
                await asyncio.wait([reading], timeout=LONGEST_WAIT_FOR_READINGS)
                async with deps.planning.hold():
                    synced = deps.informers.synced
                    if synced:
                        await self._cycle(cycle)
                await (self.timer.wait(deps.policy().interval) if synced else asyncio.sleep(0.5))

    async def _cycle(self, cycle: _Cycle) -> None:
        deps = self._deps
        try:
            await cycle(self._measurements.snapshot(), deps.policy(), deps.clock.monotonic())
            self._metrics.cycles.inc()
            self._lease.note_cycle()
        except UserError as error:
            log.warning("The cycle was cut short: %s", error)
            self._lease.note_failure(str(error))
        except Exception as error:
            self._lease.note_failure(type(error).__name__)
            raise
