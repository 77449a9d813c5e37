"""From a placement to moves that lead there, each of which fits at its turn."""

import numpy as np

from rescheduler.planner.filters.table import bits
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.search.simulation import Simulation

_DEEPEST = 6
# What a pod fails when its own old place bars it.
_BARRED_BY_ITSELF = bits(
    lambda each: each.rules and each.code in ("topology-spread", "anti-affinity")
)


class Ordering:
    """Takes pods to their goals. `goal` maps pods to nodes, the most valuable first.

    A pod that stands in the way goes ahead of its turn. If its own target is waiting for it in
    turn, it steps aside through a third node. A pod that talks to nobody may end on any node that
    is as good and that the goal leaves room on, so the score chooses.
    """

    def __init__(self, simulation: Simulation, goal: dict[int, int]) -> None:
        self._simulation, self._model, self._arrays = (
            simulation,
            simulation.model,
            simulation.arrays,
        )
        self._goal = dict(goal)
        self._room = int(simulation.settings["no_room"] | simulation.settings["overused"])
        # What the pod whose turn it is gains in the upper tiers, to which soft filters give way.
        self._tier = 0
        # What will be free once every pod is at its goal.
        self._spare = simulation.arrays.free.copy()
        # Each change to a goal since: the count of steps before it, the pod, and its old goal.
        self._changes: list[tuple[int, int, int]] = []
        self._leaving: dict[int, list[int]] = {}
        for p, target in goal.items():
            self._spare[:, self._model.node(p)] += self._need(p)
            self._spare[:, target] -= self._need(p)
            self._leaving.setdefault(self._model.node(p), []).append(p)

    def follow(self, limit: int | None) -> None:
        """Makes the moves, until there are `limit` steps."""
        simulation = self._simulation
        start = len(simulation.steps)
        # A step that is refused at its turn may be allowed after the others.
        order = [*self._goal, *self._goal]
        for p, partner in zip(order, order[1:] + order[:1], strict=True):
            if limit is not None and len(simulation.steps) >= limit:
                break
            before = len(simulation.steps)
            done = self._take_turn(p)
            if done and self._quiet(p) and not simulation.pays(simulation.steps[before:]):
                # It only makes way, which it does when asked, or else it is one half of a swap.
                done = self._take_turn(partner) and self._pays_as_swap(before)
            if not done or (limit is not None and len(simulation.steps) > limit):
                self._undo(before)
        paid = sum(map(len, simulation.grouped(simulation.steps[start:])))
        simulation.undo(start + paid)

    def _take_turn(self, p: int) -> bool:
        if self._arrived(p):
            return False
        self._tier = self._simulation.evaluate(p, self._goal[p]).tier
        return self._send(p, ())

    def _pays_as_swap(self, before: int) -> bool:
        steps = self._simulation.steps[before:]
        related = {steps[0].origin, steps[0].target} & {steps[-1].origin, steps[-1].target}
        return bool(related) and self._simulation.pays(steps)

    def _undo(self, keep: int) -> None:
        self._simulation.undo(keep)
        while self._changes and self._changes[-1][0] >= keep:
            self._set_goal(*self._changes.pop()[1:])

    def _set_goal(self, p: int, node: int) -> None:
        self._spare[:, self._goal[p]] += self._need(p)
        self._spare[:, node] -= self._need(p)
        self._goal[p] = node

    def _need(self, p: int) -> Array:
        needs = self._arrays.classes["needs"][self._model.class_index(p)]
        return np.asarray(self._arrays.demands[needs])

    def _quiet(self, p: int) -> bool:
        return bool(self._arrays.classes["traffic_peer"][self._model.class_index(p)] == NOWHERE)

    def _arrived(self, p: int) -> bool:
        return self._model.node(p) == self._goal[p]

    def _failures(self, p: int, node: int) -> int:
        return self._simulation.forbids(self._simulation.evaluate(p, node), self._tier)

    def _send(self, p: int, waiting: tuple[int, ...]) -> bool:
        """Moves a pod to its goal. `waiting` are the nodes on which room is being made."""
        target = self._goal[p]
        if self._quiet(p) and self._settle_elsewhere(p, waiting):
            return True
        if target in waiting or len(waiting) >= _DEEPEST:
            return False
        failures, zone = self._failures(p, target), self._arrays.domain[a.ZONE_LEVEL]
        detour = _BARRED_BY_ITSELF if zone[target] == zone[self._model.node(p)] else 0
        if failures & ~(self._room | detour):
            return False
        if failures & self._room and not self._make_room(p, (*waiting, target)):
            return False
        if failures & detour and not self._step_aside(p, waiting, zone != zone[target]):
            return False
        return self._simulation.attempt(p, target, self._tier)

    def _make_room(self, p: int, waiting: tuple[int, ...]) -> bool:
        simulation, node = self._simulation, waiting[-1]
        for aside in (False, True):
            tried = {p}
            while self._failures(p, node) & self._room:
                here = [
                    q
                    for q in self._leaving.get(node, ())
                    if q not in tried and self._model.node(q) == node and not self._arrived(q)
                ]
                if not here:
                    break
                lacking = self._lacking(p, node)
                q = max(here, key=lambda q: self._merit(q, lacking))
                tried.add(q)
                before = len(simulation.steps)
                if not (self._step_aside(q, waiting) if aside else self._send(q, waiting)):
                    self._undo(before)
        return not self._failures(p, node) & self._room

    def _lacking(self, p: int, node: int) -> Array:
        need = self._need(p)
        return np.where(need > 0, need - self._arrays.free[:, node], 0).clip(0)

    def _merit(self, q: int, lacking: Array) -> tuple[bool, float]:
        """Ranks a pod that could make way: first one that can go at once, then by room freed."""
        short = lacking > 0
        freed = float(np.minimum(self._need(q)[short] / lacking[short], 1).sum())
        return self._quiet(q) or not self._lacking(q, self._goal[q]).any(), freed

    def _roomy(self, p: int, waiting: tuple[int, ...]) -> Array:
        """Returns [N] bool: the nodes on which a pod would take no room that the goal needs."""
        need = self._need(p)
        roomy = np.asarray((self._spare[need > 0] >= need[need > 0, None]).all(axis=0))
        roomy[self._goal[p]] = True
        roomy[list(waiting)] = False
        return roomy

    def _settle_elsewhere(self, p: int, waiting: tuple[int, ...]) -> bool:
        """Moves a pod for good to the best node that serves as well as its goal, if any does."""
        simulation, goal = self._simulation, self._goal[p]
        near, _ = simulation.near_best(p, self._roomy(p, waiting), self._tier)
        tiers, weighed = self._arrays.tiers[a.TIER_GAIN], self._arrays.costs[a.GAIN]
        near = near[
            (tiers[near] >= tiers[goal]) & (weighed[near] >= weighed[goal] - self._model.prices[p])
        ]
        if not simulation.move_to_first(p, near, self._tier):
            return False
        self._changes.append((len(simulation.steps) - 1, p, goal))
        self._set_goal(p, self._model.node(p))
        return True

    def _step_aside(self, p: int, waiting: tuple[int, ...], among: Array | bool = True) -> bool:
        """Moves a pod to a third node, from which it will go on to its goal."""
        simulation, anywhere = self._simulation, np.ones(len(self._model.nodes), bool)
        anywhere[list(waiting)] = False
        for nodes in (self._roomy(p, waiting), anywhere):
            near, _ = simulation.near_best(p, nodes & among, self._tier)
            if simulation.move_to_first(p, near, self._tier):
                if p not in self._leaving.setdefault(self._model.node(p), []):
                    self._leaving[self._model.node(p)].append(p)
                return True
        return False
