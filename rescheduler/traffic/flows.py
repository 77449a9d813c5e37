"""What every source does with its rows."""

import math
from collections import defaultdict
from collections.abc import Iterable

from rescheduler.cluster.telemetry import End, Flow

# Far above any network, and low enough that sums stay finite in the planner's float32.
MAX_RATE = 1e18


def merge(rows: Iterable[Flow]) -> tuple[Flow, ...]:
    """One flow for each pair that carries bytes, the same in whatever order the rows came."""
    rates: defaultdict[tuple[End, End], list[float]] = defaultdict(list)
    for source, destination, rate in rows:
        if rate > 0:
            rates[source, destination].append(rate)
    # A sort holds the GIL throughout, and strings compare several times as fast as nested tuples.
    pairs = sorted(rates, key=lambda pair: "\0".join(pair[0] + pair[1]))
    return tuple(Flow(*pair, math.fsum(rates[pair])) for pair in pairs)
