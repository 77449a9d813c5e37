import pytest

from rescheduler.cluster.records.telemetry import End, Flow, Traffic
from rescheduler.sandbox.objects import deployment, node, service, stateful_set
from tests.kit import cases as c
from tests.kit.planning import MB, planned, refusal, routes, traffic

ONE_ZONE = [node(name) for name in "abcd"]
TWO_ZONES = [node(name, zone="x" if name in "ab" else "y") for name in "abcd"]
JOINS = [("client", "a", "b")]
HEAVY = [("client", "server", 100 * MB)]


def client(on="a", **more):
    return c.web(on, "client", "10m", **more)


def server(on="b", name="server", routing=None, pinned=True, **spec):
    pods = c.web(on, name, "10m", annotations=c.PIN if pinned else None)
    return [pods, service(name, trafficDistribution=routing or "", **spec)]


def talking(rate, **how):
    return planned(ONE_ZONE, client(), server(), flows=[("client", "server", rate)], **how)


def one_of_two(rate, **how):
    """The moves when each of two clients sends so much, and one is not yet beside the server."""
    objects = ONE_ZONE, client("ac"), server("bc", routing="PreferSameNode")
    return routes(planned(objects, flows=[("client", "server", 2 * rate)], **how))


@pytest.mark.parametrize(("rate", "expected"), [(1e3, []), (4 * MB, []), (5 * MB, JOINS)])
def test_traffic_has_an_absolute_scale(rate, expected):
    assert one_of_two(rate) == expected


def test_the_scale_and_the_weight_can_be_set():
    assert one_of_two(1e3, config={"traffic": {"worthAMove": "1kB/s"}}) == JOINS
    assert talking(1e9, config={"traffic": {"weight": 0}}).moves == []


def test_no_move_evens_out_clients_that_are_all_served_within_their_zones():
    objects = TWO_ZONES, client("aaac"), server("bd", routing="PreferSameZone")
    config = {"allow": {"gathering": True}, "traffic": {"costs": {"node": 0}}}
    assert planned(objects, flows=HEAVY, config=config).moves == []
    assert planned(
        objects[:2], server("b", routing="PreferSameZone"), flows=HEAVY, config=config
    ).moves


def test_a_move_tells_what_it_saves_and_scores_nodes_by_their_peers():
    flows = [*HEAVY, ("client", "lesser", 25 * MB)]
    [move] = planned(ONE_ZONE, client(), server(), server("c", "lesser"), flows=flows).moves
    assert (move.cross_node_bytes, move.cross_node_bytes_saved) == (125 * MB, 100 * MB)
    scores = {row.node: row.traffic_score for row in move.alternatives}
    assert scores == {"a": 0, "b": 100, "c": 25, "d": 0}


def test_another_zone_and_another_region_cost_more():
    def gain(zone, region, /, **costs):
        nodes = [node("a", zone="x", region="r"), node("b", zone=zone, region=region)]
        plan = planned(nodes, client(), server(), flows=HEAVY, config={"traffic": {"costs": costs}})
        return plan.moves[0].gains["traffic"]

    near = gain("x", "r")
    assert [gain("y", "r"), gain("x", "s"), gain("y", "r", zone=2)] == pytest.approx(
        [4 * near, 8 * near, 2 * near]
    )


@pytest.mark.parametrize("nodes", [ONE_ZONE, TWO_ZONES])
@pytest.mark.parametrize("clients", ["a", "ac", "abcd"])
def test_a_server_on_every_node_behind_a_plain_service_causes_no_move(nodes, clients):
    flows = [("client", "server", 1000 * MB)]
    plan = planned(nodes, client(clients), server("abcd", pinned=False), flows=flows)
    assert plan.moves == []
    assert plan.before.cross_node_bytes == 750 * MB


@pytest.mark.parametrize(
    ("routing", "spec", "cross_node", "cross_zone"),
    [
        (None, {}, 75, 50),
        ("PreferSameZone", {}, 50, 0),
        ("PreferClose", {}, 50, 0),
        ("PreferSameNode", {}, 0, 0),
        ("PreferSameNode", {"clusterIP": "None"}, 75, 50),
        (None, {"internalTrafficPolicy": "Local"}, 0, 0),
    ],
)
def test_routing_decides_what_stays_local(routing, spec, cross_node, cross_zone):
    totals = planned(
        TWO_ZONES, client(), server("abcd", routing=routing, **spec), flows=HEAVY
    ).before
    assert (totals.cross_node_bytes, totals.cross_zone_bytes) == (cross_node * MB, cross_zone * MB)


def test_a_move_is_credited_only_with_what_stays_local_under_even_load():
    plan = planned(ONE_ZONE, client(), server("bc", routing="PreferSameNode"), flows=HEAVY)
    [move] = plan.moves
    assert move.cross_node_bytes_saved == 100 * MB
    assert move.gains["traffic"] == talking(50 * MB).moves[0].gains["traffic"]
    assert plan.after.local_share == 0.5


def test_a_move_that_would_overload_a_server_is_refused():
    objects = [ONE_ZONE, client(), server("bcd", routing="PreferSameNode")]
    plan = planned(objects, flows=HEAVY)
    assert (plan.moves, refusal(plan, "client").code) == ([], "server-load")
    for limit in (0, 3):
        assert planned(objects, flows=HEAVY, config={"traffic": {"maxServerLoad": limit}}).moves


def test_replies_do_not_make_the_client_a_server():
    replies = Traffic("fresh", traffic(("server", "client", 100 * MB)).flows, client_first=False)
    plan = planned(ONE_ZONE, client(), server("ab", routing="PreferSameNode"), traffic=replies)
    assert plan.before.cross_node_bytes == 0


@pytest.mark.parametrize(
    "name",
    [
        "client",
        client()[2]["metadata"]["name"],
        "client-7d9f8b6c5-x2k4p",
        "client-5d4f8c7b9f-abcde",
    ],
)
def test_history_follows_the_workload_across_replacements_and_rollouts(name):
    flows = [(name, "server-6b7c8d9f5-zzzzz", 100 * MB)]
    assert routes(planned(ONE_ZONE, client(), server(), flows=flows)) == JOINS


@pytest.mark.parametrize(
    "name", ["client-proxy-cache", "client-proxy-x2k4p", "client-0", "clients", "other/client"]
)
def test_a_row_for_a_stranger_is_counted_and_left_out(name):
    plan = planned(ONE_ZONE, client(), server(), flows=[(name, "server", 100 * MB)])
    assert (plan.moves, plan.unknown_flows) == ([], 1)
    assert name in plan.warnings[0]


@pytest.mark.parametrize("length", [45, 47, 50, 56, 57, 58, 60])
def test_history_survives_a_name_that_was_cut_short(length):
    name = "n" * length
    former = f"{name}-7d9f8b6c5f-"[:58] + "x2k4p"
    plan = planned(ONE_ZONE, deployment(name, ["a"]), server(), flows=[(former, "server", 1e8)])
    assert routes(plan) == [(name, "a", "b")]


def test_a_moved_pod_is_not_moved_again_for_lack_of_history():
    busy = [node("a"), node("b"), c.ballast("b", 1), server(), c.web("b", "client", "200m")]
    assert routes(planned(busy)) == [("client", "b", "a")]
    assert planned(busy, flows=[("client-7d9f8b6c5-x2k4p", "server", 100 * MB)]).moves == []


def test_a_service_may_name_the_server():
    flow = Flow(End("default", "client", "workload"), End("default", "front", "service"), 1e8)
    front = service("front", selector={"app": "server"})
    plan = planned(ONE_ZONE, client(), server(), front, traffic=Traffic("fresh", (flow,)))
    assert routes(plan) == JOINS


def test_the_pods_of_a_stateful_set_keep_their_own_history():
    shards = stateful_set("db", ["b", "c", "d"])
    flows = [("client", "db-1", 100 * MB), ("client", "db-0", 10 * MB)]
    assert routes(planned(ONE_ZONE, client(), shards, flows=flows)) == [("client", "a", "c")]
    allow = {"allow": {"statefulSets": True}}
    [move] = planned(
        ONE_ZONE, client(annotations=c.PIN), shards, flows=flows[:1], config=allow
    ).moves
    assert (move.pod, move.target) == ("default/db-1", "a")


def test_stale_data_holds_the_pods_that_talk_and_no_others():
    objects = [c.lopsided(), client(), server("a", pinned=False), c.web()]
    plan = planned(objects, traffic=traffic(("client", "server", 1), state="stale"))
    assert routes(plan) == [("web", "a", "b")]
    assert {refusal(plan, name).code for name in ("client", "server")} == {"stale-traffic"}


def test_with_a_price_the_plan_shows_money():
    objects, priced = [TWO_ZONES, client(), server("c")], {"traffic": {"pricePerGB": 0.02}}
    plan = planned(objects, flows=HEAVY, config=priced)
    assert plan.before.monthly_cost == pytest.approx(0.1 * 3600 * 730 * 0.02)
    assert plan.after.monthly_cost == 0
    assert planned(objects, flows=HEAVY).before.monthly_cost is None
