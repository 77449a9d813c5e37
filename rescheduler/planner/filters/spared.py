"""Finds the nodes that are about to be removed, and that a move must therefore not fill."""

from collections import Counter

import numpy as np

from rescheduler.config.policy import Policy
from rescheduler.planner.filters.node_resources import CPU, MEMORY, NodeResources
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.state.autoscalers import Autoscalers
from rescheduler.planner.state.history import MultiStepPlan
from rescheduler.planner.state.index import ClusterIndex

# The Cluster Autoscaler's default. Karpenter has none, and takes the emptiest nodes first.
_UNDERUSED = 0.5


def spared_nodes(
    index: ClusterIndex,
    resources: NodeResources,
    autoscalers: Autoscalers,
    policy: Policy,
    multi_step: MultiStepPlan,
    short_lived: Array,
) -> Array:
    """Returns [N] bool: the nodes that we are emptying, or that an autoscaler would reclaim.

    The pods of the `short_lived` classes [C] keep no node.
    """
    if not autoscalers.removable.any():
        return np.zeros(len(index.nodes), bool)
    nodes = index.placements["node"]
    lasting = (nodes != NOWHERE) & ~short_lived[index.placements["pod_class"]]
    rows = np.flatnonzero(autoscalers.occupying & lasting)
    if policy.objective == "pack":
        occupants = np.bincount(nodes[rows], minlength=len(index.nodes))
        emptying = _being_emptied(index, occupants, multi_step)
        visited = nodes[autoscalers.occupying & (nodes != NOWHERE) & ~lasting]
        emptying[visited] |= occupants[visited] == 0
        return np.asarray(autoscalers.removable & emptying)
    return _reclaimable(index, resources, autoscalers, lasting)


def _being_emptied(index: ClusterIndex, occupants: Array, multi_step: MultiStepPlan) -> Array:
    steps = [step for group in multi_step for step in group]
    leaving, targets = Counter(step.origin for step in steps), {step.target for step in steps}
    emptied = np.zeros(occupants.size, bool)
    for name in leaving.keys() - targets:
        if (n := index.nodes.row_of.get(name)) is not None:
            emptied[n] = leaving[name] >= occupants[n]
    return emptied


def _reclaimable(
    index: ClusterIndex, resources: NodeResources, autoscalers: Autoscalers, lasting: Array
) -> Array:
    """Returns the empty nodes, and the emptiest underused ones that the others have room for.

    `lasting` [P] has the pods that count. Room is taken as a total, so it errs towards sparing.
    """
    pods, count = index.placements, len(index.nodes)
    rows = np.flatnonzero(autoscalers.occupying & lasting)

    def requested(chosen: Array) -> Array:
        held, nodes = resources.demands[pods["holds"][chosen]], pods["node"][chosen]
        return np.array([np.bincount(nodes, each, count) for each in held.T], float)

    taken, to_move = requested(np.flatnonzero(lasting)), requested(rows)
    share = (taken / resources.capacity.clip(1))[[CPU, MEMORY]].max(axis=0)
    occupied = np.bincount(pods["node"][rows], minlength=count) > 0
    spared = autoscalers.removable & ~occupied
    underused = autoscalers.removable & occupied & (share < _UNDERUSED)
    if underused.any():
        underused &= ~autoscalers.blocked()
    free = (resources.capacity - taken).clip(0) * (index.nodes.open & ~spared)
    room, order = free.sum(axis=1), np.argsort(share, kind="stable")
    for n in order[underused[order]].tolist():
        if (left := room - free[:, n] - to_move[:, n]).min() >= 0:
            room, spared[n] = left, True
    return np.asarray(spared)
