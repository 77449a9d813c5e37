"""Builders of groups with state: their members, volumes, leaders and Services."""

from rescheduler.cluster import kinds
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.sandbox.objects import disruption_budget, node, service, stateful_set
from tests.kit import storage
from tests.kit.phrases import manifest

ALLOWED = {"allow": {"statefulSets": True}}
LEADS = {"state": "writable"}


def zoned(names, **more):
    """Nodes whose names start with their zone."""
    return [node(name, zone=name[0], **more) for name in names.split()]


def group(on, name="db", leader=0, volumes="zonal", namespace="default", **more):
    """A StatefulSet on nodes that start with their zone, and a Service that selects its leader.

    Each member has a `zonal` or a `local` volume, or with None has none.
    """
    owner, *pods = stateful_set(name, on.split(), namespace, **more)
    made = [owner, *pods, service(f"{name}-rw", namespace, selector={"app": name} | LEADS)]
    for i, pod in enumerate(pods):
        pod["metadata"]["labels"] |= LEADS if i == leader else {"state": "replica"}
        if volumes:
            claim, home = f"data-{name}-{i}", pod["spec"]["nodeName"]
            mount = storage.mount(claim) | {"name": "data"}
            pod["spec"]["volumes"] = [mount, *pod["spec"].get("volumes", ())]
            place = (HOSTNAME, [home]) if volumes == "local" else (ZONE, [home[0]])
            source = {"local" if volumes == "local" else "nfs": _SOURCES[volumes]}
            reach = storage.reachable_from(*place)
            made += [
                storage.volume(claim, driver=None, nodeAffinity=reach, **source),
                storage.claim(claim, namespace),
            ]
    if volumes:
        spec = storage.claim("data")["spec"]
        del spec["volumeName"]
        owner["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": spec}]
    return made


_SOURCES = {"local": {"path": "/data"}, "zonal": {"server": "files.example.com", "path": "/"}}


def pair(name, on="aa", **more):
    """A StatefulSet of two, with the budget that lets one be away."""
    budget = disruption_budget(name, max_unavailable=1, healthy=2)
    return [*stateful_set(name, list(on), **more), budget]


def postgres(on, phase="Cluster in healthy state"):
    """A Cluster of CloudNativePG, whose first instance is the primary."""
    _, *pods = stateful_set("pg", on.split())
    cluster = manifest(kinds.POSTGRES_CLUSTER, "pg", "default", spec={"instances": len(pods)})
    cluster["metadata"]["uid"], cluster["status"] = "pg", {"phase": phase}
    owner = {key: cluster[key] for key in ("apiVersion", "kind")} | {"name": "pg", "uid": "pg"}
    for i, pod in enumerate(pods):
        role = {"cnpg.io/instanceRole": "replica" if i else "primary"}
        pod["metadata"]["labels"] = {"cnpg.io/cluster": "pg"} | role
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return [cluster, *pods]
