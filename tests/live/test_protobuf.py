"""A list read as protobuf gives the structs that it gives as JSON."""

import random

import msgspec
import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.snapshot import SOURCES
from rescheduler.cluster.wire import Wire
from rescheduler.kube import protobuf
from rescheduler.kube.protobuf.messages import MESSAGES
from rescheduler.kube.protobuf.schema import list_schema
from rescheduler.sandbox import objects as o
from rescheduler.sandbox import until

ODD = 'a "quote", a \\, a\nline, a \x01, é, 雪 and 🙂'
WHEN = ("2024-02-29T23:59:59Z", "1999-12-31T00:00:00Z", "2100-03-01T12:00:01Z")
TEST = {"key": "k", "operator": "In", "values": ["a", ""]}
NODES = {
    "matchExpressions": [TEST],
    "matchFields": [TEST | {"key": "metadata.name", "values": ["n"]}],
}
SELECTOR = {"matchLabels": {"app": "x", "empty": ""}, "matchExpressions": [TEST]}
TERM = {"topologyKey": "zone", "labelSelector": SELECTOR, "namespaceSelector": {}}
TERM |= {"namespaces": ["a", "b"], "matchLabelKeys": ["one"], "mismatchLabelKeys": ["two"]}
PODS = {REQUIRED: [TERM], PREFERRED: [{"weight": 7, "podAffinityTerm": TERM}]}
SIZE = {"requests": {"cpu": "100m", "memory": "1Gi"}, "limits": {"memory": "1536Mi"}}
CONTAINER = {"name": "main", "image": "x", "resources": SIZE}
PROBE = {"tcpSocket": {"port": 80}, "initialDelaySeconds": 1, "failureThreshold": 9}
PROBES = {"startupProbe": PROBE, "readinessProbe": PROBE}
MOUNT = {"name": "emptydir", "mountPath": "/tmp", "readOnly": True}
PORT = {"containerPort": 80, "hostPort": 80, "protocol": "UDP", "hostIP": "10.0.0.1"}
VOLUMES = {
    "hostPath": {"path": "/", "type": "Directory"},
    "emptyDir": {},
    "gcePersistentDisk": {"pdName": "x"},
    "awsElasticBlockStore": {"volumeID": "x"},
    "gitRepo": {"repository": "x"},
    "secret": {"secretName": "x"},
    "nfs": {"server": "x", "path": "/"},
    "iscsi": {"targetPortal": "x", "iqn": "iqn.2001-04.com.example:x", "lun": 1},
    "glusterfs": {"endpoints": "x", "path": "x"},
    "persistentVolumeClaim": {"claimName": "data"},
    "rbd": {"monitors": ["x"], "image": "x"},
    "flexVolume": {"driver": "flex"},
    "cinder": {"volumeID": "x"},
    "cephfs": {"monitors": ["x"]},
    "flocker": {"datasetName": "x"},
    "downwardAPI": {},
    "fc": {"wwids": ["x"]},
    "azureFile": {"secretName": "x", "shareName": "x"},
    "configMap": {"name": "x"},
    "vsphereVolume": {"volumePath": "x"},
    "quobyte": {"registry": "x:1", "volume": "x"},
    "azureDisk": {"diskName": "x", "diskURI": "https://x.example/x.vhd"},
    "photonPersistentDisk": {"pdID": "x"},
    "portworxVolume": {"volumeID": "x"},
    "scaleIO": {"gateway": "x", "system": "x", "secretRef": {"name": "x"}, "volumeName": "x"},
    "projected": {"sources": []},
    "storageos": {"volumeName": "x"},
    "csi": {"driver": "disk.example"},
    "ephemeral": {
        "volumeClaimTemplate": {
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}}
        }
    },
}
SPREAD = {"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
SPREAD |= {"labelSelector": SELECTOR, "minDomains": 3, "matchLabelKeys": ["one"]}
SPREAD |= {"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}
SPEC = {
    "containers": [CONTAINER | PROBES | {"volumeMounts": [MOUNT], "ports": [PORT]}],
    "initContainers": [CONTAINER | {"name": "side", "restartPolicy": "Always"}],
    "volumes": [{"name": kind.lower(), kind: source} for kind, source in VOLUMES.items()],
    "nodeSelector": {"disk": "ssd"},
    "affinity": {
        "nodeAffinity": {
            REQUIRED: {"nodeSelectorTerms": [NODES]},
            PREFERRED: [{"weight": 100, "preference": NODES}],
        },
        "podAffinity": PODS,
        "podAntiAffinity": PODS,
    },
    "tolerations": [
        {"key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute"} | more
        for more in ({}, {"tolerationSeconds": 0}, {"tolerationSeconds": -(2**63)})
    ],
    "topologySpreadConstraints": [SPREAD],
    "schedulerName": "other",
    "hostNetwork": True,
    "readinessGates": [{"conditionType": "example.com/ready"}],
    "schedulingGates": [{"name": "gate"}],
    "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
    "resources": {"requests": {"cpu": "2"}},
}
# Admission would refuse these in a pod.
TEMPLATE_ONLY = {"priority": -5, "priorityClassName": "low", "overhead": {"cpu": "1m"}}
TEMPLATE_ONLY |= {"runtimeClassName": "boxed"}
CONDITIONS = [{"type": "A", "status": "True", "reason": "R", "lastTransitionTime": t} for t in WHEN]
CONDITIONS = [each | {"type": f"T{i}"} for i, each in enumerate(CONDITIONS)]
STATE = {"waiting": {"reason": "CrashLoopBackOff"}}
STATUS = {"state": STATE, "restartCount": 300, "resources": SIZE}
STATUS |= {"allocatedResources": SIZE["requests"], "image": "x", "imageID": "", "ready": False}
# The sandbox's API server drops these, or has no such field.
BEYOND_THE_SANDBOX = {"workloadRef", "schedulingGroup", "restartPolicyRules", "action"}
BEYOND_THE_SANDBOX |= {"image", "unknown", "updateRevision", "extendedResourceClaimStatus"}


async def fill(box):
    api, marks = box.api, {"annotations": {"odd": ODD, "empty": ""}, "finalizers": ["a.example/b"]}
    node = o.node("n", taints=[{"key": "a", "value": "b", "effect": "NoSchedule"}])
    node["spec"]["unschedulable"] = True
    node["spec"]["taints"][0]["timeAdded"] = WHEN[0]
    node["status"]["nodeInfo"] = {"kubeletVersion": "v1.34.3"}
    await box.add(
        node, o.deployment("plain", ["n"], spec={"tolerations": [{"operator": "Exists"}]})
    )
    await api.create(kinds.POD.path("default"), {"metadata": {"name": "p"} | marks, "spec": SPEC})
    status = {"conditions": CONDITIONS, "startTime": WHEN[0], "resize": "Infeasible"}
    status |= {"containerStatuses": [STATUS | {"name": "main"}], "nominatedNodeName": "n"}
    status |= {"initContainerStatuses": [STATUS | {"name": "side"}]}
    await api.patch(kinds.POD.path("default", "p", "status"), {"status": status})
    await api.delete(kinds.POD.path("default", "p"))
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}
    for name, spec in (
        ("a", SPEC | TEMPLATE_ONLY),
        ("b", {"containers": [CONTAINER], "hostUsers": False}),
    ):
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        common = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
        for kind, more in (
            (kinds.DEPLOYMENT, {"paused": True, "strategy": strategy}),
            (kinds.REPLICA_SET, {}),
        ):
            made = {"metadata": {"name": name}, "spec": common | more | {"minReadySeconds": 9}}
            await api.create(kind.path("default"), made)
    await api.patch(
        kinds.REPLICA_SET.path("default", "a", "status"), {"status": {"conditions": CONDITIONS}}
    )


def names_in(value):
    if isinstance(value, dict):
        return {*value, *names_in(list(value.values()))}
    return {name for each in value for name in names_in(each)} if isinstance(value, list) else set()


async def both_ways(box, kind):
    """Two answers for one resource version."""

    async def same_version():
        plain = await box.api.get(kind.path())
        page = await box.api.get_raw(kind.path(), protobuf.ENCODINGS[kind].media_type)
        assert page.startswith(b"k8s\0")
        ours = msgspec.json.decode(protobuf.as_json(kind, page))
        return ours["metadata"] == plain["metadata"] and (plain["items"], ours["items"], page)

    return await until(same_version)


async def test_every_field_that_we_read_comes_out_as_in_json(box):
    await fill(box)
    seen = set()
    for source in (each for each in SOURCES if each.kind in protobuf.ENCODINGS):
        plain, ours, page = await both_ways(box, source.kind)
        seen |= names_in(ours)
        for theirs, mine in zip(plain, ours, strict=True):
            for each in (theirs, mine):
                spec = each["spec"].get("template", each)["spec"]
                # Of a volume, only its type and these are read.
                spec["volumes"] = [
                    {
                        k: v
                        if k == "name"
                        else (v.get("claimName"), v.get("driver"), k == "hostPath" and v)
                        for k, v in volume.items()
                    }
                    for volume in spec.get("volumes", ())
                ]
            assert msgspec.convert(mine, source.wire) == msgspec.convert(theirs, source.wire)
        assert_survives_damage(source.kind, page)
    known = {each.partition("=")[0] for message in MESSAGES.values() for each in message.split()}
    assert known - seen - BEYOND_THE_SANDBOX == {"", "continue"}


def assert_survives_damage(kind, page):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(page[: rng.choice([len(page), rng.randrange(5, len(page))])])
        damaged[rng.randrange(4, len(damaged))] = rng.randrange(256)
        try:
            msgspec.json.decode(protobuf.as_json(kind, bytes(damaged)))
        except ValueError:
            refused += 1
    assert 0 < refused < 300


def test_a_field_without_a_number_is_an_error():
    class Newer(Wire, frozen=True):
        novelty: str = ""

    with pytest.raises(LookupError, match="Pod has no number for novelty"):
        list_schema("Pod", Newer)


def wrapped(numbers, inner):
    for number in reversed(numbers):
        tag = number << 3 | 2
        inner = (
            bytes([tag] if tag < 128 else [tag & 127 | 128, tag >> 7]) + bytes([len(inner)]) + inner
        )
    return b"k8s\0" + inner


def test_a_volume_of_a_newer_type_does_not_pass_for_an_empty_dir():
    page = msgspec.json.decode(protobuf.as_json(kinds.POD, wrapped([2, 2, 2, 1, 2, 40], b"")))
    assert page == {"items": [{"spec": {"volumes": [{"unknown": {}}]}}]}


def test_text_that_is_not_utf8_is_replaced():
    page = msgspec.json.decode(protobuf.as_json(kinds.POD, wrapped([2, 2, 1, 1], b"a\xff")))
    assert page == {"items": [{"metadata": {"name": "a\ufffd"}}]}
