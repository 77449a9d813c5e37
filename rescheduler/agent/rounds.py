"""Runs the agent's loop: read conntrack, attribute the bytes to workloads, update the series."""

import asyncio
import time
from typing import NoReturn

from rescheduler.agent import node
from rescheduler.agent.attribution import Attributor
from rescheduler.agent.conntrack import Conntrack
from rescheduler.agent.health import Health
from rescheduler.agent.local_pods import LocalPods
from rescheduler.agent.lookup import PodLookup
from rescheduler.agent.meter import Meter, Reading
from rescheduler.agent.peers import PeerCache
from rescheduler.agent.series import Series
from rescheduler.cluster.kinds import POD
from rescheduler.kube.client import Api
from rescheduler.kube.watch import Watch

# Taking events in batches costs far less than waking for each.
EVENT_PAUSE = 0.25
EVENT_BATCH = 2000
# More than the socket holds, so that an endless stream of events cannot hold up a round.
MAX_BATCHES = 50
LOOKUP_TIMEOUT = 5.0


class Sampler:
    """A reader that feeds conntrack's table and events to a `Meter` in the order it needs."""

    def __init__(self, conntrack: Conntrack) -> None:
        self.conntrack = conntrack
        self._meter = Meter()
        self._lock = asyncio.Lock()

    async def follow_events(self) -> NoReturn:
        """Drains the events of ended flows between rounds, until cancelled."""
        while True:
            await asyncio.sleep(EVENT_PAUSE)
            async with self._lock:
                await self._drain()

    async def read(self) -> Reading:
        """Reads the whole table and returns the traffic since the last reading."""
        async with self._lock:
            await self._drain()
            for flows in self.conntrack.flows():
                self._meter.listed(flows)
                await asyncio.sleep(0)
            await self._drain()
            return self._meter.read()

    async def _drain(self) -> None:
        for _ in range(MAX_BATCHES):
            flows = self.conntrack.ended(EVENT_BATCH)
            self._meter.ended(flows)
            if len(flows) < EVENT_BATCH:
                return
            await asyncio.sleep(0)


class Rounds:
    """The agent's main loop, and the state that its metrics report."""

    def __init__(
        self, api: Api, node_name: str, sampler: Sampler, series: Series, lookups: float
    ) -> None:
        self.sampler, self.series = sampler, series
        self._local_pods = LocalPods()
        self.watch = Watch(api, POD, self._local_pods, field_selector=f"spec.nodeName={node_name}")
        self.lookup = PodLookup(api.urgent(LOOKUP_TIMEOUT))
        self._peers = PeerCache(self.lookup, lookups)
        self.attributor = Attributor(self._peers)
        self.health = Health()
        self.flows = self.done = 0

    async def run(self, interval: float) -> NoReturn:
        """Watches the node's pods and runs a round every `interval` seconds, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.watch.run(), name="pods")
            tasks.create_task(self.sampler.follow_events(), name="events")
            while not self.watch.synced and not self.watch.error:
                await asyncio.sleep(0.1)
            while True:
                began = time.monotonic()
                await self._once(began)
                await asyncio.sleep(began + interval - time.monotonic())

    async def _once(self, now: float) -> None:
        reading = await self.sampler.read()
        local = self._local_pods.next_round()
        self.health.check(node.inspect(), reading, local, self.sampler.conntrack.lost_events)
        overflow = self.series.overflow
        named = await self.attributor.attribute(
            reading.carried, local, self._local_pods.primary, now
        )
        self.series.add(named, now)
        self.health.set_problem("overflow", self.series.overflow > overflow)
        failure = self.watch.error or self._peers.error
        self.health.set_problem("api_unreachable", failure is not None, str(failure))
        self.flows = reading.flows
        self.done += 1
