"""Orders the pods of workloads that scale, so that a scale-in removes the worst placed first.

All workloads shrink in one simulation, a pod of each in turn. So services that talk give up the
same nodes, and under `pack` all of them empty the same one.
"""

import math
from collections import Counter
from collections.abc import Mapping

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import label
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.cache import PlanningCache
from rescheduler.planner.state.history import History

# So many of a workload's pods are ordered, and for each place so many are looked at afresh.
MOST_ORDERED, _MOST_COMPARED = 256, 8
# An order that is written stands unless another pod is worse placed by this much.
_WORTH_A_WRITE = 0.25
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
            depth = min(len(rows) - max(least[workload.key], 1), MOST_ORDERED)
            evaluations -= depth * min(len(rows), _MOST_COMPARED)
            orders[workload.key] = []
            shrinking.append((depth, _Shrinking(simulation, rows), orders[workload.key]))
    for turn in range(MOST_ORDERED):
        shrinking = [each for each in shrinking if each[0] > turn]
        for _, pods, order in shrinking:
            order.append(pods.remove_worst())
    return orders


class _Shrinking:
    """The pods that a workload still has in the simulation."""

    def __init__(self, simulation: Simulation, rows: list[int]) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._pods = {p: self._model.index.pod(p) for p in rows}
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

    def _badness(self, p: int) -> tuple[float, float, float]:
        tier, weighed = self._costs[p]
        return tier, round(weighed + self._towards_empty(p), 3), self._pods[p].created

    def remove_worst(self) -> Pod:
        """Takes the worst placed pod out of the simulation, and returns it."""
        rows, arrays = self._removable(), self._model.arrays
        written = min(rows, key=lambda p: self._pods[p].rank)
        rows.sort(key=lambda p: (self._towards_empty(p), self._costs[p]), reverse=True)
        rows = list(dict.fromkeys([written, *rows[:_MOST_COMPARED]]))
        if self._peer != NOWHERE:
            arrays.traffic_peers["replicas"][self._peer] = len(self._pods) - 1
        self._costs |= {p: self._cost(p) for p in rows}
        worst = max(rows, key=self._badness)
        tier, weighed, _ = self._badness(worst)
        if self._pods[written].rank > 0 and self._badness(written) >= (
            tier,
            weighed - _WORTH_A_WRITE,
        ):
            worst = written
        place(arrays, worst, NOWHERE, NOWHERE)
        return self._pods.pop(worst)
