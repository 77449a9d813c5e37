"""Small, badly placed clusters with every feature in use, from a seed."""

import random
from typing import NamedTuple

from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.config.policy import Policy
from rescheduler.planner import History
from rescheduler.planner.costs.availability import ZONE_SKEW_COST
from rescheduler.planner.costs.table import TERMS
from rescheduler.planner.kernels.arrays import NODE_LEVEL, STACK
from rescheduler.planner.model import Model
from rescheduler.sandbox import objects as o
from tests.kit import cases as c
from tests.kit.checker import amounts, demand, selected_node, tolerated_node
from tests.kit.phrases import apart_from, close_to, near, prefers, spread, term, where
from tests.kit.planning import MB, NOW, planned, policy, snapshot
from tests.kit.twin import Twin

SPACES = ("red", "green", "blue", "grey")


class Case(NamedTuple):
    objects: list
    policy: Policy
    flows: list
    usage: dict

    def plan(self, **how):
        return planned(self.objects, config=self.policy, flows=self.flows, usage=self.usage, **how)

    def model(self, history=None):
        taken = snapshot(self.objects, flows=self.flows, usage=self.usage)
        return Model(taken, self.policy, history or History(), NOW)

    def twin(self):
        model = self.model()
        arrays, terms = model.arrays, model.arrays.gauge_kinds["term"].tolist()
        keys = [term.key for term in TERMS]
        gauges = [terms.index(keys.index(key)) for key in ("cpu", "memory", "storage", "podSlots")]
        thresholds = dict(zip(model.nodes, arrays.thresholds[gauges].T, strict=True))
        stack_costs = {}
        for each, row in zip(model.index.classes, arrays.classes, strict=True):
            for rule in arrays.rules[row["first_rule"] : row["end_rule"]]:
                if rule["kind"] == STACK and rule["cost"] != ZONE_SKEW_COST:
                    costs = stack_costs.setdefault(f"{each.namespace}/{each.workload.name}", [0, 0])
                    costs[int(rule["key"] != NODE_LEVEL)] = rule["cost"]
        return Twin(self.objects, self.policy, self.flows, self.usage, thresholds, stack_costs)

    def after(self, moves):
        return self._replace(objects=c.applied(self.objects, moves))


def random_case(seed):
    rng = random.Random(seed)
    nodes = [_node(rng, n) for n in range(rng.randint(3, 9))]
    free = {node["metadata"]["name"]: amounts(node["status"]["allocatable"]) for node in nodes}
    objects, names, usage = [nodes, map(o.namespace, SPACES), _tenancy(rng)], [], {}
    for w in range(rng.randint(2, 3) * len(nodes)):
        name, space = f"app{w}", rng.choice([*SPACES * 3, "kube-system"])
        neighbours = [each.partition("/")[2] for each in names if each.startswith(f"{space}/")]
        build = o.stateful_set if rng.random() < 0.1 else o.deployment
        spec = _spec(rng, name, rng.choice([*neighbours, name]))
        if not (on := _seats(rng, o.pod(name, spec=spec), nodes, free)):
            continue
        strategy = c.RECREATE if rng.random() < 0.2 else None
        pin = c.PIN if rng.random() < 0.1 else None
        built = build(name, on, space, spec=spec, strategy=strategy, annotations=pin)
        objects.append(built)
        names.append(f"{space}/{name}")
        if routing := rng.choice([None, "PreferSameZone", "PreferSameNode"]):
            objects.append(o.service(name, space, trafficDistribution=routing))
        if rng.random() < 0.3:
            down = rng.randint(0, 1)
            objects.append(o.disruption_budget(name, space, max_unavailable=down, healthy=len(on)))
        if rng.random() < 0.2:
            use = Use(rng.randint(50, 900), rng.randint(1, 20) * 1e8)
            usage |= {(space, pod["metadata"]["name"]): use for pod in c.pods_of(built)}
    flows = [(*rng.sample(names, 2), rng.choice([0.001, 2, 10, 60]) * MB) for _ in names[2:]]
    return Case(o.flatten(objects), _policy(rng), flows, usage)


def _node(rng, n):
    zone = n % 3
    return o.node(
        f"n{n}",
        cpu=rng.choice([4, 4, 8]),
        memory=rng.choice(["8Gi", "16Gi"]),
        pods=rng.choice([8, 110]),
        zone=f"z{zone}",
        region=f"r{zone // 2}",
        labels={"disk": "ssd" if n % 2 else "hdd"},
        taints=[rng.choice([c.TAINT, c.SOFT_TAINT])] if n > 2 and rng.random() < 0.35 else [],
    )


def _spec(rng, name, other):
    cpu, memory = rng.choice([100, 250, 500, 1000]), rng.choice([128, 512, 2048])
    requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    requests["ephemeral-storage"] = f"{rng.choice([0, 1, 10])}Gi"
    factor = rng.choice([1, 2, 4])
    spec = c.sized(requests, {"cpu": f"{cpu * factor}m", "memory": f"{memory * factor}Mi"})
    weight, key = rng.choice([1, 30, 100]), rng.choice([HOSTNAME, ZONE])
    when = rng.choice(["DoNotSchedule", "ScheduleAnyway"])
    for chance, part in (
        (0.3, {"priority": rng.choice([100, 1000])}),
        (0.15, {"nodeSelector": {"disk": "ssd"}}),
        (0.3, {"tolerations": [c.TAINT]}),
        (0.2, {"serviceAccountName": "operator"}),
        (0.1, c.HOST_PATH),
        (0.3, c.repelling(name, rng.choice([HOSTNAME, ZONE]), soft=rng.random() < 0.5)),
        (0.08, {"affinity": apart_from(term(other, key), rng.choice([None, weight]))}),
        (0.08, {"affinity": close_to(term(other, key), weight)}),
        (0.04, {"affinity": near(term(other, ZONE))}),
        (0.1, {"affinity": prefers(where("disk", "In", "hdd"), weight)}),
        (0.25, spread(name, rng.choice([ZONE, ZONE, HOSTNAME]), whenUnsatisfiable=when)),
    ):
        spec |= part if rng.random() < chance else {}
    return spec


def _seats(rng, pod, nodes, free):
    """Mostly on the first nodes with room, and now and then in breach of a constraint."""
    on, need = [], demand(pod)
    for _ in range(rng.choice([1, 1, 2, 3, 5])):
        fitting = [
            node["metadata"]["name"]
            for node in nodes
            if need <= free[node["metadata"]["name"]]
            and ((selected_node(pod, node) and tolerated_node(pod, node)) or rng.random() < 0.05)
        ]
        if fitting:
            on.append(fitting[int(rng.random() ** 2 * len(fitting))])
            free[on[-1]] -= need
    return on


def _tenancy(rng):
    pool = {"matchLabels": {"disk": "hdd"}}
    rules = [[], [{}], [{"from": [c.in_namespace(rng.choice(SPACES))]}]]
    optional = [
        c.tenant("red", share=rng.choice([1, 3]), weights={"rbac": 0.5}),
        c.tenant("cool", namespaces=["green", "blue"], nodePool=pool, budget={"concurrent": 1}),
        c.quota("red"),
        c.powerful(c.account("green", "operator"), c.account("grey", "operator")),
        c.network_policy("red", ingress=rng.choice(rules)),
        c.network_policy("blue", ingress=rng.choice(rules), egress=[]),
        c.network_policy("grey", egress=[{"to": [c.in_namespace(rng.choice(SPACES))]}]),
    ]
    return [each for each in optional if rng.random() < 0.7]


def _policy(rng):
    return policy(
        objective=rng.choice(["spread", "spread", "spread", "pack"]),
        movePrice=rng.choice([0.3, 1, 3]),
        balance=rng.choice([0.3, 1]),
        allow={"localStorage": True, "statefulSets": True, "gathering": rng.random() < 0.2},
        traffic={"weight": rng.choice([0.2, 0.5, 0.8])},
        budgets={
            "concurrent": rng.choice([2, 10, "20%"]),
            "perNode": rng.choice([1, 3]),
            "perNamespace": rng.choice([1, 5]),
            "perWorkload": rng.choice([1, "100%"]),
        },
    )
