"""ByteDance's cluster M3 (bytedance/research-cluster-dataset, Apache-2.0) as Kubernetes objects."""

import json
import math
import random
from pathlib import Path

from rescheduler.cluster.well_known import ZONE
from rescheduler.sandbox import objects
from tests.kit.checker import key
from tests.kit.phrases import spread

MILLICORES, MEBIBYTES, BYTES_PER_SECOND = 4e6, 16e6, 1e10


def load(path, shuffle_seed=None):
    """The objects as published, and flows as (client, server, bytes per second)."""
    return _copy(json.loads(Path(path).read_text()), "", shuffle_seed, None, None)


def lived_in(path, deal=None, copies=1, namespaces=20):
    """M3 in three zones and many namespaces, with each service under a hard zone spread.

    Machine i is in zone i mod 3 and service i in namespace i mod 20, unless `deal` seeds another
    order of machines, services and rates. Copies make one cluster, and do not talk to each other.
    """
    data, made, flows = json.loads(Path(path).read_text()), {}, []
    zones = [f"zone-{i % 3}" for i in range(len(data["MachineList"]))]
    spaces = [f"team-{i % namespaces}" for i in range(len(data["ServiceList"]))]
    if deal is not None:
        random.Random(deal).shuffle(zones)
        random.Random(deal).shuffle(spaces)
    for copy in range(copies):
        more, talk = _copy(data, f"c{copy}-" * (copies > 1), deal, zones, spaces)
        made |= {(each["kind"], key(each)): each for each in more}
        flows += talk
    return list(made.values()), flows


def _copy(data, prefix, shuffle_seed, zones, spaces):
    machines, services = data["MachineList"], data["ServiceList"]
    home = {c: i for i, m in enumerate(machines) for c in m["InitialDeployingContainers"]}
    made = [objects.namespace(name) for name in sorted(set(spaces or ["default"]))]
    for i, machine in enumerate(machines):
        cpu, memory = machine["TotalCPU"] * MILLICORES, machine["TotalMem"] * MEBIBYTES
        room = f"{math.ceil(cpu)}m", f"{math.ceil(memory)}Mi"
        made.append(objects.node(f"{prefix}node-{i}", *room, zone=zones and zones[i]))
    names = {}
    for i, each in enumerate(services):
        name, space = prefix + each["Service"].lower(), spaces[i] if spaces else "default"
        names[each["Service"]] = f"{space}/{name}" if spaces else name
        on = [home[container] for container in each["ContainerList"]]
        made += objects.deployment(
            name,
            [f"{prefix}node-{n}" for n in on],
            space,
            cpu=f"{math.floor(each['RequestCPU'] * MILLICORES)}m",
            memory=f"{math.floor(each['RequestMem'] * MEBIBYTES)}Mi",
            spec=zones and _as_spread_as_now(name, [zones[n] for n in on], set(zones)),
        )
        made.append(objects.service(name, space, trafficDistribution="PreferSameNode"))
    edges = data["TrafficList"]
    rates = [edge["Traffic"] * BYTES_PER_SECOND for edge in edges]
    if shuffle_seed is not None:
        random.Random(shuffle_seed).shuffle(rates)
    ends = ((names[edge["Service1"]], names[edge["Service2"]]) for edge in edges)
    return made, [(*pair, rate) for pair, rate in zip(ends, rates, strict=True)]


def _as_spread_as_now(name, placed, zones):
    counts = [placed.count(zone) for zone in zones]
    return spread(name, ZONE, maxSkew=max(max(counts) - min(counts), 1))
