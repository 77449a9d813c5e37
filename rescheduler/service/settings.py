"""The config as it changes under a running service. After a bad edit the last good one stays."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Raw

from rescheduler.cluster import kinds
from rescheduler.cluster.decoding.wire import Json
from rescheduler.config.parse import parse_policy, policy_from_data
from rescheduler.config.policy import Policy
from rescheduler.errors import UserError
from rescheduler.files.text import read_text
from rescheduler.kube.client import Api
from rescheduler.kube.events import record
from rescheduler.kube.installed import NAME, config_title, sparing
from rescheduler.kube.watch import Watch
from rescheduler.service.metrics import Metrics

log = logging.getLogger(__name__)

_POLL = 0.5


class Settings:
    """Keeps `policy` current: from a file if one is given, and else from the ConfigMap."""

    def __init__(
        self, api: Api, namespace: str, file: Path | None, metrics: Metrics, installed: bool
    ) -> None:
        """Starts with the defaults. `installed` says that manifests gave us a ConfigMap."""
        self._installed = installed
        self._api, self._namespace, self._file, self._metrics = api, namespace, file, metrics
        self._config_map: Json = {}
        self._problem = ""
        self.policy = Policy()
        self.listeners: list[Callable[[], None]] = []

    async def load(self) -> None:
        """Reads the config at start-up, and raises a UserError if it is invalid."""
        if self._file is None:
            path = kinds.CONFIG_MAP.path(self._namespace, NAME)
            self._config_map = await self._api.find(path) or {}
        self.policy = sparing(self._parse(self._source()), self._namespace)

    async def run(self) -> None:
        """Follows edits until it is cancelled, and calls `listeners` when the policy changes."""
        async with asyncio.TaskGroup() as tasks:
            if self._file is None:
                watch = Watch(
                    self._api,
                    kinds.CONFIG_MAP,
                    self,
                    namespace=self._namespace,
                    field_selector=f"metadata.name={NAME}",
                )
                tasks.create_task(watch.run(), name="watch the config")
            await self._follow()

    async def _follow(self) -> None:
        seen: str | Json | None = None
        applied = seen
        while True:
            await asyncio.sleep(_POLL)
            try:
                previous, seen = seen, self._source()
                # A file that is being saved can be empty for a moment, which reads as all defaults.
                if (seen != applied or self._problem) and (seen == previous or self._file is None):
                    self._adopt(sparing(self._parse(seen), self._namespace))
                    applied = seen
            except UserError as error:
                await self._reject(str(error))

    def _source(self) -> str | Json:
        return read_text(self._file, "config") if self._file else self._config_map.get("data") or {}

    def _parse(self, source: str | Json) -> Policy:
        if isinstance(source, str):
            return parse_policy(source, str(self._file))
        name = config_title(self._namespace)
        if self._config_map:
            return policy_from_data(source, name)
        if self._installed:
            # It was deleted, and may have protected pods that the defaults would move.
            log.warning("The %s is missing, so no pod is moved until it is there", name)
            return Policy(mode="observe")
        return Policy()

    def _adopt(self, policy: Policy) -> None:
        self._problem = ""
        self._metrics.config_valid.set(1)
        if policy != self.policy:
            self.policy = policy
            log.info("The config has changed", extra={"facts": {"mode": policy.mode}})
            for listener in self.listeners:
                listener()

    async def _reject(self, problem: str) -> None:
        if problem == self._problem:
            return
        self._problem = problem
        self._metrics.config_errors.inc()
        self._metrics.config_valid.set(0)
        message = f"{problem}. The last good config stays in force."
        log.error(message)
        about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": self._namespace}
        about |= {"name": NAME, "uid": self._config_map.get("metadata", {}).get("uid", "")}
        await record(self._api, about, "InvalidConfig", message, warning=True)

    def begin(self) -> None:
        """Does nothing: as the sink of a watch, we only ever replace the one object."""

    def commit(self) -> None:
        """Does nothing: a ConfigMap that has vanished is kept, for the reason in `drop`."""

    def listed(self, item: Raw) -> None:
        """Keeps the ConfigMap that the watch delivers."""
        self._config_map = msgspec.json.decode(item)

    put = listed

    def drop(self, item: Raw) -> None:
        """Keeps the last config: falling back to the defaults could turn `observe` into `auto`."""
        log.warning("The ConfigMap %s was deleted; its last config stays in force", NAME)
