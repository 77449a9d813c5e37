"""Finds and merges kubeconfig files, and picks a context, by kubectl's rules.

The library's merger differs: it lets the last file set `current-context`, fails on an empty or
UTF-16 file, and quotes whole entries, secrets included, in its errors.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from rescheduler.errors import UserError
from rescheduler.files.text import read_text

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MAX_NAMES = 10


class KubeContext(NamedTuple):
    """The cluster and user entries of one context, with absolute paths."""

    cluster: dict[str, Any]
    user: dict[str, Any]


def find(kubeconfig: Path | None, context: str | None) -> list[Path]:
    """Returns the kubeconfig files to merge. An empty list means the pod's service account."""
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


def read_context(files: list[Path], context: str | None) -> KubeContext:
    """Merges the files and returns the named context, or else the current one.

    The first file to set a value or to name an entry wins. Raises ValueError with the cause.
    """
    configs = [(path, yaml.safe_load(read_text(path, "kubeconfig"))) for path in files]
    configs = [(path, config) for path, config in configs if config is not None]
    if not configs:
        raise ValueError("it is empty, and so not a kubeconfig")
    contexts, clusters, users = (_entries(configs, what) for what in ("context", "cluster", "user"))
    named = (config.get("current-context") for _, config in configs)
    name = str(context or next(filter(None, named), ""))
    if name not in contexts:
        problem = f"it has no context {name}" if name else "it has no current-context"
        names = sorted(contexts)
        choices = ", ".join(names[:_MAX_NAMES]) + (", ..." if names[_MAX_NAMES:] else "")
        raise ValueError(f"{problem}; give --context one of {choices}" if names else problem)
    cluster, user = (str(contexts[name].get(what) or "") for what in ("cluster", "user"))
    if not clusters.get(cluster, {}).get("server"):
        raise ValueError(f"its context {name} names the cluster {cluster!r}, which has no server")
    if user and user not in users:
        raise ValueError(f"its context {name} names the user {user!r}, which it does not have")
    return KubeContext(clusters[cluster], users.get(user, {}))


def _entries(configs: list[tuple[Path, Any]], what: str) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for path, config in configs:
        for entry in config.get(f"{what}s") or ():
            normalized = _normalized(entry.get(what) or {}, path.absolute().parent)
            entries.setdefault(str(entry.get("name")), normalized)
    return entries


def _normalized(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Returns the entry without empty values, and with its paths resolved against `folder`."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / entry[key]) for key in _FILE_KEYS if key in entry}
    # A bare command is looked for in $PATH.
    if os.sep in (command := entry.get("exec", {}).get("command") or ""):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
