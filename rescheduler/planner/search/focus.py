"""Chooses where the annealer looks: the gains that single moves cannot get, the largest first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels import neighbourhoods as n
from rescheduler.planner.kernels.arrays import NOWHERE, Array, run_starts
from rescheduler.planner.kernels.neighbourhoods import Search
from rescheduler.planner.load import load_costs
from rescheduler.planner.locality import potentials
from rescheduler.planner.model import Model

# A focus has twice as many seeds as there are moves to make, but at least and at most these.
_FEWEST_SEEDS, _MOST_SEEDS = 256, 8192
_LATER_SHARE = 0.2
# With more single moves than this for each that may be made, and in all, the best of them are as
# good as any group.
_PLENTY_PER_MOVE, _PLENTY = 50, 5000
_DRAWS = 1 << 14
# No seed counts for more than this many times the median, so that one large gain that turns out
# to be out of reach cannot take the tries and set the heat of all the others.
_MOST_OVER_MEDIAN = 400.0
# The most pods that a node may gain during a search.
_MOST_ARRIVALS = 128


class Focus(NamedTuple):
    """One sub-problem. Any pod may make way in it, and any node may take one."""

    # SEED, each as often as it deserves a try.
    seeds: Array
    # The weighed gain that is to be had there at most, and the pods that would move for it.
    potential: float
    movers: int
    # Of the usual effort: less promising ones get less, so that a cluster at rest costs little.
    share: float


def plentiful(model: Model, candidates: Array, moves: int | None) -> bool:
    """Returns whether single moves are so many that only a repair is worth a group of moves."""
    singles = int((model.movable & (candidates["merit"] > 0)).sum())
    return moves is not None and singles > max(_PLENTY_PER_MOVE * moves, _PLENTY)


def foci(model: Model, candidates: Array, moves: int | None) -> Iterator[Focus]:
    """Yields the sub-problems in which so many moves could gain, the most promising first."""
    peers = model.arrays.classes["traffic_peer"][model.arrays.pods["pod_class"]]
    movers = np.bincount(peers[model.movable] + 1, minlength=model.arrays.traffic_peers.size + 1)[
        1:
    ]
    ends, (pods, pod_gains, wanted) = model.graph.edges[:, :2], _held_back(model, candidates, peers)
    if plentiful(model, candidates, moves):
        edge_gains, pod_gains = np.zeros(len(ends)), pod_gains * (candidates["relief"][pods] > 0)
    else:
        edge_gains = potentials(model) * (movers[ends].sum(axis=1) > 0)
    gains = np.concatenate([edge_gains, pod_gains])
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    size = min(max(2 * (moves or _MOST_SEEDS), _FEWEST_SEEDS), _MOST_SEEDS)
    for at in range(0, order.size, size):
        chosen = order[at : at + size]
        if gains[chosen].sum() <= model.policy.move_price:
            return
        # Small gains that could not pay between them would make any real one look outsized.
        typical = max(np.median(gains[chosen]), model.policy.move_price)
        worth = np.minimum(gains, _MOST_OVER_MEDIAN * typical)
        edges, held = chosen[chosen < len(ends)], chosen[chosen >= len(ends)]
        pairs = np.concatenate([ends[edges], ends[edges, ::-1]])
        seeds = np.full(len(pairs) + held.size, NOWHERE, n.SEED)
        seeds["group"][: len(pairs)], seeds["peer"][: len(pairs)] = pairs.T
        seeds["pod"][len(pairs) :] = pods[held - len(ends)]
        seeds["node"][len(pairs) :] = wanted[held - len(ends)]
        # Large gains get more tries, and so do those with more pods to bring together.
        weight = np.sqrt([*(np.tile(worth[edges], 2) * movers[pairs[:, 0]]), *worth[held]])
        draws = np.ceil(weight / weight.sum() * max(_DRAWS, 4 * weight.size)).astype(int)
        repairs = candidates["relief"][pods[held - len(ends)]] > 0
        potential = worth[edges].sum() + worth[held][~repairs].sum()
        moving = int(movers[np.unique(pairs)].sum()) + held.size
        yield Focus(np.repeat(seeds, draws), float(potential), moving, _LATER_SHARE if at else 1.0)


def _held_back(model: Model, candidates: Array, peers: Array) -> tuple[Array, Array, Array]:
    """Returns the pods that lack room where they would gain, and those stuck on a hot node.

    With them come their gains and the nodes that they want, or NOWHERE.
    """
    arrays, settings = model.arrays, model.arrays.settings[0]
    room = settings["no_room"] | settings["overused"]
    blocked = candidates["blocked"] - np.maximum(candidates["gain"], 0)
    cramped = (candidates["failures"] & ~room == 0) & (blocked > model.prices)
    # A pod that talks is looked at for its flows.
    cramped &= (peers == NOWHERE) | (candidates["relief"] > 0)
    nodes = arrays.pods["node"]
    sharers = np.bincount(nodes[model.movable], minlength=len(model.nodes))
    on_hot = np.append(load_costs(model) * (load_costs(model) > 2 * model.policy.move_price), 0)
    shares = on_hot[nodes] / np.append(sharers, 1).clip(1)[nodes] * (candidates["merit"] <= 0)
    gains = np.where(cramped, blocked, shares) * model.movable
    pods = np.flatnonzero(gains > 0)
    return pods, gains[pods], np.where(cramped, candidates["blocked_node"], NOWHERE)[pods]


def _detours(model: Model) -> Array:
    """Returns [C]: the key within whose domains a pod bars its own surge and cannot go first."""
    arrays = model.arrays
    classes, rules = arrays.classes, arrays.rules
    owner = np.repeat(np.arange(classes.size), classes["end_rule"] - classes["first_rule"])
    alone = arrays.counters["live"][rules["counter"]] == rules["limit"]
    bars = (rules["kind"] == a.REPEL) | ((rules["kind"] == a.SPREAD_FILTER) & alone)
    bars &= (rules["failure"] != 0) & rules["member"] & ~arrays.fine[rules["key"]]
    bars &= ~classes["may_evict_first"][owner]
    keys = np.full(classes.size, NOWHERE)
    keys[owner[bars]] = rules["key"][bars]
    return keys


def begin_search(model: Model, seeds: Array, takes_turn: Array, owed: Array, seed: int) -> Search:
    """Makes the annealer's state for the present placement.

    `takes_turn` [P] marks the pods whose moves are turns, and `owed` [T] has each tenant's due.
    """
    arrays, movable, count = model.arrays, model.movable, len(model.nodes)
    of_class, nodes = arrays.pods["pod_class"], arrays.pods["node"]
    peer, peers = arrays.classes["traffic_peer"], arrays.traffic_peers.size
    pods = np.zeros(nodes.size, n.SEARCH_POD)
    pods["group"] = np.where(peer == NOWHERE, peers + model.index.workload_of, peer)[of_class]
    pods["start"], pods["detour"] = nodes, _detours(model)[of_class]
    pods["movable"], pods["takes_turn"] = movable, takes_turn

    members = np.flatnonzero(nodes != NOWHERE)
    members = members[np.lexsort((~movable[members], pods["group"][members]))]
    groups = np.zeros(peers + len(model.index.workloads), n.GROUP)
    starts = run_starts(pods["group"][members], groups.size)
    groups["first"], groups["end"] = starts[:-1], starts[1:]
    groups["end_movable"] = starts[:-1] + np.bincount(pods["group"][movable], minlength=groups.size)

    rows = np.flatnonzero(movable)
    rows = rows[np.argsort(nodes[rows], kind="stable")]
    pod_count = np.bincount(nodes[rows], minlength=count).astype(np.int32)
    pods["slot"][rows] = a.expand(pod_count)[1]
    width = pod_count.max(initial=0) + min(rows.size, _MOST_ARRIVALS)
    node_pods = np.zeros((count, width), np.int32)
    node_pods[nodes[rows], pods["slot"][rows]] = rows

    state, turns, zones = (
        np.zeros(1, n.STATE),
        np.zeros(owed.size, n.TURNS),
        arrays.domain[a.ZONE_LEVEL],
    )
    state["random"] = seed * 2654435761 % 2**63 + 1
    turns["owed"], turns["share"] = owed, 1.0
    return Search(
        state=state,
        pods=pods,
        groups=groups,
        members=members.astype(np.int32),
        seeds=seeds,
        turns=turns,
        node_pods=node_pods,
        pod_count=pod_count,
        zone_start=run_starts(zones, arrays.domain_count[a.ZONE_LEVEL]),
        zone_nodes=np.argsort(zones, kind="stable").astype(np.int32),
        away=np.zeros(rows.size, np.int32),
        chain=np.zeros((n.LONGEST_CHAIN, 2), np.int32),
    )
