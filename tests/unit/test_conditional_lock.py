"""Large work runs one piece at a time."""

import asyncio
import threading

import pytest

from rescheduler.runtime.conditional_lock import ConditionalLock


@pytest.mark.parametrize(("large", "expected"), [(True, "aabbcc"), (False, "abcabc")])
async def test_only_large_work_waits(large, expected):
    lock, story = ConditionalLock(lambda: large), []

    async def work(name):
        async with lock.hold():
            story.append(name)
            await asyncio.sleep(0)
            story.append(name)

    await asyncio.gather(*map(work, "abc"))
    assert "".join(story) == expected


async def test_it_is_busy_between_two_holders_and_free_after_a_cancelled_one():
    lock = ConditionalLock(lambda: True)

    async def work():
        async with lock.hold():
            await asyncio.Event().wait()

    async with lock.hold():
        waiting = asyncio.create_task(work())
        await asyncio.sleep(0)
    assert lock.busy
    waiting.cancel()
    await asyncio.wait([waiting])
    assert not lock.busy


async def test_the_thread_of_a_cancelled_holder_still_keeps_the_next_one_out():
    lock, may_end, story = ConditionalLock(lambda: True), threading.Event(), []

    def build():
        may_end.wait()
        story.append("built")

    async def work(job):
        async with lock.hold():
            await lock.in_thread(job)

    first = asyncio.create_task(work(build))
    await asyncio.sleep(0.01)
    first.cancel()
    await asyncio.wait([first])
    assert lock.busy
    second = asyncio.create_task(work(lambda: story.append("next")))
    await asyncio.sleep(0.05)
    may_end.set()
    await second
    assert (story, lock.busy) == (["built", "next"], False)
