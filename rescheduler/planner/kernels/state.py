"""Putting a pod on a node, with every sum that follows from it."""

from rescheduler.planner.kernels.arrays import GAUGE_COUNT, NOWHERE, Arrays
from rescheduler.runtime.jit import inline, inner, kernel


@inline
def _count(m: Arrays, p: int, sign: int) -> None:
    pod = m.pods[p]
    pod_class = m.classes[pod["pod_class"]]
    for n in (pod["node"], pod["reserved_node"]):
        if n != NOWHERE:
            demand = pod["holds"] if n == pod["home"] else pod_class["needs"]
            for r in range(m.free.shape[0]):
                m.free[r, n] -= sign * m.demands[demand, r]
    n = pod["node"]
    if n == NOWHERE:
        return
    for g in range(GAUGE_COUNT):
        m.gauges[0, g, n] += sign * m.carried[pod["pod_class"], 0, g]
        m.gauges[1, g, n] += sign * m.carried[pod["pod_class"], 1, g]
    for e in range(pod_class["first_entry"], pod_class["end_entry"]):
        entry = m.entries[e]
        slot = m.slot_of[entry["channel"]]
        if slot != NOWHERE:
            m.sums_of[slot, 0, n] += sign * entry["hazard"]
            m.sums_of[slot, 1, n] += sign * entry["exposure"]
    if pod_class["occupies"]:
        m.occupants[n] += sign


@inner
def _load(m: Arrays, channel: int) -> None:
    """Sums a channel in the next slot that has not been read since the last time round."""
    hand, count = m.slots[-1], m.slots.size - 1
    while m.slots[hand["channel"]]["used"]:
        m.slots[hand["channel"]]["used"] = False
        hand["channel"] = (hand["channel"] + 1) % count
    slot = hand["channel"]
    hand["channel"] = (slot + 1) % count
    if m.slots[slot]["channel"] != NOWHERE:
        m.slot_of[m.slots[slot]["channel"]] = NOWHERE
    m.slots[slot]["channel"], m.slot_of[channel] = channel, slot
    sums = m.sums_of[slot]
    for side in range(2):
        sums[side, :] = 0.0
    for i in range(m.channel_start[channel], m.channel_start[channel + 1]):
        entry = m.entries[m.channel_entries[i]]
        pod_class = m.classes[entry["pod_class"]]
        for p in range(pod_class["first_pod"], pod_class["end_pod"]):
            n = m.pods[p]["node"]
            if n != NOWHERE:
                sums[0, n] += entry["hazard"]
                sums[1, n] += entry["exposure"]


@inline
def summed(m: Arrays, channel: int) -> int:
    """The channel's row of `sums_of`, good until the next call. No pod may be lifted."""
    if m.slot_of[channel] == NOWHERE:
        _load(m, channel)
    slot: int = m.slot_of[channel]
    m.slots[slot]["used"] = True
    return slot


@kernel
def place(m: Arrays, p: int, node: int, reserved_node: int) -> None:
    _count(m, p, -1)
    m.pods[p]["node"] = node
    m.pods[p]["reserved_node"] = reserved_node
    _count(m, p, 1)


@kernel
def count_all(m: Arrays) -> None:
    """Fills the sums, which start empty."""
    for p in range(m.pods.size):
        _count(m, p, 1)
