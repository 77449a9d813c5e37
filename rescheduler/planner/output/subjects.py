"""Finds what the argument of `explain` names: a pod, a workload or a node."""

import difflib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.errors import UserError
from rescheduler.planner.state.workloads import workload_key

_GUESSES = 3
_NODE_WORDS = ("node", "nodes", "no")
# kubectl's short names.
_SHORT = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "ro": "rollout",
}


class Subject(NamedTuple):
    """What is to be explained, with its present pods, and its Moves from the oldest on."""

    type: Literal["pod", "workload", "node"]
    # As in "shop/web-0", "shop/Deployment/web" or a node's name.
    key: str
    pods: list[Pod]
    moves: list[Move]


def find_subject(snapshot: Snapshot, text: str) -> Subject:
    """Resolves NAMESPACE/POD, NAMESPACE/KIND/NAME or node/NAME, or raises `UserError`.

    A namespace may be called `node`, and then its pod wins over a node of the same name.
    """
    first, _, name = text.partition("/")
    if "/" in name:
        kind, _, name = name.partition("/")
        if not _is_kind(kind, "Pod"):
            return _workload(snapshot, first, kind, name)
    elif first.lower() in _NODE_WORDS and not _pod(snapshot, first, name):
        is_namespace = any(pod.namespace == first for pod in snapshot.pods.values())
        if name in snapshot.nodes or not is_namespace:
            return _node(snapshot, name)
    if found := _pod(snapshot, first, name):
        return found
    raise UserError(_unknown_pod(snapshot, first, name))


def _is_kind(typed: str, kind: str) -> bool:
    """Returns whether kubectl would take `typed`, such as `deployments.apps`, for this kind."""
    word = typed.partition(".")[0].lower()
    return _SHORT.get(word, word) in (kind.lower(), f"{kind.lower()}s")


def _pod(snapshot: Snapshot, namespace: str, name: str) -> Subject | None:
    """Finds a pod, with the Moves that name it or any of its predecessors or successors."""
    nearby = [move for move in snapshot.moves.values() if move.namespace == namespace]
    found = {m.key: m for m in nearby if name in (m.spec.pod, m.status.replacement)}
    while True:
        moved = {move.spec.pod_uid for move in found.values()}
        made = {move.status.replacement_uid for move in found.values()}
        linked = (m for m in nearby if m.status.replacement_uid in moved or m.spec.pod_uid in made)
        if not (more := {move.key: move for move in linked if move.key not in found}):
            break
        found |= more
    pod = snapshot.pods.get(key := f"{namespace}/{name}")
    if not pod and not found:
        return None
    return _subject("pod", key, [pod] if pod else [], found.values())


def _workload(snapshot: Snapshot, namespace: str, kind: str, name: str) -> Subject:
    """Finds the pods of an owner, be it their topmost or their direct one."""
    known = _owners(snapshot)
    for key in sorted(known):
        space, its_kind, its_name = key.split("/", 2)
        if (space, its_name) == (namespace, name) and _is_kind(kind, its_kind):
            moves = [move for move in snapshot.moves.values() if key in _owners_of(move)]
            # A surge takes the old pod from its ReplicaSet, and only the Move still links them.
            moving = {move.spec.pod_uid for move in moves}
            detached = (p for p in snapshot.pods.values() if p.detached and p.uid in moving)
            pods = {pod.key: pod for pod in (*known[key], *detached)}
            return _subject("workload", key, pods.values(), moves)
    asked = f"{namespace}/{kind}/{name}"
    nearby = [key for key in known if key.startswith(f"{namespace}/")]
    guesses = sorted(key for key in known if key.endswith(f"/{name}"))
    remedy = _did_you_mean(guesses or difflib.get_close_matches(asked, nearby, cutoff=0.8))
    remedy = remedy or f"`kubectl get {kind} -n {namespace}` lists them."
    raise UserError(f"There is no workload {asked}, and no Move names it. {remedy}")


def _owners(snapshot: Snapshot) -> dict[str, list[Pod]]:
    """Returns the pods of each owner that a pod, a controller or a Move tells of."""
    owners: dict[str, list[Pod]] = {}
    for kind, table in (
        ("Deployment", snapshot.deployments),
        ("StatefulSet", snapshot.stateful_sets),
        ("ReplicaSet", snapshot.replica_sets),
    ):
        owners |= {key.replace("/", f"/{kind}/", 1): [] for key in table}
    owners |= {key: [] for move in snapshot.moves.values() for key in _owners_of(move)}
    for pod in snapshot.pods.values():
        if pod.owner and not pod.static:
            direct = f"{pod.namespace}/{pod.owner.kind}/{pod.owner.name}"
            for key in {direct, workload_key(snapshot, pod)}:
                owners.setdefault(key, []).append(pod)
    return {key: pods for key, pods in owners.items() if key.count("/") == 2}


def _owners_of(move: Move) -> tuple[str, str]:
    return move.workload, f"{move.namespace}/{move.spec.owner.kind}/{move.spec.owner.name}"


def _node(snapshot: Snapshot, name: str) -> Subject:
    moves = [
        move
        for move in snapshot.moves.values()
        if name in (move.spec.origin, move.spec.target, move.status.landed_on)
    ]
    if name not in snapshot.nodes and not moves:
        names = sorted(snapshot.nodes)
        remedy = _did_you_mean(_alike(name, names), "node/") or "`kubectl get nodes` lists them."
        raise UserError(f"There is no node {name}, and no Move names it. {remedy}")
    return _subject("node", name, (p for p in snapshot.pods.values() if p.node == name), moves)


def _subject(
    type: Literal["pod", "workload", "node"], key: str, pods: Iterable[Pod], moves: Iterable[Move]
) -> Subject:
    oldest_first = sorted(moves, key=lambda m: (m.created, m.open, m.finished, m.key))
    return Subject(type, key, sorted(pods, key=lambda pod: pod.key), oldest_first)


def _unknown_pod(snapshot: Snapshot, namespace: str, name: str) -> str:
    """Words the error for a pod that does not exist, with guesses at what was meant."""
    pods, owners = snapshot.pods.values(), sorted(_owners(snapshot))
    neighbours = sorted(pod.name for pod in pods if pod.namespace == namespace)
    namesakes = [key for key in owners if key.endswith(f"/{name}")]
    guesses = (
        sorted(pod.key for pod in pods if pod.name == name)
        or [f"{namespace}/{each}" for each in _alike(name, neighbours)][: _GUESSES - 1]
    )
    # As in `shop/web`, and in kubectl's `deployment/web`.
    guesses += [key for key in namesakes if key.startswith(f"{namespace}/")] or [
        key for key in namesakes if _is_kind(namespace, key.split("/")[1])
    ]
    remedy = _did_you_mean(guesses) or (
        f"`kubectl get pods -n {namespace}` lists its pods; Moves last for moves.retention."
    )
    return f"There is no pod {namespace}/{name}, and no Move names it. {remedy}"


def _alike(name: str, names: list[str]) -> list[str]:
    begun = [each for each in names if each.startswith(name)]
    return begun or difflib.get_close_matches(name, names)


def _did_you_mean(guesses: list[str], prefix: str = "") -> str:
    return f"Did you mean {prefix}{f' or {prefix}'.join(guesses[:_GUESSES])}?" if guesses else ""
