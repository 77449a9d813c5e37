"""Bundles of arrays, as kernels see them."""

import copy

import numpy as np
import pytest

from rescheduler.runtime.bundle import Bundle, array
from rescheduler.runtime.jit import inner, kernel


class Pair(Bundle):
    table: np.ndarray = array("i2", 3)
    out: np.ndarray = array("f8")


@inner
def _cell(pair, i):
    return pair.table[1, i, -1]


@kernel
def _copy_out(pair):
    for i in range(pair.out.size):
        pair.out[i] = _cell(pair, i)


def test_a_kernel_reads_and_writes_a_bundles_own_arrays():
    pair = Pair(np.arange(24, dtype="i2").reshape(2, 3, 4), np.zeros(3))
    twin, shorter = copy.deepcopy(pair), pair.replace(out=np.zeros(2))
    twin.table[:] = 7
    for each in (pair, twin, shorter):
        _copy_out(each)
    assert [each.out.tolist() for each in (pair, twin, shorter)] == [
        [15, 19, 23],
        [7] * 3,
        [15, 19],
    ]


class Other(Bundle):
    first: np.ndarray = array("i8")
    table: np.ndarray = array("u4", 2)


@inner
def _negated(value):
    return -value


@kernel
def _corners(pair, other):
    return pair.table[-1, -1, -1], other.table.size, _negated(other.table[-1, -1])


def test_bundles_may_share_a_name_and_an_inner_function_gets_signed_integers():
    pair = Pair(np.arange(24, dtype="i2").reshape(2, 3, 4), np.zeros(3))
    other = Other(np.zeros(1, "i8"), np.arange(6, dtype="u4").reshape(2, 3))
    assert _corners(pair, other) == (23, 6, -5)


@pytest.mark.parametrize("out", [np.zeros(3, "f4"), np.zeros((3, 1)), np.zeros(6)[::2]])
def test_an_array_that_a_kernel_would_misread_is_refused(out):
    with pytest.raises(TypeError, match="out is not a contiguous array"):
        Pair.empty().replace(out=out)
