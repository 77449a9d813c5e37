import pytest

from rescheduler.kube import client
from rescheduler.kube.client import connect
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.failures import ApiError
from rescheduler.sandbox.objects import deployment, disruption_budget, node


async def one_of_two(box, *budgets):
    await box.add(node("a"), deployment("web", on=["a", "a"]), budgets)
    metadata = (await box.pods(app="web"))[0]["metadata"]
    return "default", metadata["name"], metadata["uid"]


async def names(box):
    return {pod["metadata"]["name"] for pod in await box.pods()}


async def test_a_dry_run_uses_neither_the_pod_nor_its_budget(box):
    pod = await one_of_two(box, disruption_budget("web", min_available=1))
    assert await evict(box.api, *pod, dry_run=True) is Eviction.ACCEPTED
    assert pod[1] in await names(box)
    assert await evict(box.api, *pod) is Eviction.ACCEPTED
    assert pod[1] not in await names(box)


async def test_another_pod_of_the_same_name_is_spared(box):
    namespace, name, uid = await one_of_two(box)
    assert await evict(box.api, namespace, name, "an-earlier-pod") is Eviction.GONE
    assert await evict(box.api, namespace, "absent", uid) is Eviction.GONE
    assert name in await names(box)


async def test_a_budget_refuses_and_is_asked_only_once(box, monkeypatch):
    pod = await one_of_two(box, disruption_budget("web", max_unavailable=0))
    refusals = []
    monkeypatch.setattr(client, "ApiError", lambda *args: refusals.append(args) or ApiError(*args))
    assert await evict(box.api, *pod) is Eviction.BUDGET
    assert len(refusals) == 1


async def test_two_budgets_are_ambiguous(box):
    budgets = [disruption_budget(name, selector={"app": "web"}, min_available=1) for name in "xy"]
    assert await evict(box.api, *await one_of_two(box, budgets)) is Eviction.AMBIGUOUS


async def test_a_missing_permission_is_an_error(box):
    pod = await one_of_two(box)
    async with connect(await box.kubeconfig_for("default", "default")) as api:
        with pytest.raises(ApiError, match="`create` on `pods/eviction`"):
            await evict(api, *pod)
