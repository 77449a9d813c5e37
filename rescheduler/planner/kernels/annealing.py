"""The search over placements: simulated annealing in which a node may overflow, at a price.

Making room is no procedure here. A move into a full node is an ordinary move, and that node's price
then rises until other ordinary moves have drained it. Heat lets the weighed cost rise for a while,
but never the cost of an upper tier.
"""

from typing import Any

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, whole
from rescheduler.planner.kernels.evaluator import evaluate_one
from rescheduler.planner.kernels.neighbourhoods import make_way, propose, stand_in
from rescheduler.planner.kernels.search import (
    Search,
    add_step,
    draw,
    enter,
    leave,
    list_if_overflowing,
    occupy,
)
from rescheduler.planner.kernels.server_load import overloads
from rescheduler.planner.kernels.state import put
from rescheduler.planner.kernels.tiers import waived, worth
from rescheduler.runtime.jit import inner, kernel

# One line of the schedule: some tries, and what holds while they are made.
BLOCK = np.dtype(
    [
        ("tries", "i8"),
        ("heat", "f8"),
        # The least price of overflow. A node's own is multiplied by one of the two factors.
        ("least_price", "f8"),
        ("if_overflowing", "f8"),
        ("otherwise", "f8"),
        # The moves that a placement may take for now, and the least step of the surcharge.
        ("most_moves", "i8"),
        ("surcharge_step", "f8"),
        # Whether a placement may be kept as the best, and whether a repair may be taken back.
        ("counts", "?"),
        ("gives_up", "?"),
    ],
    align=True,
)
# A placement with so few pods away is compared with the best after every try, and not every block.
_FEW = 32
# Overflow ends in a move, so it is dearer while moves are scarce.
_OVERFLOW_PER_SURCHARGE = 0.15


@inner
def _value(s: Search) -> float:
    """Returns what the try gains, less all that it costs. A repair pays no surcharge."""
    attempt = s.attempt[0]
    cost = attempt["price"] + attempt["overflow"]
    if attempt["tier"]:
        return float(worth(attempt["tier"], attempt["weighed"]) - cost)
    return float(attempt["weighed"] - cost - attempt["surcharge"])


@inner
def _place_steps(m: Arrays, s: Search, end: int) -> None:
    attempt = s.attempt[0]
    while attempt["placed"] < end:
        step = s.steps[attempt["placed"]]
        put(m, step["pod"], step["target"], NOWHERE)
        attempt["placed"] += 1


@inner
def _evaluate_steps(m: Arrays, s: Search, block: Any) -> bool:
    """Adds the gains of the try's new steps. Returns whether the filters allow them all."""
    attempt = s.attempt[0]
    settings = m.settings[0]
    while attempt["evaluated"] < attempt["length"]:
        _place_steps(m, s, attempt["evaluated"])
        step = s.steps[attempt["evaluated"]]
        pod = s.pods[step["pod"]]
        evaluate_one(m, step["pod"], step["target"])
        allowed = whole(pod["waived"]) | waived(settings, attempt["tier"])
        failures = whole(m.failures[step["target"]]) & ~allowed
        if step["target"] == pod["start"]:
            # Where a pod started it need not be scheduled.
            losses = whole(settings["loses_must"] | settings["loses_preference"])
            failures &= 0 if block["gives_up"] and attempt["overflow"] < 0 else losses
        if failures:
            return False
        attempt["tier"] += m.tiers[a.TIER_GAIN, step["target"]] * s.state[0]["weighs"]
        attempt["weighed"] += m.costs[a.GAIN, step["target"]] * s.state[0]["weighs"]
        attempt["evaluated"] += 1
    return True


@inner
def _clear(s: Search) -> None:
    attempt = s.attempt[0]
    attempt["length"] = 0
    attempt["evaluated"] = 0
    attempt["placed"] = 0
    attempt["moves"] = 0
    attempt["price"] = 0.0
    attempt["surcharge"] = 0.0
    attempt["overflow"] = 0.0
    attempt["tier"] = 0
    attempt["weighed"] = 0.0


@inner
def _drop(m: Arrays, s: Search) -> None:
    """Takes the try back."""
    for i in range(s.attempt[0]["length"]):
        step = s.steps[i]
        occupy(m, s, step["target"], step["pod"], -1)
        occupy(m, s, step["origin"], step["pod"], 1)
        if i < s.attempt[0]["placed"]:
            put(m, step["pod"], step["origin"], NOWHERE)
    _clear(s)


@inner
def _accept(m: Arrays, s: Search) -> None:
    attempt = s.attempt[0]
    _place_steps(m, s, attempt["length"])
    for step in s.steps[: attempt["length"]]:
        leave(m, s, step["pod"], step["origin"])
        enter(m, s, step["pod"], step["target"])
        list_if_overflowing(m, s, step["origin"])
        list_if_overflowing(m, s, step["target"])
    s.state[0]["tier"] += attempt["tier"]
    s.state[0]["profit"] += attempt["weighed"]
    _clear(s)


@inner
def _spare_a_move(m: Arrays, s: Search, q: int) -> None:
    """Lets a replica that started where pod `q` has just arrived change places with it."""
    pod_class = m.classes[m.pods[q]["pod_class"]]
    n = whole(m.pods[q]["node"])
    for other in range(pod_class["first_pod"], pod_class["end_pod"] * (n != s.pods[q]["start"])):
        elsewhere = whole(m.pods[other]["node"])
        if s.pods[other]["start"] == n and elsewhere != n:
            if add_step(m, s, other, n) and add_step(m, s, q, elsewhere):
                _accept(m, s)
            _drop(m, s)
            return


@inner
def _overloads_a_server(m: Arrays, s: Search) -> bool:
    attempt = s.attempt[0]
    if attempt["tier"] or m.settings[0]["max_server_load"] == 0 or not s.state[0]["weighs"]:
        return False
    _place_steps(m, s, attempt["length"])
    for step in s.steps[: attempt["length"]]:
        returns = step["target"] == s.pods[step["pod"]]["start"]
        if not returns and overloads(m, step["pod"], step["origin"], step["target"]):
            return True
    return False


@inner
def _acceptable(m: Arrays, s: Search, block: Any) -> bool:
    """Draws a try, and works it out for as long as it could turn out acceptable.

    Prices and room are cheap to count and gains are dear, so a step that only saves room or moves
    is taken to gain nothing until it has passed on those.
    """
    attempt = s.attempt[0]
    state = s.state[0]
    for_a_gain = propose(m, s)
    if attempt["length"] == 0:
        return False
    least = block["heat"] * np.log((draw(s, 1 << 30) + 1) / (1 << 30))
    if for_a_gain:
        if not _evaluate_steps(m, s, block):
            target = whole(s.steps[0]["target"])
            other = stand_in(m, s, s.steps[0]["pod"], target)
            _drop(m, s)
            if not (add_step(m, s, other, target) and _evaluate_steps(m, s, block)):
                return False
        # Making way can win back the overflow, and one move at the most.
        hope = max(attempt["overflow"], 0.0) + attempt["price"] + attempt["surcharge"]
        if _value(s) + hope < least:
            return False
    make_way(m, s)
    too_many = attempt["moves"] > 0 and state["moves"] + attempt["moves"] > block["most_moves"]
    if too_many or _value(s) < least or not _evaluate_steps(m, s, block):
        return False
    return _value(s) >= (0.0 if attempt["tier"] else least) and not _overloads_a_server(m, s)


@inner
def _keep_if_best(m: Arrays, s: Search) -> None:
    state = s.state[0]
    if state["overflowing"] or state["moves"] > state["limit"]:
        return
    better = (state["tier"], state["profit"]) > (state["best_tier"], state["best_profit"] + 1e-9)
    if better or state["best_away"] == NOWHERE:
        state["best_tier"] = state["tier"]
        state["best_profit"] = state["profit"]
        state["best_away"] = state["away"]
        for i in range(state["away"]):
            s.best[i]["pod"] = s.away[i]
            s.best[i]["target"] = m.pods[s.away[i]]["node"]


@inner
def _adjust_prices(s: Search, block: Any) -> None:
    """Raises the price of what is short, which is room on some nodes and perhaps moves.

    The limit on moves is kept by a surcharge, since a wall would leave no way to trade one move for
    a better one. A tenant that is owed turns pays less of it.
    """
    state = s.state[0]
    least = block["least_price"] + _OVERFLOW_PER_SURCHARGE * state["surcharge"]
    for node in s.nodes:
        factor = block["otherwise"] if node["rank"] == NOWHERE else block["if_overflowing"]
        node["price"] = max(node["price"] * factor, least)
    rate = 0.04 if state["moves"] > state["limit"] else -0.02
    state["surcharge"] += rate * (state["surcharge"] + block["surcharge_step"])
    state["surcharge"] = max(state["surcharge"], 0.0)
    for turns in s.turns:
        factor = 0.95 if turns["taken"] < turns["owed"] else 1.02
        turns["share"] = min(max(turns["share"] * factor, 0.01), 1.0)


@kernel
def anneal(m: Arrays, s: Search, schedule: Array) -> None:
    """Searches from the model's placement, by a schedule [blocks] BLOCK.

    The last placement stays in the model, and the best that fits is in `s.best`.
    """
    state = s.state[0]
    for q in range(s.pods.size):
        if s.pods[q]["movable"]:
            enter(m, s, q, m.pods[q]["node"])
    for n in range(s.nodes.size):
        list_if_overflowing(m, s, n)
    for block in schedule:
        if block["counts"]:
            _keep_if_best(m, s)
        if 0 <= state["best_away"] <= state["enough"]:
            return
        _adjust_prices(s, block)
        tries = block["tries"]
        while tries > 0:
            # Testing a large server for overload is dear, and comes out of the same budget.
            tries -= 1 + m.extra_tries[0]
            m.extra_tries[0] = 0
            if not _acceptable(m, s, block):
                _drop(m, s)
                continue
            first = whole(s.steps[0]["pod"])
            _accept(m, s)
            _spare_a_move(m, s, first)
            if block["counts"] and state["away"] <= _FEW:
                _keep_if_best(m, s)
    _keep_if_best(m, s)
