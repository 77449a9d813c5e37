"""`rescheduler explain`, and the explanation behind it."""

import json
import re

import numpy as np
import pytest

from rescheduler.cluster import well_known
from rescheduler.errors import UserError
from rescheduler.planner import HIGHER_IS_BETTER, explain, explaining
from rescheduler.sandbox.objects import deployment, flatten, node, pod, stateful_set
from tests.kit import cases as c
from tests.kit.checker import key
from tests.kit.files import write_dump
from tests.kit.planning import MB, NOW, policy, snapshot
from tests.kit.random_clusters import random_case


def told(objects, about, config=None, **measured):
    name = about if isinstance(about, str) else key(c.pods_of(about)[0])
    return explain(snapshot(objects, **measured), policy(**(config or {})), NOW, name)


@pytest.fixture(scope="module", params=range(4))
def planned_once(request):
    case = random_case(request.param)
    taken = snapshot(case.objects, flows=case.flows, usage=case.usage)
    return case, taken, explaining._NextCycle(taken, case.policy, NOW)


@pytest.fixture
def random_cluster(planned_once, monkeypatch):
    """Planning is pure, so all of a cluster's explanations can share one cycle."""
    case, taken, cycle = planned_once
    monkeypatch.setattr(explaining, "_NextCycle", lambda *_: cycle)
    return case, taken


def test_it_agrees_with_the_plan_on_every_pod(random_cluster):
    case, taken = random_cluster
    plan = case.plan(until_stable=False)
    moves, refused = {m.pod: m for m in plan.moves}, {r.pod: r for r in plan.refused}
    misplaced = 0
    for name, each in taken.pods.items():
        found = explain(taken, case.policy, NOW, name)
        assert (found.verdict, found.planned) == (
            ("moves", moves[name]) if name in moves else ("stays", None)
        )
        if name in refused:
            assert (found.code, found.reason) == (refused[name].code, refused[name].reason)
        if appraisal := found.appraisal:
            assert appraisal.alternatives[0].node == each.node
            if appraisal.best:
                assert appraisal.alternatives[1].node == appraisal.best
                assert sum(appraisal.gains.values()) == pytest.approx(appraisal.gain, abs=0.02)
                misplaced += name in moves or appraisal.gain > appraisal.threshold
            if "movePrice" in found.reason:
                assert (appraisal.gain or 0) <= appraisal.threshold
    assert bool(misplaced) <= plan.misplaced <= misplaced


def test_the_closeness_follows_from_the_matrix_and_the_weights_shown():
    web = c.web()
    others = [node("c", memory="8Gi"), c.ballast("c", cpu=1)]
    appraisal = told([c.lopsided(), others, web], web).appraisal
    keys = list(appraisal.weights)
    matrix = np.array([[each.criteria[k] for k in keys] for each in appraisal.alternatives])
    matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-12)
    matrix *= [w if k in HIGHER_IS_BETTER else -w for k, w in appraisal.weights.items()]
    best, worst = (np.linalg.norm(matrix - f(matrix, axis=0), axis=1) for f in (np.max, np.min))
    shown = [each.closeness for each in appraisal.alternatives]
    assert len(shown) == 3
    assert shown == pytest.approx(worst / (best + worst), abs=0.01)


def test_the_gain_stands_against_the_threshold():
    web = c.web()
    moving = told([c.lopsided(), web], web)
    assert (moving.verdict, moving.appraisal.best) == ("moves", "b")
    price = round(moving.appraisal.gain + 1)
    staying = told([c.lopsided(), web], web, {"movePrice": price})
    assert (staying.code, staying.appraisal.threshold) == ("no-gain", price * moving.planned.price)
    assert staying.appraisal.gain == moving.appraisal.gain


def test_the_peers_node_has_the_traffic_score():
    client, server = deployment("x", "a"), deployment("y", "b", annotations=c.PIN)
    found = told([node("a"), node("b"), client, server], client, flows=[("x", "y", 50 * MB)])
    assert [(n.node, n.traffic_score) for n in found.appraisal.alternatives] == [
        ("a", 0),
        ("b", 100),
    ]


@pytest.mark.parametrize(
    ("more", "config", "code"),
    [
        ({"annotations": c.PIN}, {}, "pinned"),
        ({"strategy": c.RECREATE}, {}, "only-replica"),
        ({}, {"budgets": {"perHour": 0}}, "budget"),
    ],
)
def test_what_stands_in_the_way_is_told_with_the_gain_that_it_costs(more, config, code):
    web = c.web(**more)
    found = told([c.lopsided(), web], web, config)
    assert (found.verdict, found.code, found.appraisal.best) == ("stays", code, "b")
    assert found.appraisal.gain > found.appraisal.threshold


def test_a_constraint_is_named_also_while_other_pods_move():
    barred, free = c.web(), c.web(name="free", spec={"tolerations": [c.TAINT]})
    tainted = [node(name, taints=[c.TAINT]) for name in "bcde"]
    objects = [node("a"), tainted, c.ballast("a"), barred, free, pod("peer", "b")]
    found = told(objects, barred, flows=[("web", "peer", 50 * MB)])
    assert (found.code, found.appraisal.best) == ("taint", None)
    assert [(b.code, b.count, b.examples) for b in found.appraisal.barred] == [
        ("taint", 4, ["b", "c", "d"])
    ]


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (pod("p", "a"), "no owner"),
        (pod("p"), "on no node yet"),
        (pod("p", "lost"), "node lost is unknown"),
        (c.patched(pod("p", "a"), "Pod", {"status": {"phase": "Failed"}}), "finished"),
        (c.patched(c.web(), "Pod", {"metadata": {"deletionTimestamp": "2020-01-01"}}), "deleted"),
    ],
)
def test_a_pod_that_is_not_scored_still_has_a_reason(subject, words):
    found = told([c.lopsided(), subject], subject)
    assert (found.verdict, found.appraisal) == ("stays", None)
    assert words in found.reason


def test_a_pod_whose_gain_another_move_takes():
    apps = [c.web(name=name, cpu=1) for name in ("one", "two")]
    found = [told([node("a"), node("b"), apps], app) for app in apps]
    [staying] = [each for each in found if each.verdict == "stays"]
    assert staying.appraisal.gain > staying.appraisal.threshold
    assert (staying.code, "no longer pays" in staying.reason) == ("no-gain", True)


def test_a_pod_in_a_later_step_of_a_long_plan():
    apps = [c.web(name=name) for name in ("one", "two", "three")]
    config = {"objective": "pack", "budgets": {"perNode": 1}}
    objects = [node("a"), node("b"), c.ballast("b", cpu=1), apps]
    found = [told(objects, app, config) for app in apps]
    staying = [each for each in found if each.verdict == "stays"]
    assert [each.code for each in staying] == ["waiting", "waiting"]
    assert staying[0].reason.endswith("from here to b")


def twice_moved():
    """The pod `first` became `second`, which became the pod that runs now."""
    web = c.web("b")
    last = c.pods_of(web)[0]["metadata"]

    def move(old, new, uid, ago):
        status = {"replacement": new, "replacementUID": uid, "landedOn": "b"}
        spec = {"pod": old, "podUID": old, "from": "a", "reason": "evens out CPU", "gain": 4}
        return c.move(web, "b", "Succeeded", ago, status=status, **spec)

    moves = [move("second", last["name"], last["uid"], 600), move("first", "second", "second", 900)]
    other = c.web(name="other")
    return flatten(c.lopsided(), web, moves, other, c.move(other, "b", "Missed", 60)), last["name"]


@pytest.mark.parametrize("name", ["first", "second", None])
def test_each_pod_of_a_line_is_told_all_its_moves_and_no_others(name):
    objects, last = twice_moved()
    found = told(objects, f"default/{name or last}")
    assert [move.pod for move in found.moves] == ["default/first", "default/second"]
    assert found.verdict == ("gone" if name else "stays")
    assert (f"default/{last} is in its place, on b" in found.reason) == bool(name)


def test_a_stateful_pod_keeps_the_moves_made_under_its_name():
    db = stateful_set("db", "b")
    status = {"replacement": "db-0", "replacementUID": c.pods_of(db)[0]["metadata"]["uid"]}
    move = c.move(db, "b", "Succeeded", 600, status=status, podUID="earlier")
    assert [each.replacement for each in told([c.lopsided(), db, move], db).moves] == [
        "default/db-0"
    ]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("default/web", "Did you mean default/web-"),
        ("default/ballast-a", "Did you mean kube-system/ballast-a"),
        ("nowhere/x", "kubectl get pods -n nowhere"),
        ("default/web", " or default/Deployment/web"),
        ("deployment/web", "Did you mean default/Deployment/web"),
        ("default/sts/web", "no workload default/sts/web.* Did you mean default/Deployment/web"),
        ("default/deployment/wbe", "Did you mean default/Deployment/web"),
        ("default/job/x", "kubectl get job -n default"),
        ("node/aa", "no node aa.* Did you mean node/a"),
        ("node/zzz", "kubectl get nodes"),
    ],
)
def test_an_unknown_name_gets_a_suggestion(name, words):
    with pytest.raises(UserError, match=words):
        told([c.lopsided(), c.web()], name)


def test_a_node_and_a_workload_say_of_each_pod_what_it_says_itself(random_cluster):
    case, taken = random_cluster
    alone = {name: explain(taken, case.policy, NOW, name) for name in taken.pods}
    workloads = {f"{name.split('/')[0]}/{e.workload}" for name, e in alone.items() if e.workload}
    for subject in (*workloads, *(f"node/{name}" for name in taken.nodes)):
        if "/Pod/" in subject:
            continue
        found = explain(taken, case.policy, NOW, subject)
        assert [each.pod for each in found.pods] == sorted(
            name
            for name, e in alone.items()
            if subject in (f"node/{e.node}", f"{name.split('/')[0]}/{e.workload}")
        )
        assert (found.verdict == "moves") == any(alone[each.pod].planned for each in found.pods)
        for each in found.pods:
            own = alone[each.pod]
            assert (each.verdict, each.code, each.reason) == (own.verdict, own.code, own.reason)
            figures = own.appraisal and (own.appraisal.best, own.appraisal.gain)
            assert (each.best, each.gain) == (figures or (None, None))


@pytest.mark.parametrize("kind", ["deployment", "Deployment", "deploy", "deployments.apps"])
def test_a_workload_is_named_as_in_kubectl_and_has_its_own_moves(kind):
    objects, last = twice_moved()
    found = told(objects, f"default/{kind}/web")
    assert (found.subject, found.pod) == ("default/Deployment/web", None)
    assert [each.pod for each in found.pods] == [f"default/{last}"]
    assert [move.pod for move in found.moves] == ["default/first", "default/second"]


def test_a_replica_set_a_pod_by_its_kind_and_a_workload_with_no_pods():
    web = c.web()
    objects = [c.lopsided(), web, deployment("idle", [])]
    [metadata] = (each["metadata"] for each in c.pods_of(web))
    of_set = told(objects, f"default/rs/{metadata['ownerReferences'][0]['name']}")
    assert [(each.pod, each.best) for each in of_set.pods] == [(f"default/{metadata['name']}", "b")]
    assert told(objects, f"default/pod/{metadata['name']}") == told(objects, web)
    assert told(objects, "default/deployment/idle").reason == "it has no pods"


def test_a_node_tells_its_load_and_what_arrives():
    objects = [c.lopsided(), c.web()]
    full, empty = (told(objects, f"node/{name}").node_state for name in "ab")
    assert [move.origin for move in empty.arriving] == ["a"] and not full.arriving
    assert full.after.cpu < full.before.cpu and empty.after.pods == empty.before.pods + 1
    cordoned = c.patched(node("c"), "Node", {"spec": {"unschedulable": True}})
    assert told([objects, cordoned], "node/c").node_state.closed == "is cordoned"
    move = c.move(objects[1], "lost", "Missed", 60)
    assert told([objects, move], "node/lost").verdict == "gone"


def test_a_namespace_called_node_keeps_its_pods():
    objects = [node("a"), node("b"), pod("a", "b", "node")]
    assert told(objects, "node/a").pod == "node/a"
    assert told(objects, "nodes/a").node_state.before.node == "a"
    assert [each.pod for each in told(objects, "node/b").pods] == ["node/a"]
    with pytest.raises(UserError, match="no pod node/x"):
        told(objects, "node/x")


@pytest.fixture
def run(cli, tmp_path):
    def with_dump(objects, *arguments):
        write_dump(tmp_path / "dump.json", objects)
        return cli("explain", *arguments)

    return with_dump


def test_the_table_has_the_verdict_the_gain_and_the_matrix(run):
    web = c.web()
    name = key(c.pods_of(web)[0])
    out = run([c.lopsided(), web], name, "--snapshot", "dump.json").out
    assert out.startswith(f"{name} moves from a to b by surge in the next cycle: it evens out CPU")
    for words in ("above its price of 1", "a (now)", "networkPolicy", "Closeness"):
        assert words in out


def test_the_tables_and_the_json_of_a_workload_and_a_node(run):
    web = c.web()
    name = key(c.pods_of(web)[0])
    objects = [c.lopsided(), web, c.move(web, "b", "Missed", 9000, status={"message": "too slow"})]
    out = run(objects, "default/deployment/web", "--snapshot", "dump.json").out
    assert out.startswith("default/Deployment/web: its only pod moves in the next cycle.")
    assert re.search(rf"Moves: it evens out CPU.*\n  {name} on a gains [\d.]+ on b", out)
    assert "too slow" in out
    assert f"{name} comes from a" in run(objects, "node/b", "--snapshot", "dump.json").out
    printed = json.loads(run(objects, "node/a", "--snapshot", "dump.json", "-o", "json").out)
    assert (printed["node"], printed["nodeState"]["before"]["pods"]) == ("a", len(printed["pods"]))


def test_the_json_of_a_pod_that_is_gone_with_the_pod_named_last(run):
    objects, _ = twice_moved()
    result = run(objects, "-o", "json", "--snapshot", "dump.json", "dump.json", "default/first")
    printed = json.loads(result.out)
    assert (printed["verdict"], printed["appraisal"]) == ("gone", None)
    assert {"from": "a", "to": "b", "landedOn": "b"}.items() <= printed["moves"][0].items()


def test_markup_and_control_characters_stay_text(run):
    odd = "[red]x\x1b[2J"
    web = deployment("web", [odd], annotations={well_known.EVICT: odd})
    move = c.move(web, "b", "Missed", 60, status={"message": odd}, reason=odd)
    objects, name = [node(odd), node("b"), web, move], key(c.pods_of(web)[0])
    out = run(objects, name, "--snapshot", "dump.json").out
    assert "[red]x\\x1b[2J (now)" in out
    assert "\x1b" not in out
    failure = run(objects, f"default/{odd}", "--snapshot", "dump.json")
    assert failure.status == 1
    assert "There is no pod default/[red]x\\x1b[2J" in failure.err


def test_a_pod_without_its_namespace_is_a_wrong_flag(run):
    result = run([], "web", "--snapshot", "dump.json")
    assert (result.status, "NAMESPACE/POD" in result.err) == (2, True)
