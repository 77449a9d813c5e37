"""`objective: pack`."""

import msgspec
import pytest
import yaml

from rescheduler.cluster import well_known
from rescheduler.cluster.records.telemetry import Use
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.objects import deployment, flatten, node, pod
from tests.kit import contest
from tests.kit.cases import ballast, patched, pods_of
from tests.kit.checker import violations
from tests.kit.planning import planned, routes

PACK = yaml.safe_load((shipped("config") / "pack.yaml").read_text())


def cluster(**second):
    """Node b's two pods fit on node a, which cannot be emptied."""
    apps = deployment("one", ["b"], cpu=1), deployment("two", ["b"], **{"cpu": 1} | second)
    return [node("a"), node("b"), ballast("a", 1), *apps]


def test_a_node_is_emptied_by_one_group():
    plan = planned(cluster(), config=PACK)
    assert sorted(routes(plan)) == [("one", "b", "a"), ("two", "b", "a")]
    assert {move.group for move in plan.moves} == {0}
    assert (plan.before.empty_nodes, plan.after.empty_nodes) == (0, 1)


@pytest.mark.parametrize("second", [{"annotations": {well_known.EVICT: "false"}}, {"cpu": "2500m"}])
def test_a_node_is_not_started_on_unless_all_can_leave(second):
    assert not planned(cluster(**second), config=PACK).moves


def test_nor_if_the_limit_would_stop_it_halfway():
    assert not planned(cluster(), config=PACK, max_moves=1).moves
    assert len(planned(cluster(), config=PACK, max_moves=2).moves) == 2


def test_a_daemon_does_not_keep_a_node_but_another_system_pod_does():
    system = pod("agent", "b", "kube-system")
    owner = {"kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    daemon = patched([system], "Pod", {"metadata": {"ownerReferences": [owner]}})
    assert planned(cluster(), daemon, config=PACK).after.empty_nodes == 1
    assert not planned(cluster(), system, config=PACK).moves


def test_measured_use_must_fit_too():
    usage = {("default", each["metadata"]["name"]): Use(1800, 1) for each in pods_of(cluster())}
    assert not planned(cluster(), config=PACK, usage=usage).moves


def test_replicas_are_not_gathered_to_free_a_node():
    assert not planned(node("a"), node("b"), deployment("web", ["a", "b"]), config=PACK).moves


def test_half_empty_nodes_become_half_as_many_with_no_pod_moved_twice():
    nodes = [node(f"n{n}") for n in range(8)]
    apps = [deployment(f"app{i}", [f"n{i % 8}"], cpu="500m") for i in range(32)]
    plan = planned(nodes, apps, config=PACK)
    assert (plan.after.empty_nodes, len(plan.moves)) == (4, 16)


def test_the_pods_that_stay_are_sorted_by_their_proportions_to_free_a_node():
    """Nodes a and b each have only one resource left, and the last pod needs both."""
    nodes = [node(name, 8, "16Gi") for name in "abc"]
    shapes = {"a": (4, "2Gi"), "b": (1, "8Gi")}
    apps = [
        deployment(f"{on}{i}", [on], cpu=cpu, memory=memory)
        for on, (cpu, memory) in shapes.items()
        for i in range(2)
    ]
    objects = flatten(nodes, apps, deployment("last", ["c"], cpu=3, memory="6Gi"))
    assert planned(objects, config=PACK | {"search": {"effort": 0}}).after.empty_nodes == 0
    plan = planned(objects, config=PACK)
    assert plan.after.empty_nodes == 1
    assert violations(objects, msgspec.to_builtins(plan)) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_crowded_cluster_of_two_kinds_of_node_comes_near_its_bound(seed):
    cluster = contest.generated(seed)
    objects = cluster.objects()
    plan = msgspec.to_builtins(planned(objects, config=contest.CONFIG))
    assert violations(objects, plan) == []
    start, moves = cluster.score(), plan["moves"]
    assert start - cluster.score(moves) >= 0.75 * (start - cluster.bound())
    assert len({move["pod"] for move in moves}) == len(moves)


def test_of_two_nodes_with_room_it_takes_the_one_without_a_replica():
    pods = deployment("web", ["a", "c"]), ballast("a", 1), ballast("b", 1)
    plan = planned(
        [node(name) for name in "abc"], pods, config=PACK | {"allow": {"gathering": True}}
    )
    assert routes(plan) == [("web", "c", "b")]
