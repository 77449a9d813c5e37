"""Node prices, and what packing does with them."""

import pytest

from rescheduler.cluster import well_known
from rescheduler.cluster.records.telemetry import Prices
from rescheduler.errors import UserError
from rescheduler.planner import History, place_new, plan
from rescheduler.planner.state.history import PlannedStep
from rescheduler.sandbox.objects import node, pod
from tests.kit import cases as c
from tests.kit.cases import singles
from tests.kit.files import NOTHING, opened, save
from tests.kit.fleets import InstanceType, fleet, most_saved, priced
from tests.kit.groups import pair
from tests.kit.phrases import spread
from tests.kit.planning import MB, NOW, planned, policy, routes, snapshot

PACK = {"objective": "pack"}
KARPENTER = {"karpenter.sh/nodepool": "default"}
LARGE = {well_known.INSTANCE_TYPES[0]: "m6i.large"}
SPOT = LARGE | {"karpenter.sh/capacity-type": "spot"}
DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def annotated(built, key, value="true"):
    return c.patched([built], "Node", {"metadata": {"annotations": {key: value}}})


def empty(made):
    return "".join(each.node for each in made.after.nodes if not each.pods)


def hourly(made):
    return [each.hourly_price for each in made.before.nodes]


def holder(made, name):
    return next(each for each in made.held_nodes if each.node == name)


def test_an_annotation_wins_over_the_config_and_that_over_prometheus():
    other = {well_known.INSTANCE_TYPES[1]: "c6i.large"}
    nodes = [priced(node("a", labels=LARGE), 0.5), node("b", labels=LARGE), node("c", labels=SPOT)]
    nodes += [node("d", labels=other, zone="z"), node("e", labels=other, zone="z")]
    config = {"nodes": {"prices": {"m6i.large": {"on-demand": 0.4, "SPOT": "0,1"}}}}
    prices = Prices({"a": 9, "b": 9, "d": 0.3}, {("c6i.large", "on-demand", "z"): 0.2})
    made = planned(nodes, config=config, prices=prices)
    assert (hourly(made), made.before.monthly_node_cost) == ([0.5, 0.4, 0.1, 0.3, 0.2], 1095)
    assert not made.warnings


def test_a_saved_snapshot_keeps_prices_and_opt_outs(tmp_path):
    objects = annotated(priced(node("a"), 1), DISABLED)
    keys = {"prices": {"m6i.large": 0.4}, "headroom": "10%", "autoscaled": {"pool": ["a", "b"]}}
    prices, config = Prices({"a": 2.0}, {("m6i.large", "spot", "z"): 0.1}), policy(nodes=keys)
    back = opened(save(tmp_path / "saved", objects, NOTHING._replace(policy=config, prices=prices)))
    assert back[:2] == (snapshot(objects, prices=prices), config)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prices": {"m6i.large": 0}}, "m6i.large: '0' is not a price above 0"),
        ({"prices": {"m6i.large": {"reserved": 1}}}, "reserved is not a capacity type"),
        ({"prices": [1]}, "give a price for each instance type"),
        ({"headroom": 10}, "as in 10% or 0.1"),
        ({"autoscaled": "some"}, "write auto, all or none"),
    ],
)
def test_a_slip_under_nodes_is_refused_with_the_form(keys, words):
    with pytest.raises(UserError, match=words):
        policy(nodes=keys)


@pytest.mark.parametrize("price", [None, "0", "-1", "nan", "$1", "0.00001", "730"])
def test_a_missing_or_absurd_price_is_named_and_estimated(price):
    odd = priced(node("c", 8, "32Gi"), price) if price else node("c", 8, "32Gi")
    made = planned(priced(node("a"), 1), priced(node("b"), 1), odd, singles("abc"), config=PACK)
    assert hourly(made) == [1, 1, None]
    assert made.before.monthly_node_cost == 4 * 730
    assert made.warnings and all(each.startswith("node c has") for each in made.warnings)
    assert "c" in empty(made)


def test_with_no_price_the_larger_node_goes_and_no_money_is_shown():
    made = planned(node("a", 16, "64Gi"), node("b"), singles("aab"), config=PACK)
    assert (empty(made), made.after.monthly_node_cost, made.warnings) == ("a", None, [])
    assert holder(made, "b").monthly_cost is None


@pytest.mark.parametrize(("price", "emptied", "left"), [(0.9, "a", 219), (0.3, "b", 219)])
def test_the_dear_node_is_emptied_although_it_has_more_pods(price, emptied, left):
    made = planned(priced(node("a"), price), priced(node("b"), 0.3), singles("aaab"), config=PACK)
    assert (empty(made), made.after.monthly_node_cost) == (emptied, left)
    assert all(move.empties for move in made.moves)


def test_a_cycle_marks_the_first_moves_of_a_node_that_takes_several_cycles():
    objects = node("a"), node("b"), c.ballast("b", 1), singles("aaaa")
    made = planned(objects, config=PACK, until_stable=False)
    assert [move.empties for move in made.moves] == [True, True]
    assert holder(made, "a").code == "waiting"
    assert [move.empties for move in planned(c.lopsided(), c.web()).moves] == [False]


@pytest.mark.parametrize("key", [DISABLED, well_known.DO_NOT_DISRUPT])
@pytest.mark.parametrize(("value", "emptied"), [("true", "b"), ("false", "a")])
def test_a_node_that_may_not_be_removed_is_filled_and_not_emptied(key, value, emptied):
    made = planned(annotated(node("a"), key, value), node("b"), singles("aabbbb"), config=PACK)
    assert empty(made) == emptied
    assert (key in made.held_nodes[0].reason) == (value == "true")


@pytest.mark.parametrize(
    ("autoscaled", "emptied"), [("auto", "b"), ("all", "a"), ({"pool": "web"}, "a"), ("x=y", "")]
)
def test_only_an_autoscalers_nodes_are_emptied(autoscaled, emptied):
    nodes = node("a", labels={"pool": "web"}), node("b", labels=KARPENTER)
    made = planned(nodes, singles("abb"), config=PACK | {"nodes": {"autoscaled": autoscaled}})
    assert empty(made) == emptied


@pytest.mark.parametrize(("value", "emptied"), [("true", "b"), ("false", "a")])
def test_a_daemon_can_keep_karpenter_from_a_node(value, emptied):
    owner = {"kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    agent = pod("agent", "a", annotations={well_known.DO_NOT_DISRUPT: value})
    daemon = c.patched([agent], "Pod", {"metadata": {"ownerReferences": [owner]}})
    nodes = [node(name, labels=KARPENTER) for name in "ab"]
    assert {m.origin for m in planned(nodes, daemon, singles("abb"), config=PACK).moves} == {
        emptied
    }


def test_pods_go_first_to_the_nodes_that_stay_anyway():
    nodes = [node(name) for name in "abc"]
    made = planned(nodes, c.ballast("c", "100m"), singles("abbb"), config=PACK, max_moves=1)
    assert routes(made) == [("app0", "a", "c")]


def soft_spreads(on):
    return [
        c.web(on, name, "250m", spec=spread(name, whenUnsatisfiable="ScheduleAnyway"))
        for name in ("one", "two")
    ]


def test_preferences_keep_nodes_and_the_plan_says_so():
    made = planned([priced(node(name), 1) for name in "abcd"], soft_spreads("abcd"), config=PACK)
    assert not made.moves
    assert {(each.code, each.setting, each.monthly_cost) for each in made.held_nodes} == {
        ("soft-constraint", "allow.breakingPreferences: true", 730)
    }


def test_unless_they_may_be_broken_and_then_no_repair_refills_the_nodes():
    objects = [node(name) for name in "abcd"], soft_spreads("abcd")
    config = PACK | {"allow": {"breakingPreferences": True}}
    made = planned(objects, config=config)
    assert made.after.empty_nodes >= 2
    assert planned(objects, config=config, until_stable=False).moves
    assert not planned(c.applied(objects, made.moves), config=config).moves
    assert not planned(objects, config={"allow": config["allow"]}).moves


@pytest.mark.parametrize(("headroom", "emptied"), [("25%", 1), ("30%", 0)])
def test_headroom_is_left(headroom, emptied):
    config = PACK | {"nodes": {"headroom": headroom}}
    made = planned(node("a"), node("b"), singles("aab", 1), config=config)
    assert made.after.empty_nodes == emptied
    assert emptied or {each.code for each in made.held_nodes} == {"headroom"}


@pytest.mark.parametrize(
    ("second", "setting"), [([], "allow.statefulSets: true"), (pod("bare", "a"), "")]
)
def test_a_protected_pod_is_named_with_the_one_setting_that_frees_its_node(second, setting):
    objects = (
        priced(node("a"), 2),
        priced(node("b"), 1),
        c.ballast("b"),
        pair("db", "ab"),
    )
    held = planned(objects, second, config=PACK).held_nodes[0]
    assert (held.node, held.monthly_cost, held.setting) == ("a", 1460, setting)
    assert held.pod in held.reason and held.pod in ("default/db-0", "default/bare")


@pytest.mark.parametrize(("effort", "emptied"), [(1, "a"), (0, "")])
def test_a_pod_makes_way_for_one_that_fits_nowhere(effort, emptied):
    nodes = [node(name) for name in "abc"], c.ballast("b", 2), c.ballast("c", 3)
    apps = c.web("a", "large", 2), c.web("b", "small", 1)
    assert empty(planned(nodes, apps, config=PACK | {"search": {"effort": effort}})) == emptied


@pytest.mark.parametrize(("rate", "emptied"), [(1 * MB, "a"), (100 * MB, "")])
def test_a_node_is_not_emptied_at_a_greater_price_in_traffic(rate, emptied):
    """The client can go only to the other zone, where 14 MB/s would cost as much as its node."""
    nodes = [priced(node(name, zone=zone), 1) for name, zone in zip("abc", "xxy", strict=True)]
    server = c.web("b", "server", 4, annotations={well_known.EVICT: "false"})
    config = PACK | {"traffic": {"pricePerGB": 0.02}}
    objects = nodes, server, c.ballast("c"), c.web("a", "client")
    made = planned(objects, config=config, flows=[("client", "server", rate)])
    assert empty(made) == emptied
    assert emptied or holder(made, "a").code == "no-gain"


def test_limited_moves_save_nearly_all_that_is_provable():
    types = [InstanceType(4000 * n, 16384 * n, 110, 0.2 * n) for n in (1, 2, 4)]
    objects = fleet(types, seed=1, count=24)
    made = planned(objects, config=PACK, max_moves=30)
    prices = {each.node: 730 * each.hourly_price for each in made.before.nodes}
    saved = sum(prices.values()) - made.after.monthly_node_cost
    assert saved >= 0.95 * most_saved(objects, prices, 30)


@pytest.mark.parametrize(("planned_steps", "targets"), [(0, ["b"]), (1, [])])
def test_a_node_that_is_being_emptied_takes_no_pod(planned_steps, targets):
    soft = c.web("aa", spec=c.repelling("web", soft=True))
    taken = snapshot(node("a"), node("b"), c.ballast("a", 3), soft, c.web("b", "last"))
    steps = (PlannedStep("default/Deployment/last", "b", "a", "", NOW),) * planned_steps
    history = History(multi_step=(steps,) if steps else ())
    assert [
        m.target for m in plan(taken, policy(**PACK), history, NOW, max_moves=1).moves
    ] == targets


@pytest.mark.parametrize(
    ("labels", "config", "best", "named"),
    [({}, {}, "c", "abc"), (KARPENTER, {}, "b", "ab"), ({}, PACK, "a", "ab")],
)
def test_a_new_pod_is_not_steered_to_a_node_that_is_to_go(labels, config, best, named):
    new = pod("new")
    taken = snapshot([node(name, labels=labels) for name in "abc"], singles("aaaaaabbbbb"), new)
    choice = place_new(taken, policy(**config), NOW, ["default/new"])["default/new"]
    assert (choice[0][0], "".join(sorted(name for name, _ in choice))) == (best, named)


def test_a_move_that_gives_up_much_of_a_preference_says_so():
    web = c.web("aabbccdd", cpu="250m", spec=spread("web", whenUnsatisfiable="ScheduleAnyway"))
    config = PACK | {"allow": {"breakingPreferences": True}}
    made = planned([node(name) for name in "abcd"], web, config=config)
    assert made.after.empty_nodes == 2
    assert any("allow.breakingPreferences" in move.reason for move in made.moves)


def test_the_bill_counts_the_same_nodes_before_and_after():
    nodes = [priced(node(name), 1) for name in "abcd"]
    made = planned(nodes, singles("abb"), config=PACK)
    assert (made.before.monthly_node_cost, made.after.monthly_node_cost) == (4 * 730, 3 * 730)
    assert [holder(made, name).code for name in "cd"] == ["empty"] * 2
