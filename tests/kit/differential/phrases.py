"""Short ways to write a pod's constraints and states."""

from rescheduler.cluster.marks import HOSTNAME

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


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


def apart_from(shunned, weight=None):
    wish = {PREFERRED: [{"weight": weight, "podAffinityTerm": shunned}]}
    return {"podAntiAffinity": wish if weight else {REQUIRED: [shunned]}}


def spread(app="web", key=HOSTNAME, **options):
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [term(app, key) | hard | options]}


def terminating(built):
    built["metadata"]["deletionTimestamp"] = "2020-01-02T00:00:00Z"
    return built


def nominated(built, to):
    built["status"]["nominatedNodeName"] = to
    return built
