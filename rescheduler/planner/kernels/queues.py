"""The queue of single moves: a heap of pods, each refreshed only as it reaches the top."""

from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array
from rescheduler.runtime.jit import kernel

# A refreshed merit is taken if it is this near the best that any other pod could have.
_GOOD_ENOUGH = 0.97


@kernel
def top_of(heap: Array, candidates: Array, stamp: int, least: float) -> int:
    """Returns the pod of a max-heap with the best merit, if that is above `least`, or NOWHERE.

    Gains mostly shrink as other pods move, so a stale one is an upper bound. If the pod's is stale,
    the caller refreshes it and asks again. It takes a pod out by setting its merit to NO_GAIN.
    """
    while heap.size:
        p = heap[0]
        at = 0
        merit = candidates[p]["merit"]
        rival = NO_GAIN
        for child in range(1, min(3, heap.size)):
            rival = max(rival, candidates[heap[child]]["merit"])
        if merit > least and (candidates[p]["stamp"] != stamp or merit >= _GOOD_ENOUGH * rival):
            return int(p)
        if rival <= least:
            break
        while 2 * at + 1 < heap.size:
            child = 2 * at + 1
            if child + 1 < heap.size:
                child += candidates[heap[child + 1]]["merit"] > candidates[heap[child]]["merit"]
            if candidates[heap[child]]["merit"] <= merit:
                break
            heap[at] = heap[child]
            heap[child] = p
            at = child
    return NOWHERE
