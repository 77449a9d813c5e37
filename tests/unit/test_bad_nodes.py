"""Node b looks idle. No pod goes there if its pods or earlier Moves show that it is bad."""

import pytest

from rescheduler.cluster.records.moves import timestamp
from rescheduler.planner import History, PlanningCache, cycle_outcome, explain, place_new, validate
from rescheduler.sandbox.objects import deployment, node
from tests.kit import cases as c
from tests.kit.cases import crashing, patched, web
from tests.kit.planning import NOW, planned, policy, routes, snapshot

FIRST = 300


def used(*objects, **how):
    """Whether `web`, of the namespace default, moves to b."""
    return ("web", "a", "b") in routes(planned(c.lopsided(), web(), objects, **how))


def small(on, namespace="default", count=1, name="small"):
    return [
        web(on, f"{name}-{i}", cpu="1m", namespace=namespace, annotations=c.PIN)
        for i in range(count)
    ]


def test_a_node_whose_pods_all_crash_is_no_target_and_is_named():
    objects = crashing(small("ab", count=2), "b")
    assert used(small("ab", count=2))
    made = planned(c.lopsided(), web(), objects)
    warning = "no pod is moved to node b: the pods of 2 workloads crash or do not start on it"
    assert (made.moves, made.warnings) == ([], [warning])
    taken, key = snapshot(c.lopsided(), web(), objects), c.key(c.pods_of(web())[0])
    assert [each.code for each in explain(taken, policy(), NOW, key).appraisal.barred] == [
        "crashing-node"
    ]


def test_pods_that_serve_elsewhere_close_a_dead_node_to_other_tenants_too():
    assert not used(crashing(small("ab", "other", 2), "b"))
    assert used(crashing(small("ab", "other", 2), "b"), small("b", name="well"))


@pytest.mark.parametrize("on", ["b", "ab"])
def test_one_tenants_broken_workloads_close_no_node_to_the_others(on):
    assert used(crashing(small(on, "other", 5), on))


def test_workloads_that_fail_everywhere_close_no_node_even_to_their_own_tenant():
    assert used(crashing(small("ab", count=5), "ab"))


def test_only_replicas_that_crash_count_if_there_are_several():
    assert used(crashing(small("b"), "b"))
    assert not used(crashing(small("b", count=2), "b"))
    assert not used(crashing([small("b", "one"), small("b", "two")], "b"))


def test_among_healthy_pods_it_takes_three_sound_workloads_to_condemn_a_node():
    well = small("b", count=6, name="well")
    assert used(well, crashing(small("ab", count=2), "b"))
    assert not used(well, crashing(small("ab", count=3), "b"))
    assert used(well, crashing(small("ab", "other", 3), "b"))


def test_a_system_pod_that_crashes_only_on_an_empty_node_closes_it():
    assert not used(crashing(small("ab", "kube-system"), "b"))
    assert used(crashing(small("ab", "other"), "b"))


def outcome(objects, now):
    taken = snapshot(c.lopsided(), web(), objects)
    return cycle_outcome(taken, policy(), History(taken.moves.values()), now, PlanningCache())


def test_a_pod_that_does_not_start_counts_after_five_minutes():
    bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(NOW)}
    stuck = patched(small("ab"), "Pod", {"status": {"phase": "Pending", "conditions": [bound]}}, 1)
    early = outcome(stuck, NOW)
    assert (len(early.plan.moves), early.until) == (1, NOW + 300)
    assert outcome(stuck, NOW + 300).plan.moves == []


def failed(namespace="default", ago=10, blame="node", phase="Failed", **spec):
    subject = web(name="earlier", namespace=namespace)
    return c.move(subject, phase=phase, ago=ago, status={"blame": blame}, **spec)


def test_a_tenant_avoids_the_node_on_which_its_replacement_failed():
    assert not used(failed())
    assert used(failed(blame="workload"))
    assert used(failed("other"))
    assert not used(
        failed("other"), c.tenant("both", namespaces=["default", "other"]), small("a", "other")
    )


def test_the_tenant_that_a_move_names_is_not_believed():
    assert used(failed("other", tenant="namespace:default"), failed("other", 20, tenant="third"))
    assert not used(failed("other"), failed("third"))


@pytest.mark.parametrize(
    ("moves", "wait"),
    [
        ([failed(ago=0)], FIRST),
        ([failed(ago=0), failed(ago=5000)], 2 * FIRST),
        ([failed("other", 0), failed("third")], 6 * FIRST),
        ([failed(ago=ago) for ago in range(9)], 6 * 3600),
    ],
)
def test_the_wait_doubles_and_its_end_is_a_turning_point(moves, wait):
    assert not used(moves, now=NOW + wait - 1)
    assert used(moves, now=NOW + wait)
    assert outcome(moves, NOW + wait - 1).until == NOW + wait


def test_a_later_success_clears_a_node():
    assert used(failed(), failed(ago=5, blame=None, phase="Succeeded"))
    assert not used(failed(), failed(ago=15, blame=None, phase="Succeeded"))


def test_a_waiting_move_onto_an_avoided_node_is_cancelled():
    def verdict(*more):
        taken = snapshot(c.lopsided(), web(), c.move(web()), more)
        return validate(taken, policy(), NOW, [m for m in taken.moves.values() if m.waiting])[0]

    assert (verdict(), verdict(failed()).code) == (None, "failed-node")


def test_a_new_pod_is_not_steered_to_an_avoided_node():
    def best(*more):
        new = deployment("new", [None])
        key = c.key(c.pods_of(new)[0])
        return place_new(snapshot(c.lopsided(), new, more), policy(), NOW, [key])[key][0][0]

    assert (best(), best(failed())) == ("b", "a")


def test_load_is_evened_out_among_the_other_nodes():
    def plan(*more):
        loads = [web(on, f"w{i}", cpu="400m") for i, on in enumerate("aaaaaacccc")]
        return planned([node(name) for name in "abc"], loads, more)

    avoiding = plan(failed())
    assert [route[1:] for route in routes(avoiding)] == [("a", "c")]
    assert avoiding.after.evenness == 1
    assert {move.target for move in plan().moves} == {"b"}
