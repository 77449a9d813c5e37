"""The cost of heat: the square of a node's use above a warm level, in each part of the day.

So pods that peak at different hours are cheap to put together, and the hottest node is the dearest.
As with a thermostat, cooling starts once a node is hot and goes on to well below that. Otherwise
each drift of a profile would be worth some move.
"""

import numpy as np

from rescheduler.cluster.records.profiles import MEMORY_PEAK, PARTS, UNKNOWN
from rescheduler.planner.costs.terms import CostTerms
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.state.history import HOUR
from rescheduler.planner.state.tenancy import PLATFORM

HEAT = 12_000.0
# A node is warm from so far below `load.hot`, and packing fills it up to so far above.
WARM_BAND, PACKING_BAND = 0.15, 0.1
# A stall at a low use is more likely a container at its limit than a node that is short of CPU.
_LOWEST_STALL = 0.5
# The use of a node at which `stake` is reckoned.
_HOTTEST = 1.5


def _to_cool(terms: CostTerms, over: Array) -> Array:
    """Returns [N] bool: the nodes that are hot, and those that a Move has left in the last hour.

    `over` [W, N] is the share of each node that is in use above its warm level.
    """
    hot = (over[:PARTS].round(4) > WARM_BAND).any(axis=0) | (over[MEMORY_PEAK] > 0)
    hot |= (terms.daily.stalls != UNKNOWN).any(axis=0)
    moves, rows = terms.index.snapshot.moves.values(), terms.index.nodes.row_of
    left = {move.spec.origin for move in moves if move.open or move.started > terms.now - HOUR}
    hot[[rows[name] for name in left if name in rows]] = True
    return np.asarray(hot)


def heat(terms: CostTerms, k: int) -> None:
    """Costs use above the warm level, by the config's weights of `cpu` and `memory`."""
    daily, policy = terms.daily, terms.policy
    if not daily.known:
        return
    packs, offers = policy.objective == "pack", daily.widened(daily.offers)
    uses, judged = daily.of_class.copy(), np.append(daily.covered, True)
    if packs:
        # Room that is given up is not got back, so it must hold in the hours that are unknown too.
        # Those count by requests, which may fill a node.
        most = min(policy.load.hot + PACKING_BAND, 1.0)
        uses[:, ~judged] *= most
        floor = most * terms.requests[:, 1] * ~daily.complete
        uses[:, MEMORY_PEAK] = np.maximum(uses[:, MEMORY_PEAK], floor)
        levels = np.full(PARTS + 1, min(most, 1 - policy.nodes.headroom))
    else:
        most = 1.0
        # Memory is known by its very peak, and so needs no margin.
        levels = np.repeat([policy.load.hot - WARM_BAND, policy.load.hot], [PARTS, 1])
        uses *= judged
    uses = np.floor(uses)
    stalling = daily.stalls.clip(_LOWEST_STALL * offers) - WARM_BAND * offers
    warm = np.minimum(levels[:, None] * offers, np.where(daily.stalls == UNKNOWN, np.inf, stalling))
    warm = warm.round()
    used = daily.background + daily.on_nodes(terms.index.placements, uses)
    if terms.passing.size:
        # Load that may pass fills the room below the warm level, but costs nothing above it.
        lifted = (used - warm).clip(0, daily.on_nodes(terms.passing, uses)) * judged[:, None]
        terms.busy |= (lifted > WARM_BAND * offers).any(axis=0)
        warm += lifted
    over = (used - warm).clip(0) * judged[:, None]
    # A new pod's restart is free, so any cooling is worth having.
    cooling = packs or bool(terms.index.new_pods) or _to_cool(terms, over / offers.clip(1))

    weights = terms.tenant_weights[PLATFORM, :2] / [daily.covered.sum(), 1]
    mean = offers.sum(axis=1) / (offers > 0).sum(axis=1).clip(1)
    prices = HEAT * policy.balance * weights.repeat([PARTS, 1]) * judged / mean.clip(1)
    terms.heat = {
        "uses": uses.astype(np.float32),
        "used": daily.background.astype(np.float32),
        "warm": warm.astype(np.float32),
        "tolerated": np.where(cooling, 0, over).astype(np.float32),
        "heat_prices": prices,
    }
    terms.settings["most_use"] = most
    terms.settings["heat_terms"] = 1 << k
    terms.settings["load_terms"] |= 1 << k
    terms.heat_stake = uses @ (2 * prices * (_HOTTEST - levels))
