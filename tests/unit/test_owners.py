"""Rollouts, Flagger's Deployments, and owners that we do not know."""

import ast
from pathlib import Path

import pytest

import rescheduler
from rescheduler.cluster import kinds
from rescheduler.cluster.owners import OTHER_OWNERS, OWNERS
from rescheduler.cluster.well_known import ROLLOUT_HASH, TEMPLATE_HASH, ZONE
from rescheduler.sandbox.objects import (
    disruption_budget,
    namespace,
    node,
    rollout,
    service,
)
from tests.kit import cases as c
from tests.kit.cases import patched, web
from tests.kit.detached import detach
from tests.kit.groups import pair
from tests.kit.phrases import spread
from tests.kit.planning import planned, routes, snapshot
from tests.kit.verdicts import annotated, moves, owned_by, stays

HASH = rollout("web")[0]["status"]["currentPodHash"]


def argo(on="a", **more):
    return rollout("web", on, cpu=1, **more)


def test_a_rollout_at_rest_surges_even_with_no_template_of_its_own():
    assert moves(argo()) == "surge"
    assert moves(patched(argo(), "Rollout", {"spec": {"template": None}})) == "surge"


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        ({"status": {"phase": "Paused"}}, "rollout"),
        ({"status": {"stableRS": "earlier"}}, "rollout"),
        ({"metadata": {"generation": 2}}, "rollout"),
        ({"spec": {"paused": True}}, "rollout"),
        (annotated(c.PIN), "pinned"),
        ({"apiVersion": "rollouts.kruise.io/v1alpha1"}, "unknown-owner"),
    ],
)
def test_a_rollout_that_is_not_at_rest_stays(patch, code):
    assert stays(patched(argo(), "Rollout", patch)).code == code


def test_a_rollout_with_two_replica_sets_in_use_stays():
    canary = patched(argo()[1], "ReplicaSet", {"metadata": {"name": "web-next"}})
    assert "mid-rollout" in stays(argo(), canary).reason


@pytest.mark.parametrize(
    ("more", "extra"),
    [
        ({}, disruption_budget("web", max_unavailable=1, healthy=2)),
        ({"strategy": {"canary": {"maxSurge": 0}}}, []),
        ({"strategy": {"canary": {"trafficRouting": {"istio": {}}}}}, []),
    ],
)
def test_a_rollout_that_cannot_have_a_detached_pod_moves_only_by_eviction(more, extra):
    assert stays(argo(**more), extra).code == "only-replica"
    assert moves(argo("aa", **more), extra) == "evict"
    by_hash = service("web", selector={"app": "web", ROLLOUT_HASH: HASH})
    assert moves(argo(), by_hash, disruption_budget("web", min_available=1, healthy=1)) == "surge"


@pytest.mark.parametrize(("build", "key"), [(argo, ROLLOUT_HASH), (web, TEMPLATE_HASH)])
def test_a_detached_pod_counts_with_its_workload(build, key):
    subject = build("aa", spec=spread("web", matchLabelKeys=[key]))
    move, old = c.move(subject, phase="Replacing"), c.pods_of(subject)[0]
    detach(old, subject[0])
    taken = snapshot(c.lopsided(), subject, move)
    assert taken.pods[f"default/{old['metadata']['name']}"].detached
    assert taken.workload(*taken.moves.values()).replicas == 2
    refused = planned(c.lopsided(), subject, move).refused
    assert {"unmodelled", "ownerless"}.isdisjoint(each.code for each in refused)


def test_the_traffic_of_a_rollouts_past_pod_is_its_own():
    nodes, db = [node("a"), node("b")], web("b", "db", cpu="10m", annotations=c.PIN)
    made = planned(nodes, rollout("web", "a"), db, flows=[(f"web-{HASH}-x7k2p", "db", 50e6)])
    assert (routes(made), made.unknown_flows) == ([("web", "a", "b")], 0)


def test_both_of_flaggers_deployments_stay_during_an_analysis():
    def moved(canaries, owner="flagger.app/v1beta1"):
        primary = patched(web(name="web-primary"), "Deployment", owned_by("Canary", owner))
        return {name for name, *_ in routes(planned(c.lopsided(), primary, web(canaries)))}

    assert moved("a") == set()
    assert moved("") == {"web-primary"}
    assert moved("a", "example.com/v1") == {"web", "web-primary"}


@pytest.mark.parametrize("holder", ["Pod", "ReplicaSet"])
@pytest.mark.parametrize("kind", ["CloneSet", "Deployment"])
def test_a_pod_of_another_owner_is_evicted_if_it_opts_in(holder, kind):
    def subject(on, marks):
        built = web(on, cpu=1, annotations=marks)[1:]
        return patched(built, holder, owned_by(kind, "apps.kruise.io/v1alpha1"))

    assert stays(subject("aa", {})).code == "unknown-owner"
    assert moves(subject("aa", c.OPT_IN)) == "evict"
    assert stays(subject("a", c.OPT_IN)).code == "only-replica"


def test_a_pod_with_no_template_keeps_the_zone_that_it_is_selected_by():
    def moved(selector):
        built = web("aa", cpu=1, labels={ZONE: "x"}, annotations=c.OPT_IN)[2:]
        subject = patched(built, "Pod", owned_by("CloneSet", "apps.kruise.io/v1alpha1"))
        nodes = [node("a", zone="x"), node("b", zone="y")]
        return bool(planned(nodes, subject, service("web", selector=selector)).moves)

    assert (moved({"app": "web"}), moved({ZONE: "x"})) == (True, False)


def test_the_opt_in_does_not_move_a_pod_whose_known_owner_is_missing():
    subject = argo("aa", annotations=c.OPT_IN)[1:]
    assert stays(subject, unreadable=frozenset({kinds.ROLLOUT})).code == "unknown-owner"
    assert stays(subject[1:]).code == "unknown-owner"


def test_a_pod_or_its_workload_opts_in_and_a_namespace_cannot():
    subject = [pair("web", cpu=1), namespace("default")]
    for holder in ("Pod", "StatefulSet"):
        assert moves(patched(subject, holder, annotated(c.OPT_IN))) == "member"
    assert stays(patched(subject, "Namespace", annotated(c.OPT_IN))).code == "statefulset"


def test_the_opt_in_lifts_a_budget_of_zero_only_for_a_surge():
    zero = disruption_budget("web", max_unavailable=0, healthy=2)
    assert moves(web("aa", cpu=1, annotations=c.OPT_IN), zero) == "surge"
    recreated = web("aa", cpu=1, annotations=c.OPT_IN, strategy=c.RECREATE)
    assert stays(recreated, zero).code == "disruption-budget"


def test_only_the_table_of_owners_names_their_kinds():
    names = {each.kind.name for each in (*OWNERS, *OTHER_OWNERS)}
    source = Path(rescheduler.__file__).parent
    naming = {
        path.relative_to(source).as_posix()
        for path in source.rglob("*.py")
        for each in ast.walk(ast.parse(path.read_text()))
        if isinstance(each, ast.Constant) and each.value in names
    }
    # The sandbox makes such objects, and the descheduler's chart has a `kind` of its own.
    assert {path for path in naming if not path.startswith("sandbox/")} <= {
        "cluster/kinds.py",
        "convert/limits.py",
        "moves/drain.py",
        "planner/output/subjects.py",
        "planner/search/pending.py",
    }
