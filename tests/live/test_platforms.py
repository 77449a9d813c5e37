"""The shipped account on a cluster as Argo CD leaves it, and under OpenShift's owner check."""

import pytest

from rescheduler.cluster import kinds
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.sandbox.objects import deployment, node
from rescheduler.sandbox.service import Service
from tests.kit.command import command
from tests.kit.service import ended, eventually, nodes_of, order, steering_works

pytestmark = pytest.mark.slow

LEASE = kinds.LEASE.path("kube-system", "rescheduler")
ROLE = kinds.ROLE.path("kube-system", "rescheduler")
CLUSTER_ROLE = kinds.CLUSTER_ROLE.path(name="rescheduler-pods")


async def revoke(box, path, verb, resource):
    """Takes a rule out of a role, as release 0.1 lacked it, and returns the rules as they were."""
    rules = (await box.api.get(path))["rules"]
    kept = [r for r in rules if not (verb in r["verbs"] and r["resources"] == [resource])]
    assert len(kept) == len(rules) - 1
    await box.api.patch(path, {"rules": kept})
    return {"rules": rules}


async def doctor_says(box, words):
    """The API server takes a moment to act on a changed role."""

    async def said():
        _, output, _ = await command("doctor", "--kubeconfig", box.kubeconfig)
        return output if words in " ".join(output.split()) else None

    return await eventually(said, f"doctor to say {words!r}")


async def test_with_no_lease_a_pod_moves_or_else_the_cause_is_named(installed):
    box = installed
    await box.api.delete(LEASE)
    shipped = await revoke(box, ROLE, "create", "leases")
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with Service(box) as service:
        cause = "the Lease kube-system/rescheduler does not exist, and the service's account may"
        await eventually(lambda: cause in service.log)
        [line] = [line for line in service.log.splitlines() if cause in line]
        assert '"error"' in line
        await doctor_says(box, f"failed Leader No replica can lead, so no pod moves: {cause}")

        await box.api.patch(ROLE, shipped)
        await eventually(lambda: service.leading)
        await steering_works(box)
        assert (await ended(box, await order(box, "web", "b"))).phase == "Succeeded"
        assert await nodes_of(box, "web") == ["b"]


async def test_under_the_owner_check_a_pod_surges_and_none_can_be_deleted(installed):
    box = installed
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    plugin = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    async with box.api_server_flags(plugin):
        shipped = await revoke(box, CLUSTER_ROLE, "delete", "pods")
        refused = await doctor_says(box, "failed Detach")
        assert "cannot set an ownerRef on a resource you can't delete" in refused
        await box.api.patch(CLUSTER_ROLE, shipped)

        async with Service(box):
            await steering_works(box)
            move = await ended(box, await order(box, "web", "b"))
        assert (move.phase, move.spec.method) == ("Succeeded", "surge")
        [pod] = await box.pods("default")
        assert pod["spec"]["nodeName"] == "b"
        async with connect(await box.kubeconfig_for("kube-system", "rescheduler")) as ours:
            with pytest.raises(UserError, match="may not delete a pod"):
                await ours.delete(kinds.POD.path("default", pod["metadata"]["name"]))
