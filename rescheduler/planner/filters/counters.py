"""Lays out the counters that rules and traffic peers read, one for each distinct need."""

from typing import Any, NamedTuple

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array, expand, run_starts
from rescheduler.planner.state.index import ClusterIndex


class Counters(NamedTuple):
    """The empty counters and their cells, and those that count each class."""

    counters: Array
    cells: Array
    class_counters: Array
    # [C + 1] into `class_counters`.
    starts: Array


def _power_of_two(least: Array) -> Array:
    return np.asarray(1 << np.ceil(np.log2(np.maximum(least, 1))).astype(int))


def lay_out_counters(
    index: ClusterIndex, domain_count: Array, owner: Array, rules: Array, traffic_peers: Array
) -> Counters:
    """Makes the counters, and notes in each rule and traffic peer which ones it reads.

    `owner` has each rule's class.
    """
    paired, levels = (
        np.flatnonzero(rules["other_set"] != NOWHERE),
        np.flatnonzero(domain_count[:3] > 1),
    )
    needs: list[tuple[Array, Any, Any]] = [
        (rules["set"], rules["key"], rules["nodes"]),
        (rules["other_set"][paired], rules["key"][paired], 0),
        *((traffic_peers["set"], level, 0) for level in levels),
    ]
    codes = [
        each.astype(np.int64) << 40 | np.int64(key) << 20 | nodes for each, key, nodes in needs
    ]
    distinct, numbers = np.unique(np.concatenate(codes), return_inverse=True)
    of_rules, of_paired, *of_peers = np.split(numbers, np.cumsum([c.size for c in codes])[:-1])
    rules["counter"], rules["other_counter"] = of_rules, NOWHERE
    rules["other_counter"][paired] = of_paired
    traffic_peers["counters"] = NOWHERE
    for level, found in zip(levels, of_peers, strict=True):
        traffic_peers["counters"][:, level] = found

    set_start, set_classes = index.sets.arrays()
    counter, place = expand(np.diff(set_start)[distinct >> 40])
    counted = set_classes[set_start[distinct >> 40][counter] + place].astype(np.int64)
    # Sorted, since the members of a set are.
    pairs = np.append(counter << 32 | counted, 1 << 62)
    for flag, field in (("member", "counter"), ("other_member", "other_counter")):
        wanted = rules[field].astype(np.int64) << 32 | owner
        rules[flag] = pairs[np.searchsorted(pairs, wanted)] == wanted
    rules["member"] &= ~(rules["other_member"] & (rules["kind"] == a.REPEL))

    counters = np.zeros(distinct.size, a.COUNTER)
    counters["key"], counters["nodes"] = distinct >> 20 & 0xFFFFF, distinct & 0xFFFFF
    pods = np.bincount(counter, np.diff(index.first_pod)[counted], distinct.size)
    # A pod is in two domains at most, and a search needs an empty cell to end on.
    sparse, dense = _power_of_two(2 * pods + 1), _power_of_two(domain_count[counters["key"]] + 1)
    size = np.minimum(sparse, dense)
    counters["dense"], counters["mask"] = dense <= sparse, size - 1
    counters["first_cell"] = np.cumsum(size) - size
    cells = np.zeros(size.sum(), a.CELL)
    cells["domain"] = NOWHERE
    by_class = counter[np.argsort(counted, kind="stable")].astype(np.int32)
    return Counters(counters, cells, by_class, run_starts(counted, len(index.classes)))
