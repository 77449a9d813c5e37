"""The one sandbox that the live tests share."""

import signal

from rescheduler.sandbox.service import Service, configure
from rescheduler.webhook.registration import probe
from tests.kit.service import STILL, cycles, quick, steering_works, tune


class Stage:
    """Takes the one sandbox to the state that a test asks for, by the shortest way."""

    def __init__(self, box):
        self._box, self._installed, self._service = box, False, None

    async def stop_service(self):
        if self._service:
            await self._service.stop(signal.SIGKILL)
        self._service = None

    async def bare(self):
        await self.stop_service()
        await self._box.uninstall()
        self._installed = False
        return self._box

    async def installed(self):
        await self.stop_service()
        await self._box.reset()
        if not self._installed:
            await self._box.install()
        self._installed = True
        await configure(self._box, quick(**STILL))
        return self._box

    async def service(self):
        running = self._service and self._service.process.returncode is None
        if running and not await probe(self._box.api, "default"):
            await tune(self._service, **STILL)
            # A cycle under the last test's config may still be writing Moves.
            await cycles(self._service, 1)
            await self._box.reset(restore=False)
        else:
            self._service = await Service(await self.installed()).__aenter__()
            await steering_works(self._box)
        return self._service
