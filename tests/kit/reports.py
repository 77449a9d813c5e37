"""Clusters to make reports of, and the real command that makes them."""

import itertools
import json
import random
import subprocess
from pathlib import Path
from typing import NamedTuple

from rescheduler.cluster.records.profiles import PARTS, Profiles
from rescheduler.sandbox import objects
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.demo import shop
from tests.kit import cases, m3_data
from tests.kit.command import PROGRAM
from tests.kit.daily import at, profiled
from tests.kit.files import NOTHING, save, write_dump, write_traffic

# What a page, a terminal, a template or rich would act on if it were not kept as text.
MARKUP = "</script><img src=x><!--[bold]$style&amp;\x1b[2J\u202e"
DOMAIN = ".eu-west-1.compute.internal"


class Case(NamedTuple):
    objects: list
    # (client, server, bytes per second), as `write_traffic` takes them.
    flows: list = ()
    config: str = "traffic: {pricePerGB: 0.02}"
    flags: tuple = ("--until-stable",)
    profiles: Profiles | None = None


class Report(NamedTuple):
    path: Path
    plan: dict


def data_of(page):
    """What a report's script draws."""
    return json.loads(page.partition('id="data">')[2].partition("</script>")[0])


def arguments(folder, case):
    """Writes the case's files, and returns the flags of `plan` for them."""
    (config := folder / "config.yaml").write_text(case.config)
    if case.profiles:
        cluster = save(
            folder / "cluster.json", case.objects, NOTHING._replace(profiles=case.profiles)
        )
    else:
        cluster = write_dump(folder / "cluster.json", case.objects)
    flags = ["--snapshot", cluster, "--config", config]
    if case.flows:
        flags += ["--traffic", write_traffic(folder / "flows.csv", case.flows)]
    return [*flags, *case.flags]


def write(folder, case):
    path = folder / "report.html"
    command = [*PROGRAM, "plan", "-o", "json", "--report", path]
    done = subprocess.run([*command, *arguments(folder, case)], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return Report(path, json.loads(done.stdout))


def demo():
    made = shop.cluster()
    replicas = {
        (each["metadata"]["namespace"], each["metadata"]["name"]): each["spec"]["replicas"]
        for each in made
        if each["kind"] == "Deployment"
    }
    # A dump has the status that the demo's control plane would write.
    budgets = [
        objects.disruption_budget(name, namespace, min_available=1, healthy=count)
        for (namespace, name), count in replicas.items()
    ]
    namespaces = [objects.namespace(name) for name in sorted({name for name, _ in replicas})]
    ends = ("{source_namespace}/{source}", "{destination_namespace}/{destination}")
    flows = [(*(end.format(**each.labels) for end in ends), each.rate) for each in shop.traffic()]
    rest = [each for each in made if each["kind"] != "PodDisruptionBudget"]
    return Case([namespaces, rest, budgets], flows)


def m3(path):
    made, flows = m3_data.load(path)
    config = (shipped("config") / "traffic-first.yaml").read_text()
    return Case(made, flows, config, ("--max-moves", "1200"))


def five_thousand_nodes():
    """In nine zones, with names as long as a cloud's, and a tenth of the nodes still empty."""
    rng = random.Random(1)
    names = [f"ip-10-{n % 9}-{n // 250}-{n % 250}{DOMAIN}" for n in range(5000)]
    made = [objects.node(name, 8, "32Gi", zone=f"zone-{n % 9}") for n, name in enumerate(names)]
    slots = [name for name in names[:4500] for _ in range(rng.randint(1, 6))]
    rng.shuffle(slots)
    apps = []
    while len(slots) >= 8:
        name, team = f"service-{len(apps)}", f"team-{int(rng.paretovariate(0.7)) % 60}"
        on = [slots.pop() for _ in range(rng.randint(1, 8))]
        pinned = cases.PIN if len(apps) % 6 == 0 else None
        size = f"{rng.choice((500, 1000, 1250))}m", f"{rng.choice((1, 2, 4))}Gi"
        made += objects.deployment(name, on, team, *size, annotations=pinned)
        made.append(objects.service(name, team, trafficDistribution="PreferSameZone"))
        apps.append(f"{team}/{name}")
    flows = [(*rng.sample(apps, 2), round(rng.lognormvariate(13, 1.6))) for _ in range(5500)]
    config = "traffic: {pricePerGB: 0.02}\nsearch: {effort: 0}"
    return Case(made, flows, config, ("--max-moves", "3000"))


def hot():
    """Each of 24 nodes has four workloads. Those of every third node peak at the same hour."""
    made, uses = [objects.node(f"n{n}") for n in range(24)], []
    for n, i in itertools.product(range(24), range(4)):
        made.append(app := objects.deployment(f"app-{n}-{i}", [f"n{n}"], cpu="500m"))
        peak = (n + (2 * i if n % 3 else 0)) % PARTS
        uses.append((app, at(peak, high=900 + 5 * n, low=300), 900))
    return Case(made, profiles=profiled(*uses))


def hostile():
    """Markup in a node, a zone, a tenant, a pod, a reason and a warning."""
    crowded, empty = f"a{MARKUP}", f"b{MARKUP}"
    apps = [objects.deployment(name, [crowded], cpu=1) for name in ("client", f"app{MARKUP}")]
    made = [
        objects.node(crowded, zone=f"x{MARKUP}"),
        objects.node(empty, zone=f"y{MARKUP}"),
        cases.tenant(f"t{MARKUP}", namespaces=["default"], nodePool={"matchLabels": {"a": "b"}}),
        apps,
        objects.deployment("server", [crowded], annotations={"rescheduler.io/evict": MARKUP}),
    ]
    return Case(made, [("default/client", "default/server", 5e7)])
