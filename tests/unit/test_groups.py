"""Pods with state: members of a group, their leaders and volumes, and an only replica."""

import pytest

from rescheduler.cluster import well_known
from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner import History, as_drained, plan
from rescheduler.sandbox.objects import disruption_budget, service
from tests.kit import cases as c
from tests.kit.groups import ALLOWED, group, postgres, zoned
from tests.kit.planning import NOW, planned, policy, refusal, snapshot

NODES = zoned("a1 a2 a3 b1")
DOWNTIME = {well_known.EVICT: "allow-downtime"}


def moved(*objects, config=ALLOWED, **how):
    made = planned(NODES, objects, config=config, **how)
    return {move.pod.partition("/")[2]: move.target for move in made.moves}


def why(name, *objects, config=ALLOWED):
    return refusal(planned(NODES, objects, config=config), name)


def drained(names, *objects, whole=True):
    taken = as_drained(snapshot(NODES, objects), names.split())
    return plan(taken, policy(**ALLOWED), History(), NOW, only_drain=whole)


@pytest.mark.parametrize("leader", range(3))
def test_followers_move_within_the_reach_of_their_volumes_and_the_leader_stays(leader):
    made = planned(NODES, group("a1 a1 a1", leader=leader), config=ALLOWED)
    assert sorted((move.target, move.method) for move in made.moves) == [
        ("a2", "member"),
        ("a3", "member"),
    ]
    held = refusal(made, "db")
    assert (held.pod, held.code) == (f"default/db-{leader}", "leader")
    assert "state=writable" in held.reason


def test_one_member_moves_at_a_time_whatever_the_budgets_say():
    config = ALLOWED | {"budgets": {"perWorkload": 3, "perNode": 9}}
    assert len(moved(group("a1 a1 a1 a1 a1"), config=config, until_stable=False)) == 1


@pytest.mark.parametrize(
    ("labels", "selected", "leads"),
    [
        (("vault-active", "true", "false"), True, True),
        (("vault-active", "true", "false"), False, False),
        (("spilo-role", "master", "replica"), False, True),
        (("instance", "db-0", "db-x"), True, False),
        (("state", "standby", "x"), True, False),
    ],
)
def test_a_leader_is_known_as_its_clients_know_it(labels, selected, leads):
    key, first, rest = labels
    db = c.patched(group("a1 a1 a1", leader=None), "Pod", {"metadata": {"labels": {key: rest}}})
    db = c.patched(db, "Pod", {"metadata": {"labels": {key: first}}}, only=0)
    made = planned(NODES, db, [service("first", selector={key: first})] * selected, config=ALLOWED)
    assert [each.code for each in made.refused if each.code == "leader"] == ["leader"] * leads


def test_a_members_own_claim_takes_the_place_of_the_templates_volume():
    named = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    patch = {"spec": {"template": {"spec": {"volumes": [named]}}}}
    assert len(moved(c.patched(group("a1 a1 a1"), "StatefulSet", patch))) == 2


def test_a_local_volume_never_moves_and_no_key_is_offered_for_it():
    config = {"allow": {"statefulSets": True, "localStorage": True}}
    held = why("db-1", group("a1 a1 a1", volumes="local"), config=config)
    assert (held.code, "lets it move" in held.reason) == ("local-storage", False)


@pytest.mark.parametrize(("volumes", "moves"), [("zonal", 2), (None, 0)])
def test_an_empty_dir_is_scratch_beside_a_volume_of_the_members_own(volumes, moves):
    spec = {"volumes": [{"name": "state", "emptyDir": {}}]}
    assert len(moved(group("a1 a1 a1", volumes=volumes, spec=spec))) == moves


@pytest.mark.parametrize("whole", [True, False])
def test_no_member_moves_while_another_is_away_even_in_a_drain(whole):
    db = c.unready(group("b1 a1 a2"), only=2)
    made = drained("a1", db, whole=whole)
    assert (made.moves, [each.code for each in made.drain.left]) == ([], ["group"])


@pytest.mark.parametrize(("ago", "anyway", "in_drain"), [(10, 0, 0), (100, 0, 1), (400, 1, 1)])
def test_the_last_one_back_must_have_served_for_a_while(ago, anyway, in_drain):
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": timestamp(NOW - ago)}
    db = c.patched(group("a1 a1 b1", leader=0), "Pod", {"status": {"conditions": [ready]}}, only=2)
    assert (len(moved(db)), len(drained("a1", db, whole=False).moves)) == (anyway, in_drain)


@pytest.mark.parametrize(("allowed", "moves"), [(None, 0), (0, 0), (1, 1)])
def test_a_group_of_two_needs_a_budget_that_allows_it(allowed, moves):
    budget = [] if allowed is None else disruption_budget("db", max_unavailable=allowed, healthy=2)
    assert len(moved(group("a1 a1"), budget)) == moves


def test_a_drain_moves_the_leader_last_and_once():
    made = drained("a1", group("a1 a1 a1", leader=1))
    assert ([move.pod for move in made.moves][2:], made.drain.left) == (["default/db-1"], [])
    [first] = drained("a1", group("a1 a1 a1", leader=1), whole=False).moves
    assert first.pod != "default/db-1"
    [last] = drained("a1", group("a2 a1 a3", leader=1), whole=False).moves
    assert last.pod == "default/db-1"


def test_the_leader_stays_while_a_follower_cannot_leave():
    made = drained("a1 b1", group("a1 b1 a2"))
    assert [(each.code, each.fate) for each in made.drain.left] == [
        ("leader", "evictable"),
        ("volume", "stranded"),
    ]


def test_the_replicas_of_cloud_native_pg_move_while_it_is_healthy():
    assert moved(postgres("a1 a1 a1")).keys() == {"pg-1", "pg-2"}
    assert why("pg-1", postgres("a1 a1 a1"), config={}).code == "statefulset"
    assert why("pg-1", postgres("a1 a1 a1", "Switchover in progress")).code == "rollout"


@pytest.mark.parametrize(("annotations", "moves"), [(DOWNTIME, 1), (c.OPT_IN, 0)])
@pytest.mark.parametrize("until_stable", [True, False])
def test_an_only_replica_stops_only_if_its_owner_accepts_that(annotations, moves, until_stable):
    app = c.web(strategy=c.RECREATE, spec=c.mounting("data"), annotations=annotations, cpu=1)
    made = planned(c.lopsided(), app, c.claim("data"), until_stable=until_stable)
    assert [move.method for move in made.moves] == ["evict"] * moves
    assert moves or refusal(made, "web").reason.endswith('"allow-downtime" lets it move')


def test_accepting_a_stop_lifts_no_budget():
    app = c.web(strategy=c.RECREATE, annotations=DOWNTIME, cpu=1)
    assert not planned(c.lopsided(), app, disruption_budget("web", min_available=1)).moves


def test_no_move_starts_while_pause_when_holds_not_even_a_drains():
    taken = as_drained(snapshot(NODES, c.web(["a1"]), pauses={"": "pauseWhen finds {}"}), ["a1"])
    made = plan(taken, policy(), History(), NOW)
    assert (made.moves, [each.code for each in made.drain.left]) == ([], ["paused"])


@pytest.mark.parametrize("drained", [[], ["a"]])
def test_a_series_with_a_namespace_pauses_that_namespace_alone(drained):
    apps = [c.web(namespace=name, cpu="500m") for name in ("lagging", "sound")]
    taken = snapshot(c.lopsided(), apps, pauses={"lagging": "pauseWhen finds {}"})
    made = plan(as_drained(taken, drained), policy(), History(), NOW)
    assert [move.pod.partition("/")[0] for move in made.moves] == ["sound"]
    assert "no move starts in lagging while pauseWhen finds {}" in made.warnings
