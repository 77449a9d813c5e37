"""What must hold of every plan, on seeded random clusters."""

import math
import os
import random
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import groupby
from pathlib import Path

import msgspec
import pytest

from rescheduler.cluster.well_known import ZONE
from rescheduler.planner.kernels.tiers import split
from rescheduler.planner.output.reasons import gain_by_term
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.history import History
from rescheduler.sandbox.objects import flatten, node, pod
from tests.kit.cases import TAINT, pods_of, repelling, web
from tests.kit.checker import home, key, violations
from tests.kit.phrases import spread
from tests.kit.planning import planned
from tests.kit.random_clusters import random_case

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", 12)))
seeded = pytest.mark.parametrize("seed", SEEDS)


@cache
def whole_plan(seed):
    case = random_case(seed)
    return case, case.plan()


@cache
def cycles(seed):
    """Each cycle's cluster and plan, up to the first that moves nothing."""
    case, multi_step, history = random_case(seed), (), []
    while not history or history[-1][1].moves:
        assert len(history) < 150, "it does not come to rest"
        result = plan_cycle(case.model(History(multi_step=multi_step)))
        history.append((case, result.plan))
        case, multi_step = case.after(result.plan.moves), result.multi_step
    return history


def test_the_random_clusters_exercise_every_term_and_method():
    moves = [move for seed in range(24) for move in whole_plan(seed)[1].moves]
    assert len({term for move in moves for term in move.gains}) == 16
    assert {move.tier for move in moves} == {"must", "preference", "weighed"}
    assert {move.method for move in moves} == {"surge", "evict", "member"}


def fall(before, after):
    """Tier by tier. The twin shares some whole numbers out among pods, so they are rounded."""
    must, weights, weighed = (one - other for one, other in zip(before, after, strict=True))
    return round(must), round(weights), weighed


@seeded
def test_the_evaluator_and_the_twin_agree_on_each_move_of_a_random_walk(seed):
    """Moves are made whether they fit or not, so the sums and counts meet odd placements too."""
    case, rng = random_case(seed), random.Random(seed)
    simulation, twin = Simulation(model := case.model()), case.twin()
    twins, cost, terms = {key(each.json): each for each in twin.pods}, twin.cost(), twin.terms()
    for p in rng.choices(model.judged.nonzero()[0].tolist(), k=25):
        target = rng.choice([n for n in range(len(model.nodes)) if n != model.node(p)])
        on_all_nodes = simulation.gains(p, target)[target], model.arrays.failures[target]
        gains, step = gain_by_term(simulation, p, target), simulation.evaluate(p, target)
        assert (step.gain, step.failures) == pytest.approx(on_all_nodes)
        assert sum(gains.values()) == pytest.approx(step.gain, abs=0.01)
        simulation.move(step)
        twins[model.index.pod(p).key].node = model.nodes[target]
        assert (*split(step.tier), step.weighed) == pytest.approx(
            fall(cost, cost := twin.cost()), abs=1e-6
        )
        before, terms = terms, twin.terms()
        for term in {*before, *terms, *gains} - {"repair", "waived"}:
            assert gains.get(term, 0) == pytest.approx(before[term] - terms[term], abs=2e-3), term


@seeded
def test_the_twin_agrees_on_the_bytes_before_and_after(seed):
    case, plan = whole_plan(seed)
    for totals, twin in ((plan.before, case.twin()), (plan.after, case.after(plan.moves).twin())):
        assert totals.cross_node_bytes == pytest.approx(twin.crossing(0), abs=1)
        assert totals.cross_zone_bytes == pytest.approx(twin.crossing(1), abs=1)


def falls(case, groups):
    """The twin's fall in each tier, for each group of moves in turn."""
    twin = case.twin()
    twins, cost = {key(each.json): each for each in twin.pods}, twin.cost()
    for moves in groups:
        for move in moves:
            twins[move.pod].node = move.target
        yield moves, fall(cost, cost := twin.cost())


@seeded
def test_every_group_gains_in_its_tier_and_sacrifices_no_higher_one(seed):
    case, plan = whole_plan(seed)
    groups = [list(group) for _, group in groupby(plan.moves, lambda move: move.group)]
    for moves, (must, weights, weighed) in falls(case, groups):
        tier = "must" if must else "preference" if weights else "weighed"
        assert {move.tier for move in moves} == {tier}
        assert (must, weights, weighed) > (0, 0, sum(move.price for move in moves) - 0.01)


@seeded
def test_no_step_of_a_plan_or_a_cycle_gives_up_a_tier_for_a_lower_one(seed):
    for case, plan in (whole_plan(seed), *cycles(seed)):
        for [move], (must, weights, _) in falls(case, [[move] for move in plan.moves]):
            assert must >= 0
            assert weights >= 0 or move.tier == "must"


@seeded
def test_every_move_fits_at_its_turn(seed):
    case, plan = whole_plan(seed)
    assert violations(case.objects, msgspec.to_builtins(plan)) == []


@seeded
def test_a_whole_plan_leaves_nothing_to_move(seed):
    """But for a node that it has made hot, which only the next plan may cool below where it was."""
    case, plan = whole_plan(seed)
    nodes = zip(plan.before.nodes, plan.after.nodes, strict=True)
    if any(new.hot_hours > old.hot_hours for old, new in nodes):
        plan = (case := case.after(plan.moves)).plan()
    assert case.after(plan.moves).plan().moves == []


@seeded
def test_cycles_come_to_rest_where_a_whole_plan_finds_nothing_more(seed):
    (first, _), (last, _) = cycles(seed)[0], cycles(seed)[-1]
    paid = sum(move.price for _, plan in cycles(seed) for move in plan.moves)
    twins = first.twin(), last.twin()
    for each in twins:
        each.tolerated = dict.fromkeys(each.nodes, 0)
    assert fall(*(each.cost() for each in twins)) > (0, 0, paid - 0.1)
    assert last.plan().moves == []


@seeded
def test_the_moves_of_a_cycle_fit_all_at_once(seed):
    for case, plan in cycles(seed):
        assert violations(case.objects, msgspec.to_builtins(plan), together=True) == []


@seeded
def test_no_cycle_exceeds_a_budget(seed):
    for case, plan in cycles(seed):
        budgets, pods, moves = case.policy.budgets, pods_of(case.objects), plan.moves
        fifth = math.ceil(len(pods) / 5)
        assert len(moves) <= (fifth if budgets.concurrent == "20%" else int(budgets.concurrent))
        for limit, counted in (
            (budgets.per_node, [end for m in moves for end in (m.origin, m.target)]),
            (budgets.per_namespace, [m.pod.split("/")[0] for m in moves]),
            (budgets.per_workload.replace("100%", "5"), [m.workload for m in moves]),
            (1, [m.tenant for m in moves if m.tenant == "cool"]),
            (1, [m.pod for m in moves]),
        ):
            assert max(Counter(counted).values(), default=0) <= int(limit)
        evicted = Counter(m.workload.partition("/")[2] for m in moves if m.method == "evict")
        for name, count in evicted.items():
            assert count < sum(each["metadata"]["labels"]["app"] == name for each in pods)
        for each in case.objects:
            if each["kind"] == "PodDisruptionBudget" and home(each) != "kube-system":
                assert evicted[each["metadata"]["name"]] <= each["status"]["disruptionsAllowed"]


@seeded
def test_the_order_of_objects_and_flows_does_not_matter(seed):
    case, plan = whole_plan(seed)
    objects, flows = (random.Random(seed).sample(x, len(x)) for x in (case.objects, case.flows))
    assert case._replace(objects=objects, flows=flows).plan() == plan


def test_the_hash_seed_does_not_matter():
    script = (
        "from tests.kit.random_clusters import random_case\n"
        "print([random_case(seed).plan() for seed in range(4)])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONHASHSEED": "12345"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    same = printed.stdout.strip() == str([whole_plan(seed)[1] for seed in range(4)])
    assert same


@pytest.mark.parametrize("objects", [[], [node("a")], [web()], [node("a"), web("aa")]])
def test_a_cluster_with_nothing_to_decide_has_an_empty_plan(objects):
    assert planned(objects).moves == planned(objects, until_stable=False).moves == []


@pytest.mark.parametrize(
    ("target", "spec", "objection"),
    [
        ([node("b", cpu="400m")], {}, "too little cpu"),
        ([node("b", pods=1), pod("other", "b")], {}, "too little pods"),
        ([node("b", taints=[TAINT])], {}, "tainted"),
        ([node("b")], {"nodeSelector": {"disk": "ssd"}}, "not selected"),
        ([node("b"), web("b", "db")], repelling("db"), "near default/db"),
        ([node("b"), web("b", "db", spec=repelling("web"))], {}, "near default/db"),
        ([node("b", zone="z")], repelling("web", ZONE), "near default/web"),
        ([node("b", zone="z"), node("c", zone="y")], spread("web", ZONE), "exceeds the skew"),
    ],
)
def test_the_checker_objects_to_a_move_that_does_not_fit(target, spec, objection):
    subject = web(spec=spec)
    plan = {"moves": [{"pod": key(subject[2]), "from": "a", "to": "b"}]}
    objects = flatten(node("a", zone="z"), subject, target)
    assert [objection in each for each in violations(objects, plan)] == [True]
