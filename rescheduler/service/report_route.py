"""The route `/report`, which serves the page that `rescheduler plan --report` writes."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.kube.lease import Lease
from rescheduler.moves.dependencies import Dependencies
from rescheduler.planner import History, plan
from rescheduler.report.page import page
from rescheduler.service.measurements import Measurements

_LOCAL = ("127.0.0.1", "::1")
_REFUSAL = (
    "The report names every tenant's pods, so it is served only to localhost. Run "
    "`kubectl port-forward deployment/rescheduler 8080`, and open http://localhost:8080/report.\n"
)


class ReportRoute:
    """Plans the next cycle for each request, one at a time. Any replica can answer.

    `configured` gives the config as it is written, so the page shows what would be done even by a
    service that only observes.
    """

    def __init__(
        self,
        deps: Dependencies,
        measurements: Measurements,
        configured: Callable[[], Policy],
        lease: Lease,
    ) -> None:
        self._deps, self._measurements, self._configured = deps, measurements, configured
        self._lease = lease
        self._busy = asyncio.Lock()

    async def answer(self, request: web.Request) -> web.Response:
        """Serves the page. Checking the host keeps a web site from reading it through a browser."""
        if request.remote not in _LOCAL or request.url.host not in (*_LOCAL, "localhost"):
            return web.Response(status=403, text=_REFUSAL)
        deps = self._deps
        if not deps.informers.synced:
            return web.Response(status=503, text="The cluster is still being read. Try again.\n")
        async with self._busy:
            policy = self._configured()
            if not self._lease.leading:
                # What a follower has smoothed may be hours old.
                self._measurements.reset()
            await self._measurements.refresh(policy)
            async with deps.planning.hold():
                facts = self._measurements.snapshot(), policy, deps.clock.time()
                html = await deps.planning.in_thread(_page, *facts)
        return web.Response(text=html, content_type="text/html")


def _page(snapshot: Snapshot, policy: Policy, now: float) -> str:
    made = plan(snapshot, policy, History(snapshot.moves.values()), now)
    return page(made, snapshot, source="the service", now=now, whole=False)
