"""Finds the best move of many pods at once, on as many cores as the process may use."""

import numpy as np

from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array, Arrays, for_a_thread
from rescheduler.planner.kernels.candidates import CANDIDATE
from rescheduler.planner.kernels.sweep import sweep
from rescheduler.planner.model import Model
from rescheduler.planner.state.pod_classes import scheduling_priority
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
    candidates["node"] = candidates["blocked_node"] = candidates["broken"] = NOWHERE
    pods = np.flatnonzero(wanted)
    of_class = arrays.pods["pod_class"][pods]
    # Classes that read the same channels come together.
    tenant, priority = arrays.classes["tenant"], model.index.column(scheduling_priority, int)
    pods = pods[np.argsort((tenant.astype(int) << 33 | priority + 2**32)[of_class], kind="stable")]
    starts = np.flatnonzero(np.diff(arrays.pods["pod_class"][pods])) + 1
    step = max(_PAIRS_IN_A_BATCH // max(nodes, 1), 1)
    batches = np.split(pods, starts[step::step])
    # The threads share it, and each takes the next batch.
    waiting = iter(batches)

    def work(own: Arrays) -> None:
        for batch in waiting:
            sweep(own, batch, scored, candidates)

    if len(batches) > 1:
        on_all_cores(lambda: work(for_a_thread(arrays)))
    elif pods.size:
        sweep(arrays, pods, scored, candidates)
    return candidates
