"""One sandbox for the whole run, emptied before each test that asks for it."""

import asyncio
from collections.abc import AsyncIterator

import pytest

from rescheduler.sandbox import Sandbox


@pytest.fixture(scope="session")
async def sandbox() -> AsyncIterator[Sandbox]:
    async with Sandbox(prometheus=True) as running:
        yield running


@pytest.fixture
async def box(sandbox: Sandbox) -> Sandbox:
    await sandbox.reset()
    return sandbox


@pytest.fixture(autouse=True)
async def no_leaked_tasks() -> AsyncIterator[None]:
    before = asyncio.all_tasks()
    yield
    started = asyncio.all_tasks() - before - {asyncio.current_task()}
    # The played kubelet's steps belong to the sandbox, which outlives the test.
    leaked = {task for task in started if not task.get_name().startswith("kubelet")}
    if leaked:
        # One that was told to stop, or that closes a connection, needs a moment more.
        _, leaked = await asyncio.wait(leaked, timeout=1)
    for task in leaked:
        task.cancel()
    assert not leaked, f"The test left tasks running: {leaked}"
