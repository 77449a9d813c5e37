"""Groups the nodes that a pod class's rules, preferences and traffic cannot tell apart."""

import numpy as np

from rescheduler.planner.filters.inter_pod import InterPodConstraints
from rescheduler.planner.filters.node_filters import NodeFilters
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array


def partitions(
    rules: InterPodConstraints, filters: NodeFilters, filter_row_of: Array, fine: Array
) -> tuple[Array, Array]:
    """Returns each class's partition [C], and each node's group in each one [partitions, N].

    Where a key is `fine`, the nodes that differ by it are tried one by one, and so need no group.
    """
    # What a class can tell nodes apart by, beyond their zone and region.
    features: dict[int, set[tuple[str, int]]] = {}
    listed = rules.rules["kind"] != a.REPLICAS_APART
    facts = (rules.owner[listed], rules.rules["key"][listed], rules.rules["nodes"][listed])
    for c, key, nodes in zip(*(column.tolist() for column in facts), strict=True):
        features.setdefault(c, set()).update((("key", key), ("nodes", nodes)))
    picky = np.array([*(row.any() for row in filters.preference), False])
    for c in np.flatnonzero(picky[filter_row_of]).tolist():
        features.setdefault(c, set()).add(("filter_row", int(filter_row_of[c])))

    def row(kind: str, number: int) -> Array:
        if kind == "key":
            domain = rules.domains[number]
            return np.asarray(domain != NOWHERE) if fine[number] else domain
        return filters.eligible[number] if kind == "nodes" else filters.preference[number]

    ids: dict[frozenset[tuple[str, int]], int] = {frozenset(): 0}
    partition = np.zeros(filter_row_of.size, np.int32)
    partition[list(features)] = [
        ids.setdefault(frozenset(each), len(ids)) for each in features.values()
    ]
    # Each zone lies in one region.
    zones = rules.domains[a.ZONE_LEVEL]
    node_groups = np.empty((len(ids), zones.size), np.int32)
    for each, k in ids.items():
        node_groups[k] = zones
        for feature in sorted(each):
            both = (
                node_groups[k].astype(np.int64) << 32 | row(*feature).astype(np.int64) & 0xFFFFFFFF
            )
            node_groups[k] = np.unique(both, return_inverse=True)[1]
    return partition, node_groups
