"""Holds measurements still until they have really changed, so that noise moves nothing."""

from collections.abc import Hashable, Iterable

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.telemetry import Traffic, Usage, Use
from rescheduler.planner.kernels.arrays import Array

# A held value follows its running mean once they are this far apart,
_BAND = 0.2
# and a single reading at once if that is so many times larger or smaller.
_JUMP = 1.6
_READINGS_AVERAGED = 10


def _rows(before: Iterable[Hashable], keys: Iterable[Hashable]) -> Array:
    rows = {key: row for row, key in enumerate(before)}
    return np.array([rows.get(key, -1) for key in keys], int)


class _Series:
    def __init__(self, width: int) -> None:
        # Each series' held values, running means, and the readings in those.
        self._state = np.zeros((3, 0, width))

    def hold(self, row: Array, values: Array) -> Array:
        """values [series, width] -> the held ones. `row` has each one's at the last call, or -1."""
        unknown = np.full((3, 1, values.shape[1]), np.nan)
        held, mean, count = np.concatenate([self._state, unknown], axis=1)[:, row]
        near = (held / _JUMP <= values) & (values <= held * _JUMP)
        held, mean = np.where(near, held, values), np.where(near, mean, values)
        count = np.minimum(np.where(near, count, 0) + 1, _READINGS_AVERAGED)
        mean += (values - mean) / count
        self._state = np.stack([np.where(abs(mean - held) > _BAND * held, mean, held), mean, count])
        return np.asarray(self._state[0])


class Smoother:
    """What has not changed comes back as the same object, so that planning can pass over it."""

    def __init__(self) -> None:
        self._rates, self._uses = _Series(1), _Series(2)
        self._traffic = Traffic()
        self._usage: Usage = {}

    def traffic(self, traffic: Traffic) -> Traffic:
        last = self._traffic
        if traffic.flows is last.flows:
            row = np.arange(len(last.flows))
        else:
            row = _rows(*((flow[:2] for flow in each.flows) for each in (last, traffic)))
        rates = np.array([flow.bytes_per_second for flow in traffic.flows]).reshape(-1, 1)
        held = tuple(self._rates.hold(row, rates)[:, 0].tolist())
        if (steady := replace(traffic, steady=held)) != last:
            self._traffic = steady
        return self._traffic

    def usage(self, usage: Usage) -> Usage:
        last = self._usage
        readings = np.fromiter((value for use in usage.values() for value in use), float)
        cpus, memories = self._uses.hold(_rows(last, usage), readings.reshape(-1, 2)).T.tolist()
        self._usage = {
            pod: last[pod] if last.get(pod) == (cpu, memory) else Use(cpu, memory)
            for pod, cpu, memory in zip(usage, cpus, memories, strict=True)
        }
        # The order is part of what `hold` remembers.
        if self._usage == last and all(a == b for a, b in zip(usage, last, strict=True)):
            self._usage = last
        return self._usage
