"""Measures how far the nodes' loads are above even, as the model is now."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.model import Model


def _evened_gauges(model: Model) -> Array:
    kinds, terms = model.arrays.gauge_kinds, model.arrays.settings["load_terms"][0]
    return np.flatnonzero(kinds["priced"] & (terms >> kinds["term"] & 1 == 1))


def _excess(model: Model, gauges: Array) -> Array:
    arrays = model.arrays
    shares = arrays.gauges[0, gauges] * arrays.scale[gauges]
    return np.asarray(np.maximum(shares - arrays.thresholds[gauges], 0))


def excess_load(model: Model) -> Array:
    """Returns [N]: the share of each node by which its fullest load exceeds what costs nothing."""
    return np.asarray(_excess(model, _evened_gauges(model)).max(axis=0, initial=0))


def load_costs(model: Model) -> Array:
    """Returns [N]: what uneven load costs on each node."""
    gauges = _evened_gauges(model)
    return np.asarray((model.arrays.gauges[1, gauges] * _excess(model, gauges)).sum(axis=0))
