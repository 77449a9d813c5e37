"""Where the API server is and how we prove who we are, found the way kubectl finds them."""

import asyncio
import math
import re
import time
from pathlib import Path

import yaml

from rescheduler.errors import UserError
from rescheduler.kube import kubeconfig, plugin
from rescheduler.kube.access import Access, access, in_cluster
from rescheduler.kube.kubeconfig import Chosen

REREAD_AFTER = 60.0
# As in kubectl, any of these makes an exec plugin needless.
_STATIC_KEYS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}


class Credentials:
    """Rereads rotating tokens, and reruns exec plugins when what they gave runs out."""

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

    def reject(self, refused: Access) -> None:
        """The server refused these, so get new ones however long they claim to last."""
        if refused is self._access:
            self._access = self._chosen = None

    async def _load(self) -> Access:
        issued: dict[str, str] = {}
        lasts = REREAD_AFTER
        try:
            if self._chosen is None:
                files = self._files
                self._chosen = kubeconfig.choose(files, self._context) if files else in_cluster()
            chosen = self._chosen
            if "auth-provider" in chosen.user:
                issued = await _from_provider(chosen)
            elif "exec" in chosen.user and _STATIC_KEYS.isdisjoint(chosen.user):
                issued, expires = await plugin.run(chosen)
                # With no date it lasts until it is refused, so nobody is asked to log in twice.
                lasts = (expires.timestamp() - time.time()) * 0.9 if expires else math.inf
            loaded = access(chosen, issued)
        except UserError:
            raise
        except Exception as error:  # A malformed file can lead to nearly any.
            raise UserError(self._explain(error)) from error
        self._good_until = time.monotonic() + lasts
        return loaded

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


async def _from_provider(chosen: Chosen) -> dict[str, str]:
    """For an `auth-provider` entry. The library takes 40 MiB, so nothing else loads it."""
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config.kube_config import KubeConfigLoader

    user = {"auth-provider": chosen.user["auth-provider"]}
    config = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": {"server": chosen.cluster["server"]}}],
        "users": [{"name": "chosen", "user": user}],
    }
    settings = Configuration()
    async with asyncio.timeout(plugin.TIMEOUT):
        await KubeConfigLoader(config, "chosen").load_and_set(settings)
    token = settings.api_key.get("BearerToken", "").removeprefix("Bearer ")
    return {"token": token} if token else {}
