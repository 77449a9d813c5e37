"""The best single move, again and again, with tenants taking turns when moves are scarce."""

import heapq

import numpy as np

from rescheduler.planner.eligibility.protections import Refusal
from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array
from rescheduler.planner.kernels.moves import best_of
from rescheduler.planner.search.budgets import Allowance
from rescheduler.planner.search.simulation import Board, Step

_PAIRS_SURVEYED_PER_MOVE = 100_000


def _heap(pods: Array, found: Array) -> Array:
    return pods[np.argsort(-found["gain"][pods], kind="stable")]


class Singles:
    """With an `allowance` the moves start together; without one, each follows the last."""

    def __init__(self, board: Board, allowance: Allowance | None = None) -> None:
        self._board, self._allowance = board, allowance
        self._model = board.model
        self._tenant = board.arrays.shapes["tenant"][board.arrays.pods["shape"]]
        self.refused: dict[int, Refusal] = {}
        # [N]: the nodes that are kept for other moves.
        self.reserved = np.zeros(len(board.model.nodes), bool)

    def tenants_in_need(self, found: Array) -> set[int]:
        worthwhile = self._model.movable & (found["gain"] > self._board.price)
        return set(np.flatnonzero(np.bincount(self._tenant[worthwhile])).tolist())

    def owed_a_turn(self, found: Array, planned: list[Step]) -> set[int]:
        """The tenants whose single moves come before a long plan, or before drafting one."""
        needy = self.tenants_in_need(found)
        served = np.flatnonzero(self.turns(planned)).tolist()
        if not served:
            return needy if len(needy) > 1 else set()
        least = min(map(self._had, served))
        return {t for t in needy.difference(served) if self._had(t) <= least}

    def _had(self, t: int, more: int = 0) -> float:
        """A tenant's recent turns, against its share."""
        party = self._model.tenancy.parties[t]
        earlier = self._allowance.turns_taken(party.name) if self._allowance else 0
        return (earlier + more) / party.spec.share

    def turns(self, steps: list[Step]) -> Array:
        """[T] how many of the steps move each tenant's pods."""
        owners = self._tenant[[step.pod for step in steps]]
        return np.bincount(owners, minlength=len(self._model.tenancy.parties))

    def run(
        self, limit: int | None, found: Array | None = None, tenants: set[int] | None = None
    ) -> None:
        """Until the board has `limit` steps or nothing is worth moving. `found` saves a survey."""
        board = self._board
        while not self._spent(limit):
            wanted = self._model.movable & (board.arrays.pods["shadow"] == NOWHERE)
            wanted &= True if tenants is None else np.isin(self._tenant, list(tenants))
            found = board.survey(wanted) if found is None else found.copy()
            before = len(board.steps)
            pods = np.flatnonzero(wanted & (found["gain"] > board.price))
            # A move can raise other pods' gains, which only a new survey finds.
            stretch = 1 + wanted.size * len(self._model.nodes) // _PAIRS_SURVEYED_PER_MOVE
            self._drain(pods, found, limit, None if self._allowance else before + stretch)
            # What one move opens up for others cannot be used while it is still under way.
            if len(board.steps) == before or self._allowance:
                return
            found = None

    def _spent(self, limit: int | None) -> bool:
        if self._allowance and self._allowance.halted():
            return True
        return limit is not None and len(self._board.steps) >= limit

    def _drain(self, pods: Array, found: Array, limit: int | None, pause: int | None) -> None:
        board, parties = self._board, self._model.tenancy.parties
        scarce = limit is not None or self._allowance is not None
        owners = self._tenant[pods] if scarce else np.zeros(pods.size, np.int32)
        order, counts = np.argsort(owners, kind="stable"), np.bincount(owners)
        groups = np.split(pods[order], np.cumsum(counts)[:-1])
        heaps = {t: _heap(each, found) for t, each in enumerate(groups) if each.size}
        taken = self.turns(board.steps)

        def turn(t: int) -> tuple[float, int, float, int]:
            return self._had(t, taken[t]), -parties[t].spec.priority, -found["gain"][heaps[t][0]], t

        turns = sorted(map(turn, heaps))
        while turns and not self._spent(limit) and len(board.steps) != pause:
            t = heapq.heappop(turns)[-1]
            while (p := int(best_of(board.arrays, heaps[t], found, board.stamp))) != NOWHERE:
                found["gain"][p] = NO_GAIN
                if self._move(p):
                    taken[t] += 1
                    heapq.heappush(turns, turn(t))
                    break
                heaps[t] = self._unbarred(heaps[t], p, found)

    def _unbarred(self, heap: Array, p: int, found: Array) -> Array:
        """Refuses at once the pods that share a spent budget with p, of which there may be many."""
        allowance, census = self._allowance, self._model.census
        if allowance is None:
            return heap
        if refusal := allowance.of_tenant(p):
            barred = np.ones(heap.size, bool)
        elif refusal := allowance.of_namespace(p):
            shapes = census.index.spans[census.pod(p).namespace]
            barred = (census.first_pod[shapes.start] <= heap) & (
                heap < census.first_pod[shapes.stop]
            )
        else:
            return heap
        waiting = heap[barred & (found["gain"][heap] > self._board.price)]
        self.refused.update(dict.fromkeys(waiting.tolist(), refusal))
        return _heap(heap[~barred], found)

    def _move(self, p: int) -> bool:
        board, allowance = self._board, self._allowance
        if allowance and (refusal := allowance.refusal(p)):
            self.refused[p] = refusal
            return False
        near, gains = board.near_best(p)
        near = near[(gains[near] > board.price) & ~self.reserved[near]]
        if allowance and near.size:
            # A busy node is worth waiting for: from a lesser one the pod would have to move again.
            idle = near[~allowance.busy_nodes()[near]]
            if refusal := allowance.refusal(p, int((idle if idle.size else near)[0])):
                self.refused[p] = refusal
                return False
            near = idle
            allowance.take(p, self._model.node(p), int(near[0]))
        if near.size:
            board.move(p, int(near[0]), float(gains[near[0]]), lingers=allowance is not None)
        return bool(near.size)
