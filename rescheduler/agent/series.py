"""The exported counters: bounded in number, born at zero, and gone when idle."""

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
    """`rate()` cannot see what a series holds in its first sample.

    So a new one shows 0 for a scrape interval, in which each Prometheus of an HA pair has its turn.
    """

    def __init__(self, most: int, scrape_interval: float) -> None:
        self.most = most
        self._scrape_interval = scrape_interval
        self._counters: dict[tuple[Name, Name], _Counter] = {}
        # Bytes that found no room.
        self.overflow = 0

    def __len__(self) -> int:
        return len(self._counters)

    def add(self, carried: Mapping[tuple[Name, Name], int], now: float) -> None:
        newcomers = []
        for pair, size in carried.items():
            if counter := self._counters.get(pair):
                counter.total += size
                counter.grew = now
            else:
                newcomers.append((size, pair))
        idle = IDLE_SECONDS + 2 * self._scrape_interval
        self._counters = {k: each for k, each in self._counters.items() if now - each.grew < idle}
        lightest_last = sorted(self._counters, key=lambda pair: -self._counters[pair].total)
        for size, pair in sorted(newcomers, reverse=True):
            if len(self._counters) >= self.most:
                # Chatter that came first must not keep out a flow that is worth a move.
                if not lightest_last or self._counters[lightest_last[-1]].total >= size:
                    self.overflow += size
                    continue
                displaced = self._counters.pop(lightest_last.pop())
                self.overflow += displaced.total - displaced.shown
            self._counters[pair] = _Counter(now, size)

    def scrape(self, now: float) -> Iterator[tuple[Name, Name, int]]:
        for (source, destination), counter in self._counters.items():
            if counter.first_scraped is None:
                counter.first_scraped = now
            elif now - counter.first_scraped >= self._scrape_interval:
                counter.shown = counter.total
            yield source, destination, counter.shown
