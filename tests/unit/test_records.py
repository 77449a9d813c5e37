"""What is kept of the API's objects."""

import pytest

from rescheduler.cluster.well_known import pin
from rescheduler.errors import UserError
from rescheduler.sandbox.objects import node, service
from tests.kit import cases as c
from tests.kit.planning import snapshot


def record(table, *objects):
    [only] = getattr(snapshot(objects), table).values()
    return only


def rule(group, resource, verb, **more):
    return {"apiGroups": [group], "resources": [resource], "verbs": [verb], **more}


@pytest.mark.parametrize(
    ("granted", "powerful"),
    [
        (rule("*", "*", "*"), True),
        (rule("", "secrets", "list"), True),
        (rule("", "secrets", "get", resourceNames=["mine"]), False),
        (rule("", "configmaps", "*"), False),
        (rule("", "pods", "create"), True),
        (rule("", "pods", "watch"), False),
        (rule("", "pods/exec", "create"), True),
        (rule("", "*/exec", "create"), True),
        (rule("", "pods/log", "get"), False),
        (rule("apps", "daemonsets", "patch"), True),
        (rule("example.com", "*", "*"), False),
        (rule("rbac.authorization.k8s.io", "clusterroles", "escalate"), True),
        ({"nonResourceURLs": ["*"], "verbs": ["*"]}, False),
    ],
)
def test_a_role_is_powerful_if_it_leads_to_credentials_or_containers(granted, powerful):
    assert record("cluster_roles", c.role("r", granted)).powerful == powerful


def test_a_manifest_without_a_namespace_binds_in_the_default_one():
    reader = c.role("reader", namespace="default")
    binding = c.binding(reader, {"kind": "ServiceAccount", "name": "app"}) | {"kind": "RoleBinding"}
    bound = record("role_bindings", binding)
    assert (bound.role, bound.users) == ("default/reader", ("system:serviceaccount:default:app",))


@pytest.mark.parametrize(
    ("spec", "governed"),
    [
        ({}, (True, False)),
        ({"egress": [{}]}, (True, True)),
        ({"policyTypes": ["Egress"], "ingress": [{}]}, (False, True)),
    ],
)
def test_a_network_policy_governs_the_directions_that_kubernetes_defaults(spec, governed):
    policy = record("network_policies", c.network_policy() | {"spec": {"podSelector": {}, **spec}})
    assert (policy.ingress is not None, policy.egress is not None) == governed


def test_a_service_without_a_selector_selects_nothing():
    assert not record("services", service("outside", selector={})).selector.matches(frozenset())


@pytest.mark.parametrize(
    ("surge", "allowed"), [(0, False), ("0%", False), (1, True), ("1%", True), (None, True)]
)
def test_max_surge(surge, allowed):
    subject = c.web(strategy={"rollingUpdate": {"maxSurge": surge}})
    assert record("deployments", subject).may_surge == allowed


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        ({"scopeName": "NotTerminating", "operator": "Exists"}, True),
        ({"scopeName": "Terminating", "operator": "Exists"}, False),
        ({"scopeName": "BestEffort", "operator": "Exists"}, False),
        ({"scopeName": "NotBestEffort", "operator": "Exists"}, True),
        ({"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}, True),
        ({"scopeName": "PriorityClass", "operator": "NotIn", "values": ["high"]}, False),
    ],
)
def test_a_quotas_scope(scope, covered):
    quota = record("quotas", c.quota(scopeSelector={"matchExpressions": [scope]}))
    assert quota.covers(record("pods", c.web(spec={"priorityClassName": "high"})).spec) == covered


def test_a_pin_is_read_from_a_label_too_and_wins_over_a_release():
    assert pin({}, c.PIN) == 'rescheduler.io/evict: "false"'
    assert pin({"rescheduler.io/evict": "true", "karpenter.sh/do-not-disrupt": "true"}, {})
    assert not pin({"rescheduler.io/evict": " True "}, {})


@pytest.mark.parametrize(
    ("spec", "field"),
    [({"share": 0}, "share"), ({"weights": {"cpu": -1}}, "weights"), ({"mode": "off"}, "mode")],
)
def test_a_malformed_tenant_is_named_with_its_field(spec, field):
    with pytest.raises(UserError, match=f"Tenant red is malformed.*spec.{field}"):
        snapshot(c.tenant("red", **spec))


@pytest.mark.parametrize("name", ["Shop", "shop.", " shop"])
def test_an_object_in_a_namespace_that_cannot_exist_is_refused(name):
    with pytest.raises(UserError, match=f"'{name}' cannot be the name of a namespace"):
        snapshot(c.web(namespace=name))


def test_a_pin_with_no_value_still_pins():
    assert record("pods", c.web(annotations={"rescheduler.io/evict": None})).pin


def test_a_snapshot_is_shown_by_its_size_and_not_by_its_records():
    assert repr(snapshot(node("a"), c.web("aaa"))) == "<Snapshot of 1 nodes and 3 pods>"
