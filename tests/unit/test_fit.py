"""Each constraint keeps `web` from its peer on node b. In its twin, `web` makes that move."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.cluster import well_known as marks
from rescheduler.cluster.records.selectors import PREFERRED, name_is
from rescheduler.cluster.well_known import HOSTNAME, ZONE
from rescheduler.sandbox.objects import deployment, namespace, node, pod
from tests.kit import storage
from tests.kit.groups import pair
from tests.kit.phrases import (
    apart_from,
    asks,
    manifest,
    near,
    nominated,
    on_nodes,
    spread,
    term,
    terminating,
    where,
)
from tests.kit.planning import MB, planned, refusal, routes

MOVES = "moves"
# It outweighs every cost, so that only a veto can keep `web` away.
FLOOD = 100_000 * MB
LEGACY_ZONE = marks.LEGACY_TOPOLOGY[ZONE]
TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def web(on=("a",), **spec):
    return deployment("web", on, spec=spec)


def outcome(*objects, a=None, b=None, config=None, client="web"):
    """MOVES, or the code of the refusal. Node b has 1000m free."""
    nodes = node("a", **a or {}), node("b", **{"cpu": 1} | (b or {}))
    peer = pod("peer", "b", cpu=None, labels={"app": "peer"})
    result = planned(nodes, peer, objects, flows=[(client, "peer", FLOOD)], config=config)
    return MOVES if ("web", "a", "b") in routes(result) else refusal(result, client).code


def twins(code, blocked, free):
    return pytest.mark.parametrize(("case", "expected"), [(blocked, code), (free, MOVES)])


SIDECAR = asks("500m", "proxy") | {"restartPolicy": "Always"}
REQUESTS = {
    "container": lambda m: {"containers": [asks(f"{m}m")]},
    "limit alone": lambda m: {
        "containers": [{"name": "main", "resources": {"limits": {"cpu": f"{m}m"}}}]
    },
    "init container": lambda m: {"initContainers": [asks(f"{m}m", "init")]},
    "sidecar": lambda m: {"initContainers": [SIDECAR], "containers": [asks(f"{m - 500}m")]},
    "init after sidecar": lambda m: {"initContainers": [SIDECAR, asks(f"{m - 500}m", "init")]},
    "init before sidecar": lambda m: {"initContainers": [asks(f"{m}m", "init"), SIDECAR]},
    "pod level": lambda m: {"resources": {"requests": {"cpu": f"{m}m"}}},
    "overhead": lambda m: {"overhead": {"cpu": f"{m - 100}m"}},
}


@pytest.mark.parametrize("form", REQUESTS)
@twins("no-room", 1001, 1000)
def test_effective_requests(form, case, expected):
    assert outcome(web(**REQUESTS[form](case))) == expected


@pytest.mark.parametrize("name", ["example.com/gpu", "hugepages-2Mi", "ephemeral-storage"])
@twins("no-room", 1, 2)
def test_other_resources(name, case, expected):
    wanting = web(containers=[{"name": "main", "resources": {"limits": {name: 2}}}])
    assert (
        outcome(wanting, a={"allocatable": {name: 2}}, b={"allocatable": {name: case}}) == expected
    )


@twins("no-room", 1, 2)
def test_pod_slots(case, expected):
    assert outcome(web(), b={"pods": case}) == expected


@twins("no-room", "1100m", "900m")
def test_the_template_asks_for_more_than_the_running_pod(case, expected):
    owner, replica_set, running = web()
    replica_set["spec"]["template"]["spec"]["containers"] = [asks(case)]
    assert outcome(owner, replica_set, running) == expected


@twins("node-affinity", "hdd", "ssd")
def test_the_template_selects_other_nodes_than_the_running_pod(case, expected):
    owner, replica_set, running = web()
    replica_set["spec"]["template"]["spec"]["nodeSelector"] = {"disk": "ssd"}
    ends = {"a": {"labels": {"disk": "ssd"}}, "b": {"labels": {"disk": case}}}
    assert outcome(owner, replica_set, running, **ends) == expected


@twins("no-room", "default", "elsewhere")
def test_a_limit_range_fills_in_the_replacement(case, expected):
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}
    defaults = manifest(kinds.LIMIT_RANGE, "defaults", case, spec=limits)
    assert outcome(deployment("web", ["a"], cpu=None), defaults) == expected


@twins("no-room", "Running", "Succeeded")
def test_a_terminating_pod_holds_room_and_a_finished_one_does_not(case, expected):
    leaving = terminating(pod("leaving", "b", cpu=1))
    leaving["status"]["phase"] = case
    assert outcome(web(), leaving) == expected


@twins("no-room", "b", "a")
def test_a_nominated_pod_holds_room(case, expected):
    assert outcome(web(), nominated(pod("nominee", cpu=1), case)) == expected


@twins("no-room", "Deferred", "Infeasible")
def test_a_pending_resize_holds_room_unless_it_is_infeasible(case, expected):
    growing = pod("growing", "b", cpu=1)
    growing["status"]["containerStatuses"][0]["resources"] = {"requests": {"cpu": "100m"}}
    growing["status"]["conditions"] += [{"type": "PodResizePending", "reason": case}]
    assert outcome(web(), growing) == expected


@twins("no-room", "Pending", "Failed")
def test_an_open_move_holds_room_on_its_target(case, expected):
    *_, moving = other = deployment("other", ["a"], cpu=1)
    metadata = moving["metadata"]
    spec = {"pod": metadata["name"], "podUID": metadata["uid"], "from": "a", "to": "b"}
    spec |= {"owner": metadata["ownerReferences"][0], "workload": "Deployment/other"}
    move = manifest(kinds.MOVE, "move", "default", spec=spec, status={"phase": case})
    assert outcome(web(), other, move) == expected


@twins("host-port", {}, {"protocol": "UDP"})
def test_host_ports(case, expected):
    port = {"containerPort": 80, "hostPort": 80}
    rival = pod("rival", "b", spec={"containers": [{"name": "main", "ports": [port | case]}]})
    spec = {"containers": [{"name": "main", "ports": [port | {"hostIP": "10.0.0.1"}]}]}
    subject = deployment("web", "a", spec=spec, annotations={marks.EVICT: "true"})
    assert outcome(subject, rival) == expected


@twins("taint", "web", "db")
def test_taints(case, expected):
    tolerant = web(tolerations=[{"key": "dedicated", "value": case}])
    assert outcome(tolerant, b={"taints": [TAINT]}) == expected


@twins("taint", 300, None)
def test_a_toleration_that_runs_out_opens_no_node(case, expected):
    tolerant = web(tolerations=[{"operator": "Exists", "tolerationSeconds": case}])
    assert outcome(tolerant, b={"taints": [TAINT | {"effect": "NoExecute"}]}) == expected


@pytest.mark.parametrize(("cordoned", "moves"), [(True, []), (False, [("web", "a", "b")])])
def test_a_cordoned_node_is_no_target_whatever_the_pod_tolerates(cordoned, moves):
    b = node("b") | {"spec": {"unschedulable": cordoned}}
    objects = node("a"), b, pod("peer", "b"), web(tolerations=[{"operator": "Exists"}])
    assert routes(planned(objects, flows=[("web", "peer", FLOOD)])) == moves


@pytest.mark.parametrize(
    ("test", "matching", "other"),
    [
        (where("size", "In", "1", "2"), "2", "3"),
        (where("size", "NotIn", "1"), None, "1"),
        (where("size", "Exists"), "1", None),
        (where("size", "DoesNotExist"), None, "1"),
        (where("size", "Gt", "2"), "10", "2"),
        (where("size", "Lt", "2"), "1", "small"),
    ],
)
def test_node_affinity(test, matching, other):
    def on(size):
        return {"labels": {"size": size} if size else {}}

    choosy = web(affinity=on_nodes({"matchExpressions": [test]}))
    assert outcome(choosy, a=on(matching), b=on(other)) == "node-affinity"
    assert outcome(choosy, a=on(matching), b=on(matching)) == MOVES


@twins("node-affinity", {}, {marks.REQUIRED: "a,c"})
def test_the_nodes_that_we_required_are_ignored(case, expected):
    linux = {"matchExpressions": [where("kubernetes.io/os", "In", "linux")]}
    *_, steered = built = web(affinity=on_nodes(linux))
    steered["spec"]["affinity"] = on_nodes(*(linux | {"matchFields": [name_is(n)]} for n in "ac"))
    steered["metadata"]["annotations"] = case
    assert outcome(built) == expected


@twins("soft-constraint", {}, {marks.PREFERRED: "a"})
def test_the_node_that_we_preferred_is_ignored(case, expected):
    *_, steered = built = web()
    wish = {"weight": 100, "preference": {"matchFields": [name_is("a")]}}
    preferred = {PREFERRED: [wish]}
    steered["spec"]["affinity"] = {"nodeAffinity": preferred}
    steered["metadata"]["annotations"] = case
    assert outcome(built) == expected


@twins("pod-affinity", "z2", "z1")
def test_required_affinity(case, expected):
    objects = web(affinity=near(term("db", ZONE))), pod("db", "a", labels={"app": "db"})
    assert outcome(objects, a={"zone": "z1"}, b={"zone": case}) == expected


@twins("pod-affinity", "z2", "z1")
def test_a_pod_that_another_requires_stays_in_its_domain(case, expected):
    dependent = pod("dependent", "a", spec={"affinity": near(term("web", ZONE))})
    assert outcome(web(), dependent, a={"zone": "z1"}, b={"zone": case}) == expected


@twins("pod-affinity", "web", "other")
def test_a_peer_under_one_of_two_keys_makes_it_not_the_first_pod(case, expected):
    both = near(term("web", ZONE), term("web", "rack"))
    *_, second, _ = first = pair("web", "ad", spec={"affinity": both})
    second["metadata"]["annotations"] = {"rescheduler.io/evict": "false"}
    others = node("c", zone="z1"), node("d"), pod("rackless", "c", labels={"app": case})
    ends = {end: {"zone": "z1", "labels": {"rack": end}} for end in "ab"}
    allowed = {"allow": {"statefulSets": True}}
    assert outcome(first, others, **ends, config=allowed, client="web-0") == expected


@twins("anti-affinity", ZONE, HOSTNAME)
def test_its_own_anti_affinity(case, expected):
    rival = node("c", zone="z2"), pod("rival", "c", labels={"app": "rival"})
    shy = web(affinity=apart_from(term("rival", case)))
    assert outcome(shy, rival, a={"zone": "z1"}, b={"zone": "z2"}) == expected


@twins("anti-affinity", "prod", "dev")
def test_the_anti_affinity_of_a_pod_in_another_namespace(case, expected):
    in_prod = term("web", namespaceSelector={"matchLabels": {"env": "prod"}})
    rival = pod("rival", "b", "other", spec={"affinity": apart_from(in_prod)})
    assert outcome(web(), rival, namespace("default", {"env": case})) == expected


@twins("anti-affinity", "web", "other")
def test_a_relabelled_pod_keeps_the_selector_that_it_was_created_with(case, expected):
    merged = apart_from(term(case, matchLabelKeys=["app"]))
    rival = pod("rival", "b", labels={"app": "renamed"}, spec={"affinity": merged})
    assert outcome(web(), rival) == expected


@twins("anti-affinity", "matchLabelKeys", "mismatchLabelKeys")
def test_label_keys_in_a_template(case, expected):
    owner, replica_set, running = deployment("web", ["a"], labels={"team": "x"})
    shy = apart_from(term("rival", **{case: ["team"]}))
    replica_set["spec"]["template"]["spec"]["affinity"] = shy
    rival = pod("rival", "b", labels={"app": "rival", "team": "x"})
    assert outcome(owner, replica_set, running, rival) == expected


@twins("soft-constraint", "peer", "other")
def test_soft_anti_affinity_is_kept(case, expected):
    assert outcome(web(affinity=apart_from(term(case), weight=1))) == expected


@pytest.mark.parametrize(
    ("when", "code"), [("DoNotSchedule", "topology-spread"), ("ScheduleAnyway", "soft-constraint")]
)
def test_spread_is_kept(when, code):
    others = node("c"), pod("twin", "b", labels={"app": "web"})
    assert outcome(web(**spread(maxSkew=1, whenUnsatisfiable=when)), others) == code
    assert outcome(web(**spread(maxSkew=2, whenUnsatisfiable=when)), others) == MOVES


@pytest.mark.parametrize(
    "strict", [{"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Ignore"}, {"minDomains": 3}]
)
def test_spread_options_count_the_nodes_that_it_cannot_use(strict):
    usable = {"labels": {"disk": "ssd"}}
    others = [
        node("unselected"),
        node("tainted", taints=[TAINT], **usable),
        [pod(f"twin-{end}", end, labels={"app": "web"}) for end in "ab"],
    ]
    # Where the tainted node counts, the spread is broken, and the taint is what keeps it so.
    for options, expected in ({}, MOVES), (strict, "taint"):
        spec = spread(**{"nodeTaintsPolicy": "Honor"} | options)
        spreading = web(nodeSelector={"disk": "ssd"}, **spec)
        assert outcome(spreading, others, a=usable, b=usable) == expected


@twins("topology-spread", "b", "a")
def test_an_empty_spread_selector_counts_nominated_pods_alone(case, expected):
    assert outcome(web(**spread(labelSelector={})), nominated(pod("nominee"), case)) == expected


def mounting(mode="ReadWriteMany", on=("a",), **volume):
    claim = storage.claim("data", mode=mode)
    return web(on, volumes=[storage.mount("data")]), claim, storage.volume("data", mode, **volume)


@twins("volume", "z2", "z1")
def test_volume_node_affinity(case, expected):
    stored = mounting(nodeAffinity=storage.reachable_from(ZONE, ["z1"]))
    assert outcome(stored, a={"zone": "z1"}, b={"zone": case}) == expected


@pytest.mark.parametrize(
    ("on_volume", "on_node", "expected"),
    [
        (ZONE, {ZONE: "z3"}, "volume"),
        (ZONE, {ZONE: "z2"}, MOVES),
        (ZONE, {LEGACY_ZONE: "z2"}, "volume"),
        (LEGACY_ZONE, {ZONE: "z2"}, MOVES),
        (LEGACY_ZONE, {ZONE: "z2", LEGACY_ZONE: "z3"}, "volume"),
        (ZONE, {}, "volume"),
    ],
)
def test_volume_zone_labels(on_volume, on_node, expected):
    stored = mounting(labels={on_volume: "z1__z2"})
    assert outcome(stored, a={"zone": "z1"}, b={"labels": on_node}) == expected


def test_volume_zone_labels_mean_nothing_in_a_cluster_without_zones():
    assert outcome(mounting(labels={ZONE: "z1"})) == MOVES


@twins("volume", {}, {storage.BLOCK: None})
def test_the_target_needs_the_csi_driver(case, expected):
    assert outcome(mounting(), storage.csi_node("b", case)) == expected


@twins("no-room", 3, 4)
def test_attach_limits_count_deleted_claims_and_volumes_left_attached(case, expected):
    names = "used", "deleted"
    users = [pod(name, "b", spec={"volumes": [storage.mount(name)]}) for name in names]
    claims = storage.claim("used"), terminating(storage.claim("deleted"))
    attached = storage.attachment("used", "b"), storage.attachment("left", "b")
    limit = storage.csi_node("b", {storage.BLOCK: case})
    assert (
        outcome(mounting(), users, claims, map(storage.volume, names), attached, limit) == expected
    )


@twins("unmodelled", "ReadWriteOnce", "ReadWriteMany")
def test_a_claim_that_another_pod_holds_to_its_node(case, expected):
    sharer = pod("sharer", "a", spec={"volumes": [storage.mount("data")]})
    assert outcome(mounting(case), sharer) == expected


@twins("unmodelled", terminating, dict)
def test_a_claim_that_is_being_deleted_serves_no_replacement(case, expected):
    built, claim, volume = mounting()
    assert outcome(built, case(claim), volume) == expected


@twins("unmodelled", deployment, pair)
def test_a_one_pod_claim_moves_only_if_the_old_pod_goes_first(case, expected):
    _, *stored = mounting("ReadWriteOncePod")
    built = case("web", ["a", "c"])
    first = next(each for each in built if each["kind"] == "Pod")
    first["spec"]["volumes"] = [storage.mount("data")]
    allowed = {"allow": {"statefulSets": True}}
    client = first["metadata"]["name"]
    assert outcome(built, stored, node("c"), config=allowed, client=client) == expected


BREACHES = {
    "node affinity": lambda: (
        node("a", labels={"disk": "hdd"}),
        web(affinity=on_nodes({"matchExpressions": [where("disk", "NotIn", "hdd")]})),
    ),
    "taint": lambda: (node("a", taints=[TAINT]), web()),
    "anti-affinity": lambda: (
        node("a"),
        web(affinity=apart_from(term("rival"))),
        pod("rival", "a", labels={"app": "rival"}),
    ),
    "spread": lambda: (node("a"), web(**spread()), pod("twin", "a", labels={"app": "web"})),
}


@pytest.mark.parametrize("breach", BREACHES)
def test_a_pod_in_breach_moves_only_if_a_better_node_exists(breach):
    mended = planned(BREACHES[breach](), node("b"))
    assert routes(mended) == [("web", "a", "b")]
    assert mended.moves[0].gains["repair"] > 0

    rivals = [pod(f"{app}-b", "b", labels={"app": app}) for app in ("rival", "web")]
    no_better = node("b", labels={"disk": "hdd"}, taints=[TAINT] * (breach == "taint")), rivals
    assert routes(planned(BREACHES[breach](), no_better)) == []
    assert routes(planned(BREACHES[breach](), node("b", cpu="50m"))) == []
