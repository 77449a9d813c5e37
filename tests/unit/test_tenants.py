from collections import Counter

import pytest

from rescheduler.sandbox.objects import namespace, node, pod
from tests.kit import cases as c
from tests.kit.cases import tenant, web
from tests.kit.planning import MB, planned, refusal, routes

WIDE = {"concurrent": 12, "perNode": 99, "perNamespace": 99}


def report(plan, name):
    return next(each for each in plan.tenants if each.name == name)


def chatter(*extra, budgets=WIDE, mode="auto", **how):
    """Each tenant has twelve clients that are worth moving, and red's gain ten times as much."""
    objects, flows = [node("a", cpu=64), node("b", cpu=64), extra], []
    for name, rate in (("red", 100 * MB), ("green", 10 * MB), ("blue", 10 * MB)):
        objects.append(web("b", "server", "1m", namespace=name, annotations=c.PIN))
        objects += [web("a", f"client{i}", "1m", namespace=name) for i in range(12)]
        flows += [(f"{name}/client{i}", f"{name}/server", rate) for i in range(12)]
    config = {"budgets": budgets, "mode": mode}
    return planned(objects, flows=flows, config=config, **{"until_stable": False} | how)


def turns(plan):
    return Counter(move.pod.partition("/")[0] for move in plan.moves)


def test_a_namespace_in_no_tenant_is_a_tenant_by_itself():
    plan = planned(c.lopsided(), web(namespace="red"), web(namespace="blue"))
    assert [(each.name, each.declared, each.entitlement) for each in plan.tenants] == [
        ("namespace:blue", False, 0.5),
        ("namespace:red", False, 0.5),
    ]


def test_a_tenant_claims_namespaces_by_name_and_by_selector():
    spaces = [namespace("one"), namespace("two", {"team": "x"}), namespace("three", {"team": "y"})]
    both = tenant("x", namespaces=["one"], namespaceSelector={"matchLabels": {"team": "x"}})
    assert report(planned(c.lopsided(), spaces, both), "x").namespaces == ["one", "two"]


def test_shares_are_reported_against_entitlements():
    pods = [pod("big", "a", "red", cpu=3), pod("fat", "b", "blue", memory="4Gi")]
    fair = planned(node("a"), node("b"), pods, tenant("red", share=3), tenant("idle", share=9))
    red, blue = report(fair, "red"), report(fair, "namespace:blue")
    assert (red.dominant_share, red.entitlement) == (0.375, 0.75)
    assert (blue.dominant_share, blue.entitlement) == (0.125, 0.25)
    assert fair.jain_index == 1
    assert planned(node("a"), node("b"), pods).jain_index == 0.8


def test_two_tenants_that_claim_one_namespace_are_told_and_others_carry_on():
    rivals = [tenant(name, namespaces=["shared"]) for name in ("one", "two")]
    plan = planned(c.lopsided(), rivals, web(namespace="shared"), web(name="api"))
    assert routes(plan) == [("api", "a", "b")]
    assert refusal(plan, "web").code == "tenant-conflict"
    for name in ("one", "two"):
        [(reason, message)] = report(plan, name).problems
        assert reason == "NamespaceConflict"
        assert "one and two claim namespace shared" in message


def test_a_pool_with_no_node_is_reported_and_ignored():
    plan = planned(c.lopsided(), web(), tenant("default", nodePool={"matchLabels": {"no": "such"}}))
    assert [reason for reason, _ in report(plan, "default").problems] == ["EmptyPool"]
    assert "Tenant default: nodePool" in plan.warnings[0]
    assert routes(plan) == [("web", "a", "b")]


def test_a_tenants_own_weights_bind_only_its_own_pods():
    def plan(careless):
        pods = [node("a"), node("b"), web(), pod("big", "a", cpu=2)]
        return planned(pods, tenant(careless, weights={"cpu": 0, "memory": 0}))

    assert plan("default").moves == []
    assert routes(plan("other")) == [("web", "a", "b")]
    weights = report(plan("default"), "default").weights
    assert (weights["cpu"], sum(weights.values())) == (0, pytest.approx(1, abs=1e-3))


def test_a_tenant_with_no_weight_at_all_gets_the_clusters():
    keys = report(planned(web(), c.lopsided()), "namespace:default").weights
    plan = planned(c.lopsided(), web(), tenant("default", weights=dict.fromkeys(keys, 0)))
    assert report(plan, "default").problems[0][0] == "NoWeights"
    assert routes(plan) == [("web", "a", "b")]


@pytest.mark.parametrize("how", [{}, {"max_moves": 12}])
def test_a_tenant_with_ten_times_the_gains_cannot_starve_the_others(how):
    taken = turns(chatter(**how))
    assert taken.total() == 12
    assert min(taken[name] for name in ("red", "green", "blue")) >= 3


@pytest.mark.parametrize("how", [{}, {"max_moves": 12}])
def test_turns_follow_shares(how):
    assert turns(chatter(tenant("blue", share=4), **how)) == {"red": 2, "green": 2, "blue": 8}


def test_priority_goes_first_and_then_the_larger_gain():
    one = WIDE | {"concurrent": 1}
    assert turns(chatter(tenant("blue", priority=1), budgets=one)) == {"blue": 1}
    assert turns(chatter(budgets=one)) == {"red": 1}


def test_turns_are_remembered_across_cycles():
    earlier = [c.move(web(namespace=name), phase="Succeeded") for name in ("red", "green")]
    assert turns(chatter(earlier, budgets=WIDE | {"concurrent": 1})) == {"blue": 1}


@pytest.mark.parametrize("key", ["concurrent", "perHour"])
def test_a_tenant_bears_no_more_than_its_own_budget(key):
    plan = chatter(tenant("red", budget={key: 2}))
    assert turns(plan) == {"red": 2, "green": 5, "blue": 5}
    assert {each.code for each in plan.refused if "red/client" in each.pod} == {"tenant-budget"}


@pytest.mark.parametrize(
    ("cluster", "own", "mode"),
    [
        ("auto", "approve", "approve"),
        ("approve", "auto", "approve"),
        ("observe", "auto", "observe"),
    ],
)
def test_the_more_cautious_mode_holds(cluster, own, mode):
    plan = planned(c.lopsided(), web(), tenant("default", mode=own), config={"mode": cluster})
    assert [move.mode for move in plan.moves] == [mode]


def test_proposals_are_bounded_and_leave_the_budget_to_others():
    taken = turns(chatter(tenant("red", mode="approve")))
    assert taken["green"] + taken["blue"] == 12
    assert set(turns(chatter(mode="approve")).values()) == {10}


def test_an_observed_tenant_does_not_take_the_move_that_another_could_make():
    pods = [web(name="watched", cpu=2, namespace="red"), web(cpu=1)]
    plan = planned(node("a"), node("b"), pods, tenant("red", mode="observe"), until_stable=False)
    assert routes(plan) == [("web", "a", "b")]
    assert refusal(plan, "watched").code == "observe"
    assert report(plan, "red").misplaced == 1
