"""How long another tool's eviction may be held."""

import math

import pytest
from msgspec.structs import replace

from rescheduler.cluster.notices import notice
from rescheduler.moves.exposure import load_balancer_wait
from rescheduler.moves.holds import Hold
from rescheduler.sandbox.objects import node
from tests.kit import cases as c
from tests.kit.planning import NOW, snapshot

SPOT = {"karpenter.sh/capacity-type": "spot"}


def tainted(key):
    return [{"key": key, "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("built", "seconds"),
    [
        ({}, None),
        ({"labels": {"karpenter.sh/capacity-type": "on-demand"}}, None),
        ({"labels": SPOT}, 30),
        ({"labels": {"cloud.google.com/gke-spot": "true"}}, 30),
        ({"labels": {"eks.amazonaws.com/capacityType": "SPOT"}}, 120),
        ({"taints": tainted("ToBeDeletedByClusterAutoscaler")}, 120),
        ({"taints": tainted("ToBeDeletedByClusterAutoscaler"), "labels": SPOT}, 30),
        ({"taints": tainted("karpenter.sh/disrupted")}, math.inf),
    ],
)
def test_a_node_has_the_shortest_notice_that_it_shows(built, seconds):
    assert notice(snapshot(node("a", **built)).nodes["a"]) == seconds


def surge(phase, ago=0, name="web", trigger="drain-assist"):
    """It began 10 s before `ago`."""
    [move] = snapshot(c.move(c.web(name=name), "b", phase, ago, trigger=trigger)).moves.values()
    return move


def hold(*moves, notice=None, took=0, grace=30, since=100):
    [pod] = snapshot(c.web(spec={"terminationGracePeriodSeconds": grace})).pods.values()
    pod = replace(pod, ready_since=pod.created + took)
    own = [move for move in moves if move.spec.pod_uid == pod.uid]
    return Hold(pod, [], own, moves, NOW - since, NOW - since, notice, timeout=300)


@pytest.mark.parametrize(
    ("ahead", "left"),
    [
        ([], 200),
        ([surge("Landing", 900, "other")], 300),
        ([surge("Succeeded", 40, "other")], 260),
        # An ordinary move counts only if it had its place before the drain asked.
        ([surge("Landing", 200, "other", trigger="")], 300),
        ([surge("Landing", 0, "other", trigger="")], 200),
    ],
)
def test_a_pod_in_line_is_held_for_the_timeout_after_the_last_progress(ahead, left):
    assert hold(surge("Pending"), *ahead).ends(NOW) == NOW + left


@pytest.mark.parametrize(("grace", "left"), [(2, 118), (20, 100), (3600, 90)])
def test_a_running_surge_leaves_the_pod_time_to_stop(grace, left):
    assert hold(surge("Landing"), notice=120, grace=grace, since=0).ends(NOW) == NOW + left


@pytest.mark.parametrize(("took", "held"), [(15, True), (22, True), (23, False), (86400, True)])
def test_a_surge_begins_only_if_it_can_end_in_time_as_far_as_is_known(took, held):
    assert (hold(notice=30, took=took, since=0).ends(NOW) > NOW) == held


def test_a_miss_ends_this_attempt_and_three_in_an_hour_end_all():
    assert not hold(surge("Failed", 50)).may_try(NOW)
    assert hold(surge("Failed", 150), surge("Failed", 900)).may_try(NOW)
    assert not hold(*(surge("Failed", ago) for ago in (150, 900, 3000))).may_try(NOW)


def test_surges_that_keep_coming_to_nothing_end_the_attempt():
    tries = [surge("Interrupted", ago) for ago in range(5)]
    assert (hold(*tries[1:]).may_try(NOW), hold(*tries).may_try(NOW)) == (True, False)


@pytest.mark.parametrize(
    ("trigger", "ready_for", "waits"),
    [("drain", [60, 60, 5], False), ("drain", [60, 5, 5], True), ("", [60, 60, 60], True)],
)
def test_a_drain_waits_for_a_load_balancer_only_while_it_has_found_few(trigger, ready_for, waits):
    move, pod = surge("Landing", trigger=trigger), hold().pod
    move = replace(move, status=replace(move.status, replicas=4))
    siblings = [replace(pod, ready_since=NOW - seconds) for seconds in ready_for]
    assert bool(load_balancer_wait(move, siblings, NOW)) == waits
