"""Short ways to write a manifest, and a pod's constraints and states."""

from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.well_known import HOSTNAME
from rescheduler.sandbox.discovery import CRD

# Kinds that the product has no use for.
PRIORITY_CLASS = Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False)


def manifest(kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    metadata = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def definition(kind):
    """A CRD that takes any object of a namespaced kind."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.rpartition("/")[2], "served": True, "storage": True}
    names = {"kind": kind.name, "plural": kind.plural}
    spec = {"group": kind.group, "names": names, "scope": "Namespaced"}
    spec["versions"] = [version | {"schema": schema}]
    return manifest(CRD, f"{kind.plural}.{kind.group}", spec=spec)


def asks(cpu, name="main"):
    return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}}


def where(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def term(app, key=HOSTNAME, **options):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **options}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def close_to(sought, weight=100):
    return {"podAffinity": {PREFERRED: [{"weight": weight, "podAffinityTerm": sought}]}}


def prefers(test, weight=100):
    preference = {"weight": weight, "preference": {"matchExpressions": [test]}}
    return {"nodeAffinity": {PREFERRED: [preference]}}


def apart_from(avoided, weight=None):
    preferred = {PREFERRED: [{"weight": weight, "podAffinityTerm": avoided}]}
    return {"podAntiAffinity": preferred if weight else {REQUIRED: [avoided]}}


def spread(app="web", key=HOSTNAME, **options):
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [term(app, key) | hard | options]}


def terminating(built):
    built["metadata"]["deletionTimestamp"] = "2020-01-02T00:00:00Z"
    return built


def nominated(built, to):
    built["status"]["nominatedNodeName"] = to
    return built
