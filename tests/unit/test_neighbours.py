"""Pod autoscalers, load balancers, other schedulers, and the fields of newer versions."""

import pytest
from msgspec.structs import replace

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.load_balancers import behind_unchecked_load_balancer
from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner import History, PlanningCache, cycle_outcome
from rescheduler.sandbox.objects import node, service
from tests.kit import cases as c
from tests.kit.cases import hpa, patched, vpa, web
from tests.kit.phrases import asks
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot
from tests.kit.verdicts import annotated, moves, stays

THREE = web("aaa", cpu="600m")


def methods(*objects, **how):
    """Holds "" if the pods stay."""
    return {move.method for move in planned(c.lopsided(), objects, **how).moves} or {""}


@pytest.mark.parametrize(
    ("scaler", "method"),
    [
        (hpa(87, 3), ""),
        (hpa(76, 3), ""),
        (hpa(75, 3), "surge"),
        (hpa(60, 3, target=70), ""),
        (hpa(None, 3), "evict"),
        (hpa(10, 2), "evict"),
        (hpa(87, 3, most=3), "surge"),
        (hpa(87, 3, name="other"), "surge"),
        (hpa(87, 3, behavior={"scaleUp": {"selectPolicy": "Disabled"}}), "surge"),
    ],
)
def test_a_surge_never_makes_an_hpa_add_replicas(scaler, method):
    assert methods(THREE, scaler) == {method}


@pytest.mark.parametrize(
    ("source", "field", "method"),
    [
        ("pods", "averageValue", ""),
        ("external", "value", ""),
        ("external", "averageValue", "surge"),
    ],
)
def test_only_a_metric_that_counts_pods_rules_out_a_surge(source, field, method):
    scaler, name = hpa(10, 3), {"metric": {"name": "requests"}}
    scaler["spec"]["metrics"].append({source: name | {"target": {field: "1"}}})
    scaler["status"]["currentMetrics"].append({source: name | {"current": {field: "900m"}}})
    assert methods(THREE, scaler) == {method}


def test_an_hpa_must_bear_all_the_surges_that_a_workload_may_have_at_once():
    twice = {"config": {"budgets": {"perWorkload": 2}}}
    assert methods(THREE, hpa(70, 3), **twice) == {"evict"}
    assert methods(THREE, hpa(60, 3), **twice) == {"surge"}


def test_an_only_replica_that_an_hpa_would_double_stays():
    assert "HorizontalPodAutoscaler web would count" in stays(web(), hpa(51, 1)).reason
    assert moves(web(), hpa(50, 1)) == "surge"


def sized_by_vpa(asked="100m", given="500m"):
    patch = annotated({"vpaUpdates": "cpu request"}) | {"spec": {"containers": [asks(given)]}}
    return patched(web(cpu=asked, memory=None), "Pod", patch)


def fits(*objects):
    """Whether `web` goes to a node that has 2 CPUs."""
    return bool(planned(node("a"), node("b", cpu=2), c.ballast("a", 3), objects).moves)


def test_a_replacement_fits_by_what_its_vpa_recommends():
    assert fits(sized_by_vpa(), vpa("600m"))
    assert not fits(sized_by_vpa(), vpa(3))
    assert not fits(web(), vpa(3))
    assert fits(web(), vpa(3, "Off"))
    assert fits(web(), vpa(3, controlledResources=["memory"]))
    assert fits(sized_by_vpa(asked=3), vpa("600m"))
    assert fits(sized_by_vpa(asked=3))


def test_a_recommendation_scales_the_limits_that_a_quota_counts():
    subject = web(spec=c.sized({"cpu": "500m"}, {"cpu": "1"}))
    quota = c.quota(hard={"limits.cpu": "2"}, used={"limits.cpu": "1"})
    assert "no room for a second copy" in stays(subject, quota, vpa("600m")).reason
    assert moves(subject, quota, vpa("600m", controlledValues="RequestsOnly")) == "surge"


def test_a_size_from_a_vpa_that_has_been_switched_off_is_not_undone():
    assert stays(sized_by_vpa(), vpa("500m", "Off")).code == "resized"
    assert moves(sized_by_vpa(), vpa("500m", "Initial"))


def test_a_recommendation_is_no_load_that_drives_other_pods_away():
    even = [node("a"), node("b"), web("a"), web("a", "near"), web("bb", "far", annotations=c.PIN)]
    assert planned(even, vpa(500)).moves == []


@pytest.mark.parametrize("change", [hpa(90, 1), vpa(5)])
def test_a_cached_verdict_gives_way_to_an_autoscaler(change):
    before, new, cache = snapshot(c.lopsided(), web()), snapshot(change), PlanningCache()
    after = replace(before, hpas=new.hpas, vpas=new.vpas)
    plans = [cycle_outcome(each, policy(), History(), NOW, cache).plan for each in (before, after)]
    assert [len(each.moves) for each in plans] == [1, 0]


def unchecked(*objects, spec=None, **measured):
    taken = snapshot(web(spec=spec), objects, **measured)
    return behind_unchecked_load_balancer(taken, *taken.pods.values())


@pytest.mark.parametrize(
    "front",
    [
        [service("web", type="LoadBalancer")],
        [service("web"), c.ingress("web")],
        [service("web"), c.ingress("web", default=True)],
        [service("web"), c.route(kinds.HTTP_ROUTE, "web")],
        [service("web"), c.route(kinds.GRPC_ROUTE, "web", "edge", namespace="default")],
        [service("web"), c.target_group_binding("web")],
    ],
)
def test_a_pod_is_behind_an_unchecked_load_balancer_unless_it_has_a_readiness_gate(front):
    assert unchecked(front)
    assert not unchecked(front, spec={"readinessGates": [{"conditionType": "example.com/target"}]})


def test_other_pods_load_balancers_do_not_count():
    assert not unchecked(service("web"), service("db", type="LoadBalancer"), c.ingress("db"))
    assert not unchecked(service("web"), c.route(kinds.HTTP_ROUTE, "web", "edge"))
    assert not unchecked(service("web"), c.route(kinds.HTTP_ROUTE, "web", parent="Service"))
    assert not unchecked(service("web"), c.target_group_binding("db"))
    assert unchecked(service("web"), unreadable=frozenset({kinds.INGRESS}))


def test_gkes_scheduler_is_known_and_another_can_be_listed():
    assert moves(web(spec={"schedulerName": "gke.io/optimize-utilization-scheduler"}))
    subject = web(spec={"schedulerName": "packer"})
    assert "scope.schedulerNames" in stays(subject).reason
    assert moves(subject, config={"scope": {"schedulerNames": ["packer"]}})


def test_pods_move_only_between_the_nodes_in_scope():
    def plan(*inside):
        nodes = [node(name, labels={"pool": "ours"} if name in inside else {}) for name in "ab"]
        scope = {"nodeSelector": {"matchLabels": {"pool": "ours"}}}
        return planned(nodes, c.ballast("a"), web(), config={"scope": scope})

    assert routes(plan("a", "b")) == [("web", "a", "b")]
    assert plan("a").moves == plan("b").moves == []
    assert refusal(plan("b"), "web").code == "out-of-scope"


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [
        ("Gt", "900", True),
        ("Gt", "950", False),
        ("Lt", "1000", True),
        ("Lt", "900", False),
        ("Gt", "0900", False),
    ],
)
def test_a_numeric_toleration_is_compared(operator, value, tolerated):
    tainted = node("a", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])
    subject = web(spec={"tolerations": [{"key": "sla", "operator": operator, "value": value}]})
    assert bool(planned(tainted, node("b"), subject).moves) != tolerated


def restarting(action):
    return {"containers": [asks("500m") | {"restartPolicyRules": [{"action": action}]}]}


@pytest.mark.parametrize(
    ("spec", "twin"),
    [
        ({"workloadRef": {"name": "train", "podGroup": "all"}}, {"workloadRef": None}),
        ({"schedulingGroup": {"podGroupName": "all"}}, {}),
        (restarting("RestartAllContainers"), restarting("Restart")),
        ({"hostNetwork": True, "hostUsers": False}, {"hostUsers": False}),
    ],
)
def test_a_gangs_member_or_a_pod_that_needs_a_declared_feature_stays(spec, twin):
    assert stays(web(spec=spec)).code == "unmodelled"
    assert moves(web(spec=twin))


def protected(value):
    subject = web(annotations={well_known.DO_NOT_DISRUPT: value})
    return patched(subject, "Pod", {"status": {"startTime": timestamp(NOW - 3600)}})


@pytest.mark.parametrize("value", ["1h30m", "1.5h", "5400s"])
def test_a_duration_pins_until_it_lapses(value):
    assert stays(protected(value)).code == "pinned"
    taken, cache = snapshot(c.lopsided(), protected(value)), PlanningCache()
    assert cycle_outcome(taken, policy(), History(), NOW, cache).until == NOW + 1800
    assert cycle_outcome(taken, policy(), History(), NOW + 1800, cache).plan.moves


@pytest.mark.parametrize("value", ["30", "-30m", "0s", "1d", "30m later"])
def test_what_is_no_positive_go_duration_pins_for_good(value):
    assert stays(protected(value), now=NOW + 1e8).code == "pinned"


def test_a_duration_on_a_workload_has_no_start_and_pins():
    marked = annotated({well_known.DO_NOT_DISRUPT: "30m"})
    assert stays(patched(web(), "Deployment", marked)).code == "pinned"
