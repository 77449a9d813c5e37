"""Moves that would undo what an owner asked for, or hand a pod's quota to a rival."""

import pytest
from msgspec.structs import replace

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.store.snapshot import SetAside
from rescheduler.cluster.well_known import REGION, ZONE
from rescheduler.planner import History, PlanningCache, cycle_outcome, plan
from rescheduler.sandbox.objects import disruption_budget, namespace, node, pod, service
from tests.kit import cases as c
from tests.kit.cases import patched, web
from tests.kit.phrases import asks, manifest, on_nodes, prefers, where
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot
from tests.kit.verdicts import annotated, moves, owned_by, stays

WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("zero", "floor"),
    [
        ({"max_unavailable": 0}, {"max_unavailable": 1}),
        ({"max_unavailable": "0%"}, {"max_unavailable": "1%"}),
        ({"min_available": "100%"}, {"min_available": 2}),
    ],
)
def test_a_budget_of_zero_pins(zero, floor):
    subject = web("aa", cpu=1)
    refused = stays(subject, disruption_budget("web", healthy=2, **zero))
    assert (refused.code, "forbids evictions" in refused.reason) == ("disruption-budget", True)
    assert moves(subject, disruption_budget("web", healthy=2, **floor)) == "surge"


def running_as(*containers, generation=2, subject=None):
    patch = {"metadata": {"generation": generation}, "spec": {"containers": list(containers)}}
    return patched(subject or web(memory=None), "Pod", patch)


@pytest.mark.parametrize(
    "resources",
    [
        {"requests": {"cpu": "900m"}},
        {"requests": {"cpu": "400m"}},
        {"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}},
    ],
)
def test_a_resize_in_place_is_not_undone(resources):
    container = {"name": "main", "resources": resources}
    assert stays(running_as(container)).code == "resized"
    assert moves(running_as(container, generation=1))
    assert moves(patched(running_as(container), "Pod", annotated({"vpaUpdates": "cpu request"})))


def test_a_sidecar_or_a_default_is_no_resize():
    assert moves(running_as(asks("500m"), asks("100m", "proxy")))
    defaulted = running_as(asks("500m"), subject=web(cpu=None, memory=None))

    def default(cpu):
        limits = [{"type": "Container", "defaultRequest": {"cpu": cpu}}]
        return manifest(kinds.LIMIT_RANGE, "defaults", "default", spec={"limits": limits})

    assert moves(defaulted, default("500m"))
    assert stays(defaulted, default("100m")).code == "resized"


def test_a_size_that_an_unedited_sibling_has_too_is_no_resize():
    both = running_as(asks(1), subject=web("aa", memory=None))
    assert stays(both).code == "resized"
    assert moves(patched(both, "Pod", {"metadata": {"generation": 1}}, only=1))


def test_with_no_generation_a_resize_needs_a_kubelet_that_reports_sizes():
    old = running_as(asks("900m"), generation=0)
    assert moves(old)
    assert stays(patched(old, "Pod", {"status": {"containerStatuses": [asks("900m")]}}))


@pytest.mark.parametrize("key", [ZONE, REGION])
@pytest.mark.parametrize(
    "selecting",
    [
        lambda labels: service("web", selector=labels),
        lambda labels: disruption_budget("web", selector=labels, min_available=1, healthy=1),
        lambda labels: c.network_policy(selector=labels, ingress=[]),
    ],
)
def test_a_pod_that_is_selected_by_a_copied_label_keeps_it(key, selecting):
    def moved(there, labels):
        nodes = [node("a", labels={key: "x"}), node("b", labels={key: there})]
        subject = patched(web(), "Pod", {"metadata": {"labels": {key: "x"}}})
        return routes(planned(nodes, c.ballast("a"), subject, selecting(labels)))

    assert moved("y", WEB | {key: "x"}) == []
    assert moved("x", WEB | {key: "x"}) == moved("y", WEB) == [("web", "a", "b")]


def to_spot(subject, label=("karpenter.sh/capacity-type", "spot"), also=None):
    nodes = [node("a", labels=also), node("b", labels=dict([label]) | {"pool": "cheap"})]
    return routes(planned(nodes, c.ballast("a"), subject))


@pytest.mark.parametrize(
    ("key", "spot", "lasting"),
    [
        ("karpenter.sh/capacity-type", "spot", "on-demand"),
        ("eks.amazonaws.com/capacityType", "SPOT", "ON_DEMAND"),
        ("cloud.google.com/gke-spot", "true", "false"),
        ("kubernetes.azure.com/scalesetpriority", "spot", "regular"),
    ],
)
def test_an_only_replica_does_not_go_to_spot(key, spot, lasting):
    assert not to_spot(web(), (key, spot))
    assert to_spot(web(), (key, lasting))
    assert to_spot(web("aa", cpu=1), (key, spot))
    assert to_spot(web(), (key, spot), also={key: spot})


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeSelector": {"pool": "cheap"}},
        {"affinity": prefers(where("pool", "In", "cheap"))},
        {
            "affinity": on_nodes(
                {"matchExpressions": [where("karpenter.sh/capacity-type", "In", "spot", "other")]}
            )
        },
        {"tolerations": [{"key": "karpenter.sh/capacity-type", "operator": "Exists"}]},
    ],
)
def test_an_only_replica_that_asks_for_spot_goes_there(spec):
    assert to_spot(web(spec=spec), also={"karpenter.sh/capacity-type": "other"})
    assert not to_spot(web(spec={"tolerations": [{"operator": "Exists"}]}))


def test_a_workload_with_too_few_replicas_stays():
    assert stays(web("aa", cpu=1), config={"minReplicas": 3}).code == "min-replicas"
    assert moves(web("aa", cpu=1), config={"minReplicas": 2})


def test_a_pod_surges_whoever_else_selects_it():
    rival = c.controller(kinds.DAEMON_SET, "rival", WEB)
    revision = c.pods_of(web())[0]["metadata"]["labels"][well_known.TEMPLATE_HASH]
    by_hash = service("web", selector={well_known.TEMPLATE_HASH: revision})
    assert moves(web(), rival, by_hash) == "surge"


def test_a_snapshot_with_no_daemon_sets_says_what_is_guessed():
    daemon = patched(pod("agent", "b", cpu="1m"), "Pod", owned_by("DaemonSet"))
    assert "the snapshot has no daemonsets" in planned(c.lopsided(), web(), daemon).warnings[0]


def quota(used):
    return c.quota(hard={"pods": "9"}, used={"pods": used})


REFUSED = {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}
OTHER = {"app": "other"}


@pytest.mark.parametrize(
    ("kind", "waiting", "content"),
    [
        (kinds.DEPLOYMENT, {"replicas": 1}, {"replicas": 0}),
        (kinds.STATEFUL_SET, {"replicas": 1}, {"replicas": 0}),
        (kinds.REPLICATION_CONTROLLER, {"replicas": 1}, {"replicas": 0}),
        (kinds.REPLICA_SET, {"replicas": 0, "status": REFUSED}, {"replicas": 0}),
        (kinds.DAEMON_SET, {"status": {"desiredNumberScheduled": 1}}, {}),
        (kinds.JOB, {}, {"suspend": True}),
        (kinds.JOB, {"completions": 2}, {"completions": 2, "status": {"succeeded": 2}}),
        (kinds.JOB, {}, {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}),
    ],
)
def test_no_pod_is_evicted_from_a_full_quota_that_another_waits_for(kind, waiting, content):
    subject, waiter = web("aa", cpu=1), c.controller(kind, "other", OTHER, **waiting)
    refused = stays(subject, quota(9), waiter)
    assert (refused.code, f"{kind.name}/other" in refused.reason) == ("quota", True)
    assert moves(subject, quota(8), waiter) == "surge"
    assert moves(subject, quota(9), c.controller(kind, "other", OTHER, **content)) == "evict"


def test_a_rollout_that_waits_for_its_next_pod_waits_for_the_quota():
    def other(replicas):
        built = web("b", "other", "1m")
        patch = {"metadata": {"name": "other-next"}, "spec": {"replicas": replicas}}
        return built, patched(built[1], "ReplicaSet", patch)

    assert "ReplicaSet/other-next" in stays(web("aa", cpu=1), quota(9), other(1)).reason
    assert moves(web("aa", cpu=1), quota(9), other(0)) == "evict"


def test_a_refused_controller_may_need_more_room_than_a_quota_has_left():
    subject = web("aa", cpu=1, strategy=c.RECREATE)
    waiter = c.controller(kinds.REPLICA_SET, "other", OTHER, status=REFUSED)
    assert stays(subject, quota(8), waiter).code == "quota"
    assert moves(subject, waiter) == moves(subject, quota(8)) == "evict"


def test_a_cached_verdict_gives_way_to_a_new_rival():
    limit, rival = quota(9), c.controller(kinds.JOB, "other", OTHER)
    before = snapshot(c.lopsided(), web("aa", cpu=1), limit)
    rivals, cache = snapshot(rival), PlanningCache()
    after = replace(before, jobs=rivals.jobs)
    plans = [cycle_outcome(each, policy(), History(), NOW, cache).plan for each in (before, after)]
    assert [len(each.moves) for each in plans] == [1, 0]


def set_aside(kind, key):
    taken = snapshot(c.lopsided(), web())
    taken = replace(taken, set_aside=(SetAside(kind, key, "it is odd"),))
    return plan(taken, policy(), History(), NOW)


@pytest.mark.parametrize(
    "kind",
    [kinds.DISRUPTION_BUDGET, kinds.SERVICE, kinds.NETWORK_POLICY, kinds.QUOTA, kinds.LIMIT_RANGE],
)
def test_what_governs_a_namespace_holds_its_pods_while_it_is_set_aside(kind):
    assert refusal(set_aside(kind, "default/odd"), "web").code == "set-aside"
    assert set_aside(kind, "elsewhere/odd").moves


def test_a_tenant_that_is_set_aside_holds_all_pods_and_a_workload_none():
    assert refusal(set_aside(kinds.TENANT, "odd"), "web").code == "set-aside"
    assert refusal(set_aside(kinds.NAMESPACE, "default"), "web").code == "set-aside"
    for kind in (kinds.DEPLOYMENT, kinds.POD, kinds.MOVE):
        assert set_aside(kind, "default/odd").moves


@pytest.mark.parametrize("count", [1, 40])
def test_absurd_limits_count_as_no_more_than_twice_a_node(count):
    def outcome(cpu, memory):
        spec = c.sized({"cpu": "1m", "memory": "1Mi"}, {"cpu": cpu, "memory": memory})
        greedy = [pod(f"greedy-{i}", "c", "rogue", spec=spec) for i in range(count)]
        others = [web("c", f"small-{i}", cpu="10m") for i in range(3)]
        made = planned(c.lopsided(), node("c"), web(), others, greedy)
        return [(move.pod, move.target, move.gain) for move in made.moves]

    assert outcome("1e200", "1e200") == outcome(8, "32Gi") != []


@pytest.mark.parametrize(("account", "stops"), [("rescheduler", True), ("other", False)])
def test_the_emergency_stop_counts_on_the_namespace_that_we_run_in(account, stops):
    own = namespace("tools")
    own["metadata"]["annotations"] = {well_known.PAUSED: "incident"}
    binding = c.binding(c.role("rescheduler"), c.account("tools", account))
    binding["metadata"]["name"] = "rescheduler"
    assert ("namespace tools has" in snapshot(own, binding).paused) == stops
