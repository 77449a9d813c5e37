"""Failures reported against other tools that evict pods, each with a twin that should move."""

import pytest

from rescheduler.sandbox.objects import disruption_budget, node, pod
from tests.kit import cases as c
from tests.kit.cases import web
from tests.kit.planning import planned, refusal, routes

TWO = [node("a"), node("b")]
THREE = [*TWO, node("c")]
A_TO_B = [("web", "a", "b")]


def next_cycle(*objects, **how):
    return planned(objects, until_stable=False, **how)


@pytest.mark.parametrize(("misses", "wait"), [(1, 300), (2, 600), (3, 1200), (90, 6 * 3600)])
def test_descheduler_424_and_994_a_workload_that_keeps_missing_waits_longer_each_time(misses, wait):
    def plan(ago):
        missed = c.move(web(), phase="Missed", ago=ago, status={"misses": misses})
        return next_cycle(c.lopsided(), web(), missed)

    assert (plan(wait - 1).moves, refusal(plan(wait - 1), "web").code) == ([], "backoff")
    assert routes(plan(wait)) == A_TO_B


def test_descheduler_1695_one_big_pod_does_not_hop_between_equal_nodes():
    assert planned(TWO, web(cpu="3200m")).moves == []
    assert routes(planned(node("a"), node("b", cpu=16), web(cpu="3200m"))) == A_TO_B


def test_descheduler_252_replicas_that_are_evenly_split_stay():
    assert planned(TWO, web("aabb")).moves == []
    assert routes(planned(TWO, web("aaab"))) == A_TO_B


def test_descheduler_1707_the_better_node_is_full_and_the_free_one_is_no_better():
    def plan(slots):
        nodes = [node("a"), node("b", pods=slots), node("c")]
        return planned(nodes, c.ballast("a"), c.ballast("b", "10m"), c.ballast("c"), web())

    assert (plan(1).moves, refusal(plan(1), "web").code) == ([], "no-room")
    assert routes(plan(2)) == A_TO_B


def test_descheduler_335_the_plain_pod_moves_and_the_exclusive_replicas_stay():
    cluster = [c.lopsided(), web("ab", "exclusive", cpu=1, spec=c.repelling("exclusive"))]
    assert planned(cluster).moves == []
    assert routes(planned(cluster, web())) == A_TO_B


def test_descheduler_1920_replicas_that_softly_repel_stay_apart():
    subject, loose = web("ab", spec=c.repelling("web", soft=True)), {"allow": {"gathering": True}}
    assert planned(c.lopsided(), subject).moves == []
    assert planned(c.lopsided(), subject, config=loose).moves == []
    assert routes(planned(c.lopsided(), node("c"), subject)) == [("web", "a", "c")]


@pytest.mark.parametrize("hard", [True, False])
def test_descheduler_566_uneven_spread_stays_if_the_other_zone_is_tainted(hard):
    def plan(taints):
        nodes = [node("a", zone="x"), node("b", zone="y", taints=taints)]
        return planned(nodes, web("aaa", cpu="10m", spec=c.spreading("web", hard)))

    assert plan([c.TAINT]).moves == []
    assert routes(plan([])) == A_TO_B


def test_descheduler_6_a_pod_stays_in_the_zone_of_its_volume():
    def plan(zone):
        nodes = [node("a", zone="x"), node("b", zone=zone), c.ballast("a")]
        stored = web(spec=c.mounting("data")), c.claim("data", "ReadWriteMany", "x")
        return planned(
            nodes, stored, c.ballast("b", "1m"), flows=[("web", "kube-system/ballast-b", 1e8)]
        )

    assert (plan("y").moves, refusal(plan("y"), "web").code) == ([], "volume")
    assert routes(plan("x")) == A_TO_B


@pytest.mark.parametrize("until_stable", [True, False])
@pytest.mark.parametrize(("gap", "moves"), [(8, 1), (16, 2)])
def test_descheduler_1584_two_pods_do_not_share_one_gap(gap, moves, until_stable):
    # Both are in breach of a taint, so each would gain from the gap.
    nodes = [node("a", cpu=16, taints=[c.TAINT]), node("b", cpu=gap)]
    plan = planned(nodes, web(cpu=8), web(name="api", cpu=8), until_stable=until_stable)
    assert len(plan.moves) == moves


def test_descheduler_1769_a_sidecar_needs_room_too():
    def plan(**init):
        extra = {"name": "extra", "resources": {"requests": {"cpu": "500m"}}, **init}
        nodes = [node("a", taints=[c.TAINT]), node("b"), pod("other", "b", cpu=3)]
        return planned(nodes, web(cpu="600m", spec={"initContainers": [extra]}))

    sidecar = plan(restartPolicy="Always")
    assert (sidecar.moves, refusal(sidecar, "web").code) == ([], "no-room")
    assert routes(plan()) == A_TO_B


def test_descheduler_786_a_single_replica_surges_or_stays():
    stuck = planned(c.lopsided(), web(strategy=c.RECREATE))
    assert (stuck.moves, refusal(stuck, "web").code) == ([], "only-replica")
    assert [move.method for move in planned(c.lopsided(), web()).moves] == ["surge"]


def test_descheduler_1712_replicas_move_one_at_a_time_each_after_the_last_is_ready():
    subject = web("aaa", strategy=c.RECREATE)
    [first] = next_cycle(THREE, subject).moves
    index = [c.key(each) for each in c.pods_of(subject)].index(first.pod)
    running = c.move(subject, first.target, "Steering", index=index, method="evict")
    assert next_cycle(THREE, subject, running).moves == []
    landed = c.applied(subject, [first])
    assert next_cycle(THREE, c.unready(landed, only=index)).moves == []
    [second] = next_cycle(THREE, landed).moves
    assert {first.target, second.target} == {"b", "c"}


@pytest.mark.parametrize("until_stable", [True, False])
def test_descheduler_1805_the_preview_shows_what_a_budget_blocks(until_stable):
    def plan(down):
        budget = disruption_budget("web", max_unavailable=down, healthy=2)
        return planned(TWO, web("aa", strategy=c.RECREATE), budget, until_stable=until_stable)

    blocked = refusal(plan(0), "web")
    assert (plan(0).moves, blocked.code) == ([], "disruption-budget")
    assert blocked.gain > 1
    assert routes(plan(1)) == A_TO_B


def test_kubernetes_75957_two_budgets_on_one_pod_are_refused_by_name():
    one, other = (
        disruption_budget(name, selector={"app": "web"}, max_unavailable=1, healthy=1)
        for name in ("ours", "theirs")
    )
    plan = planned(c.lopsided(), web(), one, other)
    assert plan.moves == []
    assert "ours and theirs" in refusal(plan, "web").reason
    assert routes(planned(c.lopsided(), web(), one)) == A_TO_B


@pytest.mark.parametrize("mark", ["descheduler.alpha.kubernetes.io/evict", "rescheduler.io/evict"])
def test_descheduler_422_an_opt_in_with_the_value_false_is_an_opt_out(mark):
    assert planned(c.lopsided(), web(annotations={mark: "false"})).moves == []
    assert routes(planned(c.lopsided(), web(annotations={mark: "true"}))) == A_TO_B
