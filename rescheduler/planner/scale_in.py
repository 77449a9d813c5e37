"""Orders the pods of workloads that scale, so that a scale-in removes the worst placed first.

All workloads shrink in one simulation, a pod at a time. Each first gives up the pod that would go
anyway, which undoes its last scale-out, and then takes that back for one that is worse placed. So
services that talk give up the same nodes, and under `pack` all of them empty the same one.
"""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# So many of a workload's pods are ordered, and for each place so many are looked at afresh.
_MOST_ORDERED, _MOST_COMPARED = 256, 8
# The pod that would go anyway does, unless another is worse placed by this much.
_MARGIN = 0.75
# The pairs of a pod and a node that one call evaluates. Even the least evaluation costs so many.
_MOST_PAIRS, _LEAST_PAIRS = 50_000_000, 500


def removal_orders(
    snapshot: Snapshot,
    policy: Policy,
    now: float,
    least: Mapping[str, int],
    cache: PlanningCache | None = None,
) -> dict[str, list[Pod]]:
    """Returns by workload the pods that it would lose on its way down to `least`, the first first.

    A workload whose pods we would never move gets no order. One is left out if it is not whole just
    now, or comes too late in `least` for the work that one call may do.
    """
    simulation = Simulation(Model(snapshot, policy, History(), now, cache=cache))
    model, orders, shrinking = simulation.model, dict[str, list[Pod]](), []
    evaluations = _MOST_PAIRS // max(len(model.nodes), _LEAST_PAIRS)
    for workload in filter(None, map(model.index.workload, least)):
        rows = [p for p in model.index.rows_of(workload) if model.index.pod(p).alive]
        if model.fixed[rows].any():
            orders[workload.key] = []
        elif model.judged[rows].all() and len(rows) == workload.replicas and evaluations > 0:
            depth = min(len(rows) - max(least[workload.key], 1), _MOST_ORDERED)
            evaluations -= depth * min(len(rows), _MOST_COMPARED)
            orders[workload.key] = []
            shrinking.append((depth, _Shrinking(simulation, rows), orders[workload.key]))
    lowest = _lowest_levels(model, [p for depth, pods, _ in shrinking for p in pods.rows[:depth]])
    for turn in range(_MOST_ORDERED):
        shrinking = [each for each in shrinking if each[0] > turn]
        for _, pods, _ in shrinking:
            pods.remove_next()
        for _, pods, order in shrinking:
            order.append(pods.reconsider(lowest))
    return orders


def _lowest_levels(model: Model, leaving: list[int]) -> Array:
    """Returns [2, N]: the thresholds of even CPU and memory requests once some pods have gone."""
    arrays = model.arrays
    loads = arrays.carried[arrays.pods["pod_class"][leaving], 0, :2].sum(axis=0)
    capacities = [max((1 / scale[scale > 0]).sum(), 1e-9) for scale in arrays.scale[:2]]
    return np.asarray(arrays.thresholds[:2] - (loads / capacities)[:, None])


class _Shrinking:
    """The pods that a workload still has in the simulation."""

    def __init__(self, simulation: Simulation, rows: list[int]) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._pods = {p: self._model.index.pod(p) for p in rows}
        # In each turn: the pods that may go, and the one that would.
        self.rows, self._next = rows, NOWHERE
        self._peer = self._model.graph.peer_of[self._model.class_index(rows[0])]
        # What each pod was last found to cost where it is.
        self._costs = dict.fromkeys(rows, (math.inf, math.inf))
        spreads = sorted(self._pods[rows[0]].spec.spreads, key=lambda each: not each.hard)
        self._spread_over = [self._domains(each.topology_key) for each in spreads]
        gathers = self._model.policy.allow.gathering
        nodes = {p: pod.node for p, pod in self._pods.items()}
        self._apart_in = [] if gathers else [self._domains(well_known.ZONE), nodes]

    def _domains(self, key: str) -> Mapping[int, str | None]:
        nodes = self._model.index.snapshot.nodes
        return {p: label(nodes[pod.node].labels, key) for p, pod in self._pods.items()}

    def _removable(self) -> list[int]:
        """Lists the pods whose removal keeps spreads even, and gathers no more than it must."""
        rows = list(self._pods)
        for domains in self._spread_over:
            counts = Counter(domains[p] for p in self._pods)
            fullest = max(counts[domains[p]] for p in rows)
            rows = [p for p in rows if counts[domains[p]] == fullest]
        for domains in self._apart_in:
            counts = Counter(domains[p] for p in self._pods)
            if len(counts) == 2:
                rows = [p for p in rows if counts[domains[p]] > 1] or rows
        return rows

    def _cost(self, p: int) -> tuple[float, float]:
        """Returns what a pod costs where it is, in the upper tiers and weighed."""
        arrays, n = self._model.arrays, self._model.node(p)
        place(arrays, p, NOWHERE, NOWHERE)
        self._simulation.gains(p)
        place(arrays, p, n, NOWHERE)
        return -float(arrays.tiers[a.TIER_GAIN, n]), -float(arrays.costs[a.GAIN, n])

    def _towards_empty(self, p: int) -> float:
        """Returns a pod's share of a node that packing could do without.

        The cost gives all of it to the last pod, which would point the first at no node.
        """
        arrays, n = self._model.arrays, self._model.node(p)
        return 0.0 if self._model.staying[n] else float(arrays.node_cost[n] / arrays.occupants[n])

    def _badness(self, p: int) -> tuple[float, float]:
        tier, weighed = self._costs[p]
        return tier, weighed + self._towards_empty(p)

    def _is_clearly_worse(self, p: int, other: int, lowest: Array) -> bool:
        """Returns whether a pod is worse placed than another, however far the cluster shrinks.

        What counts as even falls with each pod that goes. So it must also be worse with the
        `lowest` thresholds that there may be.
        """
        thresholds = self._model.arrays.thresholds[:2]
        margin = 0 if self._towards_empty(p) > self._towards_empty(other) else _MARGIN
        tier, weighed = self._badness(other)
        if self._badness(p) <= (tier, weighed + margin):
            return False
        present, thresholds[:] = thresholds.copy(), lowest
        (own_tier, own), (_, others) = self._cost(p), self._cost(other)
        thresholds[:] = present
        return own_tier > tier or not margin or own > others + margin

    def remove_next(self) -> None:
        """Removes the pod with the lowest of our costs, or else the newest."""
        arrays, self.rows = self._model.arrays, self._removable()
        self._next = min(self.rows, key=lambda p: (self._pods[p].rank, -self._pods[p].created))
        place(arrays, self._next, NOWHERE, NOWHERE)
        if self._peer != NOWHERE:
            arrays.traffic_peers["replicas"][self._peer] = len(self._pods) - 1

    def reconsider(self, lowest: Array) -> Pod:
        """Removes the worst placed pod in place of that one, if it is clearly worse. Returns it."""
        arrays, first = self._model.arrays, self._next
        place(arrays, first, int(arrays.pods["home"][first]), NOWHERE)
        self.rows.sort(key=lambda p: (self._towards_empty(p), self._costs[p]), reverse=True)
        rows = list(dict.fromkeys([first, *self.rows[:_MOST_COMPARED]]))
        self._costs |= {p: self._cost(p) for p in rows}
        rows.sort(key=self._badness, reverse=True)
        worst = next((p for p in rows if self._is_clearly_worse(p, first, lowest)), first)
        place(arrays, worst, NOWHERE, NOWHERE)
        return self._pods.pop(worst)
