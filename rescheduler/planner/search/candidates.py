"""Finds the best move of many pods at once, on as many cores as the process may use."""

from collections import deque
from contextlib import suppress

import numpy as np

from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays, scratch
from rescheduler.planner.kernels.candidates import CANDIDATE
from rescheduler.planner.kernels.sweep import CHAMPION, CHAMPIONS_PER_GROUP, sweep
from rescheduler.planner.model import Model
from rescheduler.runtime.cores import on_all_cores

# Pairs of a pod class and a node. Below this, threads cost more than they save.
_PAIRS_IN_A_BATCH = 1 << 20


def find_candidates(model: Model, wanted: Array, scored: bool) -> Array:
    """Returns [P] CANDIDATE: the best move of each pod that is `wanted`.

    The number of cores has no bearing on the result.
    """
    arrays, nodes = model.arrays, len(model.nodes)
    candidates = np.zeros(arrays.pods.size, CANDIDATE)
    candidates["gain"] = candidates["merit"] = candidates["blocked"] = NO_GAIN
    candidates["blocked_node"] = candidates["broken"] = NOWHERE
    classes = np.flatnonzero(np.bincount(arrays.pods["pod_class"][wanted]))
    # Classes that read the same channels come together.
    priority = np.array([model.index.classes[c].spec.priority for c in classes.tolist()])
    classes = classes[np.lexsort((priority, arrays.classes["tenant"][classes]))]
    batches = deque(np.array_split(classes, 1 + classes.size * nodes // _PAIRS_IN_A_BATCH))

    def work(own: Arrays) -> None:
        chosen = np.zeros(nodes, np.uint32)
        champions = np.zeros(CHAMPIONS_PER_GROUP * nodes, CHAMPION)
        with suppress(IndexError):
            while True:
                sweep(own, batches.popleft(), wanted, scored, candidates, chosen, champions)

    def in_thread() -> None:
        fresh = scratch(nodes, arrays.slot_of.size, arrays.benefit.size, arrays.replicas.shape[1])
        work(arrays._replace(pods=arrays.pods.copy(), **fresh))

    if len(batches) > 1:
        on_all_cores(in_thread)
    elif classes.size:
        work(arrays)
    return candidates
