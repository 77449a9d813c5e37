"""Constraints and availability are mended tier by tier. Each case has its opposite twin."""

import msgspec
import pytest

from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.sandbox.objects import deployment, disruption_budget, flatten, node, pod
from tests.kit import cases as c
from tests.kit.checker import labels, violations
from tests.kit.phrases import apart_from, close_to, prefers, spread, term, where
from tests.kit.planning import MB, planned, refusal, routes

SOFT = {"whenUnsatisfiable": "ScheduleAnyway"}
PACK = {"objective": "pack"}


def zoned(*names, load=0, **more):
    """Nodes of 8 CPUs in the zone of their first letter, each with so many taken for good."""
    nodes = [node(name, 8, zone=name[0], **more) for name in names]
    return nodes + [c.ballast(name, load) for name in names if load]


def mended(*objects, **how):
    """The plan, and where the pods of each app end."""
    plan, ends = planned(*objects, **how), {}
    assert violations(flatten(objects), msgspec.to_builtins(plan)) == []
    for each in c.pods_of(c.applied(objects, plan.moves)):
        ends.setdefault(labels(each).get("app"), []).append(each["spec"]["nodeName"])
    return plan, ends


def zones(nodes):
    return "".join(sorted(name[0] for name in nodes))


@pytest.mark.parametrize(("skew", "expected"), [(1, "aabbcc"), (2, "aaabbc")])
def test_a_soft_spread_is_mended_though_the_emptier_zone_is_busier(skew, expected):
    nodes = zoned("a1", "a2", "a3", "b1", "b2", load=3), zoned("c1", "c2", load=4)
    on = ["a1", "a2", "a3", "b1", "b2", "c1"]
    web = c.web(on, spec=spread("web", ZONE, maxSkew=skew, **SOFT))
    ends = mended(nodes, web, config={"allow": {"gathering": True}})[1]
    assert zones(ends["web"]) == expected


def test_many_soft_spreads_are_all_mended_and_the_load_stays_even():
    names = [f"{zone}{i}" for zone in "abc" for i in range(3)]
    slots = [name for i in range(6) for name in names[i:] + names[:i]]
    apps = [
        c.web(slots[3 * i : 3 * i + 3], f"w{i}", spec=spread(f"w{i}", ZONE, **SOFT))
        for i in range(18)
    ]
    plan, ends = mended(zoned(*names), apps)
    assert plan.misplaced > 18
    assert {zones(nodes) for nodes in ends.values()} == {"abc"}
    assert (plan.after.evenness, plan.broken) == (1, [])


@pytest.mark.parametrize("cpu", ["10m", "400m", "1500m"])
@pytest.mark.parametrize("spec", [{}, spread(**SOFT)])
def test_stacked_replicas_are_parted_whatever_that_does_to_the_load(spec, cpu):
    objects = zoned("a1"), zoned("a2", "a3", load=6), c.web(["a1", "a1"], cpu=cpu, spec=spec)
    assert len(set(mended(objects, config={"balance": 5})[1]["web"])) == 2
    gathered = mended(objects, config={"allow": {"gathering": True}})[1]["web"]
    assert len(set(gathered)) == (2 if spec else 1)


def test_load_never_stacks_replicas_but_heavy_traffic_can():
    peer = pod("peer", "a1", cpu="1m")
    objects = zoned("a1"), zoned("a2", "a3", load=7), c.web(["a1", "a2", "a3"], cpu="100m"), peer
    assert planned(objects, config={"balance": 10}).moves == []
    assert routes(planned(objects, flows=[("web", "peer", 300 * MB)])) == [("web", "a2", "a1")]


@pytest.mark.parametrize("pinned", [False, True])
def test_small_pods_step_aside_for_a_hard_spread(pinned):
    small = [
        c.web(["c1"], f"s{i}", "200m", annotations=c.PIN if pinned else None) for i in range(4)
    ]
    web = c.web(["a1", "a2", "b1"], cpu="600m", spec=spread("web", ZONE))
    plan, ends = mended(zoned("a1", "a2", "b1", "c1", load="6800m"), small, web)
    assert zones(ends["web"]) == ("aab" if pinned else "abc")
    assert [(each.code, each.hard, each.pods) for each in plan.broken] == [
        ("no-room", True, 2)
    ] * pinned
    if pinned:
        assert "zone c is full: node c1 has no room" in refusal(plan, "web").reason


def test_a_neighbours_preference_does_not_keep_it_in_the_way_of_a_hard_repair():
    stay = {"affinity": prefers(where(ZONE, "In", "c"))}
    web = c.web(["a1", "a2", "b1"], cpu="600m", spec=spread("web", ZONE))
    objects = zoned("a1", "a2", "b1", "c1", load="6800m"), c.web(["c1"], "s", "700m", spec=stay)
    roomy = zoned("a3", load="7200m")
    plan, ends = mended(objects, roomy, web)
    assert zones(ends["web"]) == "abc"
    assert {move.tier for move in plan.moves[:2]} == {"must"}


@pytest.mark.parametrize(("others", "expected"), [("b1 c1", "abc"), ("a4 a5", "aaa")])
def test_replicas_in_one_zone_spread_over_the_others(others, expected):
    nodes = zoned("a1", "a2", "a3", *others.split(), load=3)
    assert zones(mended(nodes, c.web(["a1", "a2", "a3"], cpu="50m"))[1]["web"]) == expected


@pytest.mark.parametrize(("taints", "expected"), [([], "abc"), ([c.TAINT], "aab")])
def test_workloads_spread_over_a_zone_that_is_back(taints, expected):
    places = (["a1", "a2", "b1"], ["a1", "a2", "b2"])
    apps = [c.web(places[i % 2], f"w{i}", "100m") for i in range(8)]
    plan, ends = mended(zoned("a1", "a2", "b1", "b2"), zoned("c1", "c2", taints=taints), apps)
    assert {zones(nodes) for nodes in ends.values()} == {expected}
    assert len(plan.moves) <= 8


def test_the_other_zones_are_evened_out_while_one_is_dead_and_the_plan_says_so():
    dead = c.patched(zoned("c1"), "Node", {"spec": {"unschedulable": True}})
    web = c.web(["a1"] * 5 + ["b1"], cpu="10m", spec=spread("web", ZONE, **SOFT))
    plan, ends = mended(zoned("a1", "b1"), dead, web, config={"allow": {"gathering": True}})
    assert zones(ends["web"]) == "aaabbb"
    [broken] = plan.broken
    assert (broken.code, broken.hard, broken.pods) == ("node-closed", False, 6)
    assert (
        "zone c has no node that it can use: node c1 takes no pods: it is cordoned" in broken.reason
    )


@pytest.mark.parametrize(("weight", "moves"), [(1, 1), (100, 1), (None, 0)])
def test_no_preference_keeps_a_pod_on_a_tainted_node(weight, moves):
    web = c.web(["a1", "a2", "a3"], spec={"affinity": apart_from(term("web"), weight)})
    plan, _ = mended(zoned("a1", taints=[c.TAINT]), zoned("a2", "a3"), web)
    assert [move.reason for move in plan.moves] == [
        "leaves a node with the taint dedicated=batch:NoSchedule"
    ] * moves
    assert moves or refusal(plan, "web").code == "anti-affinity"


def test_nor_does_a_gathering_of_its_replicas_or_a_node_that_it_has_just_left():
    web = c.web(["a2", "a1"])
    left = c.move(web, to="a1", phase="Succeeded", ago=600)
    assert mended(zoned("a1", taints=[c.TAINT]), zoned("a2"), web, left)[1]["web"] == ["a2", "a2"]
    assert mended(zoned("a1", load=7), zoned("a2"), web, left)[0].moves == []


@pytest.mark.parametrize(("options", "expected"), [({}, "ab"), (SOFT, "aa")])
def test_a_hard_spread_outweighs_a_soft_taint_and_a_soft_one_does_not(options, expected):
    web = c.web(["a1", "a1"], spec=spread("web", ZONE, **options))
    assert zones(mended(zoned("a1"), zoned("b1", taints=[c.SOFT_TAINT]), web)[1]["web"]) == expected


@pytest.mark.parametrize(("tolerations", "end"), [([], "a2"), ([c.SOFT_TAINT], "a1")])
def test_a_pod_leaves_a_prefer_no_schedule_node(tolerations, end):
    nodes = zoned("a1", taints=[c.SOFT_TAINT]), zoned("a2", load=6)
    assert mended(nodes, c.web(["a1"], spec={"tolerations": tolerations}))[1]["web"] == [end]


def test_a_candidate_for_removal_is_left_to_its_autoscaler():
    taint = {"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}
    assert planned(zoned("a1", taints=[taint]), zoned("a2", load=1), c.web(["a1"])).moves == []


def preferring(weight=1):
    spec = {"affinity": prefers(where("pool", "In", "spot"), weight)}
    return zoned("a1"), c.web(["a1"], cpu=1, spec=spec)


@pytest.mark.parametrize(("load", "end"), [(7, "a2"), ("7100m", "a1")])
def test_a_pod_returns_to_its_preferred_pool_against_load_and_traffic(load, end):
    spot, peer = zoned("a2", load=load, labels={"pool": "spot"}), pod("peer", "a1")
    plan, ends = mended(preferring(), spot, peer, flows=[("web", "peer", 1e11)])
    assert ends["web"] == [end]
    assert [(m.tier, m.reason) for m in plan.moves] == [
        ("preference", "mends its preferred node affinity on pool")
    ] * (end == "a2")


@pytest.mark.parametrize(("used", "moves"), [(6900, 1), (7100, 0)])
def test_no_preference_is_met_by_overloading_a_node_in_measured_use(used, moves):
    spot = zoned("a2", load=1, labels={"pool": "spot"})
    plan = planned(preferring(), spot, usage={("kube-system", "ballast-a2"): Use(used, 1)})
    assert len(plan.moves) == moves
    assert moves or refusal(plan, "web").code == "overused"


def test_a_move_price_that_a_user_has_raised_still_holds_back_preferences():
    objects = preferring(100), zoned("a2", labels={"pool": "spot"})
    assert planned(objects, config={"movePrice": 5}).moves
    plan = planned(objects, config={"movePrice": 50})
    assert (plan.moves, refusal(plan, "web").code) == ([], "unmendable")
    assert "not worth the price" in refusal(plan, "web").reason


@pytest.mark.parametrize(("weight", "end"), [(49, "a1"), (51, "a2")])
def test_weights_rank_preferences_among_themselves(weight, end):
    affinity = prefers(where(HOSTNAME, "In", "a1"), 50) | close_to(term("db"), weight)
    db = pod("db", "a2", labels={"app": "db"})
    assert mended(zoned("a1", "a2"), db, c.web(["a1"], spec={"affinity": affinity}))[1]["web"] == [
        end
    ]


@pytest.mark.parametrize("pinned", ["web", "cache"])
def test_a_preferred_pod_affinity_is_met_by_whichever_pod_can_move(pinned):
    pins = {pinned: c.PIN}
    web = c.web(["a1"], spec={"affinity": close_to(term("cache"))}, annotations=pins.get("web"))
    _, ends = mended(zoned("a1", "a2"), web, c.web(["a2"], "cache", annotations=pins.get("cache")))
    assert ends["web"] == ends["cache"] == ["a1" if pinned == "web" else "a2"]


@pytest.mark.parametrize(("down", "evictions"), [(1, 3), (0, 0)])
def test_a_pod_that_bars_its_own_surge_is_evicted_first_if_its_budget_allows(down, evictions):
    apps = [
        [
            deployment(app, [zone + i for zone in "abc"], spec=c.repelling(app, ZONE)),
            disruption_budget(app, max_unavailable=down, healthy=3),
        ]
        for app, i in (("one", "1"), ("two", "2"))
    ]
    plan, _ = mended(zoned(*(zone + i for zone in "abc" for i in "12")), apps, config=PACK)
    assert [move.method for move in plan.moves] == ["evict"] * evictions
    assert plan.after.empty_nodes == evictions


@pytest.mark.parametrize(("skew", "method"), [(1, "evict"), (2, "surge")])
def test_so_is_one_in_the_zone_that_is_at_its_skew(skew, method):
    web = c.web(["a1", "a2", "b1"], spec=spread("web", ZONE, maxSkew=skew))
    plan, _ = mended(zoned("a1", load=7), zoned("a2", "a3"), zoned("b1"), web)
    assert [(move.target, move.method) for move in plan.moves] == [("a3", method)]


def test_an_only_replica_that_bars_its_own_surge_goes_by_way_of_another_zone():
    web, peer = c.web(["a1"], spec=spread("web", ZONE)), pod("peer", "a2")
    plan, _ = mended(zoned("a1", "a2", "b1"), web, peer, flows=[("web", "peer", 100 * MB)])
    assert [(m.target, m.method) for m in plan.moves] == [("b1", "surge"), ("a2", "surge")]


def test_a_node_that_it_can_surge_to_comes_before_an_equal_one_that_it_cannot():
    web = c.web(["a1", "b1"], spec=c.repelling("web", ZONE))
    plan, _ = mended(zoned("a1", load=6), zoned("a2", "b1"), zoned("c1", load="100m"), web)
    assert [(move.target, move.method) for move in plan.moves] == [("c1", "surge")]


@pytest.mark.parametrize("how", [{"until_stable": False}, {"max_moves": 1}])
def test_a_scarce_move_goes_to_the_highest_tier_whoever_has_the_turn(how):
    nodes = zoned("a1", taints=[c.TAINT]), zoned("a2", "a3")
    talker = c.web(["a2"], namespace="red"), pod("peer", "a3", "red"), c.tenant("red", priority=9)
    config, flows = {"budgets": {"concurrent": 1}}, [("red/web", "red/peer", 1e11)]
    plan = planned(nodes, talker, c.web(["a1"], "hurt"), config=config, flows=flows, **how)
    assert [route[0] for route in routes(plan)] == ["hurt"]
