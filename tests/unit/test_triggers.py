"""Drains, room for Pending pods and the other triggers, as plans. Each case has its twin."""

import json
import random

import msgspec
import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.node_query import find_nodes
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.telemetry import Use
from rescheduler.cluster.well_known import HOSTNAME
from rescheduler.errors import UserError
from rescheduler.planner import History, PlanningCache, as_drained, plan, plan_assists, validate
from rescheduler.sandbox.objects import deployment, disruption_budget, flatten, node, pod
from tests.kit import cases as c
from tests.kit import fragmented
from tests.kit.cases import waiting, web
from tests.kit.checker import violations
from tests.kit.phrases import manifest, on_nodes, where
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot
from tests.kit.random_clusters import random_case

GPU = "nvidia.com/gpu"
STILL = {"movePrice": 1e9}


def drained(name, **more):
    return c.patched(
        node(name, **more), "Node", {"metadata": {"annotations": {well_known.DRAIN: "true"}}}
    )


def cordoned(name):
    return node(name) | {"spec": {"unschedulable": True}}


def triggered(result):
    return [
        (*route, move.trigger) for route, move in zip(routes(result), result.moves, strict=True)
    ]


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


def drain_move(phase, ago):
    return c.move(web("x", "drained"), "y", phase, ago, trigger="drain")


@pytest.mark.parametrize(
    ("signs", "held"),
    [
        ([], False),
        (drain_move("Succeeded", 60), True),
        (drain_move("Succeeded", 600), False),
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


# Each node has 1.5 CPUs free, and a pod of 2 waits.
FRAGMENTED = [node("a"), node("b"), *map(c.ballast, "ab"), web("a", "x"), web("b", "y")]


@pytest.mark.parametrize("until_stable", [True, False])
def test_room_is_made_for_a_pod_that_fits_nowhere(until_stable):
    result = planned(FRAGMENTED, waiting(cpu=2), until_stable=until_stable)
    [move] = result.moves
    assert (move.trigger, list(result.room.values())) == ("make-room", [move.origin])
    for hopeless in (waiting(cpu=3), waiting(cpu=2, priority=-10), waiting(cpu=1)):
        assert planned(FRAGMENTED, hopeless, until_stable=until_stable).moves == []


def test_room_for_a_daemon_is_made_on_its_own_node():
    [*_, daemon] = waiting(
        cpu=2, spec={"affinity": on_nodes({"matchFields": [where("metadata.name", "In", "b")]})}
    )
    daemon["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    assert routes(planned(FRAGMENTED, daemon)) == [("y", "b", "a")]


def test_a_pod_that_makes_way_may_have_room_made_for_it_in_turn():
    def gpus(count, on, name):
        return deployment(
            name,
            [on],
            spec=c.sized({GPU: count}, {GPU: count}),
            annotations=c.PIN if name[0] == "p" else None,
        )

    nodes = [node(name, allocatable={GPU: 8}) for name in "abc"]
    held = [("a", 4, "pa"), ("a", 2, "two"), ("b", 6, "pb"), ("b", 1, "one"), ("c", 7, "pc")]
    big = waiting(spec=c.sized({GPU: 4}, {GPU: 4}))
    result = planned(nodes, [gpus(count, on, name) for on, count, name in held], big)
    assert routes(result) == [("one", "b", "c"), ("two", "a", "b")]


def test_the_largest_pod_chooses_first_where_the_smallest_would_take_its_room():
    nodes = [(32_000, 1024, 2), (16_000, 1024, 1), (4_000, 1024, 2)]
    cluster = fragmented.Cluster(nodes, [[(2_000, 1, 1), (12_000, 1, 1)], [], []])
    size = (30_000, 1, 2)
    assert fragmented.moves_for(cluster, [size]) == [fragmented.fewest(cluster, size)] == [2]


def test_room_is_made_in_nearly_the_fewest_moves_that_highs_proves():
    cases = [each for each in map(fragmented.generated, range(12)) if not each[0].fits(each[1])]
    pairs = [(*fragmented.moves_for(at, [size]), fragmented.fewest(at, size)) for at, size in cases]
    assert all(bool(ours) == bool(best) for ours, best in pairs), pairs
    assert 0 < sum(ours or 0 for ours, _ in pairs) <= 1.1 * sum(best or 0 for _, best in pairs)


def test_hopeless_pods_do_not_use_up_the_search_for_a_pod_behind_them():
    names = [f"full{i}" for i in range(12)]
    nodes = [node(name, cpu=8, labels={"pool": "full"}, taints=[c.TAINT]) for name in names]
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    bound = [
        deployment(f"{on}-{i}", [on], cpu=1, spec=tolerant | {"nodeSelector": {HOSTNAME: on}})
        for on in names
        for i in range(7)
    ]
    there = tolerant | {"nodeSelector": {"pool": "full"}}
    hopeless = [waiting(f"first{i}", 1, cpu=f"{1500 + i}m", spec=there) for i in range(6)]
    result = planned(FRAGMENTED, nodes, bound, hopeless, waiting(cpu=2), until_stable=False)
    assert [key.split("-")[0] for key in result.room] == ["default/large"]


def test_an_autoscaler_that_is_adding_a_node_is_not_raced():
    large = waiting(cpu=2)

    def asked(ago):
        about = {"uid": large[-1]["metadata"]["uid"]}
        fields = {"reason": "TriggeredScaleUp", "lastTimestamp": timestamp(NOW - ago)}
        return manifest(kinds.EVENT, "large.1", "default", involvedObject=about, **fields)

    def joining(ago):
        patch = {
            "metadata": {"creationTimestamp": timestamp(NOW - ago)},
            "status": {"conditions": []},
        }
        return c.patched(node("new"), "Node", patch)

    for sign in (asked, joining):
        assert [len(planned(FRAGMENTED, large, sign(ago)).moves) for ago in (100, 1000)] == [0, 1]
    fresh = c.patched(large, "Pod", {"metadata": {"creationTimestamp": timestamp(NOW - 10)}})
    assert planned(FRAGMENTED, fresh).moves == []


def test_a_move_that_makes_room_is_dropped_once_the_pod_is_gone():
    large = waiting(cpu=2)
    room = {"trigger": "make-room", "roomFor": large[-1]["metadata"]["uid"], "tier": "must"}
    move = c.move(web("a", "x"), grouped=True, **room)
    for there, code in ((large, None), ([], "gone")):
        taken = snapshot(FRAGMENTED, there, move)
        [why] = validate(taken, policy(), NOW, list(taken.moves.values()))
        assert (why and why.code) == code


@pytest.mark.parametrize("until_stable", [True, False])
@pytest.mark.parametrize(
    "claimant", [waiting(cpu="3600m"), [cordoned("c"), web("c", "displaced", "3600m")]]
)
def test_room_that_a_pending_or_displaced_pod_needs_is_not_given_away(claimant, until_stable):
    assert planned(c.lopsided(), web(), claimant, until_stable=until_stable).moves == []
    assert planned(c.lopsided(), web(), until_stable=until_stable).moves != []


def crashing(built, *indices, restarts=140):
    state = {
        "name": "main",
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    }
    for index in indices:
        built = c.patched(
            c.unready(built, index), "Pod", {"status": {"containerStatuses": [state]}}, index
        )
    return built


def test_a_pod_that_crash_loops_alone_tries_another_node_once():
    nodes, config = [node(name) for name in "abcd"], {"triggers": {"restarts": 100}}
    lone = crashing(web("abc"), 2)
    assert triggered(planned(nodes, lone, config=config)) == [("web", "c", "d", "restarts")]
    failed = c.move(web("abc"), phase="Failed", ago=3600, trigger="restarts")
    for objects in (
        crashing(web("abc"), 1, 2),
        crashing(web("abc"), 2, restarts=99),
        [lone, failed],
    ):
        assert planned(nodes, objects, config=config).moves == []
    assert planned(nodes, lone).moves == []


def test_a_replacement_that_failed_where_we_put_it_gets_one_more_try_despite_the_backoff():
    built = crashing(web("b"), 0, restarts=1)
    failed = c.pods_of(built)[0]["metadata"]
    names = {"replacement": failed["name"], "replacementUID": failed["uid"]}

    def moves(blame, *more, trigger=""):
        missed = c.move(web(), phase="Failed", status=names | {"blame": blame}, trigger=trigger)
        missed["spec"]["podUID"] = "gone"
        return routes(planned(node("a"), node("b"), built, missed, more, until_stable=False))

    assert moves("node") == [("web", "b", "a")]
    assert moves("workload") == moves("node", trigger="restarts") == []
    assert moves("node", c.move(built, "a", "Failed", ago=1, trigger="restarts")) == []


def test_one_pod_at_a_time_leaves_a_node_under_pressure_the_greediest_first():
    conditions = [{"type": each, "status": "True"} for each in ("Ready", "MemoryPressure")]
    pressed = c.patched(node("a"), "Node", {"status": {"conditions": conditions}})
    apps, config = (
        [web(name="modest"), web(name="greedy")],
        STILL | {"triggers": {"nodePressure": True}},
    )

    def usage(gibibytes):
        return {("default", apps[1][-1]["metadata"]["name"]): Use(100, gibibytes * 2**30)}

    def leaving(origin, *more, gibibytes=4, **keys):
        result = planned(
            origin,
            node("b", memory="64Gi"),
            apps,
            more,
            config=config | keys,
            usage=usage(gibibytes),
        )
        return [name for name, *_ in routes(result)]

    assert leaving(pressed) == leaving(node("a"), gibibytes=15.5) == ["greedy"]
    assert leaving(node("a")) == leaving(pressed, triggers={}) == []
    assert (
        leaving(pressed, c.move(apps[0], phase="Succeeded", ago=60, trigger="node-pressure")) == []
    )


def test_an_old_pod_is_renewed_by_surge_and_in_place_unless_another_node_is_better():
    config = {"triggers": {"maxPodAge": "30d"}}
    assert triggered(planned(node("a"), node("b"), c.ballast("b"), web(), config=config)) == [
        ("web", "a", "a", "max-pod-age")
    ]
    assert routes(planned(c.lopsided(), web(), config=config)) == [("web", "a", "b")]
    stuck = planned(node("a"), node("b"), web("ab", strategy=c.RECREATE), config=config)
    assert (stuck.moves, refusal(stuck, "web").code) == ([], "no-surge")
    assert planned(node("a"), web(), config={"triggers": {"maxPodAge": "3650d"}}).moves == []


def test_failed_pods_are_removed_after_their_time_unless_they_are_the_only_record():
    def failed(built, ago=7200):
        ended = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(NOW - ago)}
        return c.patched(built, "Pod", {"status": {"phase": "Failed", "conditions": [ended]}})

    stay = (
        failed(web(name="recent"), 60),
        failed(pod("bare", "a")),
        failed(web(name="pinned", annotations=c.PIN)),
    )
    cluster = node("a"), failed(web()), stay
    assert planned(cluster, config={"triggers": {"failedPods": "1h"}}).removals == [
        c.key(web()[-1])
    ]
    assert planned(cluster).removals == []


def test_a_failed_pod_on_a_node_outside_the_scope_stays():
    cluster = node("a"), c.patched(web(), "Pod", {"status": {"phase": "Failed"}})
    config = {"triggers": {"failedPods": "1h"}}
    assert planned(cluster, config=config).removals
    assert not planned(
        cluster, config=config | {"scope": {"nodeSelector": {"matchLabels": {"pool": "x"}}}}
    ).removals
