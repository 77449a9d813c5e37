"""TCP relays on loopback, which can fail as a network does."""

import asyncio
import contextlib
import itertools
from pathlib import Path

from rescheduler.sandbox.service import Service


class Balancer:
    """Stands before replicas as their Service would. `delay` holds back all that they answer."""

    def __init__(self):
        self.ports, self.delay = [], 0
        self._turns, self._ends, self._tasks = itertools.count(), [], set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"https://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.hang_up()
        await asyncio.gather(*self._tasks)

    def replica(self, box, *flags, **options):
        service = Service(box, *flags, webhook_url=self.url, **options)
        self.ports.append(service.webhook_port)
        return service

    def hang_up(self):
        """The API server keeps its connections, so only this makes it meet another replica."""
        while self._ends:
            self._ends.pop().transport.abort()

    async def _serve(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        task.add_done_callback(self._tasks.discard)
        self._ends.append(writer)
        first = next(self._turns) % len(self.ports)
        for port in self.ports[first:] + self.ports[:first]:
            with contextlib.suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                self._ends.append(far_writer)
                await asyncio.gather(
                    self._copy(reader, far_writer, False), self._copy(far_reader, writer, True)
                )
                break
        writer.close()

    async def _copy(self, reader, writer, answers):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                await asyncio.sleep(self.delay if answers else 0)
                writer.write(data)
        writer.close()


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
