"""Builds Kubernetes objects as plain dicts, with defaults for all that a test does not name.

What the builders return reads as `kubectl get -o json` of a healthy cluster, and `Sandbox.add`
makes the same cluster on a real API server.
"""

import hashlib
import ipaddress
import itertools
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.well_known import ROLLOUT_HASH, TEMPLATE_HASH

Labels = Mapping[str, str] | None
Quantity = str | float

CREATED = "2020-01-01T00:00:00Z"
REVISION = {"deployment.kubernetes.io/revision": "1"}


def node(
    name: str,
    cpu: Quantity = 4,
    memory: Quantity = "16Gi",
    pods: int = 110,
    zone: str | None = None,
    region: str | None = None,
    labels: Labels = None,
    taints: Iterable[Mapping[str, str]] = (),
    allocatable: Mapping[str, Quantity] | None = None,
) -> Json:
    """Builds a Ready Node. `allocatable` adds to or overrides the other resources."""
    known = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/zone": zone,
        "topology.kubernetes.io/region": region,
    }
    room = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "100Gi"}
    amounts = _quantities({**room, **(allocatable or {})})
    labels = {key: value for key, value in known.items() if value} | dict(labels or {})
    tainted = [dict(taint) for taint in taints]
    return _object(kinds.NODE, name, labels=labels) | {
        "spec": {"taints": tainted} if tainted else {},
        "status": {
            "capacity": amounts,
            "allocatable": dict(amounts),
            "conditions": [_condition("Ready")],
        },
    }


def namespace(name: str, labels: Labels = None, annotations: Labels = None) -> Json:
    """Builds an active Namespace."""
    labels = {"kubernetes.io/metadata.name": name, **(labels or {})}
    return _object(kinds.NAMESPACE, name, "", labels, annotations) | {"status": {"phase": "Active"}}


def pod(
    name: str,
    on: str | None = None,
    namespace: str = "default",
    cpu: Quantity | None = "100m",
    memory: Quantity | None = "128Mi",
    labels: Labels = None,
    annotations: Labels = None,
    spec: Json | None = None,
) -> Json:
    """Builds a Pod with no owner, Running on the node `on` or else Pending.

    Keys of `spec` replace those of the pod's spec.
    """
    return _pod(name, on, namespace, _template(cpu, memory, labels, annotations, spec))


def deployment(
    name: str,
    on: Sequence[str | None] = ("a", "a"),
    namespace: str = "default",
    cpu: Quantity | None = "100m",
    memory: Quantity | None = "128Mi",
    labels: Labels = None,
    annotations: Labels = None,
    spec: Json | None = None,
    strategy: Json | None = None,
) -> list[Json]:
    """Builds a Deployment, its ReplicaSet, and a pod for each entry of `on`."""
    template = _template(cpu, memory, {"app": name, **(labels or {})}, annotations, spec)
    rolling = {"maxSurge": "25%", "maxUnavailable": "25%"}
    owner = _workload(kinds.DEPLOYMENT, name, namespace, on, template)
    owner["metadata"]["annotations"] = dict(REVISION)
    owner["spec"]["strategy"] = deepcopy(strategy) or {
        "type": "RollingUpdate",
        "rollingUpdate": rolling,
    }
    owner["status"]["updatedReplicas"] = len(on)
    owner["status"]["conditions"] = [
        _condition("Available", all(on)),
        _condition("Progressing") | {"reason": "NewReplicaSetAvailable"},
    ]

    revision = _suffix(f"{namespace}/{name}", 10)
    template["metadata"]["labels"]["pod-template-hash"] = revision
    replicas = _workload(kinds.REPLICA_SET, f"{name}-{revision}", namespace, on, template)
    replicas["metadata"] |= {"annotations": dict(REVISION), "ownerReferences": _owned_by(owner)}
    replicas["spec"]["selector"]["matchLabels"]["pod-template-hash"] = revision

    prefix = f"{name}-{revision}-"
    pods = [
        _pod(each, where, namespace, template)
        for each, where in zip(_generated_names(prefix), on, strict=False)
    ]
    for each in pods:
        each["metadata"] |= {"generateName": prefix, "ownerReferences": _owned_by(replicas)}
    return [owner, replicas, *pods]


def rollout(name: str, on: Sequence[str | None] = ("a", "a"), **more: Any) -> list[Json]:
    """Builds an Argo Rollout at rest, its ReplicaSet and its pods, as `deployment` would."""
    owner, replicas, *pods = deployment(name, on, **more)
    revision = replicas["metadata"]["labels"][TEMPLATE_HASH]
    for labels in (
        replicas["spec"]["selector"]["matchLabels"],
        replicas["spec"]["template"]["metadata"]["labels"],
        *(each["metadata"]["labels"] for each in (replicas, *pods)),
    ):
        labels[ROLLOUT_HASH] = labels.pop(TEMPLATE_HASH)
    status = {"phase": "Healthy", "stableRS": revision, "currentPodHash": revision}
    owner = _object(kinds.ROLLOUT, name, owner["metadata"]["namespace"]) | {
        "spec": owner["spec"] | {"strategy": more.get("strategy") or {"canary": {}}},
        "status": status | {"observedGeneration": "1"},
    }
    replicas["metadata"] |= {"annotations": {}, "ownerReferences": _owned_by(owner)}
    return [owner, replicas, *pods]


def stateful_set(
    name: str,
    on: Sequence[str | None] = ("a", "a"),
    namespace: str = "default",
    cpu: Quantity | None = "100m",
    memory: Quantity | None = "128Mi",
    labels: Labels = None,
    annotations: Labels = None,
    spec: Json | None = None,
    strategy: Json | None = None,
) -> list[Json]:
    """Builds a StatefulSet, and a pod for each entry of `on` by ordinal."""
    template = _template(cpu, memory, {"app": name, **(labels or {})}, annotations, spec)
    revision = f"{name}-{_suffix(f'{namespace}/{name}', 10)}"
    owner = _workload(kinds.STATEFUL_SET, name, namespace, on, template)
    owner["spec"] |= {
        "serviceName": name,
        "podManagementPolicy": "OrderedReady",
        "updateStrategy": deepcopy(strategy) or {"type": "RollingUpdate"},
    }
    owner["status"] |= {
        "currentReplicas": len(on),
        "updatedReplicas": len(on),
        "currentRevision": revision,
        "updateRevision": revision,
    }
    pods = [_pod(f"{name}-{index}", where, namespace, template) for index, where in enumerate(on)]
    for index, each in enumerate(pods):
        each["metadata"] |= {"generateName": f"{name}-", "ownerReferences": _owned_by(owner)}
        each["metadata"]["labels"] |= {
            "controller-revision-hash": revision,
            "statefulset.kubernetes.io/pod-name": f"{name}-{index}",
            "apps.kubernetes.io/pod-index": str(index),
        }
        each["spec"] |= {"hostname": f"{name}-{index}", "subdomain": name}
    return [owner, *pods]


def service(name: str, namespace: str = "default", selector: Labels = None, **spec: Any) -> Json:
    """Builds a ClusterIP Service, which by default selects the pods labelled `app: <name>`."""
    return _object(kinds.SERVICE, name, namespace) | {
        "spec": {
            "type": "ClusterIP",
            "selector": {"app": name} if selector is None else dict(selector),
            "ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}],
            **spec,
        }
    }


def disruption_budget(
    name: str,
    namespace: str = "default",
    selector: Mapping[str, Any] | None = None,
    min_available: int | str | None = None,
    max_unavailable: int | str | None = None,
    healthy: int = 0,
    expected: int | None = None,
) -> Json:
    """Builds a PodDisruptionBudget.

    `selector` is labels or a whole label selector. The status counts only in a dump.
    """
    expected = healthy if expected is None else expected
    chosen = {"app": name} if selector is None else dict(selector)
    whole = chosen.keys() <= {"matchLabels", "matchExpressions"}
    spec: Json = {"selector": chosen if whole else {"matchLabels": chosen}}
    desired = 0
    if min_available is not None:
        spec["minAvailable"] = min_available
        desired = _count(min_available, expected)
    if max_unavailable is not None:
        spec["maxUnavailable"] = max_unavailable
        desired = max(0, expected - _count(max_unavailable, expected))
    return _object(kinds.DISRUPTION_BUDGET, name, namespace) | {
        "spec": spec,
        "status": {
            "observedGeneration": 1,
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "expectedPods": expected,
            "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
        },
    }


def flatten(*objects: Json | Iterable[Any]) -> list[Json]:
    """Returns objects and lists of them, nested to any depth, as one list."""
    return [
        one for each in objects for one in ([each] if isinstance(each, dict) else flatten(*each))
    ]


def running_status(spec: Json, address: str, since: str, ready: bool = True) -> Json:
    """Builds the status that a kubelet reports once a pod's containers have started."""
    return {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": since,
        "conditions": [
            _condition("PodScheduled", True, since),
            _condition("Initialized", True, since),
            _condition("ContainersReady", ready, since),
            _condition("Ready", ready, since),
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container.get("image", ""),
                "imageID": "",
                "ready": ready,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": since}},
            }
            for container in spec["containers"]
        ],
    }


def has_condition(status: Json, name: str) -> bool:
    """Returns whether a status has the condition `name` set to True."""
    conditions = status.get("conditions") or ()
    return any(each["type"] == name and each["status"] == "True" for each in conditions)


def _object(
    kind: Kind, name: str, namespace: str = "", labels: Labels = None, annotations: Labels = None
) -> Json:
    metadata = {
        "name": name,
        "namespace": namespace,
        "uid": str(uuid.uuid5(uuid.NAMESPACE_URL, kind.path(namespace, name))),
        "creationTimestamp": CREATED,
        "generation": 1,
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
    }
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {key: value for key, value in metadata.items() if value},
    }


def _template(
    cpu: Quantity | None,
    memory: Quantity | None,
    labels: Labels,
    annotations: Labels,
    spec: Json | None,
) -> Json:
    requests = _quantities({"cpu": cpu, "memory": memory})
    container = {"name": "main", "image": "app", "resources": {"requests": requests}}
    return {
        "metadata": {"labels": dict(labels or {}), "annotations": dict(annotations or {})},
        "spec": {"containers": [container], **(spec or {})},
    }


def _pod(name: str, on: str | None, namespace: str, template: Json) -> Json:
    built = _object(kinds.POD, name, namespace, **template["metadata"])
    spec = deepcopy(template["spec"])
    if on is None:
        return built | {"spec": spec, "status": {"phase": "Pending"}}
    address = ipaddress.ip_address("10.0.0.0") + uuid.UUID(built["metadata"]["uid"]).int % 2**24
    status = running_status(spec, str(address), CREATED)
    return built | {"spec": spec | {"nodeName": on}, "status": status}


def _workload(
    kind: Kind, name: str, namespace: str, on: Sequence[str | None], template: Json
) -> Json:
    labels = template["metadata"]["labels"]
    selector = {"app": labels["app"]}
    ready = sum(where is not None for where in on)
    return _object(kind, name, namespace, labels if kind is kinds.REPLICA_SET else selector) | {
        "spec": {
            "replicas": len(on),
            "selector": {"matchLabels": selector},
            "template": deepcopy(template),
        },
        "status": {
            "observedGeneration": 1,
            "replicas": len(on),
            "readyReplicas": ready,
            "availableReplicas": ready,
        },
    }


def _owned_by(owner: Json) -> list[Json]:
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [kind | identity | {"controller": True, "blockOwnerDeletion": True}]


def _condition(name: str, holds: bool = True, since: str = CREATED) -> Json:
    return {"type": name, "status": str(holds), "lastTransitionTime": since}


def _quantities(amounts: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def _count(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else math.ceil(int(amount.rstrip("%")) * total / 100)


def _generated_names(prefix: str) -> Iterator[str]:
    taken = set()
    for index in itertools.count():
        if (name := prefix[:58] + _suffix(f"{prefix}{index}", 5)) not in taken:
            taken.add(name)
            yield name


def _suffix(seed: str, length: int) -> str:
    """Letters from the alphabet that Kubernetes uses in generated names."""
    digest = hashlib.sha256(seed.encode()).digest()
    return "".join("bcdfghjklmnpqrstvwxz2456789"[byte % 27] for byte in digest[:length])
