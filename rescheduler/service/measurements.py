"""The latest traffic, use, profiles and prices, and how long we have seen each taint."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from rescheduler.cluster.records.telemetry import Prices, Traffic, Usage
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.store.taint_ages import TaintAges
from rescheduler.config.policy import Policy
from rescheduler.kube.client import Api
from rescheduler.kube.informers import InformerCache
from rescheduler.planner import Smoother
from rescheduler.runtime.pace import Pace
from rescheduler.runtime.threads import in_background
from rescheduler.service.stored_plan import StoredPlan
from rescheduler.telemetry.pause import Pauses
from rescheduler.telemetry.prices import PriceSource
from rescheduler.telemetry.profiles import ProfileSource
from rescheduler.telemetry.traffic import TrafficSource
from rescheduler.telemetry.usage import STEPS, UsageSource

# A slower query goes on beside the cycle, which uses the last answer.
LONGEST_WAIT_FOR_READINGS = 5.0


class Measurements:
    """Holds the latest smoothed traffic, measured use and prices, and adds them to snapshots."""

    def __init__(
        self,
        api: Api,
        informers: InformerCache,
        traffic_file: Path | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._api, self._informers = api, informers
        self._traffic_source = TrafficSource(traffic_file)
        self._usage_source = UsageSource()
        # `ProfileKeeper` keeps it current, since reading a week can take minutes.
        self.profile_source = ProfileSource()
        self._price_source = PriceSource()
        self._reading = asyncio.Lock()
        self._taints = TaintAges(clock)
        informers.store.listeners.append(self._taints.note)
        self.reset()
        # The warnings about use.
        self._doubts: tuple[str, ...] = ()
        self.traffic = self._flows = Traffic()
        self.usage: Usage = {}
        self.prices = Prices()
        self.pauses = Pauses(clock)
        # Only the leader has watched the pools.
        self.stored_plan: StoredPlan | None = None

    def reset(self) -> None:
        """Has the next `refresh` read everything, and take it as it is.

        What a follower has smoothed may be hours old, and would hold back the present readings.
        """
        self._smoother = Smoother()
        self._traffic_pace, self._usage_pace = Pace(), Pace()
        self._usage_source.forget_old_readings()

    async def refresh(self, policy: Policy) -> None:
        """Reads and smooths traffic, use and prices again. A slow query is not made every time."""
        prometheus, window = policy.prometheus, policy.traffic.window
        settings, longest = (prometheus, policy.traffic), window / STEPS
        async with self._reading:
            if self._traffic_pace.due(settings):
                with self._traffic_pace.working(settings, longest):
                    traffic = await self._traffic_source.read(prometheus, policy.traffic)
                    self._flows = await in_background(self._smoother.traffic, traffic)
            if self._usage_pace.due(settings):
                with self._usage_pace.working(settings, longest):
                    usage, self._doubts = await self._usage_source.read(
                        prometheus, window, self._api
                    )
                    self.usage = await in_background(self._smoother.usage, usage)
            self.prices, more = await self._price_source.read(prometheus)
            await self.pauses.refresh(policy)
            warnings = self._flows.warnings + self._doubts + more
            self.traffic = replace(self._flows, warnings=warnings)

    def fresh_usage(self) -> Usage:
        """Returns the pods' use, or nothing if its source has stopped answering."""
        return self.usage if self._usage_source.fresh else {}

    def snapshot(self) -> Snapshot:
        """Takes a snapshot of the cluster, with the latest measurements."""
        return self._informers.snapshot(
            traffic=self.traffic,
            usage=self.usage,
            profiles=self.profile_source.profiles,
            prices=self.prices,
            pauses=self.pauses.found,
            pool_history=self.stored_plan.pool_history if self.stored_plan else None,
            taints_seen=self._taints.seen(),
        )
