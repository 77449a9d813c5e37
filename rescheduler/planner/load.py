"""Measures how far the nodes' loads are above what costs nothing, as the model is now."""

import numpy as np

from rescheduler.planner.costs.criteria import IDLE_REQUESTS
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model


def _evened_gauges(model: Model) -> Array:
    kinds, terms = model.arrays.gauge_kinds, model.arrays.settings["load_terms"][0]
    return np.flatnonzero(kinds["priced"] & (terms >> kinds["term"] & 1 == 1))


def _excess(model: Model, gauges: Array) -> Array:
    arrays = model.arrays
    shares = arrays.gauges[0, gauges] * arrays.scale[gauges]
    return np.asarray(np.maximum(shares - arrays.thresholds[gauges], 0))


def _heat_costs(model: Model) -> Array:
    """Returns [W, N]: what each node's heat costs in each part of the day, and in memory."""
    arrays = model.arrays
    per_unit = model.daily.widened(arrays.per_unit)[: len(arrays.used)]
    least = arrays.tolerated.astype(float)
    over = np.maximum(arrays.used - arrays.warm, least)
    return np.asarray(arrays.heat_prices[:, None] * per_unit * (over**2 - least**2))


def excess_load(model: Model) -> Array:
    """Returns [N]: the share of each node by which its fullest load exceeds what costs nothing."""
    arrays, excess = model.arrays, _excess(model, _evened_gauges(model)).max(axis=0, initial=0)
    if not model.daily.known:
        return np.asarray(excess)
    over = (arrays.used - arrays.warm - arrays.tolerated) * model.daily.widened(arrays.per_unit)
    return np.asarray(
        np.maximum(IDLE_REQUESTS * excess, over[arrays.heat_prices > 0].max(axis=0, initial=0))
    )


def is_warm(model: Model, n: int) -> bool:
    """Returns whether a node's use costs anything."""
    arrays = model.arrays
    free = arrays.warm[:, n] + arrays.tolerated[:, n]
    return bool((arrays.heat_prices * (arrays.used[:, n] > free)).any())


def load_costs(model: Model) -> Array:
    """Returns [N]: what uneven requests and heat cost on each node."""
    gauges = _evened_gauges(model)
    uneven = (model.arrays.gauges[1, gauges] * _excess(model, gauges)).sum(axis=0)
    return np.asarray(uneven + _heat_costs(model).sum(axis=0))
