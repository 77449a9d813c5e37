"""The cost of availability that nobody declared: stacked replicas, and zones that have none."""

import numpy as np

from rescheduler.planner.costs.terms import CostTerms
from rescheduler.planner.filters.inter_pod import replicated
from rescheduler.planner.filters.rules import Rule
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array

# What parting two replicas is worth, beyond all that it could cost in load.
STACK_COST = 3.0
# What a replica beyond a zone's even share costs. It steers a move, but does not pay for one.
ZONE_SKEW_COST = 0.5
# What a stacked replica costs when packing, as a share of `movePrice`. It too only steers.
PACKED_STACK_COST = 0.9


def _usable(terms: CostTerms, classes: Array, zones: Array) -> Array:
    """Returns [3, classes]: the nodes and the zones that each can use, and all such zones.

    The first two count only its tenant's pool, if it has one. A node that is to go counts only as
    the second, or its autoscaler would stack again what we have parted.
    """
    pool = terms.tenants["pool"][terms.tenancy.of_class[classes]].clip(0)
    pairs, inverse = np.unique(
        terms.filters.row_of[classes].astype(np.int64) << 32 | pool, return_inverse=True
    )
    counts = np.ones((pairs.size, 3), int)
    for found, pair in zip(counts, pairs.tolist(), strict=True):
        anywhere = terms.filters.usable(pair >> 32)
        pooled = anywhere & terms.filters.node_sets[pair & 0xFFFFFFFF]
        nodes = pooled if pooled.any() else anywhere
        spans = (np.count_nonzero(np.bincount(zones[each] + 1)[1:]) for each in (nodes, anywhere))
        found[:] = max((nodes & ~terms.spared).sum(), min(nodes.sum(), 2)), *spans
    return np.maximum(counts[inverse].T, 1)


def _zones_spanned(terms: CostTerms, zones: Array) -> Array:
    """Returns [workloads]: in how many zones each has a pod."""
    index = terms.index
    pods = index.placements[index.placements["node"] != NOWHERE]
    seen = np.zeros((len(index.workloads), zones.max(initial=0) + 2), bool)
    seen[index.workload_of[pods["pod_class"]], zones[pods["node"]]] = True
    return np.asarray(seen[:, :-1].sum(axis=1))


def availability(terms: CostTerms, _: int) -> None:
    """Costs replicas beyond a node's even share, and each zone that could have one but has none.

    Each costs more than load can gain or lose by one move, so that load never outweighs it.
    Heat takes no zone from a workload that has all it can, but comes before adding one.
    Like a preference, it outranks sparing a node. Packing only prefers not to stack replicas.
    """
    rules, index = terms.rules, terms.index
    classes, replicas = replicated(rules)
    stakes = np.zeros((len(index.workloads), 2))
    np.maximum.at(stakes, index.workload_of, np.column_stack([terms.stake, terms.heat_stake]))
    stake, heat_stake = stakes[index.workload_of[classes]].T
    labelled = np.array([bool(zone) for zone in index.nodes.zones], bool)
    zones = np.where(labelled, rules.domains[a.ZONE_LEVEL], np.int32(NOWHERE))
    # The classes of a workload may differ in their nodes, and must agree on its cost.
    most = np.zeros((len(index.workloads), 3), int)
    np.maximum.at(most, index.workload_of[classes], _usable(terms, classes, zones).T)
    nodes, own_zones, all_zones = most[index.workload_of[classes]].T

    stacked = Rule(a.STACK, NOWHERE, a.NODE_LEVEL)
    if terms.policy.objective == "pack":
        cost = np.full(classes.size, PACKED_STACK_COST * terms.policy.move_price)
        rules.add_for_replicas(classes, stacked, cost=cost, limit=-(-replicas // nodes))
        return
    terms.settings["outranks_sparing"] = STACK_COST
    terms.settings["yields_to_preference"] |= terms.settings["refills"]
    cost = STACK_COST + stake
    rules.add_for_replicas(classes, stacked, cost=cost + heat_stake, limit=-(-replicas // nodes))
    spanned = _zones_spanned(terms, zones)[index.workload_of[classes]]
    cost += heat_stake * (spanned >= np.minimum(replicas, own_zones))
    zoned, even = Rule(a.STACK, NOWHERE, rules.key_of(zones)), -(-replicas // own_zones)
    # Beyond the first in each zone, all replicas cost the same, so only an empty zone gains.
    limit, chosen = np.where(own_zones < all_zones, even, 1), all_zones > 1
    rules.add_for_replicas(classes[chosen], zoned, cost=cost[chosen], limit=limit[chosen])
    chosen &= even > limit
    rules.add_for_replicas(classes[chosen], zoned._replace(cost=ZONE_SKEW_COST), limit=even[chosen])
