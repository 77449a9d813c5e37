"""The tables that tell a local volume which holds no data of its pod's from one that may."""

import posixpath
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

# Programs expect to find these empty when they start.
_SCRATCH_PATHS = (
    "/tmp",
    "/var/tmp",
    "/run",
    "/var/run",
    "/var/lock",
    "/dev/shm",
    "/var/cache/nginx",
)
# Where a node's own programs and daemons keep their sockets.
SHARED_SOCKET_PATHS = (
    "/run",
    "/var/run",
    "/var/lib/kubelet/plugins",
    "/var/lib/kubelet/plugins_registry",
    "/var/lib/kubelet/device-plugins",
    "/var/lib/kubelet/pod-resources",
    "/var/lib/csi/sockets",
)
# What injectors add, for where that was done to the template and not at admission: each volume,
# and the container that must be there too.
_INJECTED = {
    "workload-socket": "istio-proxy",
    "credential-socket": "istio-proxy",
    "workload-certs": "istio-proxy",
    "istio-data": "istio-proxy",
    "istio-envoy": "istio-proxy",
    "linkerd-identity-end-entity": "linkerd-proxy",
    "linkerd-proxy-init-xtables-lock": "linkerd-proxy",
    "vault-secrets": "vault-agent*",
    "home-init": "vault-agent*",
    "home-sidecar": "vault-agent*",
    "datadog-auto-instrumentation*": "*",
    "opentelemetry-auto-instrumentation*": "*",
}


class VolumeUse(NamedTuple):
    """How one container mounts a volume."""

    path: str
    read_only: bool
    # Whether the container has ended before the pod's main ones start.
    init: bool


def _is_under(path: str, folders: tuple[str, ...]) -> bool:
    path = posixpath.normpath(path)
    return any(path == each or path.startswith(each + "/") for each in folders)


# Replicas ask the same, one after another.
@lru_cache(maxsize=256)
def socket_path(path: str, kind: str) -> str:
    """Returns a hostPath's path if that is a socket or a folder of them, or else ""."""
    named = kind == "Socket" or path.endswith((".sock", ".socket"))
    return posixpath.normpath(path) if named or _is_under(path, SHARED_SOCKET_PATHS) else ""


@lru_cache(maxsize=256)
def is_scratch(volume: str, uses: tuple[VolumeUse, ...], containers: tuple[str, ...]) -> bool:
    """Returns whether an emptyDir is scratch. One that is not known to be mounted may not be."""
    written = (each.path for each in uses if not each.read_only and not each.init)
    if uses and all(_is_under(path, _SCRATCH_PATHS) for path in written):
        return True
    return any(
        fnmatchcase(volume, pattern) and any(fnmatchcase(name, container) for name in containers)
        for pattern, container in _INJECTED.items()
    )
