"""The table of Services that would gain by routing within zones, and endpoints in proportion."""

import json
import shlex

import pytest

from rescheduler.cluster.records.versions import server_version
from rescheduler.sandbox.objects import flatten, service
from tests.kit import cases as c
from tests.kit.planning import MB, planned, routes
from tests.kit.routing import (
    AUTO,
    FLOWS,
    NGINX,
    NODES,
    annotated,
    api,
    cluster,
    endpoint_slice,
    web,
)

ZONE = {"trafficDistribution": "PreferSameZone"}
TIGHT = {"traffic": {"maxServerLoad": 1.5}}
# Two thirds of the clients are in one zone, beside a third of the endpoints.
UNEVEN = "aaAAbc", "aAbBcC"


def test_a_row_has_the_saving_the_loads_and_the_patch():
    plan = planned(
        cluster(), flows=FLOWS, config={"traffic": {"pricePerGB": 0.02}}, version=(1, 34)
    )
    [row] = plan.routing
    assert (row.service, row.moves, row.safe, row.blocker) == ("default/api", [], True, "")
    assert (row.cross_zone_bytes_before, row.cross_zone_bytes_after) == (40 * MB, 0)
    assert row.monthly_saving == pytest.approx(0.04 * 3600 * 730 * 0.02)
    assert (row.load_before, row.load_after) == (1, 1)
    assert row.command == (
        "kubectl patch --namespace=default service/api --type=merge "
        """-p '{"spec":{"trafficDistribution":"PreferSameZone"}}'"""
    )
    assert plan.advice == [
        "Service default/api: PreferSameZone would keep 40.0 MB/s from crossing zones "
        "(2,102.40 a month)"
    ]


@pytest.mark.parametrize(
    ("version", "value"),
    [((1, 30), ""), ((1, 31), "PreferClose"), ((1, 33), "PreferClose"), (None, "PreferClose")],
)
def test_the_patch_is_spelled_as_the_server_accepts_it(version, value):
    plan = planned(cluster(), flows=FLOWS, version=version)
    [row] = plan.routing
    assert row.patch == ({"spec": {"trafficDistribution": value}} if value else None)
    assert bool(row.command) == bool(plan.advice) == (not row.blocker) == bool(value)


@pytest.mark.parametrize(
    ("info", "version"),
    [
        ({"gitVersion": "v1.33.4-eks-e386d34"}, (1, 33)),
        ({"gitVersion": "v1.34.3", "emulationMajor": "1", "emulationMinor": "32"}, (1, 32)),
        ({}, None),
    ],
)
def test_the_servers_release_is_read(info, version):
    assert server_version(info) == version


@pytest.mark.parametrize(
    ("kubelet", "value"), [("v1.30.3", ""), ("v1.34.1+k3s1", "PreferSameZone")]
)
def test_a_dump_tells_the_release_by_its_kubelets(cli, tmp_path, kubelet, value):
    objects = c.patched(cluster(), "Node", {"status": {"nodeInfo": {"kubeletVersion": kubelet}}})
    dump, table = tmp_path / "dump.json", tmp_path / "traffic.csv"
    dump.write_text(json.dumps({"kind": "List", "items": flatten(objects)}))
    table.write_text("source,destination,bytes_per_second\ndefault/web,default/api,6e7\n")
    output = cli("plan", "--snapshot", dump, "--traffic", table, "-o", "json").out
    assert [row["distribution"] for row in json.loads(output)["routing"]] == [value]


def test_ingress_nginx_gains_only_if_it_is_topology_aware_and_by_the_old_spelling():
    objects = NODES, web(**NGINX), api(), service("api")
    assert planned(objects, flows=FLOWS, version=(1, 34)).routing == []
    config = {"traffic": {"dataPlanes": {"default": "ingress-nginx-topology-aware"}}}
    [row] = planned(objects, flows=FLOWS, version=(1, 34), config=config).routing
    assert row.distribution == "PreferClose"


@pytest.mark.parametrize(
    "objects",
    [
        cluster(servers="A"),
        cluster(servers="aA"),
        cluster(clusterIP="None"),
        cluster(**ZONE),
        [cluster(**ZONE), endpoint_slice("---")],
        [cluster(), service("peers", selector={"app": "api"}, clusterIP="None")],
        [NODES, web(), api()],
    ],
)
def test_what_cannot_gain_is_left_out(objects):
    plan = planned(objects, flows=FLOWS)
    assert plan.routing == plan.advice == []


def test_rows_come_by_saving_and_crumbs_are_left_out():
    rates = {"small": 3 * MB, "large": 30 * MB, "crumb": 1000}
    servers = [[web("ABC", name), service(name)] for name in rates]
    plan = planned(NODES, web(), servers, flows=[("web", *each) for each in rates.items()])
    assert [row.service for row in plan.routing] == ["default/large", "default/small"]


def test_withheld_hints_are_patched_by_taking_topology_mode_away():
    objects = NODES, web(), api(), annotated(AUTO), endpoint_slice("---")
    [row] = planned(objects, flows=FLOWS).routing
    assert row.patch["metadata"]["annotations"].items() >= dict.fromkeys(AUTO).items()


def test_the_command_patches_every_service_of_the_pods_and_keeps_names_as_text():
    name = "x'; rm $(y) -f"
    [row] = planned(cluster(), service(name, selector={"app": "api"}), flows=FLOWS).routing
    assert row.other_services == [f"default/{name}"]
    assert shlex.split(row.command)[3:5] == ["service/api", f"service/{name}"]


def test_a_row_has_the_moves_that_make_it_safe_and_the_patch_brings_them_about():
    plan = planned(cluster(*UNEVEN, free=True), flows=FLOWS, config=TIGHT)
    [row] = plan.routing
    assert (plan.moves, row.safe, len(row.moves)) == ([], True, 1)
    assert (row.load_before, row.load_without_moves, row.load_after) == (1, 2, 1.333)
    patched = cluster(*UNEVEN, free=True, **row.patch["spec"])
    after = planned(patched, flows=FLOWS, config=TIGHT)
    assert [move.target in "aA" for move in (*after.moves, *row.moves)] == [True, True]
    assert after.after.cross_zone_bytes == row.cross_zone_bytes_after
    assert planned(c.applied(patched, after.moves), flows=FLOWS, config=TIGHT).moves == []


def test_a_row_that_no_move_makes_safe_has_no_patch():
    plan = planned(cluster(*UNEVEN), flows=FLOWS, config=TIGHT)
    [row] = plan.routing
    assert (row.safe, row.patch, row.command, plan.advice) == (False, None, "", [])
    assert "2.0 times an even share" in row.blocker


@pytest.mark.parametrize(("limit", "moves"), [(0, 0), (2, 0), (1.5, 1), (1.1, 2)])
def test_endpoints_follow_their_clients_as_far_as_the_limit_asks(limit, moves):
    config = {"traffic": {"maxServerLoad": limit}}
    plan = planned(cluster(*UNEVEN, free=True, **ZONE), flows=FLOWS, config=config)
    assert [target in "aA" for *_, target in routes(plan)] == [True] * moves
    [row] = planned(cluster(*UNEVEN, free=True), flows=FLOWS, config=config).routing
    assert (row.safe, len(row.moves)) == (True, moves)


def test_clients_that_balance_each_other_move_no_endpoint():
    clients = [web(zone, f"web-{zone}") for zone in "abc"]
    objects = NODES, clients, api("aAbBcC", free=True), service("api", **ZONE)
    for heaviest, moves in ((25 * MB, 0), (80 * MB, 1)):
        flows = [("web-a", "api", heaviest), ("web-b", "api", 20 * MB), ("web-c", "api", 20 * MB)]
        assert len(planned(objects, flows=flows, config=TIGHT).moves) == moves


@pytest.mark.parametrize(
    ("version", "clients", "advised"),
    [((1, 34), "aA", True), ((1, 33), "aA", False), ((1, 34), "aaaaA", False)],
)
def test_same_node_is_advised_where_it_exists_and_overloads_nothing(version, clients, advised):
    plan = planned(cluster(clients, "aA"), flows=FLOWS, config=TIGHT, version=version)
    assert ["PreferSameNode" in each for each in plan.advice] == [True] * advised
