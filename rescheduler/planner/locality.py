"""Measures how much traffic stays within a node, a zone and a region, as the model is now."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.kernels.traffic import POTENTIAL, SHARES, local_shares
from rescheduler.planner.model import Model
from rescheduler.planner.state.workloads import Workload


def edge_shares(model: Model, edges: Array | slice = slice(None)) -> Array:
    """Returns [E, SHARES]: the shares of each edge's bytes that stay local.

    `local_shares` defines the columns.
    """
    chosen = model.graph.edges[edges]
    shares = np.zeros((len(chosen), SHARES))
    if len(chosen):
        local_shares(model.arrays, chosen, shares)
    return shares


def cross_node_bytes(model: Model, workload: Workload) -> float:
    """Returns the bytes per second to and from one workload that leave a node."""
    graph = model.graph
    mine = graph.edges_of(workload)
    return float(graph.rates[mine] @ (1 - edge_shares(model, mine)[:, a.NODE_LEVEL]))


def potentials(model: Model) -> Array:
    """Returns [E]: the most that moving the ends of each edge could still save, in moves."""
    graph = model.graph
    apart = graph.edges[:, 0] != graph.edges[:, 1]
    return np.asarray(apart * graph.steady_rates * edge_shares(model)[:, POTENTIAL])
