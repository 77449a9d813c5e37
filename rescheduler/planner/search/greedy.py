"""The best single move, again and again: higher tiers first, and tenants in turn within each."""

import heapq
import math

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, WORTH, Array
from rescheduler.planner.kernels.candidates import TIER_MERIT
from rescheduler.planner.kernels.queues import top_of
from rescheduler.planner.kernels.sweep import sweep
from rescheduler.planner.load import excess_load, is_warm
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.search.targets import near_best
from rescheduler.planner.search.turns import Turns

_PAIRS_SWEPT_PER_MOVE = 100_000
_MOST_WAITING_FOR_NODES = 100


def _heap(pods: Array, candidates: Array) -> Array:
    return pods[np.argsort(-candidates["merit"][pods], kind="stable")]


def _heaps(pods: Array, owners: Array, candidates: Array) -> dict[int, Array]:
    """Splits pods by their owners, such as tenants or nodes, into heaps with the best on top."""
    order = np.lexsort((-candidates["merit"][pods], owners))
    names, starts = np.unique(owners[order], return_index=True)
    return dict(zip(names.tolist(), np.split(pods[order], starts[1:]), strict=False))


class Greedy:
    """Makes single moves. With `budgets` they start together; without, each follows the last.

    With `owed` [T], a tenant takes turns until it has had so many, and then the best gain goes.
    """

    def __init__(
        self,
        simulation: Simulation,
        turns: Turns,
        budgets: Budgets | None = None,
        owed: Array | None = None,
    ) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._turns, self._budgets, self._owed = turns, budgets, owed
        self.refused: dict[int, Refusal] = {}
        self._waiting_for_nodes = 0
        # [N]: the nodes that are kept for other moves.
        self.reserved = np.zeros(len(self._model.nodes), bool)

    def run(
        self,
        limit: int | None,
        candidates: Array | None = None,
        pods: Array | bool = True,
        least_merit: float = 0.0,
    ) -> None:
        """Moves `pods` [P] until there are `limit` steps or no move has more than `least_merit`.

        `candidates` saves a sweep.
        """
        simulation = self._simulation
        while not self._spent(limit):
            settled = simulation.arrays.pods["reserved_node"] == NOWHERE
            wanted = self._model.movable & settled & pods
            candidates = (
                simulation.find_candidates(wanted) if candidates is None else candidates.copy()
            )
            before = len(simulation.steps)
            # A move can raise other pods' gains, which only a new sweep finds.
            stretch = 1 + wanted.size * len(self._model.nodes) // _PAIRS_SWEPT_PER_MOVE
            worthwhile = np.flatnonzero(wanted & (candidates["merit"] > least_merit))
            pause = None if self._budgets else before + stretch
            self._drain(worthwhile, candidates, limit, pause, least_merit)
            # What one move opens up for others cannot be used while it is still under way.
            if len(simulation.steps) == before or self._budgets:
                return
            candidates = None

    def _spent(self, limit: int | None) -> bool:
        if self._budgets and self._budgets.halted():
            return True
        return limit is not None and len(self._simulation.steps) >= limit

    def _drain(
        self, pods: Array, candidates: Array, limit: int | None, pause: int | None, least: float
    ) -> None:
        """Takes moves from two sides: the tenant whose turn it is, and the hottest node."""
        simulation, tenants = self._simulation, self._model.tenancy.tenants
        scarce = limit is not None or self._budgets is not None
        shared, own = pods[candidates["evens_load"][pods]], pods[~candidates["evens_load"][pods]]
        by_node = _heaps(shared, simulation.arrays.pods["node"][shared], candidates)
        by_tenant = _heaps(own, self._turns.tenant_of[own] * scarce, candidates)
        hot = np.zeros(len(self._model.nodes), bool)
        hot[list(by_node)] = True
        taken = self._turns.count(simulation.steps)

        def turn(t: int) -> tuple[float, float, int, float, int]:
            merit = candidates["merit"][by_tenant[t][:3]].max(initial=0)
            if self._owed is not None and taken[t] >= self._owed[t]:
                return -(merit // TIER_MERIT), math.inf, 0, -merit, t
            had = self._turns.had(t, taken[t])
            return -(merit // TIER_MERIT), had, -tenants[t].spec.priority, -merit, t

        queue = sorted(map(turn, by_tenant))
        while (queue or by_node) and not self._spent(limit) and len(simulation.steps) != pause:
            n = (
                int(np.where(hot, excess_load(self._model), NO_GAIN).argmax())
                if by_node
                else NOWHERE
            )
            t = queue[0][-1] if queue else NOWHERE
            evener = self._best(by_node[n], candidates, least) if by_node else NOWHERE
            p = self._best(by_tenant[t], candidates, least) if queue else NOWHERE
            if by_node and evener == NOWHERE:
                hot[n] = False
                del by_node[n]
            elif queue and p == NOWHERE:
                heapq.heappop(queue)
            elif by_node and not (
                queue and self._tenant_first(p, evener, candidates, taken, scarce)
            ):
                self._move(evener, candidates, turn=False)
                by_node[n] = self._within_budget(by_node[n], evener, candidates)
            else:
                taken[t] += self._move(p, candidates, turn=True)
                by_tenant[t] = self._within_budget(by_tenant[t], p, candidates)
                heapq.heapreplace(queue, turn(t))

    def _best(self, heap: Array, candidates: Array, least_merit: float) -> int:
        """Returns the pod of a heap with the best merit now, or NOWHERE."""
        arrays, stamp = self._simulation.arrays, self._simulation.stamp
        while (p := top_of(heap, candidates, stamp, least_merit)) != NOWHERE:
            if candidates["stamp"][p] == stamp:
                break
            if refusal := self._refusal(p, candidates):
                self.refused[p], candidates["merit"][p] = refusal, NO_GAIN
            else:
                sweep(arrays, heap[:1], False, candidates)
                candidates["stamp"][p] = stamp
        return p

    def _refusal(self, p: int, candidates: Array) -> Refusal | None:
        """Returns why the budgets make it pointless to look at a pod's moves again, or None."""
        if (budgets := self._budgets) is None:
            return None
        # Where all want the same few nodes, each would be appraised only to be told to wait.
        crowded = self._waiting_for_nodes > _MOST_WAITING_FOR_NODES
        return (budgets.of_node(candidates["node"][p]) if crowded else None) or budgets.of_pod(p)

    def _tenant_first(
        self, p: int, evener: int, candidates: Array, taken: Array, scarce: bool
    ) -> bool:
        """Returns whether a tenant's move goes before the next one that evens out load.

        The larger gain goes first. Evening out takes no more than half of the scarce moves, unless
        it cools a node.
        """
        scarce &= not is_warm(self._model, self._model.node(evener))
        shared = len(self._simulation.steps) - taken.sum()
        greater = candidates["merit"][p] >= candidates["merit"][evener]
        return bool(greater or (scarce and shared > taken.sum()))

    def _within_budget(self, heap: Array, p: int, candidates: Array) -> Array:
        """Refuses at once the pods that share a spent budget with `p`, which may be many."""
        budgets, index = self._budgets, self._model.index
        if budgets is None:
            return heap
        if refusal := budgets.of_tenant(p):
            barred = self._turns.tenant_of[heap] == self._turns.tenant_of[p]
        elif refusal := budgets.of_namespace(p):
            classes = index.labels.spans[index.pod(p).namespace]
            barred = (index.first_pod[classes.start] <= heap) & (
                heap < index.first_pod[classes.stop]
            )
        else:
            return heap
        waiting = heap[barred & (candidates["merit"][heap] > 0)]
        self.refused.update(dict.fromkeys(waiting.tolist(), refusal))
        return _heap(heap[~barred], candidates)

    def _move(self, p: int, candidates: Array, *, turn: bool) -> bool:
        """Takes a pod off its heap, and moves it unless the budgets refuse. Returns whether."""
        simulation, budgets = self._simulation, self._budgets
        candidates["merit"][p] = NO_GAIN
        if budgets and (refusal := budgets.of_pod(p)):
            self.refused[p] = refusal
            return False
        near, gains = near_best(simulation, p), simulation.arrays.costs[WORTH]
        near = near[(gains[near] > self._model.prices[p]) & ~self.reserved[near]]
        if not near.size:
            return False
        # A busy node is worth waiting for: from a lesser one the pod would have to move again.
        idle = near[~budgets.busy_nodes()[near]] if budgets else near
        step = simulation.evaluate(p, int((idle if idle.size else near)[0]))
        if budgets and (refusal := budgets.refusal(p, step.target, step.method)):
            self.refused[p] = refusal
            self._waiting_for_nodes += not idle.size
            return False
        if not simulation.pays([step]):
            return False
        if budgets:
            budgets.take(p, step.origin, step.target, step.method)
        self._turns.takes_turn[p] = turn
        simulation.move(step._replace(lingers=budgets is not None))
        return True
