"""What the search keeps beside the model's arrays: each node's room, and the present try."""

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array, Arrays, unsigned, whole
from rescheduler.runtime.bundle import Bundle, array
from rescheduler.runtime.jit import inner

SEARCH_POD = np.dtype(
    [
        # Its node when the search began.
        ("start", "i4"),
        # Its place in `node_pods`, and in `away`.
        ("slot", "i4"),
        ("rank", "i4"),
        # The topology key within whose domains it can move only by way of another, or NOWHERE.
        ("detour", "i4"),
        # The filters that it may fail.
        ("waived", "u4"),
        ("movable", "?"),
        # Whether its move is its tenant's own gain, and so counts as a turn.
        ("takes_turn", "?"),
    ],
    align=True,
)
SEARCH_NODE = np.dtype(
    [
        # What it costs to overflow by one typical pod.
        ("price", "f8"),
        # How many of its row of `node_pods` are in use, and its place in `overflowing` or NOWHERE.
        ("pods", "i4"),
        ("rank", "i4"),
    ]
)
# A reason to look at some pods: a traffic peer and another that pulls at it, or a pod and a node.
SEED = np.dtype([("mover", "i4"), ("peer", "i4"), ("pod", "i4"), ("node", "i4")])
# A tenant is owed so many turns. Until it has `taken` them, it pays a `share` of the surcharge.
TURNS = np.dtype([("owed", "i4"), ("taken", "i4"), ("share", "f8")], align=True)
STEP = np.dtype([("pod", "i4"), ("origin", "i4"), ("target", "i4")])
# A try is a few steps that are accepted or dropped together.
TRY = np.dtype(
    [
        # Its steps, those whose gain is known, and those that the model has made.
        ("length", "i8"),
        ("evaluated", "i8"),
        ("placed", "i8"),
        # What it adds to the count of moves, their prices and surcharges, and overflow's cost.
        ("moves", "i8"),
        ("price", "f8"),
        ("surcharge", "f8"),
        ("overflow", "f8"),
        # Its gain in the upper tiers, and the weighed one.
        ("tier", "i8"),
        ("weighed", "f8"),
    ]
)
STATE = np.dtype(
    [
        ("random", "u8"),
        # The most moves that a placement may take, and so few that the search may stop.
        ("limit", "i8"),
        ("enough", "i8"),
        # 1 if gains count, and 0 if only the price of the moves does.
        ("weighs", "i8"),
        # The pods that are not where they started, and the moves that would take them there.
        ("away", "i8"),
        ("moves", "i8"),
        ("overflowing", "i8"),
        # What a move costs beyond its price while moves are scarce.
        ("surcharge", "f8"),
        # The gain so far: in the upper tiers, and weighed less the prices.
        ("tier", "i8"),
        ("profit", "f8"),
        # The same for the best placement that fits, and its pods in `best`, or NOWHERE for none.
        ("best_tier", "i8"),
        ("best_profit", "f8"),
        ("best_away", "i8"),
    ]
)
LONGEST_TRY = 6
# The column of `room` that is short on a closed node, by the pods that are still there.
STAYING = 0
# Any overflow counts for so much of a typical pod, or the last millicore would not be worth a move.
_LEAST_OVERFLOW = 0.1
_ROUNDING = 1e-9
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)


class Search(Bundle):
    """The arrays of one search, with their shapes. Room has K columns, counted in typical pods."""

    state: Array = array(STATE)  # [1]
    pods: Array = array(SEARCH_POD)  # [P]
    nodes: Array = array(SEARCH_NODE)  # [N]
    room: Array = array("f8", 2)  # [N, K]
    sizes: Array = array("f8", 3)  # [C, 2, K]: what a pod takes elsewhere, and at home
    seeds: Array = array(SEED)  # each as often as it deserves a try
    turns: Array = array(TURNS)  # [T]
    node_pods: Array = array("i4", 2)  # [N, most]: the movable pods of each node
    targets: Array = array("i4")  # the nodes that take pods, zone by zone
    zone_start: Array = array("i4")  # [zones + 1] into targets
    away: Array = array("i4")  # [movable pods]: first those that are not where they started
    overflowing: Array = array("i4")  # [N]: first those that overflow
    best: Array = array(STEP)  # [movable pods]
    attempt: Array = array(TRY)  # [1]
    steps: Array = array(STEP)  # [LONGEST_TRY]


@inner
def draw(s: Search, below: int) -> int:
    """Returns a random whole number from 0 up to `below`."""
    state = s.state[0]
    state["random"] = state["random"] * _MULTIPLIER + _INCREMENT
    return whole(state["random"] >> np.uint64(33)) * below >> 31


@inner
def overflow(m: Arrays, s: Search, n: int, q: int, sign: int) -> float:
    """Returns by how much node `n` overflows with pod `q` (1), without it (-1) or as it is (0)."""
    pod = m.pods[unsigned(q)]
    c = unsigned(pod["pod_class"])
    side = unsigned(pod["home"] == n)
    total = 0.0
    for k in range(s.room.shape[1]):
        total += max(sign * s.sizes[c, side, k] - s.room[unsigned(n), k], 0.0)
    return total + _LEAST_OVERFLOW if total > _ROUNDING else 0.0


@inner
def occupy(m: Arrays, s: Search, n: int, q: int, sign: int) -> None:
    """Takes the room of pod `q` on node `n` (1), or gives it back (-1)."""
    pod = m.pods[unsigned(q)]
    c = unsigned(pod["pod_class"])
    side = unsigned(pod["home"] == n)
    for k in range(s.room.shape[1]):
        s.room[unsigned(n), k] -= sign * s.sizes[c, side, k]


@inner
def moves_to(m: Arrays, s: Search, q: int, n: int) -> int:
    """Returns how many moves take pod `q` from its start to node `n`."""
    pod = s.pods[unsigned(q)]
    if n == pod["start"]:
        return 0
    key = pod["detour"]
    return 2 if key != NOWHERE and m.domain[key, n] == m.domain[key, pod["start"]] else 1


@inner
def may_use(m: Arrays, s: Search, q: int, n: int) -> bool:
    """Returns whether node `n` is open to pod `q`, whatever other pods it has."""
    if s.room[unsigned(n), STAYING] <= _ROUNDING or n == m.pods[unsigned(q)]["node"]:
        return False
    row = m.classes[unsigned(m.pods[unsigned(q)]["pod_class"])]["filter_row"]
    pod = s.pods[unsigned(q)]
    return bool(n == pod["start"] or m.infeasible[unsigned(row), unsigned(n)] & ~pod["waived"] == 0)


@inner
def add_step(m: Arrays, s: Search, q: int, target: int) -> bool:
    """Adds a move to the try, with what it costs in price and overflow. Returns whether it could.

    The room changes at once, and the model only once the try looks promising.
    """
    attempt = s.attempt[0]
    if q == NOWHERE or target == NOWHERE or attempt["length"] == LONGEST_TRY:
        return False
    pod = s.pods[unsigned(q)]
    is_full = s.nodes[unsigned(target)]["pods"] + LONGEST_TRY > s.node_pods.shape[1]
    if is_full or not (pod["movable"] and may_use(m, s, q, target)):
        return False
    for i in range(attempt["length"]):
        if s.steps[i]["pod"] == q:
            return False
    origin = whole(m.pods[unsigned(q)]["node"])
    step = s.steps[unsigned(attempt["length"])]
    step["pod"] = q
    step["origin"] = origin
    step["target"] = target
    attempt["length"] += 1

    pod_class = m.classes[unsigned(m.pods[unsigned(q)]["pod_class"])]
    more = moves_to(m, s, q, target) - moves_to(m, s, q, origin)
    share = s.turns[unsigned(pod_class["tenant"])]["share"] if pod["takes_turn"] else 1.0
    attempt["moves"] += more
    attempt["price"] += more * pod_class["price"]
    attempt["surcharge"] += more * share * s.state[0]["surcharge"]
    for n, sign in ((origin, -1), (target, 1)):
        added = overflow(m, s, n, q, sign) - overflow(m, s, n, q, 0)
        attempt["overflow"] += added * s.nodes[unsigned(n)]["price"]
        occupy(m, s, n, q, sign)
    return True


@inner
def list_if_overflowing(m: Arrays, s: Search, n: int) -> None:
    """Brings a node's entry in `overflowing` up to date."""
    state = s.state[0]
    node = s.nodes[n]
    overflows = overflow(m, s, n, 0, 0) > 0
    if overflows and node["rank"] == NOWHERE:
        node["rank"] = state["overflowing"]
        s.overflowing[node["rank"]] = n
        state["overflowing"] += 1
    elif node["rank"] != NOWHERE and not overflows:
        state["overflowing"] -= 1
        last = s.overflowing[state["overflowing"]]
        s.overflowing[node["rank"]] = last
        s.nodes[last]["rank"] = node["rank"]
        node["rank"] = NOWHERE


@inner
def enter(m: Arrays, s: Search, q: int, n: int) -> None:
    """Enters a movable pod in the lists and counts, as being on node `n`."""
    state = s.state[0]
    pod = s.pods[q]
    pod["slot"] = s.nodes[n]["pods"]
    s.node_pods[n, pod["slot"]] = q
    s.nodes[n]["pods"] += 1
    if n != pod["start"]:
        pod["rank"] = state["away"]
        s.away[pod["rank"]] = q
        state["away"] += 1
    _count_moves(m, s, q, moves_to(m, s, q, n))


@inner
def leave(m: Arrays, s: Search, q: int, n: int) -> None:
    """Takes back what `enter` did."""
    state = s.state[0]
    pod = s.pods[q]
    s.nodes[n]["pods"] -= 1
    last = s.node_pods[n, s.nodes[n]["pods"]]
    s.node_pods[n, pod["slot"]] = last
    s.pods[last]["slot"] = pod["slot"]
    if n != pod["start"]:
        state["away"] -= 1
        last = s.away[state["away"]]
        s.away[pod["rank"]] = last
        s.pods[last]["rank"] = pod["rank"]
    _count_moves(m, s, q, -moves_to(m, s, q, n))


@inner
def _count_moves(m: Arrays, s: Search, q: int, moves: int) -> None:
    pod_class = m.classes[m.pods[q]["pod_class"]]
    s.state[0]["moves"] += moves
    s.state[0]["profit"] -= moves * pod_class["price"]
    s.turns[pod_class["tenant"]]["taken"] += moves * s.pods[q]["takes_turn"]
