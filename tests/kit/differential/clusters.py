"""A random cluster, as manifests. The same seed gives the same one."""

import random
from collections import defaultdict

from rescheduler.cluster import kinds
from rescheduler.cluster.well_known import LEGACY_TOPOLOGY, REGION, ZONE
from rescheduler.sandbox import objects
from tests.kit.differential import specs
from tests.kit.differential.disks import Disks
from tests.kit.phrases import PRIORITY_CLASS, manifest

NODES = 10
BYSTANDERS = 30
NEWCOMERS = 20
MOVERS = 6

# What becomes of a bystander once it runs.
_FATES = {
    "": 30,
    "terminating": 1.5,
    "finished": 2,
    "resizing": 3,
    "resizing, infeasible": 1.5,
    "relabelled": 2,
    "with a deleted claim": 1,
}


class Cluster:
    """Bystanders are ownerless pods. Newcomers and movers are the Deployments under test."""

    def __init__(self, seed):
        self.seed = seed
        self.rng = rng = random.Random(seed)
        # Names of their own keep what the control plane remembers of other seeds from mattering.
        self.names = [f"s{seed}-n{index}" for index in range(NODES)]
        # What is of note about each node, and about each Deployment by name.
        self.tags = defaultdict(set)
        self.nodes = [self._node(name) for name in self.names]
        self._evicting = {name for name in self.names if "node: NoExecute taint" in self.tags[name]}
        self.disks = Disks(rng, self.names)
        self.classes = [
            *(objects.namespace(name, labels) for name, labels in specs.NAMESPACES.items()),
            manifest(kinds.RUNTIME_CLASS, "boxed", handler="boxed", overhead={"podFixed": _SMALL}),
            manifest(PRIORITY_CLASS, "patient", value=100, preemptionPolicy="Never"),
        ]
        limits = {"limits": [{"type": "Container", "defaultRequest": _SMALL}]}
        self.limit_range = manifest(kinds.LIMIT_RANGE, "defaults", specs.LIMITED, spec=limits)
        # Each is (pod, fate, node).
        self.bystanders = [self._bystander(f"pod{index}") for index in range(BYSTANDERS)]
        if rng.random() < 0.6:
            self.bystanders.append(self._nominated())
        self.movers = [self._mover(f"mover{index}") for index in range(MOVERS)]
        self.newcomers = [self._newcomer(f"new{index}") for index in range(NEWCOMERS)]

    def _node(self, name):
        rng, tags = self.rng, self.tags[name]
        labels = {
            key: rng.choice(values)
            for key, values in specs.NODE_LABELS.items()
            if rng.random() < (0.95 if key == ZONE else 0.8)
        }
        if zone := labels.get(ZONE):
            labels[REGION] = "west" if zone == "z3" else "east"
            if rng.random() < 0.25:
                labels[LEGACY_TOPOLOGY[ZONE]] = labels.pop(ZONE) if rng.random() < 0.25 else zone
        taints = []
        if rng.random() < 0.22:
            key, value = rng.choice(specs.TAINTS)
            effect = rng.choice(["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"])
            taints.append({"key": key, "value": value, "effect": effect})
            tags.add(f"node: {effect} taint")
        # The first node always has a slot and no cordon, for the scheduler's barrier.
        first = name == self.names[0]
        cordoned = not first and rng.random() < 0.03
        if cordoned:
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
            tags.add("node: cordoned")
        slots = 110 if first or rng.random() < 0.8 else rng.randint(4, 7)
        if slots < 110:
            tags.add("node: few pod slots")
        offers = {
            "ephemeral-storage": rng.choice(["10Gi", "20Gi"]),
            specs.GPU: rng.choice([None, 1, 2, 4]),
            specs.HUGE_PAGES: rng.choice([None, "512Mi", "1Gi"]),
        }
        cpu, memory = rng.choice([3, 4, 6, 6, 8]), rng.choice(["6Gi", "8Gi", "12Gi", "16Gi"])
        node = objects.node(name, cpu, memory, slots, None, None, labels, taints, offers)
        node["spec"]["unschedulable"] = cordoned
        return node

    def _bystander(self, name):
        rng = self.rng
        on = rng.choice(self.names)
        fate = rng.choices(list(_FATES), list(_FATES.values()))[0]
        pod = specs.draft(rng, name, self.names, tested=False)
        if on in self._evicting:
            pod.spec["tolerations"] = [{"operator": "Exists"}]
        if fate == "relabelled":
            # Its selector keeps the value that the label had when the pod was made.
            term = {"labelSelector": {}, "matchLabelKeys": ["tier"], "topologyKey": specs.HOSTNAME}
            pod.spec["affinity"] = {"podAntiAffinity": {specs.REQUIRED: [term]}}
        if fate == "with a deleted claim" or rng.random() < 0.25:
            self.disks.give(pod, on=on)
        if "podAntiAffinity" in pod.spec.get("affinity", ()):
            self.tags[on].add("node: has a pod with anti-affinity")
        if fate:
            self.tags[on].add(f"node: has a pod {fate}")
        return objects.pod(name, on, pod.namespace, labels=pod.labels, spec=pod.spec), fate, on

    def _nominated(self):
        on = self.rng.choice(self.names)
        pod = specs.draft(self.rng, "nominee", self.names, tested=False)
        pod.main["resources"].pop("limits", None)
        pod.main["resources"]["requests"] = {"cpu": "1"}
        pod.spec.pop("resources", None)
        # The gate keeps the scheduler from binding it or withdrawing the nomination.
        pod.spec["schedulingGates"] = [{"name": "example.com/waiting"}]
        self.tags[on].add("node: has a pod nominated")
        built = objects.pod("nominee", None, pod.namespace, labels=pod.labels, spec=pod.spec)
        return built, "nominated", on

    def _deployment(self, name, on, strategy=None):
        pod = specs.draft(self.rng, name, self.names, tested=True)
        if self.rng.random() < 0.25:
            for _ in range(self.rng.choice([1, 1, 2])):
                self.disks.give(pod, len(on))
        self.tags[name] = pod.tags
        return objects.deployment(
            name, on, pod.namespace, labels=pod.labels, spec=pod.spec, strategy=strategy
        )

    def _mover(self, name):
        lasting = [each for each in self.names if each not in self._evicting]
        on = self.rng.choices(lasting, k=self.rng.randint(1, 3))
        return self._deployment(name, on, self.rng.choice([None, None, {"type": "Recreate"}]))

    def _newcomer(self, name):
        """Only the Deployment: the real controllers make its ReplicaSet and its pod."""
        return self._deployment(name, [None])[0]


_SMALL = {"cpu": "500m", "memory": "256Mi"}
