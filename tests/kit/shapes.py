"""Ordinary shapes of cluster that are hard to plan for, each at any size.

A shape is a function of a `Shape`, which it fills. There are about 30 pods for each node.
"""

import json
import random

from rescheduler.cluster import well_known
from rescheduler.cluster.records.selectors import PREFERRED
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.store.tables import Store
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.sandbox import objects as o
from tests.kit import cases as c
from tests.kit import full_objects
from tests.kit.phrases import spread
from tests.kit.planning import policy, traffic

INSTANCE_TYPE = well_known.INSTANCE_TYPES[0]


class Shape:
    def __init__(self, nodes, fill):
        self.count, self.rng, self.store = nodes, random.Random(0), Store()
        self.config, self.flows, self.usage, self.apps = {}, {}, {}, []
        self.nodes = [f"node-{n}" for n in range(nodes)]
        self.spaces = [f"team-{t}" for t in range(max(nodes // 10, 2))]
        self.add(map(self.node, range(nodes)), map(o.namespace, self.spaces))
        fill(self)

    def node(self, n):
        labels = {INSTANCE_TYPE: f"m.{32 << n % 2}", "rack": f"rack-{n // 10}"}
        return o.node(self.nodes[n], 32 << n % 2, "256Gi", zone=f"zone-{n % 3}", labels=labels)

    def add(self, *objects):
        made = o.flatten(*objects)
        self.store.load((each["apiVersion"], each["kind"], json.dumps(each)) for each in made)

    def workloads(
        self,
        count=None,
        replicas=10,
        spec=lambda name, space: {},
        build=o.deployment,
        on=None,
        **service,
    ):
        for w in range(count or 3 * self.count):
            name, space = f"app-{len(self.apps)}", self.spaces[w % len(self.spaces)]
            nodes = self.rng.choices(on(w) if on else self.nodes, k=replicas)
            cpu = f"{50 * self.rng.randint(1, 16)}m"
            made = build(name, nodes, space, cpu, spec=spec(name, space))
            self.add(made, o.service(name, space, **service))
            self.apps.append(f"{space}/{name}")

    def talk(self, edges=None):
        while len(self.flows) < (edges or 3 * len(self.apps)):
            self.flows[*self.rng.sample(self.apps, 2)] = self.rng.lognormvariate(14, 2)

    def snapshot(self):
        flows = {"traffic": traffic(*((*ends, rate) for ends, rate in self.flows.items()))}
        return self.store.snapshot(usage=self.usage, **(flows if self.flows else {}))

    def policy(self):
        return policy(**self.config)


def plain(s):
    s.workloads()
    s.talk()


def one_namespace(s):
    del s.spaces[1:]
    plain(s)


def large_deployments(s, **routing):
    s.workloads(40, s.count // 3, **routing)
    s.talk(240)


def large_deployments_by_node(s):
    large_deployments(s, trafficDistribution="PreferSameNode")


def large_deployments_by_zone(s):
    large_deployments(s, trafficDistribution="PreferSameZone")


def one_spread_deployment(s):
    def spreads(name, _):
        soft = (spread(name, key, whenUnsatisfiable="ScheduleAnyway") for key in (ZONE, HOSTNAME))
        return {"topologySpreadConstraints": [e["topologySpreadConstraints"][0] for e in soft]}

    s.workloads(1, 30 * s.count, spreads)


def _avoiding(pods, namespaces):
    term = {"topologyKey": HOSTNAME, "labelSelector": pods, "namespaceSelector": namespaces}
    return {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 10, "podAffinityTerm": term}]}}}


def _other_than(key, value):
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]}


def all_avoid_all(s):
    s.workloads(spec=lambda name, _: _avoiding(_other_than("app", name), {}))


def namespaces_avoid_each_other(s):
    s.workloads(
        spec=lambda _, space: _avoiding({}, _other_than("kubernetes.io/metadata.name", space))
    )


def all_call_a_daemon(s):
    s.workloads()
    s.add(full_objects.daemons("logs", s.nodes), o.service("logs", "kube-system"))
    s.flows = {(app, "kube-system/logs"): 1e6 for app in s.apps}


def own_node_selectors(s):
    def racks(name, _):
        w = int(name.partition("-")[2])
        return {
            "nodeSelector": {"rack": f"rack-{w % (s.count // 10)}"},
            "tolerations": [{"key": name, "operator": "Exists"}],
        }

    s.workloads(spec=racks, on=lambda w: s.nodes[w % (s.count // 10) * 10 :][:10])


def network_policies(s):
    s.workloads()
    for app in s.apps:
        space, name = app.split("/")
        peers = [{"podSelector": {}}, c.in_namespace(s.rng.choice(s.spaces))]
        s.add(c.network_policy(space, name, {"app": name}, ingress=[{"from": peers}]))


def stateful_sets(s):
    s.config = {"allow": {"statefulSets": True}}
    s.workloads(build=o.stateful_set)


def uneven_use(s):
    plain(s)
    pods = s.store.view().pods.values()
    s.usage = {(p.namespace, p.name): Use(s.rng.lognormvariate(5.5, 0.6), 1e8) for p in pods}


def pending_backlog(s):
    s.workloads()
    for w in range(s.count):
        made = o.deployment(f"huge-{w}", [None], s.rng.choice(s.spaces), f"{56_000 + w}m")
        stuck = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
        s.add(c.patched(made, "Pod", {"status": {"conditions": [stuck]}}))


def old_pods(s):
    s.config = {"triggers": {"maxPodAge": "1h"}}
    s.workloads()


def draining(s):
    s.workloads()
    marks = {"metadata": {"annotations": {well_known.DRAIN: "true"}}}
    s.add(c.patched(s.node(n), "Node", marks) for n in range(0, s.count, 10))


def packing(s):
    prices = {"m.32": {"onDemand": 1.5}, "m.64": {"onDemand": 2.9}}
    s.config = {"objective": "pack", "nodes": {"autoscaled": "all", "prices": prices}}
    s.workloads()


def packing_with_traffic(s):
    packing(s)
    s.talk()


SHAPES = (
    plain,
    one_namespace,
    large_deployments,
    large_deployments_by_zone,
    large_deployments_by_node,
    one_spread_deployment,
    all_avoid_all,
    namespaces_avoid_each_other,
    all_call_a_daemon,
    own_node_selectors,
    network_policies,
    stateful_sets,
    uneven_use,
    pending_backlog,
    old_pods,
    draining,
    packing,
    packing_with_traffic,
)
