"""Putting a pod on a node, with every sum and count that follows from it."""

from rescheduler.planner.kernels.arrays import NOWHERE, Arrays, unsigned, whole
from rescheduler.planner.kernels.counters import count, mixed
from rescheduler.runtime.jit import inner, kernel

# Rows of `gauges` and `carried`. A slot of `sums_of` has a hazard in place of the load.
LOAD, EXPOSURE = range(2)
HAZARD = LOAD


@inner
def _add(m: Arrays, p: int, sign: int) -> None:
    pod = m.pods[p]
    c = unsigned(pod["pod_class"])
    pod_class = m.classes[c]
    for side in range(2):
        node = pod["reserved_node"] if side else pod["node"]
        if node != NOWHERE:
            demand = unsigned(pod["holds"] if node == pod["home"] else pod_class["needs"])
            for r in range(m.free.shape[0]):
                m.free[r, unsigned(node)] -= sign * m.demands[demand, r]
            for i in range(pod_class["first_counter"], pod_class["end_counter"]):
                counter = m.counters[unsigned(m.class_counters[unsigned(i)])]
                count(m, counter, pod, side == 1, sign)
    if pod["node"] == NOWHERE:
        return
    n = unsigned(pod["node"])
    for g in range(m.gauge_kinds.size):
        m.gauges[LOAD, g, n] += sign * m.carried[c, LOAD, g]
        m.gauges[EXPOSURE, g, n] += sign * m.carried[c, EXPOSURE, g]
    for k in range(m.used.shape[0]):
        m.used[k, n] += sign * m.uses[c, k]
    for e in range(pod_class["first_entry"], pod_class["end_entry"]):
        entry = m.entries[e]
        slot = m.slot_of[entry["channel"]]
        if slot != NOWHERE:
            m.sums_of[slot, HAZARD, n] += sign * entry["hazard"]
            m.sums_of[slot, EXPOSURE, n] += sign * entry["exposure"]
    if pod_class["traffic_peer"] != NOWHERE:
        m.placement_hashes[pod_class["traffic_peer"]] += sign * (mixed(mixed(1, n), 0) >> 16)
    if pod_class["occupies"]:
        m.occupants[n] += sign


@inner
def put(m: Arrays, p: int, node: int, reserved_node: int) -> None:
    """Puts pod `p` on a node. It is `place`, for kernels."""
    # A loop, so that `_add` is compiled in once.
    for sign in range(-1, 2, 2):
        _add(m, p, sign)
        m.pods[p]["node"] = node
        m.pods[p]["reserved_node"] = reserved_node


@inner
def _load(m: Arrays, channel: int) -> None:
    """Sums a channel in the next slot that has not been read since the last time round."""
    hand = m.slots[-1]
    slots = m.slots.size - 1
    while m.slots[hand["channel"]]["used"]:
        m.slots[hand["channel"]]["used"] = False
        hand["channel"] = (hand["channel"] + 1) % slots
    slot = hand["channel"]
    hand["channel"] = (slot + 1) % slots
    if m.slots[slot]["channel"] != NOWHERE:
        m.slot_of[m.slots[slot]["channel"]] = NOWHERE
    m.slots[slot]["channel"] = channel
    m.slot_of[channel] = slot
    sums = m.sums_of[slot]
    for side in range(2):
        sums[side, :] = 0.0
    for i in range(m.channel_start[channel], m.channel_start[channel + 1]):
        entry = m.entries[m.channel_entries[i]]
        pod_class = m.classes[entry["pod_class"]]
        for p in range(pod_class["first_pod"], pod_class["end_pod"]):
            n = m.pods[p]["node"]
            if n != NOWHERE:
                sums[HAZARD, n] += entry["hazard"]
                sums[EXPOSURE, n] += entry["exposure"]


@inner
def summed(m: Arrays, channel: int) -> int:
    """Returns a channel's row of `sums_of`, which is good until the next call."""
    if m.slot_of[channel] == NOWHERE:
        _load(m, channel)
    slot = whole(m.slot_of[channel])
    m.slots[slot]["used"] = True
    return slot


@kernel
def place(m: Arrays, p: int, node: int, reserved_node: int) -> None:
    """Puts pod `p` on a node, and reserves its room on another. Either may be NOWHERE."""
    put(m, p, node, reserved_node)


@kernel
def count_all(m: Arrays) -> None:
    """Fills the sums and the counters, which start empty."""
    for p in range(m.pods.size):
        _add(m, p, 1)
