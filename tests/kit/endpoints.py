"""Watches the real controller's EndpointSlices, so that no gap in a Service is too short to see."""

import asyncio

import msgspec

from rescheduler.cluster import kinds
from rescheduler.kube.watch import Watch
from rescheduler.sandbox import until


class Endpoints:
    """Waits until Services have so many ready endpoints, and then records the `fewest`.

    Each must be small enough for one slice.
    """

    def __init__(self, api, wanted):
        self._watch, self._wanted = Watch(api, kinds.ENDPOINT_SLICE, self), wanted
        self._now, self.fewest = {}, {}

    async def __aenter__(self):
        self._task = asyncio.create_task(self._watch.run())
        await until(lambda: self._now == self._wanted, what="the endpoints")
        self.fewest = dict(self._now)
        return self

    async def __aexit__(self, *_):
        self._task.cancel()
        await asyncio.wait([self._task])

    def put(self, item, gone=False):
        found = msgspec.json.decode(item)
        name = found["metadata"]["labels"]["kubernetes.io/service-name"]
        if name in self._wanted:
            ready = sum(each["conditions"]["ready"] for each in found["endpoints"] or ())
            self._now[name] = 0 if gone else ready
            self.fewest[name] = min(self.fewest.get(name, 0), self._now[name])

    listed = put

    def drop(self, item):
        self.put(item, gone=True)

    def begin(self):
        pass

    commit = begin
