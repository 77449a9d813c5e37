"""Where the pods of rollouts and scale-outs go, and which pods a scale-in removes."""

from collections import Counter

import pytest

from rescheduler.cluster import well_known
from rescheduler.cluster.vacancies import Vacancies
from rescheduler.moves.deletion_costs import LAST_OUT, costs_for
from rescheduler.planner import removal_orders
from rescheduler.sandbox.objects import deployment, namespace, node, rollout, service
from rescheduler.webhook.hints import Hints
from rescheduler.webhook.placement_cache import PlacementCache
from tests.kit import cases as c
from tests.kit.phrases import terminating
from tests.kit.planning import MB, NOW, policy, snapshot
from tests.kit.rollouts import chains
from tests.kit.successions import Changing

WEB = "default/Deployment/web"
NODES = [namespace("default"), *(node(f"{zone}{n}", zone=zone) for zone in "abc" for n in (1, 2))]
ON = ["a1", "b1", "c1"]
SOFT_TAINT = {"key": "old", "effect": "PreferNoSchedule"}


def web(on=ON, cpu="50m", **more):
    return deployment("web", on, cpu=cpu, **more)


def server(on):
    local = service("db", trafficDistribution="PreferSameNode")
    return deployment("db", on, cpu="50m", annotations=c.PIN), local


def sent(guidance):
    return sorted(guidance.nodes.values())


def vacancies(changing):
    succession = changing.successions.of(WEB)
    return Vacancies(succession, succession.newest, changing.store.view().nodes)


@pytest.mark.parametrize("build", [deployment, rollout])
def test_a_rollout_inherits(build):
    changing = Changing(NODES, build("web", ON, cpu="50m")).roll("web", surge=3)
    guidance = changing.guided()
    assert (sent(guidance), guidance.redirects) == (ON, [])


@pytest.mark.parametrize(("mode", "layout"), [("auto", ["a2", "b1", "c1"]), ("approve", ON)])
def test_a_rollout_takes_a_gain_too_small_for_a_move_unless_that_needs_approval(mode, layout):
    changing = Changing(NODES, web(), server(["a2", "b1", "c1"])).roll("web")
    guidance = changing.guided([("web", "db", 3 * MB)], mode=mode)
    assert changing.layout("web") == layout
    assert all(0 < each.gain < 1 for each in guidance.redirects)


@pytest.mark.parametrize("mode", ["auto", "approve"])
def test_a_pod_that_fits_nowhere_is_left_to_the_scheduler(mode):
    changing = Changing(namespace("default"), node("a"), web(["a"], cpu=3)).roll("web")
    assert sent(changing.guided(mode=mode)) == [""]


@pytest.mark.parametrize("seed", range(6))
def test_no_rollout_in_a_full_cluster_sends_more_to_a_node_than_it_holds(seed):
    made, flows = chains(seed, spread=seed % 2, full=0.7)
    changing = Changing(namespace("default"), made)
    for app in sorted({each[0] for each in flows}):
        changing.roll(app)
    nodes, pods = changing.guided(flows).nodes, changing.store.view().pods
    taken = Counter()
    for key, pod in pods.items():
        taken[nodes.get(key, pod.node)] += dict(pod.allocated.requests())["cpu"]
    assert len(nodes) == 18
    assert max(cpu for name, cpu in taken.items() if name) <= 4000


def test_two_rollouts_meet_and_do_not_pass_each_other():
    api = deployment("api", ["a2"], cpu="50m")
    changing = Changing(NODES, web(["a1"]), api).roll("web").roll("api")
    changing.guided([("web", "api", 3 * MB)])
    assert changing.layout("web") == changing.layout("api")


def test_a_successor_that_does_not_fit_beside_the_old_pod_goes_elsewhere_and_that_pod_goes_next():
    changing = Changing(NODES, web(cpu=3, spec=c.spreading("web"))).roll("web")
    [target] = sent(changing.guided())
    assert target in ("a2", "b2", "c2")
    assert vacancies(changing).fill(target).node == f"{target[0]}1"


def test_a_template_that_selects_other_nodes_inherits_none():
    pool = [node(name, zone=name[0], labels={"pool": "new"}) for name in ("a3", "b3", "c3")]
    changing = Changing(NODES, pool, web()).roll("web", 3, nodeSelector={"pool": "new"})
    assert sent(changing.guided()) == ["a3", "b3", "c3"]


def test_a_new_preference_is_met_and_with_no_model_is_left_to_the_scheduler():
    wanted = {
        "matchExpressions": [{"key": well_known.HOSTNAME, "operator": "In", "values": ["a2"]}]
    }
    terms = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "preference": wanted}]
    }
    changing = Changing(NODES, web(["a1"])).roll("web", affinity={"nodeAffinity": terms})
    assert vacancies(changing).next_node() == ""
    assert sent(changing.guided()) == ["a2"]


@pytest.mark.parametrize(("taints", "inherits"), [([], True), ([SOFT_TAINT], False)])
def test_a_node_that_the_scheduler_would_avoid_is_not_inherited(taints, inherits):
    changing = Changing(NODES, node("a3", zone="a", taints=taints), web(["a3"])).roll("web")
    assert (vacancies(changing).next_node() == "a3") == inherits
    assert (sent(changing.guided()) == ["a3"]) == inherits


def test_a_workload_that_we_would_never_move_is_left_alone():
    volume = {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
    guidance = Changing(NODES, web(spec=volume)).roll("web").guided()
    assert (sent(guidance), guidance.left_alone) == ([""], [WEB])


def test_the_nodes_of_pods_that_are_gone_are_remembered():
    changing = Changing(NODES, old := web()).roll("web", surge=3)
    changing.put(*map(terminating, c.pods_of(old)))
    assert sent(changing.guided()) == ON


def test_a_hard_spread_is_filled_from_its_emptiest_zone():
    places = vacancies(Changing(NODES, web([*ON, "a2"], spec=c.spreading("web"))).roll("web"))
    for zone in "bca":
        target = places.next_node()
        assert target[0] == zone
        places.fill(target)


def test_a_scale_out_joins_its_peers():
    changing = Changing(NODES, web(), server([*ON, "a2", "c2"])).scale("web", 5)
    assert sent(changing.guided([("web", "db", 50 * MB)])) == ["a2", "c2"]
    assert sent(Changing(NODES, web()).scale("web", 5).guided(mode="approve")) == ["", ""]


def test_a_billion_replicas_are_not_all_foreseen():
    guidance = Changing(NODES, web()).scale("web", 10**9).guided()
    assert len(guidance.nodes) == 10 < len(guidance.redirects) < 100


def is_gated(changing, later=0.0, pod=None, **config):
    hints = Hints(
        changing.store,
        PlacementCache(changing.store),
        changing.successions,
        lambda: policy(**config),
        has_leader=lambda: True,
    )
    hints.active, new = True, changing.copy_of("Pod", "web")
    changing.now += later
    new["spec"] |= {"nodeName": ""} | (pod or {})
    return bool(hints.for_pod("default", new, dry_run=True))


@pytest.mark.parametrize(
    "how",
    [
        {"keepPlacement": False},
        {"mode": "observe"},
        {"scope": {"excludeNamespaces": ["default"]}},
        {"scope": {"podSelector": {"matchLabels": {"app": "other"}}}},
        {"pod": {"preemptionPolicy": "Never"}},
        {"pod": {"schedulingGates": [{"name": "example.com/queue"}]}},
        {"later": 61},
    ],
)
def test_only_a_successor_that_is_ours_to_steer_is_gated(how):
    assert is_gated(Changing(NODES, web()).roll("web"))
    assert not is_gated(Changing(NODES, web()).roll("web"), **how)


def test_no_pod_waits_if_it_is_pinned_or_replaces_a_lost_one_or_its_workload_is_in_trouble():
    assert not is_gated(Changing(NODES, web(annotations=c.PIN)).roll("web"))
    assert not is_gated(Changing(NODES, web()))
    assert not is_gated(Changing(NODES, c.unready(web(), only=0)).roll("web"))


@pytest.mark.parametrize(("seconds", "gated"), [([0] * 51, False), ([0, 1] * 50, True)])
def test_a_replica_set_that_is_too_quick_gets_no_more_gates_whichever_replica_admitted_its_pods(
    seconds, gated
):
    changing = Changing(NODES, web()).roll("web")
    store, new = changing.store, changing.copy_of("Pod", "web")
    hints = Hints(store, PlacementCache(store), changing.successions, policy, lambda: True)
    hints.active, new["spec"]["nodeName"] = True, ""
    for n, second in enumerate(seconds):
        own = {"name": f"p{n}", "uid": f"p{n}", "creationTimestamp": f"2026-01-01T00:00:0{second}Z"}
        changing.put(new | {"metadata": new["metadata"] | own})
    assert bool(hints.for_pod("default", new, dry_run=True)) == gated


def test_trouble_that_follows_a_rollout_ends_the_steering_of_the_next():
    changing = Changing(NODES, made := web()).roll("web")
    changing.put(*c.pods_of(c.unready(made)))
    assert is_gated(changing)
    head = changing.copy_of("Deployment", "web")
    head["metadata"]["generation"] = 3
    changing.put(head)
    assert not is_gated(changing)


def removed(*objects, flows=(), least=None, **config):
    orders = removal_orders(
        snapshot(*objects, flows=flows), policy(**config), NOW, least or {WEB: 1}
    )
    return [[pod.node for pod in order] for order in orders.values()]


@pytest.mark.parametrize("stray", ["a2", "b2", "c2"])
def test_a_scale_in_removes_the_pod_that_is_far_from_its_peers(stray):
    [order] = removed(NODES, web([*ON, stray]), server(ON), flows=[("web", "db", 50 * MB)])
    assert (order[0], len(order)) == (stray, 3)


def test_a_scale_in_keeps_a_spread_whatever_the_traffic():
    on, flows = [*ON, "a2"], [("web", "db", 500 * MB)]
    made = NODES, server(["a1", "a2", "b1"])
    assert removed(made, web(on), flows=flows)[0][0] == "c1"
    assert removed(made, web(on, spec=c.spreading("web")), flows=flows)[0][0] in ("a1", "a2")


def test_under_pack_all_workloads_empty_the_same_nodes():
    names = list("abcd")
    apps = [deployment(app, names * 2, cpu=1) for app in ("web", "api")]
    least = {WEB: 4, "default/Deployment/api": 4}
    one, other = removed(list(map(node, names)), apps, least=least, objective="pack")
    assert len({*one, *other}) == 2


def test_a_workload_that_we_would_never_move_gets_no_order():
    assert removed(NODES, web(), minReplicas=4) == [[]]


def ranked(*ranks):
    made = web(["a1"] * len(ranks))
    for pod, rank in zip(c.pods_of(made), ranks, strict=True):
        marks = (well_known.DELETION_COST, well_known.RANK)
        pod["metadata"]["annotations"] = dict.fromkeys(marks, str(rank)) if rank else {}
    return list(snapshot(made).pods.values())


@pytest.mark.parametrize(
    ("ranks", "written"),
    [
        ((0, 0, 0), [LAST_OUT, LAST_OUT - 1, LAST_OUT - 2]),
        ((7, 20, LAST_OUT), []),
        ((0, 20, LAST_OUT), [19]),
        ((30, 20, LAST_OUT), [19]),
        ((0, 1, LAST_OUT), [LAST_OUT - 1, LAST_OUT - 2]),
    ],
)
def test_costs_change_only_where_the_order_needs_it(ranks, written):
    pods = ranked(*ranks)
    assert [cost for _, cost in costs_for(pods, pods[:2])] == written


def test_our_cost_is_not_the_owners_and_one_that_was_overwritten_is():
    [ours] = ranked(900)
    assert (ours.rank, ours.deletion_cost, ours.costed) == (900, 0, False)
    made = web(["a1"], annotations={well_known.DELETION_COST: "5", well_known.RANK: "900"})
    [theirs] = snapshot(made).pods.values()
    assert (theirs.rank, theirs.deletion_cost, theirs.costed) == (0, 5, True)
