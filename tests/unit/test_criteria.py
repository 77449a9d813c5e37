"""The pod `mine/web` runs on node a, and node b is better for it in exactly one way."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.planner.model import Model
from rescheduler.planner.output.reasons import alternatives
from rescheduler.planner.search.simulation import Simulation
from rescheduler.planner.state.history import History
from rescheduler.sandbox.objects import namespace, node, pod
from tests.kit import cases as c
from tests.kit.phrases import manifest
from tests.kit.planning import NOW, planned, policy, routes, snapshot

KEYS = [criterion.key for criterion in CRITERIA]


def pair(on_a=None, on_b=None, mine=None):
    """Two equal nodes, each with a neighbour that cannot move."""
    usual = {"namespace": "theirs", "cpu": 2, "memory": "8Gi"}
    return [
        node("a"),
        node("b", labels={"pool": "mine"}),
        c.web(namespace="mine", **(mine or {})),
        pod("left", "a", **usual | (on_a or {})),
        pod("right", "b", **usual | (on_b or {})),
    ]


def with_disk(size):
    return {"spec": c.sized({"cpu": 1, "ephemeral-storage": size})}


def with_limit(cpu):
    return {"spec": c.sized({"cpu": 1}, {"cpu": cpu})}


PLATFORM = {"namespace": "kube-system"}
OPERATOR = {"spec": {"serviceAccountName": "operator"}}
FROM_THEIRS = [{"from": [c.in_namespace("theirs")]}]
CASES = {
    "cpu": pair(PLATFORM, PLATFORM | {"cpu": 1}),
    "memory": pair(PLATFORM, PLATFORM | {"memory": "1Gi"}, {"memory": "1Gi"}),
    "qos": pair(with_limit(8), with_limit(1)),
    "priority": pair({"spec": {"priority": 1000}}, {}, {"spec": {"priority": 10}}),
    "fairness": [
        pair({"namespace": "mine"}, PLATFORM),
        [c.tenant("theirs", share=9), node("c", taints=[c.TAINT]), pod("far", "c", "theirs")],
    ],
    "storage": pair(with_disk("60Gi"), with_disk("1Gi"), with_disk("10Gi")),
    "quota": [pair(on_b={"namespace": "bounded"}), c.quota("bounded")],
    "rbac": [pair(OPERATOR), c.powerful(c.account("theirs", "operator"))],
    "networkPolicy": [
        pair(on_b={"namespace": "others"}),
        c.network_policy("mine", ingress=FROM_THEIRS),
    ],
    "isolation": [pair({"spec": c.HOST_PATH}), c.tenant("mine")],
}


def matrix(objects, unreadable=frozenset(), **config):
    """The rows of nodes a and b in the decision matrix of mine/web."""
    taken = snapshot(objects, unreadable=unreadable)
    simulation = Simulation(Model(taken, policy(**config), History(), NOW))
    p = simulation.model.index.row(next(key for key in taken.pods if key.startswith("mine/web")))
    return alternatives(simulation, simulation.gains(p, scored=True), [0, 1], 0)


def only(key):
    return {"weights": {name: int(name == key) for name in KEYS}}


def column(key, *objects):
    return [row.criteria[key] for row in matrix(objects)]


@pytest.mark.parametrize("key", KEYS)
def test_the_better_node_wins(key):
    a, b = matrix(CASES[key])
    assert [name for name in KEYS if a.criteria[name] != b.criteria[name]] == [key]
    assert (a.closeness, b.closeness) == (0, 1)


@pytest.mark.parametrize("key", KEYS)
def test_with_its_weight_at_zero_the_nodes_tie(key):
    a, b = matrix(CASES[key], weights={key: 0})
    assert a.closeness == b.closeness
    assert all(key not in m.gains for m in planned(CASES[key], config={"weights": {key: 0}}).moves)


@pytest.mark.parametrize("key", KEYS)
def test_weighted_alone_it_causes_the_move(key):
    plan = planned(CASES[key], config=only(key) | {"movePrice": 0.5})
    assert routes(plan) == [("web", "a", "b")]
    assert list(plan.moves[0].gains) == [key]


@pytest.mark.parametrize(
    ("key", "feature"),
    [
        ("quota", "ResourceQuota"),
        ("networkPolicy", "NetworkPolicy"),
        ("fairness", "Tenant"),
        ("isolation", "Tenant"),
    ],
)
def test_a_feature_that_nobody_uses_breaks_ties_but_moves_nothing(key, feature):
    crowd = pair({"namespace": "mine"} if key == "fairness" else {"spec": c.HOST_PATH})
    crowd[-1] = pod("right", "b", "theirs" if key == "fairness" else "mine", cpu=2, memory="8Gi")
    a, b = matrix(crowd, **only(key))
    assert b.closeness > a.closeness
    assert planned(crowd, config=only(key) | {"movePrice": 0.01}).moves == []
    in_use = {
        "ResourceQuota": c.quota("mine"),
        "NetworkPolicy": c.network_policy("mine", ingress=[{}]),
        "Tenant": c.tenant("mine"),
    }
    assert planned(crowd, in_use[feature], config=only(key) | {"movePrice": 0.01}).moves


@pytest.mark.parametrize(
    ("key", "kind"),
    [("quota", kinds.QUOTA), ("rbac", kinds.ROLE_BINDING), ("networkPolicy", kinds.NETWORK_POLICY)],
)
def test_a_kind_that_cannot_be_read_drops_its_criterion_with_a_warning(key, kind):
    a, b = matrix(CASES[key], frozenset({kind}))
    assert (a.closeness, b.gain) == (b.closeness, 0)
    plan = planned(CASES[key], config=only(key), unreadable=frozenset({kind}))
    assert plan.moves == []
    assert f"{kind.plural} cannot be read, so the {key} criterion drops out" in plan.warnings[0]


def test_a_fuller_node_is_worse_for_attachments_too():
    drivers = {"drivers": [{"name": "disk", "allocatable": {"count": 4}}]}
    limits = [manifest(kinds.CSI_NODE, name, spec=drivers) for name in "ab"]
    holder = {"spec": c.mounting("data"), "namespace": "default"}
    a, b = column("storage", pair(holder), c.claim("data"), limits)
    assert (a, b) == (1 - 1 / 4 / 2, 1)


def test_overcommitment_counts_for_more_the_less_a_pod_is_guaranteed():
    def gain(**mine):
        return matrix(pair(with_limit(8), with_limit(1), mine), **only("qos"))[1].gain

    tiny = {"cpu": "1m", "memory": "1Mi"}
    assert gain(cpu=None, memory=None) > gain() > gain(spec=c.sized(tiny, tiny)) > 0


def test_a_quota_bounds_only_what_its_scope_covers_and_only_if_it_limits_cpu_or_memory():
    assert column("quota", pair(), c.quota("theirs")) == [0, 0]
    assert column("quota", pair(), c.quota("theirs", {"secrets": "5"})) == [0.5, 0.5]
    assert column("quota", pair(), c.quota("theirs", scopes=["BestEffort"])) == [0.5, 0.5]


def group(name):
    return {"kind": "Group", "name": name}


@pytest.mark.parametrize(
    ("subject", "neighbours"),
    [
        (c.account("theirs", "operator"), [1, 0]),
        (c.account("theirs"), [0, 1]),
        (c.account("elsewhere", "operator"), [0, 0]),
        (c.account("mine"), [0, 0]),
        ({"kind": "User", "name": "system:serviceaccount:theirs:operator"}, [1, 0]),
        ({"kind": "User", "name": "operator"}, [0, 0]),
        (group("system:serviceaccounts:theirs"), [1, 1]),
        (group("system:serviceaccounts:elsewhere"), [0, 0]),
        (group("system:serviceaccounts"), [1, 1]),
        (group("system:authenticated"), [1, 1]),
        (group("system:masters"), [0, 0]),
    ],
)
def test_a_binding_reaches_accounts_by_name_and_by_group(subject, neighbours):
    assert column("rbac", pair(OPERATOR), c.powerful(subject)) == neighbours


def test_a_role_counts_only_in_its_own_namespace():
    reader = c.role("reader", c.READS_SECRETS, namespace="theirs")
    for bound_in, neighbours in (("theirs", [1, 0]), ("elsewhere", [0, 0])):
        binding = c.binding(reader, c.account("theirs", "operator"), namespace=bound_in)
        assert column("rbac", pair(OPERATOR), reader, binding) == neighbours


@pytest.mark.parametrize(("label", "neighbours"), [("edit", [1, 0]), ("view", [0, 0])])
def test_a_cluster_role_is_as_powerful_as_what_it_aggregates(label, neighbours):
    def gathering(name, **more):
        rule = {"clusterRoleSelectors": [{"matchLabels": {"into": name}}]}
        return c.role(name, aggregationRule=rule, **more)

    admin, edit = gathering("admin"), gathering("edit", labels={"into": "admin"})
    reader = c.role("reader", c.READS_SECRETS, labels={"into": label})
    binding = c.binding(admin, c.account("theirs", "operator"))
    assert column("rbac", pair(OPERATOR), admin, edit, reader, binding) == neighbours


def test_neither_ones_own_pods_nor_the_platforms_are_a_risk():
    everyone = c.powerful(group("system:serviceaccounts"))
    neighbours = pair({"namespace": "mine"}, PLATFORM)
    for key in ("rbac", "quota", "networkPolicy"):
        assert column(key, neighbours, everyone) == [0, 0]


CALLER = {"podSelector": {"matchLabels": {"role": "caller"}}}


@pytest.mark.parametrize(
    ("ingress", "egress", "callers"),
    [
        (None, None, [1, 1]),
        ([], None, [0, 0]),
        ([{}], None, [1, 1]),
        ([{"ports": [{"port": 80}]}], None, [1, 1]),
        (FROM_THEIRS, None, [1, 0]),
        ([{"from": [{"namespaceSelector": {"matchLabels": {"team": "x"}}}]}], None, [0, 1]),
        ([{"from": [CALLER]}], None, [0, 0]),
        ([{"from": [CALLER | {"namespaceSelector": {}}]}], None, [1, 0]),
        ([{"from": [CALLER | c.in_namespace("others")]}], None, [0, 0]),
        ([{"from": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}], None, [1, 1]),
        ([{"from": [{"ipBlock": {"cidr": "203.0.113.0/24"}}]}], None, [0, 0]),
        (None, [], [0, 1]),
        (None, [{}], [1, 1]),
        (None, [{"to": [c.in_namespace("mine")]}], [1, 1]),
        (FROM_THEIRS, [{"to": [c.in_namespace("mine")]}], [1, 0]),
        (FROM_THEIRS, [{"to": [c.in_namespace("others")]}], [0, 0]),
        ([], [{"to": [c.in_namespace("mine")]}], [0, 0]),
    ],
)
def test_a_caller_needs_both_my_ingress_and_its_own_egress(ingress, egress, callers):
    objects = pair({"labels": {"role": "caller"}}, {"namespace": "others"})
    objects.append(namespace("others", {"team": "x"}))
    objects += [] if ingress is None else [c.network_policy("mine", ingress=ingress)]
    objects += [] if egress is None else [c.network_policy("theirs", egress=egress)]
    assert column("networkPolicy", objects) == callers


def test_policies_add_up_and_bind_only_the_pods_that_they_select():
    deny = c.network_policy("mine", "deny", ingress=[])
    for app, callers in (("web", [1, 1]), ("db", [0, 0])):
        allow = c.network_policy("mine", "allow", {"app": app}, ingress=FROM_THEIRS)
        assert column("networkPolicy", pair(), deny, allow) == callers


def test_a_pod_goes_to_its_tenants_pool():
    pooled = c.tenant("mine", nodePool={"matchLabels": {"pool": "mine"}})
    assert routes(planned(pair(), pooled)) == [("web", "a", "b")]
    assert planned(pair(), c.tenant("mine")).moves == []
