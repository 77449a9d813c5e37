"""The best single move, again and again, with tenants taking turns when moves are scarce."""

import heapq

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array
from rescheduler.planner.kernels.moves import best_of
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import SimulatedMove, Simulation

_PAIRS_SWEPT_PER_MOVE = 100_000


def _heap(pods: Array, candidates: Array) -> Array:
    return pods[np.argsort(-candidates["gain"][pods], kind="stable")]


class Greedy:
    """With an `allowance` the moves start together; without one, each follows the last."""

    def __init__(self, simulation: Simulation, budgets: Budgets | None = None) -> None:
        self._simulation, self._budgets = simulation, budgets
        self._model = simulation.model
        self._tenant = simulation.arrays.classes["tenant"][simulation.arrays.pods["pod_class"]]
        self.refused: dict[int, Refusal] = {}
        # [N]: the nodes that are kept for other moves.
        self.reserved = np.zeros(len(simulation.model.nodes), bool)

    def tenants_in_need(self, candidates: Array) -> set[int]:
        worthwhile = self._model.movable & (candidates["gain"] > self._simulation.price)
        return set(np.flatnonzero(np.bincount(self._tenant[worthwhile])).tolist())

    def owed_a_turn(self, candidates: Array, planned: list[SimulatedMove]) -> set[int]:
        """The tenants whose single moves come before a long plan, or before drafting one."""
        needy = self.tenants_in_need(candidates)
        served = np.flatnonzero(self.turns(planned)).tolist()
        if not served:
            return needy if len(needy) > 1 else set()
        least = min(map(self._had, served))
        return {t for t in needy.difference(served) if self._had(t) <= least}

    def _had(self, t: int, more: int = 0) -> float:
        """A tenant's recent turns, against its share."""
        tenant = self._model.tenancy.tenants[t]
        earlier = self._budgets.turns_taken(tenant.name) if self._budgets else 0
        return (earlier + more) / tenant.spec.share

    def turns(self, steps: list[SimulatedMove]) -> Array:
        """[T] how many of the steps move each tenant's pods."""
        owners = self._tenant[[step.pod for step in steps]]
        return np.bincount(owners, minlength=len(self._model.tenancy.tenants))

    def run(
        self, limit: int | None, candidates: Array | None = None, tenants: set[int] | None = None
    ) -> None:
        """Until the board has `limit` steps or nothing is worth moving. `found` saves a survey."""
        simulation = self._simulation
        while not self._spent(limit):
            wanted = self._model.movable & (simulation.arrays.pods["reserved_node"] == NOWHERE)
            wanted &= True if tenants is None else np.isin(self._tenant, list(tenants))
            candidates = (
                simulation.find_candidates(wanted) if candidates is None else candidates.copy()
            )
            before = len(simulation.steps)
            pods = np.flatnonzero(wanted & (candidates["gain"] > simulation.price))
            # A move can raise other pods' gains, which only a new survey finds.
            stretch = 1 + wanted.size * len(self._model.nodes) // _PAIRS_SWEPT_PER_MOVE
            self._drain(pods, candidates, limit, None if self._budgets else before + stretch)
            # What one move opens up for others cannot be used while it is still under way.
            if len(simulation.steps) == before or self._budgets:
                return
            candidates = None

    def _spent(self, limit: int | None) -> bool:
        if self._budgets and self._budgets.halted():
            return True
        return limit is not None and len(self._simulation.steps) >= limit

    def _drain(self, pods: Array, candidates: Array, limit: int | None, pause: int | None) -> None:
        simulation, tenants = self._simulation, self._model.tenancy.tenants
        scarce = limit is not None or self._budgets is not None
        owners = self._tenant[pods] if scarce else np.zeros(pods.size, np.int32)
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
        groups = np.split(pods[order], np.cumsum(counts)[:-1])
        heaps = {t: _heap(each, candidates) for t, each in enumerate(groups) if each.size}
        taken = self.turns(simulation.steps)

        def turn(t: int) -> tuple[float, int, float, int]:
            return (
                self._had(t, taken[t]),
                -tenants[t].spec.priority,
                -candidates["gain"][heaps[t][0]],
                t,
            )

        turns = sorted(map(turn, heaps))
        while turns and not self._spent(limit) and len(simulation.steps) != pause:
            t = heapq.heappop(turns)[-1]
            while (
                p := int(best_of(simulation.arrays, heaps[t], candidates, simulation.stamp))
            ) != NOWHERE:
                candidates["gain"][p] = NO_GAIN
                if self._move(p):
                    taken[t] += 1
                    heapq.heappush(turns, turn(t))
                    break
                heaps[t] = self._unbarred(heaps[t], p, candidates)

    def _unbarred(self, heap: Array, p: int, candidates: Array) -> Array:
        """Refuses at once the pods that share a spent budget with p, of which there may be many."""
        budgets, index = self._budgets, self._model.index
        if budgets is None:
            return heap
        if refusal := budgets.of_tenant(p):
            infeasible = np.ones(heap.size, bool)
        elif refusal := budgets.of_namespace(p):
            classes = index.labels.spans[index.pod(p).namespace]
            infeasible = (index.first_pod[classes.start] <= heap) & (
                heap < index.first_pod[classes.stop]
            )
        else:
            return heap
        waiting = heap[infeasible & (candidates["gain"][heap] > self._simulation.price)]
        self.refused.update(dict.fromkeys(waiting.tolist(), refusal))
        return _heap(heap[~infeasible], candidates)

    def _move(self, p: int) -> bool:
        simulation, budgets = self._simulation, self._budgets
        if budgets and (refusal := budgets.refusal(p)):
            self.refused[p] = refusal
            return False
        near, gains = simulation.near_best(p)
        near = near[(gains[near] > simulation.price) & ~self.reserved[near]]
        if budgets and near.size:
            # A busy node is worth waiting for: from a lesser one the pod would have to move again.
            idle = near[~budgets.busy_nodes()[near]]
            if refusal := budgets.refusal(p, int((idle if idle.size else near)[0])):
                self.refused[p] = refusal
                return False
            near = idle
            budgets.take(p, self._model.node(p), int(near[0]))
        if near.size:
            simulation.move(p, int(near[0]), float(gains[near[0]]), lingers=budgets is not None)
        return bool(near.size)
