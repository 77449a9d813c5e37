"""Sends JSON requests to the API server, with timeouts, a rate limit and retries."""

import asyncio
import copy
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import aiohttp
import msgspec

from rescheduler.cluster.decoding.wire import Json
from rescheduler.kube.failures import ApiError, Unreachable

if TYPE_CHECKING:
    from rescheduler.kube.credentials import Credentials

Param = str | int

USER_AGENT = "rescheduler"
TIMEOUT = 30.0
CONNECT_TIMEOUT = 10.0
THROTTLED_RETRIES = 4
MAX_RETRY_AFTER = 10
_SPACING = 0.002


@asynccontextmanager
async def connect(
    kubeconfig: Path | None = None,
    context: str | None = None,
    *,
    qps: float = 50,
    compressed: bool = True,
) -> AsyncIterator["Api"]:
    """Opens a client of the API server, and closes it when the block ends.

    Without `kubeconfig` it tries $KUBECONFIG, then ~/.kube/config, then the pod's service account.
    """
    # Not at the top: kubernetes-asyncio is slow to import, and a plan from files needs none of it.
    from rescheduler.kube.credentials import Credentials

    async with aclosing(Credentials(kubeconfig, context)) as credentials:
        await credentials.current()
        yield Api(credentials, _TokenBucket(qps), compressed)


class _TokenBucket:
    def __init__(self, qps: float) -> None:
        self._qps = qps
        self._tokens = self._burst = max(1.0, 2 * qps)
        self._next = 0.0
        self._filled = time.monotonic()

    async def take(self) -> None:
        """Waits until one more request fits within the rate."""
        now = time.monotonic()
        # A negative balance serves callers in order with no lock.
        self._tokens = min(self._burst, self._tokens + (now - self._filled) * self._qps) - 1
        self._filled = now
        # Even a burst is spread out, or its answers would hold up the webhook together.
        turn = max(now - self._tokens / self._qps, now, self._next)
        self._next = turn + _SPACING * (self._qps < 1 / _SPACING)
        if turn > now:
            await asyncio.sleep(turn - now)


class Api:
    """A client of the API server that sends and returns plain JSON.

    Paths come from `Kind.path()`. Every failure is a `UserError`.
    """

    def __init__(
        self,
        credentials: "Credentials",
        bucket: _TokenBucket | None,
        compressed: bool,
        timeout: float = TIMEOUT,
    ) -> None:
        self._credentials = credentials
        self._bucket = bucket
        self._compressed = compressed
        self._timeout = timeout
        self._retries = THROTTLED_RETRIES

    def urgent(self, timeout: float) -> "Api":
        """Returns a client on the same connections, with this timeout and no rate limit."""
        return Api(self._credentials, None, self._compressed, timeout)

    def without_retries(self) -> Self:
        """Returns a client like this one, which raises when it is throttled."""
        client = copy.copy(self)
        client._retries = 0
        return client

    async def get(self, path: str, **params: Param) -> Json:
        """Returns the object or list at `path`, decoded."""
        return await self.request("GET", path, params=params)

    async def get_raw(self, path: str, **params: Param) -> bytes:
        """Returns the undecoded body at `path`."""
        async with self._exchange("GET", path, params) as response:
            return await response.read()

    async def find(self, path: str) -> Json | None:
        """Returns the object at `path`, or None if there is none."""
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, path: str, body: Json, *, dry_run: bool = False) -> Json:
        """Posts an object to `path` and returns the server's answer."""
        return await self.request("POST", path, body, params={"dryRun": "All" if dry_run else ""})

    async def replace(self, path: str, body: Json) -> Json:
        """Replaces the object at `path`. A stale `resourceVersion` raises a 409."""
        return await self.request("PUT", path, body)

    async def patch(self, path: str, body: Json | list[Json], *, dry_run: bool = False) -> Json:
        """Patches the object at `path`: a list is a JSON patch, and a dict a merge patch."""
        media = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        params = {"dryRun": "All" if dry_run else ""}
        return await self.request("PATCH", path, body, media=media, params=params)

    async def delete(self, path: str, *, uid: str | None = None, grace: int | None = None) -> Json:
        """Deletes the object at `path`, and returns `{}` if it was already gone.

        With `uid`, another object under the same name raises a 409.
        """
        options = {"preconditions": {"uid": uid} if uid else None, "gracePeriodSeconds": grace}
        try:
            return await self.request("DELETE", path, options)
        except ApiError as error:
            if error.status == 404:
                return {}
            raise

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        media: str = "json",
        params: Mapping[str, Param] | None = None,
    ) -> Json:
        """Sends a request of any method and returns the decoded answer."""
        async with self._exchange(method, path, params or {}, body, media) as response:
            return msgspec.json.decode(await response.read(), type=Json)

    @asynccontextmanager
    async def stream(self, path: str, **params: Param) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the chunks of a response as they arrive.

        The timeout bounds the wait for each chunk, not the whole response.
        """
        async with self._exchange("GET", path, params, streaming=True) as response:
            yield response.content.iter_any()

    @asynccontextmanager
    async def _exchange(
        self,
        method: str,
        path: str,
        params: Mapping[str, Param],
        body: object = None,
        media: str = "json",
        streaming: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request and yields the successful response, or raises.

        It retries only what the server did not process: throttled or unauthenticated requests.
        """
        timeout = aiohttp.ClientTimeout(
            total=None if streaming else self._timeout,
            connect=min(CONNECT_TIMEOUT, self._timeout),
            sock_read=self._timeout,
        )
        headers = {
            "Accept": "application/json",
            "Accept-Encoding": "gzip" if self._compressed else "identity",
            "Content-Type": f"application/{media}",
            "User-Agent": USER_AGENT,
        }
        for attempt in range(THROTTLED_RETRIES + 1):
            if self._bucket:
                await self._bucket.take()
            access = await self._credentials.current()
            try:
                async with access.transport.request(
                    method,
                    access.server + path,
                    {key: value for key, value in params.items() if value != ""},
                    [*headers.items(), *access.headers],
                    body,
                    timeout,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    refusal = ApiError(method, path, response.status, await response.read())
            except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
                raise _unreachable(access.server, error) from error
            if refusal.status == 401 and attempt == 0:
                self._credentials.reject(access)
            elif refusal.throttled and attempt < self._retries:
                asked = response.headers.get("Retry-After", "")
                await asyncio.sleep(min(int(asked) if asked.isdigit() else 1, MAX_RETRY_AFTER))
            else:
                raise refusal


def _unreachable(server: str, error: Exception) -> Unreachable:
    remedy = "Check that the cluster is up and that the kubeconfig names the right one."
    if isinstance(error, TimeoutError):
        cause = "it did not answer in time"
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = f"its certificate is not trusted ({error.certificate_error})"
        remedy = "Check certificate-authority in the kubeconfig."
    elif isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        cause = "connection refused" if refused else str(error.os_error)
    elif isinstance(error, msgspec.DecodeError):
        cause = "the answer is not Kubernetes JSON"
    else:
        cause = f"the connection broke ({type(error).__name__})"
    return Unreachable(f"Cannot reach the API server at {server}: {cause}. {remedy}")
