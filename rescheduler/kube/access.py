"""From a kubeconfig's cluster and user to what a request needs."""

import base64
import contextlib
import functools
import ipaddress
import os
import ssl
import tempfile
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from rescheduler.kube.kubeconfig import Chosen

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Access(NamedTuple):
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # Those that say who we are, and whom we act as.
    headers: tuple[tuple[str, str], ...]


def in_cluster() -> Chosen:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise ValueError("KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is empty")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": SERVICE_ACCOUNT / "ca.crt"}
    return Chosen(cluster, {"tokenFile": SERVICE_ACCOUNT / "token"})


def access(chosen: Chosen, issued: dict[str, str]) -> Access:
    """`issued` is what a plugin gave. Files are read now. Raises ValueError or OSError."""
    cluster, user = chosen.cluster, chosen.user | issued
    server = str(cluster["server"]).rstrip("/")
    if urlsplit(server).scheme not in ("http", "https"):
        raise ValueError(f"the server {server!r} is not an https:// address")
    authority = _pem(cluster, "certificate-authority")
    identity = _pem(user, "client-certificate"), _pem(user, "client-key")
    return Access(
        server=server,
        tls=_tls(authority, *identity, not cluster.get("insecure-skip-tls-verify")),
        server_name=cluster.get("tls-server-name"),
        proxy=cluster.get("proxy-url") or _proxy_from_environment(server),
        headers=(*_impersonation(user), *_authorization(user)),
    )


def _pem(entry: dict[str, Any], key: str) -> bytes:
    if f"{key}-data" in entry:
        return base64.b64decode(entry[f"{key}-data"])
    return Path(entry[key]).read_bytes() if key in entry else b""


def _authorization(user: dict[str, Any]) -> list[tuple[str, str]]:
    if "tokenFile" in user or "token" in user:
        token = Path(user["tokenFile"]).read_text() if "tokenFile" in user else str(user["token"])
        return [("Authorization", f"Bearer {token.strip()}")]
    if "username" in user:
        login = f"{user['username']}:{user.get('password', '')}".encode()
        return [("Authorization", f"Basic {base64.b64encode(login).decode()}")]
    return []


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """Passing over these would act with more rights than the kubeconfig means to give."""
    named = (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
    headers = [(header, str(user[key])) for key, header in named if key in user]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(each)) for each in values]
    return headers


# Connections are pooled by TLS context, so keep the same one until a certificate changes.
@functools.lru_cache(maxsize=8)
def _tls(authority: bytes, certificate: bytes, key: bytes, verify: bool) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") or None)
    # Python 3.13 demands extensions that many cluster authorities lack and kubectl does not need.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate:
        # They can be loaded only from files.
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "certificate"), Path(folder, "key")
            files[0].write_bytes(certificate)
            files[1].write_bytes(key)
            tls.load_cert_chain(*files)
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _proxy_from_environment(server: str) -> str | None:
    """As in Go: loopback is never proxied, and NO_PROXY may hold address ranges."""
    url = urlsplit(server)
    proxies = urllib.request.getproxies_environment()
    if url.hostname == "localhost" or urllib.request.proxy_bypass(url.netloc):
        return None
    for exempt in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(url.hostname or "") in ipaddress.ip_network(exempt.strip()):
                return None
    return proxies.get(url.scheme)
