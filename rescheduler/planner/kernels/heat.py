"""Heat: what nodes use in each part of the day, and the cost of their being too warm.

Amounts are whole millicores and MiB, so their sums are exact. Each kernel takes the nodes from
`start` to `end`. `there` is 1 if the sums hold the pod already, and else 0.
"""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Arrays, unsigned
from rescheduler.runtime.jit import inner

_NONE = np.float32(0)


@inner
def add_heat_costs(m: Arrays, c: int, start: int, end: int, there: int) -> None:
    """Adds to costs[LOCAL] the rise in the square of each node's use above its warm level."""
    out = m.costs[a.LOCAL]
    parts = m.used.shape[0] - 1
    for k in range(parts + 1):
        use = m.uses[c, k]
        price = m.heat_prices[k]
        if use > 0 and price > 0:
            own = np.float32(there * use)
            used = m.used[k]
            warm = m.warm[k]
            tolerated = m.tolerated[k]
            per_unit = m.per_unit[int(k == parts)]
            for n in range(unsigned(start), unsigned(end)):
                over = used[n] - own - warm[n]
                before = max(over, tolerated[n])
                after = max(over + use, tolerated[n])
                out[n] += price * per_unit[n] * (after - before) * (after + before)


@inner
def find_peaks(m: Arrays, c: int, start: int, end: int, there: int) -> None:
    """Sets peaks[:, start:end] to the most CPU and memory in use with a pod of class `c` there."""
    parts = m.used.shape[0] - 1
    cpu = m.peaks[0]
    memory = m.peaks[1]
    more = np.float32((1 - there) * m.uses[c, parts])
    used = m.used[parts]
    for n in range(unsigned(start), unsigned(end)):
        cpu[n] = _NONE
        memory[n] = used[n] + more
    for k in range(parts):
        more = np.float32((1 - there) * m.uses[c, k])
        used = m.used[k]
        for n in range(unsigned(start), unsigned(end)):
            cpu[n] = max(cpu[n], used[n] + more)
