"""The cluster cost and the traffic model of docs/criteria.md, the slow and obvious way.

It reads plain objects and sets pod against pod, where the kernels keep sums for each node. Of the
planner it takes only the constants. It knows what `random_clusters` makes, and no more.
"""

import math
from collections import Counter, defaultdict
from itertools import permutations
from types import SimpleNamespace

import msgspec
import numpy as np

from rescheduler.cluster.selectors import PREFERRED
from rescheduler.cluster.well_known import ZONE
from rescheduler.planner.costs import criteria as c
from rescheduler.planner.filters.inter_pod import PREFERENCE_COST, STACK_COST
from rescheduler.planner.kernels.arrays import HARD_VIOLATION_COST
from rescheduler.planner.model import NODE_COST
from tests.kit.checker import (
    amounts,
    demand,
    home,
    labels,
    repelling_terms,
    selected_node,
    selects,
    tolerated_node,
)

RESOURCES = ("cpu", "memory", "ephemeral-storage")
LEVELS = ("kubernetes.io/hostname", ZONE, "topology.kubernetes.io/region")
ROUTING = {"PreferSameNode": 0, "PreferSameZone": 1, None: 3}


def _shares(nodes, level):
    """Of a workload's replicas, in each node, zone or region."""
    counts = Counter(labels(node).get(LEVELS[level]) for node in nodes)
    return defaultdict(float, {domain: count / len(nodes) for domain, count in counts.items()})


class Twin:
    def __init__(self, objects, policy, flows=(), usage=None):
        self.policy, self.flows = policy, flows
        self.of = defaultdict(list)
        for each in objects:
            self.of[each["kind"]].append(each)
        self.nodes = {node["metadata"]["name"]: node for node in self.of["Node"]}
        offers = [amounts(node["status"]["allocatable"]) for node in self.nodes.values()]
        capacity = np.array([[each[name] for name in RESOURCES] for each in offers], float)
        self.mean = capacity.mean(axis=0)
        self.extent = dict(zip(self.nodes, capacity / self.mean, strict=True))
        self.pods = [self._pod(pod, usage or {}) for pod in self.of["Pod"]]
        self.ranks = sorted({pod.priority for pod in self.pods if pod.tenant})
        self.shares = {pod.tenant: pod.terms.get("share", 1) for pod in self.pods if pod.tenant}

    def _pod(self, pod, usage):
        owners = [t for t in self.of["Tenant"] if home(pod) in t["spec"]["namespaces"]]
        owners = [] if home(pod) == "kube-system" else owners
        terms = owners[0]["spec"] if owners else {}
        weights = msgspec.to_builtins(self.policy.weights) | terms.get("weights", {})
        emphasis = min(1, 2 - 2 * self.policy.traffic.weight) if self.flows else 1
        requests, limits = (
            np.array([demand(pod, part)[name] for name in RESOURCES], float)
            for part in ("requests", "limits")
        )
        millicores, memory = usage.get((home(pod), pod["metadata"]["name"]), (0, 0))
        load = np.maximum(requests, [millicores, 1000 * memory, 0]) / self.mean
        guaranteed = (requests[:2] == limits[:2]).all()
        tenant = owners[0]["metadata"]["name"] if owners else f"namespace:{home(pod)}"
        return SimpleNamespace(
            json=pod,
            workload=f"{home(pod)}/{labels(pod)['app']}",
            node=pod["spec"]["nodeName"],
            tenant=None if home(pod) == "kube-system" else tenant,
            terms=terms,
            weight={k: emphasis * w / sum(weights.values()) for k, w in weights.items()},
            load=load,
            size=load[:2].mean(),
            limits=limits / self.mean,
            qos=1.0 if not requests[:2].any() else 0.25 if guaranteed else 0.6,
            priority=pod["spec"].get("priority", 0),
        )

    def cost(self):
        return sum(self.terms().values())

    def terms(self):
        terms = Counter(traffic=self._network(), repair=self._repair())
        for name, extent in self.extent.items():
            if pods := [pod for pod in self.pods if pod.node == name]:
                terms["packing"] += NODE_COST * (self.policy.objective == "pack")
                for criterion, cost in self._on_node(pods, extent):
                    terms[criterion] += cost
        return terms

    def _on_node(self, pods, extent):
        balance = self.policy.balance * (self.policy.objective == "spread")
        full = sum(pod.load for pod in pods) / extent
        over = np.maximum(sum(pod.limits for pod in pods) / extent - 1, 0)[:2].mean()
        scale = (1 / extent[:2]).mean()
        for pod in pods:
            w = pod.weight
            for r, (name, part) in enumerate((("cpu", 1), ("memory", 1), ("storage", 0.5))):
                yield name, balance * c.LOAD * part * w[name] * pod.load[r] * full[r] ** 2
            yield "qos", balance * c.OVERCOMMIT * w["qos"] * pod.qos * over
        pods = [pod for pod in pods if pod.tenant]
        for pod in pods:
            w, others = pod.weight, [each for each in pods if each.tenant != pod.tenant]
            rank = self.ranks.index(pod.priority) / max(len(self.ranks) - 1, 1)
            held = sum(each.size for each in pods) * scale
            yield "priority", balance * c.PRIORITY * w["priority"] * pod.size * rank * held
            if self.of["ResourceQuota"]:
                bounded = {home(quota) for quota in self.of["ResourceQuota"]}
                free = sum(each.size for each in others if home(each.json) not in bounded)
                yield "quota", c.UNBOUNDED_NODE * w["quota"] * free * scale
            yield "rbac", c.RISKY_NEIGHBOUR * w["rbac"] * sum(map(self._powerful, others))
            if self._policies(pod, "Ingress"):
                callers = sum(self._reaches(each, pod) for each in others)
                yield "networkPolicy", c.RISKY_NEIGHBOUR * w["networkPolicy"] * callers
            if self.of["Tenant"]:
                on_host = sum("hostPath" in str(each.json["spec"]) for each in others)
                pool = pod.terms.get("nodePool", {})
                pooled = [n for n, node in self.nodes.items() if selects(pool, labels(node))]
                outside = c.OUTSIDE_POOL * (bool(pooled) and pod.node not in pooled)
                yield "isolation", w["isolation"] * (c.RISKY_NEIGHBOUR * on_host + outside)
        for tenant, pod in {pod.tenant: pod for pod in pods if self.of["Tenant"]}.items():
            share = (sum(each.load for each in pods if each.tenant == tenant) / extent)[:2].max()
            excess = max(share - self.shares[tenant] / sum(self.shares.values()), 0)
            yield "fairness", c.FAIRNESS * pod.weight["fairness"] * excess**2 / scale

    def _powerful(self, pod):
        account = {"kind": "ServiceAccount", "namespace": home(pod.json)}
        account["name"] = pod.json["spec"].get("serviceAccountName")
        return any(account in binding["subjects"] for binding in self.of["ClusterRoleBinding"])

    def _policies(self, pod, direction):
        return [
            each["spec"]
            for each in self.of["NetworkPolicy"]
            if home(each) == home(pod.json)
            and direction in each["spec"]["policyTypes"]
            and selects(each["spec"]["podSelector"], labels(pod.json))
        ]

    def _admits(self, pod, direction, other):
        def names(peer):
            space = {"kubernetes.io/metadata.name": home(other.json)}
            own = {"matchLabels": {"kubernetes.io/metadata.name": home(pod.json)}}
            chosen = selects(peer.get("podSelector", {}), labels(other.json))
            return chosen and selects(peer.get("namespaceSelector", own), space)

        policies = self._policies(pod, direction)
        rules = [rule for each in policies for rule in each[direction.lower()]]
        peers = [rule.get("from") or rule.get("to") for rule in rules]
        return not policies or any(not each or any(map(names, each)) for each in peers)

    def _reaches(self, caller, pod):
        return self._admits(caller, "Egress", pod) and self._admits(pod, "Ingress", caller)

    def _repair(self):
        cost = 0.0
        for workload in {pod.workload for pod in self.pods}:
            pods = [pod for pod in self.pods if pod.workload == workload]
            pod, nodes = pods[0].json, [self.nodes[each.node] for each in pods]
            selected = [node for node in self.nodes.values() if selected_node(pod, node)]
            usable = [node for node in selected if tolerated_node(pod, node)]
            cost += HARD_VIOLATION_COST * sum(node not in usable for node in nodes)
            if self.policy.objective == "spread" and not self.policy.allow.gathering:
                even = math.ceil(len(pods) / max(len(usable), 1))
                stacks = Counter(each.node for each in pods).values()
                cost += STACK_COST * sum(max(count - even, 0) for count in stacks)
            wishes = pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(PREFERRED, ())
            terms = [(term, HARD_VIOLATION_COST) for term in repelling_terms(pod)]
            terms += [(w["podAffinityTerm"], PREFERENCE_COST * w["weight"] / 100) for w in wishes]
            for term, price in terms:
                domains = [labels(node)[term["topologyKey"]] for node in nodes]
                cost += price * sum(one == other for one, other in permutations(domains, 2)) / 2
            for spread in pod["spec"].get("topologySpreadConstraints", ()):
                counts = Counter({labels(node)[spread["topologyKey"]]: 0 for node in selected})
                counts.update(labels(n)[spread["topologyKey"]] for n in nodes if n in selected)
                allowed = min(counts.values()) + spread["maxSkew"]
                price = (
                    HARD_VIOLATION_COST
                    if spread["whenUnsatisfiable"] == "DoNotSchedule"
                    else PREFERENCE_COST
                )
                cost += price * sum(max(count - allowed, 0) for count in counts.values())
        return cost

    def _edges(self):
        """The nodes of the clients and of the servers, how near the Service looks, and the rate."""
        services = {f"{home(s)}/{s['metadata']['name']}": s["spec"] for s in self.of["Service"]}
        for client, server, rate in self.flows:
            ends = (
                [self.nodes[pod.node] for pod in self.pods if pod.workload == name]
                for name in (client, server)
            )
            yield *ends, ROUTING[services.get(server, {}).get("trafficDistribution")], rate

    def _network(self):
        traffic, cost = self.policy.traffic, 0.0
        tolls = np.diff([0, traffic.costs.node, traffic.costs.zone, traffic.costs.region])
        for clients, servers, routing, rate in self._edges():
            for level, toll in enumerate(tolls):
                x, y = _shares(clients, level), _shares(servers, level)
                local = sum(min(x[d], y[d]) if routing <= level else x[d] * y[d] for d in x)
                cost += toll * rate * (1 - local)
        return cost * min(1, 2 * traffic.weight) * 1.1 / traffic.worth_a_move

    def crossing(self, level):
        """The bytes a second that kube-proxy sends out of their node (0) or zone (1)."""

        def beside(client, servers, at):
            return [s for s in servers if labels(s)[LEVELS[at]] == labels(client)[LEVELS[at]]]

        total = 0.0
        for clients, servers, routing, rate in self._edges():
            for client in clients:
                nearest = (beside(client, servers, at) for at in range(routing, 2))
                called = next(filter(None, nearest), servers)
                total += (
                    rate / len(clients) * (1 - len(beside(client, called, level)) / len(called))
                )
        return total
