"""Where the API server is and how we prove who we are, found the way kubectl finds them."""

import asyncio
import contextlib
import functools
import ipaddress
import os
import re
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import kube_config, load_incluster_config

from rescheduler.errors import UserError

REREAD_AFTER = 60.0
# Long enough for a person to finish a plugin's login in a browser.
PLUGIN_TIMEOUT = 120.0


class Access(NamedTuple):
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    authorization: str | None


class Credentials:
    """Rereads rotating tokens and reruns exec plugins, which the library does only once."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._files = _kubeconfig_files(kubeconfig, context)
        self._context = context
        self._loader: Any = None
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
            self._access = self._loader = None

    async def _load(self) -> Access:
        settings = Configuration()
        try:
            if self._files:
                loader = self._loader = self._loader or self._read_kubeconfig()
                async with asyncio.timeout(PLUGIN_TIMEOUT):
                    await loader.load_and_set(settings)
                expiry = getattr(loader, "exec_plugin_expiry", None)
            else:
                load_incluster_config(settings, try_refresh_token=False)
                expiry = None
            access = _access(settings)
        except Exception as error:  # The library raises whatever a malformed file leads it to.
            raise UserError(self._explain(error)) from error
        lasts = (expiry.timestamp() - time.time()) / 2 if expiry else REREAD_AFTER
        self._good_until = time.monotonic() + min(lasts, REREAD_AFTER)
        return access

    def _read_kubeconfig(self) -> Any:
        merged = kube_config.KubeConfigMerger(os.pathsep.join(map(str, self._files)))
        # kubectl takes the first file's context, the library the last one's.
        named = (file.get("current-context") for file in merged.config_files.values())
        context = self._context or next(filter(None, named), None)
        return kube_config.KubeConfigLoader(merged.config, context, config_base_path=None)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, yaml.YAMLError | TypeError | AttributeError):
            cause = "it is not a kubeconfig in valid YAML"
        elif isinstance(error, TimeoutError):
            cause = f"its credential plugin did not finish in {PLUGIN_TIMEOUT:.0f} s"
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


def _kubeconfig_files(kubeconfig: Path | None, context: str | None) -> list[Path]:
    """The files to merge. None at all means the service account of the pod that we run in."""
    if kubeconfig:
        wanted = [kubeconfig.expanduser()]
    else:
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        wanted = [Path(os.path.expanduser(name)) for name in listed.split(os.pathsep) if name]
    found = [path for path in wanted if os.path.exists(path)]
    if found or (not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ):
        return found
    raise UserError(
        f"There is no kubeconfig at {', '.join(map(str, wanted))}. "
        "Name one with --kubeconfig or $KUBECONFIG."
    )


def _access(settings: Any) -> Access:
    if urlsplit(settings.host).scheme not in ("http", "https"):
        raise ValueError(f"the server {settings.host!r} is not an https:// address")
    files = settings.ssl_ca_cert, settings.cert_file, settings.key_file
    changed = tuple(os.stat(file).st_mtime_ns for file in files if file)
    return Access(
        server=settings.host,
        tls=_tls(*files, settings.verify_ssl, changed),
        server_name=settings.tls_server_name,
        proxy=settings.proxy or _proxy_from_environment(settings.host),
        authorization=settings.api_key.get("BearerToken", "").strip() or None,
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
