"""Which pods count as misplaced, and which are listed as the worst placed."""

from rescheduler.sandbox.objects import deployment, node
from tests.kit.cases import PIN
from tests.kit.planning import MB, planned


def crowd(**more):
    """Each of the 32 pods would gain by a move to the empty node, but only half need go."""
    apps = [deployment(f"app{i}", ["a"], cpu="400m", **more) for i in range(32)]
    return node("a", 16), node("b", 16), apps


def test_of_a_hot_node_only_as_many_are_misplaced_as_are_worth_moving():
    plan = planned(crowd())
    assert 8 <= len(plan.moves) == plan.misplaced <= 16


def test_pods_that_may_not_move_count_too():
    plan = planned(crowd(annotations=PIN))
    assert plan.moves == []
    assert 8 <= plan.misplaced <= 16


def test_the_worst_placed_are_listed_with_the_criterion_at_fault():
    worst = planned(crowd()).worst_placed
    assert len(worst) == 10
    assert {(each.node, each.criterion) for each in worst} == {("a", "cpu")}
    assert all(each.score < 0.5 for each in worst)


def test_a_pod_far_from_its_peer_is_worst_placed_by_traffic():
    pods = deployment("client", ["a"]), deployment("server", ["b"], annotations=PIN)
    plan = planned(node("a"), node("b"), pods, flows=[("client", "server", 100 * MB)])
    assert plan.worst_placed
    assert {each.criterion for each in plan.worst_placed} == {"traffic"}


def test_a_cluster_at_rest_has_none():
    plan = planned(node("a"), node("b"), deployment("web", ["a", "b"]))
    assert (plan.misplaced, plan.worst_placed) == (0, [])
