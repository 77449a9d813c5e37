"""Packing: nodes are closed, and the search drains them.

It closes the nodes that cost the most for the room and the moves that they take. While the rest
overflow it opens some again, and once all fits it closes more.
"""

from itertools import combinations

import numpy as np

from rescheduler.planner.kernels.arrays import NO_GAIN, NOWHERE, Array
from rescheduler.planner.kernels.candidates import TIER_MERIT
from rescheduler.planner.kernels.search import STAYING
from rescheduler.planner.search.annealer import Annealer, Task
from rescheduler.planner.search.knapsack import Choice, knapsack
from rescheduler.planner.search.simulation import Simulation

# At effort 1, for each pod that has to leave: in the first search, and at most. Each search that
# does not fit has twice the tries of the last.
_FIRST_TRIES, _MOST_TRIES = 2000, 16_000
# Beyond this, the tries grow with the square root.
_MANY_TRIES = 10_000_000
_MOST_SEARCHES = 30
# It ends once so many single nodes have been closed in vain.
_MOST_FAILURES = 4
# The shares of the pods, by size, at whose proportions room is counted.
_QUANTILES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
_MOST_PROPORTIONED = 3
_NEARLY_ALL = 0.9


class Packing:
    """Chooses the nodes to empty within `limit` moves. With `more_to_come`, later plans go on."""

    def __init__(
        self,
        simulation: Simulation,
        annealer: Annealer,
        candidates: Array,
        limit: int | None,
        *,
        more_to_come: bool,
    ) -> None:
        self._simulation, self._annealer = simulation, annealer
        self._model = model = simulation.model
        self._limit, self._more_to_come = limit, more_to_come
        arrays, count, nodes = model.arrays, len(model.nodes), annealer.start
        self._rows = np.flatnonzero(model.movable)
        self._sizes = annealer.sizes[arrays.pods["pod_class"][self._rows], 0]
        self._ratios = _ratios(self._sizes)
        self._closable = (arrays.occupants > 0) & (arrays.node_cost > 0)
        self._closable[nodes[model.autoscalers.occupying & ~model.movable & (nodes != NOWHERE)]] = 0
        self._takes_pods = (arrays.occupants > 0) | (arrays.node_cost == 0)
        self._takes_pods &= model.index.nodes.open & ~arrays.spared
        # What each pod's move costs: its price, and what it loses on its best other node.
        gains = candidates["gain"]
        self._costs = model.prices - np.where(gains > NO_GAIN / 2, gains, 0).clip(max=0)
        # What it gains there, if anything.
        self._gains = np.where(candidates["merit"] < TIER_MERIT, gains.clip(0), 0)[self._rows]
        # Single moves that compete with nodes for the limit.
        singles = candidates["merit"][model.movable & (arrays.occupants[nodes] > 1)]
        self._singles = np.sort(singles[singles > 0])[::-1][: limit or 0]
        # [N] each: whether a node is closed, and what closing it is worth.
        self._closed = np.zeros(count, bool)
        self._values = np.zeros(count)
        # [N, K]: the room that closing a node takes. [K]: what the searches in vain lacked.
        self._offers = np.zeros((count, self._sizes.shape[1]))
        self._lacked = np.zeros(self._sizes.shape[1])

    def run(self, *, shared: bool) -> Task | None:
        """Leaves the best placement in the model. Returns the task that keeps its nodes empty.

        Unless the limit is `shared`, no move is left for any other gain, and nodes are chosen
        without regard to what their pods may gain: both ends of a flow promise the same bytes.
        """
        if not shared:
            self._singles, self._gains = self._singles[:0], np.zeros_like(self._gains)
        annealer, effort = self._annealer, self._model.policy.search.effort
        best, best_profit, best_task = annealer.placement(), 0.0, None
        added, later = self._choose(len(self._model.nodes))
        stride, failures, tries = added.sum(), 0, _FIRST_TRIES
        for _ in range(_MOST_SEARCHES):
            self._closed |= added
            if not self._closed.any() or failures >= _MOST_FAILURES + 200 // self._rows.size:
                break
            task = self._task(tries * max(effort, 0.2), later)
            fits = annealer.run(task if effort else task._replace(movable=self._leaving()))
            profit = annealer.profit() if fits else 0.0
            if profit > best_profit:
                best, best_profit, best_task = annealer.placement(), profit, task
                added, later = self._choose(stride)
                if not added.any():
                    break
                continue
            tries = min(2 * tries, _MOST_TRIES)
            if not fits and later.any():
                later = added = np.zeros_like(later)
                continue
            kept = np.zeros_like(added) if best_task is None else best_task.closed
            opened = self._to_open(self._closed & ~kept)
            self._closed &= ~opened
            added, stride = np.zeros_like(added), max(opened.sum() // 2, 1)
            if (self._closed == kept).all():
                self._closable &= ~opened
                failures += 1
                annealer.adopt(best)
                added, later = self._choose(stride)
                if not added.any():
                    break
        annealer.adopt(best)
        return best_task

    def _leaving(self) -> Array:
        """Returns [P] bool: the pods that started on a closed node, or have moved."""
        start = self._annealer.start
        return np.asarray(
            self._model.movable & (self._closed[start] | (self._annealer.placement() != start))
        )

    def _task(self, tries_per_pod: float, later: Array) -> Task:
        leaving = self._model.movable & self._closed[self._annealer.start]
        tries = tries_per_pod * max(leaving.sum(), 10)
        return Task(
            self._model.movable,
            min(tries, (tries * _MANY_TRIES) ** 0.5),
            waived=np.uint32(self._simulation.left_to_groups) * leaving,
            limit=self._limit,
            closed=self._closed.copy(),
            spared=later,
        )

    def _choose(self, most: int) -> tuple[Array, Array]:
        """Returns [N] bool each: up to `most` more nodes to close, and those to be closed later."""
        model, annealer, count = self._model, self._annealer, len(self._model.nodes)
        on = annealer.placement()[self._rows]
        at_home = on == annealer.start[self._rows]
        values = model.arrays.node_cost - np.bincount(on, self._costs[self._rows] * at_home, count)
        values *= self._closable & ~self._closed
        held = np.array([np.bincount(on, each, count) for each in self._sizes.T]).T
        free = annealer.room().clip(0) * (self._takes_pods & ~self._closed)[:, None]
        offers = held + free
        takes = _in_proportion(offers, self._ratios).T
        room = takes.sum(axis=1) - _in_proportion(self._sizes, self._ratios).sum(axis=0)
        choice = eventual = knapsack(values, takes, room)
        moves = np.bincount(on, at_home, count)
        left = np.inf if self._limit is None else self._limit - int((~at_home).sum())
        if moves @ eventual.chosen + self._singles.size > left:
            values *= eventual.chosen | (not self._more_to_come)
            # A pod that must leave gains what it would by a single move.
            values += (values > 0) * np.bincount(on, self._gains * at_home, count)
            # Sorting the pods that stay takes moves too. So room counts as it is now, unless that
            # runs out well before the moves do.
            usable = _in_proportion(free, self._ratios).T
            parts = _in_proportion(self._sizes, self._ratios).T
            unsorted = usable + np.array([np.bincount(on, each, count) for each in parts])
            choice = self._within(values, unsorted, usable.sum(axis=1), moves, left)
            if moves @ choice.chosen[:count] + choice.chosen[count:].sum() < _NEARLY_ALL * left:
                choice = self._within(values, takes, room, moves, left)
        self._values[~self._closed] = values[~self._closed]
        self._offers[~self._closed] = offers[~self._closed]
        added = np.zeros(count, bool)
        merit = self._merit() if self._lacked.any() and choice is eventual else choice.merit[:count]
        order = np.argsort(-merit, kind="stable")
        added[order[choice.chosen[order]][:most]] = True
        # Pods should not be sent where they would have to leave again.
        later = eventual.chosen & ~added & (choice is not eventual)
        return added, later

    def _within(
        self, values: Array, takes: Array, room: Array, moves: Array, left: float
    ) -> Choice:
        """Chooses among the nodes, and after them the single moves, with so many moves `left`."""
        singles = self._singles
        rows = [[takes, np.zeros((len(takes), singles.size))], [moves, np.ones(singles.size)]]
        return knapsack(np.append(values, singles), np.block(rows), np.append(room, left))

    def _merit(self) -> Array:
        """Returns [N]: what closing a node is worth, for what it takes of the scarce room."""
        return np.asarray(self._values / (self._offers @ self._lacked + 1e-9))

    def _to_open(self, closed: Array) -> Array:
        """Returns [N] bool: those of the `closed` nodes to open, after a search in vain."""
        annealer, count = self._annealer, closed.size
        on, start = annealer.placement()[self._rows], annealer.start[self._rows]
        if (stuck := closed & (np.bincount(on, minlength=count) > 0)).any():
            self._closable &= ~stuck
            return np.asarray(stuck)
        lacking = (-annealer.room()).clip(0)
        overflow = lacking.sum(axis=1)
        self._lacked += lacking.sum(axis=0)
        # A node in another pool or zone than the overflow would be no help.
        blamed = np.bincount(start, overflow[on] > 1e-6, count) > 0
        order = np.lexsort((self._merit(), ~blamed))
        order = order[closed[order]]
        sizes = np.bincount(start, np.delete(self._sizes, STAYING, 1).max(axis=1), count)
        covered = np.cumsum(sizes[order]) <= overflow.sum()
        opened = np.zeros(count, bool)
        opened[order[: max(covered.sum(), 1) if overflow.any() else (order.size + 1) // 2]] = True
        return opened


def _ratios(sizes: Array) -> list[tuple[int, int, float]]:
    """Lists pairs of columns of `sizes` [pods, K], with ratios in which pods ask for them."""
    found = []
    # Of the columns that tell pods apart, since all take one slot.
    varied = [k for k in range(1, sizes.shape[1]) if sizes.size and np.ptp(sizes[:, k]) > 0]
    for one, other in combinations(varied[:_MOST_PROPORTIONED], 2):
        both = sizes[(sizes[:, one] > 0) & (sizes[:, other] > 0)]
        ratios = both[:, other] / both[:, one]
        order = np.argsort(ratios)
        shares = np.cumsum(both[order, one] + both[order, other])
        picked = (
            order[np.searchsorted(shares, np.multiply(_QUANTILES, shares[-1]))] if both.size else []
        )
        found += [(one, other, ratio) for ratio in np.unique(ratios[picked]).tolist()]
    return found


def _in_proportion(amounts: Array, ratios: list[tuple[int, int, float]]) -> Array:
    """Returns amounts [X, K] with a further column for each ratio: the part that is in it.

    Spare CPU is no use on a node that has no memory left. The parts of some pods that are in one
    ratio never add up to more than that part of the room that they fit in.
    """
    parts = [np.minimum(amounts[:, one], amounts[:, other] / ratio) for one, other, ratio in ratios]
    return np.column_stack([amounts[:, STAYING + 1 :], *parts])
