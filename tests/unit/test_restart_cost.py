"""A restart costs what it really costs, beside what others are doing to the workload."""

import pytest

from rescheduler.cluster.decoding.wire import seconds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.sandbox.objects import CREATED, disruption_budget, node
from tests.kit import cases as c
from tests.kit.planning import planned, refusal, routes
from tests.kit.verdicts import drained, moves, stays

SPOT = {"eks.amazonaws.com/capacityType": "SPOT"}


def starting_in(took, allowed=0, pending=0):
    probe = {"startupProbe": {"periodSeconds": 10, "failureThreshold": allowed // 10}}
    container = c.sized({"cpu": 1})["containers"][0] | (probe if allowed else {})
    bound = seconds(CREATED) + pending
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(bound + took)}
    status = {"startTime": timestamp(bound), "conditions": [ready]}
    return c.patched(c.web(spec={"containers": [container]}), "Pod", {"status": status})


@pytest.mark.parametrize(
    "slow",
    [
        starting_in(2100, allowed=2400),
        starting_in(1200),
        # It has failed a probe since, so that only its startup probe says how long it takes.
        starting_in(30 * 86400, allowed=2400),
        c.web(cpu=1, spec={"terminationGracePeriodSeconds": 4 * 3600}),
    ],
)
def test_a_slow_restart_is_not_worth_even_load_but_is_worth_a_repair_or_a_drain(slow):
    assert stays(slow).code == "slow-restart"
    assert routes(planned(node("a", taints=[c.TAINT]), node("b"), slow)) == [("web", "a", "b")]
    assert drained("a", c.lopsided(), slow) == [("web", "a", "b")]


@pytest.mark.parametrize(
    "quick", [starting_in(20, allowed=2400), starting_in(20, pending=2100), starting_in(30 * 86400)]
)
def test_a_quick_start_is_worth_even_load(quick):
    assert moves(quick)


def hot_pair(labels, on="ab"):
    """Two replicas on hot nodes, beside two empty ones with these labels."""
    nodes = [node("a"), node("b"), node("c", labels=labels), node("d", labels=labels)]
    return [nodes, c.ballast("a"), c.ballast("b"), c.web(on, cpu=1)]


def test_even_load_leaves_one_replica_on_dependable_capacity():
    plan = planned(hot_pair(SPOT))
    assert (len(plan.moves), refusal(plan, "web").code) == (1, "spot")
    assert len(planned(hot_pair({})).moves) == 2
    assert planned(c.applied(hot_pair(SPOT), plan.moves)).moves == []


def test_a_drain_takes_the_last_replica_to_spot_only_if_nothing_else_is_left():
    objects = [node("a"), node("b", labels=SPOT), c.web()]
    assert drained("a", objects) == [("web", "a", "b")]
    assert drained("a", objects, node("c"), c.ballast("c")) == [("web", "a", "c")]


def waiting_to_scale_in(least):
    condition = {"type": "AbleToScale", "status": "True", "reason": "ScaleDownStabilized"}
    autoscaler = c.hpa(30, 2, minReplicas=least)
    autoscaler["status"]["conditions"] = [condition]
    return autoscaler


def test_a_workload_that_is_about_to_scale_in_is_not_moved_for_even_load():
    assert stays(c.web("aa"), waiting_to_scale_in(1)).code == "scaling-in"
    assert moves(c.web("aa"), waiting_to_scale_in(2))
    tainted = [node("a", taints=[c.TAINT]), node("b"), c.web("aa"), waiting_to_scale_in(1)]
    assert len(planned(tainted).moves) == 2


def test_a_busy_replica_is_never_evicted_first():
    refused = stays(c.web("aa"), c.hpa(95, 2))
    assert (refused.code, "would pass the target" in refused.reason) == ("no-surge", True)
    assert moves(c.web("aa"), c.hpa(95, 2, most=2)) == "surge"
    recreated = c.web("aa", strategy=c.RECREATE)
    assert stays(recreated, c.hpa(95, 2, most=2)).code == "no-surge"
    assert moves(recreated, c.hpa(50, 2)) == "evict"
    assert len(drained("a", c.lopsided(), recreated, c.hpa(95, 2))) == 2


def test_a_drain_surges_although_an_autoscaler_may_add_a_replica():
    objects = [c.web(), c.hpa(60, 1), disruption_budget("web", min_available=1, healthy=1)]
    marked = c.patched(
        node("a"), "Node", {"metadata": {"annotations": {"rescheduler.io/drain": "true"}}}
    )
    assert [move.method for move in planned(marked, node("b"), objects).moves] == ["surge"]
    assert "HorizontalPodAutoscaler" in stays(objects).reason


def tainted(key):
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}


@pytest.mark.parametrize(
    "doomed",
    [
        {"spec": {"unschedulable": True}},
        tainted("ToBeDeletedByClusterAutoscaler"),
        tainted("karpenter.sh/disrupted"),
        tainted("aws-node-termination-handler/spot-itn"),
        tainted("aws-node-termination-handler/asg-lifecycle-termination"),
        tainted("cloud.google.com/impending-node-termination"),
    ],
)
def test_a_replica_on_a_doomed_node_is_already_gone(doomed):
    subject = c.web("ac", cpu=1, strategy=c.RECREATE)
    plan = planned(c.lopsided(), c.patched(node("c"), "Node", doomed), subject)
    assert plan.moves == []
    codes = {each.code for each in plan.refused if "web" in each.pod}
    assert codes == {"short-of-replicas", "node-leaving"}
    assert moves(node("c"), subject) == "evict"
