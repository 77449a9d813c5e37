"""Says which pods are misplaced, and which of those TOPSIS scores worst, by what criterion."""

import numpy as np

from rescheduler.planner.costs.table import BENEFIT, CRITERIA
from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import Array
from rescheduler.planner.kernels.misplaced import still_worth_moving
from rescheduler.planner.model import Model
from rescheduler.planner.output.result import BadlyPlaced
from rescheduler.planner.search.simulation import Simulation

# The moves that are evaluated in all, and for each pod at least.
_LOOKS, _FEWEST_LOOKS = 200_000, 2
_MOST_LISTED = 10
# So many pods go in a few tranches by merit, and in each by row. Neighbouring rows share their
# channels, each of which takes a pass over all nodes to sum once it has left the cache.
_MANY, _TRANCHES = 2000, 4


def misplaced_pods(model: Model, candidates: Array) -> Array:
    """Returns [P] bool: the pods that are worth moving, whether or not they may.

    Each pod of a hot node has a move that pays, but only until the first few have gone. So the best
    moves are made in turn, and a pod counts if its own still pays at its turn. The pods that may
    not move are counted apart, as if they alone could.
    """
    misplaced = np.zeros(candidates.size, bool)
    for among in (model.movable, ~model.movable):
        if (pods := np.flatnonzero(among & (candidates["merit"] > 0))).size:
            pods = pods[np.argsort(-candidates["merit"][pods], kind="stable")]
            if pods.size > _MANY:
                pods = np.concatenate([np.sort(each) for each in np.array_split(pods, _TRANCHES)])
            looks = min(max(_LOOKS // pods.size, _FEWEST_LOOKS), len(model.nodes))
            worth = np.zeros(pods.size, bool)
            still_worth_moving(model.arrays, pods, candidates["node"][pods], looks, worth)
            misplaced[pods[worth]] = True
    misplaced[list(model.departures)] = True
    return misplaced


def worst_placed(simulation: Simulation, candidates: Array, misplaced: Array) -> list[BadlyPlaced]:
    """Lists the misplaced pods with the lowest scores, one of each workload and node."""
    model, scores = simulation.model, candidates["score"]
    pods = np.flatnonzero(misplaced & (candidates["merit"] > 0) & (scores < 1))
    listed: dict[object, BadlyPlaced] = {}
    for p in pods[np.lexsort((-candidates["merit"][pods], scores[pods]))].tolist():
        if len(listed) == _MOST_LISTED:
            break
        if (place := (model.pod_class(p).workload, model.node(p))) not in listed:
            key, node = model.index.pod(p).key, model.nodes[model.node(p)]
            score = round(float(scores[p]), 4)
            listed[place] = BadlyPlaced(key, node, score, _at_fault(simulation, p))
    return list(listed.values())


def _at_fault(simulation: Simulation, p: int) -> str:
    """Returns the criterion in which a pod's node is furthest from the ideal, or "traffic"."""
    arrays, n = simulation.arrays, simulation.model.node(p)
    simulation.gains(p, scored=True)
    columns = arrays.columns[:, arrays.among].astype(float)
    ideal = np.where(BENEFIT, columns.max(axis=1), columns.min(axis=1))
    norms = np.linalg.norm(columns, axis=1).clip(1e-12)
    weights = arrays.weights[simulation.model.class_index(p)]
    distances = weights * np.abs(arrays.columns[:, n] - ideal) / norms
    talks = arrays.scores[a.TRAFFIC_SCORE, arrays.among].any()
    weight = arrays.settings[0]["traffic_weight"] * talks
    by_traffic = weight * (1 - arrays.scores[a.TRAFFIC_SCORE, n] / 100)
    by_criteria = (1 - weight) * (1 - arrays.scores[a.CLOSENESS, n])
    return "traffic" if by_traffic > by_criteria else CRITERIA[int(distances.argmax())].key
