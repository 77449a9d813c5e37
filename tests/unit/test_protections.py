"""In each case `web` would be worth moving from a to b. Its twin differs in one way and moves."""

import pytest

from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.selectors import PREFERRED
from rescheduler.cluster.well_known import HOSTNAME
from rescheduler.sandbox.objects import disruption_budget, namespace, node, service
from tests.kit import cases as c
from tests.kit.cases import patched, web
from tests.kit.groups import pair
from tests.kit.planning import NOW, planned, refusal, routes, traffic
from tests.kit.verdicts import annotated, moves, owned_by, stays


@pytest.mark.parametrize(
    ("kind", "patch", "code"),
    [
        ("Pod", owned_by("DaemonSet"), "daemonset"),
        ("Pod", owned_by("Job", "batch/v1"), "job"),
        ("Pod", owned_by("CloneSet", "apps.kruise.io/v1alpha1"), "unknown-owner"),
        ("Pod", owned_by("ReplicaSet"), "unknown-owner"),
        ("ReplicaSet", owned_by("Rollout", "argoproj.io/v1alpha1"), "unknown-owner"),
        ("Pod", {"metadata": {"ownerReferences": []}}, "ownerless"),
        ("Pod", annotated({"kubernetes.io/config.mirror": "x"}), "static"),
        ("Pod", {"spec": {"priorityClassName": "system-node-critical"}}, "critical"),
        ("Pod", {"spec": {"priority": 2_000_000_000}}, "critical"),
        ("Pod", {"spec": {"schedulerName": "volcano"}}, "unmodelled"),
        ("Pod", {"spec": {"resourceClaims": [{"name": "gpu"}]}}, "unmodelled"),
        ("Pod", {"spec": c.mounting("absent")}, "unmodelled"),
        ("Pod", {"spec": {"volumes": [{"name": "v", "iscsi": {}}]}}, "unmodelled"),
        ("ReplicaSet", {"spec": {"template": {"spec": {"nodeName": "a"}}}}, "unmodelled"),
        ("Pod", {"status": {"conditions": []}}, "not-ready"),
        ("Deployment", {"spec": {"paused": True}}, "rollout"),
        ("Deployment", {"metadata": {"generation": 2}}, "rollout"),
        ("Deployment", {"metadata": {"deletionTimestamp": timestamp(NOW)}}, "rollout"),
        ("Deployment", {"spec": {"replicas": 0}}, "rollout"),
        ("Deployment", {"spec": {"replicas": 2}}, "short-of-replicas"),
        ("Deployment", {"spec": {"minReadySeconds": 2_000_000_000}}, "short-of-replicas"),
    ],
)
def test_a_pod_stays_for_what_it_or_its_owner_is(kind, patch, code):
    assert stays(patched(web(), kind, patch)).code == code


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"priorityClassName": "high", "priority": 1_000_000_000},
        {"schedulerName": "default-scheduler"},
        {"volumes": [{"name": "v", "configMap": {"name": "settings"}}]},
    ],
)
def test_an_ordinary_pod_moves(spec):
    assert moves(web(spec=spec)) == "surge"


def test_kube_system_is_left_alone():
    assert stays(web(namespace="kube-system")).code == "kube-system"
    assert moves(web(namespace="kube-systematic"))


@pytest.mark.parametrize("holder", ["Pod", "Deployment", "Namespace"])
@pytest.mark.parametrize(
    ("mark", "pins", "frees"),
    [
        ("rescheduler.io/evict", "false", "true"),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", "true"),
        ("karpenter.sh/do-not-disrupt", "true", "false"),
        ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "true", "false"),
    ],
)
def test_a_pin_holds_and_an_unclear_value_is_a_pin(holder, mark, pins, frees):
    objects = [web(), namespace("default")]
    for value in (pins, "", "maybe"):
        refused = stays(patched(objects, holder, annotated({mark: value})))
        assert (refused.code, mark in refused.reason) == ("pinned", True)
    assert moves(patched(objects, holder, annotated({mark: frees})))


def test_a_refusal_says_what_the_move_would_gain():
    assert stays(web(annotations=c.PIN)).gain == pytest.approx(
        planned(c.lopsided(), web()).moves[0].gain, rel=0.05
    )


@pytest.mark.parametrize("volume", [{"emptyDir": {}}, {"hostPath": {"path": "/data"}}])
def test_local_storage_stays_unless_allowed(volume):
    subject = web(spec={"volumes": [{"name": "data", **volume}]})
    assert stays(subject).code == "local-storage"
    assert moves(subject, config={"allow": {"localStorage": True}})


def test_a_stateful_set_stays_unless_allowed_and_never_surges():
    subject, allow = pair("web", cpu=1), {"allow": {"statefulSets": True}}
    assert stays(subject).code == "statefulset"
    assert moves(subject, config=allow) == "member"
    updating = patched(subject, "StatefulSet", {"status": {"updateRevision": "next"}})
    assert stays(updating, config=allow).code == "rollout"


def test_a_young_pod_stays():
    subject = patched(web(), "Pod", {"metadata": {"creationTimestamp": timestamp(NOW - 100)}})
    assert stays(subject, config={"minPodAge": "101s"}).code == "young"
    assert moves(subject, config={"minPodAge": "100s"})


def test_a_workload_in_mid_rollout_stays():
    def next_set(replicas):
        patch = {"metadata": {"name": "web-next"}, "spec": {"replicas": replicas}}
        return patched(web()[1], "ReplicaSet", patch)

    assert "mid-rollout" in stays(web(), next_set(1)).reason
    assert moves(web(), next_set(0))


def test_a_workload_with_a_replica_down_stays():
    plan = planned(c.lopsided(), c.unready(web("aa", cpu=1), only=0))
    assert {each.code for each in plan.refused} == {"kube-system", "not-ready", "short-of-replicas"}
    assert plan.moves == []
    assert moves(web("aa", cpu=1))


def test_a_replica_on_a_deleted_node_does_not_count_as_serving():
    subject = web("az", strategy=c.RECREATE)
    assert stays(subject).code == "short-of-replicas"
    assert moves(subject, node("z"), c.ballast("z", 1)) == "evict"


def test_a_namespace_that_is_being_deleted_is_left_alone():
    doomed = {"metadata": {"deletionTimestamp": timestamp(NOW)}}
    assert stays(web(), patched(namespace("default"), "Namespace", doomed)).code == "rollout"


def test_both_ends_of_a_node_local_service_stay():
    assert stays(web(), service("web", internalTrafficPolicy="Local")).code == "local-service"
    cache, flows = web("ab", "cache", cpu="10m"), [("web", "cache", 1000)]
    local, anywhere = (service("cache", internalTrafficPolicy=p) for p in ("Local", "Cluster"))
    assert stays(web(), cache, local, flows=flows).code == "local-service"
    assert moves(web(), cache, anywhere, flows=flows)


def test_with_no_traffic_data_a_possible_client_keeps_a_node_local_endpoint():
    local = service("cache", internalTrafficPolicy="Local")
    assert stays(web(), web("a", "cache", cpu="10m"), local).code == "local-service"
    assert moves(web(), web("ab", "cache", cpu="10m"), local)


def selecting(value):
    return {"matchExpressions": [{"key": "team", "operator": "In", "values": [value]}]}


@pytest.mark.parametrize(
    ("key", "outside", "inside"),
    [
        ("namespaces", ["shop"], ["shop", "default"]),
        ("excludeNamespaces", ["default"], ["shop"]),
        ("namespaceSelector", selecting("blue"), selecting("red")),
        ("podSelector", {"matchLabels": {"app": "db"}}, {"matchLabels": {"app": "web"}}),
    ],
)
def test_only_pods_in_scope_move(key, outside, inside):
    objects = [web(), namespace("default", {"team": "red"})]
    assert stays(objects, config={"scope": {key: outside}}).code == "out-of-scope"
    assert moves(objects, config={"scope": {key: inside}})


def reporting(*conditions):
    return {"status": {"conditions": [{"type": name, "status": "True"} for name in conditions]}}


def tainted(key, effect="NoSchedule"):
    return {"spec": {"taints": [{"key": key, "effect": effect}]}}


@pytest.mark.parametrize(
    "patch",
    [
        {"spec": {"unschedulable": True}},
        {"metadata": {"deletionTimestamp": timestamp(NOW)}},
        {"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}},
        {"metadata": {"labels": {"type": "virtual-kubelet"}}},
        reporting(),
        reporting("Ready", "MemoryPressure"),
        reporting("Ready", "DiskPressure"),
        reporting("Ready", "PIDPressure"),
        tainted("ToBeDeletedByClusterAutoscaler"),
        tainted("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"),
        tainted("karpenter.sh/disrupted"),
    ],
)
def test_a_node_in_trouble_is_no_target_even_for_a_pod_that_tolerates_everything(patch):
    subject = web(spec={"tolerations": [{"operator": "Exists"}]})
    assert planned(patched(c.lopsided(), "Node", patch, only=1), subject).moves == []
    # An autoscaler's taint would also keep the empty node b for it to remove.
    alone = {"nodes": {"autoscaled": "none"}}
    assert moves(subject, patched(node("c"), "Node", patch), config=alone)


def test_pods_on_a_node_that_is_being_drained_are_someone_elses_to_move():
    plan = planned(patched(c.lopsided(), "Node", {"spec": {"unschedulable": True}}, 0), web())
    assert (plan.moves, refusal(plan, "web").code) == ([], "node-leaving")


def test_replicas_are_never_gathered_on_one_node():
    assert stays(web("ab")).code == "availability"
    assert moves(web("ab"), config={"allow": {"gathering": True}})


def test_replicas_that_span_zones_are_never_gathered_in_one():
    def plan(zone):
        nodes = [node("a", zone=zone), node("b", zone="y"), node("c", zone="y")]
        return planned(nodes, c.ballast("a"), web("ab"))

    assert (plan("x").moves, refusal(plan("x"), "web").code) == ([], "availability")
    assert routes(plan("y")) == [("web", "a", "c")]


def test_a_preferred_node_and_a_preferred_neighbour_are_kept():
    def liking(name):
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]}
        return {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}}}

    assert stays(web(spec=liking("a"))).code == "soft-constraint"
    assert moves(web(spec=liking("b")))
    fond = {
        "affinity": {"podAffinity": c.repelling("db", soft=True)["affinity"]["podAntiAffinity"]}
    }
    assert stays(web(spec=fond), web("a", "db", "1m", annotations=c.PIN)).code == "soft-constraint"
    assert moves(web(spec=fond), web("ab", "db", "1m", annotations=c.PIN))


NO_SURGE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}


@pytest.mark.parametrize(
    ("more", "extra", "how", "cause"),
    [
        ({"strategy": c.RECREATE}, [], {}, "RollingUpdate"),
        ({"strategy": NO_SURGE}, [], {}, "maxSurge"),
        ({}, [], {"config": {"surge": False}}, "surge is off"),
        ({}, c.quota(hard={"pods": "2"}, used={"pods": "2"}), {}, "ResourceQuota limit"),
    ],
)
def test_without_a_surge_only_a_pod_with_a_serving_sibling_moves(more, extra, how, cause):
    refused = stays(web(**more), extra, **how)
    assert (refused.code, cause in refused.reason) == ("only-replica", True)
    assert moves(web("aa", cpu=1, **more), extra, **how) == "evict"


def test_a_volume_that_one_node_attaches_rules_out_a_surge():
    subject = web(spec=c.mounting("data"))
    assert "only one node can attach" in stays(subject, c.claim("data")).reason
    assert moves(subject, c.claim("data", "ReadWriteMany")) == "surge"


def test_a_surge_satisfies_a_budget_that_allows_nothing_but_not_one_that_is_broken():
    assert moves(web(), disruption_budget("web", min_available=1, healthy=1)) == "surge"
    broken = disruption_budget("web", min_available=2, healthy=1)
    assert stays(web(), broken).code == "disruption-budget"


def test_a_budget_whose_status_is_out_of_date_allows_nothing():
    budget = disruption_budget("web", max_unavailable=1, healthy=1)
    edited = patched(budget, "PodDisruptionBudget", {"metadata": {"generation": 2}})
    assert stays(web(), edited).code == "disruption-budget"
    assert moves(web(), budget)


def test_a_quota_that_would_refuse_the_replacement_holds_the_pod():
    subject = web("aa", cpu=1)
    assert stays(subject, c.quota(hard={"cpu": "1"}, used={"cpu": "2"})).code == "quota"
    assert stays(subject, c.quota(hard={"limits.cpu": "9"})).code == "quota"
    assert moves(subject, c.quota(hard={"cpu": "2"}, used={"cpu": "2"})) == "evict"
    assert moves(subject, c.quota(hard={"cpu": "3"}, used={"cpu": "2"})) == "surge"


def test_nothing_moves_while_traffic_has_never_been_read():
    assert stays(web(), traffic=traffic(state="unknown")).code == "stale-traffic"
    assert moves(web(), traffic=traffic(state="empty"))


@pytest.mark.parametrize("phase", ["Proposed", "Pending", "Steering"])
def test_a_pod_with_an_open_move_gets_no_second_one(phase):
    assert stays(web(), c.move(web(), phase=phase)).code == "moving"
    assert moves(web(), c.move(web(), phase="Cancelled"))
