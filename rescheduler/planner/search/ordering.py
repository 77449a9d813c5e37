"""From a goal to moves that each fit at their turn, on the full model."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.search.simulation import Simulation

_DEEPEST = 6


class Route:
    """`goal` maps pods to nodes, the most valuable first.

    A pod that stands in the way goes ahead of its turn. If its own target is waiting for it in
    turn, it steps aside through a third node. A pod that talks to nobody may end on any node that
    the goal leaves room on, so the score chooses.
    """

    def __init__(self, simulation: Simulation, goal: dict[int, int]) -> None:
        self._simulation, self._model, self._arrays = (
            simulation,
            simulation.model,
            simulation.arrays,
        )
        self._goal = dict(goal)
        self._start = len(simulation.steps)
        # What will be free once every pod is at its goal.
        self._spare = simulation.arrays.free.copy()
        self._leaving: dict[int, list[int]] = {}
        for p, target in goal.items():
            self._spare[:, self._model.node(p)] += self._need(p)
            self._spare[:, target] -= self._need(p)
            self._leaving.setdefault(self._model.node(p), []).append(p)

    def follow(self, limit: int | None) -> None:
        simulation = self._simulation
        # A step that the full model refuses at its turn may be allowed after the others.
        for p in [*self._goal, *self._goal]:
            if limit is not None and len(simulation.steps) >= limit:
                break
            if self._arrived(p):
                continue
            before, goal, spare = len(simulation.steps), self._goal, self._spare
            self._goal, self._spare = dict(goal), spare.copy()
            done = self._send(p, ())
            wasted = done and self._quiet(p) and simulation.profit(before) <= 0
            if not done or wasted or (limit is not None and len(simulation.steps) > limit):
                simulation.undo(before)
                self._goal, self._spare = goal, spare
        paid = sum(map(len, simulation.grouped(simulation.steps[self._start :])))
        simulation.undo(self._start + paid)

    def _need(self, p: int) -> Array:
        return np.asarray(
            self._arrays.demands[self._arrays.classes["needs"][self._model.class_index(p)]]
        )

    def _quiet(self, p: int) -> bool:
        return bool(self._arrays.classes["traffic_peer"][self._model.class_index(p)] == NOWHERE)

    def _arrived(self, p: int) -> bool:
        return self._model.node(p) == self._goal[p]

    def _lacking(self, p: int, node: int) -> Array:
        need = self._need(p)
        return np.where(need > 0, need - self._arrays.free[:, node], 0).clip(0)

    def _send(self, p: int, waiting: tuple[int, ...]) -> bool:
        """`waiting` are the nodes on which room is being made, and so must take no pod."""
        simulation, target = self._simulation, self._goal[p]
        if self._quiet(p) and self._step_aside(p, waiting, for_good=True):
            return True
        if target in waiting or len(waiting) >= _DEEPEST:
            return False
        if self._lacking(p, target).any():
            simulation.gains(p, target)
            if self._arrays.filter_failures[target] != a.NO_ROOM or not self._make_room(
                p, (*waiting, target)
            ):
                return False
        return simulation.attempt(p, target)

    def _make_room(self, p: int, waiting: tuple[int, ...]) -> bool:
        simulation, node = self._simulation, waiting[-1]
        for detour in (False, True):
            tried = {p}
            while (lacking := self._lacking(p, node)).any():
                here = [
                    q
                    for q in self._leaving.get(node, ())
                    if q not in tried and self._model.node(q) == node and not self._arrived(q)
                ]
                if not here:
                    break
                q = max(here, key=lambda q: self._merit(q, lacking))
                tried.add(q)
                before, goal, spare = len(simulation.steps), dict(self._goal), self._spare.copy()
                if not (self._step_aside(q, waiting, False) if detour else self._send(q, waiting)):
                    simulation.undo(before)
                    self._goal, self._spare = goal, spare
        return not self._lacking(p, node).any()

    def _merit(self, q: int, lacking: Array) -> tuple[bool, float]:
        """One that can go at once, and then one that frees the most of what is lacking."""
        short = lacking > 0
        freed = float(np.minimum(self._need(q)[short] / lacking[short], 1).sum())
        return self._quiet(q) or not self._lacking(q, self._goal[q]).any(), freed

    def _step_aside(self, p: int, waiting: tuple[int, ...], for_good: bool) -> bool:
        need, target = self._need(p), self._goal[p]
        roomy = np.asarray((self._spare[need > 0] >= need[need > 0, None]).all(axis=0))
        roomy[target] = True
        for among in (roomy,) if for_good else (roomy, np.ones_like(roomy)):
            among[list(waiting)] = False
            if self._simulation.move_to_first(p, self._simulation.near_best(p, among)[0]):
                node = self._model.node(p)
                if for_good:
                    self._spare[:, target] += need
                    self._spare[:, node] -= need
                    self._goal[p] = node
                elif p not in self._leaving.setdefault(node, []):
                    self._leaving[node].append(p)
                return True
        return False
