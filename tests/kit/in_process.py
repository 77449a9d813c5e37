"""The real replica in the test's own process, with a clock that the test turns."""

import asyncio
import io
import logging
import signal
from datetime import timedelta

from rescheduler.kube.client import connect
from rescheduler.runtime.clock import Clock
from rescheduler.sandbox.service import Service
from rescheduler.service.replica import Options, Replica


class TurnedClock(Clock):
    """It runs as the system's does, and jumps ahead when it is turned."""

    def __init__(self):
        self._ahead = 0.0

    def turn(self, seconds):
        self._ahead += seconds

    def time(self):
        return super().time() + self._ahead

    def monotonic(self):
        return super().monotonic() + self._ahead


class InProcess(Service):
    """A `Service` whose controllers read `clock`. It has the shipped account and webhook too."""

    def __init__(self, box):
        super().__init__(box)
        self.clock, self._text = TurnedClock(), io.StringIO()

    @property
    def log(self):
        return self._text.getvalue()

    def _require_running(self):
        assert not self._task.done(), self._task.result()

    async def start(self):
        await self.register()
        self._stop = asyncio.Event()
        self._task = asyncio.create_task(self._run(), name="replica")

    async def stop(self, how=signal.SIGTERM):
        self._stop.set()
        await self._task
        return 0

    async def _run(self):
        kubeconfig = await self.box.kubeconfig_for("kube-system", "rescheduler")
        options = Options(
            kubeconfig=kubeconfig,
            context=None,
            config=None,
            traffic=None,
            listen=("127.0.0.1", int(self.address.rpartition(":")[2])),
            webhook_listen=("127.0.0.1", self.webhook_port),
            webhook_url=self._webhook_url,
            lease_duration=15.0,
            watch_silence=45.0,
            certificate_lifetime=timedelta(days=365),
        )
        logger, handler = logging.getLogger("rescheduler"), logging.StreamHandler(self._text)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            async with connect(kubeconfig, qps=100) as api:
                await Replica(api, options, "kube-system", False, self.clock).run(self._stop)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(logging.NOTSET)
