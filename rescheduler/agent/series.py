"""Keeps the exported traffic counters, bounds their number and drops idle ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rescheduler.agent.pods import Name

IDLE_SECONDS = 900.0


@dataclass(slots=True)
class _Counter:
    grew: float
    total: int = 0
    shown: int = 0
    first_scraped: float | None = None


class Series:
    """The byte counters of at most `limit` pairs of workloads.

    `rate()` cannot see the value of a series' first sample. So a new series shows 0 for one scrape
    interval, in which each Prometheus of an HA pair scrapes it.
    """

    def __init__(self, limit: int, scrape_interval: float) -> None:
        self.limit = limit
        self._scrape_interval = scrape_interval
        self._counters: dict[tuple[Name, Name], _Counter] = {}
        # Bytes left out because of the limit.
        self.overflow = 0

    def __len__(self) -> int:
        return len(self._counters)

    def add(self, carried: Mapping[tuple[Name, Name], int], now: float) -> None:
        """Adds a round's bytes to the counters, and drops those that have been idle.

        At the limit a heavier new pair displaces the lightest, and lost bytes go to `overflow`.
        """
        new_pairs = []
        for pair, size in carried.items():
            if counter := self._counters.get(pair):
                counter.total += size
                counter.grew = now
            else:
                new_pairs.append((size, pair))
        idle = IDLE_SECONDS + 2 * self._scrape_interval
        self._counters = {k: each for k, each in self._counters.items() if now - each.grew < idle}
        lightest_last = sorted(self._counters, key=lambda pair: -self._counters[pair].total)
        for size, pair in sorted(new_pairs, reverse=True):
            if len(self._counters) >= self.limit:
                # Light pairs that came first must not keep out one that is worth a move.
                if not lightest_last or self._counters[lightest_last[-1]].total >= size:
                    self.overflow += size
                    continue
                displaced = self._counters.pop(lightest_last.pop())
                self.overflow += displaced.total - displaced.shown
            self._counters[pair] = _Counter(now, size)

    def scrape(self, now: float) -> Iterator[tuple[Name, Name, int]]:
        """Yields the source, destination and value to export for each counter."""
        for (source, destination), counter in self._counters.items():
            if counter.first_scraped is None:
                counter.first_scraped = now
            elif now - counter.first_scraped >= self._scrape_interval:
                counter.shown = counter.total
            yield source, destination, counter.shown
