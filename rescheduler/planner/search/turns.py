"""Fair turns: when moves are scarce, each tenant gets its share of those made for tenants' gain.

A move that evens out load serves everyone, and is nobody's turn.
"""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import SimulatedMove, Simulation, profit

# A plan that gains more than single moves may give a tenant as little as half of its turns. A
# tenant's first few are worth the most to it, so of those it keeps three quarters.
_FAIR_SHARE, _FAIR_SHARE_OF_FEW, _FEW = 0.5, 0.75, 8
# How many later groups of the tenants that are behind are tried, for one to bring forward.
_LOOK_AHEAD = 12


def _least(due: Array) -> Array:
    """Returns the fewest turns that are fair, of those that are due."""
    return np.asarray(np.maximum(_FAIR_SHARE * due, _FAIR_SHARE_OF_FEW * np.minimum(due, _FEW)))


class Turns:
    """Counts tenants' turns. With `budgets`, those of the last hour and the proposals count too."""

    def __init__(self, simulation: Simulation, budgets: Budgets | None = None) -> None:
        self._simulation, tenants = simulation, simulation.model.tenancy.tenants
        # [P]: each pod's tenant.
        self.tenant_of = simulation.arrays.classes["tenant"][simulation.arrays.pods["pod_class"]]
        self._shares = np.array([tenant.spec.share for tenant in tenants], float)
        self._priorities = np.array([tenant.spec.priority for tenant in tenants])
        self._earlier = np.array([budgets.turns_taken(t.name) if budgets else 0 for t in tenants])

    def count(self, steps: Iterable[SimulatedMove]) -> Array:
        """Returns [T]: how many of the steps are each tenant's turns."""
        owners = self.tenant_of[[step.pod for step in steps if step.turn]]
        return np.bincount(owners, minlength=self._shares.size)

    def had(self, t: int, more: int = 0) -> float:
        """Returns a tenant's earlier turns and so many more, against its share."""
        return float((self._earlier[t] + more) / self._shares[t])

    def owed(self, singles: Sequence[SimulatedMove]) -> Array:
        """Returns [T]: the turns that each tenant must get of any plan in place of these moves.

        That is part of its share of them, unless it had no use for so many.
        """
        turns = self.count(singles)
        if np.count_nonzero(turns) < 2:
            return turns * 0
        due = np.minimum(turns, turns.sum() * self._shares / (self._shares @ (turns > 0)))
        return np.asarray(np.maximum(_least(due), turns > 0).astype(int))

    def in_need(self, candidates: Array) -> Array:
        """Returns [T] bool: the tenants that have a single move for their own gain."""
        own = self._simulation.model.movable & (candidates["merit"] > 0) & ~candidates["evens_load"]
        return np.bincount(self.tenant_of[own], minlength=self._shares.size) > 0

    def left_out(self, candidates: Array, planned: Sequence[SimulatedMove]) -> Array:
        """Returns [T] bool: the tenants in need that are behind, and have no step in a plan."""
        served = np.bincount(self.tenant_of[[s.pod for s in planned]], minlength=self._shares.size)
        had = self._earlier / self._shares
        behind = self._earlier <= _least(self._shares * had.min(where=served > 0, initial=np.inf))
        return np.asarray(self.in_need(candidates) & (served == 0) & behind)

    def interleave(self, start: int) -> None:
        """Reorders the steps from `start` on, so that a stop at any point has been fair too.

        The most valuable group still comes first, unless a tenant has fallen behind. If the steps
        would gain less in the new order, they keep the old one.
        """
        simulation = self._simulation
        if np.count_nonzero(self.count(simulation.steps[start:])) < 2:
            return
        original = simulation.undo(start)
        waiting = [(group, self.count(group)) for group in simulation.grouped(original)]
        taken, left = np.zeros(self._shares.size), self.count(original)
        while waiting:
            made = next(
                (
                    i
                    for i in self._choices(waiting, taken, left)
                    if simulation.replay(waiting[i][0])
                ),
                None,
            )
            if made is None:
                break
            turns = waiting.pop(made)[1]
            taken, left = taken + turns, left - turns
        tier, weighed = profit(original)
        if profit(simulation.steps[start:]) < (tier, weighed - 0.002 * abs(weighed)):
            simulation.undo(start)
            simulation.redo(original)

    def _choices(
        self, waiting: list[tuple[list[SimulatedMove], Array]], taken: Array, left: Array
    ) -> Iterable[int]:
        """Yields the groups to try next: those of the tenants that are behind, and then all."""
        had, pending = (self._earlier + taken) / self._shares, left > 0
        mean = (had @ (self._shares * pending) + 1) / max(self._shares @ pending, 1e-9)
        behind = np.flatnonzero(pending & (self._earlier + taken < _least(self._shares * mean)))
        # No turn comes before a gain in an upper tier.
        if profit(waiting[0][0])[0] == 0 and behind.size:
            neediest = behind[had[behind] == had[behind].min()]
            neediest = neediest[self._priorities[neediest] == self._priorities[neediest].max()]
            own = (i for i, (_, turns) in enumerate(waiting) if turns[neediest].any())
            yield from islice(own, _LOOK_AHEAD)
        yield from range(len(waiting))
