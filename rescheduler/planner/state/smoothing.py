"""Keeps measurements steady until they have really changed, so that noise moves nothing."""

from collections.abc import Hashable, Iterable

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.records.telemetry import Traffic, Usage, Use
from rescheduler.planner.kernels.arrays import Array

# A steady value follows its running mean once they are this far apart,
_BAND = 0.2
# and a single reading at once if that is so many times larger or smaller.
_JUMP = 1.6
_READINGS_AVERAGED = 10


def _rows(before: Iterable[Hashable], keys: Iterable[Hashable]) -> Array:
    rows = {key: row for row, key in enumerate(before)}
    return np.array([rows.get(key, -1) for key in keys], int)


class _Series:
    def __init__(self, width: int) -> None:
        # Each series' steady values, running means, and the readings in those.
        self._state = np.zeros((3, 0, width))

    def smooth(self, row: Array, values: Array) -> Array:
        """Takes readings [series, width], and returns their steady values.

        `row` has each series' row at the last call, or -1 for a new one.
        """
        unknown = np.full((3, 1, values.shape[1]), np.nan)
        steady, mean, count = np.concatenate([self._state, unknown], axis=1)[:, row]
        near = (steady / _JUMP <= values) & (values <= steady * _JUMP)
        steady, mean = np.where(near, steady, values), np.where(near, mean, values)
        count = np.minimum(np.where(near, count, 0) + 1, _READINGS_AVERAGED)
        mean += (values - mean) / count
        self._state = np.stack(
            [np.where(abs(mean - steady) > _BAND * steady, mean, steady), mean, count]
        )
        return np.asarray(self._state[0])


class Smoother:
    """Smooths traffic and usage readings from one cycle to the next.

    What has not changed comes back as the same object, so that planning can pass over it.
    """

    def __init__(self) -> None:
        self._rates, self._uses = _Series(1), _Series(2)
        self._traffic = Traffic()
        self._usage: Usage = {}

    def traffic(self, traffic: Traffic) -> Traffic:
        """Returns the traffic with each flow's smoothed rate in `steady`."""
        last = self._traffic
        if traffic.flows is last.flows:
            row = np.arange(len(last.flows))
        else:
            row = _rows(*((flow[:2] for flow in each.flows) for each in (last, traffic)))
        rates = np.array([flow.bytes_per_second for flow in traffic.flows]).reshape(-1, 1)
        smoothed = tuple(self._rates.smooth(row, rates)[:, 0].tolist())
        if (steady := replace(traffic, steady=smoothed)) != last:
            self._traffic = steady
        return self._traffic

    def usage(self, usage: Usage) -> Usage:
        """Returns each pod's smoothed use of CPU and memory."""
        last = self._usage
        readings = np.fromiter((value for use in usage.values() for value in use), float)
        cpus, memories = self._uses.smooth(_rows(last, usage), readings.reshape(-1, 2)).T.tolist()
        steady = {
            pod: known if (known := last.get(pod)) == use else use
            for pod, use in zip(usage, map(Use, cpus, memories), strict=True)
        }
        # The order is part of what `smooth` remembers. One `==` would hold the GIL throughout.
        pairs = zip(steady.items(), last.items(), strict=False)
        if len(steady) != len(last) or not all(new == old for new, old in pairs):
            self._usage = steady
        return self._usage
