"""Finds the fewest moves after which a pod has room on some node.

It is a search by iterative deepening over which pods leave which node. It first moves pods only to
room that is free. It then tries chains, in which a pod that makes way has room made for it in turn.
Those cost far more to search, and would otherwise use up the work before a plain answer is found.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array, run_starts
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.search.targets import best_target, need_of

MOST_MOVES = 16
# How many nodes are tried for one pod, and for a pod that makes way for it.
_NODES_TRIED = (48, 12, 6)
# Work is counted in evaluations of a pod on all nodes, so that a plan can be repeated.
_WORK_FOR_ONE_POD = 4000
# Of that, what may go into the search for fewer moves once there is a plain answer.
_WORK_TO_IMPROVE = 100
# The most moves that make room for one pod that makes way.
_MOST_IN_A_LINK = 2
# Whether pods are packed tightly, and whether the largest choose their nodes first. The pass that
# disturbs least comes first.
_PASSES = ((False, False), (True, False), (True, True))


class RoomMaker:
    """Makes room by moving the pods that are `free` [P], within `work` evaluations in all."""

    def __init__(self, simulation: Simulation, free: Array, work: int) -> None:
        self._simulation, self._arrays, self._free = simulation, simulation.arrays, free
        self._work, self._stop_at = work, 0
        settings = simulation.settings
        self._no_room = int(settings["no_room"])
        # A node that is out of memory by measured use is no room.
        self._waived = int(settings["yields_to_must"]) & ~int(settings["overused"])
        self._tight = self._largest_first = self._chained = False
        # The count of steps before this search, and the pods that had no other node even then.
        self._start, self._stuck = 0, set[int]()

    def make(self, p: int, waived: int, among: Array, sharers: int = 1) -> int:
        """Makes room for pod `p` on one of these nodes [N], and returns it, or NOWHERE.

        The moves are left in the simulation. The pod may fail the filters in `waived` there.
        The work that is left is for so many `sharers`, so a hopeless pod cannot use it all up.
        """
        self._stop_at = self._work - min(_WORK_FOR_ONE_POD, self._work // sharers)
        if self._work <= 0 or not self._enough_in_all(p):
            return NOWHERE
        simulation, self._stuck = self._simulation, set()
        nodes, self._start = self._promising(p, waived, among, 0), len(simulation.steps)
        n = self._deepen(p, waived, nodes, range(1, MOST_MOVES + 1), chained=False)
        if n == NOWHERE:
            n = self._deepen(p, waived, nodes, [MOST_MOVES], chained=True)
        else:
            self._stop_at = max(self._stop_at, self._work - _WORK_TO_IMPROVE)
        found = simulation.undo(self._start)
        # A chain has two moves at least.
        better = self._deepen(p, waived, nodes, range(2, len(found)), chained=True)
        if better != NOWHERE:
            return better
        simulation.redo(found)
        return n

    def _deepen(
        self,
        p: int,
        waived: int,
        nodes: list[tuple[int, int]],
        limits: Iterable[int],
        *,
        chained: bool,
    ) -> int:
        """Clears one of these nodes within the first of these limits on moves that allows it."""
        anywhere, self._chained = np.ones(len(self._simulation.model.nodes), bool), chained
        for moves in limits:
            # The pods of a chain are always packed tightly.
            for each in _PASSES[chained:]:
                self._tight, self._largest_first = each
                for fewest, n in nodes:
                    if self._work <= self._stop_at:
                        return NOWHERE
                    if fewest <= moves and self._clear_for(p, n, waived, moves, anywhere, 0):
                        return n
        return NOWHERE

    def _enough_in_all(self, p: int) -> bool:
        """Returns whether the open nodes together have what the pod needs. No move adds to it."""
        room = self._arrays.free[:, self._simulation.model.index.nodes.open].clip(0)
        return bool((room.sum(axis=1, dtype=float) >= need_of(self._simulation, p)).all())

    def _unmoved(self) -> Array:
        """Returns the rows of the pods that may still make way."""
        pods = self._arrays.pods
        return np.flatnonzero(self._free & (pods["node"] == pods["home"]))

    @cached_property
    def _residents(self) -> tuple[Array, Array]:
        """The free pods in the order of their homes, and where each node's start."""
        rows, homes = np.flatnonzero(self._free), self._arrays.pods["home"][self._free]
        return rows[np.argsort(homes, kind="stable")], run_starts(homes, self._arrays.every.size)

    def _lacking(self, p: int) -> Array:
        """Returns [R, N]: what each node lacks for pod `p`."""
        need = need_of(self._simulation, p)[:, None]
        return np.asarray((need - self._arrays.free).clip(0) * (need > 0))

    def _promising(self, p: int, waived: int, among: Array, depth: int) -> list[tuple[int, int]]:
        """Lists the nodes that lack only room, each with the fewest moves that could free it."""
        arrays, rows = self._arrays, self._unmoved()
        self._simulation.gains(p)
        self._work -= 1
        possible = among & (arrays.failures & ~np.uint32(waived) == self._no_room)
        rows = rows[possible[arrays.pods["node"][rows]]]
        homes, lacking = arrays.pods["node"][rows], self._lacking(p)
        fewest = np.zeros(among.size)
        for r in np.flatnonzero(lacking[:, possible].any(axis=1)).tolist():
            held, largest = arrays.demands[arrays.pods["holds"][rows], r], np.zeros(among.size)
            np.maximum.at(largest, homes, held)
            possible &= np.bincount(homes, held, among.size) >= lacking[r]
            fewest = np.maximum(fewest, lacking[r] / largest.clip(1))
        # Small pods find room elsewhere more easily, so of equals the one that lacks less is first.
        short = (lacking / need_of(self._simulation, p)[:, None].clip(1)).max(axis=0)
        nodes, fewest = np.flatnonzero(possible), np.ceil(fewest)
        half = _NODES_TRIED[depth] // 2
        chosen = {
            *nodes[np.lexsort((short[nodes], fewest[nodes]))[: half + 1]].tolist(),
            *nodes[np.lexsort((fewest[nodes], short[nodes]))[:half]].tolist(),
        }
        held = arrays.demands[arrays.pods["holds"][rows]]
        order = sorted(chosen, key=lambda n: (fewest[n], short[n], n))
        return [(_fewest(lacking[:, n], held[homes == n]), n) for n in order]

    def _clear_for(self, p: int, n: int, waived: int, moves: int, among: Array, depth: int) -> bool:
        """Makes at most so many moves after which pod `p` fits on node `n`. Returns whether."""
        simulation, pods = self._simulation, self._arrays.pods
        if self._work <= self._stop_at:
            return False
        start, among = len(simulation.steps), among.copy()
        among[n] = False
        by_home, starts = self._residents
        rows = by_home[starts[n] : starts[n + 1]]
        rows, need = rows[pods["node"][rows] == n], need_of(simulation, p)
        if not self._chained:
            rows = rows[[q not in self._stuck for q in rows.tolist()]]
        lacking = (need - self._arrays.free[:, n]).clip(0) * (need > 0)
        held = self._arrays.demands[pods["holds"][rows]]
        covers = np.minimum(held[:, lacking > 0] / lacking[lacking > 0], 1).sum(axis=1)
        share = held / simulation.model.resources.capacity[:, n].clip(1)
        size = share.max(axis=1)
        keys = (size, -covers)
        if self._largest_first and not depth:
            keys = (-covers, -share.sum(axis=1))
        order = np.lexsort((simulation.model.prices[rows], *keys))
        if self._clear(lacking, rows[order[covers[order] > 0]].tolist(), moves, among, depth):
            simulation.gains(p)
            # The pods that left may have been what it requires, or what its spread counted.
            if not self._arrays.failures[n] & ~np.uint32(waived):
                return True
        simulation.undo(start)
        return False

    def _clear(self, lacking: Array, rows: list[int], moves: int, among: Array, depth: int) -> bool:
        """Moves some of these pods, in their order, until nothing is lacking. Returns whether."""
        if not lacking.any():
            return True
        simulation, tried = self._simulation, set()
        held = self._arrays.demands[self._arrays.pods["holds"][rows]]
        for i, q in enumerate(rows):
            kind = (held[i].tobytes(), simulation.model.class_index(q))
            if kind in tried or self._work <= self._stop_at:
                continue
            tried.add(kind)
            rest = (lacking - held[i]).clip(0)
            start, spare = len(simulation.steps), moves - _fewest(rest, held[i + 1 :])
            if spare >= 1 and self._rehouse(q, spare, among, depth):
                left = moves - (len(simulation.steps) - start)
                if self._clear(rest, rows[i + 1 :], left, among, depth):
                    return True
                simulation.undo(start)
        return False

    def _rehouse(self, q: int, moves: int, among: Array, depth: int) -> bool:
        """Moves pod `q` to one of these nodes, in at most so many moves. Returns whether."""
        simulation = self._simulation
        self._work -= 1
        target = best_target(simulation, q, self._waived, among, tight=self._tight)
        if target == NOWHERE and len(simulation.steps) == self._start and not depth:
            self._stuck.add(q)
        if target == NOWHERE and moves > 1 and self._chained and depth + 1 < len(_NODES_TRIED):
            nodes = self._promising(q, self._waived, among, depth + 1)
            cleared = (
                n
                for most in range(1, min(moves, _MOST_IN_A_LINK + 1))
                for fewest, n in nodes
                if fewest <= most and self._clear_for(q, n, self._waived, most, among, depth + 1)
            )
            target = next(cleared, NOWHERE)
        if target != NOWHERE:
            simulation.move(simulation.evaluate(q, target))
        return target != NOWHERE


def _fewest(lacking: Array, held: Array) -> int:
    """Returns at least how many of the pods that hold [pods, R] must go to free what is lacking."""
    if not lacking.any():
        return 0
    freed = np.cumsum(-np.sort(-held[:, lacking > 0], axis=0), axis=0)
    enough = (freed >= lacking[lacking > 0]).all(axis=1)
    return int(enough.argmax()) + 1 if enough.any() else MOST_MOVES + 1
