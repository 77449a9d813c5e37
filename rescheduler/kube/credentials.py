"""Where the API server is and how we prove who we are, found the way kubectl finds them."""

import asyncio
import contextlib
import functools
import ipaddress
import math
import os
import re
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import kube_config, load_incluster_config

from rescheduler.errors import UserError
from rescheduler.kube import kubeconfig, plugin
from rescheduler.kube.kubeconfig import Chosen

REREAD_AFTER = 60.0
# As in kubectl, any of these makes an exec plugin needless.
_STATIC_KEYS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


class Access(NamedTuple):
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    # Those that say who we are, and whom we act as.
    headers: tuple[tuple[str, str], ...]


class Credentials:
    """Rereads rotating tokens and reruns exec plugins, which the library does only once."""

    def __init__(self, file: Path | None, context: str | None) -> None:
        self._files = kubeconfig.find(file, context)
        self._context = context
        self._chosen: Chosen | None = None
        self._access: Access | None = None
        self._good_until = 0.0
        self._loading = asyncio.Lock()

    async def current(self) -> Access:
        # A slow plugin holds up the one request that ran it, not all of them.
        if self._access and self._loading.locked():
            return self._access
        async with self._loading:
            if self._access is None or time.monotonic() >= self._good_until:
                self._access = await self._load()
            return self._access

    def reject(self, access: Access) -> None:
        """The server refused these, so get new ones however long they claim to last."""
        if access is self._access:
            self._access = self._chosen = None

    async def _load(self) -> Access:
        settings, lasts = Configuration(), REREAD_AFTER
        try:
            if self._files:
                self._chosen = chosen = self._chosen or kubeconfig.choose(
                    self._files, self._context
                )
                user = chosen.user
                if "exec" in user and _STATIC_KEYS.isdisjoint(user):
                    user, expires = await plugin.run(chosen)
                    # With no date it lasts until it is refused, so nobody is asked to log in twice.
                    lasts = (expires.timestamp() - time.time()) * 0.9 if expires else math.inf
                async with asyncio.timeout(plugin.TIMEOUT):
                    await _loader(chosen.cluster, user).load_and_set(settings)
                access = _access(settings, _impersonation(chosen.user))
            else:
                load_incluster_config(settings, try_refresh_token=False)
                access = _access(settings, [])
        except UserError:
            raise
        except Exception as error:  # The library raises whatever a malformed file leads it to.
            raise UserError(self._explain(error)) from error
        self._good_until = time.monotonic() + lasts
        return access

    def _explain(self, error: Exception) -> str:
        if isinstance(error, yaml.YAMLError | TypeError | AttributeError):
            cause = "it is not a kubeconfig in valid YAML"
        elif isinstance(error, TimeoutError):
            cause = f"its auth-provider did not answer in {plugin.TIMEOUT:.0f} s"
        else:
            # The library quotes whole entries, and those can hold secrets.
            cause = re.sub(r"/?\{.*\}", "", str(error)).rstrip(".")
        if not self._files:
            return (
                f"Cannot use this pod's service account: {cause}. "
                "Set automountServiceAccountToken: true, or pass --kubeconfig."
            )
        return (
            f"Cannot use the kubeconfig {', '.join(map(str, self._files))}: {cause}. "
            "Check that `kubectl get nodes` works with it."
        )


def _loader(cluster: dict[str, Any], user: dict[str, Any]) -> Any:
    user = {key: value for key, value in user.items() if key != "exec"}
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
    return kube_config.KubeConfigLoader(config, "chosen")


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """Passing over these would act with more rights than the kubeconfig means to give."""
    named = (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
    headers = [(header, str(user[key])) for key, header in named if key in user]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(each)) for each in values]
    return headers


def _access(settings: Any, headers: list[tuple[str, str]]) -> Access:
    if urlsplit(settings.host).scheme not in ("http", "https"):
        raise ValueError(f"the server {settings.host!r} is not an https:// address")
    files = settings.ssl_ca_cert, settings.cert_file, settings.key_file
    changed = tuple(os.stat(file).st_mtime_ns for file in files if file)
    token = settings.api_key.get("BearerToken", "").strip()
    return Access(
        server=settings.host,
        tls=_tls(*files, settings.verify_ssl, changed),
        server_name=settings.tls_server_name,
        proxy=settings.proxy or _proxy_from_environment(settings.host),
        headers=(*headers, ("Authorization", token)) if token else tuple(headers),
    )


# Connections are pooled by TLS context, so keep the same one until a file changes.
@functools.lru_cache(maxsize=8)
def _tls(
    authority: str | None, cert: str | None, key: str | None, verify: bool, _changed: object
) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=authority)
    # Python 3.13 demands extensions that many cluster authorities lack and kubectl does not need.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert:
        tls.load_cert_chain(cert, key)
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
