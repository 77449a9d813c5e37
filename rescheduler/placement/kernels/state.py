"""Putting a pod on a node, with every sum that follows from it."""

from rescheduler.jit import inner, kernel
from rescheduler.placement.kernels.arrays import GAUGE_COUNT, NOWHERE, Arrays


@inner
def _count(m: Arrays, p: int, sign: int) -> None:
    pod = m.pods[p]
    shape = m.shapes[pod["shape"]]
    for n in (pod["node"], pod["shadow"]):
        if n != NOWHERE:
            demand = pod["holds"] if n == pod["home"] else shape["needs"]
            for r in range(m.free.shape[0]):
                m.free[r, n] -= sign * m.demands[demand, r]
    n = pod["node"]
    if n == NOWHERE:
        return
    for g in range(GAUGE_COUNT):
        m.gauges[0, g, n] += sign * m.carried[pod["shape"], 0, g]
        m.gauges[1, g, n] += sign * m.carried[pod["shape"], 1, g]
    for g in range(2):
        m.tenant_load[shape["tenant"], g, n] += sign * m.carried[pod["shape"], 0, g]
    for e in range(shape["first_entry"], shape["end_entry"]):
        entry = m.entries[e]
        m.channels[entry["channel"], 0, n] += sign * entry["hazard"]
        m.channels[entry["channel"], 1, n] += sign * entry["exposure"]
    if shape["occupies"]:
        m.occupants[n] += sign


@inner
def put(m: Arrays, p: int, node: int, shadow: int) -> None:
    _count(m, p, -1)
    m.pods[p]["node"] = node
    m.pods[p]["shadow"] = shadow
    _count(m, p, 1)


@kernel
def place(m: Arrays, p: int, node: int, shadow: int) -> None:
    put(m, p, node, shadow)


@kernel
def count_all(m: Arrays) -> None:
    """Fills the sums, which start empty."""
    for p in range(m.pods.size):
        _count(m, p, 1)
