"""All that planning reads, kept current by one watch for each kind, or listed once."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.limits import MOST, require_within_limit
from rescheduler.cluster.snapshot import SOURCES, Snapshot, Source
from rescheduler.cluster.store import Store
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError
from rescheduler.kube.watch import Watch, list_pages

# Is told of each step of long work, in words.
Progress = Callable[[str], None]

_POLL = 0.05


def _denied(error: UserError | None) -> bool:
    return isinstance(error, ApiError) and error.status in (403, 404)


async def _count(api: Api, kind: Kind) -> None:
    """Refuses a cluster that is too large before any of it is read."""
    first = await api.get(kind.path(), limit=1)
    require_within_limit(kind, 1 + first.get("metadata", {}).get("remainingItemCount", 0))


class InformerCache:
    def __init__(self, api: Api, *, silence: float = 45.0) -> None:
        self.store = Store()
        self._api = api
        self.watches = {
            kind: Watch(api, kind, table, silence=silence)
            for kind, table in self.store.tables.items()
        }

    async def check(self) -> None:
        """Raises one error for the first thing that would keep us from ever syncing."""
        for source in SOURCES:
            if not source.without:
                await _count(self._api, source.kind)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for kind, watch in self.watches.items():
                tasks.create_task(watch.run(), name=f"watch {kind.plural}")

    async def first_sync(self) -> None:
        while not self.synced:
            for source in SOURCES:
                error = self.watches[source.kind].error
                if error and _denied(error) and not source.without:
                    raise error
            await asyncio.sleep(_POLL)

    def _forgone(self, source: Source) -> bool:
        return bool(source.without) and _denied(self.watches[source.kind].error)

    @property
    def unsynced(self) -> list[Kind]:
        """Unknown is not empty: while there is one of these, nothing may be decided."""
        return [s.kind for s in SOURCES if not self.watches[s.kind].synced and not self._forgone(s)]

    @property
    def synced(self) -> bool:
        return not self.unsynced

    def snapshot(self, **measured: Any) -> Snapshot:
        forgone = [source for source in SOURCES if self._forgone(source)]
        taken = self.store.snapshot(unreadable=frozenset(s.kind for s in forgone), **measured)
        return replace(taken, **{source.table: {} for source in forgone})

    async def catch_up(self, seen: Callable[[Snapshot], object], timeout: float = 5.0) -> bool:
        """Waits for a write of our own to come back through the watch."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not seen(self.store.view()):
                    await asyncio.sleep(_POLL / 5)
                return True
        return False


async def read_once(api: Api, progress: Progress = lambda step: None) -> Snapshot:
    """By plain lists. It needs nothing of ours in the cluster."""
    store, unreadable = Store(), set()
    for kind in MOST:
        await _count(api, kind)
    for kind, table in store.tables.items():
        try:
            async for page in list_pages(api, kind):
                for item in page:
                    table.put(item)
                progress(f"Reading {kind.plural}: {len(table.records):,}")
        except ApiError as error:
            if not _denied(error) or not (table.source.without or kind in kinds.OURS):
                raise
            if table.source.without:
                unreadable.add(kind)
    return store.snapshot(unreadable=frozenset(unreadable))
