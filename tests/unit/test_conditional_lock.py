"""Large work runs one piece at a time."""

import asyncio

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
