"""Runs the search over placements. Its callers differ only in the `Task` that they give it."""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels import search as s
from rescheduler.planner.kernels.annealing import BLOCK, anneal
from rescheduler.planner.kernels.arrays import NOWHERE, Array, private_copy, run_starts
from rescheduler.planner.kernels.moves import evaluate_move
from rescheduler.planner.kernels.node_costs import FULL
from rescheduler.planner.kernels.search import STAYING, Search
from rescheduler.planner.kernels.state import place
from rescheduler.planner.model import Model

# The most pods that a node may gain during a search.
_MOST_ARRIVALS = 128
# A schedule has a block for so many tries, within these bounds.
_TRIES_IN_A_BLOCK, _FEWEST_BLOCKS, _MOST_BLOCKS = 100, 40, 3000
# The heat starts at a multiple of what a good move gains, or with no gain to look for at a share of
# a typical price. It ends at a smaller share.
_HOT, _WARM, _COLD = 5.0, 0.5, 0.15
# How far the logarithm of the heat has fallen after each share of the tries. Which large flows meet
# on which nodes is settled while it is hot, so that gets the most.
_COOLING = ((0.0, 0.6, 0.9, 1.0), (0.0, 0.43, 0.72, 1.0))
# At first a node may overflow for this share of the time. Over a whole search, its price can rise
# by e to the second's power.
_TOLERATED, _PACE = 0.3, 100


class Task(NamedTuple):
    """What one search is for, and what it may do."""

    # [P] bool, and [P] or one for all: the filters that each pod may fail.
    movable: Array
    # Work is counted in tries and not in seconds, so that a plan can be repeated.
    tries: float
    waived: Array | int = 0
    # The most moves, and so few that there is no need to search on.
    limit: int | None = None
    enough: int = NOWHERE
    # [N] bool: the nodes that must end with no movable pod, and those that must take none.
    closed: Array | bool = False
    spared: Array | bool = False
    # Whether gains count. If not, it looks for the cheapest moves after which all fits.
    weighs: bool = True
    # SEED: where to look for gains. With them comes what a good move gains.
    seeds: Array = np.zeros(0, s.SEED)
    typical_gain: float = 0.0
    # With seeds, overflowing by one pod costs so many typical gains until near the end.
    firmness: float = 0.0
    # [P] bool: the pods whose moves are turns. [T]: the turns that each tenant must get.
    takes_turn: Array | bool = False
    owed: Array | int = 0


class Annealer:
    """Changes the model's placement, in no order of moves, until its `with` block ends.

    With `by_use`, measured use and `nodes.headroom` take room too, beside requests.
    """

    def __init__(self, model: Model, movable: Array, *, by_use: bool = True) -> None:
        self._model, arrays = model, model.arrays
        self.start = arrays.pods["node"].copy()
        self._was_occupied = arrays.occupants > 0
        self.runs = 0
        settings = arrays.settings[0]
        self._gauges = [0, 1] if by_use and settings["fill"] < 1 else []
        self._heat = np.flatnonzero(arrays.uses.any(axis=0) & by_use)
        # The filters that overflow stands in for.
        self._elastic = (
            settings["no_room"] | (settings["overused"] | settings["overfills"]) * by_use
        )

        classes = arrays.classes
        demands = arrays.demands[np.column_stack([classes["needs"], model.resources.holds])]
        loads = np.hstack([arrays.carried[:, 0, self._gauges], arrays.uses[:, self._heat]])
        loads = loads[:, None].repeat(2, axis=1)
        sizes = np.concatenate([np.ones((classes.size, 2, 1)), demands, loads], axis=2)
        replicas = np.bincount(arrays.pods["pod_class"][movable], minlength=classes.size)
        askers = replicas @ (sizes[:, 0] > 0)
        # Room has a column for STAYING, and for each resource and load that these pods ask for.
        self.columns = np.flatnonzero((askers > 0) | (np.arange(askers.size) == STAYING))
        self._unit = (np.maximum(replicas @ sizes[:, 0], 1e-9) / askers.clip(1))[self.columns]
        # [C, 2, K]: what a pod takes elsewhere and at home, in typical pods.
        self.sizes = np.ascontiguousarray(sizes[:, :, self.columns] / self._unit)
        # To stay on a closed node is worse than to overflow any other.
        self.sizes[:, :, STAYING] = 2 * self.sizes[:, 0].sum(axis=1, keepdims=True)
        # A node that is too full already need not be relieved.
        self._excess: Array | float = 0.0
        self._excess = (-self.room()).clip(0)
        self._price = float(np.median(model.prices[movable])) if movable.any() else 1.0
        self._detours = _detours(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.adopt(self.start)

    def room(self) -> Array:
        """Returns [N, K]: what each node has free now, in typical pods."""
        arrays = self._model.arrays
        per_unit = self._model.daily.widened(arrays.per_unit)[self._heat]
        scales = np.vstack([arrays.scale[self._gauges], per_unit])
        fill, most_use = arrays.settings[0][["fill", "most_use"]].tolist()
        shares = np.repeat([fill, min(fill, most_use)], [len(self._gauges), self._heat.size])
        most = shares[:, None] * FULL / scales.clip(1e-12)
        unused = most - np.vstack([arrays.gauges[0, self._gauges], arrays.used[self._heat]])
        room = np.vstack([np.ones(arrays.every.size), arrays.free, unused])[self.columns].T
        return np.ascontiguousarray(room / self._unit + self._excess)

    def placement(self) -> Array:
        """Returns [P]: the node that each pod is on now."""
        return np.array(self._model.arrays.pods["node"])

    def adopt(self, placement: Array) -> None:
        """Puts the pods on these nodes [P]."""
        arrays = self._model.arrays
        for p in np.flatnonzero(placement != arrays.pods["node"]).tolist():
            place(arrays, p, int(placement[p]), NOWHERE)

    def goal(self) -> dict[int, int]:
        """Returns the pods that are away from their start, with their nodes.

        A class's pods are interchangeable, so its nodes are dealt anew among them. A pod stays on
        its node if it can, or else in its zone, so that no spread is broken on the way.
        """
        model, placement = self._model, self.placement()
        moved: dict[int, list[int]] = defaultdict(list)
        for p in np.flatnonzero(placement != self.start).tolist():
            moved[model.class_index(p)].append(p)
        goal = {}
        for waiting in moved.values():
            targets = placement[waiting].tolist()
            for domain in (*model.arrays.domain[: a.ZONE_LEVEL + 1], np.zeros(len(model.nodes))):
                by_domain = defaultdict(list)
                for n in reversed(targets):
                    by_domain[domain[n]].append(n)
                for p in waiting:
                    if near := by_domain[domain[self.start[p]]]:
                        goal[p] = near.pop()
                waiting[:] = [p for p in waiting if p not in goal]
                targets = [n for left in by_domain.values() for n in left]
        return {p: n for p, n in goal.items() if n != self.start[p]}

    def run(self, task: Task) -> bool:
        """Searches from the present placement, and returns whether it found one that fits.

        It leaves the best of those in the model, or else the last that it tried.
        """
        model, before = self._model, self.placement()
        arrays = private_copy(model.arrays)
        going = (arrays.occupants == 0) & (arrays.node_cost > 0) & ~self._was_occupied
        # Nodes are emptied by closing them, and never by the way.
        arrays = arrays.replace(
            spared=arrays.spared | going | task.closed | task.spared,
            node_cost=np.zeros_like(arrays.node_cost),
        )
        # A pod that needs a detour goes straight to its node, and is charged two moves for it.
        arrays.classes["may_evict_first"] |= self._detours != NOWHERE
        search = self._search(task, arrays.spared)
        if not (search.targets.size and task.movable.any()):
            return False
        anneal(arrays, search, self._schedule(task))
        state, placement = search.state[0], arrays.pods["node"]
        if fits := bool(state["best_away"] != NOWHERE):
            best = search.best[: state["best_away"]]
            placement = np.where(task.movable, self.start, before)
            placement[best["pod"]] = best["target"]
        self.adopt(placement)
        return fits

    def profit(self) -> float:
        """Returns the weighed gain of the present placement over the start, less its prices."""
        arrays, placement, profit = self._model.arrays, self.placement(), 0.0
        for p in np.flatnonzero(placement != self.start).tolist():
            profit -= evaluate_move(arrays, p, int(self.start[p]))[1] + self._model.prices[p]
            place(arrays, p, int(self.start[p]), NOWHERE)
        self.adopt(placement)
        return profit

    def _search(self, task: Task, spared: Array) -> Search:
        model, arrays, count = self._model, self._model.arrays, len(self._model.nodes)
        of_class, on = arrays.pods["pod_class"], arrays.pods["node"][task.movable]
        pods = np.zeros(of_class.size, s.SEARCH_POD)
        pods["start"] = self.start
        pods["detour"] = self._detours[of_class]
        pods["waived"] = self._elastic | task.waived
        pods["movable"] = task.movable
        pods["takes_turn"] = task.takes_turn
        nodes = np.zeros(count, s.SEARCH_NODE)
        nodes["rank"] = NOWHERE
        room = self.room()
        staying = np.bincount(on, self.sizes[of_class[task.movable], 0, STAYING], count)
        room[:, STAYING] = np.where(task.closed, -staying, 1e9)

        refills = np.any(pods["waived"][task.movable] & arrays.settings[0]["refills"])
        targets = np.flatnonzero(
            model.index.nodes.open & (room[:, STAYING] > 0) & (~spared | refills)
        )
        zones = arrays.domain[a.ZONE_LEVEL, targets]
        turns = np.zeros(arrays.tenants.size, s.TURNS)
        turns["owed"] = task.owed
        turns["share"] = 1.0
        state = np.zeros(1, s.STATE)
        state["random"] = (model.policy.search.seed * 1000 + self.runs) * 2654435761 % 2**63 + 1
        state["limit"] = 2 * of_class.size if task.limit is None else task.limit
        state["enough"] = task.enough
        state["weighs"] = task.weighs
        state["best_away"] = NOWHERE
        self.runs += 1
        width = np.bincount(on, minlength=1).max() + min(on.size, _MOST_ARRIVALS) + s.LONGEST_TRY
        return Search(
            state=state,
            pods=pods,
            nodes=nodes,
            room=room,
            sizes=self.sizes,
            seeds=task.seeds,
            turns=turns,
            node_pods=np.zeros((count, width), np.int32),
            targets=targets[np.argsort(zones, kind="stable")].astype(np.int32),
            zone_start=run_starts(zones, arrays.domain_count[a.ZONE_LEVEL]),
            away=np.zeros(on.size, np.int32),
            overflowing=np.zeros(count, np.int32),
            best=np.zeros(on.size, s.STEP),
            attempt=np.zeros(1, s.TRY),
            steps=np.zeros(s.LONGEST_TRY, s.STEP),
        )

    def _schedule(self, task: Task) -> Array:
        """Returns [blocks] BLOCK. The heat falls, and overflow is put up with less and less."""
        count = int(np.clip(task.tries / _TRIES_IN_A_BLOCK, _FEWEST_BLOCKS, _MOST_BLOCKS))
        progress = np.linspace(0, 1, count)
        hot = max(_HOT * task.typical_gain, _WARM * self._price)
        cold = _COLD * self._price
        limit = 2 * self.start.size if task.limit is None else task.limit
        blocks = np.zeros(count, BLOCK)
        blocks["tries"] = task.tries / count + 1
        blocks["heat"] = hot * (cold / hot) ** np.interp(progress, *_COOLING)
        blocks["least_price"] = self._price * 10**progress + task.firmness * task.typical_gain
        # A node's price comes to rest where it overflows for this share of the time.
        tolerated = _TOLERATED * (1 - progress / 0.95).clip(0)
        pace = min(_PACE / count, 1) * ((progress >= 0.9) | (task.seeds.size == 0))
        blocks["if_overflowing"] = np.exp(pace * (1 - tolerated))
        blocks["otherwise"] = np.exp(-pace * tolerated)
        blocks["most_moves"] = limit + (limit // 8 + 3) * (progress < 0.95)
        blocks["surcharge_step"] = 10 * cold
        # Early on, a placement may be better only because it is not yet fair.
        blocks["counts"] = (progress > 0.9) | (not np.any(task.owed))
        blocks["gives_up"] = progress > 0.8
        return blocks


def _detours(model: Model) -> Array:
    """Returns [C]: the key within whose domains a pod bars its own surge and cannot go first."""
    arrays = model.arrays
    classes, rules = arrays.classes, arrays.rules
    owner = np.repeat(np.arange(classes.size), classes["end_rule"] - classes["first_rule"])
    alone = arrays.counters["live"][rules["counter"]] == rules["limit"]
    bars = (rules["kind"] == a.REPEL) | ((rules["kind"] == a.SPREAD_FILTER) & alone)
    bars &= (rules["failure"] != 0) & rules["member"] & ~arrays.fine[rules["key"]]
    bars &= ~classes["may_evict_first"][owner]
    keys = np.full(classes.size, NOWHERE)
    keys[owner[bars]] = rules["key"][bars]
    return keys
