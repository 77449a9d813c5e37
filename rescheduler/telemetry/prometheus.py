"""Instant queries against Prometheus, or anything that speaks its API."""

import asyncio
import base64
import ssl
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec
from msgspec import Raw, Struct

from rescheduler.config.telemetry import Prometheus
from rescheduler.errors import UserError
from rescheduler.files.text import read_text

# After decompression. About 700,000 pairs of pods.
MAX_ANSWER_BYTES = 128 << 20

_LOGIN = "check prometheus.bearerTokenFile, username and passwordFile, and any tenant header"
_ADDRESS = "set prometheus.url to the base address, with its scheme and any path prefix"
_REMEDIES = {
    400: "check the query, and whether prometheus.url needs https",
    401: _LOGIN,
    403: _LOGIN,
    404: _ADDRESS,
    405: _ADDRESS,
    422: "check the query; if it reads too much, raise that limit or shorten traffic.window",
}


class QueryError(UserError):
    """A failed query, told in one clause for the cause and one for the remedy.

    The message is free of credentials.
    """


class TooLargeError(QueryError):
    """A query that the server cannot carry out, as one that reads too many samples."""


class Row(NamedTuple):
    """One series of an instant vector."""

    labels: dict[str, str]
    value: float


class Answer(NamedTuple):
    """The result of a query, with the server's warnings about it."""

    rows: list[Row]
    # A warning for the user, if the server says that rows may be missing.
    partial: str = ""
    # The engine's doubts about the query itself.
    remarks: tuple[str, ...] = ()


_Reader = Callable[[Iterator[Row]], Iterable[Row]]


class _Sample(Struct):
    metric: dict[str, str] = {}
    # A native histogram has none.
    value: tuple[float, str] = (0, "NaN")


class _Data(Struct, rename="camel"):
    result_type: str = "vector"
    result: list[Raw] | None = None


class _Body(Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False  # VictoriaMetrics says it this way.


def span(seconds: float) -> str:
    """Formats seconds as a PromQL duration."""
    return f"{seconds:.0f}s" if seconds >= 1 and seconds % 1 == 0 else f"{seconds * 1e3 or 1:.0f}ms"


def mean_rate(selector: str, seconds: float) -> str:
    """Builds the PromQL for each counter's growth per second, as a mean over the whole span.

    Prometheus's `rate` is just this, but VictoriaMetrics's divides by the life of the series.
    There a pod and its replacement would each count in full.
    """
    return f"increase({selector}[{span(seconds)}]) / {seconds:.3f}"


async def query(
    config: Prometheus, promql: str, read: _Reader = iter, at: float | None = None
) -> Answer:
    """Runs an instant query, now or `at` a Unix time, or raises QueryError.

    Credentials are read for each query, so that rotated ones take effect. `read` gets the rows one
    at a time and yields those to keep, so that a caller can keep a large answer in less room.
    """
    server = await asyncio.to_thread(_Server, config)
    status, body = await server.post({"query": promql} | ({"time": f"{at:.3f}"} if at else {}))
    return await asyncio.to_thread(server.decode, status, body, read)


class _Server:
    def __init__(self, config: Prometheus) -> None:
        try:
            url = urlsplit(config.url.strip())
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError
            # An unescaped / ? or # in a password makes part of it look like the host and path.
            if "@" in url.path + url.query + url.fragment:
                raise ValueError
        except ValueError:
            # Not quoted: it may hold a password, and we cannot tell where.
            raise QueryError(
                "prometheus.url is not an address: write it as in http://prometheus.monitoring:9090"
            ) from None
        base = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
        self._base = base.removesuffix("/api/v1/query").removesuffix("/api/v1")
        self._parameters = url.query
        self._timeout = float(config.timeout)
        self._tls = _tls(config.ca_file)
        self._headers = {name.title(): value for name, value in config.headers.items()}
        password = unquote(url.password or "")
        if config.bearer_token_file:
            token = _secret(config.bearer_token_file, "prometheus.bearerTokenFile").strip()
            self._headers["Authorization"] = f"Bearer {token}"
        elif username := config.username or unquote(url.username or ""):
            if config.password_file:
                password = _secret(config.password_file, "prometheus.passwordFile")
            login = base64.b64encode(f"{username}:{password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        values = (value.rpartition(" ")[2] for value in self._headers.values())
        self._secrets = [password, url.query, *values]

    async def post(self, form: dict[str, str]) -> tuple[int, bytearray]:
        body = bytearray()
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(self._timeout)) as session,
                session.post(
                    f"{self._base}/api/v1/query?{self._parameters}",
                    data=form | ({"timeout": span(self._timeout)} if self._timeout else {}),
                    headers=self._headers,
                    ssl=self._tls,
                    # A redirect would carry prometheus.headers to whichever host it names.
                    allow_redirects=False,
                ) as response,
            ):
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise self._error(
                            f"sent more than the limit of {MAX_ANSWER_BYTES >> 20} MiB",
                            "use a traffic.query that sums by workload or drops small flows",
                        )
                return response.status, body
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self._error(*self._explain(error)) from None

    def _explain(self, error: Exception) -> tuple[str, str]:
        """Returns the cause and the remedy of a failed request.

        aiohttp's own messages can quote the URL and the headers, so none is passed on.
        """
        if isinstance(error, TimeoutError):
            return f"did not answer in {span(self._timeout)}", "raise prometheus.timeout"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", "unknown issuer")
            return f"has a certificate that is not trusted ({why})", "check prometheus.caFile"
        if isinstance(error, aiohttp.ClientSSLError):
            return "did not complete a TLS handshake", "check the scheme of prometheus.url"
        if isinstance(error, aiohttp.ClientConnectorError):
            refused = isinstance(error.os_error, ConnectionRefusedError)
            why = "connection refused" if refused else error.os_error.strerror
            return f"cannot be reached ({why})", "check that it is up, and prometheus.url"
        if isinstance(error, ValueError):
            return "cannot be asked", "look for stray characters in its URL, headers and token"
        return f"broke the connection ({type(error).__name__})", "check its log, and prometheus.url"

    def decode(self, status: int, content: bytearray, read: _Reader) -> Answer:
        if 300 <= status < 400:
            raise self._error(
                "answered with a redirect, which is never followed",
                "set prometheus.url to the final address, or set credentials if it is a login page",
            )
        remedy = _REMEDIES.get(status, "check its health and its log")
        try:
            body = msgspec.json.decode(content, type=_Body)
            if status != 200 or body.status != "success" or not body.data:
                cause = f"answered {status} ({self._quote(body.error)})"
                if status == 422:
                    raise TooLargeError(str(self._error(cause, remedy)))
                raise self._error(cause, remedy)
            if body.data.result_type != "vector":
                raise self._error(
                    f"answered with a {self._quote(body.data.result_type)}",
                    "make traffic.query give an instant vector, one row for each pair",
                )
            # Row by row: one call for the whole answer would hold the GIL, and so the event loop.
            samples = map(msgspec.json.Decoder(_Sample).decode, body.data.result or ())
            rows = list(read(Row(sample.metric, float(sample.value[1])) for sample in samples))
        except (msgspec.DecodeError, ValueError):
            if status == 200:
                raise self._error("sent something other than a query result", _ADDRESS) from None
            raise self._error(f"answered {status}", remedy) from None
        # The engine's own notes begin with "PromQL". Any other warning is a store that failed.
        warnings = [self._quote(warning) for warning in body.warnings or ()]
        failed = [warning for warning in warnings if not warning.startswith("PromQL ")]
        partial = ""
        if failed or body.is_partial:
            why = failed[0] if failed else "a storage node is down"
            partial = str(self._error(f"answered only in part ({why})", "check its stores"))
        return Answer(rows, partial, tuple(w for w in warnings if w.startswith("PromQL warning")))

    def _quote(self, text: str) -> str:
        """Shortens the server's words, and masks any secret of the request that they echo."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            # Anything shorter is a tenant's number or a flag, and would blot out ordinary words.
            if len(secret) > 3:
                text = text.replace(secret, "***")
        return " ".join(text.split())[:300] or "no reason given"

    def _error(self, cause: str, remedy: str) -> QueryError:
        return QueryError(f"Prometheus at {self._base} {cause}: {remedy}")


def _secret(path: str, key: str) -> str:
    try:
        return read_text(Path(path), key).strip("\n")
    except UserError as error:
        raise QueryError(str(error)) from None


def _tls(ca_file: str) -> ssl.SSLContext | bool:
    if not ca_file:
        return True
    # A bundle's comments may hold any text, but `cadata` must be ASCII.
    pem = _secret(ca_file, "prometheus.caFile").encode("ascii", "ignore").decode()
    try:
        return ssl.create_default_context(cadata=pem or "empty")
    except ssl.SSLError:
        raise QueryError(
            f"prometheus.caFile {ca_file} holds no certificate: give the CA's, as PEM"
        ) from None
