"""Large work takes turns."""

import asyncio

import pytest

from rescheduler.runtime.turns import Turns


@pytest.mark.parametrize(("large", "expected"), [(True, "aabbcc"), (False, "abcabc")])
async def test_only_large_work_waits(large, expected):
    turns, story = Turns(lambda: large), []

    async def work(name):
        async with turns.take():
            story.append(name)
            await asyncio.sleep(0)
            story.append(name)

    await asyncio.gather(*map(work, "abc"))
    assert "".join(story) == expected


async def test_it_is_busy_between_two_turns_and_free_after_a_cancelled_one():
    turns = Turns(lambda: True)

    async def work():
        async with turns.take():
            await asyncio.Event().wait()

    async with turns.take():
        waiting = asyncio.create_task(work())
        await asyncio.sleep(0)
    assert turns.busy
    waiting.cancel()
    await asyncio.wait([waiting])
    assert not turns.busy
