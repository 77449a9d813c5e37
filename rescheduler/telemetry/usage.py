"""What pods really use: the median over the window, so that a short spike moves nothing."""

import asyncio
import math
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from statistics import median

import msgspec
from msgspec import Raw, Struct

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding import quantity
from rescheduler.cluster.records.telemetry import Usage, Use
from rescheduler.config.telemetry import Prometheus
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import list_pages
from rescheduler.telemetry.cadvisor import CONTAINERS, CPU_SERIES, MEMORY_SERIES, by_pod
from rescheduler.telemetry.prometheus import QueryError, Row, query, span

# A window is cut into this many steps, and a pod must have been seen in this many of them.
STEPS = 10
ENOUGH = 4
# A rate needs two samples, and kubelets are often scraped only once a minute.
_SHORTEST_RATE = 150

_PROMETHEUS = "Prometheus"
_METRICS_API = "the metrics API"


class UsageSource:
    """Reads pods' measured use from cAdvisor's series in Prometheus, or else the metrics API.

    With neither there is none. The metrics API has no past, so its readings gather across calls. A
    caller that reads only once passes `instant` and takes one reading as it is.
    """

    def __init__(self, instant: bool = False, clock: Callable[[], float] = time.monotonic) -> None:
        self._history = _History(1 if instant else ENOUGH)
        self._clock = clock
        self._last: Usage = {}
        self._origin = ""
        # Whether the last `read` was answered, and did not give an earlier one's values again.
        self.fresh = False

    def forget_old_readings(self) -> None:
        """Drops what it has gathered, if none of that is within the window any more."""
        if self._clock() >= self._history.expires:
            self._history.clear()
            self._last, self._origin, self.fresh = {}, "", False

    async def read(
        self, prometheus: Prometheus, window: float, api: Api | None, at: float | None = None
    ) -> tuple[Usage, tuple[str, ...]]:
        """Returns each pod's use, now or `at` a time that Prometheus holds, and warnings.

        It never raises. A source that is simply not installed is no cause for a warning.
        """
        troubles = []
        for origin in (_PROMETHEUS, _METRICS_API):
            try:
                if origin == _PROMETHEUS and prometheus.url:
                    usage = await _from_prometheus(prometheus, window, self._last, at)
                elif origin == _METRICS_API and api:
                    usage = await self._from_metrics_api(api, window)
                else:
                    continue
            except UserError as error:
                absent = isinstance(error, ApiError) and error.status == 404
                if not absent or origin == self._origin:
                    troubles.append(str(error))
                continue
            if usage:
                self._last, self._origin, self.fresh = usage, origin, True
                return usage, tuple(f"measured use comes from {origin}: {t}" for t in troubles)
            if origin == self._origin:
                troubles.append(f"{origin} no longer has any: check that it scrapes the kubelets")
        self.fresh = False
        if not troubles:
            self._last, self._origin = {}, ""
        state = "is out of date" if self._last else "is unknown"
        return self._last, tuple(f"measured use {state}: {trouble}" for trouble in troubles)

    async def _from_metrics_api(self, api: Api, window: float) -> Usage:
        now = self._clock()
        # Cycles can come in bursts, and a burst must not fill the history with one moment.
        if now - self._history.updated >= window / STEPS:
            readings: dict[tuple[str, str], Use] = {}
            async for page in list_pages(api, kinds.POD_METRICS):
                readings |= await asyncio.to_thread(_readings, page)
            await asyncio.to_thread(self._history.add, readings, now, window)
        return self._history.medians


async def _from_prometheus(
    prometheus: Prometheus, window: float, last: Usage, at: float | None
) -> Usage:
    step = math.ceil(window / STEPS)

    def steps(series: str) -> str:
        return f"({by_pod(series)})[{span(window)}:{span(step)}]"

    usage: dict[tuple[str, str], Use] = {}
    cores: dict[tuple[str, str], float] = {}
    # Several readings are alive at once, and keys are half of each, so they share them.
    keys = await asyncio.to_thread(lambda: {pod: pod for pod in last})

    async def ask(promql: str, note: Callable[[tuple[str, str], float], None]) -> None:
        def read(rows: Iterator[Row]) -> tuple[()]:
            for labels, value in rows:
                if 0 <= value < math.inf:
                    pod = sys.intern(labels.get("namespace", "")), labels.get("pod", "")
                    note(keys.setdefault(pod, pod), value)
            return ()

        if partial := (await query(prometheus, promql, read, at)).partial:
            raise QueryError(partial)

    def join(pod: tuple[str, str], held: float) -> None:
        if (used := cores.pop(pod, None)) is not None:
            usage[pod] = Use(used * 1000, held)

    def series(metric: str) -> str:
        return prometheus.matchers.selector(metric, CONTAINERS)

    # Unlike flows, readings are never added up over a pod's replacements. So `rate` is right on
    # VictoriaMetrics too, where it is the mean over the part of the span in which the pod ran.
    rate_span = span(max(step, _SHORTEST_RATE))
    cpu = steps(f"rate({series(CPU_SERIES)}[{rate_span}])")
    memory = steps(series(MEMORY_SERIES))
    enough = f"count_over_time({cpu}) >= {ENOUGH}"
    await ask(f"quantile_over_time(0.5, {cpu}) and {enough}", cores.__setitem__)
    if cores:
        await ask(f"quantile_over_time(0.5, {memory})", join)
    return usage


class _Name(Struct):
    namespace: str
    name: str


class _Container(Struct):
    usage: dict[str, str]


class _PodMetrics(Struct):
    metadata: _Name
    containers: list[_Container]


def _readings(page: list[Raw]) -> dict[tuple[str, str], Use]:
    readings = {}
    decode = msgspec.json.Decoder(_PodMetrics).decode
    for item in page:
        try:
            pod = decode(item)
            cores, memory = (
                float(sum(quantity.parse(each.usage[resource]) for each in pod.containers))
                for resource in ("cpu", "memory")
            )
        except (msgspec.DecodeError, KeyError, ValueError):
            continue  # A pod that is starting or stopping has only part of a reading.
        if pod.containers and min(cores, memory) >= 0:
            readings[pod.metadata.namespace, pod.metadata.name] = Use(cores * 1000, memory)
    return readings


class _History:
    """The metrics API's readings over the window, at most one a step for each pod."""

    def __init__(self, enough: int) -> None:
        self._enough = enough
        self.clear()

    def clear(self) -> None:
        # When the last reading was added, and when it leaves the window.
        self.updated = -math.inf
        self.expires = math.inf
        self.medians: Usage = {}
        # Flat triples of time, millicores and bytes: tuples would take five times the memory.
        self._pods: dict[tuple[str, str], array[float]] = {}

    def add(self, readings: Usage, now: float, window: float) -> None:
        for pod, use in readings.items():
            self._pods.setdefault(pod, array("d")).extend((now, *use))
        self._pods = {pod: past for pod, past in self._pods.items() if now - past[-3] < window}
        for past in self._pods.values():
            # Where cycles are far apart, older readings stay, or there would never be enough.
            while len(past) > 3 * self._enough and now - past[0] >= window:
                del past[:3]
        self.updated = now
        self.expires = now + window
        self.medians = {
            pod: Use(median(past[1::3]), median(past[2::3]))
            for pod, past in self._pods.items()
            if len(past) >= 3 * self._enough
        }
