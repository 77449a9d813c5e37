"""From the running totals of flows to new bytes between addresses, each byte once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.agent.conntrack import Flow

# The packed addresses of the end that opened the connection and of the end that answered.
Pair = tuple[bytes, bytes]


class Reading(NamedTuple):
    carried: dict[Pair, int]
    flows: int
    # Flows that began with accounting off, by pair.
    uncounted: dict[Pair, int]


class Meter:
    """Each round is: `listed` for the whole table, `ended` for what has queued up, then `read`.

    `ended` may also come between rounds, but not within the listing: an event must not overtake
    its flow's row, which would then count as a new flow.
    """

    def __init__(self) -> None:
        self._now: dict[int, int] = {}
        self._before: dict[int, int] = {}
        # A listing can skip a flow and an event can be late, so a flow gets one more round.
        self._missing: dict[int, int] = {}
        self._carried: dict[Pair, int] = defaultdict(int)
        self._uncounted: dict[Pair, int] = defaultdict(int)
        self._first = True

    def listed(self, flows: Iterable[Flow]) -> None:
        for identity, source, destination, total in flows:
            if total is None:
                self._uncounted[source, destination] += 1
                continue
            counted = self._take(identity)
            self._now[identity] = total
            if total != counted:
                self._carried[source, destination] += _growth(counted, total)

    def ended(self, flows: Iterable[Flow]) -> None:
        for identity, source, destination, total in flows:
            if total is not None and total != (counted := self._take(identity)):
                self._carried[source, destination] += _growth(counted, total)

    def read(self) -> Reading:
        # What flows carried before we started is of unknown age, or was reported before a restart.
        carried = {} if self._first else self._carried
        reading = Reading(carried, len(self._now) + sum(self._uncounted.values()), self._uncounted)
        # A copy gives back the room of the entries that were taken.
        self._missing, self._before, self._now = dict(self._before.items()), self._now, {}
        self._carried, self._uncounted = defaultdict(int), defaultdict(int)
        self._first = False
        return reading

    def _take(self, identity: int) -> int:
        return (
            self._before.pop(identity, 0)
            or self._now.pop(identity, 0)
            or self._missing.pop(identity, 0)
        )


def _growth(counted: int, total: int) -> int:
    """A total falls when someone zeroes the counters, or a new flow takes an old one's identity."""
    return total - counted if total > counted else total
