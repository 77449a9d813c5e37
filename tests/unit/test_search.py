"""Looking past single moves, and carrying the result across cycles."""

from collections import Counter

import msgspec
import pytest
import yaml

from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner.model import Model
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.state.history import History
from rescheduler.sandbox.objects import deployment, flatten, node
from tests.kit import generated, noise, optimum
from tests.kit.cases import PIN, applied, ballast, patched, tenant
from tests.kit.checker import violations
from tests.kit.greedy import greedy
from tests.kit.planning import MB, NOW, planned, policy, routes, snapshot
from tests.kit.replay import TRAFFIC_FIRST, curve

PROFILE = yaml.safe_load(TRAFFIC_FIRST.read_text()) | {"search": {"effort": 1}}
SINGLES = PROFILE | {"search": {"effort": 0}}


def app(name, on, cpu=1, **more):
    return deployment(name, [on], cpu=cpu, **more)


def crowded():
    """The server's node is full, and only its quiet neighbour can make room."""
    nodes = [node("a", cpu=2), node("b", cpu=2), node("c", cpu=2)]
    apps = [app("server", "a", annotations=PIN), app("quiet", "a"), app("client", "b")]
    return flatten(nodes, apps, ballast("b", 1)), [("client", "server", 50 * MB)]


def test_a_quiet_pod_makes_room_first():
    objects, flows = crowded()
    assert not planned(objects, flows=flows, config=SINGLES).moves
    plan = planned(objects, flows=flows, config=PROFILE)
    assert routes(plan) == [("quiet", "a", "c"), ("client", "b", "a")]
    assert [(move.group, move.grouped) for move in plan.moves] == [(0, True), (0, True)]
    assert plan.moves[0].reason == "makes way for the moves that follow"


def test_no_room_is_made_that_the_limit_leaves_unused():
    objects, flows = crowded()
    assert not planned(objects, flows=flows, config=PROFILE, max_moves=1).moves


def test_a_group_must_pay_for_all_of_its_moves():
    """Both are only replicas, at 1.75 each, and 1 MB/s gains 2.2."""
    objects, _ = crowded()
    assert not planned(objects, flows=[("client", "server", 1.5 * MB)], config=PROFILE).moves
    assert planned(objects, flows=[("client", "server", 1.7 * MB)], config=PROFILE).moves


def test_the_score_chooses_where_the_quiet_pod_goes():
    objects, flows = crowded()
    others = [node("d", cpu=16), node("e", cpu=2), ballast("e", "500m")]
    assert routes(planned(objects, others, flows=flows, config=PROFILE))[0] == ("quiet", "a", "d")


def test_two_pods_swap_through_a_free_node():
    objects = flatten(
        [node("a", cpu=2), node("b", cpu=2), node("spare", cpu=1)],
        [app(f"server-{n}", n, annotations=PIN) for n in "ab"],
        [app("client-a", "b"), app("client-b", "a")],
    )
    flows = [(f"client-{n}", f"server-{n}", 50 * MB) for n in "ab"]
    plan = planned(objects, flows=flows, config=PROFILE)
    assert plan.moves[0].target == "spare"
    assert (len(plan.moves), plan.after.local_share) == (3, 1)
    assert not violations(objects, msgspec.to_builtins(plan))


def test_pods_that_talk_move_together():
    objects = [node("a"), node("b"), app("one", "a"), app("two", "a")]
    objects += [app("server", "b", annotations=PIN)]
    flows = [("one", "two", 90 * MB), ("one", "server", 30 * MB), ("two", "server", 30 * MB)]
    assert not planned(objects, flows=flows, config=SINGLES).moves
    assert sorted(routes(planned(objects, flows=flows, config=PROFILE))) == [
        ("one", "a", "b"),
        ("two", "a", "b"),
    ]


def test_it_beats_greedy_with_the_largest_gains_early_and_the_same_plan_each_time():
    nodes, apps, flows = generated.microservices(seed=11)
    objects = generated.built(nodes, apps)
    plan = msgspec.to_builtins(planned(objects, flows=flows, config=PROFILE, max_moves=80))
    assert not violations(objects, plan)
    ours, theirs = curve(objects, flows, plan), curve(objects, flows, greedy(objects, flows, 80))
    assert ours[-1] > theirs[-1]
    assert ours[40] - ours[0] > 1.5 * (ours[-1] - ours[40])
    assert plan["after"]["localShare"] == pytest.approx(ours[-1])
    again = planned(objects[::-1], flows=flows, config=PROFILE, max_moves=80)
    assert msgspec.to_builtins(again) == plan


def test_small_clusters_come_near_the_proven_optimum():
    ours, theirs = zip(*map(optimum.gaps, range(100, 104)), strict=True)
    assert -1e-6 < sum(ours) / 4 < 0.03 < sum(theirs) / 4


def test_a_cluster_larger_than_one_search_still_makes_room():
    objects, flows = crowded()
    others = [(node(f"x{n}", cpu=1), ballast(f"x{n}", 1)) for n in range(300)]
    assert planned(objects, others, flows=flows, config=PROFILE).after.local_share == 1


def next_cycle(objects, flows, multi_step=(), config=PROFILE):
    return plan_cycle(
        Model(snapshot(objects, flows=flows), policy(**config), History((), multi_step), NOW)
    )


def test_a_cycle_starts_a_group_and_the_next_one_carries_on_with_no_search():
    objects, flows = crowded()
    first = next_cycle(objects, flows)
    assert routes(first.plan) == [("quiet", "a", "c")]
    second = next_cycle(applied(objects, first.plan.moves), flows, first.multi_step, SINGLES)
    assert (routes(second.plan), second.multi_step) == ([("client", "b", "a")], ())


@pytest.mark.parametrize("change", ["pinned", "silent", "taken"])
def test_a_step_is_struck_when_the_cluster_has_changed(change):
    objects, flows = crowded()
    first = next_cycle(objects, flows)
    objects = applied(objects, first.plan.moves)
    if change == "pinned":
        objects = patched(objects, "Deployment", {"metadata": {"annotations": PIN}})
    objects += [ballast("a", 1)] if change == "taken" else []
    second = next_cycle(objects, [] if change == "silent" else flows, first.multi_step, SINGLES)
    assert (second.plan.moves, second.multi_step) == ([], ())


def test_a_long_plan_carried_out_in_cycles_ends_where_it_was_predicted():
    nodes, apps, flows = generated.microservices(seed=12)
    objects = generated.built(nodes, apps)
    config = PROFILE | {"search": {"effort": 1, "horizon": 60}}
    predicted = planned(objects, flows=flows, config=config, max_moves=60)
    result = next_cycle(objects, flows, config=config)
    made = len(result.plan.moves)
    while result.multi_step:
        assert result.plan.moves
        assert not violations(objects, msgspec.to_builtins(result.plan), together=True)
        objects = applied(objects, result.plan.moves)
        result = next_cycle(objects, flows, result.multi_step, config)
        made += len(result.plan.moves)
    assert made <= 60
    assert result.plan.after.local_share == pytest.approx(predicted.after.local_share, abs=0.02)


def test_noise_moves_nothing_once_the_churn_has_stopped():
    evictions, returns = noise.run(seed=7, nodes=5, churning=12, quiet=40)
    assert (returns, sum(evictions[-15:])) == (0, 0)
    assert sum(evictions) > 0


@pytest.mark.parametrize("seed", range(100, 105))
def test_new_nodes_are_filled_with_few_moves(seed):
    objects = generated.built(*generated.newly_doubled(seed))
    plan = planned(objects)
    assert plan.after.evenness >= 0.93
    assert len(plan.moves) <= 91
    assert not violations(objects, msgspec.to_builtins(plan))


def small_tenant():
    """One move of little gain."""
    apps = [deployment(name, [on], "small") for name, on in (("x", "node-0"), ("y", "node-1"))]
    roomy = [node("node-0", cpu=99), node("node-1", cpu=99)]
    return flatten(roomy, apps), [("small/x", "small/y", MB)]


def test_a_long_plan_does_not_crowd_out_a_small_tenant():
    nodes, apps, flows = generated.microservices(seed=11)
    more, trickle = small_tenant()
    objects = generated.built(nodes, apps) + more
    plan = planned(objects, flows=flows + trickle, config=PROFILE, max_moves=20)
    assert "namespace:small" in {move.tenant for move in plan.moves}


def test_nor_does_one_that_is_under_way():
    nodes, apps, flows = generated.microservices(seed=11)
    more, trickle = small_tenant()
    objects = generated.built(nodes, apps) + more
    first = next_cycle(objects, flows)
    for _ in range(6):
        objects = applied(objects, first.plan.moves)
        first = next_cycle(objects, flows + trickle, first.multi_step)
        if "namespace:small" in {move.tenant for move in first.plan.moves}:
            break
    assert "namespace:small" in {move.tenant for move in first.plan.moves}
    assert first.multi_step


def in_namespaces(seed, count):
    """Generated microservices, dealt out over so many namespaces."""
    nodes, apps, flows = generated.microservices(seed)
    apps = [app._replace(namespace=f"team-{i % count}") for i, app in enumerate(apps)]
    named = {app.name: f"{app.namespace}/{app.name}" for app in apps}
    return generated.built(nodes, apps), [(named[a], named[b], rate) for a, b, rate in flows]


@pytest.mark.parametrize("tenants", [2, 12])
def test_with_many_tenants_the_cycles_do_what_the_preview_shows_and_are_fair_all_along(tenants):
    objects, flows = in_namespaces(12, tenants)
    config = PROFILE | {"search": {"effort": 1, "horizon": 96}}
    predicted = planned(objects, flows=flows, config=config, max_moves=96)
    singles = planned(objects, flows=flows, config=SINGLES, max_moves=96)
    assert predicted.after.local_share > singles.after.local_share + 0.03
    made, done, multi_step, now = [], [], (), NOW
    while len(made) < 96:
        taken = snapshot(applied(objects, made), flows=flows)
        rules = policy(**config, budgets={"perHour": 96})
        plan, multi_step, _ = plan_cycle(Model(taken, rules, History(done, multi_step), now))
        assert plan.moves
        made += plan.moves
        done += [noise.landed(move, len(done) + i, now) for i, move in enumerate(plan.moves)]
        now += 90
    assert plan.after.local_share == pytest.approx(predicted.after.local_share, abs=0.02)
    for count in (48, 96):
        turns, due = (
            Counter(m.tenant for m in x[:count]) for x in (predicted.moves, singles.moves)
        )
        assert all(turns[t] >= min(due[t], count / tenants) // 2 for t in due)


def test_a_large_flow_that_cannot_be_improved_hides_no_other_gain():
    objects, flows = crowded()
    for i in range(300):
        ends = f"left{i}", f"right{i}"
        objects += flatten([node(end, cpu=1), app(end, end)] for end in ends)
        flows.append((*ends, 1e6 * MB))
    assert ("client", "b", "a") in routes(planned(objects, flows=flows, config=PROFILE))


def test_a_tenant_whose_hourly_budget_is_spent_does_not_stall_the_long_plan():
    objects, flows = in_namespaces(12, 2)
    first = next_cycle(objects, flows)
    assert any(step.workload.startswith("team-0/") for group in first.multi_step for step in group)
    objects = [applied(objects, first.plan.moves), tenant("team-0", budget={"perHour": 0})]
    second = next_cycle(objects, flows, first.multi_step)
    assert second.plan.moves
    assert all(step.workload.startswith("team-1/") for group in second.multi_step for step in group)


@pytest.mark.parametrize(("stops_in", "waits"), [(10, True), (-60, False), (86400, False)])
def test_a_long_plan_does_not_wait_for_a_pod_that_is_stuck_terminating(stops_in, waits):
    objects, flows = crowded()
    first = next_cycle(objects, flows)
    old = ballast("a", 1)
    old["metadata"]["deletionTimestamp"] = timestamp(NOW + stops_in)
    second = next_cycle([applied(objects, first.plan.moves), old], flows, first.multi_step, SINGLES)
    assert (second.plan.moves, bool(second.multi_step)) == ([], waits)


def test_a_long_plan_is_no_longer_than_the_hours_budget():
    nodes, apps, flows = generated.microservices(seed=12)
    objects = generated.built(nodes, apps)

    def length(per_hour):
        made = next_cycle(objects, flows, config=PROFILE | {"budgets": {"perHour": per_hour}})
        return len(made.plan.moves) + sum(map(len, made.multi_step))

    assert 20 < length(30) <= 30 < length(200)
