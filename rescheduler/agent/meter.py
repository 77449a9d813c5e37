"""From the running totals of flows to new bytes between addresses, each byte once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rescheduler.agent.conntrack import Flow

# The packed addresses of the end that opened the connection and of the end that answered.
Pair = tuple[bytes, bytes]
_STAMPS = 3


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
        # A flow's total, times `_STAMPS`, plus the stamp of the round that last listed it. A tuple
        # or a table for each round would double the memory of a full node.
        self._seen: dict[int, int] = {}
        self._rounds = self._flows = 0
        self._carried: dict[Pair, int] = defaultdict(int)
        self._uncounted: dict[Pair, int] = defaultdict(int)

    def listed(self, flows: Sequence[Flow]) -> None:
        self._flows += len(flows)
        stamp = self._rounds % _STAMPS
        for identity, source, destination, total in flows:
            if total is None:
                self._uncounted[source, destination] += 1
                continue
            counted = self._seen.get(identity, 0) // _STAMPS
            self._seen[identity] = total * _STAMPS + stamp
            if total != counted:
                self._carried[source, destination] += _growth(counted, total)

    def ended(self, flows: Sequence[Flow]) -> None:
        for identity, source, destination, total in flows:
            counted = self._seen.pop(identity, 0) // _STAMPS
            if total is not None and total != counted:
                self._carried[source, destination] += _growth(counted, total)

    def read(self) -> Reading:
        # What flows carried before we started is of unknown age, or was reported before a restart.
        reading = Reading(self._carried if self._rounds else {}, self._flows, self._uncounted)
        self._carried, self._uncounted, self._flows = defaultdict(int), defaultdict(int), 0
        self._rounds += 1
        # A listing can skip a flow and an event can be late, so one absence is not its end.
        stale = self._rounds % _STAMPS
        for identity in [key for key, value in self._seen.items() if value % _STAMPS == stale]:
            del self._seen[identity]
        return reading


def _growth(counted: int, total: int) -> int:
    """A total falls when someone zeroes the counters, or a new flow takes an old one's identity."""
    return total - counted if total > counted else total
