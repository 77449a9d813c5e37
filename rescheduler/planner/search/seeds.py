"""Chooses where the search looks: at the worst-placed pods, among those with much at stake."""

from typing import NamedTuple

import numpy as np

from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.kernels.search import SEED
from rescheduler.planner.load import load_costs
from rescheduler.planner.locality import potentials
from rescheduler.planner.model import Model

# The largest stakes get most of the tries: two for each move to make, within these bounds.
_FEWEST, _MOST = 256, 8192
# So many times as many come after them, and get this share. The largest may be out of reach.
_RUNNERS_UP, _RUNNERS_UP_SHARE = 3, 0.2
# With more single moves than this for each that may be made, and in all, the best of them are as
# good as any group.
_PLENTY_PER_MOVE, _PLENTY = 50, 5000
_DRAWS = 1 << 14
# No stake counts for more than this many times the median, so that one large gain that turns out
# to be out of reach cannot take the tries and set the heat of all the others.
_MOST_OVER_MEDIAN = 400.0
# A pod with the best score gets this share of the tries of one with the worst.
_LEAST_ATTENTION = 0.5


class Seeds(NamedTuple):
    """Where gains that single moves miss may be had."""

    # SEED, each as often as it deserves a try.
    table: Array
    # The weighed gain that is to be had at most, and the pods that would move for it.
    potential: float
    movers: int


def seeds(model: Model, candidates: Array, moves: int | None) -> Seeds | None:
    """Returns the seeds of a search for so many moves, or None if no group of moves could pay.

    They are flows that could be more local, pods that lack room where they would gain, and pods
    that are stuck on a hot node. `candidates` must have their scores.
    """
    arrays, price = model.arrays, model.policy.move_price
    peers = arrays.classes["traffic_peer"][arrays.pods["pod_class"]]
    talkers, ends = model.movable & (peers != NOWHERE), model.graph.edges[:, :2]
    movers = np.bincount(peers[talkers], minlength=arrays.traffic_peers.size)
    pod_stakes, wanted = _held_back(model, candidates, peers)
    singles = np.count_nonzero(model.movable & (candidates["merit"] > 0))
    if moves is not None and singles > max(_PLENTY_PER_MOVE * moves, _PLENTY):
        edge_stakes = np.zeros(len(ends))
        pod_stakes *= candidates["relief"] > 0
    else:
        edge_stakes = potentials(model) * (movers[ends].sum(axis=1) > 0)

    stakes = np.concatenate([edge_stakes, pod_stakes])
    size = min(max(2 * (moves or _MOST), _FEWEST), _MOST)
    order = np.flatnonzero(stakes > 0)
    order = order[np.argsort(-stakes[order], kind="stable")]
    leading, order = order[:size], order[: size * (1 + _RUNNERS_UP)]
    if stakes[leading].sum() <= price:
        return None
    # Small gains that could not pay between them would make any real one look outsized.
    stakes = stakes.clip(max=_MOST_OVER_MEDIAN * max(np.median(stakes[leading]), price))
    edges, pods = order[order < len(ends)], order[order >= len(ends)] - len(ends)
    pairs = np.concatenate([ends[edges], ends[edges, ::-1]])
    table = np.full(len(pairs) + pods.size, NOWHERE, SEED)
    table["mover"][: len(pairs)], table["peer"][: len(pairs)] = pairs.T
    table["pod"][len(pairs) :] = pods
    table["node"][len(pairs) :] = wanted[pods]

    # Large stakes get more tries, and so do those with more pods to bring together.
    rows = np.concatenate([edges, edges, pods + len(ends)])
    weights = np.sqrt(stakes[rows] * np.concatenate([movers[pairs[:, 0]], np.ones(pods.size)]))
    attention = 1 - (1 - _LEAST_ATTENTION) * candidates["score"]
    by_peer = np.bincount(peers[talkers], attention[talkers], movers.size) / movers.clip(1)
    weights *= np.concatenate([by_peer[pairs[:, 0]], attention[pods]])
    leads = np.isin(rows, leading)
    if weights[~leads].any():
        weights[~leads] *= min(_RUNNERS_UP_SHARE * weights[leads].sum() / weights[~leads].sum(), 1)
    draws = np.ceil(weights / weights.sum() * max(_DRAWS, 4 * weights.size)).astype(int)

    repairs = np.concatenate([np.zeros(len(ends), bool), candidates["relief"] > 0])
    moving = movers[np.unique(pairs[leads[: len(pairs)]])].sum() + leads[len(pairs) :].sum()
    potential = stakes[leading][~repairs[leading]].sum()
    return Seeds(np.repeat(table, draws), float(potential), int(moving))


def _held_back(model: Model, candidates: Array, peers: Array) -> tuple[Array, Array]:
    """Returns [P] each: what a pod that is held back could gain, and the node that it wants."""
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
    stakes = np.where(cramped, blocked, shares) * model.movable
    return stakes, np.where(cramped, candidates["blocked_node"], NOWHERE)
