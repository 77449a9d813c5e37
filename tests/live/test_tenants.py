"""Tenants and their criteria from real objects, through the service and its shipped RBAC."""

import json

import pytest

from rescheduler.cluster import kinds
from rescheduler.errors import UserError
from rescheduler.planner.costs.table import CRITERIA
from rescheduler.sandbox import Series
from rescheduler.sandbox.objects import namespace, node, pod
from rescheduler.sandbox.service import Service, configure
from tests.kit import cases as c
from tests.kit.service import (
    at_rest,
    cycles,
    edit,
    eventually,
    nodes_of,
    quick,
    reaches,
    requests_counted,
    steering_works,
    tune,
)

KEYS = [criterion.key for criterion in CRITERIA]
# Each makes the neighbour on node a worse than that on node b.
RULES = {
    "quota": c.quota("others"),
    "rbac": c.powerful(c.account("theirs")),
    "networkPolicy": c.network_policy("mine", ingress=[{"from": [c.in_namespace("theirs")]}]),
}


def neighbours():
    half = {"cpu": 2, "memory": "8Gi"}
    fixed = [pod("left", "a", "theirs", **half), pod("right", "b", "others", **half)]
    return [node("a"), node("b"), fixed, c.web(namespace="mine"), c.tenant("mine")]


def only(*keys):
    return {name: int(name in keys) for name in KEYS}


async def stored(box, name):
    return await box.api.get(kinds.TENANT.path(name=name))


async def status(box, name, wanted=bool):
    async def there():
        found = (await stored(box, name)).get("status")
        return found if found and wanted(found) else None

    return await eventually(there, f"the status of Tenant {name}")


async def condition(box, name, reason):
    found = await status(box, name, lambda status: status["conditions"][0]["reason"] == reason)
    return found["conditions"][0]


async def test_kinds_that_may_not_be_read_drop_their_criteria_and_the_rest_goes_on(installed):
    box, denied = installed, {"resourcequotas", "rolebindings", "networkpolicies"}
    rules = (await box.api.get(kinds.CLUSTER_ROLE.path(name="rescheduler")))["rules"]
    left = [rule | {"resources": sorted({*rule["resources"]} - denied)} for rule in rules]
    rules = [rule for rule in left if rule["resources"]]
    await edit(box, kinds.CLUSTER_ROLE, "rescheduler", {"rules": rules})
    await box.add(neighbours(), RULES.values())
    await configure(box, quick(weights=only(*RULES), movePrice=0.1))
    async with Service(box) as service:
        await steering_works(box)
        assert await at_rest(service) == []
        for key in RULES:
            assert service.log.count(f"cannot be read, so the {key} criterion drops out") == 1
        await tune(service, mode="observe")
        # With NetworkPolicies unknown nothing may surge, so only a pod with a sibling can move.
        await box.add(c.web("aa", "pair"))
        await cycles(service)
        await tune(service)
        await eventually(service.moves)
        assert [move.phase for move in await at_rest(service)] == ["Succeeded"]


@pytest.mark.parametrize("key", RULES)
async def test_a_real_object_tips_its_criterion_and_the_status_shows_why(service, key):
    box = service.box
    await box.add(neighbours())
    await tune(service, weights=only(key), movePrice=0.5)
    assert await at_rest(service) == []
    await box.add(RULES[key])
    [decision] = (await status(box, "mine", lambda status: status["decisions"]))["decisions"]
    a, b = decision["matrix"]
    assert [name for name in KEYS if a["criteria"][name] != b["criteria"][name]] == [key]
    assert [(row["node"], row["closeness"]) for row in (a, b)] == [("a", 0), ("b", 1)]
    assert [move.phase for move in await at_rest(service)] == ["Succeeded"]
    assert await nodes_of(box, "web", "mine") == ["b"]
    assert await service.metric("tenant_moves_total", tenant="mine") >= 1


async def test_the_schema_refuses_what_makes_no_sense(service):
    async def complaint(**spec):
        manifest = json.dumps(c.tenant("shop", **spec))
        try:
            await service.box.kubectl("create", "--dry-run=server", "-f-", input=manifest)
        except UserError as error:
            return str(error)
        return ""

    for negative in (-1, -0.01):
        assert "spec.weights.cpu: Invalid value" in await complaint(weights={"cpu": negative})
    for zero in (0, 0.0):
        assert "must not all be 0" in await complaint(weights=dict.fromkeys(KEYS, zero))
    for weights in (only("isolation"), only() | {"cpu": 0.01}, {"cpu": 0}):
        assert await complaint(weights=weights) == ""
    for share in (0, 0.0, -1):
        assert "spec.share: Invalid value" in await complaint(share=share)
    assert await complaint(share=0.5) == ""
    assert "give namespaces or" in await complaint(namespaces=None)
    pool = {"matchExpressions": [{"key": "pool", "operator": "In"}]}
    assert "need values" in await complaint(nodePool=pool)


async def test_a_conflict_and_an_empty_pool_are_named_while_others_carry_on(service):
    box = service.box
    await box.add(
        [node("a"), node("b"), namespace("shop", {"team": "shop"})],
        [c.web(namespace=name, cpu=1) for name in ("shop", "lab", "fine")],
        c.ballast("a", cpu=1),
        [c.tenant("shop"), c.tenant("rival", namespaceSelector={"matchLabels": {"team": "shop"}})],
        [c.tenant("lab", nodePool={"matchLabels": {"pool": "gpu"}}), c.tenant("fine")],
    )
    for name in ("shop", "rival"):
        conflict = await condition(box, name, "NamespaceConflict")
        assert conflict["status"] == "False"
        assert "rival and shop claim namespace shop" in conflict["message"]
    assert "selects no node" in (await condition(box, "lab", "EmptyPool"))["message"]
    await tune(service)
    await eventually(service.moves)
    moved = {(move.namespace, move.phase) for move in await at_rest(service)}
    assert moved == {("lab", "Succeeded"), ("fine", "Succeeded")}
    await box.api.delete(kinds.TENANT.path(name="rival"))
    assert (await condition(box, "shop", "Accepted"))["status"] == "True"


async def test_status_and_metrics_follow_an_edit_and_are_otherwise_left_alone(service):
    box = service.box
    apps = [c.web("a", "web", 2, namespace="shop"), c.web("a", "job", 1, namespace="lab")]
    await box.add(node("a"), node("b"), apps, c.tenant("shop", share=3), c.tenant("lab"))
    await tune(service, mode="observe")
    # Once the smaller pod has gone, the other is no longer worth moving.
    assert (await status(box, "lab", lambda status: status["misplacedPods"]))["misplacedPods"] == 1
    shop = await status(box, "shop", lambda status: status["dominantShare"])
    assert (shop["dominantShare"], shop["entitlement"], shop["misplacedPods"]) == (0.25, 0.75, 0)
    # Shares over entitlements are 1/3 and 1/2.
    assert await service.metric("jain_index") == pytest.approx(25 / 26, abs=1e-3)
    assert await service.metric("tenant_dominant_share", tenant="lab") == 0.125
    assert await service.metric("tenant_misplaced_pods", tenant="lab") == 1
    await cycles(service)
    writes = await status_writes(box)
    await cycles(service, 3)
    assert await status_writes(box) == writes > 0

    await edit(box, kinds.TENANT, "shop", {"spec": {"share": 2, "weights": only("cpu")}})
    shop = await status(box, "shop", lambda s: s["conditions"][0]["observedGeneration"] == 2)
    assert (shop["entitlement"], shop["weights"]) == (0.67, only("cpu"))
    await reaches(service, "jain_index", 1)
    assert await service.metric("tenant_entitlement", tenant="lab") == pytest.approx(1 / 3, 1e-3)
    head, row = (await box.kubectl("get", "tenants", "shop")).splitlines()
    shown = dict(zip(head.split(), row.split(), strict=True))
    wanted = {"HOLDS": "0.25", "ENTITLED": "0.67", "MISPLACED": "1", "STATE": "Accepted"}
    assert wanted.items() <= shown.items()


async def status_writes(box):
    return await requests_counted(box, resource="tenants", subresource="status", verb="PATCH")


def using(app, cores):
    """cAdvisor's series for a pod that has used `cores(t)` CPU-seconds by time t."""
    [each] = c.pods_of(app)
    labels = {"namespace": "default", "pod": each["metadata"]["name"], "container": "main"}
    return [
        Series("container_cpu_usage_seconds_total", labels, values=cores),
        Series("container_memory_working_set_bytes", labels, value=2**20),
    ]


async def test_lasting_use_moves_a_pod_and_a_spike_does_not(service):
    box, prometheus = service.box, service.box.prometheus
    steady, spiky = c.web("a", "steady", "100m"), c.web("b", "spiky", "100m")
    await box.add([node(name) for name in "abcd"], c.ballast("a", 1), c.ballast("b", 1))
    await box.add(steady, spiky, c.ballast("c", "800m"), c.ballast("d", "800m"))
    await tune(service)
    assert await at_rest(service) == []
    # Both use 2.3 cores now, but one has done so only for the last four minutes.
    await prometheus.load(
        using(steady, lambda t: 2.3 * (t + 3000)) + using(spiky, lambda t: 2.3 * max(t + 240, 0))
    )
    await tune(service, prometheus={"url": prometheus.url})
    await eventually(service.moves)
    [move] = await at_rest(service)
    assert (move.spec.workload, move.phase) == ("Deployment/steady", "Succeeded")
    assert await service.metric("hot_node_hours") == 0
