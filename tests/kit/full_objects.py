"""Fills out the builders' bare objects with what real ones carry and planning must read past."""

from rescheduler.cluster.kinds import DAEMON_SET
from rescheduler.cluster.records.selectors import REQUIRED, name_is
from rescheduler.sandbox import objects as o
from tests.kit.phrases import manifest

_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    | {"tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]
_TOKEN = {
    "defaultMode": 420,
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ],
}


def pod_spec(rng, name, cpu, memory):
    """One container with probes, settings and mounts. A third of workloads have a sidecar too."""
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    limits = {"cpu": f"{cpu * rng.choice([1, 2, 4])}m", "memory": f"{memory * rng.randint(1, 2)}Mi"}
    main = _container(name, f"{cpu}m", f"{memory}Mi", limits) | {
        "args": ["--listen=:8080", "--config=/etc/app/config.yaml"],
        "env": [{"name": f"SETTING_{i}", "value": f"{name}-value-{i}"} for i in range(6)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }
    sidecars = [_container("proxy", "50m", "64Mi", {"memory": "128Mi"})] * (rng.random() < 0.33)
    volumes = [{"name": "config", "configMap": {"name": name, "defaultMode": 420}}]
    if rng.random() < 0.1:
        volumes.append({"name": "scratch", "emptyDir": {}})
        main["volumeMounts"].append({"name": "scratch", "mountPath": "/tmp"})
    elif rng.random() < 0.02:
        volumes.append({"name": "logs", "hostPath": {"path": "/var/log"}})
    priority = rng.choice([0, 0, 0, 1000, 100_000])
    return {
        "containers": [main, *sidecars],
        "volumes": volumes,
        "tolerations": list(_TOLERATIONS),
        "serviceAccountName": "operator" if rng.random() < 0.05 else "default",
        "securityContext": {"runAsNonRoot": True},
    } | ({"priority": priority, "priorityClassName": f"class-{priority}"} if priority else {})


def _container(name, cpu, memory, limits):
    resources = {"requests": {"cpu": cpu, "memory": memory}, "limits": limits}
    return {"name": name, "image": f"images.example/shop/{name}:1.4.2", "resources": resources}


def daemons(name, nodes):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": name}
    common = {
        "containers": [_container(name, "100m", "128Mi", {"memory": "128Mi"})],
        "tolerations": [{"operator": "Exists"}],
        "serviceAccountName": "default",
        "volumes": [{"name": "root", "hostPath": {"path": "/"}}],
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": common}
    plan = {"selector": {"matchLabels": {"app": name}}, "updateStrategy": {"type": "OnDelete"}}
    made = manifest(DAEMON_SET, name, "kube-system", spec=plan | {"template": template})
    made["metadata"]["uid"] = name
    yield made
    for n, where in enumerate(nodes):
        required = {"nodeSelectorTerms": [{"matchFields": [name_is(where)]}]}
        spec = common | {"affinity": {"nodeAffinity": {REQUIRED: required}}}
        pod = o.pod(f"{name}-{n:05}", where, "kube-system", labels={"app": name}, spec=spec)
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        yield stored(pod)


def node(made):
    status = made["status"]
    status["conditions"] += [
        {"type": f"{kind}Pressure", "status": "False", "lastTransitionTime": o.CREATED}
        for kind in ("Memory", "Disk", "PID")
    ]
    status["images"] = [
        {"names": [f"images.example/shop/service-{i}@sha256:{i:064x}"], "sizeBytes": 10**8}
        for i in range(25)
    ]
    return stored(made)


def stored(made):
    """Adds what admission, the kubelet and the API server's field tracking would."""
    if made["kind"] == "Pod":
        _admit(made)
    made["metadata"]["managedFields"] = [
        {"manager": manager, "operation": "Update", "apiVersion": made["apiVersion"]}
        | {"time": o.CREATED, "fieldsType": "FieldsV1", "fieldsV1": _fields({part: made[part]})}
        for manager, part in (("kube-controller-manager", "spec"), ("kubelet", "status"))
    ]
    return made


def _admit(pod):
    spec, uid = pod["spec"], pod["metadata"]["uid"]
    token = {"name": f"kube-api-access-{uid[:5]}"}
    spec["volumes"].append(token | {"projected": _TOKEN})
    mount = token | {"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
    for container, status in zip(
        spec["containers"], pod["status"]["containerStatuses"], strict=True
    ):
        container["volumeMounts"] = [*container.get("volumeMounts", ()), mount]
        status["containerID"] = "containerd://" + 2 * uid.replace("-", "")
        status["imageID"] = f"{container['image']}@sha256:{len(container['image']):064x}"
        status["resources"] = container["resources"]
        status["allocatedResources"] = container["resources"]["requests"]


def _fields(value):
    if isinstance(value, dict):
        return {f"f:{key}": _fields(each) for key, each in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict) and "name" in value[0]:
        return {f'k:{{"name":"{each["name"]}"}}': {".": {}} | _fields(each) for each in value}
    return {}
