"""Room for a pod that fits nowhere: it is put on a node, and the search drains the overflow."""

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.state import place
from rescheduler.planner.kernels.tiers import MUST
from rescheduler.planner.search.annealer import Annealer, Task
from rescheduler.planner.search.ordering import Ordering
from rescheduler.planner.search.simulation import SimulatedMove, Simulation
from rescheduler.planner.search.targets import need_of

MOST_MOVES = 16
# Each pass looks at so many of the most promising nodes, with so many tries on each.
_PASSES = ((24, 2_000), (12, 20_000), (6, 150_000))
# Beginning a search is as much work as so many tries, and one more for each pod of the cluster.
_SETTING_OUT = 3_000
# One pod of a drain may have this part of the work that is left, or more if few are left.
_MOST_SHARERS = 10


class RoomMaker:
    """Makes room by moving the pods that are `free` [P], within `work` tries in all."""

    def __init__(self, simulation: Simulation, free: Array, work: float) -> None:
        self._simulation, self._arrays = simulation, simulation.arrays
        self._free, self._work = free, work
        settings = simulation.settings
        # A node that is out of memory by measured use is no room.
        self._waived = int(settings["yields_to_must"]) & ~int(settings["overused"])

    def for_pending(self, p: int, waived: int, sharers: int) -> int:
        """Makes the moves after which a Pending pod has room. Returns that node, or NOWHERE."""
        simulation, pods = self._simulation, self._arrays.pods
        start, movable = len(simulation.steps), self._free & (pods["node"] == pods["home"])
        if not (hosts := self._hosts(p, waived, movable, pods["home"])):
            return NOWHERE
        with Annealer(simulation.model, movable, by_use=False) as annealer:
            task = Task(movable, 0, self._waived, weighs=False)
            host = self._search(annealer, task, p, hosts, waived, sharers)
            goal = annealer.goal()
        if host == NOWHERE:
            return NOWHERE
        # The pod is nominated for the node meanwhile, so no other may use that room.
        place(self._arrays, p, NOWHERE, host)
        ordering = Ordering(simulation, goal)
        reached = all(ordering.bring(q, MUST) for q in goal)
        place(self._arrays, p, NOWHERE, NOWHERE)
        if reached and self._fits(p, host, waived):
            return host
        simulation.undo(start)
        return NOWHERE

    def for_drain(self, homeless: list[int], start: int) -> list[list[SimulatedMove]]:
        """Plans a drain again, whose moves from step `start` on have left these pods no room.

        Its other pods may go elsewhere. Returns the moves for each pod, and makes none.
        """
        simulation, model = self._simulation, self._simulation.model
        steps, waived = simulation.undo(start), int(simulation.settings["yields_to_must"])
        called = [*(step.pod for step in steps), *homeless]
        closed = np.zeros(len(model.nodes), bool)
        closed[self._arrays.pods["node"][called]] = True
        movable = self._free & ~closed[self._arrays.pods["node"]]
        waivers = np.full(movable.size, self._waived, np.uint32)
        waivers[called] = waived
        with Annealer(model, movable | (waivers == waived), by_use=False) as annealer:
            for step in steps:
                place(self._arrays, step.pod, step.target, NOWHERE)
                movable[step.pod] = True
            task = Task(movable, 0, waivers, closed=closed, weighs=False)
            for done, p in enumerate(homeless):
                hosts = self._hosts(p, waived, movable, annealer.start)
                sharers = min(len(homeless) - done, _MOST_SHARERS)
                if (host := self._search(annealer, task, p, hosts, waived, sharers)) != NOWHERE:
                    place(self._arrays, p, host, NOWHERE)
                    movable[p] = True
            goal = annealer.goal()
        ordering, groups = Ordering(simulation, goal), []
        for p in called:
            before = len(simulation.steps)
            if p in goal and ordering.bring(p, MUST):
                groups.append(simulation.steps[before:])
        simulation.undo(start)
        return [group for group in groups if group]

    def _search(
        self,
        annealer: Annealer,
        task: Task,
        p: int,
        hosts: dict[int, int],
        waived: int,
        sharers: int,
    ) -> int:
        """Changes the placement so that pod `p` has room, and returns that node, or NOWHERE.

        The pod may fail the filters in `waived` there. It is left on its own node, if it has one.
        The work that is left is for so many `sharers`, so a hopeless pod cannot use it all up.
        """
        arrays, prices = self._arrays, self._simulation.model.prices
        stop_at, before = self._work * (1 - 1 / sharers), annealer.placement()
        moved = int(np.count_nonzero((before != annealer.start) & task.movable))
        best, host, fewest, cheapest = before, NOWHERE, MOST_MOVES + 1, (np.inf, True)
        origin = int(before[p])
        for count, tries in _PASSES:
            for n in [n for n, least in hosts.items() if least < fewest][:count]:
                if self._work <= stop_at or hosts[n] >= fewest:
                    continue
                self._work -= tries + _SETTING_OUT + before.size
                place(arrays, p, *((NOWHERE, n) if origin == NOWHERE else (n, NOWHERE)))
                fits = annealer.run(task._replace(tries=tries, enough=moved + hosts[n]))
                place(arrays, p, origin, NOWHERE)
                found = annealer.placement()
                away = (found != annealer.start) & task.movable
                moves, price = int(away.sum()) - moved, prices[away].sum()
                # Of equal ways it takes one in which no move waits for another, which ends sooner.
                waits = bool(np.isin(found[away], annealer.start[away]).any())
                cost = round(price, 9), waits
                if fits and moves <= MOST_MOVES and cost < cheapest and self._fits(p, n, waived):
                    best, host, fewest, cheapest = found, n, moves + waits, cost
                annealer.adopt(before)
        annealer.adopt(best)
        return host

    def _fits(self, p: int, n: int, waived: int) -> bool:
        """The pods that left may have been what it requires, or what its spread counted."""
        self._simulation.gains(p)
        return not self._arrays.failures[n] & ~np.uint32(waived)

    def _hosts(self, p: int, waived: int, movable: Array, start: Array) -> dict[int, int]:
        """Returns the nodes that lack only room, each with the fewest moves that could free it."""
        simulation, arrays = self._simulation, self._arrays
        need, nodes = need_of(simulation, p), arrays.pods["node"]
        in_all = arrays.free[:, simulation.model.index.nodes.open].clip(0).sum(axis=1, dtype=float)
        if self._work <= 0 or (in_all < need).any():
            return {}
        simulation.gains(p)
        possible = arrays.failures & ~np.uint32(waived | simulation.settings["no_room"]) == 0
        possible &= np.arange(possible.size) != nodes[p]
        rows = np.flatnonzero(movable & possible[nodes])
        held = arrays.demands[arrays.pods["holds"][rows]]
        lacking = (need[:, None] - arrays.free).clip(0) * (need > 0)[:, None]
        fewest = np.zeros(possible.size)
        for r in np.flatnonzero(lacking[:, possible].any(axis=1)).tolist():
            possible &= np.bincount(nodes[rows], held[:, r], possible.size) >= lacking[r]
            # A pod that is to move anyway costs no further move, so it goes first.
            moving = nodes[rows] != start[rows]
            order = np.lexsort((-held[:, r], ~moving, nodes[rows]))
            on, sizes = nodes[rows][order], held[order, r].astype(float)
            ahead = np.cumsum(sizes) - sizes
            ahead -= ahead[np.searchsorted(on, on)]
            goes = (ahead < lacking[r, on]) & ~moving[order]
            fewest = np.maximum(fewest, np.bincount(on, goes, possible.size))
        # Small pods find room elsewhere more easily, so of equals the one that lacks less is first.
        short = (lacking / need[:, None].clip(1)).max(axis=0)
        hosts = np.flatnonzero(possible)
        hosts = hosts[np.lexsort((short[hosts], fewest[hosts]))]
        return dict(zip(hosts.tolist(), fewest[hosts].astype(int).tolist(), strict=True))
