"""TOPSIS with vector normalisation."""

from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels.arrays import Array
from rescheduler.runtime.jit import inner, kernel

_TOP = np.int32(2**31 - 1)


class _Extent(NamedTuple):
    """A column's sum of squares, and its lowest and highest values."""

    square: np.float32
    low: np.float32
    high: np.float32


class _Bearings(NamedTuple):
    """A column's weight over its norm, and its best and worst values."""

    # It is 0 if the column decides nothing.
    factor: np.float32
    ideal: np.float32
    worst: np.float32


@inner
def _ordered(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that sorts as the float does, or back."""
    return np.int32(bits ^ (bits >> 31 & _TOP))


@inner
def _extent(column: Array, among: Array) -> _Extent:
    """Returns the extent of column [N], where `among` [N]."""
    # The compiler vectorises the minimum of integers, but not that of floats.
    zero = np.float32(0)
    top = _TOP
    bottom = np.int32(-_TOP)
    square = zero
    low = top
    high = bottom
    for n in range(column.size):
        value = column[n]
        inside = among[n]
        rank = _ordered(np.float32(value).view(np.int32))
        square += value * value if inside else zero
        low = min(low, rank if inside else top)
        high = max(high, rank if inside else bottom)
    if square == zero:
        return _Extent(zero, zero, zero)
    lowest = np.int32(_ordered(low))
    highest = np.int32(_ordered(high))
    return _Extent(square, lowest.view(np.float32), highest.view(np.float32))


@inner
def _bearings(column: Array, weight: float, benefit: bool, among: Array) -> _Bearings:
    """Returns the bearings of column [N], where `among` [N]."""
    zero = np.float32(0)
    if weight == 0:
        return _Bearings(zero, zero, zero)
    extent = _extent(column, among)
    if extent.high <= extent.low:
        return _Bearings(zero, zero, zero)
    factor = np.float32(weight / np.sqrt(extent.square))
    if benefit:
        return _Bearings(factor, extent.high, extent.low)
    return _Bearings(factor, extent.low, extent.high)


@inner
def _ratio(ahead: np.float32, short: np.float32) -> np.float32:
    """Returns the closeness, from the squared distances to the worst and to the ideal."""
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
        bearings = _bearings(column, weights[k], benefit[k], among)
        for n in range(column.size if bearings.factor else 0):
            short = (column[n] - bearings.ideal) * bearings.factor
            ahead = (column[n] - bearings.worst) * bearings.factor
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
    """Sets `out` as `closeness` does, for a few distinct `nodes` of those that are `among`."""
    for n in nodes:
        out[n] = 0
        spare[n] = 0
    for k in range(columns.shape[0]):
        column = columns[k]
        bearings = _bearings(column, weights[k], benefit[k], among)
        for n in nodes:
            short = (column[n] - bearings.ideal) * bearings.factor
            ahead = (column[n] - bearings.worst) * bearings.factor
            spare[n] += short * short
            out[n] += ahead * ahead
    for n in nodes:
        out[n] = _ratio(out[n], spare[n])
