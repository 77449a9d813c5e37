"""Turns the running totals of flows into new bytes between addresses, counting each byte once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rescheduler.agent.conntrack import Flow

# The packed addresses of the end that opened the connection and of the end that answered.
Pair = tuple[bytes, bytes]
_STAMPS = 3


class Reading(NamedTuple):
    """One round's result: the new bytes by pair of addresses, and the number of flows."""

    carried: dict[Pair, int]
    flows: int
    # Flows that began with accounting off, by pair.
    uncounted: dict[Pair, int]


class Meter:
    """The last byte count of each flow, from which it computes each round's growth.

    Each round, call `listed` for the whole table, `ended` for the queued events, then `read`.
    `ended` may also come between rounds, but not within the listing: an event must not overtake its
    flow's row, which would then count as a new flow.
    """

    def __init__(self) -> None:
        # A flow's total, times `_STAMPS`, plus the stamp of the round that last listed it. A tuple
        # or a table for each round would double the memory of a full node.
        self._seen: dict[int, int] = {}
        self._rounds = self._flows = 0
        self._carried: dict[Pair, int] = defaultdict(int)
        self._uncounted: dict[Pair, int] = defaultdict(int)

    def listed(self, flows: Sequence[Flow]) -> None:
        """Counts the growth of a batch of flows from the table."""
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
        """Counts the last bytes of flows that have ended, and forgets those flows."""
        for identity, source, destination, total in flows:
            counted = self._seen.pop(identity, 0) // _STAMPS
            if total is not None and total != counted:
                self._carried[source, destination] += _growth(counted, total)

    def read(self) -> Reading:
        """Ends the round and returns its reading. The first round reports no bytes."""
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
    """Returns the bytes since the last count, or the whole total if it has fallen.

    A total falls when someone zeroes the counters, or a new flow takes an old one's identity.
    """
    return total - counted if total > counted else total
