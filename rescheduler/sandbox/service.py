"""The real `rescheduler run`, as a process of its own under the shipped service account."""

import asyncio
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import aiohttp
import msgspec
import yaml
from prometheus_client.parser import text_string_to_metric_families

from rescheduler.cluster import kinds
from rescheduler.cluster.records.moves import Move
from rescheduler.config.parse import CONFIG_MAP_KEY
from rescheduler.errors import UserError
from rescheduler.kube.installed import NAME, REGISTRATION, find_namespace
from rescheduler.sandbox.box import Sandbox
from rescheduler.sandbox.polling import until
from rescheduler.sandbox.processes import free_port
from rescheduler.webhook.registration import client_config_patch

# Runs the command, but stops it if its standard input closes, as it does when we are killed.
# As in the image, it has no SciPy, which numba loads wherever it finds it.
_TETHERED = """
import os, sys, threading
sys.modules["scipy"] = None
from rescheduler.cli import main
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
main()
"""


async def configure(box: Sandbox, config: Mapping[str, Any] | str) -> None:
    """Replaces the config in the ConfigMap of an installed sandbox."""
    text = config if isinstance(config, str) else yaml.safe_dump(dict(config))
    path = kinds.CONFIG_MAP.path(await find_namespace(box.api), NAME)
    await box.api.patch(path, {"data": {CONFIG_MAP_KEY: text}})


class Service:
    """One replica of `rescheduler run`, as a child process that uses the sandbox.

    Entering waits until it is ready. `webhook_url` names a balancer before several replicas.
    `python` is the command of the interpreter that has the release to run.
    """

    def __init__(
        self,
        box: Sandbox,
        *flags: str | Path,
        kubeconfig: Path | None = None,
        webhook_url: str | None = None,
        python: Sequence[str | Path] = (sys.executable,),
    ) -> None:
        self._python = python
        self.box, self._flags, self._kubeconfig = box, flags, kubeconfig
        self.address = f"127.0.0.1:{free_port()}"
        self.webhook_port = free_port()
        self._webhook_url = webhook_url or f"https://127.0.0.1:{self.webhook_port}"
        self._log = box.kubeconfig.parent / f"rescheduler-{self.webhook_port}.log"

    @property
    def log(self) -> str:
        """All that the process has printed, across restarts."""
        return self._log.read_text()

    @property
    def leading(self) -> bool:
        """Whether this replica is the leader.

        It is read from the log, so that a test can ask and act with no await between.
        """
        log = self._log.read_bytes()[self._logged_before :]
        alive = self.process.returncode is None
        return alive and log.rfind(b"Leading as") > log.rfind(b"Stopped leading")

    async def __aenter__(self) -> Self:
        await self.start()
        try:
            await until(self.ready, 180, "the service to be ready")
        except BaseException:
            await self.stop(signal.SIGKILL)
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Starts the process, without waiting until it is ready."""
        if self._kubeconfig is None:
            self._kubeconfig = await self.box.kubeconfig_for(
                await find_namespace(self.box.api), NAME
            )
        await self.register()
        with self._log.open("ab") as log:
            self._logged_before = log.tell()
            self.process = await asyncio.create_subprocess_exec(
                *(*self._python, "-c", _TETHERED, "run", "--kubeconfig", self._kubeconfig),
                *("--listen", self.address, "--webhook-url", self._webhook_url),
                *("--webhook-listen", f"127.0.0.1:{self.webhook_port}", *self._flags),
                stdin=asyncio.subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    async def register(self) -> None:
        """Points the webhook at this process, which its own account may not do."""
        if found := await self.box.api.find(REGISTRATION):
            present = found["webhooks"][0]["clientConfig"]
            if present.get("url") != self._webhook_url:
                wanted = {"url": self._webhook_url, "caBundle": present.get("caBundle")}
                await self.box.api.patch(REGISTRATION, client_config_patch(wanted))

    async def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals the process, waits for it to exit, and returns its status."""
        if self.process.returncode is None:
            self.process.send_signal(how)
        return await self.process.wait()

    def _require_running(self) -> None:
        if self.process.returncode is not None:
            raise UserError(f"The service exited with {self.process.returncode}:\n{self.log}")

    async def get(self, route: str) -> tuple[int, str]:
        """Returns the HTTP status and body of a route, or status 0 if nothing answers."""
        self._require_running()
        try:
            async with aiohttp.request("GET", f"http://{self.address}{route}") as response:
                return response.status, await response.text()
        except aiohttp.ClientError:
            return 0, ""

    async def ready(self) -> bool:
        """Returns whether the readiness probe passes."""
        return (await self.get("/readyz"))[0] == 200

    async def metric(self, name: str, **labels: str) -> float:
        """Sums the samples of `rescheduler_<name>` that have these labels."""
        lines = (await self.get("/metrics"))[1].splitlines(keepends=True)
        # Tests poll this, and parsing the whole page is dear.
        wanted = "".join(line for line in lines if line.startswith(f"rescheduler_{name}"))
        families = text_string_to_metric_families(wanted)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"rescheduler_{name}" and labels.items() <= sample.labels.items()
        )

    async def moves(self) -> list[Move]:
        """Lists all Moves: the finished ones in the order that they ended, then the rest."""
        found = msgspec.convert((await self.box.api.get(kinds.MOVE.path()))["items"], list[Move])
        return sorted(found, key=lambda move: (move.open, move.finished))
