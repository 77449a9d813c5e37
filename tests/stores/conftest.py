"""The real Prometheus and the real VictoriaMetrics, each with its default query settings."""

import os
import shutil
from pathlib import Path

import pytest

from rescheduler.sandbox import Prometheus
from tests.kit.profile_checks import SCRAPED_EVERY


class VictoriaMetrics(Prometheus):
    """It takes the same writes and queries, so only starting and loading differ."""

    async def start(self):
        if "prometheus" in self._processes:
            return
        program = os.environ.get("VICTORIA_METRICS") or shutil.which("victoria-metrics")
        assert program, "Run `make test-stores`, or set VICTORIA_METRICS to that program."
        flags = f"-httpListenAddr={self._address}", "-storageDataPath=data"
        await self._processes.start("prometheus", *flags, program=Path(program))
        await self._processes.wait_for("prometheus", self._ready)

    async def load(self, series):
        await super().load(series)
        await self._call("GET", "/internal/force_flush")


@pytest.fixture(scope="session", params=[Prometheus, VictoriaMetrics])
async def server(request):
    async with request.param() as running:
        yield running


@pytest.fixture(params=[Prometheus, VictoriaMetrics])
async def rarely_scraped(request):
    async with request.param(step=SCRAPED_EVERY) as running:
        yield running
