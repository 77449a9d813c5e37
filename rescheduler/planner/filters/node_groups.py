"""Sorts the nodes into classes that a shape's rules, wishes and flows cannot tell apart."""

import numpy as np

from rescheduler.planner.filters.inter_pod import Rules
from rescheduler.planner.filters.node_filters import Sites
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array


def partitions(rules: Rules, sites: Sites, site_of: Array, fine: Array) -> tuple[Array, Array]:
    """Each shape's partition [S], and each node's class in each [partitions, N].

    Where a key is `fine`, the nodes that differ by it are tried one by one, and so need no class.
    """
    # What a shape can tell nodes apart by, beyond their zone and region.
    marks: dict[int, set[tuple[str, int]]] = {}
    listed = rules.rules["kind"] != a.APART
    facts = (rules.owner[listed], rules.rules["key"][listed], rules.rules["nodes"][listed])
    for s, key, nodes in zip(*(column.tolist() for column in facts), strict=True):
        marks.setdefault(s, set()).update((("key", key), ("nodes", nodes)))
    picky = np.array([*(row.any() for row in sites.liking), False])
    for s in np.flatnonzero(picky[site_of]).tolist():
        marks.setdefault(s, set()).add(("site", int(site_of[s])))

    def row(kind: str, number: int) -> Array:
        if kind == "key":
            domain = rules.domains[number]
            return np.asarray(domain != NOWHERE) if fine[number] else domain
        return sites.eligible[number] if kind == "nodes" else sites.liking[number]

    ids: dict[frozenset[tuple[str, int]], int] = {frozenset(): 0}
    partition = np.zeros(site_of.size, np.int32)
    partition[list(marks)] = [ids.setdefault(frozenset(each), len(ids)) for each in marks.values()]
    # Each zone lies in one region.
    zones = rules.domains[a.ZONE_LEVEL]
    classes = np.empty((len(ids), zones.size), np.int32)
    for each, k in ids.items():
        classes[k] = zones
        for mark in sorted(each):
            both = classes[k].astype(np.int64) << 32 | row(*mark).astype(np.int64) & 0xFFFFFFFF
            classes[k] = np.unique(both, return_inverse=True)[1]
    return partition, classes
