"""Groups the nodes that a pod class's rules, preferences and traffic cannot tell apart."""

import numpy as np

from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array


def partitions(
    filters: NodeFilters, node_tiers: Array, domain: Array, fine: Array, owner: Array, rules: Array
) -> tuple[Array, Array]:
    """Returns each class's partition [C], and each node's group in each one [partitions, N].

    `owner` has each rule's class. Where a key is `fine`, the nodes that differ by it are tried one
    by one, and so need no group.
    """
    # What a class can tell nodes apart by, beyond their zone and region.
    features: dict[int, set[tuple[str, int]]] = {}
    listed = (rules["key"] > a.REGION_LEVEL) | (rules["nodes"] != 0)
    facts = (owner[listed], rules["key"][listed], rules["nodes"][listed])
    for c, key, nodes in zip(*(column.tolist() for column in facts), strict=True):
        features.setdefault(c, set()).update((("key", key), ("nodes", nodes)))
    # A broken hard constraint of a node also fails a filter, and the sweep tells those apart.
    picky = np.append(node_tiers[:, 1].any(axis=1), False)
    for c in np.flatnonzero(picky[filters.row_of]).tolist():
        features.setdefault(c, set()).add(("preferences", int(filters.row_of[c])))

    def row(kind: str, number: int) -> Array:
        if kind == "key":
            return np.asarray(domain[number] != NOWHERE if fine[number] else domain[number])
        return filters.node_sets[number] if kind == "nodes" else np.asarray(node_tiers[number, 1])

    ids: dict[frozenset[tuple[str, int]], int] = {frozenset(): 0}
    partition = np.zeros(filters.row_of.size, np.int32)
    partition[list(features)] = [
        ids.setdefault(frozenset(each), len(ids)) for each in features.values()
    ]
    # Each zone lies in one region.
    zones = domain[a.ZONE_LEVEL]
    node_groups = np.empty((len(ids), zones.size), np.int32)
    for each, k in ids.items():
        node_groups[k] = zones
        for feature in sorted(each):
            values = row(*feature).astype(np.int64) & 0xFFFFFFFF
            both = node_groups[k].astype(np.int64) << 32 | values
            node_groups[k] = np.unique(both, return_inverse=True)[1]
    return partition, node_groups
