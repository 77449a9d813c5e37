"""Restarts, pressure, age and failed pods, as plans. Each case has its twin."""

from rescheduler.cluster.records.moves import timestamp
from rescheduler.cluster.records.telemetry import Use
from rescheduler.sandbox.objects import node, pod
from tests.kit import cases as c
from tests.kit.cases import web
from tests.kit.planning import NOW, planned, refusal, routes, triggered
from tests.kit.service import STILL


def crashing(built, *indices, restarts=140):
    state = {
        "name": "main",
        "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    }
    for index in indices:
        built = c.patched(
            c.unready(built, index), "Pod", {"status": {"containerStatuses": [state]}}, index
        )
    return built


def test_a_pod_that_crash_loops_alone_tries_another_node_once():
    nodes, config = [node(name) for name in "abcd"], {"triggers": {"restarts": 100}}
    lone = crashing(web("abc"), 2)
    assert triggered(planned(nodes, lone, config=config)) == [("web", "c", "d", "restarts")]
    failed = c.move(web("abc"), phase="Failed", ago=3600, trigger="restarts")
    for objects in (
        crashing(web("abc"), 1, 2),
        crashing(web("abc"), 2, restarts=99),
        [lone, failed],
    ):
        assert planned(nodes, objects, config=config).moves == []
    assert planned(nodes, lone).moves == []


def test_a_replacement_that_failed_where_we_put_it_gets_one_more_try_despite_the_backoff():
    built = crashing(web("b"), 0, restarts=1)
    failed = c.pods_of(built)[0]["metadata"]
    names = {"replacement": failed["name"], "replacementUID": failed["uid"]}

    def moves(blame, *more, trigger=""):
        missed = c.move(web(), phase="Failed", status=names | {"blame": blame}, trigger=trigger)
        missed["spec"]["podUID"] = "gone"
        return routes(planned(node("a"), node("b"), built, missed, more, until_stable=False))

    assert moves("node") == [("web", "b", "a")]
    assert moves("workload") == moves("node", trigger="restarts") == []
    assert moves("node", c.move(built, "a", "Failed", ago=1, trigger="restarts")) == []


def test_one_pod_at_a_time_leaves_a_node_under_pressure_the_greediest_first():
    conditions = [{"type": each, "status": "True"} for each in ("Ready", "MemoryPressure")]
    pressed = c.patched(node("a"), "Node", {"status": {"conditions": conditions}})
    apps, config = (
        [web(name="modest"), web(name="greedy")],
        STILL | {"triggers": {"nodePressure": True}},
    )

    def usage(gibibytes):
        return {("default", apps[1][-1]["metadata"]["name"]): Use(100, gibibytes * 2**30)}

    def leaving(origin, *more, gibibytes=4, **keys):
        result = planned(
            origin,
            node("b", memory="64Gi"),
            apps,
            more,
            config=config | keys,
            usage=usage(gibibytes),
        )
        return [name for name, *_ in routes(result)]

    assert leaving(pressed) == leaving(node("a"), gibibytes=15.5) == ["greedy"]
    assert leaving(node("a")) == leaving(pressed, triggers={}) == []
    assert (
        leaving(pressed, c.move(apps[0], phase="Succeeded", ago=60, trigger="node-pressure")) == []
    )


def test_an_old_pod_is_renewed_by_surge_and_in_place_unless_another_node_is_better():
    config = {"triggers": {"maxPodAge": "30d"}}
    assert triggered(planned(node("a"), node("b"), c.ballast("b"), web(), config=config)) == [
        ("web", "a", "a", "max-pod-age")
    ]
    assert routes(planned(c.lopsided(), web(), config=config)) == [("web", "a", "b")]
    stuck = planned(node("a"), node("b"), web("ab", strategy=c.RECREATE), config=config)
    assert (stuck.moves, refusal(stuck, "web").code) == ([], "no-surge")
    assert planned(node("a"), web(), config={"triggers": {"maxPodAge": "3650d"}}).moves == []


def test_failed_pods_are_removed_after_their_time_unless_they_are_the_only_record():
    def failed(built, ago=7200):
        ended = {"type": "Ready", "status": "False", "lastTransitionTime": timestamp(NOW - ago)}
        return c.patched(built, "Pod", {"status": {"phase": "Failed", "conditions": [ended]}})

    stay = (
        failed(web(name="recent"), 60),
        failed(pod("bare", "a")),
        failed(web(name="pinned", annotations=c.PIN)),
    )
    cluster = node("a"), failed(web()), stay
    assert planned(cluster, config={"triggers": {"failedPods": "1h"}}).removals == [
        c.key(web()[-1])
    ]
    assert planned(cluster).removals == []


def test_a_failed_pod_on_a_node_outside_the_scope_stays():
    cluster = node("a"), c.patched(web(), "Pod", {"status": {"phase": "Failed"}})
    config = {"triggers": {"failedPods": "1h"}}
    assert planned(cluster, config=config).removals
    assert not planned(
        cluster, config=config | {"scope": {"nodeSelector": {"matchLabels": {"pool": "x"}}}}
    ).removals
