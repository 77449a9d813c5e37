"""The affinity that we write into a pod, and the registration that gets it to us."""

import json

import pytest
import yaml

from rescheduler.cluster import well_known
from rescheduler.cluster.records.selectors import PREFERRED, REQUIRED
from rescheduler.cluster.store.successions import Successions
from rescheduler.cluster.store.tables import Store
from rescheduler.sandbox import objects
from rescheduler.sandbox.box import shipped
from rescheduler.sandbox.objects import pod
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.placement_cache import PlacementCache
from rescheduler.webhook.registration import WEBHOOK
from rescheduler.webhook.steering import Hint, json_patch, preferring
from tests.kit import cases as c
from tests.kit.planning import policy


def named(name):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}


def zone(name):
    return {"matchExpressions": [{"key": well_known.ZONE, "operator": "In", "values": [name]}]}


def steered(hint, **spec):
    built = pod("web", annotations={"example.com/note": "kept"}, spec=spec)
    for step in json_patch(built, hint):
        _, part, key = step["path"].split("/")
        built[part][key] = step["value"]
    return built


def test_the_webhook_that_we_register_is_the_shipped_one():
    *_, registration = yaml.safe_load_all((shipped("k8s") / "webhook.yaml").read_text())
    [webhook] = registration["webhooks"]
    del webhook["clientConfig"]
    assert webhook == WEBHOOK


@pytest.mark.parametrize(
    ("own", "merged"),
    [
        (None, [named("b"), named("a")]),
        ([zone("x"), zone("y")], [zone(z) | named(n) for z in "xy" for n in "ba"]),
        ([{}, zone("x")], [zone("x") | named(n) for n in "ba"]),
        ([{}], [{}]),
    ],
)
def test_required_nodes_narrow_each_term_and_never_widen_one(own, merged):
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": own}}} if own else None
    result = steered(Hint([("b", 100)], ("b", "a")), affinity=affinity)
    assert result["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == merged


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"podAntiAffinity": {REQUIRED: [{"topologyKey": well_known.HOSTNAME}]}},
        {"nodeAffinity": {PREFERRED: [{"weight": 5, "preference": zone("x")}]}},
    ],
)
def test_a_freed_pod_has_exactly_its_own_affinity(own):
    result = steered(Hint([("b", 100), ("c", 50)], gate=True), affinity=own)
    terms = result["spec"]["affinity"]["nodeAffinity"][PREFERRED]
    assert [term["preference"] for term in terms[-2:]] == [named("b"), named("c")]
    assert preferring(result, []) == own


def test_our_gate_and_marks_join_those_of_the_pod():
    other = {"name": "example.com/other"}
    result = steered(Hint([("b", 100)], gate=True, move="web-1"), schedulingGates=[other])
    assert result["spec"]["schedulingGates"] == [other, {"name": well_known.GATE}]
    assert result["metadata"]["labels"] == {well_known.GATE: "true"}
    notes = {"example.com/note": "kept", well_known.MOVE: "web-1", well_known.PREFERRED: "b"}
    assert result["metadata"]["annotations"] == notes | {well_known.STEERED: "true"}


@pytest.mark.parametrize("own", [[100], [50, 20], [2], [1]])
def test_the_pods_own_heaviest_preference_stays_the_one_that_karpenter_reads(own):
    terms = [{"weight": weight, "preference": zone("x")} for weight in own]
    result = steered(Hint([("b", 100), ("c", 50)]), affinity={"nodeAffinity": {PREFERRED: terms}})
    merged = result["spec"]["affinity"]["nodeAffinity"][PREFERRED]
    assert max(merged, key=lambda term: term["weight"]) == terms[0]
    assert all(0 < term["weight"] < max(own[0], 2) for term in merged[-2:])


@pytest.mark.parametrize("namespace", ["default", "beyond-our-rights"])
def test_no_further_pod_is_gated_while_one_of_ours_has_waited_for_long(monkeypatch, namespace):
    clock, store, scoped = [0.0], Store(), policy(scope={"namespaces": ["default"]})
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    hints = Hints(
        store, PlacementCache(store), Successions(store, float), lambda: scoped, lambda: True
    )
    hints.active = True
    [new] = c.pods_of(objects.deployment("web", ["a"]))
    new["spec"]["nodeName"] = ""
    waiting = json.loads(json.dumps(new))
    waiting["metadata"]["namespace"] = namespace
    waiting["metadata"]["labels"][well_known.GATE] = "true"
    waiting["spec"]["schedulingGates"] = [{"name": well_known.GATE}]
    found = objects.namespace("default", {well_known.STEER_NEW_PODS: "true"}), waiting
    store.load((o["apiVersion"], o["kind"], json.dumps(o).encode()) for o in found)
    assert hints.for_pod("default", new, dry_run=True).gate
    clock[0] = 3.0
    assert (hints.for_pod("default", new, dry_run=True) is None) == (namespace == "default")


@pytest.mark.parametrize(("replicas", "gated"), [(151, True), (152, False)])
def test_no_pod_of_a_burst_is_gated(replicas, gated):
    made = c.patched(
        objects.deployment("web", ["a"]), "ReplicaSet", {"spec": {"replicas": replicas}}
    )
    found = objects.namespace("default", {well_known.STEER_NEW_PODS: "true"}), *made
    hints = Hints(
        store := Store(),
        PlacementCache(store),
        Successions(store, float),
        policy,
        has_leader=lambda: True,
    )
    hints.active = True
    store.load((o["apiVersion"], o["kind"], json.dumps(o).encode()) for o in found)
    [new] = c.pods_of(made)
    new["spec"]["nodeName"] = ""
    assert bool(hints.for_pod("default", new, dry_run=True)) == gated


@pytest.mark.parametrize(
    ("api_version", "kind", "required"),
    [
        ("apps/v1", "ReplicaSet", ("b", "a")),
        ("postgresql.cnpg.io/v1", "Cluster", ()),
        ("example.com/v1", "ReplicaSet", ()),
    ],
)
def test_only_a_pod_that_we_could_replace_is_bound_to_nodes(api_version, kind, required):
    made = objects.deployment("web", ["a"])
    move = c.move(made, "b", "Steering", steering="required")
    hints = Hints(store := Store(), PlacementCache(store), Successions(store, float), policy, bool)
    hints.active = True
    store.load([(move["apiVersion"], move["kind"], json.dumps(move).encode())])
    [new] = c.pods_of(made)
    new["spec"]["nodeName"] = ""
    new["metadata"]["ownerReferences"][0] |= {"apiVersion": api_version, "kind": kind}
    expected = Hint([("b", 100)], required, False, move["metadata"]["name"])
    assert hints.for_pod("default", new, dry_run=True) == expected
