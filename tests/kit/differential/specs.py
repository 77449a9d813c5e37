"""Random pod specs. Values come from small sets, so that limits are often met exactly."""

from rescheduler.cluster.records.selectors import REQUIRED
from rescheduler.cluster.well_known import HOSTNAME, REGION, TEMPLATE_HASH, ZONE

GPU, HUGE_PAGES, RACK = "example.com/gpu", "hugepages-2Mi", "example.com/rack"
NAMESPACES = {"red": {"env": "prod"}, "green": {"env": "dev"}, "blue": {"env": "prod"}}
# The one with a LimitRange.
LIMITED = "blue"
POD_LABELS = {"tier": ["web", "db", "cache", "queue"], "team": ["x", "y", "z"]}
NODE_LABELS = {
    ZONE: ["z1", "z2", "z3"],
    RACK: ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd"],
    "generation": ["1", "2", "3", "10", "new"],
}
TAINTS = [("dedicated", "db"), ("dedicated", "web"), ("spot", "")]


class Draft:
    """One pod's labels and spec, with the names of the constraints that went into it."""

    def __init__(self, rng, name, nodes):
        self.rng, self.name, self.nodes = rng, name, nodes
        self.namespace = rng.choice(["red", "red", "red", "green", LIMITED])
        self.labels = {"tier": rng.choice(POD_LABELS["tier"])}
        if rng.random() < 0.8:
            self.labels["team"] = rng.choice(POD_LABELS["team"])
        self.spec = {"containers": [self._container("main", [100, 250, 250, 500])]}
        self.tags = set()
        if self.namespace == LIMITED and not self.main["resources"]:
            self.tags.add("requests: LimitRange default")

    @property
    def main(self):
        return self.spec["containers"][0]

    def _container(self, name, millicores=(250, 500, 750)):
        amounts = {
            "cpu": f"{self.rng.choice(millicores)}m",
            "memory": f"{self.rng.choice([256, 512, 1024])}Mi",
        }
        stated = self.rng.choices([{"requests": amounts}, {"limits": amounts}, {}], [6, 1, 1])[0]
        return {"name": name, "image": "app", "resources": stated}

    def _some(self, values, most=2):
        return self.rng.sample(values, self.rng.randint(1, most))

    def _require(self, kind, value):
        self.spec.setdefault("affinity", {})[kind] = {REQUIRED: value}

    def large(self):
        name, amounts = self.rng.choice(
            [
                ("cpu", ["1", "1.5", "2000m"]),
                ("memory", ["2Gi", "3e9", "4096Mi"]),
                ("ephemeral-storage", ["4Gi", "6Gi", "10Gi"]),
            ]
        )
        resources = self.main["resources"]
        resources.get("limits", {}).pop(name, None)
        resources.setdefault("requests", {})[name] = self.rng.choice(amounts)
        self.tags.add(f"requests: {name}")

    def init_containers(self):
        for index in range(self.rng.randint(1, 3)):
            sidecar = self.rng.random() < 0.5
            container = self._container(f"init{index}", [250, 500] if sidecar else [500, 1500])
            if sidecar:
                container["restartPolicy"] = "Always"
            self.spec.setdefault("initContainers", []).append(container)
            self.tags.add("requests: sidecar" if sidecar else "requests: init container")

    def overhead(self):
        self.spec["runtimeClassName"] = "boxed"
        self.tags.add("requests: overhead")

    def extended(self):
        self.main["resources"].setdefault("limits", {})[GPU] = self.rng.choice("112")
        self.tags.add("extended resource")

    def huge_pages(self):
        resources = self.main["resources"]
        resources.setdefault("limits", {})[HUGE_PAGES] = self.rng.choice(["256Mi", "512Mi"])
        # The API server takes huge pages only beside CPU or memory.
        resources.setdefault("requests", {}).setdefault("cpu", "100m")
        self.tags.add("huge pages")

    def pod_level(self):
        # The pod's amounts must cover its containers', which a LimitRange could raise.
        if self.namespace == LIMITED:
            return
        for each in (*self.spec["containers"], *self.spec.get("initContainers", ())):
            each["resources"] = self.rng.choice([{}, {"requests": {"cpu": "250m"}}])
        amounts = {"cpu": self.rng.choice(["1", "1500m", "2"]), "memory": "1Gi"}
        self.spec["resources"] = {self.rng.choice(["requests", "limits"]): amounts}
        self.tags = {tag for tag in self.tags if tag.endswith(("sidecar", "container", "overhead"))}
        self.tags.add("requests: pod level")

    def host_port(self):
        rng = self.rng
        number = rng.choice([80, 443])
        port = {"containerPort": number, "protocol": rng.choice(["TCP", "TCP", "UDP"])}
        if rng.random() < 0.2:
            self.spec["hostNetwork"] = True
        else:
            port |= {"hostPort": number, "hostIP": rng.choice(["", "", "10.0.0.1", "10.0.0.2"])}
        rng.choice([self.main, *self.spec.get("initContainers", ())])["ports"] = [port]
        self.tags.add("host port")

    def tolerations(self):
        self.spec["tolerations"] = [self._toleration() for _ in range(self.rng.randint(1, 3))]
        self.tags.add("toleration")

    def _toleration(self):
        key, value = self.rng.choice(TAINTS)
        exists = {"key": key, "operator": "Exists"}
        forms = [{"key": key, "value": value}, exists, {"operator": "Exists"}]
        toleration = self.rng.choices(forms, [6, 6, 1])[0]
        toleration["effect"] = self.rng.choice(["", "", "NoSchedule", "NoExecute"])
        if toleration["effect"] == "NoExecute" and self.rng.random() < 0.2:
            toleration["tolerationSeconds"] = 3600
            self.tags.add("toleration: runs out")
        return toleration

    def node_selector(self):
        key = self.rng.choice([ZONE, "disk", "disk"])
        self.spec["nodeSelector"] = {key: self.rng.choice(NODE_LABELS[key])}
        self.tags.add("node selector")

    def node_affinity(self):
        terms = [self._node_term() for _ in range(self.rng.randint(1, 2))]
        self._require("nodeAffinity", {"nodeSelectorTerms": terms})

    def _node_term(self):
        rng, term = self.rng, {}
        if rng.random() < 0.8:
            term["matchExpressions"] = [self._node_test() for _ in range(rng.choice([1, 1, 2]))]
        if rng.random() < (0.15 if term else 0.9):
            operator = rng.choice(["In", "NotIn"])
            name = {"key": "metadata.name", "operator": operator}
            term["matchFields"] = [name | {"values": [rng.choice(self.nodes)]}]
            self.tags.add("node affinity: matchFields")
        return term

    def _node_test(self):
        operator = self.rng.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        self.tags.add(f"node affinity: {operator}")
        if operator in ("Gt", "Lt"):
            return {"key": "generation", "operator": operator, "values": [self.rng.choice("23")]}
        return self._expression(NODE_LABELS, operator)

    def _expression(self, vocabulary, operator):
        key = self.rng.choice(list(vocabulary))
        values = {"values": self._some(vocabulary[key])} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **values}

    def _pods(self):
        """A label selector, and the keys whose values the API server may add to it."""
        rng = self.rng
        operator = rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        selectors = [
            {"matchLabels": {"app": self.name}},
            {"matchLabels": {"tier": self.labels["tier"]}},
            {"matchLabels": {"tier": rng.choice(POD_LABELS["tier"])}},
            {"matchExpressions": [self._expression(POD_LABELS, operator)]},
            {},
            None,
        ]
        selector = rng.choices(selectors, [5, 6, 5, 4, 1, 0.3])[0]
        if selector is None:
            return {}, []
        free = [key for key in ("team", "team", TEMPLATE_HASH) if key not in str(selector)]
        return {"labelSelector": selector}, free

    def _pod_term(self, what, keys):
        rng = self.rng
        term, free = self._pods()
        term["topologyKey"] = rng.choice(keys)
        self.tags.add(f"{what}: by {term['topologyKey'].rpartition('/')[2]}")
        options = {}
        if rng.random() < 0.25:
            options["namespaces"] = self._some(list(NAMESPACES))
        if rng.random() < 0.25:
            env = {"matchLabels": {"env": rng.choice(["prod", "dev"])}}
            options["namespaceSelector"] = rng.choice([{}, env, env])
        if free and rng.random() < 0.35:
            options[rng.choice(["matchLabelKeys", "mismatchLabelKeys"])] = [rng.choice(free)]
        self.tags.update(f"{what}: {name}" for name in options)
        return term | options

    def affinity(self):
        keys = [HOSTNAME, ZONE, ZONE, RACK, REGION]
        terms = [self._pod_term("pod affinity", keys)]
        if self.rng.random() < 0.35:
            second = self._pod_term("pod affinity", keys)
            # Unrelated terms seldom have a pod in common, and then no node tells us anything.
            terms.append(terms[0] | second if self.rng.random() < 0.3 else terms[0] | _key(second))
            self.tags.add("pod affinity: two terms")
        self._require("podAffinity", terms)

    def anti_affinity(self):
        keys = [HOSTNAME, HOSTNAME, HOSTNAME, RACK, ZONE]
        count = self.rng.choice([1, 1, 1, 2])
        terms = [self._pod_term("anti-affinity", keys) for _ in range(count)]
        self._require("podAntiAffinity", terms)

    def spread(self):
        keys = self._some([HOSTNAME, ZONE, RACK])
        self.spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]

    def _spread(self, key):
        rng = self.rng
        constraint, free = self._pods()
        constraint |= {"topologyKey": key, "maxSkew": rng.choice([1, 1, 1, 2])}
        if rng.random() < 0.1:
            return constraint | {"whenUnsatisfiable": "ScheduleAnyway"}
        options = {
            "minDomains": rng.choice([2, 3, 4, 5]),
            "nodeAffinityPolicy": rng.choice(["Honor", "Ignore"]),
            "nodeTaintsPolicy": rng.choice(["Honor", "Honor", "Ignore"]),
            "matchLabelKeys": free and [rng.choice(free)],
        }
        options = {name: value for name, value in options.items() if value and rng.random() < 0.3}
        self.tags.update(f"spread: {name}" for name in (f"by {key.rpartition('/')[2]}", *options))
        return constraint | options | {"whenUnsatisfiable": "DoNotSchedule"}

    def priority(self):
        self.spec["priorityClassName"] = "patient"
        self.tags.add("high priority")

    def scratch(self):
        self.spec["volumes"] = [{"name": "scratch", "emptyDir": {}}]


def _key(term):
    return {"topologyKey": term["topologyKey"]}


# How often each is drawn: for a pod under test, and for one that is merely there.
_ODDS = (
    (Draft.large, 0.25, 0.08),
    (Draft.init_containers, 0.2, 0.1),
    (Draft.overhead, 0.1, 0.05),
    (Draft.extended, 0.08, 0.08),
    (Draft.huge_pages, 0.08, 0.08),
    (Draft.pod_level, 0.08, 0.04),
    (Draft.host_port, 0.15, 0.2),
    (Draft.tolerations, 0.45, 0.0),
    (Draft.node_selector, 0.08, 0.0),
    (Draft.node_affinity, 0.25, 0.0),
    (Draft.affinity, 0.2, 0.03),
    (Draft.anti_affinity, 0.22, 0.1),
    (Draft.spread, 0.3, 0.03),
    (Draft.priority, 0.05, 0.05),
    (Draft.scratch, 0.05, 0.05),
)


def draft(rng, name, nodes, tested):
    pod = Draft(rng, name, nodes)
    for add, if_tested, otherwise in _ODDS:
        if rng.random() < (if_tested if tested else otherwise):
            add(pod)
    return pod
