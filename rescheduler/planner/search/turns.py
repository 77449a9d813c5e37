"""Fair turns: when moves are scarce, each tenant gets its share of those made for tenants' gain.

A move that evens out load serves everyone, and is nobody's turn.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.search.budgets import Budgets
from rescheduler.planner.search.simulation import SimulatedMove, Simulation

# A plan that gains more than single moves may give a tenant as little as half of its turns. A
# tenant's first few are worth the most to it, so of those it keeps three quarters.
_FAIR_SHARE, _FAIR_SHARE_OF_FEW, _FEW = 0.5, 0.75, 8


def _least(due: Array) -> Array:
    """Returns the fewest turns that are fair, of those that are due."""
    return np.asarray(np.maximum(_FAIR_SHARE * due, _FAIR_SHARE_OF_FEW * np.minimum(due, _FEW)))


class Turns:
    """Counts tenants' turns. With `budgets`, those of the last hour and the proposals count too."""

    def __init__(self, simulation: Simulation, budgets: Budgets | None = None) -> None:
        self._simulation, tenants = simulation, simulation.model.tenancy.tenants
        # [P]: each pod's tenant.
        self.tenant_of = simulation.arrays.classes["tenant"][simulation.arrays.pods["pod_class"]]
        # [P] bool: the pods whose move is for their tenant's own gain.
        self.takes_turn = np.zeros(self.tenant_of.size, bool)
        self._shares = np.array([tenant.spec.share for tenant in tenants], float)
        self._priorities = np.array([tenant.spec.priority for tenant in tenants])
        self._earlier = np.array([budgets.turns_taken(t.name) if budgets else 0 for t in tenants])

    def count(self, steps: Iterable[SimulatedMove]) -> Array:
        """Returns [T]: how many of the steps are each tenant's turns."""
        return self._among([step.pod for step in steps])

    def _among(self, pods: Sequence[int]) -> Array:
        rows = np.array(pods, int)
        return np.bincount(self.tenant_of[rows[self.takes_turn[rows]]], minlength=self._shares.size)

    def note(self, candidates: Array) -> None:
        """Notes whose moves are turns in a plan that is more than single moves."""
        arrays = self._simulation.arrays
        talks = arrays.classes["traffic_peer"][arrays.pods["pod_class"]] != NOWHERE
        self.takes_turn |= (talks | (candidates["merit"] > 0)) & ~candidates["evens_load"]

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

    def next_of(self, waiting: Sequence[int]) -> int:
        """Returns the place of the pod to move next: the first, unless a tenant has fallen behind.

        So a plan that stops at any point has been fair too.
        """
        if not self.takes_turn.any() or np.count_nonzero(pending := self._among(waiting) > 0) < 2:
            return 0
        taken = self._earlier + self.count(self._simulation.steps)
        had = taken / self._shares
        mean = (taken @ pending + 1) / max(self._shares @ pending, 1e-9)
        behind = np.flatnonzero(pending & (taken < _least(self._shares * mean)))
        if not behind.size:
            return 0
        neediest = behind[had[behind] == had[behind].min()]
        neediest = neediest[self._priorities[neediest] == self._priorities[neediest].max()]
        return int((np.isin(self.tenant_of[waiting], neediest) & self.takes_turn[waiting]).argmax())
