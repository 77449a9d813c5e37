"""Measures how much traffic stays within a node, a zone and a region, as the model is now."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.kernels.traffic import EVEN_SHARE, SHARES, local_shares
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


def crossing_costs(model: Model) -> Array:
    """Returns [E]: what each edge would still save, in moves, if its ends were together."""
    graph = model.graph
    shares = edge_shares(model)
    shares[:, a.NODE_LEVEL] = shares[:, EVEN_SHARE]
    apart = graph.edges[:, 0] != graph.edges[:, 1]
    return np.asarray(
        apart * graph.steady_rates * ((1 - shares[:, :3]) @ model.arrays.settings["byte_cost"][0])
    )
