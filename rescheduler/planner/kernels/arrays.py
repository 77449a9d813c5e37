"""The cluster as arrays: N nodes, S shapes, P pods, R resources, T tenants.

A shape is a set of pods that placement cannot tell apart. Pods are sorted by shape. Costs are in
units of one move at the default price.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NOWHERE = -1
NO_GAIN = -1e30
# There can be thousands of channels, so only the ones in use are summed over the nodes.
_CHANNEL_BYTES, _FEWEST_SLOTS = 4 << 20, 32

# The criteria, in the order of `criteria.CRITERIA`, and then the other terms of the cost.
CPU, MEMORY, QOS, PRIORITY, FAIRNESS, STORAGE, QUOTA, RBAC, NETWORK_POLICY, ISOLATION = range(10)
CRITERIA_COUNT = 10
TRAFFIC, REPAIR, PACKING = 10, 11, 12
TERM_COUNT = 13
ALL_CRITERIA = -1

# Gauges are the loads that are summed on each node. Those from CPU_LIMITS on may exceed capacity.
CPU_LOAD, MEMORY_LOAD, DISK_LOAD, ATTACHMENTS, CPU_LIMITS, MEMORY_LIMITS = range(6)
GAUGE_COUNT = 6
GAUGE_CRITERION = (CPU, MEMORY, STORAGE, STORAGE, QOS, QOS)

# The first three topology keys. They are also how near an endpoint a Service looks for.
NODE_LEVEL, ZONE_LEVEL, REGION_LEVEL = range(3)
PLAIN = 3

# Why a pod may not go to a node, as bits. The scheduler's own filters come first.
CLOSED = 1 << 0
NODE_AFFINITY = 1 << 1
TAINT = 1 << 2
VOLUME = 1 << 3
NO_ROOM = 1 << 4
HOST_PORT = 1 << 5
POD_AFFINITY = 1 << 6
ANTI_AFFINITY = 1 << 7
SPREAD = 1 << 8
SCHEDULER_FILTERS = (1 << 9) - 1
ANCHOR = 1 << 9
GATHERS = 1 << 10
PREFERRED = 1 << 11
LOCAL_SERVICE = 1 << 12
OVERLOADS = 1 << 13
RETURNS = 1 << 14
# Set beside NODE_AFFINITY or TAINT where a pod that runs there is in breach of them.
VIOLATED = 1 << 15
HARD_VIOLATION_COST = 1000.0

# Kinds of rule between pods. `rules.py` says what each means.
(
    REQUIRED_AFFINITY,
    AFFINITY_ANCHOR,
    REQUIRED_ANTI_AFFINITY,
    PREFERRED_ANTI_AFFINITY,
    PREFERRED_AFFINITY,
    SPREAD_FILTER,
    SPREAD_SKEW,
    REPLICAS_APART,
) = range(8)

# How long a pod is still there when its replacement is scheduled.
GONE, TERMINATING, RUNNING = range(3)

POD = np.dtype(
    [
        ("pod_class", "i4"),
        # Where the cost counts it.
        ("node", "i4"),
        # Where the scheduler may count it besides: it is leaving that node, or is nominated to it.
        ("reserved_node", "i4"),
        # Where it runs now, holding the row `holds` of the demands. Elsewhere it needs its shape's.
        ("home", "i4"),
        ("holds", "i4"),
        ("terminating", "?"),
    ],
    align=True,
)
POD_CLASS = np.dtype(
    [
        ("first_pod", "i4"),
        ("end_pod", "i4"),
        ("first_rule", "i4"),
        ("end_rule", "i4"),
        ("first_entry", "i4"),
        ("end_entry", "i4"),
        ("needs", "i4"),
        # Its row of `barred` and `liking`, or NOWHERE if it cannot be judged.
        ("filter_row", "i4"),
        ("tenant", "i4"),
        ("traffic_peer", "i4"),
        ("overlap", "i4"),
        # Its row of `classes`.
        ("partition", "i4"),
        # Whether it keeps an autoscaler from removing its node.
        ("occupies", "?"),
    ],
    align=True,
)
TENANT = np.dtype(
    [("entitlement", "f8"), ("fairness", "f8"), ("pool", "i4"), ("pool_cost", "f8")], align=True
)
# A channel is a hazard and an exposure to it, each summed per node; it costs their product.
# An entry is one shape's part in one channel, and `view` is the hazard's factor in its column.
# The first T channels are the tenants', and hold their CPU and memory in place of those two.
ENTRY = np.dtype(
    [
        ("pod_class", "i4"),
        ("channel", "i4"),
        ("criterion", "i4"),
        ("exposure", "f8"),
        ("hazard", "f8"),
        ("view", "f8"),
        ("per_size", "?"),
        # False where the product is known to be 0.
        ("priced", "?"),
    ],
    align=True,
)
RULE = np.dtype(
    [
        ("kind", "i4"),
        ("set", "i4"),
        ("key", "i4"),
        ("filter_failures", "i4"),
        ("cost", "f8"),
        ("limit", "i4"),
        ("min_domains", "i4"),
        # The row of `eligible` whose nodes count.
        ("nodes", "i4"),
        ("matches_itself", "?"),
        ("dependents", "i4"),
        # How many domains have a node that counts.
        ("domains", "i4"),
    ],
    align=True,
)
# A talker is one end of traffic: a workload, or a pod with a name of its own.
TRAFFIC_PEER = np.dtype(
    [("set", "i4"), ("replicas", "i4"), ("first_link", "i4"), ("end_link", "i4")]
)
# Each edge stands twice, once for each end.
LINK = np.dtype([("peer", "i4"), ("routing", "i4"), ("rate", "f8"), ("serves", "?")], align=True)
SETTINGS = np.dtype(
    [
        ("price", "f8"),
        # What a byte per second costs for leaving its node, its zone and its region.
        ("byte_cost", "f8", 3),
        ("max_server_load", "f8"),
        ("gathering", "?"),
        ("traffic_weight", "f8"),
        # What a node in use costs, when packing.
        ("node_cost", "f8"),
        ("open_nodes", "i8"),
    ],
    align=True,
)

# A slot holds one channel's sums, and says whether they have been read lately.
SLOT = np.dtype([("channel", "i4"), ("used", "?")], align=True)

# Rows of `costs` and of `scores`, and columns of `tally`.
LOCAL, CREDIT, VIOLATION_COST, TOTAL = range(4)
CLOSENESS, TRAFFIC_SCORE, SCORE, SPARE = range(4)
LIVE, SURE, MAYBE = range(3)

# Numba compiles a kernel anew for each literal and each width of integer that it is passed.
whole = cast(Callable[[Any], int], np.int64)
ZERO, ONE = whole(0), whole(1)
NO, YES = cast(tuple[bool, bool], (np.bool_(False), np.bool_(True)))


class Arrays(NamedTuple):
    settings: Array  # [1] SETTINGS
    pods: Array  # [P] POD
    classes: Array  # [S] SHAPE
    # Fit
    free: Array  # [R, N] int64
    demands: Array  # [D, R] int64
    infeasible: Array  # [sites, N] uint16
    preference: Array  # [sites, N] int16: preferred node affinity and PreferNoSchedule taints
    left: Array  # [S, 3] int32: the nodes that its workload last moved away from
    domain: Array  # [keys, N] int32, NOWHERE where the node lacks the label
    domain_count: Array  # [keys] int32
    fine: Array  # [keys] bool: no two nodes share a domain
    eligible: Array  # [rows, N] bool
    rules: Array  # RULE
    set_start: Array  # [sets + 1] int32 into set_shapes
    set_classes: Array  # int32
    node_groups: Array  # [partitions, N] int32: nodes that a shape's rules and flows see as alike
    group_count: Array  # [partitions] int32
    # Criteria. Loads are in mean nodes, and `scale` turns them into shares of this node.
    weights: Array  # [S, 10] float32
    carried: Array  # [S, 2, gauges] float64: load, and exposure to it
    gauges: Array  # [2, gauges, N] float64: their sums
    scale: Array  # [gauges + 1, N] float64; the last row is for the mean of CPU and memory
    tenants: Array  # [T] TENANT
    entries: Array  # ENTRY, by shape
    channel_start: Array  # [channels + 1] int32 into channel_entries
    channel_entries: Array  # int32
    occupants: Array  # [N] int32: the pods that keep a node from being removed
    # Traffic
    traffic_peers: Array  # TALKER
    links: Array  # LINK
    domain_size: Array  # [3, N] int32: the nodes in each node, zone and region
    every: Array  # [N] uint32: all nodes
    # Each thread has the rest to itself. First, the channels that are summed at present.
    sums_of: Array  # [slots, 2, N] float64: hazard, exposure
    slots: Array  # [slots + 1] SLOT; the last one's `channel` is the slot to empty next
    slot_of: Array  # [channels] int32
    # Scratch that is all zero between kernels
    tally: Array  # [N, 4] int32
    counts: Array  # [4, N] int32
    sums: Array  # [2, N] float64
    # Scratch that the last kernel has filled
    static_failures: Array  # [N] uint16: the vetoes that hold for any pod of a shape
    filter_failures: Array  # [N] uint16
    costs: Array  # [4, N] float64
    savings: Array  # [2, 3, N] float64: of traffic in each domain, to a stranger and to a resident
    columns: Array  # [10, N] float32
    scores: Array  # [4, N] float32
    among: Array  # [N] bool
    touched: Array  # [N] uint32
    replicas: Array  # [2, most replicas] uint32


def scratch(nodes: int, channels: int, replicas: int) -> dict[str, Array]:
    """The fields of `Arrays` that belong to one thread."""
    slots = min(channels, max(_CHANNEL_BYTES // (16 * max(nodes, 1)), _FEWEST_SLOTS))
    held = np.zeros(slots + 1, SLOT)
    held["channel"][:slots] = NOWHERE
    return {
        "sums_of": np.empty((slots, 2, nodes)),
        "slots": held,
        "slot_of": np.full(channels, NOWHERE, np.int32),
        "tally": np.zeros((nodes, 4), np.int32),
        "counts": np.zeros((4, nodes), np.int32),
        "sums": np.zeros((2, nodes)),
        "static_failures": np.zeros(nodes, np.uint16),
        "filter_failures": np.zeros(nodes, np.uint16),
        "costs": np.zeros((4, nodes)),
        "savings": np.zeros((2, 3, nodes)),
        "columns": np.zeros((CRITERIA_COUNT, nodes), np.float32),
        "scores": np.zeros((4, nodes), np.float32),
        "among": np.zeros(nodes, bool),
        "touched": np.zeros(nodes, np.uint32),
        "replicas": np.zeros((2, replicas), np.uint32),
    }
