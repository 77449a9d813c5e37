"""The task that keeps a replica's profiles current, beside all else."""

import asyncio
import logging
import math
from collections.abc import Callable

from rescheduler.cluster.records.telemetry import Usage
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.runtime.clock import Clock
from rescheduler.runtime.threads import in_background
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.slices import Slices
from rescheduler.telemetry.stored_profiles import StoredProfiles
from rescheduler.telemetry.usage import STEPS

log = logging.getLogger(__name__)

_LONGEST_TICK = 60.0


class ProfileKeeper:
    """Reads history from Prometheus. If that has none, the leader learns it and stores it.

    `fresh` gives the latest reading of use, or nothing if that is out of date.
    """

    def __init__(
        self,
        source: ProfileSource,
        stored: StoredProfiles,
        fresh: Callable[[], Usage],
        clock: Clock,
    ) -> None:
        self._source, self._stored, self._fresh, self._clock = source, stored, fresh, clock
        self._saved: Slices = {}
        self._learned_at = self._synced_at = -math.inf
        self._led = False
        self._problem = ""

    async def run(self, policy: Callable[[], Policy], leading: Callable[[], bool]) -> None:
        """Keeps the profiles until it is cancelled."""
        while True:
            await self.update(policy(), leading())
            await asyncio.sleep(min(policy().interval, _LONGEST_TICK))

    async def update(self, policy: Policy, leading: bool) -> None:
        """Does what is due."""
        source, now, window = self._source, self._clock.time(), policy.traffic.window
        if policy.load.history and not source.has_history:
            if leading and now - self._learned_at >= window / STEPS and (usage := self._fresh()):
                self._learned_at = now
                await in_background(source.learn, usage, policy.load.history, now)
            if leading != self._led or now - self._synced_at >= window / 2:
                self._synced_at, self._led = now, leading
                await self._sync(leading, policy.load.history, now)
        await source.read(policy.prometheus, policy.load.history, now)

    async def _sync(self, leading: bool, history: float, now: float) -> None:
        """Takes in what is stored, which another leader may have added to, and stores the sum."""
        problem = ""
        try:
            await in_background(self._source.remember, await self._stored.read(), history, now)
        except UserError as error:
            problem = f"Cannot read the stored profiles: {error}"
        try:
            if leading and (learned := self._source.learned) and learned is not self._saved:
                if await self._stored.write(learned):
                    problem = "The lightest workloads' profiles do not fit in their ConfigMap"
                self._saved = learned
        except UserError as error:
            problem = f"Cannot store the profiles, and will try again: {error}"
        if problem and problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem
