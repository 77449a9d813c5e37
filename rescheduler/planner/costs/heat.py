"""The cost of heat: the square of a node's use above a warm level, in each part of the day.

So pods that peak at different hours are cheap to put together, and the hottest node is the dearest.
"""

import numpy as np

from rescheduler.cluster.records.profiles import MEMORY_PEAK, PARTS, UNKNOWN
from rescheduler.planner.costs.terms import CostTerms
from rescheduler.planner.state.tenancy import PLATFORM

HEAT = 24_000.0
# A node is warm from so far below `load.hot`. Packing fills it up to so far above.
WARM_BAND = 0.1
# A stall at a low use is more likely a container at its limit than a node that is short of CPU.
_LOWEST_STALL = 0.5
# The use of a node at which `stake` is reckoned.
_HOTTEST = 1.5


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
        most = min(policy.load.hot + WARM_BAND, 1.0)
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
    if terms.passing.size:
        # Load that may pass fills the room below the warm level, but costs nothing above it.
        used = daily.background + daily.on_nodes(terms.index.placements, uses)
        lifted = (used - warm).clip(0, daily.on_nodes(terms.passing, uses)) * judged[:, None]
        terms.busy |= (lifted > WARM_BAND * offers).any(axis=0)
        warm += lifted

    weights = terms.tenant_weights[PLATFORM, :2] / [daily.covered.sum(), 1]
    mean = offers.sum(axis=1) / (offers > 0).sum(axis=1).clip(1)
    prices = HEAT * policy.balance * weights.repeat([PARTS, 1]) * judged / mean.clip(1)
    terms.heat = {
        "uses": uses.astype(np.float32),
        "used": daily.background.astype(np.float32),
        "warm": warm.astype(np.float32),
        "heat_prices": prices,
    }
    terms.settings["most_use"] = most
    terms.settings["heat_terms"] = 1 << k
    terms.settings["load_terms"] |= 1 << k
    terms.heat_stake = uses @ (2 * prices * (_HOTTEST - levels))
