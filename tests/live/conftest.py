"""One sandbox for the whole run, emptied before each test that asks for it."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import pytest

from rescheduler.sandbox import Prometheus, Sandbox
from rescheduler.sandbox.service import Service
from tests.kit.in_process import InProcess
from tests.kit.proxies import Relay
from tests.kit.service import cycles, steering_works
from tests.kit.stage import Stage


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Puts each file's tests of the shared service together, since any other test stops it."""
    files = {path: rank for rank, path in enumerate(dict.fromkeys(item.path for item in items))}
    items.sort(key=lambda item: (files[item.path], "service" not in item.fixturenames))


@pytest.fixture(scope="session")
async def sandbox() -> AsyncIterator[Sandbox]:
    async with Sandbox(prometheus=True) as running:
        yield running


@pytest.fixture(scope="session")
async def stage(sandbox: Sandbox) -> AsyncIterator[Stage]:
    stage = Stage(sandbox)
    yield stage
    await stage.stop_service()


@pytest.fixture
async def box(stage: Stage) -> Sandbox:
    """With nothing of ours installed, except perhaps the CRDs."""
    return await stage.bare()


@pytest.fixture
async def installed(stage: Stage) -> Sandbox:
    """With k8s/ applied and the config `STILL`, for a test that starts its own service."""
    return await stage.installed()


@pytest.fixture
async def service(stage: Stage) -> AsyncIterator[Service]:
    """A running service that tests share. It plans no move until `tune` is called."""
    running = await stage.service()
    before = len(running.log)
    yield running
    # Shown if the test fails.
    print(running.log[before:])
    assert "Traceback" not in running.log[before:]


@pytest.fixture
async def start_timed(installed: Sandbox) -> AsyncIterator[Callable[[], Awaitable[InProcess]]]:
    """Starts a service in this process, which is stopped after the test."""
    running = InProcess(installed)
    async with contextlib.AsyncExitStack() as stack:

        async def start() -> InProcess:
            await stack.enter_async_context(running)
            await steering_works(installed)
            await cycles(running, 1)
            return running

        yield start
        print(running.log)
    assert "Traceback" not in running.log


@pytest.fixture
async def timed(start_timed) -> InProcess:
    """A running service of the test's own, whose `clock` the test can turn."""
    return await start_timed()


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


@pytest.fixture
async def relay(sandbox: Sandbox, tmp_path: Path) -> AsyncIterator[Relay]:
    config = json.loads(sandbox.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    relay = Relay(int(cluster["server"].rpartition(":")[2]), tmp_path / "relayed.kubeconfig")
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        cluster["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        relay.kubeconfig.write_text(json.dumps(config))
        yield relay
        relay.thaw()


@pytest.fixture(scope="module")
async def lone_prometheus():
    async with Prometheus() as server:
        yield server


@pytest.fixture
async def server(lone_prometheus):
    """A Prometheus with no cluster."""
    await lone_prometheus.start()
    return lone_prometheus
