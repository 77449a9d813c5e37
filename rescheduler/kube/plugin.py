"""Runs a kubeconfig's exec credential plugin as kubectl does.

The library's `ExecProvider` hides the plugin's prompts, ignores `provideClusterInfo` and
`installHint`, and leaves a plugin that hangs running. None of that can be configured.
"""

import asyncio
import base64
import os
import sys
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from rescheduler.kube.kubeconfig import KubeContext

# Long enough for a person to finish a login in a browser.
TIMEOUT = 120.0
_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
_EXTENSION = "client.authentication.k8s.io/exec"


class Credential(NamedTuple):
    """The token or certificate that a plugin issued, and when it expires."""

    # As the user entry of a kubeconfig would hold it.
    user: dict[str, str]
    expires: datetime | None


class _Status(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Struct):
    status: _Status


async def run(context: KubeContext) -> Credential:
    """Runs the context's exec plugin and returns its credential, or raises ValueError."""
    plugin = context.user["exec"]
    if not plugin.get("command") or not plugin.get("apiVersion"):
        raise ValueError("its exec entry needs both command and apiVersion")
    try:
        return _parse(await _output(plugin, context.cluster))
    except ValueError as error:
        raise ValueError(f"its credential plugin {plugin['command']} {error}") from None


async def _output(plugin: dict[str, Any], cluster: dict[str, Any]) -> bytes:
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not interactive:
        raise ValueError("has interactiveMode: Always, and standard input is not a terminal")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin["command"],
            *map(str, plugin.get("args") or ()),
            env=os.environ | environment,
            stdin=None if interactive else DEVNULL,
            stdout=PIPE,
            # A person must see a prompt at once. A log gets the words as part of our error.
            stderr=None if sys.stderr.isatty() else PIPE,
        )
    except OSError as error:
        hint = f"; {_one_line(plugin['installHint'])}" if plugin.get("installHint") else ""
        raise ValueError(f"cannot be run ({error.strerror}){hint}") from None
    try:
        async with asyncio.timeout(TIMEOUT):
            output, stderr = await process.communicate()
    except TimeoutError:
        raise ValueError(f"did not finish in {TIMEOUT:.0f} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        words = f" ({_one_line(stderr.decode(errors='replace'))})" if stderr else ""
        raise ValueError(f"exited with {process.returncode}{words}")
    return output


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}
    if "certificate-authority-data" in cluster:
        info["certificate-authority-data"] = cluster["certificate-authority-data"]
    elif "certificate-authority" in cluster:
        info["certificate-authority-data"] = Path(cluster["certificate-authority"]).read_bytes()
    for each in cluster.get("extensions") or ():
        if each.get("name") == _EXTENSION:
            info["config"] = each.get("extension")
    return info


def _parse(output: bytes) -> Credential:
    try:
        status = msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError:
        # Not quoted: it may be a bare token.
        raise ValueError("printed something other than an ExecCredential") from None
    user = {"token": status.token} if status.token else {}
    if status.client_certificate_data and status.client_key_data:
        pems = {"certificate": status.client_certificate_data, "key": status.client_key_data}
        for name, pem in pems.items():
            user[f"client-{name}-data"] = base64.b64encode(pem.encode()).decode()
    if not user:
        raise ValueError("gave neither a token nor a certificate with its key")
    return Credential(user, status.expiration_timestamp)


def _one_line(text: str) -> str:
    return " ".join(text.split())[-500:]
