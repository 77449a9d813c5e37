"""Sends HTTP requests through the REST client of kubernetes-asyncio."""

import contextlib
import ipaddress
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec
from kubernetes_asyncio.client.rest import RESTClientObject
from multidict import CIMultiDict

# The library's 2 MiB would let one chunk of a watch hold up the webhook and the lease.
_READ_BUFFER = 1 << 18


class Transport:
    """A pool of connections to one API server, with fixed certificates.

    It uses the library's REST client directly, because its `ApiClient` keeps one value for each
    header and `Impersonate-Group` repeats.
    """

    def __init__(self, configuration: Any) -> None:
        self._settings = _settings(configuration)
        self.open_requests = 0
        # Each watch holds a connection, so a cap on them could starve the lease.
        configuration.connection_pool_maxsize = 0
        # Python 3.13 demands extensions that many cluster CAs lack and kubectl does not need.
        configuration.disable_strict_ssl_verification = True
        # aiohttp would send ~/.netrc's password, and knows no address ranges in NO_PROXY.
        configuration.trust_env = False
        configuration.proxy = configuration.proxy or _proxy_from_environment(configuration.host)
        # Its annotations ask for dicts, where any mapping will do.
        rest: Any = RESTClientObject(configuration)
        rest.pool_manager = _Session(rest.pool_manager)
        self._rest = rest

    def matches(self, configuration: Any) -> bool:
        """Returns whether `configuration` has the server, proxy and certificates of this pool."""
        return _settings(configuration) == self._settings

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        url: str,
        params: Mapping[str, str | int],
        headers: Iterable[tuple[str, str]],
        body: object,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends one request and yields the response, unread and whatever its status."""
        self.open_requests += 1
        try:
            response = await self._rest.request(
                method,
                url,
                query_params=params,
                headers=CIMultiDict(headers),
                # The library encodes with `json`, which knows neither Structs nor `Raw`.
                body=msgspec.json.decode(msgspec.json.encode(body)),
                _preload_content=False,
                _request_timeout=timeout,
            )
            async with response:
                yield response
        finally:
            self.open_requests -= 1

    async def close(self) -> None:
        """Closes every connection, including those with a request in flight."""
        await self._rest.close()


class _Session:
    """The library's aiohttp session, with the two request options that it has no setting for."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self.close = session.close

    async def request(self, **options: Any) -> aiohttp.ClientResponse:
        # Following a redirect would present our client certificate to another host.
        return await self._session.request(
            **options, allow_redirects=False, read_bufsize=_READ_BUFFER
        )


def _settings(configuration: Any) -> tuple[object, ...]:
    """Returns what a pool depends on. Files count by content, as they are rotated in place."""
    files = configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
    return (
        configuration.host,
        configuration.proxy,
        configuration.tls_server_name,
        configuration.verify_ssl,
        *(file and Path(file).read_bytes() for file in files),
    )


def _proxy_from_environment(server: str) -> str | None:
    """Returns the proxy by the rules of Go: none for loopback, and NO_PROXY may hold ranges."""
    url = urlsplit(server)
    proxies = urllib.request.getproxies_environment()
    if url.hostname == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    for exempt in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.hostname or "") in ipaddress.ip_network(exempt.strip()):
                return None
    return proxies.get(url.scheme)
