"""The cautions hold together, on seeded random clusters with every kind of node in them."""

import random
from collections import defaultdict

import msgspec
import pytest
from msgspec.structs import replace

from rescheduler.planner.filters.node_resources import CPU
from rescheduler.sandbox.objects import flatten, pod
from tests.kit import cases as c
from tests.kit.checker import home, labels, violations
from tests.kit.random_clusters import random_case

ARCH, CAPACITY = "kubernetes.io/arch", "karpenter.sh/capacity-type"
SEEDS = range(8)


def mixed_case(seed):
    case, rng = random_case(seed), random.Random(seed)
    objects = flatten(case.objects)
    for node in (each for each in objects if each["kind"] == "Node"):
        labels(node)[ARCH] = rng.choice(["amd64", "amd64", "arm64"])
        labels(node)[CAPACITY] = rng.choice(["spot", "on-demand"])
        node["status"]["nodeInfo"] = {"kubeletVersion": rng.choice(["v1.34.1"] * 3 + ["v1.33.5"])}
        node["status"]["allocatable"]["nvidia.com/gpu"] = rng.choice(["0", "0", "0", "1"])
    quick = replace(case.policy, search=replace(case.policy.search, effort=0.1))
    return case._replace(objects=objects, policy=quick)


def node_labels(case):
    return {
        each["metadata"]["name"]: labels(each) for each in case.objects if each["kind"] == "Node"
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_each_move_fits_and_keeps_to_a_known_architecture_and_to_dependable_capacity(seed):
    case = mixed_case(seed)
    plan, nodes, places = case.plan(), node_labels(case), defaultdict(list)
    assert violations(case.objects, msgspec.to_builtins(plan)) == []
    for each in c.pods_of(case.objects):
        places[home(each), labels(each)["app"]].append(each["spec"]["nodeName"])
    served = {key: {nodes[name][ARCH] for name in names} for key, names in places.items()}
    for move in plan.moves:
        key = move.pod.partition("/")[0], move.workload.partition("/")[2]
        assert nodes[move.target][ARCH] in served[key]
        places[key].remove(move.origin)
        places[key].append(move.target)
        if move.tier == "weighed" and nodes[move.origin][CAPACITY] != "spot":
            assert any(nodes[name][CAPACITY] != "spot" for name in places[key])


def test_those_clusters_have_moves_to_spot_nodes_and_on_both_architectures():
    cases = map(mixed_case, SEEDS)
    reached = [node_labels(case)[move.target] for case in cases for move in case.plan().moves]
    assert len({(each[ARCH], each[CAPACITY]) for each in reached}) == 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cluster_comes_to_rest_and_short_lived_pods_do_not_stir_it(seed):
    case = mixed_case(seed)
    for _ in range(4):
        if not (moves := case.plan().moves):
            break
        case = case.after(moves)
    assert moves == []
    rng = random.Random(seed)
    model = case.model()
    for name, free in zip(model.nodes, model.arrays.free[CPU].tolist(), strict=True):
        spec = {"restartPolicy": "Never", "priority": rng.choice([0, 500])}
        job = pod(
            "job", name, home(rng.choice(c.pods_of(case.objects))), cpu=f"{free // 2}m", spec=spec
        )
        assert case._replace(objects=[case.objects, job]).plan().moves == []
