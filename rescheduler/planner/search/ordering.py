"""The orderer: from a placement to moves that lead there, each of which fits at its turn."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rescheduler.planner.filters.table import ROOM_FILTERS, bits
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.tiers import waived
from rescheduler.planner.search.ranking import ranked
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import near_best, need_of
from rescheduler.planner.search.turns import Turns

# What another pod's move may lift, and of those what a pod fails when its own old place bars it.
_PASSING = ROOM_FILTERS | bits(lambda each: each.rules or each.setting == "loses_must")
_BARRED_BY_ITSELF = bits(
    lambda each: each.rules and each.code in ("topology-spread", "anti-affinity")
)
_MOST_ATTEMPTS = 3


def in_order(
    simulation: Simulation, goal: dict[int, int], limit: int | None, turns: Turns
) -> list[SimulatedMove]:
    """Returns steps toward `goal`, which maps pods to nodes, in groups that pay. It makes none.

    There are never more than `limit` with those that the simulation has. If a pod cannot get to its
    goal, the moves that were only for its sake are left out.
    """
    start, best = len(simulation.steps), list[SimulatedMove]()
    for _ in range(_MOST_ATTEMPTS):
        goal = ranked(simulation, goal)
        found = []
        for patient in (False, True):
            Ordering(simulation, goal).follow(limit, turns, patient=patient)
            found.append(steps := simulation.undo(start))
            if len({step.pod for step in steps}) == len(steps) == len(goal):
                return max(best, steps, key=simulation.profit)
        steps = max(found, key=simulation.profit)
        best, reached = max(best, steps, key=simulation.profit), ends(steps)
        if len(reached) == len(goal):
            break
        goal = reached
    return best


def ends(steps: list[SimulatedMove]) -> dict[int, int]:
    """Returns the pods that these steps leave on another node, with that node."""
    origins = {step.pod: step.origin for step in reversed(steps)}
    targets = {step.pod: step.target for step in steps}
    return {p: n for p, n in targets.items() if n != origins[p]}


class Ordering:
    """Takes pods to their goals. `goal` maps pods to nodes, the most valuable first.

    A pod that stands in the way goes ahead of its turn. Only where all of them wait for each other
    does one step aside, through a third node.
    """

    def __init__(self, simulation: Simulation, goal: dict[int, int]) -> None:
        self._simulation = simulation
        self._model = model = simulation.model
        self._goal = dict(goal)
        # What the pod whose turn it is gains in the upper tiers, to which soft filters give way.
        self._tier = 0
        # The pods that are to leave each node, and those of each workload that are to move.
        self._leaving = defaultdict(list)
        self._replicas = defaultdict(list)
        # [R, N]: what will be free once every pod is at its goal.
        self._spare = model.arrays.free.copy()
        for p, target in goal.items():
            self._leaving[model.node(p)].append(p)
            self._replicas[model.pod_class(p).workload].append(p)
            self._spare[:, model.node(p)] += need_of(simulation, p)
            self._spare[:, target] -= need_of(simulation, p)

    def follow(self, limit: int | None, turns: Turns, *, patient: bool) -> None:
        """Makes the moves, until there are `limit` steps, and takes back a tail that does not pay.

        If it is `patient`, a node takes no pod before those that are to leave it have had their
        turn. That makes larger groups, but leaves the most room to those that wait for each other.
        """
        simulation = self._simulation
        start = paid = len(simulation.steps)
        waiting = list(self._leavers_first() if patient else self._goal)
        # A step that is refused at its turn may be allowed after the others.
        for _ in range(2):
            refused, at = [], 0
            while waiting and len(simulation.steps) != limit:
                if paid == len(simulation.steps) and not patient:
                    # No turn comes before a gain in an upper tier.
                    at = 0 if self._gain_in_tiers(waiting[0]) > 0 else turns.next_of(waiting)
                p = waiting.pop(min(at, len(waiting) - 1))
                if self._arrived(p):
                    continue
                if not self.bring(p, self._gain_in_tiers(p), limit):
                    refused.append(p)
                elif simulation.pays(simulation.steps[paid:]):
                    paid = len(simulation.steps)
            waiting = refused
        simulation.undo(start + sum(map(len, simulation.grouped(simulation.steps[start:]))))

    def bring(self, p: int, tier: int, limit: int | None = None) -> bool:
        """Moves a pod to its goal, after any that are in its way, or else changes nothing.

        `tier` is what they gain together in the upper tiers. Returns whether the pod got there.
        """
        simulation, start = self._simulation, len(self._simulation.steps)
        self._tier = tier
        self._retargeted: list[tuple[int, int]] = []
        stepped_aside: set[int] = set()
        while not self._arrived(p) and len(simulation.steps) != limit:
            blocked = self._advance(p)
            if not blocked:
                continue
            # The pod itself comes last, since it has nobody to make way for unless it bars itself.
            ready = (q for q in (*blocked[1:], p) if q not in stepped_aside)
            if (q := next((q for q in ready if self._step_aside(q, blocked)), None)) is None:
                break
            stepped_aside.add(q)
        if self._arrived(p):
            return True
        simulation.undo(start)
        for q, node in reversed(self._retargeted):
            self._retarget(q, node)
        return False

    def _leavers_first(self) -> Iterator[int]:
        """Yields the pods in their order, but each after those that are to leave its goal."""
        seen: set[int] = set()
        for first in self._goal:
            stack = [(first, False)]
            while stack:
                p, expanded = stack.pop()
                if expanded:
                    yield p
                elif p not in seen:
                    seen.add(p)
                    stack.append((p, True))
                    stack += [(q, False) for q in reversed(self._leaving[self._goal[p]])]

    def _arrived(self, p: int) -> bool:
        return self._model.node(p) == self._goal[p]

    def _gain_in_tiers(self, p: int) -> int:
        return 0 if self._arrived(p) else self._simulation.evaluate(p, self._goal[p]).tier

    def _advance(self, p: int) -> list[int]:
        """Moves pod `p`, or else the nearest pod that it waits for and that can go.

        Returns nothing if one has moved, and else the pods that wait, the nearest first.
        """
        simulation, queue, seen, blocked = self._simulation, [p], {p}, []
        for q in queue:
            step = simulation.evaluate(q, self._goal[q])
            failures = simulation.forbids(step, self._tier)
            # Under `pack` the goal wastes the least room, and elsewhere the score may do better.
            may_choose = not self._talks(q) and (failures or not simulation.packs)
            if may_choose and self._settle(q, step):
                return []
            if not failures:
                simulation.move(step)
                return []
            if not failures & ~_PASSING:
                blocked.append(q)
                more = [each for each in self._in_the_way(q, failures) if each not in seen]
                seen.update(more)
                queue += more
        return blocked or [p]

    def _talks(self, p: int) -> bool:
        return bool(
            self._model.arrays.classes["traffic_peer"][self._model.class_index(p)] != NOWHERE
        )

    def _in_the_way(self, p: int, failures: int) -> list[int]:
        """Returns the pods whose move may let pod `p` go, first those that free the most room."""
        simulation, model, target = self._simulation, self._model, self._goal[p]
        there = [q for q in self._leaving[target] if model.node(q) == target != self._goal[q]]
        if len(there) > 1:
            lacking = need_of(simulation, p) - model.arrays.free[:, target]
            frees = np.array([need_of(simulation, q) for q in there])[:, lacking > 0]
            shares = np.minimum(frees / lacking[lacking > 0], 1).sum(axis=1)
            there = [there[i] for i in np.argsort(-shares, kind="stable")]
        if failures & ~ROOM_FILTERS:
            replicas = self._replicas[model.pod_class(p).workload]
            there += [q for q in replicas if not self._arrived(q) and model.node(q) != target]
        return there

    def _retarget(self, p: int, node: int) -> None:
        self._spare[:, self._goal[p]] += need_of(self._simulation, p)
        self._spare[:, node] -= need_of(self._simulation, p)
        self._goal[p] = node

    def _roomy(self, p: int) -> Array:
        """Returns [N] bool: the nodes on which a pod would take no room that the goal needs."""
        need = need_of(self._simulation, p)
        roomy = np.asarray((self._spare[need > 0] >= need[need > 0, None]).all(axis=0))
        if self._simulation.packs:
            # A node that the goal empties has room, but only for a while.
            arrays = self._model.arrays
            roomy &= [
                len(self._leaving.get(n, ())) < count for n, count in enumerate(arrays.occupants)
            ]
        roomy[self._goal[p]] = True
        return roomy

    def _settle(self, p: int, planned: SimulatedMove) -> bool:
        """Moves a pod for good to the best-scored node that serves as well as its goal, if any."""
        simulation, arrays = self._simulation, self._model.arrays
        near = near_best(simulation, p, waived(simulation.settings, self._tier), self._roomy(p))
        tiers, weighed = arrays.tiers[a.TIER_GAIN], arrays.costs[a.GAIN]
        as_good = weighed[near] >= weighed[planned.target] - self._model.prices[p]
        near = near[as_good & (tiers[near] >= tiers[planned.target])]
        if not simulation.move_to_first(p, near, self._tier):
            return False
        self._retargeted.append((p, planned.target))
        self._retarget(p, self._model.node(p))
        return True

    def _step_aside(self, p: int, blocked: list[int]) -> bool:
        """Moves a pod to a third node, if that lets it or another of the `blocked` pods go on."""
        simulation, model = self._simulation, self._model
        zone, origin, target = model.arrays.domain[a.ZONE_LEVEL], model.node(p), self._goal[p]
        among = np.ones(len(model.nodes), bool)
        failures = simulation.evaluate(p, target).failures
        if failures & _BARRED_BY_ITSELF and zone[origin] == zone[target]:
            among = zone != zone[target]
        elif all(self._goal[q] != origin for q in blocked):
            return False
        unwanted = among.copy()
        unwanted[[self._goal[q] for q in blocked]] = False
        for nodes in (unwanted & self._roomy(p), unwanted, among):
            near = near_best(simulation, p, waived(simulation.settings, self._tier), nodes)
            if simulation.move_to_first(p, near, self._tier):
                if p not in self._leaving[model.node(p)]:
                    self._leaving[model.node(p)].append(p)
                return True
        return False
