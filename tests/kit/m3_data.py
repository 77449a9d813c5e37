"""ByteDance's cluster M3 (bytedance/research-cluster-dataset, Apache-2.0) as Kubernetes objects."""

import json
import math
import random
from pathlib import Path

from rescheduler.sandbox import objects

MILLICORES, MEBIBYTES, BYTES_PER_SECOND = 4e6, 16e6, 1e10


def load(path, shuffle_seed=None):
    """The objects, and flows as (client, server, bytes per second)."""
    data = json.loads(Path(path).read_text())
    machines = data["MachineList"]
    home = {c: f"node-{i}" for i, m in enumerate(machines) for c in m["InitialDeployingContainers"]}
    made = [objects.namespace("default")]
    for i, machine in enumerate(machines):
        cpu, memory = machine["TotalCPU"] * MILLICORES, machine["TotalMem"] * MEBIBYTES
        made.append(objects.node(f"node-{i}", f"{math.ceil(cpu)}m", f"{math.ceil(memory)}Mi"))
    for each in data["ServiceList"]:
        name = each["Service"].lower()
        made += objects.deployment(
            name,
            [home[container] for container in each["ContainerList"]],
            cpu=f"{math.floor(each['RequestCPU'] * MILLICORES)}m",
            memory=f"{math.floor(each['RequestMem'] * MEBIBYTES)}Mi",
        )
        made.append(objects.service(name, trafficDistribution="PreferSameNode"))
    edges = data["TrafficList"]
    rates = [edge["Traffic"] * BYTES_PER_SECOND for edge in edges]
    if shuffle_seed is not None:
        random.Random(shuffle_seed).shuffle(rates)
    ends = ((edge["Service1"].lower(), edge["Service2"].lower()) for edge in edges)
    return made, [(*pair, rate) for pair, rate in zip(ends, rates, strict=True)]
