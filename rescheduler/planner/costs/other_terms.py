"""The weighed terms that are no criterion: pod slots, traffic, and nodes in use."""

import numpy as np

from rescheduler.planner.costs.criteria import LOAD
from rescheduler.planner.costs.terms import CostTerms, in_mean_nodes
from rescheduler.planner.filters import node_resources as r

# Counts of pods differ more than loads do, and matter only once a node could run out of slots.
SLOTS_BAND, SLOTS_FLOOR = 0.1, 0.45
# A flow at `worthAMove` must pay for its move, and not merely tie with it.
TRAFFIC_MARGIN = 1.1
# What keeping a node costs under `objective: pack`, in moves. A node holds 110 pods by default.
NODE_COST = 150.0


def pod_slots(terms: CostTerms, k: int) -> None:
    """Evens out the share of each node's pod slots that is taken, at CPU's and memory's weight."""
    slots = in_mean_nodes(terms.needs[:, r.SLOTS], terms.resources.capacity[r.SLOTS])
    terms.even_out(k, *slots, LOAD * terms.weights[:, :2].sum(axis=1), SLOTS_BAND, SLOTS_FLOOR)


def traffic(terms: CostTerms, _: int) -> None:
    """Costs each byte that leaves its node, its zone and its region."""
    config = terms.policy.traffic
    per_byte = min(1.0, 2 * config.weight) * TRAFFIC_MARGIN / config.worth_a_move
    distances = np.diff([0, config.costs.node, config.costs.zone, config.costs.region])
    terms.settings["byte_cost"] = per_byte * distances
    terms.settings["max_server_load"] = config.max_server_load
    terms.settings["traffic_weight"] = config.weight


def packing(terms: CostTerms, k: int) -> None:
    """Costs each node in use, under `objective: pack`."""
    terms.settings["node_cost"] = NODE_COST if terms.policy.objective == "pack" else 0.0
    terms.settings["occupancy_terms"] = 1 << k
