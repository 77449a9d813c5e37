"""Adds up the hours for which nodes are hot, from one count of them to the next."""

import math

from rescheduler.ledger.records import Ledger, Tally

# A count says nothing of the time after so many seconds.
_STANDS_FOR = 3600.0


class HotHours:
    """The hot node-hours that the ledger has yet to get."""

    def __init__(self) -> None:
        self._tally = Tally()
        self._predicted = self._measured = 0
        self._counted_at = self._entered_at = -math.inf

    def count(self, predicted: int, measured: int, now: float) -> None:
        """Takes the nodes that should be hot now, and those that are."""
        hours = min(max(now - self._counted_at, 0), _STANDS_FOR) / 3600
        self._tally.predicted_hot_node_hours += self._predicted * hours
        self._tally.measured_hot_node_hours += self._measured * hours
        self._predicted, self._measured, self._counted_at = predicted, measured, now

    def enter(self, ledger: Ledger, every: float, now: float) -> None:
        """Hands them to the ledger, at most once in `every` seconds, since that stores it."""
        if self._tally != Tally() and now - self._entered_at >= every:
            ledger.enter(now, self._tally)
            self._tally, self._entered_at = Tally(), now
