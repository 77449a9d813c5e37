"""New pods of namespaces that opt in, through the real controllers and scheduler."""

from collections import Counter

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.cluster.records.selectors import PREFERRED
from rescheduler.sandbox.objects import namespace, node, pod
from tests.kit import cases as c
from tests.kit.new_pods import STEERED, UNMOVED, admitted, foreseen, gated, roll_out
from tests.kit.service import (
    cycles,
    edit,
    eventually,
    flow,
    held_pods,
    reaches,
    same,
    settled,
    tune,
)

NODES = [node(name) for name in "abcdefghij"]


def homes(pods):
    return Counter(each["spec"]["nodeName"] for each in pods)


async def client_and_server(service, **config):
    """By load alone, the server's node is the last that the scheduler would choose."""
    box, prometheus = service.box, service.box.prometheus
    await box.add(NODES, c.web("f", "server", annotations=c.PIN), c.web("a", "client", "100m"))
    await prometheus.load([flow("client", "server", 50e6)])
    await tune(service, **UNMOVED, prometheus={"url": prometheus.url}, **config)
    await reaches(service, "cross_node_bytes_per_second", lambda rate: rate > 0)


async def test_a_rollout_lands_beside_its_server_once_its_tenant_opts_in(service):
    box = service.box
    await client_and_server(service)
    assert "f" not in homes(await roll_out(box, "client"))
    await box.add(c.tenant("default", steerNewPods=True))
    await eventually(lambda: gated(box))
    [new] = await roll_out(box, "client")
    assert new["spec"]["nodeName"] == "f"
    terms = new["spec"]["affinity"]["nodeAffinity"][PREFERRED]
    assert [term["weight"] == 100 for term in terms] == [True, False, False]
    await reaches(service, "misplaced_pods", 0)
    assert (await service.moves(), await held_pods(box)) == ([], [])


async def test_by_preference_alone_there_is_no_gate_and_every_rollout_lands(service):
    box = service.box
    await client_and_server(service, steering="preferred")
    await box.add(STEERED)
    await eventually(lambda: foreseen(box, "client", "f"))
    assert not await gated(box)
    for _ in range(2):
        assert homes(await roll_out(box, "client")) == {"f": 1}


async def test_by_preference_a_brand_new_workload_finds_its_tenants_pool(service):
    box = service.box
    pooled = c.tenant("default", steerNewPods=True, nodePool={"matchLabels": {"pool": "mine"}})
    pool = [node("x", labels={"pool": "mine"}), c.ballast("x", cpu="200m")]
    await box.add(NODES, pool, pooled)
    await tune(service, **UNMOVED, steering="preferred")
    await eventually(lambda: foreseen(box, "unheard-of", "x"))
    await box.add(c.web([None], cpu="100m")[0])
    assert homes(await settled(box, "web", 1)) == {"x": 1}


async def test_a_burst_of_a_hundred_spreads_and_none_stays_gated(service):
    box = service.box
    await client_and_server(service)
    await box.add(STEERED)
    await eventually(lambda: gated(box))
    await edit(box, kinds.DEPLOYMENT, "client", {"spec": {"replicas": 100}})
    pods = await settled(box, "client", 100)
    assert max(homes(pods).values()) <= 20
    assert any(well_known.PREFERRED in each["metadata"].get("annotations", {}) for each in pods)
    assert await held_pods(box) == []


async def test_a_pod_that_fits_nowhere_is_let_through_the_gate(service):
    box = service.box
    await box.add(node("a"), STEERED)
    await eventually(lambda: gated(box))
    await box.add(pod("huge", cpu=64))

    async def tried():
        [huge] = await box.pods()
        return "Unschedulable" in [each.get("reason") for each in huge["status"]["conditions"]]

    await eventually(tried, "the scheduler to try the pod")
    assert await held_pods(box) == []


@pytest.mark.parametrize(
    "scope",
    [
        {"excludeNamespaces": ["outside"]},
        {"podSelector": {"matchLabels": {"side": "default"}}},
    ],
)
async def test_a_pod_outside_the_scope_is_left_as_it_came(service, scope):
    box = service.box
    outside = namespace("outside", {well_known.STEER_NEW_PODS: "true"})
    await box.add(node("a"), STEERED, outside, pod("first", "a", "outside"))

    async def touched(where):
        spec = (await admitted(box, namespace=where, labels={"side": where}))["spec"]
        return {"affinity", "schedulingGates"} & spec.keys()

    await eventually(lambda: touched("outside"))
    await tune(service, **UNMOVED, scope=scope)
    assert await touched("default")
    assert not await touched("outside")


async def test_a_steered_pod_that_finds_no_node_is_replaced_by_one_with_no_hint(service):
    box = service.box
    await box.add(node("a"), STEERED, c.web("a", cpu=1))
    # The choices for new pods are an interval old, and know nothing of the taint.
    config = UNMOVED | {"steering": "preferred", "interval": "1h"}
    await tune(service, **config, moves={"timeout": "3s"})
    await eventually(lambda: foreseen(box, "web", "a"))
    await edit(box, kinds.NODE, "a", {"spec": {"taints": [c.TAINT]}})
    await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 9}})

    async def waiting():
        pods = [each for each in await box.pods(app="web") if "nodeName" not in each["spec"]]
        return {each["metadata"]["uid"]: "affinity" in each["spec"] for each in pods}

    async def some(hinted):
        found = await waiting()
        return found if len(found) == 8 and any(found.values()) == hinted else None

    await eventually(lambda: some(hinted=True))
    plain = await eventually(lambda: some(hinted=False))
    await tune(service, **UNMOVED, steering="preferred", moves={"timeout": "200ms"})
    await cycles(service, 8)
    assert await waiting() == plain


@pytest.mark.slow
async def test_a_burst_puts_no_more_pods_at_the_gate_than_can_pass_it_in_time(service):
    """bench.faults times a burst of 1,500."""
    box = service.box
    await box.add(node("a", cpu=64, pods=999), STEERED, c.web("a", cpu="1m"))
    await eventually(lambda: gated(box))
    # An account that may not edit pods stands in for a leader that is far behind.
    role = kinds.CLUSTER_ROLE.path(name="rescheduler-pods")
    rules = (await box.api.get(role))["rules"]
    await box.api.patch(
        role,
        {
            "rules": [
                r | {"verbs": ["list", "watch"]}
                if "get" in r["verbs"] and r["resources"] == ["pods"]
                else r
                for r in rules
            ]
        },
    )
    try:
        with box.paused("kube-scheduler"):
            await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 190}})

            async def created():
                return len(await box.pods(app="web"))

            await eventually(same(created, 190))
            assert 0 < len(await held_pods(box)) < 170
    finally:
        await box.api.patch(role, {"rules": rules})
    await eventually(same(lambda: held_pods(box), []))
