"""Room for Pending pods, as plans. Each case has its twin."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.well_known import HOSTNAME
from rescheduler.planner import validate
from rescheduler.sandbox.objects import deployment, node
from tests.kit import cases as c
from tests.kit import fragmented
from tests.kit.cases import cordoned, waiting, web
from tests.kit.phrases import manifest, on_nodes, where
from tests.kit.planning import NOW, planned, policy, routes, snapshot

GPU = "nvidia.com/gpu"
# Each node has 1.5 CPUs free, and a pod of 2 waits.
FRAGMENTED = [node("a"), node("b"), *map(c.ballast, "ab"), web("a", "x"), web("b", "y")]


@pytest.mark.parametrize("until_stable", [True, False])
def test_room_is_made_for_a_pod_that_fits_nowhere(until_stable):
    result = planned(FRAGMENTED, waiting(cpu=2), until_stable=until_stable)
    [move] = result.moves
    assert (move.trigger, list(result.room.values())) == ("make-room", [move.origin])
    for hopeless in (waiting(cpu=3), waiting(cpu=2, priority=-10), waiting(cpu=1)):
        assert planned(FRAGMENTED, hopeless, until_stable=until_stable).moves == []


def test_room_for_a_daemon_is_made_on_its_own_node():
    [*_, daemon] = waiting(
        cpu=2, spec={"affinity": on_nodes({"matchFields": [where("metadata.name", "In", "b")]})}
    )
    daemon["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    assert routes(planned(FRAGMENTED, daemon)) == [("y", "b", "a")]


def test_a_pod_that_makes_way_may_have_room_made_for_it_in_turn():
    def gpus(count, on, name):
        return deployment(
            name,
            [on],
            spec=c.sized({GPU: count}, {GPU: count}),
            annotations=c.PIN if name[0] == "p" else None,
        )

    nodes = [node(name, allocatable={GPU: 8}) for name in "abc"]
    held = [("a", 4, "pa"), ("a", 2, "two"), ("b", 6, "pb"), ("b", 1, "one"), ("c", 7, "pc")]
    big = waiting(spec=c.sized({GPU: 4}, {GPU: 4}))
    result = planned(nodes, [gpus(count, on, name) for on, count, name in held], big)
    assert routes(result) == [("one", "b", "c"), ("two", "a", "b")]


def test_the_largest_pod_chooses_first_where_the_smallest_would_take_its_room():
    nodes = [(32_000, 1024, 2), (16_000, 1024, 1), (4_000, 1024, 2)]
    cluster = fragmented.Cluster(nodes, [[(2_000, 1, 1), (12_000, 1, 1)], [], []])
    size = (30_000, 1, 2)
    assert fragmented.moves_for(cluster, [size]) == [fragmented.fewest(cluster, size)] == [2]


def test_room_is_made_in_nearly_the_fewest_moves_that_highs_proves():
    cases = [each for each in map(fragmented.generated, range(12)) if not each[0].fits(each[1])]
    pairs = [(*fragmented.moves_for(at, [size]), fragmented.fewest(at, size)) for at, size in cases]
    assert all(bool(ours) == bool(best) for ours, best in pairs), pairs
    assert 0 < sum(ours or 0 for ours, _ in pairs) <= 1.1 * sum(best or 0 for _, best in pairs)


def test_hopeless_pods_do_not_use_up_the_search_for_a_pod_behind_them():
    names = [f"full{i}" for i in range(12)]
    nodes = [node(name, cpu=8, labels={"pool": "full"}, taints=[c.TAINT]) for name in names]
    tolerant = {"tolerations": [{"operator": "Exists"}]}
    bound = [
        deployment(f"{on}-{i}", [on], cpu=1, spec=tolerant | {"nodeSelector": {HOSTNAME: on}})
        for on in names
        for i in range(7)
    ]
    there = tolerant | {"nodeSelector": {"pool": "full"}}
    hopeless = [waiting(f"first{i}", 1, cpu=f"{1500 + i}m", spec=there) for i in range(6)]
    result = planned(FRAGMENTED, nodes, bound, hopeless, waiting(cpu=2), until_stable=False)
    assert [key.split("-")[0] for key in result.room] == ["default/large"]


def test_an_autoscaler_that_is_adding_a_node_is_not_raced():
    large = waiting(cpu=2)

    def asked(ago):
        about = {"uid": large[-1]["metadata"]["uid"]}
        fields = {"reason": "TriggeredScaleUp", "lastTimestamp": timestamp(NOW - ago)}
        return manifest(kinds.EVENT, "large.1", "default", involvedObject=about, **fields)

    def joining(ago):
        patch = {
            "metadata": {"creationTimestamp": timestamp(NOW - ago)},
            "status": {"conditions": []},
        }
        return c.patched(node("new"), "Node", patch)

    for sign in (asked, joining):
        assert [len(planned(FRAGMENTED, large, sign(ago)).moves) for ago in (100, 1000)] == [0, 1]
    fresh = c.patched(large, "Pod", {"metadata": {"creationTimestamp": timestamp(NOW - 10)}})
    assert planned(FRAGMENTED, fresh).moves == []


def test_a_move_that_makes_room_is_dropped_once_the_pod_is_gone():
    large = waiting(cpu=2)
    room = {"trigger": "make-room", "roomFor": large[-1]["metadata"]["uid"], "tier": "must"}
    move = c.move(web("a", "x"), grouped=True, **room)
    for there, code in ((large, None), ([], "gone")):
        taken = snapshot(FRAGMENTED, there, move)
        [why] = validate(taken, policy(), NOW, list(taken.moves.values()))
        assert (why and why.code) == code


@pytest.mark.parametrize("until_stable", [True, False])
@pytest.mark.parametrize(
    "claimant", [waiting(cpu="3600m"), [cordoned("c"), web("c", "displaced", "3600m")]]
)
def test_room_that_a_pending_or_displaced_pod_needs_is_not_given_away(claimant, until_stable):
    assert planned(c.lopsided(), web(), claimant, until_stable=until_stable).moves == []
    assert planned(c.lopsided(), web(), until_stable=until_stable).moves != []
