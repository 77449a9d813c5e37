"""The cluster cost and the traffic model of docs/reference/cost.md, the slow and obvious way.

It reads plain objects and sets pod against pod, where the kernels keep sums and counts. Of the
planner it takes the constants, and two things that no move changes and that have tests of their
own: each node's load thresholds, and what a workload's stacked replica costs. It knows what
`random_clusters` makes, and no more.
"""

import math
from collections import Counter, defaultdict
from types import SimpleNamespace

import msgspec
import numpy as np

from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.well_known import ZONE
from rescheduler.planner.costs import criteria as c
from rescheduler.planner.costs.availability import ZONE_SKEW_COST
from rescheduler.planner.costs.constraints import SOFT_SPREAD_WEIGHT, SOFT_TAINT_WEIGHT
from rescheduler.planner.costs.heat import HEAT, PACKING_BAND, WARM_BAND
from rescheduler.planner.costs.other_terms import NODE_COST, TRAFFIC_MARGIN
from tests.kit.checker import (
    amounts,
    demand,
    home,
    labels,
    selected_node,
    selects,
    tolerated_node,
)

RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
LEVELS = ("kubernetes.io/hostname", ZONE, "topology.kubernetes.io/region")
ROUTING = {"PreferSameNode": 0, "PreferSameZone": 1, None: 3}


def _shares(nodes, level):
    """Of a workload's replicas, in each node, zone or region."""
    counts = Counter(labels(node).get(LEVELS[level]) for node in nodes)
    return defaultdict(float, {domain: count / len(nodes) for domain, count in counts.items()})


class Twin:
    def __init__(self, objects, policy, flows=(), usage=None, thresholds=None, stack_costs=None):
        """`thresholds` has those of RESOURCES by node, and `stack_costs` two by workload."""
        self.policy, self.flows = policy, flows
        self.thresholds, self.stack_costs = thresholds, stack_costs
        self.of = defaultdict(list)
        for each in objects:
            self.of[each["kind"]].append(each)
        self.nodes = {node["metadata"]["name"]: node for node in self.of["Node"]}
        offers = [amounts(node["status"]["allocatable"]) for node in self.nodes.values()]
        capacity = np.array([[each[name] for name in RESOURCES] for each in offers], float)
        self.mean = capacity.mean(axis=0)
        self.extent = dict(zip(self.nodes, capacity / self.mean, strict=True))
        self.usage = usage or {}
        self.pods = [self._pod(pod, self.usage) for pod in self.of["Pod"]]
        # What is not hot at the start gains nothing from less use.
        self.tolerated = dict.fromkeys(self.nodes, 0)
        for name, extent in self.extent.items() if policy.objective != "pack" else ():
            over = self._over([pod for pod in self.pods if pod.node == name], extent)
            if round(over[0], 4) <= WARM_BAND and not over[1]:
                self.tolerated[name] = over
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
        use = usage.get((home(pod), pod["metadata"]["name"]))
        load = requests / self.mean
        asked = requests[:2] / [1, 1000 * 2**20]
        used = asked if use is None else np.array([use.millicores, round(use.memory_bytes / 2**20)])
        if self.policy.objective == "pack":
            used = [used[0], max(used[1], (self.policy.load.hot + PACKING_BAND) * asked[1])]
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
            used=np.floor(used),
            worth=np.array([1 if use is None else c.IDLE_REQUESTS] * 2 + [1, 1]),
            size=load[:2].mean(),
            limits=limits / self.mean,
            qos=1.0 if not requests[:2].any() else 0.25 if guaranteed else 0.6,
            priority=pod["spec"].get("priority", 0),
        )

    def cost(self):
        """Tier by tier: broken hard constraints, weights of unmet preferences, and the rest."""
        broken = [each for pod in self.pods for each in self._broken(pod)]
        must = sum(units for weight, units in broken if not weight)
        return must, sum(weight * units for weight, units in broken), sum(self.terms().values())

    def terms(self):
        terms = Counter(traffic=self._network(), repair=self._availability())
        for name, extent in self.extent.items():
            pods = [pod for pod in self.pods if pod.node == name]
            terms["heat"] += self._heat(name, pods, extent) if self.usage else 0
            if pods:
                terms["packing"] += self._node_cost(name)
                for criterion, cost in self._on_node(pods, extent, self.thresholds[name]):
                    terms[criterion] += cost
        return terms

    def _over(self, pods, extent):
        """It knows of one reading of use, and so of one part of the day."""
        hot = self.policy.load.hot
        levels = [hot - WARM_BAND, hot]
        if self.policy.objective == "pack":
            levels = [hot + PACKING_BAND] * 2
        offers = (extent * self.mean)[:2] / [1, 1000 * 2**20]
        return (sum(pod.used for pod in pods) - np.round(offers * levels)).clip(0) / offers

    def _heat(self, name, pods, extent):
        over = np.maximum(self._over(pods, extent), self.tolerated[name])
        weights = msgspec.to_builtins(self.policy.weights)
        emphasis = min(1, 2 - 2 * self.policy.traffic.weight) if self.flows else 1
        w = np.array([weights["cpu"], weights["memory"]]) * emphasis / sum(weights.values())
        return HEAT * self.policy.balance * w @ (over**2 * extent[:2])

    def _node_cost(self, name):
        """With no prices, half of it goes by the node's cores and a tenth of its GiB."""
        sizes = {
            each: (extent * self.mean)[:2] @ [1e-3, 1e-4 / 2**30]
            for each, extent in self.extent.items()
        }
        packs = self.policy.objective == "pack"
        return packs * NODE_COST * (1 + sizes[name] * len(sizes) / sum(sizes.values())) / 2

    def _on_node(self, pods, extent, thresholds):
        balance = self.policy.balance * (self.policy.objective == "spread")
        above = np.maximum(sum(pod.load for pod in pods) / extent - thresholds, 0)
        over = np.maximum(sum(pod.limits for pod in pods) / extent - 1, 0)[:2].mean()
        scale = (1 / extent[:2]).mean()
        for pod in pods:
            w = pod.weight
            weights = {"cpu": w["cpu"], "memory": w["memory"], "storage": w["storage"] / 2}
            weights["podSlots"] = w["cpu"] + w["memory"]
            for r, (name, weight) in enumerate(weights.items()):
                yield name, balance * c.LOAD * weight * pod.worth[r] * pod.load[r] * above[r]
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

    def _domain(self, pod, key):
        return labels(self.nodes[pod.node])[key]

    def _matching(self, pod, term):
        """The other pods that a term of this one selects."""
        others = (
            each for each in self.pods if each is not pod and home(each.json) == home(pod.json)
        )
        return [each for each in others if selects(term["labelSelector"], labels(each.json))]

    def _broken(self, pod):
        """Each constraint's weight, 0 if it is hard, and this pod's part in breaking it."""
        spec, node = pod.json["spec"], self.nodes[pod.node]
        yield 0, (not selected_node(pod.json, node)) + (not tolerated_node(pod.json, node))
        soft = (taint for taint in node["spec"].get("taints", ()) if "Prefer" in taint["effect"])
        yield SOFT_TAINT_WEIGHT, sum(taint not in spec.get("tolerations", ()) for taint in soft)
        affinity = spec.get("affinity", {})
        for each in affinity.get("nodeAffinity", {}).get(PREFERRED, ()):
            yield each["weight"], not selects(each["preference"], labels(node))
        for kind in ("podAffinity", "podAntiAffinity"):
            terms = [(0, term) for term in affinity.get(kind, {}).get(REQUIRED, ())]
            preferred = affinity.get(kind, {}).get(PREFERRED, ())
            for weight, term in terms + [(w["weight"], w["podAffinityTerm"]) for w in preferred]:
                matching, key = self._matching(pod, term), term["topologyKey"]
                near = sum(self._domain(each, key) == self._domain(pod, key) for each in matching)
                itself = selects(term["labelSelector"], labels(pod.json))
                if kind == "podAffinity":
                    yield weight, not near and (bool(matching) or not itself)
                else:
                    # Replicas that avoid each other meet each pair twice.
                    yield weight, near / (1 + itself)
        for spread in spec.get("topologySpreadConstraints", ()):
            key, counted = spread["topologyKey"], [pod, *self._matching(pod, spread)]
            selected = [name for name, each in self.nodes.items() if selected_node(pod.json, each)]
            counts = Counter({labels(self.nodes[name])[key]: 0 for name in selected})
            counts.update(self._domain(each, key) for each in counted if each.node in selected)
            over = (max(n - min(counts.values()) - spread["maxSkew"], 0) for n in counts.values())
            weight = SOFT_SPREAD_WEIGHT * (spread["whenUnsatisfiable"] == "ScheduleAnyway")
            yield weight, sum(n * (n + 1) / 2 for n in over) / len(counted)

    def _availability(self):
        cost = 0.0
        for workload, (stacked, zoned) in self.stack_costs.items():
            pods = [pod for pod in self.pods if pod.workload == workload]
            first, nodes = pods[0], self.nodes.values()
            usable = [
                n for n in nodes if selected_node(first.json, n) and tolerated_node(first.json, n)
            ]
            pooled = [
                n for n in usable if selects(first.terms.get("nodePool", {}), labels(n))
            ] or usable
            zones, all_zones = (max(len(_shares(each, 1)), 1) for each in (pooled, usable))
            on_node = Counter(pod.node for pod in pods).values()
            in_zone = Counter(self._domain(pod, ZONE) for pod in pods).values()
            even = math.ceil(len(pods) / zones)
            limits = [(stacked, on_node, math.ceil(len(pods) / max(len(pooled), 1)))]
            if self.policy.objective == "pack":
                pass
            elif zones < all_zones:
                limits += [(zoned, in_zone, even)]
            elif zones > 1:
                limits += [(zoned, in_zone, 1), (ZONE_SKEW_COST * (even > 1), in_zone, even)]
            cost += sum(each * max(n - most, 0) for each, counts, most in limits for n in counts)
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
        byte_costs = np.diff([0, traffic.costs.node, traffic.costs.zone, traffic.costs.region])
        for clients, servers, routing, rate in self._edges():
            for level, byte_cost in enumerate(byte_costs):
                x, y = _shares(clients, level), _shares(servers, level)
                if routing > level:
                    local = sum(x[d] * min(y[d], self._most(len(servers), level, d)) for d in x)
                else:
                    local = sum(x[d] * (y[d] > 0) if level else min(x[d], y[d]) for d in x)
                cost += byte_cost * rate * (1 - local)
        cost += byte_costs[1] * self._excess()
        return cost * min(1, 2 * traffic.weight) * TRAFFIC_MARGIN / traffic.worth_a_move

    def _excess(self):
        """What it counts as that zones ask more of their endpoints than `maxServerLoad` allows."""
        limit, excess, calls = self.policy.traffic.max_server_load, 0.0, defaultdict(list)
        for (client, server, _), edge in zip(self.flows, self._edges(), strict=True):
            if limit and client != server and edge[2] == ROUTING["PreferSameZone"]:
                calls[server].append(edge)
        for edges in calls.values():
            total = sum(rate for *_, rate in edges)
            for zone, share in _shares(edges[0][1], 1).items():
                asked = sum(rate * _shares(clients, 1)[zone] for clients, *_, rate in edges)
                excess += math.sqrt(max(asked * (1 - 1e-9) - limit * total * share, 0) * asked)
        return excess

    def _most(self, replicas, level, domain):
        """The share of a plain Service's endpoints that counts in one domain."""
        there = _shares(list(self.nodes.values()), level)[domain]
        return 1 if self.policy.allow.gathering else math.ceil(replicas * there - 1e-9) / replicas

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
