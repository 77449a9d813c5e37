"""Cuts the model down to what annealing needs: some nodes, and the pods that it can judge."""

import numpy as np

from rescheduler.planner.kernels import arrays as a
from rescheduler.planner.kernels.arrays import NOWHERE, Array
from rescheduler.planner.locality import crossing_costs
from rescheduler.planner.model import Model
from rescheduler.planner.search.annealing.kernel import GROUP, POD, Problem, chain

# In a larger cluster, each search takes the nodes of the costliest flows and some with room.
_MOST_NODES = 256
_SPARE_NODES = 48
_PULLS = 1 << 13


def _focus(model: Model, edge_costs: Array) -> Array:
    arrays = model.arrays
    if len(model.nodes) <= _MOST_NODES:
        return np.arange(len(model.nodes))
    worth = np.zeros(arrays.traffic_peers.size + 1)
    for end in model.graph.edges[:, :2].T:
        np.maximum.at(worth, end, edge_costs)
    placed = arrays.pods[arrays.pods["node"] != NOWHERE]
    by_node = np.zeros(len(model.nodes))
    np.maximum.at(
        by_node, placed["node"], worth[arrays.classes["traffic_peer"][placed["pod_class"]]]
    )
    roomy = np.argsort(-arrays.free[0] * model.index.nodes.open, kind="stable")[:_SPARE_NODES]
    by_node[roomy] = np.inf
    return np.sort(np.argsort(-by_node, kind="stable")[:_MOST_NODES])


def _groups(model: Model) -> tuple[Array, Array, Array]:
    """Each shape's group [S], whether annealing knows all of its rules [S], and the groups.

    A talker is a group, and so is each workload that does not talk.
    """
    arrays = model.arrays
    traffic_peer, index = arrays.classes["traffic_peer"], model.index
    group_of = np.where(
        traffic_peer == NOWHERE, arrays.traffic_peers.size + index.workload_of, traffic_peer
    )
    group_of = np.unique(group_of, return_inverse=True)[1]
    groups = np.zeros(group_of.max(initial=-1) + 1, GROUP)
    pods = arrays.pods
    counted = (pods["node"] != NOWHERE) | (pods["reserved_node"] == NOWHERE)
    groups["replicas"] = np.bincount(group_of[pods["pod_class"][counted]], minlength=groups.size)
    groups["step"] = 1 / np.maximum(groups["replicas"], 1)

    rules, classes = arrays.rules, arrays.classes
    owner = np.repeat(np.arange(classes.size), classes["end_rule"] - classes["first_rule"])
    by_node = arrays.domain_count[rules["key"]] == len(model.nodes)
    set_size = np.diff(arrays.set_start)[rules["set"]]
    first = arrays.set_classes[
        np.minimum(arrays.set_start[rules["set"]], arrays.set_classes.size - 1)
    ]
    among_own = (set_size > 0) & (group_of[first] == group_of[owner])
    stacks = (rules["kind"] == a.REPLICAS_APART) & by_node
    repels = (
        np.isin(rules["kind"], (a.REQUIRED_ANTI_AFFINITY, a.PREFERRED_ANTI_AFFINITY))
        & by_node
        & among_own
    )
    for chosen, even, cost in (
        (stacks, rules["limit"], rules["cost"]),
        (repels, 1, a.HARD_VIOLATION_COST),
    ):
        g = group_of[owner[chosen]]
        groups["apart"][g] = groups["replicas"][g] > 1
        groups["even"][g] = np.broadcast_to(even, rules.size)[chosen]
        groups["stack_cost"][g] = np.broadcast_to(cost, rules.size)[chosen]
    known = np.ones(classes.size, bool)
    known[owner[(rules["kind"] != a.REPLICAS_APART) & ~repels]] = False
    return group_of, known, groups


def _allowed(model: Model, rows: Array, nodes: Array) -> Array:
    arrays = model.arrays
    pods = arrays.pods[rows]
    filter_row = arrays.classes["filter_row"][pods["pod_class"]]
    preference = arrays.preference[:, nodes][filter_row]
    allowed = (arrays.infeasible[:, nodes] == 0)[filter_row]
    allowed &= preference >= arrays.preference[filter_row, pods["node"]][:, None]
    for left in arrays.left[pods["pod_class"]].T:
        allowed &= nodes != left[:, None]
    return np.asarray(allowed | (nodes == pods["node"][:, None]))


def _pulls(model: Model, groups: Array) -> Array:
    """Heavy flows get more tries, and so do those with more pods to bring together."""
    edges, movers = model.graph.edges, groups["end_pod"] - groups["first_pod"]
    pairs = np.concatenate([edges[:, :2], edges[:, 1::-1]])
    weight = np.sqrt(np.tile(model.graph.steady_rates, 2) * movers[pairs[:, 0]])
    weight *= pairs[:, 0] != pairs[:, 1]
    if not weight.any():
        return pairs[:0]
    return np.repeat(pairs, np.ceil(weight / weight.sum() * _PULLS).astype(int), axis=0)


def cut_down(model: Model, seed: int) -> tuple[Problem, Array, Array]:
    """The problem, and the model's rows of its pods and of its nodes."""
    arrays = model.arrays
    nodes = _focus(model, crossing_costs(model))
    local = np.full(len(model.nodes) + 1, NOWHERE, np.int32)
    local[nodes] = np.arange(nodes.size)
    group_of, known, groups = _groups(model)
    pod_class, at = arrays.pods["pod_class"], local[arrays.pods["node"]]
    rows = np.flatnonzero(model.movable & known[pod_class] & (at != NOWHERE))
    rows = rows[np.argsort(group_of[pod_class[rows]], kind="stable")]

    pods = np.zeros(rows.size, POD)
    pods["group"] = group_of[pod_class[rows]]
    pods["home"] = pods["node"] = at[rows]
    pods["load"], pods["exposure"] = arrays.carried[pod_class[rows], :, :2].transpose(1, 0, 2)
    groups["first_pod"] = np.searchsorted(pods["group"], np.arange(groups.size))
    groups["end_pod"] = np.searchsorted(pods["group"], np.arange(groups.size), "right")
    for name in ("first_link", "end_link"):
        groups[name][: arrays.traffic_peers.size] = arrays.traffic_peers[name]

    # Domains are numbered nodes first, then zones, then regions.
    offsets = np.cumsum([0, nodes.size, *arrays.domain_count[1:3]])
    domain = np.stack([local[:-1], arrays.domain[1] + offsets[1], arrays.domain[2] + offsets[2]], 1)
    count = np.zeros((groups.size, offsets[3]), np.int32)
    placed = arrays.pods[arrays.pods["node"] != NOWHERE]
    for d in domain[placed["node"]].T:
        np.add.at(count, (group_of[placed["pod_class"]][d != NOWHERE], d[d != NOWHERE]), 1)
    settings = arrays.settings[0]
    sizes = [
        np.ones(nodes.size),
        *(arrays.domain_size[k, : arrays.domain_count[k]] for k in (1, 2)),
    ]
    ceiling = np.concatenate(sizes) / max(settings["open_nodes"], 1)

    pod_count = np.bincount(pods["home"], minlength=nodes.size).astype(np.int32)
    most = int((pod_count + arrays.free[3, nodes].clip(0, rows.size)).max(initial=0)) + 4
    # Twice that, since `rank_moves` passes through placements that do not fit.
    node_pods = np.zeros((nodes.size, 2 * most), np.int32)
    by_node = np.argsort(pods["home"], kind="stable")
    pods["slot"][by_node] = np.arange(rows.size) - np.repeat(
        np.cumsum(pod_count) - pod_count, pod_count
    )
    node_pods[pods["home"], pods["slot"]] = np.arange(rows.size)
    need = arrays.demands[arrays.classes["needs"][pod_class[rows]]]
    asked = need.any(axis=0)
    gauges = np.stack([*arrays.gauges[:, :2], arrays.scale[:2]])[:, :, nodes].transpose(2, 0, 1)
    problem = Problem(
        pods=pods,
        groups=groups,
        links=arrays.links,
        pulls=np.ascontiguousarray(_pulls(model, groups)),
        allowed=np.ascontiguousarray(_allowed(model, rows, nodes)),
        need=np.ascontiguousarray(need[:, asked]),
        free=np.ascontiguousarray(arrays.free[asked][:, nodes].T),
        gauges=np.ascontiguousarray(gauges),
        domain=np.ascontiguousarray(domain[nodes], np.int32),
        present=count,
        ceiling=np.ones_like(ceiling) if settings["gathering"] else ceiling,
        byte_cost=settings["byte_cost"].copy(),
        node_pods=node_pods,
        pod_count=pod_count,
        away=np.zeros(rows.size, np.int32),
        chain=chain(),
        state=np.array([seed * 2654435761 + 1, 0, 0], np.int64),
    )
    return problem, rows, nodes
