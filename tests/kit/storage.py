"""Builders of volumes, their claims, and what a node can attach."""

from rescheduler.cluster import kinds
from tests.kit.phrases import manifest

BLOCK, FILES = "ebs.csi.aws.com", "files.example.com"


def volume(name, mode="ReadWriteOnce", driver=BLOCK, labels=None, **spec):
    if driver:
        spec["csi"] = {"driver": driver, "volumeHandle": name}
    spec |= {"capacity": {"storage": "1Gi"}, "accessModes": [mode]}
    return manifest(kinds.VOLUME, name, labels=labels, spec=spec)


def claim(name, namespace="default", mode="ReadWriteOnce"):
    """For the volume of the same name."""
    spec = {
        "volumeName": name,
        "storageClassName": "",
        "accessModes": [mode],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return manifest(kinds.CLAIM, name, namespace, spec=spec)


def mount(name):
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def attachment(name, node, driver=BLOCK):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": name}}
    return manifest(kinds.ATTACHMENT, f"{name}-{node}", spec=spec)


def csi_node(node, limits):
    drivers = [
        {"name": name, "nodeID": node} | ({} if most is None else {"allocatable": {"count": most}})
        for name, most in limits.items()
    ]
    return manifest(kinds.CSI_NODE, node, spec={"drivers": drivers})


def reachable_from(key, values):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": values}]}
    return {"required": {"nodeSelectorTerms": [term]}}
