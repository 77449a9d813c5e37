"""The release of Kubernetes, as an API server or a kubelet reports it."""

import re

import msgspec
from msgspec import Raw

from rescheduler.cluster.decoding.wire import Json, Wire

# Major and minor.
Version = tuple[int, int]
# Those, and the patch.
Release = tuple[int, int, int]

_RELEASE = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?")


class NodeInfo(Wire, frozen=True):
    """A Node's `status.nodeInfo`."""

    kubelet_version: str = ""

    @property
    def release(self) -> Release | None:
        """The kubelet's release, without what a vendor appends."""
        found = _RELEASE.match(self.kubelet_version)
        return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else None


class _Status(Wire, frozen=True):
    node_info: NodeInfo = NodeInfo()


class _Node(Wire, frozen=True):
    status: _Status = _Status()


def _parsed(text: object) -> Version | None:
    found = _RELEASE.match(str(text))
    return (int(found[1]), int(found[2])) if found else None


def server_version(info: Json) -> Version | None:
    """Reads the answer of `/version`. A server that emulates an older release counts as that."""
    emulated = f"{info.get('emulationMajor')}.{info.get('emulationMinor')}"
    return _parsed(emulated) or _parsed(info.get("gitVersion"))


def kubelet_version(node: Raw | bytes) -> Version | None:
    """Reads the release from a Node's JSON. The API server is never older than that."""
    try:
        return _parsed(msgspec.json.decode(node, type=_Node).status.node_info.kubelet_version)
    except msgspec.DecodeError:
        return None
