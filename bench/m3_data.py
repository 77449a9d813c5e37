"""ByteDance's cluster M3 (bytedance/research-cluster-dataset, Apache-2.0) as Kubernetes objects.

python -m bench.m3_data M3.json FOLDER    writes FOLDER/dump.json and FOLDER/traffic.csv
"""

import argparse
import json
import math
import random
from collections import Counter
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


def write(made, flows, folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    dump, traffic = folder / "dump.json", folder / "traffic.csv"
    dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": made}))
    rows = (f"default/{client},default/{server},{rate:.1f}\n" for client, server, rate in flows)
    traffic.write_text("source,destination,bytes_per_second\n" + "".join(rows))
    return dump, traffic


class LocalShare:
    """The data set's own measure, worked out from the objects alone."""

    def __init__(self, made, flows):
        self.flows = flows
        self.total = sum(rate for *_, rate in flows)
        self.app, self.nodes = {}, {}
        for pod in (each for each in made if each["kind"] == "Pod"):
            app = pod["metadata"]["labels"]["app"]
            self.app[f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"] = app
            self.nodes.setdefault(app, Counter())[pod["spec"]["nodeName"]] += 1

    def move(self, move):
        nodes = self.nodes[self.app[move["pod"]]]
        nodes[move["from"]] -= 1
        nodes[move["to"]] += 1

    def now(self):
        local = 0.0
        for client, server, rate in self.flows:
            a, b = self.nodes[client], self.nodes[server]
            of_a, of_b = a.total(), b.total()
            local += rate * sum(min(a[n] / of_a, b[n] / of_b) for n in a.keys() & b.keys())
        return local / self.total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("m3", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    print(*write(*load(arguments.m3), arguments.folder), sep="\n")
