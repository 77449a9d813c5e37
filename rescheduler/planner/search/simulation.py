"""Trying moves on the model, and taking them back."""

from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array
from rescheduler.planner.kernels.moves import appraise
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model
from rescheduler.planner.search.candidates import find_candidates

# Among nodes whose gain is this near the best, the score chooses.
_NEAR = 0.1


class SimulatedMove(NamedTuple):
    pod: int
    origin: int
    target: int
    gain: float
    # Whether it runs beside the steps after it, so that its old place is not yet free.
    lingers: bool = False


class Simulation:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.arrays = model.arrays
        self.price = model.policy.move_price
        self.steps: list[SimulatedMove] = []
        # Changes with every move, so that a gain found earlier is known to be stale.
        self.stamp = 0

    def find_candidates(self, wanted: Array, *, scored: bool = False) -> Array:
        """[P] FINDING, for the pods that are wanted."""
        candidates = find_candidates(self.model, wanted, scored)
        candidates["stamp"] = self.stamp
        return candidates

    def gains(self, p: int, target: int = NOWHERE, *, scored: bool = False) -> Array:
        """[N]. The vetoes, and the scores if asked for, stay in the arrays until the next call."""
        appraise(self.arrays, p, target, scored)
        total = self.arrays.costs[a.TOTAL]
        origin = self.model.node(p)
        return np.asarray((0.0 if origin == NOWHERE else total[origin]) - total)

    def gain(self, p: int, target: int) -> float | None:
        """None if it may not go there."""
        gain = float(self.gains(p, target)[target])
        return None if self.arrays.filter_failures[target] or target == self.model.node(p) else gain

    def near_best(self, p: int, among: Array | None = None) -> tuple[Array, Array]:
        """The nodes whose gain is near the best, by falling score, and all gains [N].

        They are never more than the price short of the best, or the pod would have to move again.
        """
        gains = self.gains(p, scored=True)
        allowed = self.arrays.filter_failures == 0
        if among is not None:
            allowed &= among
        if (origin := self.model.node(p)) != NOWHERE:
            allowed[origin] = False
        best = gains.max(where=allowed, initial=NO_GAIN)
        margin = (
            min(_NEAR * best, self.price) if best > self.price and origin != NOWHERE else self.price
        )
        near = np.flatnonzero(allowed & (gains >= best - margin))
        return near[np.lexsort((-gains[near], -self.arrays.scores[a.SCORE, near]))], gains

    def move_to_first(self, p: int, nodes: Array) -> bool:
        """To the first that it may go to. Where a gain is low, `near_best` has not made sure."""
        return any(self.attempt(p, node) for node in nodes.tolist())

    def move(self, p: int, target: int, gain: float, *, lingers: bool = False) -> None:
        origin = self.model.node(p)
        place(self.arrays, p, target, origin if lingers else NOWHERE)
        self.steps.append(SimulatedMove(p, origin, target, gain, lingers))
        self.stamp += 1

    def attempt(self, p: int, target: int) -> bool:
        gain = self.gain(p, target)
        if gain is not None:
            self.move(p, target, gain)
        return gain is not None

    def profit(self, since: int = 0) -> float:
        """The gain of the steps from this one on, less their price."""
        return sum(step.gain - self.price for step in self.steps[since:])

    def undo(self, keep: int = 0) -> list[SimulatedMove]:
        undone = self.steps[keep:]
        for step in reversed(undone):
            place(self.arrays, step.pod, step.origin, NOWHERE)
        del self.steps[keep:]
        self.stamp += 1
        return undone

    def redo(self, steps: list[SimulatedMove]) -> None:
        for step in steps:
            self.move(step.pod, step.target, step.gain, lingers=step.lingers)

    def grouped(self, steps: list[SimulatedMove]) -> list[list[SimulatedMove]]:
        """Cuts wherever the steps so far have paid off. A tail that has not is left out."""
        groups, start, profit = [], 0, 0.0
        for end, step in enumerate(steps, 1):
            profit += step.gain - self.price
            if profit > 0:
                groups.append(steps[start:end])
                start, profit = end, 0.0
        return groups
