"""The stages of the search, which finds the best sequence of moves that it can within its work.

It repairs what single moves can, and then goes in rounds. Each round makes single moves for as long
as they pay, searches over placements from the same start, and keeps the better of the two.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.candidates import TIER_MERIT
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.load import excess_load, load_costs
from rescheduler.planner.search.annealer import Annealer, Task
from rescheduler.planner.search.greedy import Greedy
from rescheduler.planner.search.ordering import ends, in_order
from rescheduler.planner.search.packing import Packing
from rescheduler.planner.search.seeds import Seeds, seeds
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.turns import Turns

# In each attempt at effort 1: for each pod that might move and for each move that may be made.
_TRIES_PER_POD, _TRIES_PER_MOVE = 800, 5_000
# Beyond this, the tries grow with the square root: each is dearer on a model beyond the cache.
_MANY_TRIES = 2_000_000
# The firmness of each attempt. Cheap overflow lets a group form before there is room for it, and
# dear overflow keeps it from forming where there never will be. Either can be the better.
_ATTEMPTS = (1.0, 5.0)
# A problem with so few movable pods gets so many times the attempts.
_SMALL, _REPEATS = 200, 4
_MOST_ROUNDS = 6


class _Result(NamedTuple):
    """Some steps, with what uneven load costs after them and its worst excess on any node."""

    steps: list[SimulatedMove]
    load_cost: float
    peak: float


class LocalSearch:
    """One search, for a sequence of at most `limit` moves. With `more_to_come`, others follow."""

    def __init__(
        self, simulation: Simulation, turns: Turns, limit: int | None, *, more_to_come: bool = False
    ) -> None:
        self._simulation, self._model = simulation, simulation.model
        self._turns, self._limit, self._more_to_come = turns, limit, more_to_come
        self._candidates, self._swept_after = np.zeros(0), NOWHERE

    def run(self, candidates: Array | None = None) -> bool:
        """Leaves the sequence in the simulation. Returns whether it is more than single moves.

        `candidates`, with their scores, save a sweep.
        """
        simulation, beyond_singles = self._simulation, False
        if candidates is not None:
            self._candidates, self._swept_after = candidates, len(simulation.steps)
        self._repair()
        for done in range(_MOST_ROUNDS):
            before = len(simulation.steps)
            searched = not self._spent() and self._round()
            beyond_singles |= searched
            # With a limit, another round would move pods again for little. With none, single moves
            # may have opened up something for the search.
            may_gain_more = len(simulation.steps) > before and (searched or not done)
            may_gain_more |= self._take_short_cuts()
            if self._limit is not None or not may_gain_more:
                break
        return beyond_singles

    def promises_more(self, candidates: Array) -> bool:
        """Returns whether `run` could find more than single moves."""
        return self._simulation.packs or self._seeds(candidates, self._limit) is not None

    def _seeds(self, candidates: Array, moves: int | None) -> Seeds | None:
        return seeds(self._model, candidates, moves) if self._model.policy.search.effort else None

    def _spent(self) -> bool:
        return self._limit is not None and len(self._simulation.steps) >= self._limit

    def _sweep(self) -> Array:
        """Returns the candidates after the steps that are kept so far."""
        if self._swept_after != len(self._simulation.steps):
            self._candidates = self._simulation.find_candidates(self._model.movable, scored=True)
            self._swept_after = len(self._simulation.steps)
        return self._candidates

    def _repair(self) -> None:
        """Makes the single moves of the upper tiers, which nothing lower may displace."""
        for tier in (2, 1):
            if self._spent():
                return
            candidates = self._sweep()
            # A hard constraint that needs room comes before any preference.
            unmended = self._model.movable & (candidates["relief"] >= MUST)
            if tier == 2 or self._limit is None or not unmended.any():
                greedy = Greedy(self._simulation, self._turns)
                greedy.run(self._limit, candidates, least_merit=tier * TIER_MERIT)

    def _result(self, start: int) -> _Result:
        """Takes back the steps from `start` on, and returns them."""
        load = float(load_costs(self._model).sum()), float(excess_load(self._model).max(initial=0))
        return _Result(self._simulation.undo(start), *load)

    def _round(self) -> bool:
        """Makes the round's steps. Returns whether they are more than single moves."""
        simulation, start = self._simulation, len(self._simulation.steps)
        candidates, before = self._sweep(), self._result(start)
        turns, taken = self._turns, self._turns.count(simulation.steps)
        Greedy(simulation, turns).run(self._limit, candidates)
        scarce = self._spent()
        best = singles = rival = self._result(start)
        owed = turns.owed(singles.steps) * scarce
        goals = self._placements(candidates, owed)
        if goals and owed.any():
            # The search must not win merely by being less fair.
            Greedy(simulation, turns, owed=taken + owed).run(self._limit, candidates)
            rival = self._result(start)
        for goal in goals:
            steps = in_order(simulation, goal, self._limit, turns)
            simulation.redo(self._leaving_turns(steps, owed))
            if len(simulation.steps) > start:
                Greedy(simulation, turns, owed=taken + owed).run(self._limit)
            found = self._result(start)
            others = (singles, rival) if best is singles else (best,)
            if all(self._beats(found, each, before, clearly=best is singles) for each in others):
                best = found
        simulation.redo(best.steps)
        return best is not singles

    def _leaving_turns(self, steps: list[SimulatedMove], owed: Array) -> list[SimulatedMove]:
        """Returns the first groups of steps that leave moves for the turns that are still owed."""
        simulation = self._simulation
        if self._limit is not None:
            groups, moves = simulation.grouped(steps), self._limit - len(simulation.steps)
            while groups and len(steps) + (owed - self._turns.count(steps)).clip(0).sum() > moves:
                steps = steps[: -len(groups.pop())]
        return steps

    def _placements(self, candidates: Array, owed: Array) -> list[dict[int, int]]:
        """Returns the placements that the search finds, as the pods to move and their nodes."""
        model, limit = self._model, self._limit
        moves = None if limit is None else limit - len(self._simulation.steps)
        self._turns.note(candidates)
        found, goals = self._seeds(candidates, moves), []
        # Emptying nodes brings pods together, which may gain more than any single move shows. So
        # scarce moves are tried both shared with single moves, and all for nodes.
        rivals = self._simulation.packs and moves is not None and found is not None
        for shared in (True, False) if rivals else (True,):
            with Annealer(model, model.movable) as annealer:
                task = None
                if self._simulation.packs:
                    packing = Packing(
                        self._simulation,
                        annealer,
                        candidates,
                        moves,
                        more_to_come=self._more_to_come,
                    )
                    if task := packing.run(shared=shared):
                        goals.append(annealer.goal())
                if found and shared:
                    goals += self._gains(
                        annealer, task or Task(model.movable, 0), found, moves, owed
                    )
        return [goal for i, goal in enumerate(goals) if goal and goal not in goals[:i]]

    def _gains(
        self, annealer: Annealer, task: Task, found: Seeds, moves: int | None, owed: Array
    ) -> Iterator[dict[int, int]]:
        """Yields the placement of each attempt to gain by these seeds."""
        model, begun = self._model, annealer.placement()
        most = 2 * int(model.movable.sum()) if moves is None else moves
        tries = min(_TRIES_PER_POD * found.movers, _TRIES_PER_MOVE * most)
        task = task._replace(
            tries=min(tries, (tries * _MANY_TRIES) ** 0.5) * model.policy.search.effort,
            seeds=found.table,
            typical_gain=found.potential / min(found.movers, 3 * most),
            takes_turn=self._turns.takes_turn,
            owed=owed,
        )
        repeats = _REPEATS if model.movable.sum() <= _SMALL else 1
        for attempt, firmness in enumerate(_ATTEMPTS * repeats):
            # Later attempts leave a move or two over, for a pod that must step aside.
            spare = attempt // len(_ATTEMPTS) % 3
            annealer.run(task._replace(limit=max(most - spare, 1), firmness=firmness))
            yield annealer.goal()
            annealer.adopt(begun)

    def _beats(self, one: _Result, other: _Result, before: _Result, *, clearly: bool) -> bool:
        """Returns whether some steps are better than others, tier by tier.

        Evening out counts for as much as it lowers the hottest node. Single moves need no carrying
        from cycle to cycle, so steps that would replace them must beat them `clearly`.
        """
        fall = max(before.peak - min(one.peak, other.peak), 0.0)

        def value(result: _Result) -> tuple[int, float]:
            tier, weighed = self._simulation.profit(result.steps)
            missed = min(1 - (before.peak - result.peak) / fall, 1.0) if fall > 1e-9 else 0.0
            return tier, weighed - missed * max(before.load_cost - result.load_cost, 0.0)

        tier, weighed = value(other)
        margin = self._model.policy.move_price / 2 if clearly and other.steps else 1e-9
        return bool(one.steps) and value(one) > (tier, weighed + margin)

    def _take_short_cuts(self) -> bool:
        """Orders the steps anew if a pod moves twice, as it may from one stage to the next.

        Returns whether that has left any pod on another node.
        """
        simulation = self._simulation
        if len(goal := ends(simulation.steps)) == len(simulation.steps):
            return False
        steps = simulation.undo()
        direct = in_order(simulation, goal, self._limit, self._turns)
        simulation.redo(max(steps, direct, key=simulation.profit))
        self._swept_after = NOWHERE
        return ends(simulation.steps) != goal
