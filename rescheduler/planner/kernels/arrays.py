"""The cluster as arrays: N nodes, C pod classes, P pods, R resources, T tenants and G gauges.

The kernels know five primitives, and nothing of what each is used for: gauges, channels and heat,
which are summed on nodes, rules over counts of pods, and links between traffic peers. Pods are
sorted by class. Weighed costs are in units of one move at the default price.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rescheduler.runtime.bundle import Bundle, array

Array = NDArray[Any]

NOWHERE = -1
NO_GAIN = -1e30
# A mask of cost terms with every bit set.
ALL_TERMS = -1
# There can be thousands of channels, so only the ones in use are summed over the nodes.
# A sweep reads them tenant by tenant, but the annealer in no order.
_CHANNEL_BYTES, _ANNEALING_CHANNEL_BYTES, _FEWEST_SLOTS = 4 << 20, 96 << 20, 32
_SUMMARISED_ZONES = 4096
_ONE_FOR_EACH_NODE = (
    "marks",
    "class_failures",
    "failures",
    "evicts_first",
    "among",
    "marked",
    "kinds",
)

# The first three topology keys. They are also how near an endpoint a Service looks for.
NODE_LEVEL, ZONE_LEVEL, REGION_LEVEL = range(3)
PLAIN = 3

# How long a pod is still there when its replacement is scheduled.
GONE, TERMINATING, RUNNING = range(3)

POD = np.dtype(
    [
        ("pod_class", "i4"),
        # Where the cost counts it.
        ("node", "i4"),
        # Where the scheduler may count it besides: it is leaving that node, or is nominated to it.
        ("reserved_node", "i4"),
        # Where it runs now, holding the row `holds` of the demands. Elsewhere it needs its class's.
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
        # Into `class_counters`: the counters that count its pods.
        ("first_counter", "i4"),
        ("end_counter", "i4"),
        ("needs", "i4"),
        # Its row of `infeasible` and `node_tiers`, or NOWHERE if it cannot be judged.
        ("filter_row", "i4"),
        ("tenant", "i4"),
        ("traffic_peer", "i4"),
        ("overlap", "i4"),
        # Its row of `node_groups`.
        ("partition", "i4"),
        # What a move of one of its pods must gain.
        ("price", "f8"),
        # Whether it keeps an autoscaler from removing its node.
        ("occupies", "?"),
        # Whether a pod may be gone before its replacement is scheduled.
        ("may_evict_first", "?"),
    ],
    align=True,
)

# A gauge is a load that is summed on each node. It costs the pods' summed exposure, times the share
# of the node by which the load exceeds a threshold.
GAUGE = np.dtype([("term", "i4"), ("priced", "?")], align=True)
# A channel is a hazard and an exposure to it, each summed per node; it costs their product.
# An entry is one class's part in one channel, and `view` is the hazard's factor in its column.
# The first T channels are the tenants', and hold their loads of the first two gauges instead.
ENTRY = np.dtype(
    [
        ("pod_class", "i4"),
        ("channel", "i4"),
        ("term", "i4"),
        ("exposure", "f8"),
        ("hazard", "f8"),
        ("view", "f8"),
        # Whether the hazard is a size in mean nodes, to be taken as a share of each node.
        ("per_size", "?"),
        # False where the product is known to be 0.
        ("priced", "?"),
    ],
    align=True,
)
# A slot holds one channel's sums, and says whether they have been read lately.
SLOT = np.dtype([("channel", "i4"), ("used", "?")], align=True)
# A tenant pays for its dominant share of a node beyond its entitlement, and for each pod outside
# the node set `pool`.
TENANT = np.dtype(
    [("entitlement", "f8"), ("share_cost", "f8"), ("pool", "i4"), ("pool_cost", "f8")], align=True
)

# A TOPSIS column is `base` plus: `factor` times two gauges, or times a row of `peaks`; the tenant's
# excess share; or the hazards that the class views, and `factor` outside its tenant's pool.
GAUGED, PEAK, EXCESS_SHARE, VIEWED = range(4)
COLUMN = np.dtype([("kind", "i4"), ("gauges", "i4", 2), ("base", "f8"), ("factor", "f8")], True)

# A counter counts the pods of a set of classes, on a set of nodes, in each domain of a key.
COUNTER = np.dtype(
    [
        ("key", "i4"),
        ("nodes", "i4"),
        # Its cells are a hash table of `mask + 1` places. In a `dense` one no two domains collide.
        ("first_cell", "i4"),
        ("mask", "i4"),
        ("dense", "?"),
        # The sum of its cells' `live`, and the cells in which that is above 0.
        ("live", "i4"),
        ("occupied", "i4"),
        # All that the scheduler may see on its nodes, even on those in no domain.
        ("anywhere", "i4"),
    ],
    align=True,
)
CELL = np.dtype(
    [
        ("domain", "i4"),
        # The pods that the cost counts here, and those of them that have yet to arrive.
        ("live", "i4"),
        ("arriving", "i4"),
        # The pods whose reserved node is here.
        ("running", "i4"),
        ("terminating", "i4"),
    ]
)

# Kinds of rule. `rules.py` says what each costs and forbids.
REPEL, ATTRACT, ANCHOR, KEEP_NEAR, SPREAD, SPREAD_FILTER, STACK, GATHER, KEEP_ONE = range(9)
RULE = np.dtype(
    [
        ("kind", "i4"),
        # It counts the classes of `set` on the node set `nodes`, by the domains of `key`.
        ("set", "i4"),
        ("key", "i4"),
        ("nodes", "i4"),
        # The filter's bit, or 0 if it forbids nothing.
        ("failure", "u4"),
        # What one unit of it costs: in the upper tiers, and weighed.
        ("tier", "i8"),
        ("cost", "f8"),
        ("limit", "i4"),
        ("min_domains", "i4"),
        # How many domains have a node that counts.
        ("domains", "i4"),
        ("matches_itself", "?"),
        # For an ANCHOR, the classes that depend on `set`. For a REPEL, its exempt ones.
        ("other_set", "i4"),
        # Its row of `Rules.constraints`, which says in words where it comes from.
        ("constraint", "i4"),
        # The counters of `set` and of `other_set`, and whether each counts the class itself.
        ("counter", "i4"),
        ("other_counter", "i4"),
        ("member", "?"),
        ("other_member", "?"),
    ],
    align=True,
)

# A traffic peer is one end of traffic: a workload, or a pod with a name of its own. It has a
# counter for each level, or NOWHERE where the level has only one domain.
TRAFFIC_PEER = np.dtype(
    [
        ("set", "i4"),
        ("replicas", "i4"),
        ("first_link", "i4"),
        ("end_link", "i4"),
        ("counters", "i4", 3),
    ]
)
# Each edge stands twice, once for each end.
LINK = np.dtype([("peer", "i4"), ("routing", "i4"), ("rate", "f8"), ("serves", "?")], align=True)

# A zone as one server sees it: its replicas there, the bytes a second that they share, and the
# nodes whose own clients ask the most of each replica.
ZONE_LOAD = np.dtype(
    [("asked", "f8"), ("loads", "f8", 3), ("nodes", "i4", 3), ("servers", "i4")], align=True
)
# The cheapest node of one kind. A group of nodes has a kind for each way that a class may fare.
CHAMPION, WAYS_TO_FARE = np.dtype([("cost", "f8"), ("node", "i4")], align=True), 4

SETTINGS = np.dtype(
    [
        # What a byte per second costs for leaving its node, its zone and its region.
        ("byte_cost", "f8", 3),
        ("max_server_load", "f8"),
        ("traffic_weight", "f8"),
        # The share of a node up to which the first two gauges, and use, may fill it.
        ("fill", "f8"),
        # The share of a node that may be in use.
        ("most_use", "f8"),
        # The gain in availability for which a pod may go to a spared node, or 0 for none.
        ("outranks_sparing", "f8"),
        # Masks of cost terms: of TENANT's two costs, `node_cost`, heat, and those that even out.
        ("share_terms", "i8"),
        ("pool_terms", "i8"),
        ("occupancy_terms", "i8"),
        ("heat_terms", "i8"),
        ("load_terms", "i8"),
        # Masks of filters: the hard ones in `infeasible`, and those that give way in each tier.
        ("static", "u4"),
        ("yields_to_must", "u4"),
        ("yields_to_preference", "u4"),
        # The bits of the filters that the kernels apply by themselves.
        ("closed", "u4"),
        ("no_room", "u4"),
        ("overused", "u4"),
        ("overfills", "u4"),
        ("refills", "u4"),
        ("breaks_whole", "u4"),
        ("returns", "u4"),
        ("overloads", "u4"),
        ("loses_must", "u4"),
        ("loses_preference", "u4"),
    ],
    align=True,
)

# Rows of `costs`: what a pod adds on a node, and the traffic cost that it saves there. Then, for a
# move there, the weighed gain of its rules, all of its weighed gain, and its worth with all tiers.
LOCAL, CREDIT, RULE_GAIN, GAIN, WORTH = range(5)
# Rows of `tiers`: a move's gain in the upper tiers, and the same without its losses.
TIER_GAIN, RELIEF = range(2)
# Rows of `scores`.
CLOSENESS, TRAFFIC_SCORE, SCORE, SPARE = range(4)

whole = cast(Callable[[Any], int], np.int64)
# An index that cannot be negative, so that a loop over it can be vectorised.
unsigned = cast(Callable[[Any], int], np.uint64)


class Arrays(Bundle):
    """Everything that the kernels read and write, with each array's shape."""

    settings: Array = array(SETTINGS)  # [1]
    pods: Array = array(POD)  # [P]
    classes: Array = array(POD_CLASS)  # [C]
    # Nodes, as a class sees them
    free: Array = array("i8", 2)  # [R, N]
    demands: Array = array("i8", 2)  # [D, R]
    # [R, N]: the capacity of a resource that is to be kept whole, else 0
    devices: Array = array("i8", 2)
    infeasible: Array = array("u4", 2)  # [rows, N]: failure bits
    # [rows, 2, N]: broken hard constraints, and weights of preferences
    node_tiers: Array = array("i2", 3)
    left: Array = array("i4", 2)  # [C, 3]: the nodes that its workload last moved away from
    node_sets: Array = array("?", 2)  # [sets, N]
    # [partitions, N]: nodes that a class's rules and flows see as alike
    node_groups: Array = array("i4", 2)
    group_count: Array = array("i4")  # [partitions]
    # Rules
    domain: Array = array("i4", 2)  # [keys, N], NOWHERE where the node lacks the label
    domain_count: Array = array("i4")  # [keys]
    fine: Array = array("?")  # [keys]: each domain is one node, and has that node's number
    rules: Array = array(RULE)  # by class
    counters: Array = array(COUNTER)
    cells: Array = array(CELL)
    class_counters: Array = array("i4")
    set_start: Array = array("i4")  # [sets + 1] into set_classes
    set_classes: Array = array("i4")
    # Gauges and channels. Loads are in mean nodes, and `scale` turns them into shares of this node.
    gauge_kinds: Array = array(GAUGE)  # [G]
    carried: Array = array("f8", 3)  # [C, 2, G]: load, and exposure to it
    gauges: Array = array("f8", 3)  # [2, G, N]: their sums
    # [G + 1, N]; the last row is for sizes, the mean of the first two
    scale: Array = array("f8", 2)
    thresholds: Array = array("f8", 2)  # [G, N]
    tenants: Array = array(TENANT)  # [T]
    entries: Array = array(ENTRY)  # by class
    channel_start: Array = array("i4")  # [channels + 1] into channel_entries
    channel_entries: Array = array("i4")
    # Heat. W is the parts of the day and then memory, or 0 if no use is known.
    uses: Array = array("f4", 2)  # [C, W]
    used: Array = array("f4", 2)  # [W, N]: their sums, and what each node uses besides
    warm: Array = array("f4", 2)  # [W, N]: up to this, use costs nothing
    tolerated: Array = array("f4", 2)  # [W, N]: below so much over `warm`, less use gains nothing
    heat_prices: Array = array("f8")  # [W]
    per_unit: Array = array("f8", 2)  # [2, N]: the share of a node that a millicore and a MiB are
    occupants: Array = array("i4")  # [N]: the pods that keep a node from being removed
    # [N]: its cost while it has any. One that costs is not refilled.
    node_cost: Array = array("f8")
    spared: Array = array("?")  # [N]: the nodes that are to take no pod, although they have some
    # TOPSIS, over K columns
    column_kinds: Array = array(COLUMN)  # [K]
    benefit: Array = array("?")  # [K]: whether higher is better
    weights: Array = array("f4", 2)  # [C, K]
    # Traffic
    traffic_peers: Array = array(TRAFFIC_PEER)
    links: Array = array(LINK)
    # [3, N]: the share of a plain Service's endpoints that earns credit
    ceiling: Array = array("f8", 2)
    # [peers]: it changes with the nodes that a peer's pods are on.
    placement_hashes: Array = array("i8")
    every: Array = array("u4")  # [N]: all nodes
    # Each thread has the rest to itself. First, the channels that are summed at present.
    sums_of: Array = array("f8", 3)  # [slots, 2, N]: hazard, exposure
    slots: Array = array(SLOT)  # [slots + 1]; the last one's `channel` is the slot to empty next
    slot_of: Array = array("i4")  # [channels]
    # The servers that are summarised at present, each with the hash of what that rests on
    zone_loads: Array = array(ZONE_LOAD, 2)  # [slots, zones]
    summarised: Array = array("i8", 2)  # [slots, 2]
    # [1]: what making those has cost since the annealer last looked
    extra_tries: Array = array("i8")
    # Scratch that is all zero between kernels
    marks: Array = array("i8")  # [N]
    counts: Array = array("i4", 2)  # [4, N]
    sums: Array = array("f8", 2)  # [2, N]
    # What the evaluator has found for the last pod
    class_failures: Array = array("u4")  # [N]: the failures that hold for any pod of its class
    failures: Array = array("u4")  # [N]
    evicts_first: Array = array("?")  # [N]: it fits only once the old pod is gone
    costs: Array = array("f8", 2)  # [5, N]
    tiers: Array = array("i8", 2)  # [2, N]
    # [2, 3, N]: of traffic in each domain, to a stranger and to a resident
    savings: Array = array("f8", 3)
    peaks: Array = array("f4", 2)  # [2, N]: the most CPU and memory in use
    columns: Array = array("f4", 2)  # [K, N]
    scores: Array = array("f4", 2)  # [4, N]
    among: Array = array("?")  # [N]
    replicas: Array = array("u4", 2)  # [2, most replicas]
    # What the sweep has found for the last class
    marked: Array = array("u4")  # [N]
    seen: Array = array("i8", 2)  # [2, 4N]: a hash table from marks to groups
    kinds: Array = array("u4")  # [N]
    kind_fits: Array = array("?")  # [kinds]
    champions: Array = array(CHAMPION, 2)  # [2, kinds]: the best, and the second best
    chosen: Array = array("u4")  # [1 + N]


def scratch(
    nodes: int, zones: int, channels: int, columns: int, replicas: int, channel_bytes: int = 0
) -> dict[str, Array]:
    """Makes the fields of `Arrays` that belong to one thread."""
    room = (channel_bytes or _CHANNEL_BYTES) // (16 * max(nodes, 1))
    slots = min(channels, max(room, _FEWEST_SLOTS))
    servers = max(_SUMMARISED_ZONES // max(zones, 1), _FEWEST_SLOTS)
    kinds = 2 * WAYS_TO_FARE * nodes
    shapes = {
        "sums_of": (slots, 2, nodes),
        "slots": slots + 1,
        "slot_of": channels,
        "zone_loads": (servers, zones),
        "summarised": (servers, 2),
        "extra_tries": 1,
        "counts": (4, nodes),
        "sums": (2, nodes),
        "costs": (5, nodes),
        "tiers": (2, nodes),
        "peaks": (2, nodes),
        "savings": (2, 3, nodes),
        "columns": (columns, nodes),
        "scores": (4, nodes),
        "replicas": (2, replicas),
        "seen": (2, 4 * nodes + 2),
        "kind_fits": kinds,
        "champions": (2, kinds),
        "chosen": 1 + nodes,
    } | dict.fromkeys(_ONE_FOR_EACH_NODE, nodes)
    made = {name: np.zeros(shape, Arrays.forms[name][0]) for name, shape in shapes.items()}
    for unused in (made["slots"]["channel"][:slots], made["slot_of"], made["summarised"]):
        unused[:] = NOWHERE
    return made


def for_a_thread(arrays: Arrays, channel_bytes: int = 0) -> Arrays:
    """Returns arrays that share the model with these, and have scratch of their own."""
    sizes = arrays.every.size, arrays.zone_loads.shape[1], arrays.slot_of.size, arrays.benefit.size
    return arrays.replace(**scratch(*sizes, arrays.replicas.shape[1], channel_bytes))


def private_copy(arrays: Arrays) -> Arrays:
    """Returns arrays in which pods can be placed with no effect on these."""
    changing = "pods classes free counters cells gauges used occupants placement_hashes"
    copies = {name: getattr(arrays, name).copy() for name in changing.split()}
    return for_a_thread(arrays, _ANNEALING_CHANNEL_BYTES).replace(**copies)


def joined(parts: list[Array]) -> Array:
    """Concatenates arrays of one record type, which numpy would copy field by field."""
    return np.concatenate([each.view(np.uint8) for each in parts]).view(parts[0].dtype)


def run_starts(owners: Array, count: int) -> Array:
    """Returns [count + 1]: where each owner's run would begin if `owners` were sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=count))]).astype(np.int32)


def expand(counts: Array) -> tuple[Array, Array]:
    """Returns, for [2, 0, 3], the owners [0, 0, 2, 2, 2] and the places [0, 1, 0, 1, 2]."""
    owners = np.repeat(np.arange(counts.size), counts)
    return owners, np.arange(owners.size) - (np.cumsum(counts) - counts)[owners]
