"""Runs a real Prometheus with backfilled samples, so that a 30-minute rate is there at once."""

import asyncio
import base64
import contextlib
import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp

from rescheduler.errors import UserError
from rescheduler.sandbox import remote_write
from rescheduler.sandbox.processes import Processes, free_port

PAST_STEP = 15
LIVE_STEP = 2
SERIES_PER_REQUEST = 500


@dataclass(frozen=True)
class Series:
    """A counter that grows by `rate` a second, a steady `value`, or any function of time.

    Times are seconds from the moment of loading. A series that ends at 0 goes on growing.
    """

    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None
    value: float | None = None
    values: Callable[[float], float] | None = None
    start: float = -2100
    end: float = 0

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.rate, self.value, self.values)) != 1:
            raise ValueError(f"The series {self.name} needs one of rate, value and values.")
        if not self.start <= self.end <= 0:
            raise ValueError(f"The series {self.name} needs start <= end <= 0.")

    def at(self, seconds: float) -> float:
        """Returns the value at a time, in seconds from the moment of loading."""
        if self.values:
            return self.values(seconds)
        return (self.value or 0) + (self.rate or 0) * (seconds - self.start)

    def past(self, step: int = PAST_STEP) -> list[float]:
        """Returns the times of the samples to backfill, from `start` to `end`."""
        steps = range(round(self.start * 1000), round(self.end * 1000), step * 1000)
        return [*(milliseconds / 1000 for milliseconds in steps), self.end]


class Prometheus:
    """A Prometheus server on loopback, used as `async with Prometheus() as prom`.

    `web_config` is Prometheus's own, for TLS and passwords; `auth` is then how we log in. `step`
    is the seconds between samples, for a load too large for the usual ones.
    """

    def __init__(
        self,
        *flags: str,
        prefix: str = "",
        web_config: Mapping[str, Any] | None = None,
        auth: tuple[str, str] | None = None,
        step: int = 0,
    ) -> None:
        self._past_step, self._live_step = step or PAST_STEP, step or LIVE_STEP
        self._web_config = dict(web_config or {})
        self._address = f"127.0.0.1:{free_port()}"
        scheme = "https" if "tls_server_config" in self._web_config else "http"
        self.url = f"{scheme}://{self._address}/{prefix.strip('/')}".rstrip("/")
        self._flags = flags
        self._auth = auth
        self._targets: dict[str, float] = {}
        self._sections: dict[str, Any] = {}
        self._series: list[Series] = []
        self._loaded = 0.0
        self._writing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            self._processes = stack.enter_context(contextlib.closing(Processes()))
            login = base64.b64encode(":".join(self._auth or ()).encode()).decode()
            self._session = await stack.enter_async_context(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(ssl=False, force_close=True),
                    headers={"Authorization": f"Basic {login}"} if self._auth else {},
                    timeout=aiohttp.ClientTimeout(total=60),
                )
            )
            await self.start()
            growing = asyncio.create_task(self._keep_growing(), name="sandbox prometheus")
            stack.push_async_callback(asyncio.wait, [growing])
            stack.callback(growing.cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def start(self) -> None:
        """Starts the server unless it is running. After `stop` it has the same port and data."""
        if "prometheus" in self._processes:
            return
        self._write_config()
        await self._processes.start(
            "prometheus",
            "--config.file=prometheus.json",
            "--web.config.file=web.json",
            f"--web.listen-address={self._address}",
            f"--web.external-url={self.url}",
            "--web.enable-lifecycle",
            "--web.enable-remote-write-receiver",
            # It takes no sample older than half a block, and this allows two weeks.
            "--storage.tsdb.min-block-duration=30d",
            "--storage.tsdb.max-block-duration=30d",
            *self._flags,
        )
        await self._processes.wait_for("prometheus", self._ready)

    async def stop(self) -> None:
        """Stops the server and keeps its data, as in an outage."""
        async with self._writing:
            self._processes.stop("prometheus", gently=True)

    async def load(self, series: Iterable[Series]) -> None:
        """Replaces all data with these series."""
        async with self._writing:
            if self._series or self._targets or self._sections:
                # A series takes no sample older than its newest, even after a deletion.
                self._processes.stop("prometheus")
                shutil.rmtree(self._processes.folder / "data")
            await self.start()
            self._series, self._loaded = list(series), time.time()
            await self._write(self._series, lambda each: each.past(self._past_step))

    async def reset(self) -> None:
        """Removes all data, targets and config sections, and leaves the server running."""
        if self._targets or self._sections:
            await self.stop()
            shutil.rmtree(self._processes.folder / "data")
            self._targets, self._sections, self._series = {}, {}, []
        await self.load([])

    async def scrape(self, target: str, interval: float = 1) -> None:
        """Adds `host:port` as a scrape target, which Prometheus notices in about 5 s."""
        self._targets[target] = interval
        self._write_config()
        await self._call("POST", "/-/reload")

    async def configure(self, sections: Mapping[str, Any]) -> None:
        """Sets sections of its config, such as `rule_files`. Jobs add to those of `scrape`."""
        self._sections |= sections
        self._write_config()
        await self._call("POST", "/-/reload")

    async def query(self, query: str) -> list[dict[str, Any]]:
        """Returns the result of an instant query. Each entry has `metric` and `value`."""
        answer = json.loads(await self._call("POST", "/api/v1/query", {"query": query}))
        result: list[dict[str, Any]] = answer["data"]["result"]
        return result

    async def _keep_growing(self) -> None:
        while True:
            await asyncio.sleep(self._live_step)
            async with self._writing:
                live = [series for series in self._series if series.end == 0]
                # While it is stopped the series have a gap, as scraped ones would.
                with contextlib.suppress(UserError):
                    await self._write(live, lambda _: [time.time() - self._loaded])

    async def _write(
        self, series: list[Series], times: Callable[[Series], Sequence[float]]
    ) -> None:
        for first in range(0, len(series), SERIES_PER_REQUEST):
            body = remote_write.encode_request(
                remote_write.encode_series(
                    {"__name__": each.name, **each.labels},
                    [(int((self._loaded + at) * 1000), each.at(at)) for at in times(each)],
                )
                for each in series[first : first + SERIES_PER_REQUEST]
            )
            await self._call("POST", "/api/v1/write", body)

    def _write_config(self) -> None:
        jobs = [
            {
                "job_name": target,
                "scrape_interval": f"{round(interval * 1000)}ms",
                "static_configs": [{"targets": [target]}],
            }
            for target, interval in self._targets.items()
        ]
        jobs += self._sections.get("scrape_configs", ())
        folder, config = self._processes.folder, self._sections | {"scrape_configs": jobs}
        (folder / "prometheus.json").write_text(json.dumps(config))
        (folder / "web.json").write_text(json.dumps(self._web_config))

    async def _ready(self) -> bool:
        with contextlib.suppress(UserError):
            return bool(await self._call("GET", "/-/ready"))
        return False

    async def _call(self, method: str, path: str, data: object = None) -> str:
        try:
            async with self._session.request(method, self.url + path, data=data) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise UserError(f"The sandbox's Prometheus at {self.url} is down: {error}") from error
        if not response.ok:
            raise UserError(f"The sandbox's Prometheus refused {method} {path}: {text.strip()}")
        return text
