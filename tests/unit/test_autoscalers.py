"""What we believe of each pool of nodes, and which moves are worth making beside its autoscaler."""

import pytest
import yaml

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner import History, cycle_outcome
from rescheduler.sandbox.objects import deployment, disruption_budget, node
from tests.kit import cases as c
from tests.kit.autoscalers import status
from tests.kit.cases import singles
from tests.kit.files import NOTHING, opened, save
from tests.kit.phrases import manifest
from tests.kit.planning import NOW, planned, policy, snapshot
from tests.kit.verdicts import targets

PACK = {"objective": "pack"}
KARPENTER = {"karpenter.sh/nodepool": "default"}
ON_GKE = {"cloud.google.com/gke-nodepool": "web"}
DELAY = policy().nodes.removal_delay
AUTOSCALER = deployment("aws-cluster-autoscaler", ["a"], "kube-system", cpu="1m")


@pytest.mark.parametrize("on_c", ["", "c"], ids=["empty", "underused"])
@pytest.mark.parametrize(
    ("labels", "others", "config", "spared"),
    [
        (KARPENTER, [], {}, True),
        ({}, AUTOSCALER, {}, True),
        ({}, [], {"nodes": {"autoscaled": "all"}}, True),
        ({}, [], {}, False),
        (KARPENTER, [], {"nodes": {"autoscaled": "none"}}, False),
    ],
)
def test_load_is_not_evened_onto_a_node_that_would_be_reclaimed(
    on_c, labels, others, config, spared
):
    nodes = [node(name, labels=labels) for name in "abc"]
    made = planned(nodes, others, singles("aaaaaabbbbbb" + on_c), config=config)
    assert all(move.target != "c" for move in made.moves) == spared


@pytest.mark.parametrize(
    "reason",
    [
        c.web("c", "pinned", annotations={well_known.DO_NOT_DISRUPT: "true"}),
        c.web("cc", cpu="700m"),
    ],
    ids=["a pod forbids it", "the others have no room"],
)
def test_but_onto_one_that_stays(reason):
    nodes = [node(name, labels=KARPENTER) for name in "abc"]
    assert "c" in {move.target for move in planned(nodes, reason, singles("a" * 8 + "b" * 7)).moves}


def owned(names, labels=KARPENTER, **more):
    return [node(name, labels=labels, **more) for name in names]


def beliefs(made):
    return {each.pool: (each.autoscaler, each.may_go) for each in made.pools}


def node_pool(**spec):
    return manifest(kinds.NODE_POOL, "default", spec=spec)


@pytest.mark.parametrize(("autoscaled", "moves"), [("none", True), ("all", False)])
def test_a_small_difference_in_requests_is_left_to_an_autoscaler(autoscaled, moves):
    made = planned(
        owned("abc", {}),
        singles("a" * 7 + "b" * 7 + "c" * 4),
        config={"nodes": {"autoscaled": autoscaled}},
    )
    assert bool(made.moves) == moves


@pytest.mark.parametrize(("allowed", "evened"), [(0, True), (1, False)])
def test_a_node_that_a_budget_keeps_is_not_spared(allowed, evened):
    kept = c.web("c", cpu="800m"), disruption_budget("web", max_unavailable=allowed)
    found = targets(owned("abc", {}), AUTOSCALER, singles("a" * 8 + "b" * 8, "400m"), kept)
    assert found == ({"c"} if evened else set())


@pytest.mark.parametrize("doomed", [False, True])
def test_availability_outranks_sparing_the_only_node_of_a_zone(doomed):
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}
    other = node("b", zone="y", taints=[taint] * doomed)
    made = planned(node("a", zone="x"), other, AUTOSCALER, c.web("a" * 10, cpu="250m"))
    assert not made.moves if doomed else len(made.moves) >= 3


@pytest.mark.parametrize(
    ("objective", "hard", "moves"), [("spread", False, 1), ("pack", False, 0), ("pack", True, 1)]
)
def test_a_preference_takes_an_empty_node_unless_we_pack(objective, hard, moves):
    nodes = [node(name, zone=name, labels=KARPENTER) for name in "ab"]
    objects = nodes, c.web("aa", spec=c.spreading("web", hard))
    assert len(planned(objects, config={"objective": objective}).moves) == moves


@pytest.mark.parametrize(("least", "emptied"), [(3, 0), (2, 1), (0, 2)])
def test_packing_stops_at_a_groups_least_size(least, emptied):
    made = planned(owned("abc", {}), singles("abcc"), status(workers=(3, least)), config=PACK)
    assert made.after.empty_nodes == emptied
    assert beliefs(made) == {"workers": ("cluster-autoscaler", 3 - least)}
    assert not least or "least-size" in {each.code for each in made.held_nodes}


@pytest.mark.parametrize(("least", "found"), [(3, {"c"}), (2, set())])
def test_an_empty_node_at_the_least_size_is_used(least, found):
    apps = singles("a" * 7 + "b" * 7)
    assert targets(owned("abc", {}), apps, status(workers=(3, least))) == found


@pytest.mark.parametrize(
    ("group", "name", "labels"),
    [
        ("https://example.com/instanceGroups/gke-shop-web-1f-grp", "gke-shop-web-1f-x7", {}),
        ("aks-web-123-vmss", "aks-web-123-vmss00000a", {}),
        ("eks-web-5cc", "ip-10-0-0-1", {"eks.amazonaws.com/nodegroup": "web"}),
    ],
)
def test_a_node_is_matched_to_its_group_as_each_cloud_names_them(group, name, labels):
    groups = status(**{group: (1, 1), "other": (1, 0)})
    made = planned(node(name, labels=labels), node("z"), groups)
    assert beliefs(made) == {
        group.rpartition("/")[2]: ("cluster-autoscaler", 0),
        "other": ("cluster-autoscaler", 1),
    }


@pytest.mark.parametrize("text", ["Cluster-autoscaler status at 10:00:\n  Health: a: b", "[1]", ""])
def test_a_status_that_cannot_be_read_still_shows_the_autoscaler(text):
    made = planned(node("a"), status() | {"data": {"status": text}})
    assert beliefs(made) == {"workers": ("cluster-autoscaler", 1)}


@pytest.mark.parametrize("config", [{}, PACK])
def test_nothing_moves_while_the_cluster_autoscaler_has_yet_to_list_its_groups(config):
    starting = status() | {"data": {"status": "autoscalerStatus: Initializing"}}
    assert not planned(owned("abc", {}), singles("aaaaaabb"), starting, config=config).moves


def test_a_tenant_cannot_write_the_status():
    forged = c.patched([status(workers=(1, 1))], "ConfigMap", {"metadata": {"namespace": "shop"}})
    assert beliefs(planned(node("a"), forged)) == {"workers": ("none", 0)}


def test_a_saved_snapshot_keeps_the_pools_and_none_of_the_clouds_words(tmp_path):
    groups = status(workers=(1, 1))
    told = yaml.safe_load(groups["data"]["status"])
    told["nodeGroups"][0]["scaleUp"] = {"backoffInfo": {"errorMessage": "account 1234"}}
    groups["data"]["status"] = yaml.safe_dump(told)
    machine = c.patched([node("a")], "Node", {"spec": {"providerID": "aws:///i-1234"}})
    objects = machine, groups, node_pool(replicas=2), manifest(kinds.NODE_CLAIM, "x", status={})
    seen = cycle_outcome(snapshot(objects), policy(), History(), NOW, None).pool_history
    path = save(tmp_path / "saved", objects, NOTHING._replace(pool_history=seen))
    assert opened(path)[0] == snapshot(objects, pool_history=seen)
    assert b"1234" not in path.read_bytes()


@pytest.mark.parametrize(("kind", "emptied"), [("reserved", "b"), ("on-demand", "a")])
def test_a_reserved_node_is_paid_for_anyway(kind, emptied):
    first = node("a", labels=KARPENTER | {"karpenter.sh/capacity-type": kind})
    made = planned(first, owned("b"), singles("aabbbb"), config=PACK)
    assert {move.origin for move in made.moves} == {emptied}


@pytest.mark.parametrize(
    ("spec", "may_go"),
    [
        ({"replicas": 2}, 0),
        ({"disruption": {"consolidateAfter": "Never"}}, 0),
        ({"disruption": {"budgets": [{"nodes": "0"}]}}, 0),
        ({"disruption": {"budgets": [{"nodes": "0", "schedule": "@daily"}]}}, 2),
        ({"disruption": {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}}, 2),
        ({"disruption": {"consolidationPolicy": "WhenEmpty"}}, 2),
    ],
)
def test_nothing_is_packed_in_a_node_pool_that_never_shrinks(spec, may_go):
    made = planned(owned("ab"), singles("abb"), node_pool(**spec), config=PACK)
    assert (beliefs(made), bool(made.moves)) == ({"default": ("karpenter", may_go)}, may_go > 0)


@pytest.mark.parametrize(("ago", "ready", "moves"), [(60, 0, 0), (60, 1, 1), (9000, 0, 1)])
def test_no_room_is_made_while_karpenter_launches_a_node(ago, ready, moves):
    claim = manifest(kinds.NODE_CLAIM, "new")
    claim["metadata"]["creationTimestamp"] = timestamp(NOW - ago)
    claim["status"] = {"conditions": [{"type": "Initialized", "status": str(bool(ready))}]}
    nearly_full = owned("ab"), c.ballast("a"), c.ballast("b"), singles("ab", 1)
    assert len(planned(nearly_full, claim, c.waiting(cpu=2)).moves) == moves


class Watched:
    """The service's cycles, each with what those before it have seen."""

    def __init__(self, **config):
        self._policy, self._seen = policy(**config), {}

    def at(self, delays, *objects):
        taken = snapshot(objects, pool_history=self._seen)
        outcome = cycle_outcome(taken, self._policy, History(), NOW + delays * DELAY, None)
        self._seen, self.until = outcome.pool_history, (outcome.until - NOW) / DELAY
        return outcome.plan


def test_a_spared_node_that_does_not_go_is_used_again():
    objects, watched = (owned("abc"), singles("a" * 7 + "b" * 7)), Watched()
    assert not watched.at(0, objects).moves
    assert watched.until == 3
    assert not watched.at(2.9, objects).moves
    watched.at(3, objects)
    made = watched.at(3.1, objects)
    assert {move.target for move in made.moves} == {"c"}
    assert "an empty node did not go" in made.pools[0].reason


def test_a_node_that_keeps_its_pods_says_nothing_of_the_others():
    watched, nodes = Watched(nodes={"autoscaled": "all"}), owned("abcd", {})
    before = nodes, singles("a" * 7 + "b" * 7 + "c" + "d" * 4)
    assert not watched.at(0, before).moves
    watched.at(3, before)
    # Node d has just been emptied by a scale-in.
    made = watched.at(3.1, nodes, singles("a" * 7 + "b" * 7 + "c"))
    assert {move.target for move in made.moves} == {"c"}


def test_load_is_left_alone_until_a_pool_has_kept_its_size_for_a_while():
    watched, apps = Watched(), singles("a" * 7)
    pinned = c.patched(
        owned("b"), "Node", {"metadata": {"annotations": {well_known.DO_NOT_DISRUPT: "true"}}}
    )
    watched.at(0, owned("ac"), pinned, apps)
    moves = [bool(watched.at(delays, owned("a"), pinned, apps).moves) for delays in (1, 3.9, 4)]
    assert moves == [False, False, True]


def test_a_pool_that_does_not_shrink_is_tried_ever_less_often_and_with_one_node():
    watched, now, pauses = Watched(**PACK), 0, []
    stuck, loose = (owned("abcd"), singles("aaaa")), (owned("abcd"), singles("abcd"))
    for _ in range(3):
        watched.at(now, stuck)
        watched.at(now := now + 3, stuck)
        assert not watched.at(now, loose).moves
        pauses.append(watched.until - now)
        now = watched.until
        assert watched.at(now, loose).after.empty_nodes == 1
    assert pauses == [6, 12, 24]
    assert beliefs(watched.at(now, owned("abc"), singles("abc"))) == {"default": ("karpenter", 3)}


def test_a_pool_that_loses_a_node_now_and_then_is_waited_for():
    watched = Watched(**PACK)
    for delays, names in enumerate(["abcde", "abcde", "abcd", "abcd", "abc", "abc", "ab"]):
        assert watched.at(delays, owned(names), singles("a")).pools[0].may_go == len(names)


def test_a_pool_whose_nodes_come_and_go_has_an_autoscaler():
    watched, apps = Watched(), singles("a" * 7 + "b" * 7)
    late = c.patched([node("d")], "Node", {"metadata": {"creationTimestamp": timestamp(NOW)}})
    assert watched.at(0, owned("abc", {}), apps).moves
    # As when a machine of one's own breaks.
    assert beliefs(watched.at(1, owned("ab", {}), apps)) == {"workers": ("none", 0)}
    made = watched.at(9, owned("ab", {}), late, apps)
    assert (beliefs(made), made.moves) == ({"workers": ("unseen", 3)}, [])
    assert beliefs(watched.at(2000, owned("ab", {}), late, apps)) == {"workers": ("none", 0)}


@pytest.mark.parametrize(("left", "believed"), [("abc", "possible"), ("ab", "unseen")])
def test_in_a_cloud_we_first_watch_for_an_autoscaler_out_of_sight(left, believed):
    watched, apps = Watched(), singles("a" * 7 + "b" * 4)
    assert not watched.at(0, owned("abc", ON_GKE), apps).moves
    for delays in (2, 3, 3.1):
        made = watched.at(delays, owned(left, ON_GKE), apps)
    assert (made.pools[0].autoscaler, bool(made.moves)) == (believed, believed == "possible")
