"""What a long plan's later steps may do while an earlier one waits."""

import pytest

from rescheduler.planner.model import Model
from rescheduler.planner.planning import plan_cycle
from rescheduler.planner.state.history import History, PlannedStep
from rescheduler.sandbox.objects import deployment, node
from tests.kit import cases as c
from tests.kit.daily import profiled
from tests.kit.planning import MB, NOW, policy, routes, snapshot


def cycle(objects, groups, per_hour=200, **measured):
    """The cycle that carries on with these groups of (workload, origin, target)."""
    steps = tuple(
        tuple(PlannedStep(f"default/Deployment/{name}", *ends) for name, *ends in group)
        for group in groups
    )
    taken, rules = snapshot(objects, **measured), policy(budgets={"perHour": per_hour})
    history = History(list(taken.moves.values()), steps)
    return plan_cycle(Model(taken, rules, history, NOW))


def resting(workload):
    """A Move that has just ended, so that the workload's cooldown runs."""
    return c.move(workload, "elsewhere", "Succeeded", ago=1, status={"disrupted": True})


def pair(name, home, away, **sizes):
    """A client that is away from its server."""
    server = deployment(f"{name}-server", [home], annotations=c.PIN)
    return deployment(name, [away], **sizes), server


@pytest.mark.parametrize(("per_hour", "started"), [(2, []), (3, [("small", "d", "c")])])
def test_the_hours_last_move_is_kept_for_the_step_that_comes_first(per_hour, started):
    large, small = pair("large", "a", "b"), pair("small", "c", "d")
    objects = [node(name) for name in "abcd"], large, small, resting(large[0])
    flows = [("large", "large-server", 500 * MB), ("small", "small-server", 50 * MB)]
    groups = [("large", "b", "a")], [("small", "d", "c")]
    assert routes(cycle(objects, groups, per_hour, flows=flows).plan) == started


@pytest.mark.parametrize(("per_hour", "started"), [(2, []), (3, [("quiet", "a", "c")])])
def test_a_group_does_not_begin_if_the_hours_budget_would_leave_it_half_done(per_hour, started):
    objects = (
        [node("a", cpu=2), node("b"), node("c"), deployment("quiet", ["a"], cpu="1500m")],
        pair("client", "a", "b", cpu=1),
        (earlier := deployment("earlier", ["c"]), resting(earlier)),
    )
    groups = [[("quiet", "a", "c"), ("client", "b", "a")]]
    made = cycle(objects, groups, per_hour, flows=[("client", "client-server", 500 * MB)])
    assert routes(made.plan) == started
    assert made.multi_step


@pytest.mark.parametrize("waits", [True, False])
def test_a_step_does_not_heat_a_node_ahead_of_the_pod_that_is_to_leave_it(waits):
    uses = {"first": ("a", 2500), "stays-a": ("a", 900), "second": ("b", 400)}
    uses |= {"stays-b": ("b", 3000)}
    apps = {name: deployment(name, [on]) for name, (on, _) in uses.items()}
    profiles = profiled(*((apps[name], use) for name, (_, use) in uses.items()))
    objects = [node(name) for name in "abc"], *apps.values(), [resting(apps["first"])] * waits
    groups = [("first", "a", "c")], [("second", "b", "a")]
    made = cycle(objects, groups, profiles=profiles)
    assert (("second", "b", "a") in routes(made.plan)) != waits
