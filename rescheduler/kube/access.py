"""Loads a kubeconfig context or the pod's service account into the library's `Configuration`."""

import base64
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict

from rescheduler.kube.kubeconfig import KubeContext

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

Headers = tuple[tuple[str, str], ...]


@contextlib.asynccontextmanager
async def load_configuration(context: KubeContext | None) -> AsyncIterator[Any]:
    """Yields the `Configuration` of a context or, given None, of the pod's service account.

    The certificate files that it names may exist only inside the block. An `exec` entry is ignored:
    the caller runs the plugin and puts the result in the user entry.
    """
    configuration = Configuration()
    with contextlib.ExitStack() as files:
        if context is None:
            load_incluster_config(
                configuration,
                try_refresh_token=False,
                token_filename=str(SERVICE_ACCOUNT / "token"),
                cert_filename=str(SERVICE_ACCOUNT / "ca.crt"),
            )
        else:
            cluster = _with_files(context.cluster, files) | {"server": _server(context)}
            user = _with_files(_by_kubectl_precedence(context.user), files)
            config = {
                "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
                "clusters": [{"name": "only", "cluster": cluster}],
                "users": [{"name": "only", "user": user}],
            }
            # From a dict, the library has no file to write a refreshed token back to.
            await load_kube_config_from_dict(config, "only", configuration)
        yield configuration


def identity_headers(configuration: Any, user: dict[str, Any]) -> Headers:
    """Returns the headers that authenticate us and name whom we impersonate.

    The library ignores impersonation, and so would act with more rights than the kubeconfig gives.
    """
    named = (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid"))
    headers = [(header, str(user[key])) for key, header in named if key in user]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(each)) for each in values]
    if authorization := configuration.api_key.get("BearerToken"):
        # The library keeps the line end of a token file.
        headers.append(("Authorization", " ".join(authorization.strip().split(maxsplit=1))))
    return tuple(headers)


def _server(context: KubeContext) -> str:
    server = str(context.cluster["server"]).rstrip("/")
    url = urlsplit(server)
    if url.scheme not in ("http", "https"):
        raise ValueError(f"the server {server!r} is not an https:// address")
    # With the scheme in lower case, without which the library loads no certificates.
    return url.geturl()


def _by_kubectl_precedence(user: dict[str, Any]) -> dict[str, Any]:
    """Returns the user entry without the credentials that the library would wrongly prefer."""
    ignored = ("exec", "token", "auth-provider") if "tokenFile" in user else ("exec",)
    # The library skips a username that has no password.
    return {"password": ""} | {key: value for key, value in user.items() if key not in ignored}


def _with_files(entry: dict[str, Any], files: contextlib.ExitStack) -> dict[str, Any]:
    """Returns the entry with its inline certificates and key moved to short-lived files.

    The library would write them to temporary files that stay open, and on disk, until exit.
    """
    entry = dict(entry)
    for key in ("certificate-authority", "client-certificate", "client-key"):
        if data := entry.pop(f"{key}-data", None):
            entry[key] = files.enter_context(_private_file(base64.b64decode(data)))
    return entry


@contextlib.contextmanager
def _private_file(content: bytes) -> Iterator[str]:
    """Yields the path of a file with this content. On Linux it is in memory, with no name."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("pem"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
