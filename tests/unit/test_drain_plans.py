"""Drains, as plans. Each case has its twin."""

import json
import random

import msgspec
import pytest

from rescheduler.cluster import well_known
from rescheduler.cluster.node_query import find_nodes
from rescheduler.cluster.records.moves import timestamp
from rescheduler.errors import UserError
from rescheduler.planner import History, PlanningCache, as_drained, plan, plan_assists, validate
from rescheduler.sandbox.objects import disruption_budget, flatten, node, pod
from tests.kit import cases as c
from tests.kit.cases import cordoned, web
from tests.kit.checker import violations
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot, triggered
from tests.kit.random_clusters import random_case
from tests.kit.service import STILL


def drained(name, **more):
    return c.patched(
        node(name, **more), "Node", {"metadata": {"annotations": {well_known.DRAIN: "true"}}}
    )


@pytest.mark.parametrize("until_stable", [True, False])
def test_an_only_replica_under_a_budget_surges_for_a_drain_but_not_for_a_cordon(until_stable):
    guarded = web(), disruption_budget("web", min_available=1, healthy=1), node("b")
    result = planned(drained("a"), guarded, config=STILL, until_stable=until_stable)
    assert (triggered(result), result.moves[0].method) == ([("web", "a", "b", "drain")], "surge")
    assert planned(cordoned("a"), guarded, until_stable=until_stable).moves == []


def test_a_drain_says_what_it_leaves_and_why():
    daemon = c.patched(
        pod("agent", "a"),
        "Pod",
        {
            "metadata": {
                "ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]
            }
        },
    )
    stay = web(name="pinned", annotations=c.PIN), web(name="large", cpu=3), pod("bare", "a")
    drain = planned(drained("a"), node("b", cpu=2), web(), stay, daemon).drain
    codes = {each.pod.partition("/")[2].partition("-")[0]: each.code for each in drain.left}
    assert (drain.fits, codes) == (
        False,
        {"pinned": "pinned", "large": "no-room", "bare": "ownerless"},
    )
    assert planned(drained("a"), node("b", cpu=8), web(), stay).drain.fits


def test_nodes_that_are_drained_together_take_none_of_each_others_pods():
    result = planned(drained("a"), drained("b"), node("c"), c.ballast("c"), web("ab"))
    assert sorted(routes(result)) == [("web", "a", "c"), ("web", "b", "c")]


def test_a_drain_packs_tightly_where_the_best_nodes_would_leave_a_pod_out():
    pods = [web(name=f"app{i}", cpu=cpu) for i, cpu in enumerate((3, 2, 2))]
    result = planned(drained("a", cpu=8), node("b", cpu=4), node("c", cpu=3, memory="1Gi"), pods)
    assert (result.drain.left, len(result.moves)) == ([], 3)


def test_a_drain_makes_room_first_where_it_must():
    cluster = [drained("a"), node("b"), node("c"), web(cpu=3), web("b", "x", 2), web("c", "y", 2)]
    room, leaving = planned(cluster, config=STILL).moves
    assert (leaving.target, room.room_for, room.grouped) == (room.origin, leaving.uid, True)
    first = planned(cluster, config=STILL, until_stable=False)
    assert ([move.pod for move in first.moves], refusal(first, "web").code) == (
        [room.pod],
        "waiting",
    )


def test_a_drain_is_free_of_the_budgets_that_only_set_the_pace():
    closed = {"perHour": 0, "windows": [{"schedule": "0 0 1 1 *", "duration": "1s"}]}

    def moves(on="a", strategy=None, **budgets):
        apps = [web(on, f"app{i}", cpu="100m", strategy=strategy) for i in range(4)]
        nodes = drained("a"), node("b"), node("c")
        config = {"budgets": closed | budgets, "minPodAge": "3650d"}
        return len(planned(nodes, apps, config=config, until_stable=False).moves)

    assert (moves(), moves(concurrent=3), moves(perNode=0)) == (4, 3, 0)
    # A surge takes nothing from a node or a namespace, and an eviction does.
    assert (moves(perNode=1), moves(perNamespace=1)) == (4, 4)
    assert moves("ab", c.RECREATE, perNode=9, perNamespace=3) == 3
    assert moves("ab", c.RECREATE, perNode=1) == 1


@pytest.mark.parametrize(("other", "evicted"), [(node, 1), (drained, 1), (cordoned, 0)])
def test_a_drain_evicts_no_pod_whose_sibling_another_tool_may_take(other, evicted):
    pair = web("ab", strategy=c.RECREATE)
    cycle = planned(drained("a"), other("b"), node("c"), pair, until_stable=False)
    assert len(cycle.moves) == evicted
    assert ("its other replicas are about to go" in str(cycle.refused)) != evicted


def joined(name, ago):
    return c.patched(node(name), "Node", {"metadata": {"creationTimestamp": timestamp(NOW - ago)}})


def cordoned_since(name, ago):
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    spec = {"unschedulable": True, "taints": [taint | {"timeAdded": timestamp(NOW - ago)}]}
    return c.patched(node(name), "Node", {"spec": spec})


def drain_move(phase, ago, **status):
    return c.move(web("x", "drained"), "y", phase, ago, status=status, trigger="drain")


@pytest.mark.parametrize(
    ("signs", "held"),
    [
        ([], False),
        (drain_move("Succeeded", 60), True),
        (drain_move("Succeeded", 600), False),
        (drain_move("Cancelled", 60, startedAt=None, finishedAt=timestamp(NOW - 60)), False),
        (drain_move("Pending", 0, startedAt=None), False),
        ([drain_move("Pending", 0, startedAt=None), cordoned("x")], True),
        ([cordoned("old"), joined("new", 60)], True),
        ([cordoned("old"), joined("new", 600)], False),
        ([cordoned_since("old", 86400), joined("new", 60)], False),
        (joined("new", 60), False),
        ([drain_move("Succeeded", 60), *(node(f"n{i}", cpu="1m") for i in range(120))], False),
    ],
)
def test_while_nodes_are_replaced_only_a_repair_moves_a_pod(signs, held):
    def cycle(*objects):
        return planned(objects, signs, config={"minPodAge": "5m"}, until_stable=False)

    uneven = cycle(c.lopsided(), web())
    assert bool(uneven.moves) != held
    assert ("nodes are being replaced" in str(uneven.refused)) == held
    assert cycle(node("a", taints=[c.TAINT]), node("b"), web()).moves


def test_a_drain_keeps_a_hard_spread_and_breaks_a_soft_one():
    def drain(hard):
        nodes = [drained("a", zone="x"), node("b", zone="y"), node("c", zone="z")]
        return planned(nodes, web("abc", spec=c.spreading("web", hard))).drain

    assert ([each.code for each in drain(True).left], drain(False).left) == (
        ["topology-spread"],
        [],
    )


@pytest.mark.parametrize("seed", range(25))
def test_every_step_of_a_drain_fits_and_no_pod_moves_twice(seed):
    case = random_case(seed)
    taken = snapshot(case.objects, flows=case.flows, usage=case.usage)
    names = random.Random(seed).sample(sorted(taken.nodes), 2)
    result = plan(as_drained(taken, names), case.policy, History(), NOW, only_drain=True)
    moved = [move.pod for move in result.moves]
    assert len(moved) == len(set(moved))
    assert not any(move.target in names for move in result.moves)
    there = {p.key for p in taken.pods.values() if p.node in names and p.alive and not p.static}
    there -= {key for key in there if taken.pods[key].owner_key.split("/")[1] == "DaemonSet"}
    assert there - set(moved) == {each.pod for each in result.drain.left}
    assert violations(case.objects, msgspec.to_builtins(result)) == []


def test_local_data_bars_no_assistance_unless_a_budget_keeps_the_pod_from_eviction():
    data = web(spec={"volumes": [{"name": "data", "emptyDir": {}}]})

    def assisted(*more):
        taken, rules = (
            snapshot(cordoned("a"), node("b"), data, more),
            policy(drain={"assist": True}),
        )
        return len(plan_assists(taken, rules, NOW, {c.key(data[-1])}, PlanningCache())[0])

    assert (assisted(), assisted(disruption_budget("web", min_available=1, healthy=1))) == (1, 0)
    assert refusal(planned(drained("a"), node("b"), data), "web").code == "local-storage"


@pytest.mark.parametrize(("age", "waits"), [(10, True), (600, False)])
def test_a_pod_with_nowhere_to_go_waits_for_a_new_node_whose_daemons_are_starting(age, waits):
    others = joined("b", age), c.unready(c.daemons("ab"), 1), web()
    taken, rules = snapshot(cordoned("a"), others), policy(drain={"assist": True})
    pods = [c.key(web()[-1])]
    assert plan_assists(taken, rules, NOW, pods, PlanningCache()) == ([], pods * waits)
    [left] = planned(drained("a"), others).drain.left
    assert left.code == ("node-starting" if waits else "crashing-node")


def test_a_move_cannot_claim_a_trigger_that_does_not_call_for_it():
    def checked(origin):
        taken = snapshot(origin, node("b"), web(), c.move(web(), trigger="drain"))
        [why] = validate(taken, policy(**STILL), NOW, list(taken.moves.values()))
        return why and why.code

    assert (checked(drained("a")), checked(node("a"))) == (None, "changed")


@pytest.mark.parametrize(
    ("selector", "found"),
    [("pool=old", "ab"), ("pool in (old, new),gpu", "b"), ("!pool", "d"), ("pool!=old", "cd")],
)
def test_nodes_are_selected_as_kubectl_selects_them(selector, found):
    labels = {"a": {"pool": "old"}, "b": {"pool": "old", "gpu": ""}, "c": {"pool": "new"}, "d": {}}
    nodes = snapshot(node(name, labels=each) for name, each in labels.items()).nodes
    assert find_nodes(nodes, [], [selector]) == list(found)


@pytest.mark.parametrize(
    ("names", "selectors", "words"),
    [
        (["worker-11"], [], "no node 'worker-11'. Did you mean worker-1"),
        ([], ["pool=none"], "No node matches"),
        *(([], [text], "not a label selector") for text in ("", "a=b,", "a in b", "!a=b", "a=b c")),
    ],
)
def test_what_finds_no_node_is_an_error(names, selectors, words):
    with pytest.raises(UserError, match=words):
        find_nodes(snapshot(node("worker-1")).nodes, names, selectors)


def test_plan_drain_answers_whether_a_zone_would_fit(cli, tmp_path):
    nodes = [node("a", zone="x"), node("b", zone="y"), node("c", zone="y", cpu=8)]
    items = flatten(nodes, web("bc", cpu=3), c.ballast("a", "100m"))
    (tmp_path / "all.json").write_text(json.dumps({"kind": "List", "items": items}))
    asked = ("plan", "--snapshot", "all.json", "--drain")
    assert "Draining b: every pod fits. No pod would stay." in cli(*asked, "b").out
    answer = json.loads(cli(*asked, f"{well_known.ZONE}=y", "-o", "json").out)["drain"]
    assert (answer["nodes"], answer["fits"], len(answer["left"])) == (["b", "c"], False, 1)
