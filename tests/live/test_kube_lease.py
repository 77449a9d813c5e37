import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from rescheduler.cluster.kinds import LEASE, NODE
from rescheduler.errors import UserError
from rescheduler.kube.client import connect
from rescheduler.kube.lease import Lease
from rescheduler.sandbox import until

PATH = LEASE.path("default", "leader")


@asynccontextmanager
async def replica(api, identity, story, duration=3):
    async def work():
        story.append(f"{identity} starts")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.2)
            story.append(f"{identity} stops")

    lease = Lease(api, "default", "leader", identity, duration=duration)
    async with asyncio.TaskGroup() as tasks:
        leading = tasks.create_task(lease.lead(work))
        yield lease, leading
        leading.cancel()


async def spec(box):
    return (await box.api.get(PATH))["spec"]


async def test_a_leader_that_is_stopped_hands_over(box):
    story = []
    # So long that only a release can explain the handover.
    async with replica(box.api, "a", story, duration=600) as (a, stopping):
        assert not a.held
        await until(lambda: a.leading)
        async with replica(box.api, "b", story) as (b, _):
            await until(lambda: b.held)
            assert not b.leading
            stopping.cancel()
            await until(lambda: b.leading)
    assert story == ["a starts", "a stops", "b starts", "b stops"]
    assert (await spec(box))["leaseTransitions"] == 1


async def test_a_leader_that_is_cut_off_stops_first_and_contends_again(box, relay):
    story = []
    async with connect(relay.kubeconfig) as api, replica(api, "a", story) as (a, _):
        await until(lambda: a.leading)
        async with replica(box.api, "b", story) as (b, _):
            relay.freeze()
            await until(lambda: b.leading)
            relay.thaw()
        await until(lambda: len(story) == 5)
        assert story == ["a starts", "a stops", "b starts", "b stops", "a starts"]


async def test_renewals_pass_a_queue_at_the_rate_limit(box):
    story = []
    async with connect(box.kubeconfig, qps=0.01) as api, replica(api, "a", story) as (a, _):
        await api.get(NODE.path())
        queued = asyncio.create_task(api.get(NODE.path()))
        await until(lambda: a.leading)
        renewals = set()

        async def renewed_past_the_deadline():
            renewals.add((await spec(box))["renewTime"])
            return len(renewals) > 6

        await until(renewed_past_the_deadline)
        assert story == ["a starts"]
        assert queued.cancel()


async def test_a_leader_yields_to_a_holder_that_it_finds(box):
    story = []
    async with replica(box.api, "a", story) as (a, _):
        await until(lambda: a.leading)
        await box.api.patch(PATH, {"spec": {"holderIdentity": "b", "leaseDurationSeconds": 600}})
        await until(lambda: story == ["a starts", "a stops"])
    assert (await spec(box))["holderIdentity"] == "b"


async def test_a_leader_goes_on_when_its_lease_is_edited_or_deleted(box):
    story = []

    async def renewed():
        before = await box.api.find(PATH)
        await until(lambda: differs_from(before))

    async def differs_from(before):
        return await box.api.find(PATH) != before

    async with replica(box.api, "a", story, duration=6) as (a, _):
        await until(lambda: a.leading)
        await box.api.patch(PATH, {"metadata": {"annotations": {"owner": "platform"}}})
        await renewed()
        assert (await box.api.get(PATH))["metadata"]["annotations"]["owner"] == "platform"
        await box.api.delete(PATH)
        await renewed()
        assert (await spec(box))["holderIdentity"] == "a"
        assert story == ["a starts"]


async def test_failing_work_frees_the_lease_and_raises(box):
    async def work():
        raise KeyError("broken")

    with pytest.raises(KeyError, match="broken"):
        await Lease(box.api, "default", "leader", "a").lead(work)
    assert not (await spec(box)).get("holderIdentity")


async def test_work_that_outlives_its_term_is_fatal(box):
    lease, over = Lease(box.api, "default", "leader", "a", duration=3), asyncio.Event()

    async def work():
        with suppress(asyncio.CancelledError):
            await over.wait()
        await over.wait()

    leading = asyncio.create_task(lease.lead(work))
    await until(lambda: lease.leading)
    await box.api.patch(PATH, {"spec": {"holderIdentity": "b", "leaseDurationSeconds": 600}})
    with pytest.raises(UserError, match="went on after its term"):
        await leading
    over.set()
