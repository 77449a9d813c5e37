import pytest

from rescheduler.cluster.records.telemetry import Use
from rescheduler.sandbox.objects import node, stateful_set
from tests.kit import cases as c
from tests.kit.planning import planned, routes

TWO = [node("a"), node("b")]
GIB = 2**30


def using(workload, *millicores, memory=0):
    names = (each["metadata"]["name"] for each in c.pods_of(workload))
    return {("default", n): Use(m, memory) for n, m in zip(names, millicores, strict=False)}


def cpu(totals):
    return [each.peak_use for each in totals.nodes]


def test_requests_and_use_are_told_apart():
    subject = c.web(cpu=1, memory="4Gi")
    [load] = planned(node("a"), subject, usage=using(subject, 10, memory=8 * GIB)).before.nodes
    assert (load.cpu, load.memory, load.peak_use, load.memory_use) == (0.25, 0.25, 0.0025, 0.5)


def test_a_pod_carries_its_use_with_it_and_then_rests():
    web, api = c.web(cpu="10m"), c.web(name="api", cpu="10m")
    usage = using(web, 2000) | using(api, 2000)
    assert planned(TWO, web, api).moves == []
    plan = planned(TWO, web, api, usage=usage)
    assert (len(plan.moves), cpu(plan.before), cpu(plan.after)) == (1, [1, 0], [0.5, 0.5])
    assert planned(TWO, c.applied([web, api], plan.moves), usage=usage).moves == []


def test_one_hot_pod_does_not_hop_between_nodes():
    assert planned(TWO, c.web(cpu="10m"), usage=using(c.web(), 3900)).moves == []


def test_a_hot_replica_is_told_from_its_siblings():
    subject = c.web("abb", cpu="10m")
    assert cpu(planned(TWO, subject, usage=using(subject, 2000, 200, 210)).before) == [0.5, 0.105]


def test_a_replica_with_no_history_is_taken_to_be_like_its_siblings():
    subject = c.web("ab", cpu="10m")
    assert cpu(planned(TWO, subject, usage=using(subject, 1000)).before) == [0.25, 0.25]


@pytest.mark.parametrize(
    ("former", "load"),
    [("web-7d9f8b6c5-x2k4p", 0.5), ("web-agent-x2k4p", 0.125), ("web-db-0", 0.125)],
)
def test_a_replacement_inherits_the_use_of_its_own_workloads_pods_only(former, load):
    usage = {("default", former): Use(2000, 0)}
    assert cpu(planned(node("a"), c.web(), usage=usage).before) == [load]


def test_a_stateful_set_with_a_dash_in_its_name_inherits_too():
    usage = {("default", "my-db-1"): Use(2000, 0)}
    assert cpu(planned(node("a"), stateful_set("my-db", ["a"]), usage=usage).before) == [0.5]


def test_use_does_not_stand_in_for_requests_when_fitting():
    idle = c.web("b", "idle", cpu="3900m", annotations=c.PIN)
    nodes = [node("a", taints=[c.TAINT]), node("b")]
    assert planned(nodes, c.web(), idle, usage=using(idle, 1)).moves == []
    assert routes(planned(nodes, c.web(cpu="100m"), idle)) == [("web", "a", "b")]
