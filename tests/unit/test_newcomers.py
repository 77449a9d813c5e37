from collections import Counter

import msgspec
import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.store.tables import Store
from rescheduler.config.scope import opted_in
from rescheduler.planner.new_pods import place_new, precompute_choices
from rescheduler.sandbox.objects import deployment, namespace, node, service, stateful_set
from rescheduler.webhook.placement_cache import PlacementCache
from tests.kit import cases as c
from tests.kit.planning import MB, NOW, policy, snapshot

NODES = [node(name, cpu=16) for name in "abcdefghij"]
STEERED = namespace("default", {"rescheduler.io/steer-new-pods": "true"})
SERVER = c.web("f", "server", "100m")
FLOWS = [("client", "server", 50 * MB)]


def placed(*objects, flows=(), **config):
    taken = snapshot(objects, flows=flows)
    unbound = [key for key, pod in taken.pods.items() if not pod.node]
    return list(place_new(taken, policy(**config), NOW, unbound).values())


def foreseen(*objects, flows=FLOWS):
    return precompute_choices(snapshot(NODES, STEERED, objects, flows=flows), policy(), NOW)


def firsts(choices):
    return [choice[0][0] for choice in choices]


def rollout(old, count):
    """A client's pods on these nodes, and unbound ones of its next ReplicaSet."""
    new = deployment("client", [None] * count)[1:]
    new = c.patched(new, "ReplicaSet", {"metadata": {"name": "client-next", "uid": "next"}})
    for index, each in enumerate(new[1:]):
        each["metadata"] |= {"name": f"client-next-{index}", "uid": f"next-{index}"}
        each["metadata"]["ownerReferences"][0] |= {"name": "client-next", "uid": "next"}
    return [deployment("client", list(old)), new]


def test_a_rollouts_pod_goes_beside_its_server():
    [choice] = placed(NODES, SERVER, rollout("a", 1), flows=FLOWS)
    assert choice[0] == ("f", 100)
    assert len(choice) == 3
    assert all(1 <= weight <= 25 for _, weight in choice[1:])
    assert firsts(placed(NODES, SERVER, rollout("a", 1))) != ["f"]


def test_a_rollout_does_not_gather_all_replicas_beside_the_server():
    objects = [NODES, SERVER, rollout("ab", 2)]
    assert firsts(placed(objects, flows=FLOWS)).count("f") == 1
    assert firsts(placed(objects, flows=FLOWS, allow={"gathering": True})) == ["f", "f"]


def test_a_rollout_keeps_a_workload_in_several_zones():
    nodes = [node(name, zone="x" if name in "ab" else "y") for name in "abef"]
    assert firsts(placed(nodes, SERVER, rollout("ae", 2), flows=FLOWS)) == ["f", "a"]
    assert firsts(placed(nodes, SERVER, rollout("ab", 2), flows=FLOWS)) == ["f", "e"]


def test_a_new_client_is_not_sent_where_it_would_overload_a_server():
    server = c.web("fgh", "server", "100m"), service("server", trafficDistribution="PreferSameNode")
    objects = [NODES, server, rollout("a", 1)]
    [choice] = placed(objects, flows=FLOWS)
    assert choice and set("fgh").isdisjoint(dict(choice))
    assert firsts(placed(objects, flows=FLOWS, traffic={"maxServerLoad": 3}))[0] in "fgh"


def test_the_first_of_many_new_clients_may_go_beside_a_server():
    server = c.web("fgh", "server", "100m"), service("server", trafficDistribution="PreferSameNode")
    assert firsts(placed(NODES, server, rollout("abc", 1), flows=FLOWS))[0] in "fgh"
    assert sorted(firsts(placed(NODES, server, rollout("abc", 3), flows=FLOWS))) == ["f", "g", "h"]
    assert sorted(
        firsts(foreseen(server, c.web("abc", "client"))["default/Deployment/client"])[:3]
    ) == [*"fgh"]


def test_with_one_node_replicas_have_no_choice_but_to_gather():
    assert firsts(placed(node("a"), deployment("client", [None] * 2))) == ["a", "a"]


@pytest.mark.parametrize("flows", [(), FLOWS])
def test_a_burst_of_a_hundred_does_not_pile_up(flows):
    counts = Counter(firsts(placed(NODES, SERVER, deployment("client", [None] * 100), flows=flows)))
    assert counts.total() == 100
    assert max(counts.values()) <= 11


def test_only_nodes_that_fit_are_named_and_each_pod_takes_its_room():
    nodes = [node("a", cpu=1), node("b", cpu=1), node("c", taints=[c.TAINT])]
    choices = placed(nodes, deployment("client", [None] * 3, cpu=1))
    assert [sorted(dict(choice)) for choice in choices] == [["a", "b"], ["b"], []]


def test_a_pod_that_cannot_be_judged_is_not_steered():
    assert placed(NODES, deployment("client", [None], spec={"schedulerName": "other"})) == [()]


def test_the_next_pod_is_foreseen_beside_a_peer_that_is_steered_too():
    choices = foreseen(SERVER, c.web("c", "client", "100m"))
    assert choices["default/Deployment/client"][0][0] == ("f", 100)
    assert choices["default/Deployment/server"][0][0] == ("c", 100)


def test_the_next_pod_is_foreseen_away_from_the_load_of_other_steered_workloads():
    load = c.web("abcdefghi", "busy", 8)
    assert (
        firsts(foreseen(load, c.web("a", "client", 1), flows=())["default/Deployment/client"])[0]
        == "j"
    )


def test_a_single_replica_is_foreseen_far_enough_for_a_burst_to_spread():
    assert (
        len(
            set(firsts(foreseen(SERVER, c.web("c", "client", "100m"))["default/Deployment/client"]))
        )
        >= 4
    )


def test_a_stateful_sets_pods_are_foreseen():
    choices = foreseen(SERVER, stateful_set("client", ["a", "b"]))["default/StatefulSet/client"]
    assert firsts(choices)[0] == "f"


@pytest.mark.parametrize(
    ("objects", "mode", "expected"),
    [
        ([], "auto", False),
        ([STEERED], "auto", True),
        ([STEERED], "observe", False),
        ([c.tenant("default", steerNewPods=True)], "auto", True),
        ([c.tenant("other", steerNewPods=True)], "auto", False),
        ([STEERED, c.tenant("default", mode="observe")], "auto", False),
        ([STEERED, c.tenant("default"), c.tenant("rival", namespaces=["default"])], "auto", False),
    ],
)
def test_steering_is_opted_into(objects, mode, expected):
    taken, rules = snapshot(NODES, SERVER, namespace("default"), objects), policy(mode=mode)
    assert opted_in(taken, rules, "default") == expected
    assert bool(precompute_choices(taken, rules, NOW)) == expected


@pytest.mark.parametrize(
    "scope",
    [
        {"namespaces": ["other"]},
        {"excludeNamespaces": ["default"]},
        {"namespaceSelector": {"matchLabels": {"team": "shop"}}},
        {"podSelector": {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}},
    ],
)
def test_a_pod_outside_the_scope_is_not_steered(scope):
    assert placed(NODES, STEERED, deployment("client", [None]), scope=scope) == [()]
    taken = snapshot(NODES, STEERED)
    assert opted_in(taken, policy(scope=scope), "default") == ("podSelector" in scope)


def test_a_pod_that_is_nominated_but_not_yet_bound_counts_on_its_node():
    nodes = [node("a"), node("b"), c.ballast("b", cpu=1)]
    early = c.patched(c.web([None], "early", 2), "Pod", {"status": {"nominatedNodeName": "a"}})
    [late] = c.pods_of(arriving := c.web([None], "late"))
    key = f"default/{late['metadata']['name']}"
    assert place_new(snapshot(nodes, early, arriving), policy(), NOW, [key])[key][0][0] == "b"


def test_a_workload_that_does_not_exist_yet_is_foreseen_in_its_tenants_pool():
    pooled = c.tenant("default", nodePool={"matchLabels": {"pool": "mine"}})
    pool = [node(name, labels={"pool": "mine"}) for name in "xy"]
    assert Counter(firsts(foreseen(pool, pooled, flows=())["default"])) == {"x": 4, "y": 4}


def test_every_replica_of_a_large_workload_is_foreseen():
    assert len(foreseen(c.web("a" * 50, "client", "10m"))["default/Deployment/client"]) == 50


def placements(key, nodes, *objects):
    store = Store()
    ahead = PlacementCache(store)
    ahead.renew({key: [((name, 100),) for name in nodes]})
    for each in c.pods_of(objects):
        store.tables[kinds.POD].put(msgspec.json.encode(each))
    return ahead


def handed(ahead, owner, count, spec=None, dry_run=False):
    choices = [ahead.choose("default", owner, spec or {}, dry_run) for _ in range(count)]
    return "".join(choice[0][0] if choice else "-" for choice in choices)


def test_each_rollout_starts_at_the_best_choice_and_a_burst_runs_out_of_them():
    ahead = placements("default/Deployment/web", "aba")
    first, second = ({"kind": "ReplicaSet", "name": f"web-{n}", "uid": n} for n in "12")
    assert handed(ahead, first, 2, dry_run=True) == "aa"
    assert handed(ahead, first, 5) == "aba--"
    assert handed(ahead, second, 1) == "a"


def test_a_further_replica_takes_a_choice_that_its_siblings_have_left():
    web = c.web("ac")
    [owner] = c.pods_of(web)[0]["metadata"]["ownerReferences"]
    assert handed(placements("default/Deployment/web", "abcd", web), owner, 3) == "bd-"


def test_a_gated_pod_gets_the_choice_that_the_webhook_gave_it():
    [pod] = snapshot(c.web([None])).pods.values()
    owner = msgspec.to_builtins(pod.owner)
    ahead = placements("default/Deployment/web", "ab")
    assert handed(ahead, owner, 2) == "ab"
    assert [ahead.choose_at_gate(pod) for _ in range(3)] == [(("a", 100),), (("b", 100),), ()]
    assert placements("default", "ab").choose_at_gate(pod) == ()


def test_pods_of_unknown_workloads_take_turns_unless_they_have_wishes_of_their_own():
    ahead = placements("default", "ab")
    assert handed(ahead, {}, 1, c.repelling("web", soft=True)) == "-"
    assert handed(ahead, {"kind": "Job", "name": "one"}, 1) + handed(ahead, {}, 2) == "ab-"


def test_a_deployment_and_a_stateful_set_of_one_name_each_get_their_own_choices():
    def on(name):
        return {"nodeSelector": {"kubernetes.io/hostname": name}}

    twins = c.web("a", spec=on("a")), stateful_set("web", ["b"], spec=on("b"))
    cache = PlacementCache(Store())
    cache.renew(foreseen(twins, flows=()))
    owners = {"ReplicaSet": "web-abc", "StatefulSet": "web"}
    chosen = [cache.choose("default", {"kind": k, "name": n}, {}, True) for k, n in owners.items()]
    assert firsts(chosen) == ["a", "b"]
