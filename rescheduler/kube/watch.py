"""Lists and watches the objects of one kind, and passes each change to a sink."""

import asyncio
import logging
import math
import random
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import NoReturn, Protocol

import msgspec
from msgspec import Raw, Struct

from rescheduler.cluster.decoding.wire import at_or_after
from rescheduler.cluster.kinds import Kind
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.failures import ApiError, Unreachable

log = logging.getLogger(__name__)

PAGE_SIZE = 500
# Objects decoded before the webhook and the lease get a turn.
_YIELD_EVERY = 25
FIRST_BACKOFF = 0.2
MAX_BACKOFF = 10.0


class Sink(Protocol):
    """The receiver of a watch's lists and events.

    An item is a view of a large buffer: decode it or `copy()` it, but do not keep it. Listed items
    of built-in kinds carry no `kind` or `apiVersion`.
    """

    def begin(self) -> None:
        """Starts a new list, and discards any earlier one that was not committed."""

    def listed(self, item: Raw) -> None:
        """Adds an object to the list in progress."""

    def commit(self) -> None:
        """Replaces the sink's contents with the completed list."""

    def put(self, item: Raw) -> None:
        """Stores an object that was added or modified."""

    def drop(self, item: Raw) -> None:
        """Removes an object that was deleted."""


class _Metadata(Struct, gc=False):
    version: str = msgspec.field(name="resourceVersion", default="")
    token: str = msgspec.field(name="continue", default="")


class _Versioned(Struct, gc=False):
    metadata: _Metadata


class _Page(Struct, gc=False):
    metadata: _Metadata
    items: list[Raw] | None = None


class _Event(Struct, gc=False):
    type: str
    object: Raw


class _Status(Struct):
    code: int = 500


_decode_events = msgspec.json.Decoder(_Event).decode_lines


async def list_pages(
    api: Api, kind: Kind, *, namespace: str = "", field_selector: str = "", label_selector: str = ""
) -> AsyncIterator[list[Raw]]:
    """Yields the pages of one consistent list.

    A 410 means that the list outlasted the server's history, and must be started again.
    """
    selectors = {"fieldSelector": field_selector, "labelSelector": label_selector}
    async with aclosing(_pages(api, kind.path(namespace), selectors, PAGE_SIZE)) as pages:
        async for page in pages:
            yield page.items or []


async def _pages(
    api: Api, path: str, selectors: dict[str, str], page_size: int
) -> AsyncGenerator[_Page]:
    """Yields each page of a list while the next is already being fetched."""

    async def fetch(token: str) -> _Page:
        params = {"limit": str(page_size), "continue": token, **selectors}
        body = await api.get_raw(path, **params)
        try:
            return msgspec.json.decode(body, type=_Page)
        except ValueError as error:
            raise Unreachable(
                f"The answer to GET {path} is not a Kubernetes list. "
                "Check that the kubeconfig names an API server."
            ) from error

    page = await fetch("")
    while page.metadata.token:
        next_page = asyncio.create_task(fetch(page.metadata.token), name=path)
        try:
            await asyncio.sleep(0)
            yield page
            page = await next_page
        finally:
            next_page.cancel()
            await asyncio.gather(next_page, return_exceptions=True)
    yield page


class Watch:
    """A list-and-watch loop that keeps a sink current, like client-go's Reflector.

    `synced` says whether the sink is current. If a request failed, `error` says why it is not.
    """

    def __init__(
        self,
        api: Api,
        kind: Kind,
        sink: Sink,
        *,
        namespace: str = "",
        field_selector: str = "",
        label_selector: str = "",
        silence: float = 45.0,
        page_size: int | None = None,
    ) -> None:
        self.kind = kind
        self.synced = False
        self.error: UserError | None = None
        # By the monotonic clock: when it last came into sync, and its last two failures since.
        self.synced_since = math.inf
        self.failures: deque[float] = deque(maxlen=2)
        self._api = api
        self._sink = sink
        self._path = kind.path(namespace)
        self._selectors = {"fieldSelector": field_selector, "labelSelector": label_selector}
        self._silence = silence
        self._page_size = page_size or PAGE_SIZE
        self._version = ""
        self._last_activity = time.monotonic()
        self._backoff = FIRST_BACKOFF

    @property
    def age(self) -> float:
        """The seconds since the server last sent anything.

        On a healthy watch it stays below `silence`, even if no object changes.
        """
        return time.monotonic() - self._last_activity

    async def run(self) -> NoReturn:
        """Lists and watches until cancelled, and retries failures with backoff."""
        while True:
            try:
                await (self._catch_up() if self._version else self._list())
                await self._follow()
            except UserError as error:
                self._record_error(error)
            self.synced = False
            await asyncio.sleep(self._backoff * random.uniform(0.5, 1))
            self._backoff = min(2 * self._backoff, MAX_BACKOFF)

    def _record_error(self, error: UserError) -> None:
        if isinstance(error, ApiError) and (
            error.status == 410 or error.caused_by("ResourceVersionTooLarge")
        ):
            log.info("The watch of %s has expired; listing again", self.kind.plural)
            self._version = ""
            return
        if str(error) != str(self.error):
            log.warning("Cannot watch %s: %s", self.kind.plural, error)
        self.error = error
        self.failures.append(time.monotonic())

    async def _list(self) -> None:
        self._sink.begin()
        version = ""
        listing = _pages(self._api, self._path, self._selectors, self._page_size)
        async with aclosing(listing) as pages:
            async for page in pages:
                self._last_activity = time.monotonic()
                version = page.metadata.version
                for count, item in enumerate(page.items or (), 1):
                    self._sink.listed(item)
                    if count % _YIELD_EVERY == 0:
                        await asyncio.sleep(0)
        self._sink.commit()
        self._version = version

    async def _catch_up(self) -> None:
        """Replays missed events in short watches, as the server marks no end of a backlog.

        We have caught up on passing the present version, or when a whole watch brings nothing.
        """
        api = self._api.urgent(self._silence)
        head = await api.get(self._path, limit=1, **self._selectors)
        present = head["metadata"]["resourceVersion"]
        while not at_or_after(self._version, present):
            before = self._version
            if await self._watch(seconds=1) and self._version == before:
                return
            await asyncio.sleep(FIRST_BACKOFF)

    async def _follow(self) -> None:
        """Watches until the server closes a connection early, as it does on a slow watcher."""
        # The server ends each watch well within `silence`, which is a quiet one's sign of life.
        while await self._watch(max(1, int(self._silence * random.uniform(0.4, 0.6))), live=True):
            self._backoff = FIRST_BACKOFF

    async def _watch(self, seconds: int, live: bool = False) -> bool:
        """Watches over one connection, and returns whether it lasted its full time."""
        started = time.monotonic()
        async with self._api.urgent(self._silence).stream(
            self._path,
            watch="true",
            allowWatchBookmarks="true",
            resourceVersion=self._version,
            timeoutSeconds=seconds,
            **self._selectors,
        ) as chunks:
            # Not before: the right to list does not bring the right to watch.
            if live and not self.synced:
                self.synced_since = time.monotonic()
                self.failures.clear()
            self.synced, self.error = live, None
            self._last_activity = time.monotonic()
            partial: list[bytes] = []
            async for chunk in chunks:
                self._last_activity = time.monotonic()
                lines, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    self.deliver(b"".join([*partial, lines]))
                    partial.clear()
                partial.append(rest)
                # Reading what is already buffered never gives other tasks a turn.
                await asyncio.sleep(0)
        self._last_activity = time.monotonic()
        return self._last_activity - started >= 0.9 * seconds

    def deliver(self, lines: bytes) -> None:
        """Passes complete lines of watch events to the sink, and records the last version."""
        last = None
        try:
            for event in _decode_events(lines):
                if event.type == "ERROR":
                    status = msgspec.json.decode(event.object, type=_Status)
                    raise ApiError("WATCH", self._path, status.code, bytes(event.object))
                if event.type == "DELETED":
                    self._sink.drop(event.object)
                elif event.type != "BOOKMARK":
                    self._sink.put(event.object)
                last = event.object
        finally:
            if last is not None:
                self._version = msgspec.json.decode(last, type=_Versioned).metadata.version
