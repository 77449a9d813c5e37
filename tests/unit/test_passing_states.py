"""A taint or a load is a reason to move a pod only once it has lasted."""

import json

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.telemetry import Use
from rescheduler.errors import UserError
from rescheduler.kube.informers import InformerCache
from rescheduler.planner import History, PlanningCache, cycle_outcome
from rescheduler.sandbox.objects import deployment, flatten, node, pod
from rescheduler.service.measurements import Measurements
from tests.kit import cases as c
from tests.kit.phrases import close_to, term
from tests.kit.planning import MB, NOW, planned, policy, refusal, routes, snapshot
from tests.kit.verdicts import crowded, owned_by, targets

KURED = {"key": "weave.works/kured-node-reboot", "value": "yes", "effect": "PreferNoSchedule"}


def under(taint):
    return [node("a", taints=[taint]), node("b"), c.web()]


@pytest.mark.parametrize(
    "key",
    [
        "node.cilium.io/agent-not-ready",
        "ebs.csi.aws.com/agent-not-ready",
        "readiness.k8s.io/network",
        "startup-taint.cluster-autoscaler.kubernetes.io/gpu",
        "status-taint.cluster-autoscaler.kubernetes.io/busy",
        "ignore-taint.cluster-autoscaler.kubernetes.io/cni",
        "NodeWithImpairedVolumes",
    ],
)
def test_a_known_passing_taint_asks_no_pod_to_leave(key):
    plan = planned(under({"key": key, "effect": "NoSchedule"}))
    assert (plan.moves, plan.broken) == ([], [])
    assert targets(under(c.TAINT)) == {"b"}


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("dedicated", ""),
        ("dedicated=batch", ""),
        ("dedicated=batch:NoSchedule", ""),
        ("dedi*", ""),
        ("dedicated=web", "b"),
        ("dedicated:NoExecute", "b"),
    ],
)
def test_the_config_names_further_taints_to_ignore(pattern, wanted):
    config = {"scope": {"ignoreTaints": [pattern]}}
    assert targets(under(c.TAINT), config=config) == set(wanted)


def test_an_ignored_taint_still_keeps_pods_off_and_must_be_well_formed():
    config = {"scope": {"ignoreTaints": ["dedicated"]}}
    assert targets(node("a"), node("b", taints=[c.TAINT]), crowded(), config=config) == set()
    with pytest.raises(UserError, match="ignoreTaints has 'a:Never', which names no taint"):
        policy(scope={"ignoreTaints": ["a:Never"]})


@pytest.mark.parametrize("taint", [c.TAINT, c.SOFT_TAINT])
def test_an_unknown_taint_counts_after_ten_minutes(taint):
    objects = under(taint | {"timeAdded": timestamp(NOW - 60)})
    outcome = cycle_outcome(snapshot(objects), policy(), History(), NOW, PlanningCache())
    assert (outcome.plan.moves, outcome.until) == ([], NOW + 540)
    assert targets(objects, now=NOW + 540) == {"b"}


def test_in_the_service_a_taint_with_no_date_counts_from_when_it_was_first_seen():
    clock, informers = [NOW], InformerCache(None)
    measurements = Measurements(None, informers, None, lambda: clock[0])

    def moves_at(moment, *changed):
        clock[0] = moment
        informers.store.load((o["apiVersion"], o["kind"], json.dumps(o)) for o in flatten(changed))
        taken = measurements.snapshot()
        return routes(cycle_outcome(taken, policy(), History(), moment, PlanningCache()).plan)

    assert moves_at(NOW, under(c.TAINT)) == []
    assert moves_at(NOW + 599, node("a", taints=[c.TAINT], labels={"new": "label"})) == []
    assert moves_at(NOW + 600) == [("web", "a", "b")]
    assert moves_at(NOW + 700, node("a"), node("a", taints=[c.TAINT])) == []


def ring(taint, tainted, labelled="", spec=None):
    """Six evenly loaded nodes, of which the `labelled` ones are a pool."""
    pool = {"eks.amazonaws.com/nodegroup": "one"}
    nodes = [
        node(name, taints=[taint] * (name in tainted), labels=pool if name in labelled else {})
        for name in "abcdef"
    ]
    return [nodes, [c.web(("abcdef" * 2)[i : i + 3], f"w{i}", spec=spec) for i in range(6)]]


@pytest.mark.parametrize("taint", [KURED, c.SOFT_TAINT, c.TAINT])
def test_a_taint_on_most_nodes_is_maintenance(taint):
    assert planned(ring(taint, "abcde")).moves == []


def test_a_taint_on_one_node_is_left_unless_it_is_known_to_pass():
    assert [move.origin for move in planned(ring(c.SOFT_TAINT, "a")).moves] == ["a"] * 3
    assert planned(ring(KURED, "a")).moves == []


def test_a_taint_on_most_of_a_pool_is_maintenance_unless_a_workload_is_meant_to_run_under_it():
    assert planned(ring(c.TAINT, "ab", labelled="abc")).moves == []
    assert planned(ring(c.TAINT, "ab")).moves
    batch = c.web("a", "batch", spec={"tolerations": [c.TAINT]})
    assert planned(ring(c.TAINT, "ab", labelled="abc"), batch).moves


def test_a_node_that_awaits_its_reboot_is_no_target():
    plan = planned(node("a"), node("b", taints=[KURED]), crowded())
    assert (plan.moves, refusal(plan, "web").code) == ([], "maintenance")
    assert targets([node(name, taints=[KURED]) for name in "ab"], crowded()) == {"b"}


def test_a_node_whose_agent_is_starting_is_no_target_even_for_a_pod_that_tolerates_all():
    subject = crowded(spec={"tolerations": [{"operator": "Exists"}]})
    starting = {"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}
    assert targets(node("a"), node("b", taints=[starting]), subject) == set()
    assert targets(node("a"), node("b", taints=[c.TAINT]), subject) == {"b"}


def even():
    """Three nodes that are each a third full."""
    pods = [deployment(f"s{name}{i}", name, cpu="200m") for name in "abc" for i in range(6)]
    return [*map(node, "abc"), pods]


def visitor(on="a", cpu=2, **more):
    return pod(f"visitor-{on}", on, cpu=cpu, **more)


@pytest.mark.parametrize(
    "passing",
    [
        c.patched(visitor(), "Pod", owned_by(kinds.JOB.name, kinds.JOB.api_version)),
        visitor(spec={"restartPolicy": "Never"}),
        visitor(spec={"restartPolicy": "OnFailure", "priority": 1000}),
        deployment("spare", "a", cpu=2, spec={"priority": -10}),
        deployment("spare", "aa", cpu=1, spec={"priority": -10}),
        c.patched(visitor(), "Pod", {"metadata": {"creationTimestamp": timestamp(NOW - 590)}}),
    ],
)
def test_load_that_passes_moves_no_pod(passing):
    assert planned(even(), passing).moves == []
    assert {move.origin for move in planned(even(), visitor()).moves} == {"a"}


def test_new_load_counts_after_ten_minutes():
    new = c.patched(visitor(), "Pod", {"metadata": {"creationTimestamp": timestamp(NOW - 60)}})
    outcome = cycle_outcome(snapshot(even(), new), policy(), History(), NOW, PlanningCache())
    assert (outcome.plan.moves, outcome.until) == ([], NOW + 540)
    assert planned(even(), new, now=NOW + 540).moves
    assert planned(even(), new, config={"minPodAge": "0s"}).moves


def test_a_pod_of_negative_priority_counts_for_what_it_uses():
    busy = {("default", "visitor-a"): Use(2400, 0)}
    assert planned(even(), visitor(spec={"priority": -10}), usage=busy).moves


def test_a_short_lived_pod_takes_room_and_its_node_is_not_taken_for_idle():
    def beside_a_job_of(cpu):
        job = visitor("b", cpu, spec={"restartPolicy": "Never"})
        return planned(node("a", cpu=8), node("b", cpu=8), crowded(), job)

    assert {move.target for move in beside_a_job_of("200m").moves} == {"b"}
    assert refusal(beside_a_job_of(6), "web").code == "passing-load"
    assert refusal(beside_a_job_of("7500m"), "web").code == "no-room"


@pytest.mark.parametrize(("restart", "wanted"), [("Never", ""), ("Always", "b")])
def test_no_pod_follows_or_flees_a_short_lived_one(restart, wanted):
    objects, spec = [node("a"), node("b"), c.web(cpu="10m")], {"restartPolicy": restart}
    seeks = visitor("b", "10m", spec=spec | {"affinity": close_to(term("web"))})
    shuns = visitor("a", "10m", spec=spec | c.repelling("web", soft=True))
    assert targets(objects, seeks) == set(wanted)
    assert targets(objects, shuns) == set(wanted)
    flows = [("visitor-b", "web", 100 * MB)]
    assert targets(objects, visitor("b", "10m", spec=spec), flows=flows) == set(wanted)


@pytest.mark.parametrize(("restart", "wanted"), [("Never", ""), ("Always", "b")])
def test_packing_does_not_fill_a_node_that_only_a_short_lived_pod_keeps(restart, wanted):
    objects = [node("a"), node("b"), c.web(), visitor("b", spec={"restartPolicy": restart})]
    assert targets(objects, config={"objective": "pack"}) == set(wanted)
