"""Reads the objects that planning needs, either continuously by watches or once by lists."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.records.versions import Version, server_version
from rescheduler.cluster.store.limits import MOST, require_within_limit
from rescheduler.cluster.store.snapshot import SOURCES, Snapshot
from rescheduler.cluster.store.tables import Store
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError, passes
from rescheduler.kube.permissions import served
from rescheduler.kube.watch import Watch, list_pages

# A callback that gets a description of each step of a long read.
Progress = Callable[[str], None]

_ESSENTIAL = tuple(source.kind for source in SOURCES if not source.without)
_POLL = 0.05
# The server walks all the rest of its cache for each page, so they should be few. One of pods is
# about 12 MB, and a watch holds two at a time.
_PAGE_SIZE = 2000
# How often to ask whether an add-on's CRD has come or gone, and how soon again after a failure.
_DISCOVERY, _DISCOVERY_RETRY = 10.0, 1.0
# How often to ask whether the API server has been upgraded.
_VERSION_CHECK = 600.0


def _denied(error: UserError | None) -> bool:
    return isinstance(error, ApiError) and error.status in (403, 404)


async def _check_size(api: Api, kind: Kind) -> None:
    """Raises if the cluster has too many objects of this kind, before they are listed."""
    first = await api.get(kind.path(), limit=1)
    require_within_limit(kind, 1 + first.get("metadata", {}).get("remainingItemCount", 0))


async def read_version(api: Api) -> Version | None:
    """Returns the API server's release, or None if it does not say."""
    try:
        return server_version(await api.get("/version"))
    except UserError:
        return None


class InformerCache:
    """An in-memory copy of the objects that planning reads, with one watch for each kind."""

    def __init__(self, api: Api, *, silence: float = 45.0) -> None:
        self.store = Store()
        self._api, self._silence = api, silence
        # An add-on's kind has one only while its CRD is installed.
        self.watches = {
            kind: Watch(
                api,
                kind,
                table,
                field_selector=table.source.field_selector,
                silence=silence,
                page_size=_PAGE_SIZE,
            )
            for kind, table in self.store.tables.items()
            if kind not in kinds.ADD_ONS
        }
        self._undiscovered = set(kinds.ADD_ONS)
        self._version: Version | None = None

    async def check(self) -> None:
        """Raises if a required kind cannot be listed or has too many objects."""
        for source in SOURCES:
            if not source.without:
                await _check_size(self._api, source.kind)

    async def run(self) -> None:
        """Runs all the watches until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for kind, watch in self.watches.items():
                tasks.create_task(watch.run(), name=f"watch {kind.plural}")
            for kind in kinds.ADD_ONS:
                tasks.create_task(self._watch_add_on(kind), name=f"discover {kind.plural}")
            tasks.create_task(self._follow_version(), name="read the version")

    async def _follow_version(self) -> None:
        while True:
            self._version = await read_version(self._api) or self._version
            await asyncio.sleep(_VERSION_CHECK)

    async def _watch_add_on(self, kind: Kind) -> None:
        """Watches a kind whenever the API server serves it."""
        table = self.store.tables[kind]
        while True:
            await self._until_served(kind, True)
            watch = self.watches[kind] = Watch(self._api, kind, table, silence=self._silence)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(watch.run(), name=f"watch {kind.plural}")
                await self._until_served(kind, False)
                watching.cancel()
            del self.watches[kind]
            table.begin()
            table.commit()

    async def _until_served(self, kind: Kind, wanted: bool) -> None:
        """Asks discovery until it gives the wanted answer. A failure to ask changes nothing."""
        while True:
            try:
                listed = await self._api.find(f"/apis/{kind.api_version}") or {}
                found = any(each["name"] == kind.plural for each in listed.get("resources") or ())
            except UserError as error:
                if kind in self._undiscovered and passes(error):
                    await asyncio.sleep(_DISCOVERY_RETRY)
                    continue
                # Where discovery is denied or broken, we find out by watching.
                found = kind in self._undiscovered or kind in self.watches
            self._undiscovered.discard(kind)
            if found == wanted:
                return
            await asyncio.sleep(_DISCOVERY)

    async def first_sync(self) -> None:
        """Waits until the cache is synced. Raises if a required kind is denied."""
        while not self.synced:
            for source in SOURCES:
                error = None if source.without else self.watches[source.kind].error
                if error and _denied(error):
                    raise error
            await asyncio.sleep(_POLL)

    def is_unreadable(self, kind: Kind) -> bool:
        """Whether an optional kind is set aside: it is denied, or it alone keeps failing."""
        watch = self.watches.get(kind)
        if kind in _ESSENTIAL or watch is None or watch.synced:
            return False
        if _denied(watch.error):
            return True
        # While the API server is down or starting, a failure says nothing of the kind.
        healthy_since = max(self.watches[each].synced_since for each in _ESSENTIAL)
        twice = len(watch.failures) > 1 and watch.failures[0] > healthy_since
        return twice and self.essentials_synced

    @property
    def essentials_synced(self) -> bool:
        """Whether the kinds that are not optional are current. A running Move needs no others."""
        return all(self.watches[kind].synced for kind in _ESSENTIAL)

    @property
    def unsynced(self) -> list[Kind]:
        """The kinds whose watch is not current, except optional ones that are set aside.

        Nothing may be planned while there is one, since its objects are unknown, not absent.
        """
        behind = (kind for kind, watch in self.watches.items() if not watch.synced)
        unknown = self._undiscovered.union(each for each in behind if not self.is_unreadable(each))
        return [source.kind for source in SOURCES if source.kind in unknown]

    @property
    def synced(self) -> bool:
        """Whether every kind is current, except optional ones that are set aside."""
        return not self.unsynced

    def snapshot(self, **measured: Any) -> Snapshot:
        """Returns a snapshot of the cache, in which the kinds that are set aside are empty.

        `measured` is passed on to `Store.snapshot`.
        """
        skipped = [source for source in SOURCES if self.is_unreadable(source.kind)]
        taken = self.store.snapshot(unreadable=frozenset(s.kind for s in skipped), **measured)
        return replace(taken, version=self._version, **{source.table: {} for source in skipped})

    async def catch_up(self, seen: Callable[[Snapshot], object], timeout: float = 5.0) -> bool:
        """Waits until `seen` is true of the cache, and returns False on a timeout.

        Callers use it to wait for their own write to arrive through the watch.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not seen(self.store.view()):
                    await asyncio.sleep(_POLL / 5)
                return True
        return False


async def read_once(api: Api, progress: Progress = lambda step: None) -> Snapshot:
    """Lists every kind once and returns a snapshot.

    It works on a cluster where the rescheduler is not installed.
    """
    store, unreadable = Store(), set()
    for kind in MOST:
        await _check_size(api, kind)
    for kind, table in store.tables.items():
        try:
            async for page in list_pages(api, kind, field_selector=table.source.field_selector):
                for item in page:
                    table.put(item)
                progress(f"Reading {kind.plural}: {len(table.records):,}")
        except ApiError as error:
            optional = table.source.without and (_denied(error) or error.status == 500)
            if not (optional or (kind in kinds.OURS and _denied(error))):
                raise
            if table.source.without and (kind not in kinds.ADD_ONS or await served(api, kind)):
                unreadable.add(kind)
    return store.snapshot(unreadable=frozenset(unreadable), version=await read_version(api))
