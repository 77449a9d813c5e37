"""Whether each move of a plan fits at its turn. It shares no code with the planner.

It takes objects and moves as JSON, and judges resources, pod slots, cordons, node selectors and
required node affinity, taints, required pod anti-affinity in both directions, and hard topology
spread: both as the scheduler filters by it, and that no move leaves one more broken.
"""

import math
import re
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNITS = {"": 1, "m": Fraction(1, 1000), "k": 1000}
_UNITS |= {unit: 1000**power for power, unit in enumerate("MGTP", 2)}
_UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTP", 1)}


@cache
def _thousandths(text):
    number, unit = re.fullmatch(r"([\d.]+(?:e[+-]?\d+)?)([a-zA-Z]*)", str(text)).groups()
    return math.ceil(Fraction(number) * _UNITS[unit] * 1000)


def amounts(quantities):
    """In thousandths of a core, a byte or a piece."""
    return Counter({name: _thousandths(text) for name, text in (quantities or {}).items()})


def demand(pod, part="requests"):
    def stated(holder):
        resources = holder.get("resources") or {}
        return amounts((resources.get("limits") or {}) | (resources.get(part) or {}))

    spec, running, starting = pod["spec"], Counter(), Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running += stated(container)
        else:
            starting |= running + stated(container)
    for container in spec["containers"]:
        running += stated(container)
    total = Counter({**(running | starting), **stated(spec)})
    return total + amounts(spec.get("overhead")) + amounts({"pods": 1})


def labels(item):
    return item["metadata"].get("labels") or {}


def home(item):
    return item["metadata"].get("namespace", "default")


def key(item):
    return f"{home(item)}/{item['metadata']['name']}"


def selects(selector, values):
    def holds(each):
        value, listed = values.get(each["key"]), each.get("values", ())
        if each["operator"] in ("Gt", "Lt"):
            sign = 1 if each["operator"] == "Gt" else -1
            return (value or "").isdigit() and sign * (int(value) - int(listed[0])) > 0
        present = value in listed if each["operator"] in ("In", "NotIn") else value is not None
        return present == (each["operator"] in ("In", "Exists"))

    return (
        selector is not None
        and (selector.get("matchLabels") or {}).items() <= values.items()
        and all(map(holds, selector.get("matchExpressions") or ()))
    )


def selected_node(pod, node):
    spec, name = pod["spec"], {"metadata.name": node["metadata"]["name"]}
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    return selects({"matchLabels": spec.get("nodeSelector")}, labels(node)) and (
        required is None
        or any(
            selects(term, labels(node))
            and selects({"matchExpressions": term.get("matchFields")}, name)
            for term in required["nodeSelectorTerms"]
        )
    )


def tolerated_node(pod, node):
    def tolerates(each, taint):
        return (
            each.get("effect", "") in ("", taint["effect"])
            and each.get("key", "") in ("", taint["key"])
            and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        )

    return all(
        any(tolerates(each, taint) for each in pod["spec"].get("tolerations", ()))
        for taint in node["spec"].get("taints", ())
        if taint["effect"] != "PreferNoSchedule"
    )


def repelling_terms(pod):
    return pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ())


def hard_spreads(pod):
    spreads = pod["spec"].get("topologySpreadConstraints", ())
    return [each for each in spreads if each["whenUnsatisfiable"] == "DoNotSchedule"]


class _Cluster:
    def __init__(self, objects):
        kind = defaultdict(list)
        for each in objects:
            kind[each["kind"]].append(each)
        self.nodes = {node["metadata"]["name"]: node for node in kind["Node"]}
        self.namespaces = {each["metadata"]["name"]: labels(each) for each in kind["Namespace"]}
        self.used, self.on, self.repellers = defaultdict(Counter), defaultdict(list), []
        self.pods, self.by_app = {}, defaultdict(list)
        self._eligible = {}
        for pod in kind["Pod"]:
            finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
            if not finished and pod["spec"].get("nodeName") in self.nodes:
                self.add(pod, pod["spec"]["nodeName"])

    def add(self, pod, node):
        self.pods[key(pod)] = pod, node
        self.used[node] += demand(pod)
        self.on[node].append(pod)
        for group in self._groups(pod):
            group.append((pod, node))
        self.repellers += [(pod, node)] if repelling_terms(pod) else []

    def remove(self, pod, node):
        self.used[node] -= demand(pod)
        self.on[node] = [each for each in self.on[node] if each is not pod]
        for group in (self.repellers, *self._groups(pod)):
            group[:] = [(p, n) for p, n in group if p is not pod or n != node]

    def _groups(self, pod):
        return [self.by_app[home(pod), app] for app in {None, labels(pod).get("app")}]

    def spread_counts(self, pod, spread):
        """The pods that a spread constraint counts in each of its domains, and their lowest."""
        spec, topology = pod["spec"], spread["topologyKey"]
        keys = [each["topologyKey"] for each in hard_spreads(pod)]
        policies = spread.get("nodeAffinityPolicy"), spread.get("nodeTaintsPolicy")
        asks = str([keys, policies, *map(spec.get, ("nodeSelector", "affinity", "tolerations"))])
        if asks not in self._eligible:
            self._eligible[asks] = {
                name: labels(node)
                for name, node in self.nodes.items()
                if labels(node).keys() >= set(keys)
                and (policies[0] == "Ignore" or selected_node(pod, node))
                and (policies[1] != "Honor" or tolerated_node(pod, node))
            }
        eligible, selector = self._eligible[asks], spread.get("labelSelector")
        counts = Counter(dict.fromkeys((each[topology] for each in eligible.values()), 0))
        app = ((selector or {}).get("matchLabels") or {}).get("app")
        for other, node in self.by_app[home(pod), app]:
            if node in eligible and selects(selector, labels(other)):
                counts[eligible[node][topology]] += 1
        enough = len(counts) >= spread.get("minDomains", 1)
        return counts, min(counts.values(), default=0) if enough else 0

    def excess_skew(self, pod):
        """By how much the pod's hard spread constraints are broken."""
        skews = ((each["maxSkew"], *self.spread_counts(pod, each)) for each in hard_spreads(pod))
        return sum(max(max(c.values(), default=0) - low - most, 0) for most, c, low in skews)

    def objections(self, pod, target):
        node = self.nodes[target]
        room = amounts(node["status"]["allocatable"])
        for name, need in demand(pod).items():
            if self.used[target][name] + need > room[name]:
                yield f"has too little {name}"
        if node["spec"].get("unschedulable"):
            yield "is cordoned"
        if not selected_node(pod, node):
            yield "is not selected"
        if not tolerated_node(pod, node):
            yield "is tainted"
        for spread in hard_spreads(pod):
            (counts, lowest), domain = self.spread_counts(pod, spread), spread["topologyKey"]
            itself = selects(spread.get("labelSelector"), labels(pod))
            skew = counts[labels(node).get(domain)] + itself - lowest
            if domain not in labels(node) or skew > spread["maxSkew"]:
                yield f"exceeds the skew over {domain}"
        for term in repelling_terms(pod):
            for near in (n for n in self.nodes if self._together(term, n, target)):
                yield from (f"is near {key(p)}" for p in self.on[near] if self._hits(term, pod, p))
        for other, where in self.repellers:
            for term in repelling_terms(other):
                if self._together(term, where, target) and self._hits(term, other, pod):
                    yield f"is near {key(other)}"

    def _together(self, term, one, other):
        one, other = (labels(self.nodes[n]).get(term["topologyKey"]) for n in (one, other))
        return one is not None and one == other

    def _hits(self, term, holder, pod):
        named, chosen = term.get("namespaces") or (), term.get("namespaceSelector")
        if named or chosen is not None:
            within = home(pod) in named or selects(chosen, self.namespaces.get(home(pod), {}))
        else:
            within = home(pod) == home(holder)
        return within and selects(term.get("labelSelector"), labels(pod))


def broken_spreads(objects):
    """How many pods have a hard spread constraint that is broken."""
    cluster = _Cluster(objects)
    return sum(cluster.excess_skew(pod) > 0 for pod, _ in cluster.pods.values())


def violations(objects, plan, together=False):
    """What is wrong with the plan. Moves that start `together` free nothing for each other."""
    cluster, found = _Cluster(objects), []
    for turn, move in enumerate(plan["moves"], 1):
        pod, origin = cluster.pods.get(move["pod"], (None, None))
        target = move["to"]
        if origin != move["from"] or target == origin or target not in cluster.nodes:
            found.append(f"move {turn}: {move['pod']} cannot go from {move['from']} to {target}")
            continue
        # The scheduler sees the old pod beside the new one only in a surge. An evicted pod may
        # still hold its room, but that is on another node.
        surges, excess = move.get("method", "surge") == "surge", cluster.excess_skew(pod)
        if not surges:
            cluster.remove(pod, origin)
        objections = dict.fromkeys(cluster.objections(pod, target))
        if surges:
            cluster.remove(pod, origin)
        cluster.add(pod, target)
        if not together and cluster.excess_skew(pod) > excess:
            objections["leaves a spread more broken"] = None
        if together:
            cluster.add(pod, origin)
            cluster.pods[key(pod)] = pod, target
        found += [f"move {turn}: {move['pod']}: {target} {why}" for why in objections]
    return found
