"""Merges the rows of any traffic source into one flow for each pair of ends."""

import math
from collections.abc import Iterable

from rescheduler.cluster.records.telemetry import End, Flow

# Far above any network, and low enough that sums stay finite in the planner's float32.
MAX_RATE = 1e18


def merge(rows: Iterable[Flow]) -> tuple[Flow, ...]:
    """Sums the rows into one flow for each pair that carries bytes.

    The result is the same in whatever order the rows came.
    """
    rates: dict[tuple[End, End], float] = {}
    repeated: dict[tuple[End, End], list[float]] = {}
    # One copy of each end, however many flows it has.
    ends: dict[End, End] = {}
    for source, destination, rate in rows:
        if rate > 0:
            pair = ends.setdefault(source, source), ends.setdefault(destination, destination)
            if pair in rates:
                repeated.setdefault(pair, [rates[pair]]).append(rate)
            rates[pair] = rate
    rates.update((pair, math.fsum(each)) for pair, each in repeated.items())
    # A sort holds the GIL throughout, and numbers compare many times as fast as nested tuples.
    rank = {end: i for i, end in enumerate(sorted(ends, key="\0".join))}
    pairs = sorted(rates, key=lambda pair: rank[pair[0]] * len(rank) + rank[pair[1]])
    return tuple(Flow(*pair, rates[pair]) for pair in pairs)
