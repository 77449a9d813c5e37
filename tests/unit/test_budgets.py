from datetime import datetime

import pytest

from rescheduler.planner.validation import RETRY_LATER, validate
from rescheduler.sandbox.objects import disruption_budget, node, pod
from tests.kit import cases as c
from tests.kit.cases import web
from tests.kit.detached import detach
from tests.kit.planning import NOW, planned, policy, refusal, snapshot

WIDE = {"concurrent": 99, "perNode": 99, "perNamespace": 99, "perWorkload": 99}
# Node a is so full that each of up to eight pods is worth moving to an empty node.
NODES = [node("a", cpu=16), c.ballast("a", 8), *(node(name, cpu=16) for name in "bcdefghij")]
EIGHT = [web(name=f"web{i}", cpu=1) for i in range(8)]
OTHER = web("j", "other", cpu="1m", namespace="elsewhere")


def cycle(*objects, now=NOW, **budgets):
    return planned(NODES, objects, config={"budgets": WIDE | budgets}, until_stable=False, now=now)


def past(phase, ago, workload=OTHER, **status):
    return c.move(workload, phase=phase, ago=ago, status=status)


@pytest.mark.parametrize("key", [*WIDE, "perHour"])
@pytest.mark.parametrize("limit", [0, 1, 3])
def test_a_count_limits_a_cycle_and_names_itself(key, limit):
    plan = cycle(web("a" * 8, cpu=1), **{key: limit})
    assert len(plan.moves) == limit
    assert f"budgets.{key}" in refusal(plan, "web").reason


@pytest.mark.parametrize(
    ("key", "limit", "moves"),
    [
        ("perWorkload", "25%", 2),
        ("perWorkload", "1%", 1),
        ("perWorkload", "0%", 0),
        ("perNamespace", "50%", 4),
        # The ballast is a ninth pod, and empty nodes must be able to take one.
        ("concurrent", "25%", 3),
        ("perNode", "25%", 3),
    ],
)
def test_a_percentage_rounds_up(key, limit, moves):
    assert len(cycle(web("a" * 8, cpu=1), **{key: limit}).moves) == moves


def test_limits_are_kept_for_each_workload_and_namespace_apart():
    two = [web("aaaa", cpu=1, namespace=name) for name in ("red", "blue")]
    assert len(cycle(two, perWorkload=1).moves) == 2
    assert len(cycle(two, perNamespace=3).moves) == 6


def test_arrivals_count_against_a_node_too():
    nodes = [node("a", cpu=16), node("b", cpu=16), node("c", cpu=64), *map(c.ballast, "ab")]
    config = {"budgets": {"perNode": 1}}
    plan = planned(nodes, web("a", cpu=4), web("b", "api", 4), config=config, until_stable=False)
    assert [move.target for move in plan.moves] == ["c"]


def test_a_whole_plan_is_free_of_budgets():
    assert len(planned(NODES, EIGHT, config={"budgets": {"concurrent": 0}}).moves) == 8


@pytest.mark.parametrize(
    ("phase", "moves"), [("Pending", 1), ("Steering", 1), ("Proposed", 2), ("Succeeded", 2)]
)
def test_moves_under_way_take_from_the_budget(phase, moves):
    assert len(cycle(EIGHT, OTHER, past(phase, 0), concurrent=2).moves) == moves


def test_room_that_is_promised_to_a_move_is_not_given_twice():
    nodes = [node("a", taints=[c.TAINT]), node("b", cpu=1)]
    first, second = web(name="first", cpu=1), web(name="second", cpu=1)
    assert planned(nodes, first, second, c.move(first), until_stable=False).moves == []
    assert len(planned(nodes, first, second, until_stable=False).moves) == 1


def surging(phase, replacement_on):
    """A surge from a to b with its pod detached, and its replacement unborn, unbound or bound."""
    *owners, old = subject = web(cpu=1)
    new = c.patched(web([replacement_on or None], cpu=1)[2], "Pod", {"metadata": {"name": "new"}})
    new[0]["metadata"]["uid"] = "new"
    move = c.move(subject, phase=phase, status={"replacement": "new", "replacementUID": "new"})
    detach(old, owners[0])
    return [owners, old, move, [] if replacement_on is None else new]


@pytest.mark.parametrize(
    ("phase", "replacement_on"),
    [("Replacing", None), ("Replacing", ""), ("Landing", "b"), ("Evicting", "b")],
)
def test_a_surge_under_way_is_load_on_its_target_and_holds_room_at_both_ends(phase, replacement_on):
    def plan(cpu):
        nodes = [node("a", cpu=cpu), node("b", cpu=cpu), node("c", taints=[c.TAINT])]
        waiting = web("c", "api", cpu=1)
        return planned(nodes, waiting, surging(phase, replacement_on), until_stable=False)

    assert [load.pods for load in plan(1).before.nodes] == [0, 1, 1]
    assert plan(1).moves == []
    assert [(move.workload, move.target) for move in plan(2).moves] == [("Deployment/api", "a")]


def test_the_hourly_budget_counts_the_last_hours_disruptions():
    recent = [past("Succeeded", 100), past("Failed", 3000)]
    harmless = [past("Succeeded", 3600), past("Failed", 50, disrupted=False)]
    assert len(cycle(EIGHT, recent, harmless, perHour=5).moves) == 3


@pytest.mark.parametrize(
    ("phase", "ago", "moves"), [("Succeeded", 599, 0), ("Succeeded", 600, 1), ("Interrupted", 1, 1)]
)
def test_a_workload_cools_down_unless_our_own_restart_ended_its_move(phase, ago, moves):
    earlier = c.move(web("j"), "a", phase, ago)
    assert len(cycle(web(cpu=1), earlier, cooldown="10m").moves) == moves


def test_a_success_ends_the_backoff():
    missed = past("Missed", 200, web(), misses=5)
    assert refusal(cycle(web(cpu=1), missed), "web").code == "backoff"
    assert cycle(web(cpu=1), missed, past("Succeeded", 100, web("j"))).moves


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2027-01-15T21:59:59+01:00", False),
        ("2027-01-15T22:00:00+01:00", True),
        ("2027-01-16T03:59:59+01:00", True),
        ("2027-01-16T04:00:00+01:00", False),
        ("2027-01-16T23:00:00+01:00", False),
        ("2027-07-16T22:00:00+02:00", True),
        ("2027-07-17T04:30:00+02:00", False),
        ("2027-07-18T12:30:00+02:00", True),
    ],
)
def test_moves_start_only_in_a_window_by_local_time(moment, is_open):
    windows = [
        {"schedule": "0 22 * * 1-5", "duration": "6h"},
        {"schedule": "0 12 * * SUN", "duration": "1h"},
    ]
    now = datetime.fromisoformat(moment).timestamp()
    plan = cycle(web(cpu=1), now=now, windows=windows, timeZone="Europe/Berlin")
    assert bool(plan.moves) == is_open
    assert is_open or refusal(plan, "web").code == "window"


def misses(ago, count=3):
    """Each is of another tenant."""
    others = [web("j", "other", cpu="1m", namespace=f"team{i}") for i in range(count)]
    return [past(("Missed", "Failed")[i % 2], ago + i, each) for i, each in enumerate(others)]


def test_the_breaker_halts_everything_after_too_many_misses():
    assert refusal(cycle(EIGHT, misses(899)), "web").code == "breaker"
    assert cycle(EIGHT, misses(899)).moves == []
    assert len(cycle(EIGHT, misses(10, count=2), past("Interrupted", 5)).moves) == 8


def test_misses_that_are_far_apart_leave_the_breaker_closed():
    successes = [past("Succeeded", 100 + i) for i in range(8)]
    assert len(cycle(EIGHT, misses(200, count=2), successes, past("Missed", 1)).moves) == 8


def test_after_the_pause_one_trial_move_decides():
    assert len(cycle(EIGHT, misses(900)).moves) == 1
    assert cycle(EIGHT, OTHER, misses(900), past("Steering", 0)).moves == []
    assert cycle(EIGHT, misses(900), past("Failed", 1)).moves == []
    assert len(cycle(EIGHT, misses(900), past("Succeeded", 1)).moves) == 8


def test_evictions_of_one_cycle_share_what_a_disruption_budget_allows():
    pairs = [web("aa", f"web{i}", 1, labels={"tier": "x"}, strategy=c.RECREATE) for i in range(4)]
    budget = disruption_budget("x", selector={"tier": "x"}, max_unavailable=2, healthy=8)
    assert len(cycle(pairs, budget).moves) == 2
    assert len(cycle(pairs, budget, c.move(pairs[0], method="evict")).moves) == 1


def test_evictions_of_one_cycle_leave_a_replica_serving():
    subject = web("aaa", cpu=1, strategy=c.RECREATE)
    assert len(cycle(subject).moves) == 2
    for phase in ("Pending", "Steering"):
        assert len(cycle(subject, c.move(subject, phase=phase, method="evict")).moves) == 1


def test_surges_of_one_cycle_share_the_room_in_a_quota():
    quota = c.quota(hard={"requests.cpu": "11"}, used={"requests.cpu": "8"})
    assert len(cycle(EIGHT, quota).moves) == 3
    assert len(cycle(EIGHT, quota, c.move(EIGHT[0])).moves) == 2


def rechecked(objects, *moves, **config):
    taken = snapshot(objects, moves)
    waiting = [move for move in taken.moves.values() if move.waiting]
    return [each and each.code for each in validate(taken, policy(**config), NOW, waiting)]


WRITTEN = c.move(web())


@pytest.mark.parametrize(
    ("kind", "patch", "code"),
    [
        ("Pod", {}, None),
        ("Pod", {"metadata": {"uid": "recreated"}}, "gone"),
        ("Pod", {"metadata": {"annotations": c.PIN}}, "pinned"),
        ("Pod", {"status": {"conditions": []}}, "not-ready"),
        ("Pod", {"spec": {"nodeName": "b"}}, "changed"),
        ("Deployment", {"spec": {"replicas": 2}}, "short-of-replicas"),
        ("Deployment", {"spec": {"strategy": c.RECREATE}}, "only-replica"),
        ("Node", {"metadata": {"name": "z"}}, "gone"),
        ("Node", {"spec": {"unschedulable": True}}, "node-closed"),
        ("Node", {"spec": {"taints": [c.TAINT]}}, "taint"),
        ("Node", {"status": {"allocatable": {"cpu": "100m"}}}, "no-room"),
    ],
)
def test_a_written_move_is_checked_against_the_cluster_as_it_is(kind, patch, code):
    assert rechecked(c.patched([c.lopsided(), web()], kind, patch, only=-1), WRITTEN) == [code]
    assert code not in RETRY_LATER


def test_a_written_move_that_no_longer_pays_is_dropped_unless_it_is_part_of_a_group():
    even = [c.lopsided(), c.ballast("b"), web()]
    assert rechecked(even, WRITTEN) == ["no-gain"]
    assert rechecked(even, c.move(web(), grouped=True)) == [None]


def test_a_written_move_obeys_the_config_as_it_is_now():
    cluster = [c.lopsided(), web("aa")]
    assert rechecked(cluster, WRITTEN, mode="observe") == ["observe"]
    assert rechecked(cluster, WRITTEN, surge=False) == ["changed"]
    assert rechecked(cluster, WRITTEN, mode="approve") == [None]


def test_written_moves_are_checked_beside_each_other():
    moves = [c.move(each, to) for each, to in zip(EIGHT, "bcd", strict=False)]
    assert rechecked([NODES, EIGHT], *moves, mode="approve") == [None, None, "budget"]
    assert "budget" in RETRY_LATER
    tight = [NODES, EIGHT, pod("other", "b", cpu="14500m")]
    both = [c.move(each, grouped=True) for each in EIGHT[:2]]
    assert rechecked(tight, *both) == [None, "no-room"]
    assert rechecked([NODES, EIGHT], moves[0], c.move(EIGHT[0], "c", ago=1)) == [None, "moving"]
