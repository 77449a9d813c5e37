"""More builders for planning cases, and small edits to what they built."""

from copy import deepcopy

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.sandbox.objects import deployment, flatten, node, pod
from tests.kit import storage
from tests.kit.checker import key
from tests.kit.phrases import apart_from, manifest, spread, term
from tests.kit.planning import NOW

PIN = {"rescheduler.io/evict": "false"}
OPT_IN = {"rescheduler.io/evict": "true"}
RECREATE = {"type": "Recreate"}
TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
SOFT_TAINT = {"key": "reserved", "value": "yes", "effect": "PreferNoSchedule"}
HOST_PATH = {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
READS_SECRETS = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}


def tenant(name, **spec):
    spec = {"namespaces": [name], **spec}
    return manifest(kinds.TENANT, name, spec=spec)


def quota(namespace="default", hard=None, used=None, **spec):
    spec["hard"] = hard or {"requests.cpu": "1000"}
    return manifest(kinds.QUOTA, "limit", namespace, spec=spec, status={"used": used})


def role(name, *rules, namespace="", labels=None, **parts):
    kind = kinds.ROLE if namespace else kinds.CLUSTER_ROLE
    return manifest(kind, name, namespace, labels, rules=list(rules), **parts)


def account(namespace, name="default"):
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def binding(granted, *subjects, namespace=""):
    kind = kinds.ROLE_BINDING if namespace else kinds.CLUSTER_ROLE_BINDING
    reference = {"kind": granted["kind"], "name": granted["metadata"]["name"]}
    return manifest(kind, reference["name"], namespace, roleRef=reference, subjects=[*subjects])


def powerful(*subjects):
    reader = role("reader", READS_SECRETS)
    return [reader, binding(reader, *subjects)]


def network_policy(namespace="default", name="fence", selector=None, **rules):
    """`ingress=[]` admits nobody, and a direction that is not given is not governed."""
    spec = {"podSelector": {"matchLabels": selector or {}}, **rules}
    spec["policyTypes"] = [direction.title() for direction in rules]
    return manifest(kinds.NETWORK_POLICY, name, namespace, spec=spec)


def in_namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def claim(name, mode="ReadWriteOnce", zone=None, **source):
    """A claim, and the volume that it is bound to."""
    reach = {"nodeAffinity": storage.reachable_from(ZONE, [zone])} if zone else {}
    volume = storage.volume(name, mode, None if source else "disk", **source, **reach)
    return [storage.claim(name, mode=mode), volume]


def mounting(name):
    return {"volumes": [storage.mount(name)]}


def repelling(app, topology=HOSTNAME, soft=False):
    return {"affinity": apart_from(term(app, topology), weight=100 if soft else None)}


def spreading(app, hard=True):
    return spread(app, ZONE, whenUnsatisfiable="DoNotSchedule" if hard else "ScheduleAnyway")


def sized(requests, limits=None):
    resources = {"requests": requests, "limits": limits or {}}
    return {"containers": [{"name": "main", "resources": resources}]}


def ballast(on, cpu=2, **more):
    """Load that cannot move and is no tenant's."""
    return pod(f"ballast-{on}", on, "kube-system", cpu=cpu, **more)


def daemons(on, namespace="kube-system", **more):
    """The pods of the DaemonSet `agent`, on each one-letter node."""
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": True}
    pods = [pod(f"agent-{name}", name, namespace, cpu="10m", **more) for name in on]
    return patched(pods, "Pod", {"metadata": {"ownerReferences": [owner]}})


def lopsided():
    """Node a is half full and node b is empty, so a pod of some size on a is worth moving."""
    return [node("a"), node("b"), ballast("a")]


def web(on="a", name="web", cpu="500m", **more):
    """A Deployment with a pod on each one-letter node."""
    return deployment(name, list(on), cpu=cpu, **more)


def singles(on, cpu="500m", **more):
    """An only replica on each one-letter node."""
    return [deployment(f"app{i}", [name], cpu=cpu, **more) for i, name in enumerate(on)]


def waiting(name="large", priority=0, **more):
    """A Deployment whose only pod is unschedulable."""
    built = deployment(name, [None], **more)
    built[-1]["status"]["conditions"] = [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    ]
    built[-1]["spec"]["priority"] = priority
    return built


def pods_of(*objects):
    return [each for each in flatten(*objects) if each["kind"] == "Pod"]


def patched(objects, kind, patch, only=None):
    """A copy with a merge patch on each object of a kind, or on the one with that index."""

    def merge(into, changes):
        for name, value in changes.items():
            if isinstance(value, dict) and isinstance(into.get(name), dict):
                merge(into[name], value)
            else:
                into[name] = deepcopy(value)

    copy = deepcopy(flatten(objects))
    chosen = [each for each in copy if each["kind"] == kind]
    for each in chosen if only is None else [chosen[only]]:
        merge(each, patch)
    return copy


def unready(objects, only=None):
    conditions = [{"type": "Ready", "status": "False"}]
    return patched(objects, "Pod", {"status": {"conditions": conditions}}, only)


def crashing(objects, on):
    """A copy in which the pods on the one-letter nodes `on` crash-loop."""
    waiting = {"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    status = {"conditions": [], "containerStatuses": [waiting]}
    return [
        patched(each, "Pod", {"status": status})[0]
        if each["spec"].get("nodeName") in list(on)
        else each
        for each in flatten(objects)
    ]


def controller(kind, name, labels, namespace="default", status=None, **spec):
    """A controller with no template and no pods, which selects these labels."""
    selector = labels if kind is kinds.REPLICATION_CONTROLLER else {"matchLabels": labels}
    return manifest(kind, name, namespace, spec={"selector": selector, **spec}, status=status or {})


def hpa(current, replicas, target=100, most=10, kind="Deployment", name="web", **spec):
    """An autoscaler on memory, which reads `current` percent of the requests, or None."""

    def memory(**parts):
        return {"type": "Resource", "resource": {"name": "memory", **parts}}

    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": kind, "name": name},
        "maxReplicas": most,
        "metrics": [memory(target={"type": "Utilization", "averageUtilization": target})],
    } | spec
    readings = [] if current is None else [memory(current={"averageUtilization": current})]
    status = {"currentReplicas": replicas, "desiredReplicas": replicas, "currentMetrics": readings}
    return manifest(kinds.HPA, name, "default", spec=spec, status=status)


def vpa(cpu, mode="Auto", **policy):
    """An autoscaler that recommends so much CPU for `web`."""
    spec = {
        "targetRef": {"kind": "Deployment", "name": "web"},
        "updatePolicy": {"updateMode": mode},
    }
    spec["resourcePolicy"] = {"containerPolicies": [{"containerName": "*", **policy}]}
    listed = [{"containerName": "main", "target": {"cpu": cpu}}]
    status = {"recommendation": {"containerRecommendations": listed}}
    return manifest(kinds.VPA, "web", "default", spec=spec, status=status)


def ingress(backend, default=False):
    to = {"service": {"name": backend, "port": {"number": 80}}}
    spec = (
        {"defaultBackend": to} if default else {"rules": [{"http": {"paths": [{"backend": to}]}}]}
    )
    return manifest(kinds.INGRESS, "front", "default", spec=spec)


def route(kind, backend, home="default", parent="Gateway", **reference):
    """A Gateway API route in the namespace `home`."""
    rules = [{"backendRefs": [{"name": backend, "port": 80, **reference}]}]
    spec = {"parentRefs": [{"kind": parent, "name": "front"}], "rules": rules}
    return manifest(kind, "front", home, spec=spec)


def target_group_binding(backend):
    spec = {"serviceRef": {"name": backend, "port": 80}, "targetType": "ip"}
    return manifest(kinds.TARGET_GROUP_BINDING, "front", "default", spec=spec)


def applied(objects, moves):
    """The objects once the planned moves have been made."""
    targets = {move.pod: move.target for move in moves}
    return [
        each | {"spec": each["spec"] | {"nodeName": targets[key(each)]}}
        if each["kind"] == "Pod" and key(each) in targets
        else each
        for each in flatten(objects)
    ]


def move(workload, to="b", phase="Pending", ago=0, index=0, status=None, **spec):
    """A Move of one of a workload's pods. One that is over ended `ago` seconds before now."""
    subject = pods_of(workload)[index]
    metadata, owner = subject["metadata"], subject["metadata"]["ownerReferences"][0]
    spec = {
        "pod": metadata["name"],
        "podUID": metadata["uid"],
        "owner": {part: owner[part] for part in ("kind", "name", "uid")},
        "workload": f"{workload[0]['kind']}/{workload[0]['metadata']['name']}",
        "from": subject["spec"]["nodeName"],
        "to": to,
        "method": "surge",
        "tenant": f"namespace:{metadata['namespace']}",
        "approved": phase != "Proposed",
        **spec,
    }
    state = {"phase": phase, "startedAt": timestamp(NOW - ago - 10)}
    if phase in ("Succeeded", "Missed", "Failed", "Interrupted"):
        state |= {"finishedAt": timestamp(NOW - ago), "disrupted": True}
    name, state = f"{metadata['name']}-{ago}", state | (status or {})
    return manifest(kinds.MOVE, name, metadata["namespace"], spec=spec, status=state)


def cordoned(name):
    return node(name) | {"spec": {"unschedulable": True}}
