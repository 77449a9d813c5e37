"""Keeps the credentials for the API server current, and turns their failures into messages."""

import asyncio
import math
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rescheduler.errors import UserError
from rescheduler.kube import kubeconfig, plugin
from rescheduler.kube.access import Headers, identity_headers, load_configuration
from rescheduler.kube.kubeconfig import KubeContext
from rescheduler.kube.transport import Transport

REREAD_AFTER = 60.0
# As in kubectl, any of these makes an exec plugin needless.
_OVERRIDE_EXEC = {
    "auth-provider",
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
}


class Access(NamedTuple):
    """What a request needs: the server's URL, our identity and a pool of connections."""

    server: str
    headers: Headers
    transport: Transport


class Credentials:
    """The credentials of a kubeconfig context or of the pod, renewed as they expire.

    The library loads most kinds only once. Call `aclose` when done.
    """

    def __init__(self, file: Path | None, context: str | None) -> None:
        self._files = kubeconfig.find(file, context)
        self._context_name = context
        self._context: KubeContext | None = None
        # The last is in use. The others have outdated certificates, and may still carry a watch.
        self._transports: list[Transport] = []
        self._access: Access | None = None
        self._good_until = 0.0
        self._loading = asyncio.Lock()

    async def current(self) -> Access:
        """Returns credentials to use now, reloading them if they are due. Raises `UserError`."""
        # A slow plugin holds up the one request that ran it, not all of them.
        if self._access and self._loading.locked():
            return self._access
        async with self._loading:
            if self._access is None or time.monotonic() >= self._good_until:
                self._access = await self._load()
            return self._access

    def reject(self, refused: Access) -> None:
        """Discards credentials that the server refused, whatever their expiry date."""
        if refused is self._access:
            self._access = self._context = None

    async def aclose(self) -> None:
        """Closes all connections."""
        for transport in self._transports:
            await transport.close()

    async def _load(self) -> Access:
        await self._close_outdated()
        lasts = REREAD_AFTER
        try:
            if self._files and self._context is None:
                self._context = kubeconfig.read_context(self._files, self._context_name)
            context = self._context
            if context and "exec" in context.user and _OVERRIDE_EXEC.isdisjoint(context.user):
                issued, expires = await plugin.run(context)
                context = context._replace(user=context.user | issued)
                # With no date it lasts until it is refused, so nobody is asked to log in twice.
                lasts = (expires.timestamp() - time.time()) * 0.9 if expires else math.inf
            async with asyncio.timeout(plugin.TIMEOUT), load_configuration(context) as settings:
                headers = identity_headers(settings, context.user if context else {})
                loaded = Access(settings.host, headers, self._transport_for(settings))
        except UserError:
            raise
        except Exception as error:  # A malformed file can lead to nearly any.
            raise UserError(self._explain(error)) from error
        self._good_until = time.monotonic() + lasts
        return loaded

    def _transport_for(self, configuration: Any) -> Transport:
        """Returns the pool in use, or a new one if a certificate or the server has changed."""
        if not self._transports or not self._transports[-1].matches(configuration):
            self._transports.append(Transport(configuration))
        return self._transports[-1]

    async def _close_outdated(self) -> None:
        for transport in self._transports[:-1]:
            if not transport.open_requests:
                self._transports.remove(transport)
                await transport.close()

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
