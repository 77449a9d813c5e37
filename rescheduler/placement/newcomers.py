"""The best nodes for pods that have none yet."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from rescheduler.cluster.snapshot import Snapshot
from rescheduler.config.policy import Policy
from rescheduler.placement.board import Board
from rescheduler.placement.census import expected_pod
from rescheduler.placement.history import History
from rescheduler.placement.kernels.arrays import NOWHERE
from rescheduler.placement.kernels.moves import SCORE
from rescheduler.placement.model import Model
from rescheduler.placement.tenancy import claimants

# Nodes with their weights from 1 to 100, the best first.
Choice = tuple[tuple[str, int], ...]

_NODES_NAMED = 3
# Replicas foreseen for each workload. A longer burst goes round them again.
_FORESEEN = range(8, 32)


def opted_in(snapshot: Snapshot, policy: Policy, name: str) -> bool:
    namespace = snapshot.namespaces.get(name)
    if namespace is None or policy.mode == "observe":
        return False
    claims = claimants(list(snapshot.tenants.values()), name, namespace.labels)
    if len(claims) > 1 or any(tenant.spec.mode == "observe" for tenant in claims):
        return False
    return namespace.steer_new_pods or any(tenant.spec.steer_new_pods for tenant in claims)


def _choose(board: Board, p: int) -> Choice:
    """Seats the pod too, so that the next one sees it there."""
    model, arrays = board.model, board.arrays
    if arrays.shapes["site"][model.shape_index(p)] == NOWHERE:
        return ()
    near, gains = board.near_best(p)
    if not near.size:
        return ()
    fitting = np.flatnonzero(arrays.veto == 0)
    ranked = [*near[:_NODES_NAMED], *fitting[np.argsort(-gains[fitting])[:_NODES_NAMED]]]
    best, *others = list(dict.fromkeys(map(int, ranked)))[:_NODES_NAMED]
    top = max(float(arrays.scores[SCORE, best]), 1e-6)
    choice = [
        (n, min(max(round(100 * float(arrays.scores[SCORE, n]) / top), 1), 99)) for n in others
    ]
    board.move(p, best, 0.0)
    return tuple((model.nodes[n], weight) for n, weight in [(best, 100), *choice])


def place_new(
    snapshot: Snapshot, policy: Policy, now: float, pods: Collection[str]
) -> dict[str, Choice]:
    """For unbound pods, by key. Each sees those before it, so a burst does not pile up."""
    board = Board(Model(snapshot, policy, History(), now, pods))
    rows = board.model.census.row_of
    return {key: _choose(board, rows[key]) if key in rows else () for key in sorted(pods)}


def foresee(snapshot: Snapshot, policy: Policy, now: float) -> dict[str, list[Choice]]:
    """Choices for the next pods of each opted-in workload, by "namespace/name".

    The webhook answers from these. They suit a rollout, in which the present pods will go.
    """
    namespaces = {name for name in snapshot.namespaces if opted_in(snapshot, policy, name)}
    expected = {}
    for owner in (*snapshot.deployments.values(), *snapshot.stateful_sets.values()):
        if owner.namespace in namespaces and (pod := expected_pod(owner, "")):
            count = min(max(owner.replicas, 1), _FORESEEN.stop)
            expected[f"{owner.namespace}/{owner.name}"] = [
                replace(pod, name=f"{owner.name}+{i:02}", uid=f"{owner.uid}+{i}")
                for i in range(count)
            ]
    if not expected:
        return {}
    new = {pod.key: pod for pods in expected.values() for pod in pods}
    board = Board(
        Model(replace(snapshot, pods={**snapshot.pods, **new}), policy, History(), now, new)
    )
    rows, choices = board.model.census.row_of, {}
    for key, pods in sorted(expected.items()):
        choices[key] = [choice for pod in pods if (choice := _choose(board, rows[pod.key]))]
        board.undo()
    return choices
