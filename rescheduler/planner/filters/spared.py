"""Finds the nodes that are about to be removed, and that a move must therefore not fill."""

from collections import Counter

import numpy as np

from rescheduler.config.policy import Policy
from rescheduler.planner.filters.autoscalers import Autoscalers
from rescheduler.planner.filters.node_resources import NodeResources
from rescheduler.planner.kernels.arrays import NOWHERE, ZONE_LEVEL, Array
from rescheduler.planner.state.history import MultiStepPlan
from rescheduler.planner.state.index import ClusterIndex
from rescheduler.planner.state.pod_classes import occupies, replica_count


def spared_nodes(
    index: ClusterIndex,
    resources: NodeResources,
    autoscalers: Autoscalers,
    policy: Policy,
    multi_step: MultiStepPlan,
) -> Array:
    """Returns [N] bool: the nodes that we are emptying, or that an autoscaler would reclaim.

    Short-lived pods keep no node.
    """
    if not autoscalers.removable.any():
        return np.zeros(len(index.nodes), bool)
    nodes, lasting = index.placements["node"], autoscalers.lasting
    occupants = np.bincount(nodes[autoscalers.occupying & lasting], minlength=len(index.nodes))
    if policy.objective == "pack":
        emptying = _being_emptied(index, occupants, multi_step)
        visited = nodes[autoscalers.occupying & (nodes != NOWHERE) & ~lasting]
        emptying[visited] |= occupants[visited] == 0
        return np.asarray(autoscalers.removable & emptying)
    spared = _reclaimable(index, resources, autoscalers, occupants > 0)
    if spared.any() and not policy.allow.gathering:
        spared[_needed_for_zones(index, autoscalers.shares, spared)] = False
    return spared


def _being_emptied(index: ClusterIndex, occupants: Array, multi_step: MultiStepPlan) -> Array:
    steps = [step for group in multi_step for step in group]
    leaving, targets = Counter(step.origin for step in steps), {step.target for step in steps}
    emptied = np.zeros(occupants.size, bool)
    for name in leaving.keys() - targets:
        if (n := index.nodes.row_of.get(name)) is not None:
            emptied[n] = leaving[name] >= occupants[n]
    return emptied


def _reclaimable(
    index: ClusterIndex, resources: NodeResources, autoscalers: Autoscalers, occupied: Array
) -> Array:
    """Returns the empty nodes, and the emptiest underused ones that the others have room for.

    Room is taken as a total, so it errs towards sparing.
    """
    pods, count = index.placements, len(index.nodes)

    def requested(chosen: Array) -> Array:
        held, nodes = resources.demands[pods["holds"][chosen]], pods["node"][chosen]
        return np.array([np.bincount(nodes, each, count) for each in held.T], float)

    taken = requested(autoscalers.lasting)
    to_move = requested(autoscalers.lasting & autoscalers.occupying)
    spared = autoscalers.removable & ~occupied
    underused = autoscalers.removable & occupied & (autoscalers.shares < autoscalers.underused)
    underused &= ~autoscalers.blocked
    free = (resources.capacity - taken).clip(0) * (index.nodes.open & ~spared)
    room, order = free.sum(axis=1), np.argsort(autoscalers.shares, kind="stable")
    for n in order[underused[order]].tolist():
        if (left := room - free[:, n] - to_move[:, n]).min() >= 0:
            room, spared[n] = left, True
    return np.asarray(spared)


def _needed_for_zones(index: ClusterIndex, shares: Array, spared: Array) -> list[int]:
    """Lists the fullest node of each zone that would have none, while replicas could use it."""
    zones, is_open = index.nodes.levels[ZONE_LEVEL], index.nodes.open
    replicas = (index.column(replica_count, int) * index.column(occupies, bool)).max(initial=0)
    staying, needed = set(zones[is_open & ~spared].tolist()), []
    order = np.argsort(-shares, kind="stable")
    for n in order[(is_open & spared)[order]].tolist():
        if zones[n] not in staying and len(staying) < replicas:
            staying.add(zones[n])
            needed.append(n)
    return needed
