"""Whatever one tenant writes, the others' plans go on, and its misses are its own."""

import json
import random

import msgspec
import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.store.tables import Store
from rescheduler.ledger.accounting import Accountant
from rescheduler.ledger.records import KEY, Ledger, decoded
from rescheduler.planner import History, PlanningCache, cycle_outcome, kept_for, validate
from rescheduler.sandbox.objects import disruption_budget, node
from tests.kit import cases as c
from tests.kit.hostile import Hostile
from tests.kit.phrases import manifest
from tests.kit.planning import NOW, planned, policy, refusal, routes, snapshot

VICTIM = c.web(namespace="victim")


@pytest.mark.parametrize("seed", range(60))
def test_arbitrary_marks_moves_and_quantities_leave_another_tenants_plan_as_it_was(seed):
    hostile = Hostile(random.Random(seed), "hostile", c.pods_of(VICTIM))
    objects = [c.lopsided(), VICTIM, *(hostile.objects(str(i)) for i in range(3))]
    for i in range(4):
        spec, status = hostile.move()
        forged = manifest(kinds.MOVE, f"m{i}", "hostile", spec=spec, status=status)
        forged["metadata"] |= {"creationTimestamp": timestamp(NOW - 5), **hostile.marks()}
        objects.append(forged)
    config = {"budgets": {"perNode": 9}}
    for until_stable in (True, False):
        plan = planned(objects, config=config, until_stable=until_stable)
        assert routes(plan) == [("web", "a", "b")]
    taken, rules = snapshot(objects), policy(**config)
    assert (
        cycle_outcome(taken, rules, History(taken.moves.values()), NOW, PlanningCache()).until > NOW
    )
    assert all(validate(taken, rules, NOW, [m for m in taken.moves.values() if m.waiting]))
    Accountant(ledger := Ledger(), taken, NOW).update(taken, {}, 0.02, NOW)
    assert decoded({KEY: msgspec.json.encode(ledger).decode()}) == ledger


def test_an_object_that_is_set_aside_is_named_and_comes_back_once_it_is_mended():
    absurd = c.web([], "absurd", memory="1e200")[0]
    [warning] = planned(c.lopsided(), absurd).warnings
    assert warning.startswith("Deployment default/absurd is set aside: it asks for more memory")
    store = Store()
    table = store.tables[kinds.DEPLOYMENT]
    for built, understood in ((c.web()[0], 1), (c.web(memory="1e200")[0], 0), (c.web()[0], 1)):
        table.put(json.dumps(built).encode())
        assert (len(table.records), len(store.snapshot().set_aside)) == (understood, 1 - understood)


def test_a_null_in_a_budgets_selector_is_an_absent_field():
    budget = disruption_budget("web", min_available=1, healthy=1)
    budget["spec"]["selector"]["matchExpressions"] = None
    budget["status"]["conditions"] = budget["metadata"]["generation"] = None
    [read] = snapshot(budget).pdbs.values()
    assert read.selector.matches(frozenset({("app", "web")}))
    assert not read.selector.matches(frozenset({("app", "api")}))


NODES = [node("a", cpu=16), c.ballast("a", 8), *(node(name, cpu=16) for name in "bcdefgh")]
TEAMS = {name: c.web(namespace=name, cpu=1) for name in ("red", "green", "blue", "white")}


def moving(*objects):
    plan = planned(
        NODES, *TEAMS.values(), objects, config={"budgets": {"perNode": 9}}, until_stable=False
    )
    return {move.pod.partition("/")[0] for move in plan.moves}


def miss(namespace, ago=10, to="h", status=None, **spec):
    return c.move(c.web("h", "gone", namespace=namespace), to, "Failed", ago, status=status, **spec)


def test_a_tenants_misses_halt_that_tenant_alone_whoever_they_name():
    misses = [miss("red", ago, tenant="namespace:green") for ago in range(10)]
    assert moving(misses) == {"green", "blue", "white"}
    assert moving(misses, c.tenant("both", namespaces=["red", "blue"])) == {"green", "white"}


def test_misses_dated_in_the_future_count_from_their_creation():
    def written(ago):
        forged = [miss("red", -(10**9) - i) for i in range(3)]
        return c.patched(forged, "Move", {"metadata": {"creationTimestamp": timestamp(NOW - ago)}})

    assert moving(written(10)) == {"green", "blue", "white"}
    assert "red" in moving(written(1000))


def test_the_whole_cluster_halts_only_for_several_tenants_and_several_causes():
    three = ("red", "green", "blue")
    assert moving([miss(name) for name in three]) == set()
    assert "white" in moving([miss(name, status={"blame": "node"}) for name in three])
    assert "white" in moving([miss(name, status={"disrupted": False}) for name in three])


def test_a_namespace_that_admission_has_refused_waits_with_all_its_workloads():
    status = {"blame": "namespace", "message": "the pod cannot be evicted: no"}
    plan = planned(NODES, TEAMS["red"], miss("red", status=status), until_stable=False)
    assert "since in its last move the pod cannot be evicted: no" in refusal(plan, "web").reason
    assert "red" in moving(miss("red", 300, status=status))


def test_moves_that_were_told_to_wait_take_nothing_from_other_tenants():
    own = [c.web("h", f"app{i}", "1m", namespace="red") for i in range(10)]

    def waiting(message):
        return [c.move(each, "g", status={"message": message}) for each in own]

    assert moving(own, waiting("")) == set()
    assert moving(own, waiting("its tenant is halted")) >= {"green", "blue", "white"}


@pytest.mark.parametrize(
    ("surge_too", "ago", "method"), [(True, 900, "surge"), (False, 900, "evict")]
)
def test_the_trial_after_a_halt_is_a_surge_where_one_could_be(surge_too, ago, method):
    evicted = c.web("aa", "big", 3, strategy=c.RECREATE)
    misses = [miss("default", ago + i) for i in range(3)]
    plan = planned(NODES, evicted, [c.web(cpu=1)] * surge_too, misses, until_stable=False)
    assert [move.method for move in plan.moves] == [method]


@pytest.mark.parametrize(("phase", "hours"), [("Succeeded", 6), ("Failed", 12), ("Cancelled", 0)])
def test_a_short_retention_keeps_the_moves_that_the_guards_read(phase, hours):
    [move] = snapshot(c.move(c.web(), phase=phase)).moves.values()
    assert kept_for(move, policy(moves={"retention": "0s"})) == hours * 3600
