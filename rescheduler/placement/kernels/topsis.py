"""TOPSIS with vector normalisation."""

import numpy as np

from rescheduler.jit import inner, kernel
from rescheduler.placement.kernels.arrays import Array

_TOP = np.int32(2**31 - 1)


@inner
def _ordered(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as the float does, in either direction."""
    return np.int32(bits ^ (bits >> 31 & _TOP))


@inner
def _extent(column: Array, among: Array) -> tuple[np.float32, np.float32, np.float32]:
    """The sum of squares, the lowest and the highest of column [N], where `among` [N]."""
    # The compiler vectorises the minimum of integers, but not that of floats.
    zero, top, bottom = np.float32(0), _TOP, np.int32(-_TOP)
    square, low, high = zero, top, bottom
    for n in range(column.size):
        value, inside = column[n], among[n]
        rank = _ordered(np.float32(value).view(np.int32))
        square += value * value if inside else zero
        low, high = min(low, rank if inside else top), max(high, rank if inside else bottom)
    if square == zero:
        return zero, zero, zero
    lowest, highest = np.int32(_ordered(low)), np.int32(_ordered(high))
    return square, lowest.view(np.float32), highest.view(np.float32)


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
        square, low, high = _extent(column, among)
        if high <= low:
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
