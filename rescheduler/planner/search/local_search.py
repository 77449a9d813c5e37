"""The best sequence of moves that we can find within the work budget."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.locality import crossing_costs
from rescheduler.planner.search.annealing.kernel import anneal, rank_moves
from rescheduler.planner.search.annealing.problem import cut_down
from rescheduler.planner.search.annealing.route import Route
from rescheduler.planner.search.greedy import Greedy
from rescheduler.planner.search.packing import pack
from rescheduler.planner.search.simulation import Simulation

# At effort 1. Work is counted in tries and not in seconds, so that a plan can be repeated.
_TRIES_PER_POD = 2_000
_MOST_TRIES = 3_000_000
# A small problem is solved several times from the start, and the best is kept.
_SMALL = 200
_RESTARTS = 6
# The heat starts at a multiple of what a good move gains, and ends at a fraction of the price.
_HOT, _COLD = 3.0, 0.1
_MOST_ROUNDS = 4
_LEAST_OF_TURNS = 0.75


def search(simulation: Simulation, limit: int | None, candidates: Array) -> bool:
    """Leaves the best sequence on the board. Returns whether it is more than single moves."""
    if simulation.model.policy.objective == "pack":
        return _pack(simulation, limit)
    deep = _round(simulation, limit, candidates)
    # With no limit, go on from the end for as long as that helps.
    for _ in range(_MOST_ROUNDS - 1 if limit is None and simulation.steps else 0):
        if not _round(simulation, None, None):
            break
        deep = True
    return deep


def attempts(simulation: Simulation) -> int:
    """How often annealing is worth a run: never, if all traffic together would not pay a move."""
    model = simulation.model
    if model.policy.search.effort == 0 or crossing_costs(model).sum() <= simulation.price:
        return 0
    return _RESTARTS if model.movable.sum() <= _SMALL else 1


def _round(simulation: Simulation, limit: int | None, candidates: Array | None) -> bool:
    start, greedy = len(simulation.steps), Greedy(simulation)
    greedy.run(limit, candidates)
    fair_turns = greedy.turns(simulation.steps)
    profit, deep = simulation.profit(start), False
    best = simulation.undo(start)
    for attempt in range(attempts(simulation)):
        _deepen(simulation, limit, attempt)
        if len(simulation.steps) > start:
            greedy.run(limit)
            # Single moves need no carrying, so a long plan must beat them clearly.
            better = simulation.profit(start) > profit + (
                0 if deep or not best else simulation.price / 2
            )
            if better and not (len(simulation.steps) == limit and _starves(simulation, fair_turns)):
                best, profit, deep = simulation.steps[start:], simulation.profit(start), True
        simulation.undo(start)
    simulation.redo(best)
    return deep


def _starves(simulation: Simulation, fair_turns: Array) -> bool:
    """Whether a tenant that still has worthwhile moves got clearly fewer than its turns."""
    greedy = Greedy(simulation)
    short = greedy.turns(simulation.steps) < _LEAST_OF_TURNS * fair_turns
    if not short.any():
        return False
    return bool(
        short[
            list(greedy.tenants_in_need(simulation.find_candidates(simulation.model.movable)))
        ].any()
    )


def _pack(simulation: Simulation, limit: int | None) -> bool:
    packed, before = False, -1
    while len(simulation.steps) > before:
        before = len(simulation.steps)
        pack(simulation, limit)
        packed |= len(simulation.steps) > before
        Greedy(simulation).run(limit)
    return packed


def _deepen(simulation: Simulation, limit: int | None, attempt: int) -> None:
    model, settings = simulation.model, simulation.model.policy.search
    problem, rows, nodes = cut_down(model, settings.seed * _RESTARTS + attempt)
    if not problem.pulls.size:
        return
    groups = problem.groups[problem.pods["group"]]
    traffic_peers = int((groups["end_link"] > groups["first_link"]).sum())
    tries = int(settings.effort * min(_TRIES_PER_POD * traffic_peers, _MOST_TRIES))
    # Some attempts leave a move or two over, for a pod that must step aside.
    most = rows.size if limit is None else max(limit - attempt % 3, 1)
    good = max(crossing_costs(model).sum() / min(traffic_peers, 3 * most), simulation.price)
    goal, order = problem.pods["home"].copy(), np.zeros(rows.size, np.int32)
    anneal(problem, tries, _HOT * good, _COLD * simulation.price, simulation.price, most, goal)
    moved = order[: rank_moves(problem, goal, order)]
    targets = dict(zip(rows[moved].tolist(), nodes[goal[moved]].tolist(), strict=True))
    Route(simulation, targets).follow(limit)
