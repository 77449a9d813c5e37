"""A large multi-tenant cluster from a seed, with objects as full as a real API server's.

For every 10 nodes it has 300 pods, 30 workloads, 90 traffic edges and one namespace. Two of the
workloads are DaemonSets. Pods stand wherever they fit, so most of them could be placed better.
"""

import random
from collections import Counter
from copy import deepcopy

from rescheduler.cluster import kinds
from rescheduler.sandbox import objects as o
from tests.kit import cases as c
from tests.kit import full_objects
from tests.kit.phrases import PRIORITY_CLASS, manifest

TENANTS = 50
ZONES = 3
_SIZES = ((16, 64), (32, 128), (64, 256))
_POOLS = ("general", "general", "general", "memory", "batch")
_DAEMONS = ("node-exporter", "log-shipper")
_TAINT = {"key": "pool", "value": "batch", "effect": "NoSchedule"}


class LargeCluster:
    def __init__(self, nodes, seed=0):
        self._seed, self._count = seed, nodes
        self.namespaces = [f"team-{n % TENANTS:02}-{n // TENANTS}" for n in range(nodes // 10)]
        # (namespace, name) of each Deployment.
        self.workloads = [
            (self.namespaces[w % len(self.namespaces)], f"service-{w}")
            for w in range(3 * nodes - len(_DAEMONS))
        ]

    def objects(self):
        """Made one at a time: together they would take many gigabytes."""
        rng = random.Random(self._seed)
        nodes = [self._node(rng, n) for n in range(self._count)]
        yield from nodes
        yield from self._tenancy(rng)
        for name in _DAEMONS:
            yield from full_objects.daemons(name, [each["metadata"]["name"] for each in nodes])
        placer = _Placer(rng, nodes)
        pods = (30 - len(_DAEMONS)) * self._count
        weights = [min(rng.paretovariate(1.3), 150) for _ in self.workloads]
        more = Counter(rng.choices(self.workloads, weights, k=pods - len(self.workloads)))
        for workload in self.workloads:
            yield from self._workload(rng, placer, *workload, 1 + more[workload])

    def flows(self):
        """(client, server, bytes per second). Most stay within a namespace."""
        rng, pairs, spaces = random.Random(self._seed), {}, len(self.namespaces)
        while len(pairs) < 9 * self._count:
            w = rng.randrange(len(self.workloads))
            near = range(w % spaces, len(self.workloads), spaces)
            other = rng.choice(near if rng.random() < 0.8 else range(len(self.workloads)))
            if other != w:
                pairs[w, other] = round(rng.lognormvariate(12.5, 2.0))
        names = ["/".join(workload) for workload in self.workloads]
        return [(names[client], names[server], rate) for (client, server), rate in pairs.items()]

    def _node(self, rng, n):
        (cpu, memory), pool = rng.choice(_SIZES), rng.choice(_POOLS)
        made = o.node(
            f"ip-10-{n // 250}-{n % 250}-17.compute.internal",
            cpu,
            f"{memory}Gi",
            zone=f"zone-{n % ZONES}",
            region="region-1",
            labels={"pool": pool, "node.kubernetes.io/instance-type": f"m7.{cpu}"},
            taints=[_TAINT] if pool == "batch" else [],
        )
        return full_objects.node(made)

    def _tenancy(self, rng):
        for t in range(min(TENANTS, len(self.namespaces))):
            spec = {"namespaces": [], "namespaceSelector": {"matchLabels": {"team": f"t{t}"}}}
            if t % 10 == 9:
                spec["nodePool"] = {"matchLabels": {"pool": "memory"}}
            yield c.tenant(f"team-{t:02}", share=rng.choice([1, 1, 2, 4]), **spec)
        reader = c.role("secret-reader", c.READS_SECRETS)
        yield reader
        for value in (1000, 100_000):
            yield manifest(PRIORITY_CLASS, f"class-{value}", value=value)
        for n, name in enumerate(self.namespaces):
            yield o.namespace(name, {"team": f"t{n % TENANTS}"})
            yield from (manifest(kinds.SERVICE_ACCOUNT, a, name) for a in ("default", "operator"))
            if rng.random() < 0.6:
                hard = {"requests.cpu": "5000", "requests.memory": "20Ti", "pods": "10000"}
                yield c.quota(name, hard, dict.fromkeys(hard, "1"))
            if rng.random() < 0.3:
                yield c.binding(reader, c.account(name, "operator"), namespace=name)
            if rng.random() < 0.5:
                peers = [{"podSelector": {}}, c.in_namespace(rng.choice(self.namespaces))]
                yield c.network_policy(name, ingress=[{"from": peers}])

    def _workload(self, rng, placer, namespace, name, replicas):
        cpu, memory = 50 * rng.randint(1, 16), 64 * rng.randint(2, 40)
        spec = full_objects.pod_spec(rng, name, cpu, memory)
        pools, ruled = {"general", "memory"}, rng.random() < 0.2
        if rng.random() < 0.2:
            spec["tolerations"].insert(0, _TAINT)
            spec["nodeSelector"], pools = {"pool": "batch"}, {"batch"}
        if ruled:
            spec |= rng.choice(
                [
                    c.spreading(name),
                    c.spreading(name, hard=False),
                    c.repelling(name),
                    c.repelling(name, soft=True),
                ]
            )
        on = placer.seats(pools, replicas, cpu + 50, memory + 64, ruled)
        labels = {"app.kubernetes.io/name": name, "version": f"1.{rng.randrange(30)}.0"}
        labels |= {"team": namespace[:7], "tier": rng.choice(["web", "api", "worker"])}
        scraped = {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
        template = o.deployment(name, on, namespace, labels=labels, annotations=scraped, spec=spec)
        yield from map(full_objects.stored, template)
        routing = {"trafficDistribution": "PreferSameZone"} if rng.random() < 0.2 else {}
        yield o.service(name, namespace, **routing)
        if replicas > 1 and rng.random() < 0.3:
            yield o.disruption_budget(name, namespace, max_unavailable=1, healthy=replicas)


class _Placer:
    def __init__(self, rng, nodes):
        self._rng, self._nodes = rng, deepcopy(nodes)
        self._free = {
            each["metadata"]["name"]: [
                int(each["status"]["allocatable"]["cpu"]) * 1000 - 200,
                int(each["status"]["allocatable"]["memory"].removesuffix("Gi")) * 1024 - 256,
                110 - len(_DAEMONS),
            ]
            for each in nodes
        }

    def seats(self, pools, replicas, cpu, memory, spread):
        """With `spread`, the zones take turns and no node is taken twice, while that lasts."""
        on, tries = [], 0
        while len(on) < replicas:
            tries += 1
            n = self._rng.randrange(len(self._nodes))
            metadata = self._nodes[n]["metadata"]
            free = self._free[metadata["name"]]
            apart = n % ZONES == len(on) % ZONES and metadata["name"] not in on
            allowed = metadata["labels"]["pool"] in pools and (apart or not spread or tries > 1000)
            if allowed and free[0] >= cpu and free[1] >= memory and free[2]:
                free[:] = free[0] - cpu, free[1] - memory, free[2] - 1
                on.append(metadata["name"])
                tries = 0
        return on
