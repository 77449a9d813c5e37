"""The neighbourhood that empties a whole node, for an autoscaler to remove."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.search.simulation import Simulation


def empty_nodes(simulation: Simulation, limit: int | None) -> bool:
    """Empties each node whose pods can all leave within the limit, if that pays.

    Returns whether it emptied any.
    """
    arrays, model = simulation.arrays, simulation.model
    if not simulation.settings["node_cost"]:
        return False
    occupies = arrays.classes["occupies"][arrays.pods["pod_class"]]
    # A node that has just taken pods is passed over, so that few pods move twice.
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
        emptied = all(_rehouse(simulation, p) for p in largest_first)
        if emptied and simulation.pays(simulation.steps[start:]):
            filled.update(step.target for step in simulation.steps[start:])
        else:
            simulation.undo(start)
    return bool(filled)


def _fullness(simulation: Simulation) -> Array:
    arrays = simulation.arrays
    return np.asarray((arrays.gauges[0, :2] * arrays.scale[:2]).max(axis=0))


def _rehouse(simulation: Simulation, p: int) -> bool:
    """Moves a pod to the fullest good node. The score would choose the next one to be emptied."""
    near, _ = simulation.near_best(p, simulation.arrays.occupants > 0)
    return simulation.move_to_first(
        p, near[np.argsort(-_fullness(simulation)[near], kind="stable")]
    )
