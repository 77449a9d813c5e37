"""`objective: pack`: empties whole nodes, for an autoscaler to remove."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.search.simulation import Simulation


def pack(simulation: Simulation, limit: int | None) -> None:
    """A node is started on only if every pod that keeps it can leave, within the limit."""
    arrays, model = simulation.arrays, simulation.model
    occupies = arrays.classes["occupies"][arrays.pods["pod_class"]]
    # A node that has just taken pods comes last, so that few pods move twice.
    filled: set[int] = set()
    # The fewest evictions first, and of those the least load.
    for node in np.lexsort((_fullness(simulation), arrays.occupants)).tolist():
        pods = np.flatnonzero((arrays.pods["node"] == node) & occupies)
        start = len(simulation.steps)
        if not pods.size or node in filled or not model.movable[pods].all():
            continue
        if limit is not None and start + pods.size > limit:
            break
        size = arrays.carried[arrays.pods["pod_class"][pods], 0, :2].max(axis=1)
        largest_first = pods[np.argsort(-size, kind="stable")].tolist()
        if all(_rehouse(simulation, p) for p in largest_first) and simulation.profit(start) > 0:
            filled.update(step.target for step in simulation.steps[start:])
        else:
            simulation.undo(start)


def _fullness(simulation: Simulation) -> Array:
    return np.asarray((simulation.arrays.gauges[0, :2] * simulation.arrays.scale[:2]).max(axis=0))


def _rehouse(simulation: Simulation, p: int) -> bool:
    """To the fullest good node. The score would choose the emptiest, which is the next to go."""
    arrays = simulation.arrays
    # Requests are checked by fit. Measured use must not pass what the node has, either.
    load = arrays.gauges[0, :2] + arrays.carried[simulation.model.class_index(p), 0, :2, None]
    bearable = (load * arrays.scale[:2] <= 1 + 1e-9).all(axis=0)
    near, _ = simulation.near_best(p, bearable & (arrays.occupants > 0))
    return simulation.move_to_first(
        p, near[np.argsort(-_fullness(simulation)[near], kind="stable")]
    )
