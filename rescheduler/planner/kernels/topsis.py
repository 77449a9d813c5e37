"""TOPSIS with vector normalisation."""

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.runtime.jit import inner, kernel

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


@inner
def _bearings(
    column: Array, weight: float, benefit: bool, among: Array
) -> tuple[np.float32, np.float32, np.float32]:
    """A column's factor, its ideal and its worst. The factor is 0 if it decides nothing."""
    zero = np.float32(0)
    if weight == 0:
        return zero, zero, zero
    square, low, high = _extent(column, among)
    if high <= low:
        return zero, zero, zero
    factor = np.float32(weight / np.sqrt(square))
    return (factor, high, low) if benefit else (factor, low, high)


@inner
def _ratio(ahead: np.float32, short: np.float32) -> np.float32:
    """From the squared distances to the worst and to the ideal."""
    root = np.sqrt(ahead)
    both = root + np.sqrt(short)
    return np.float32(root / both) if both > np.float32(0) else np.float32(1)


@kernel
def closeness(
    columns: Array, weights: Array, benefit: Array, among: Array, out: Array, spare: Array
) -> None:
    """columns [K, N] float32, weights [K], benefit [K] bool, among [N] bool -> out [N] float32.

    Only nodes that are `among` are alternatives; the others get 0. A column that is the same on
    all of them decides nothing. If no column decides, each is the ideal and gets 1.
    """
    zero = np.float32(0)
    out[:] = zero
    spare[:] = zero
    for k in range(columns.shape[0]):
        column = columns[k]
        factor, ideal, worst = _bearings(column, weights[k], benefit[k], among)
        for n in range(column.size if factor else 0):
            short, ahead = (column[n] - ideal) * factor, (column[n] - worst) * factor
            spare[n] += short * short
            out[n] += ahead * ahead
    for n in range(out.size):
        out[n] = _ratio(out[n], spare[n]) if among[n] else zero


@inner
def closeness_at(
    columns: Array,
    weights: Array,
    benefit: Array,
    among: Array,
    nodes: Array,
    out: Array,
    spare: Array,
) -> None:
    """The same, for a few distinct `nodes` of those that are `among`."""
    for n in nodes:
        out[n] = spare[n] = 0
    for k in range(columns.shape[0]):
        column = columns[k]
        factor, ideal, worst = _bearings(column, weights[k], benefit[k], among)
        for n in nodes:
            short, ahead = (column[n] - ideal) * factor, (column[n] - worst) * factor
            spare[n] += short * short
            out[n] += ahead * ahead
    for n in nodes:
        out[n] = _ratio(out[n], spare[n])
