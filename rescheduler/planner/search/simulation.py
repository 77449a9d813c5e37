"""Tries moves on the model, and takes them back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rescheduler.cluster.records.moves import URGENT, Method, Tier, TriggerName
from rescheduler.planner.filters.table import SCHEDULER_FILTERS
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.moves import appraise, evaluate_move
from rescheduler.planner.kernels.state import place
from rescheduler.planner.kernels.tiers import MUST, split, waived, worth
from rescheduler.planner.model import Model
from rescheduler.planner.search.candidates import find_candidates

# A gain in each tier, for the waiver of soft filters that it brings.
GAIN_IN: dict[Tier, int] = {"must": MUST, "preference": 1, "weighed": 0}


class SimulatedMove(NamedTuple):
    """One move, as the evaluator found it at its turn."""

    pod: int
    origin: int
    target: int
    # Its gain in the upper tiers, and the weighed one.
    tier: int = 0
    weighed: float = 0.0
    price: float = 0.0
    # The filters that forbid it. Soft ones may still give way to its group's gain.
    failures: int = 0
    method: Method = "surge"
    # Whether it runs beside the steps after it, so that its old place is not yet free.
    lingers: bool = False
    # What calls for it besides the cost, and the row of the pod that it makes room for.
    trigger: TriggerName = ""
    room_for: int = NOWHERE
    # Whether it empties its node, and `allow.breakingPreferences` lets that outweigh preferences.
    trades: bool = False

    @property
    def urgent(self) -> bool:
        """Whether it is part of a drain."""
        return self.trigger in URGENT

    @property
    def gain(self) -> float:
        """Its gain in all tiers, as one number to hold against its price."""
        return worth(_traded(self.tier) if self.trades else self.tier, self.weighed)


def _traded(tier: int) -> int:
    """Returns a gain in the upper tiers without its loss of preferences."""
    return tier - min(split(tier)[1], 0)


def _tier(steps: Sequence[SimulatedMove]) -> int:
    """Returns the steps' gain in the upper tiers, as far as it counts."""
    tier = sum(step.tier for step in steps)
    return _traded(tier) if any(step.trades for step in steps) else tier


def tier_of(steps: Sequence[SimulatedMove]) -> Tier:
    """Returns the highest tier in which the steps together gain."""
    tier = _tier(steps)
    return "weighed" if tier <= 0 else "must" if split(tier)[0] else "preference"


class Simulation:
    """A model with a list of moves applied to it, which can be undone."""

    def __init__(self, model: Model) -> None:
        self.model, self.arrays = model, model.arrays
        self.settings = model.arrays.settings[0]
        self.steps: list[SimulatedMove] = []
        # Changes with every move, so that a gain found earlier is known to be stale.
        self.stamp = 0
        self.packs = bool(model.arrays.node_cost.any())
        self._trades = self.packs and model.policy.allow.breaking_preferences
        # The filters that forbid no step, since `pays` decides for its whole group.
        self.left_to_groups = int(self.settings["loses_preference"]) * self._trades

    def find_candidates(self, wanted: Array, *, scored: bool = False) -> Array:
        """Returns [P] CANDIDATE, filled in for the pods that are wanted."""
        candidates = find_candidates(self.model, wanted, scored)
        candidates["stamp"] = self.stamp
        return candidates

    def gains(self, p: int, target: int = NOWHERE, *, scored: bool = False) -> Array:
        """Returns [N]: the worth of moving pod `p` to each node.

        The failures, and the scores if asked for, stay in the arrays until the next evaluation.
        """
        appraise(self.arrays, p, target, scored)
        return np.array(self.arrays.costs[a.WORTH])

    def evaluate(self, p: int, target: int) -> SimulatedMove:
        """Returns the move of pod `p` from its node to another, without making it."""
        model = self.model
        origin, departure = model.node(p), model.departures.get(p)
        if target == origin:
            tier, weighed, failures, evicts_first = 0, 0.0, self._failures_in_place(p), False
        else:
            tier, weighed, failures, evicts_first = evaluate_move(self.arrays, p, target)
        evicts = evicts_first or model.protections.no_surge[model.class_index(p)]
        method: Method = "evict" if evicts else "surge"
        if evicts and model.pod_class(p).workload.traits.stable_names:
            method = "member"
        step = SimulatedMove(
            p, origin, target, tier, weighed, float(model.prices[p]), failures, method
        )
        if self._trades and target != origin and self.arrays.occupants[origin] == 1:
            step = step._replace(trades=bool(self.arrays.node_cost[origin]))
        if departure is None or departure.refusal or origin != self.arrays.pods["home"][p]:
            return step
        return step._replace(tier=step.tier + MUST, price=0.0, trigger=departure.trigger.name)

    def _failures_in_place(self, p: int) -> int:
        """Returns the filters that keep a second copy of a pod off its own node.

        Any required rule between pods is taken to, since the old pod counts for it.
        """
        model, arrays, n = self.model, self.arrays, self.model.node(p)
        pod_class = arrays.classes[model.class_index(p)]
        failures = int(arrays.infeasible[pod_class["filter_row"], n])
        need = arrays.demands[pod_class["needs"]]
        if (need > arrays.free[:, n])[need > 0].any():
            failures |= int(self.settings["no_room"])
        rules = arrays.rules[pod_class["first_rule"] : pod_class["end_rule"]]
        return failures | int(np.bitwise_or.reduce(rules["failure"], initial=0)) & SCHEDULER_FILTERS

    def forbids(self, step: SimulatedMove, tier: int = 0) -> int:
        """Returns the filters that forbid a step whose group gains so much in the upper tiers."""
        return step.failures & ~(waived(self.settings, tier) | self.left_to_groups)

    def move(self, step: SimulatedMove) -> None:
        """Makes a move."""
        place(self.arrays, step.pod, step.target, step.origin if step.lingers else NOWHERE)
        self.steps.append(step)
        self.stamp += 1

    def recount(self, traffic_peer: int, fewest: int) -> None:
        """Shares a traffic peer's traffic among its placed pods, or among `fewest` if more."""
        if traffic_peer != NOWHERE:
            first, nodes = self.model.index.first_pod, self.arrays.pods["node"]
            classes = self.model.graph.classes_of(traffic_peer)
            placed = sum((nodes[first[c] : first[c + 1]] != NOWHERE).sum() for c in classes)
            self.arrays.traffic_peers["replicas"][traffic_peer] = max(placed, fewest, 1)

    def attempt(self, p: int, target: int, tier: int = 0) -> bool:
        """Makes a move unless it is forbidden, for a group that gains `tier`. Returns whether."""
        if target == self.model.node(p) or self.forbids(step := self.evaluate(p, target), tier):
            return False
        self.move(step)
        return True

    def move_to_first(self, p: int, nodes: Array, tier: int = 0) -> bool:
        """Moves a pod to the first of these nodes that allows it. Returns whether there was one."""
        return any(self.attempt(p, node, tier) for node in nodes.tolist())

    def undo(self, keep: int = 0) -> list[SimulatedMove]:
        """Takes back all but the first `keep` steps, and returns them."""
        undone = self.steps[keep:]
        for step in reversed(undone):
            place(self.arrays, step.pod, step.origin, NOWHERE)
        del self.steps[keep:]
        self.stamp += 1
        return undone

    def redo(self, steps: Sequence[SimulatedMove]) -> None:
        """Makes steps again, from the placement in which they were first made."""
        for step in steps:
            self.move(step)

    def profit(self, steps: Sequence[SimulatedMove]) -> tuple[int, float]:
        """Returns the steps' gain in the upper tiers, and their weighed gain less their prices."""
        return _tier(steps), sum(step.weighed - step.price for step in steps)

    def pays(self, steps: Sequence[SimulatedMove]) -> bool:
        """Returns whether the steps together gain more than their prices, and break no filter."""
        tier, weighed = _tier(steps), sum(step.weighed for step in steps)
        gains = worth(tier, weighed) > sum(step.price for step in steps)
        return gains and not any(self.forbids(step, tier) for step in steps)

    def grouped(self, steps: Sequence[SimulatedMove]) -> list[list[SimulatedMove]]:
        """Cuts steps wherever those since the last cut pay. A tail that does not is left out."""
        groups: list[list[SimulatedMove]] = [[]]
        for step in steps:
            groups[-1].append(step)
            if self.pays(groups[-1]):
                groups.append([])
        return groups[:-1]
