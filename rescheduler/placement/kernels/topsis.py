"""TOPSIS with vector normalisation."""

import numpy as np

from rescheduler.jit import kernel
from rescheduler.placement.kernels.arrays import Array

_HUGE = np.float32(3e38)


@kernel
def closeness(
    columns: Array, weights: Array, benefit: Array, among: Array, out: Array, spare: Array
) -> None:
    """columns [K, N] float32, weights [K], benefit [K] bool, among [N] bool -> out [N] float32.

    Only nodes that are `among` are alternatives; the others get 0. A column that is the same on
    all of them decides nothing. If no column decides, each is the ideal and gets 1.
    """
    zero, one = np.float32(0), np.float32(1)
    out[:] = zero
    spare[:] = zero
    for k in range(columns.shape[0]):
        if weights[k] == 0:
            continue
        column = columns[k]
        square, low, high = zero, _HUGE, -_HUGE
        for n in range(column.size):
            value, inside = column[n], among[n]
            square += value * value if inside else zero
            below = value if inside else _HUGE
            above = value if inside else -_HUGE
            low = below if below < low else low
            high = above if above > high else high
        if high <= low or square == zero:
            continue
        factor = np.float32(weights[k] / np.sqrt(square))
        ideal, worst = (high, low) if benefit[k] else (low, high)
        for n in range(column.size):
            short, ahead = (column[n] - ideal) * factor, (column[n] - worst) * factor
            spare[n] += short * short
            out[n] += ahead * ahead
    for n in range(out.size):
        ahead = np.sqrt(out[n])
        both = ahead + np.sqrt(spare[n])
        out[n] = (ahead / both if both > zero else one) if among[n] else zero
