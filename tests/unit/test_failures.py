"""What a loss of nodes or a drain would leave, and the single points of failure."""

import json

import pytest

from rescheduler.planner import History, as_drained, loss_of, plan
from rescheduler.sandbox.objects import flatten, pod
from tests.kit import cases as c
from tests.kit.groups import ALLOWED, group, postgres, zoned
from tests.kit.planning import NOW, planned, policy, snapshot

NODES = zoned("a1 a2 b1 c1")
ZONE_A = ["a1", "a2"]


def lost(*objects, nodes=ZONE_A):
    return loss_of(snapshot(NODES, objects), nodes, NOW)


def outages(loss):
    return {x.workload.rpartition("/")[2]: (x.effect, x.recovers) for x in loss.outages}


def stranded(loss):
    return {each.pod.partition("/")[2]: each.code for each in loss.stranded}


def test_a_loss_tells_what_goes_dark_what_loses_its_majority_and_what_comes_back():
    apps = c.web(ZONE_A, "gathered"), c.web(["a1", "b1"], "spread"), c.daemons(ZONE_A)
    loss = lost(apps, group("a1 a2 b1"), group("a1 b1 c1", "sound"), pod("bare", "a1"))
    assert outages(loss) == {
        "gathered": ("dark", True),
        "db": ("no-majority", False),
        "bare": ("dark", False),
    }
    assert stranded(loss) == {
        "db-0": "volume",
        "db-1": "group",
        "sound-0": "volume",
        "bare": "ownerless",
    }
    assert (loss.pods, loss.fits) == (7, False)


@pytest.mark.parametrize(("order", "left"), [("OrderedReady", 2), ("Parallel", 1)])
def test_a_member_waits_for_those_before_it_unless_they_start_in_parallel(order, left):
    db = c.patched(group("b1 a1 c1"), "StatefulSet", {"spec": {"podManagementPolicy": order}})
    assert len(lost(db, nodes=["a1", "b1"]).stranded) == left


@pytest.mark.parametrize(("cpu", "fits"), [(2, True), (3, False)])
def test_the_rest_must_have_room(cpu, fits):
    loss = lost(
        c.web(ZONE_A, "x", cpu), c.web(ZONE_A, "y", 1), c.ballast("b1", 1), c.ballast("c1", 1)
    )
    assert (loss.fits, set(stranded(loss).values())) == (fits, set() if fits else {"no-room"})


def test_losing_every_node_leaves_nothing():
    loss = lost(c.web(["b1"]), nodes=["a1", "a2", "b1", "c1"])
    assert (outages(loss), loss.fits) == ({"web": ("dark", False)}, False)


def test_a_drain_does_not_fit_if_a_pod_could_run_nowhere_else_whoever_would_move_it():
    objects = (
        group("a1 b1 c1"),
        postgres("a2 b1 c1"),
        c.web(["a1"], annotations=c.PIN),
        pod("x", "a1"),
    )

    def fates(nodes):
        taken = as_drained(snapshot(NODES, objects), nodes)
        drain = plan(taken, policy(), History(), NOW, only_drain=True).drain
        found = {each.pod.partition("/")[2].partition("-")[0]: each.fate for each in drain.left}
        return drain.fits, found

    others = {"web": "evictable", "x": "lost"}
    assert fates(["a1"]) == (True, {"db": "evictable"} | others)
    assert fates(ZONE_A) == (False, {"db": "stranded", "pg": "operator"} | others)


@pytest.mark.parametrize(
    ("objects", "config", "point", "remedy"),
    [
        (c.web(["a1", "a1"]), {}, ("node", "a1", "dark"), "the plan moves default/web"),
        (group("a1 a2 b1"), ALLOWED, ("zone", "a", "no-majority"), "rebuild a member"),
        (group("a1 a2 b1", volumes=None), {}, ("zone", "a", "no-majority"), "allow.statefulSets"),
        (group("a1 a2 b1", volumes=None), ALLOWED, ("zone", "a", "no-majority"), "db-1 to c1"),
        (c.web(ZONE_A, annotations=c.PIN), {}, ("zone", "a", "dark"), "topologySpreadConstraint"),
    ],
)
def test_a_single_point_of_failure_comes_with_what_mends_it(objects, config, point, remedy):
    [found] = planned(NODES, objects, c.web(["a1", "b1"], "sound"), config=config).weak_points
    assert (found.level, found.domain, found.effect) == point
    assert remedy in found.remedy


def test_a_move_that_only_waits_calls_for_no_change_to_the_workload():
    config = {"budgets": {"windows": [{"schedule": "0 0 29 2 *", "duration": "1m"}]}}
    [found] = planned(NODES, c.web(["a1", "a1"]), config=config, until_stable=False).weak_points
    assert "waits: no window" in found.remedy


def test_two_zones_cannot_keep_a_majority():
    [found] = planned(zoned("a1 a2 b1"), group("a1 a2 b1")).weak_points
    assert "only with a third" in found.remedy


def test_the_command_takes_a_selector_and_names_what_it_cannot_find(cli, tmp_path):
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": flatten(NODES, group("a1 a2 b1"))}))
    status, out, _ = cli("plan", "--snapshot", dump, "--lose", "topology.kubernetes.io/zone=a")
    assert (status, out.splitlines()[0]) == (0, "Loses its majority")
    _, out, _ = cli("plan", "--snapshot", dump, "--lose", "b1", "-o", "json")
    assert [each["pod"] for each in json.loads(out)["loss"]["stranded"]] == ["default/db-2"]
    for given, words in (("a9", "There is no node 'a9'"), ("zone=x", "No node matches")):
        status, _, err = cli("plan", "--snapshot", dump, "--lose", given)
        assert (status, words in err) == (1, True)
    _, out, _ = cli("plan", "--snapshot", dump, "--drain", "b1")
    assert out.startswith("Draining b1: not every pod fits.")
