"""Evening out load: within pools, beyond a band, from the hottest node, and at each pod's price."""

import pytest

from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.well_known import DELETION_COST
from rescheduler.sandbox.objects import deployment, node, pod
from tests.kit import cases as c
from tests.kit import generated
from tests.kit.planning import MB, NOW, planned, refusal, routes
from tests.kit.shedding import evenness_bound

GPU = "nvidia.com/gpu"


def singles(on, count, cpu="200m", prefix="app", **more):
    return [
        deployment(f"{prefix}-{on}-{i}", [on], cpu=cpu, memory="16Mi", **more) for i in range(count)
    ]


@pytest.mark.parametrize(("gap", "moves"), [(1, 0), (8, 4)])
def test_load_within_a_few_points_of_even_moves_nothing(gap, moves):
    objects = node("a"), node("b"), singles("a", 20 + gap, "100m"), singles("b", 20, "100m")
    assert len(planned(objects, config={"movePrice": 0.01}).moves) == moves


def test_the_hottest_node_is_relieved_first_though_another_has_a_larger_pod():
    hottest = node("a"), c.ballast("a", 3), singles("a", 4)
    warm = node("b"), c.ballast("b", 1), singles("b", 2, 1)
    assert routes(planned(hottest, warm, node("c"), node("d"), max_moves=1))[0][1] == "a"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_scarce_moves_come_near_the_bound_from_shedding_the_largest_pods(seed, share):
    nodes, apps = generated.newly_doubled(seed)
    objects, config = generated.built(nodes, apps), {"allow": {"gathering": True}}
    limit = round(share * len(planned(objects, config=config).moves))
    reached = planned(objects, config=config, max_moves=limit).after.evenness
    assert 0.98 <= reached / evenness_bound(nodes, apps, limit) <= 1 + 1e-6


def test_a_pool_that_the_pods_cannot_use_makes_nothing_uneven_or_worth_moving():
    general = node("a"), node("b"), singles("a", 10), singles("b", 10)
    plan = planned(general, node("idle", taints=[c.TAINT]))
    assert (plan.before.evenness, plan.misplaced, plan.refused) == (1, 0, [])
    assert planned(general, node("idle")).before.evenness < 0.7


def test_each_pool_is_evened_out_at_its_own_level():
    batch = {"spec": {"tolerations": [c.TAINT], "nodeSelector": {"pool": "batch"}}}
    hot = [node(name, taints=[c.TAINT], labels={"pool": "batch"}) for name in "xy"]
    hot += [singles(name, 18, **batch) for name in "xy"]
    plan = planned(hot, node("a"), node("b"), singles("a", 12))
    assert {route[1:] for route in routes(plan)} == {("a", "b")}
    assert plan.before.evenness < 0.85 < 0.99 < plan.after.evenness


def test_a_node_that_stays_hot_does_not_hide_the_unevenness_of_the_others():
    objects = [node(name) for name in "abc"], c.ballast("c", 4), singles("a", 10)
    assert len(planned(objects).moves) == 5


@pytest.mark.parametrize(("crowd", "most"), [(100, 60), (40, 40)])
def test_pod_slots_count_as_load_once_a_node_could_run_out(crowd, most):
    apps = singles("a", crowd, "1m"), singles("b", 5, "1m"), singles("c", 5, "1m")
    plan = planned([node(name) for name in "abc"], apps)
    assert most - 10 <= plan.after.nodes[0].pods <= most
    assert bool(plan.moves) == (crowd > most)


@pytest.mark.parametrize(("taken", "moves"), [(0, False), (1, True)])
def test_a_node_whose_gpus_are_all_free_stays_so(taken, moves):
    wanting = {"spec": c.sized({"cpu": "400m", GPU: 1}, {GPU: 1})}
    nodes = [node(name, allocatable={GPU: 8}) for name in "ab"]
    plan = planned(nodes, singles("a", 8, **wanting), singles("b", taken, **wanting))
    assert bool(plan.moves) == moves
    assert moves or refusal(plan, "app").code == "whole-node"


def started_in(seconds, built):
    ready = {
        "type": "Ready",
        "status": "True",
        "lastTransitionTime": timestamp(NOW - 9000 + seconds),
    }
    patch = {"metadata": {"creationTimestamp": timestamp(NOW - 9000)}}
    return c.patched(built, "Pod", patch | {"status": {"conditions": [ready]}})


DEARER = {
    "only replica": lambda: c.web("a", "dear"),
    "slow starter": lambda: started_in(200, c.web("ac", "dear")),
    "high priority": lambda: c.web("ac", "dear", spec={"priority": 1_000_000}),
    "deletion cost": lambda: c.web("ac", "dear", annotations={DELETION_COST: "1000"}),
}


@pytest.mark.parametrize("cause", DEARER)
def test_of_two_pods_that_would_gain_alike_the_cheaper_moves(cause):
    nodes = node("a"), node("b"), node("c", cpu=64), c.ballast("a"), c.ballast("c", 63)
    config = {"weights": {"priority": 0}}
    [move] = planned(nodes, DEARER[cause](), c.web("ac", "plain"), config=config, max_moves=1).moves
    assert (move.workload, move.price) == ("Deployment/plain", 1)


@pytest.mark.parametrize("cause", DEARER)
def test_a_gain_that_moves_a_plain_pod_is_a_trifle_for_a_dear_one(cause):
    def moves(built):
        replicas = len(c.pods_of(built))
        nodes = [node(name, cpu=64) for name in "abc"]
        flows = [("dear", "peer", 6 * MB * replicas)]
        return planned(nodes, built, pod("peer", "b"), flows=flows).moves

    assert moves(c.web("ac", "dear"))
    assert not moves(DEARER[cause]())


@pytest.mark.parametrize(
    "built",
    [
        started_in(8000, c.web("ac")),
        *(
            c.web("ac", annotations={DELETION_COST: text})
            for text in ("-5", "lots", "9" * 5000, "²")
        ),
    ],
)
def test_a_probe_that_failed_long_after_the_start_or_an_odd_deletion_cost_adds_nothing(built):
    assert planned(c.lopsided(), node("c"), built).moves[0].price == 1
