"""One sandbox for the whole run, emptied before each test that asks for it."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path

import pytest

from rescheduler.sandbox import Sandbox
from rescheduler.sandbox.service import Service
from tests.kit.service import Stage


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


class Relay:
    """A path to the API server that can die silently, as a forgetful NAT gateway makes it."""

    def __init__(self, port: int, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig
        self._port = port
        self._frozen = False
        self._ends: list[asyncio.StreamWriter] = []

    def freeze(self) -> None:
        self._frozen = True

    def thaw(self) -> None:
        """Breaks the old connections, which have lost bytes, and lets new ones through."""
        self._frozen = False
        while self._ends:
            self._ends.pop().transport.abort()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._ends.append(writer)
        with contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._ends.append(far_writer)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                if not self._frozen:
                    writer.write(data)
        if not self._frozen:
            writer.close()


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
