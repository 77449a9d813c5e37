"""Holds measurements still until they have really changed, so that noise moves nothing."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from rescheduler.cluster.telemetry import Traffic, Usage, Use

_K = TypeVar("_K", bound=Hashable)

# A held value follows its running mean once they are this far apart,
_BAND = 0.2
# and a single reading at once if that is so many times larger or smaller.
_JUMP = 1.6
_READINGS_AVERAGED = 10


class Steady:
    def __init__(self) -> None:
        # For each series: the held value, the running mean, and the readings in it.
        self._series: dict[str, Mapping[Hashable, tuple[float, float, int]]] = {}

    def traffic(self, traffic: Traffic) -> Traffic:
        rates = {(flow.source, flow.destination): flow.bytes_per_second for flow in traffic.flows}
        return replace(traffic, steady=self._hold("traffic", rates))

    def usage(self, usage: Usage) -> Usage:
        cpu = self._hold("cpu", {pod: use.millicores for pod, use in usage.items()})
        memory = self._hold("memory", {pod: use.memory_bytes for pod, use in usage.items()})
        return {pod: Use(cpu[pod], memory[pod]) for pod in usage}

    def _hold(self, name: str, readings: Mapping[_K, float]) -> dict[_K, float]:
        known = self._series.get(name, {})
        series: dict[Hashable, tuple[float, float, int]] = {}
        for key, value in readings.items():
            held, mean, count = known.get(key, (value, value, 0))
            if not held / _JUMP <= value <= held * _JUMP:
                held, mean, count = value, value, 0
            count = min(count + 1, _READINGS_AVERAGED)
            mean += (value - mean) / count
            series[key] = mean if abs(mean - held) > _BAND * held else held, mean, count
        self._series[name] = series
        return {key: series[key][0] for key in readings}
