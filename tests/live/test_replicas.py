"""Two replicas behind a balancer: one leads, both serve, and either cleans up."""

import contextlib
import signal

import pytest

from rescheduler.cluster import kinds, well_known
from rescheduler.kube.installed import REGISTRATION
from rescheduler.sandbox.objects import deployment, node
from rescheduler.webhook.registration import probe
from tests.kit.proxies import Balancer
from tests.kit.service import (
    edit,
    ended,
    eventually,
    held_pods,
    in_phase,
    order,
    same,
    settled,
    steering_works,
    surge_held,
    uids_of,
)


@contextlib.asynccontextmanager
async def pair(box, *flags):
    """The balancer, the leader and the follower."""
    async with Balancer() as balancer, balancer.replica(box, *flags) as first:
        await eventually(lambda: first.leading)
        async with balancer.replica(box, *flags) as second:
            await steering_works(box)
            yield balancer, first, second


@pytest.mark.slow
async def test_a_burst_through_the_follower_has_exactly_one_pod_steered(installed):
    box = installed
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with pair(box) as (balancer, leader, follower):
        assert [await each.metric("leader") for each in (leader, follower)] == [1, 0]
        balancer.ports = [follower.webhook_port]
        balancer.hang_up()
        await steering_works(box)
        with box.paused("kube-controller-manager"):
            move = await in_phase(box, await order(box, "web", "b"), "Replacing")
            await eventually(lambda: held_pods(box))
            await edit(box, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 8}})
            leader.process.send_signal(signal.SIGSTOP)

        async def gated():
            return len(await box.pods(**{well_known.GATE: "true"}))

        try:
            await eventually(same(gated, 8))
        finally:
            leader.process.send_signal(signal.SIGCONT)
        move = await ended(box, move)
        pods = await settled(box, "web", 8)
    steered = [pod for pod in pods if pod["spec"].get("affinity")]
    assert (move.phase, await held_pods(box)) == ("Succeeded", [])
    assert [pod["metadata"]["uid"] for pod in steered] == [move.status.replacement_uid]


@pytest.mark.slow
async def test_certificates_renew_with_no_failed_admission(installed):
    box = installed
    secret = kinds.SECRET.path("kube-system", "rescheduler-webhook")
    async with pair(box, "--certificate-lifetime", "20") as (balancer, _, _):
        first = set((await box.api.get(secret))["data"].values())

        async def retired():
            # A new connection each time, to each replica in turn, so that a handshake is made.
            balancer.hang_up()
            await box.api.get(REGISTRATION)
            assert await probe(box.api, "default") == ""
            return not first & set((await box.api.get(secret))["data"].values())

        await eventually(retired, "the first authority to be dropped")


async def test_a_follower_that_stops_frees_what_a_killed_leader_held(installed):
    box = installed
    await box.add(node("a"), node("b"), deployment("web", ["a"]))
    async with pair(box, "--lease-duration", "5") as (_, *replicas):
        move = await surge_held(box)
        await eventually(lambda: any(each.leading for each in replicas))
        follower, leader = sorted(replicas, key=lambda each: each.leading)
        await leader.stop(signal.SIGKILL)
        assert await follower.stop() == 0
    assert await held_pods(box) == []
    assert (await ended(box, move)).phase == "Interrupted"
    await settled(box, "web", 1)
    assert await uids_of(box, "web") == {move.spec.pod_uid}
