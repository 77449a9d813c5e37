"""Reads the node's conntrack sysctls and the byte counters of its pods' interfaces."""

import socket
import struct
from pathlib import Path
from typing import NamedTuple

from rescheduler.agent import netlink

_SYSCTLS = Path("/proc/sys/net/netfilter")
_GET_LINKS = 18
_LINK = struct.Struct("=4xi8x")
_LINK_INFO, _STATS, _KIND = 18, 23, 1
_BYTES = struct.Struct("=16xQQ")
_POD_LINKS = (b"veth\0", b"netkit\0")


class Kernel(NamedTuple):
    """Whether conntrack accounting and events are on, and the counters of pods' interfaces."""

    accounting: bool
    events: bool
    # Bytes received and sent, by interface index.
    links: dict[int, tuple[int, int]]


def inspect() -> Kernel:
    """Reads the current sysctls and interface counters."""
    return Kernel(_is_on("nf_conntrack_acct"), _is_on("nf_conntrack_events"), _pod_links())


def _is_on(switch: str) -> bool:
    try:
        return (_SYSCTLS / switch).read_text().strip() != "0"
    except FileNotFoundError:
        return False


def _pod_links() -> dict[int, tuple[int, int]]:
    links = {}
    for bodies in netlink.dump(socket.NETLINK_ROUTE, _GET_LINKS, bytes(_LINK.size)):
        for body in bodies:
            found = netlink.attributes(body, slice(_LINK.size, len(body)))
            info = netlink.attributes(body, found.get(_LINK_INFO, slice(0, 0)))
            if _KIND in info and body[info[_KIND]] in _POD_LINKS:
                links[_LINK.unpack_from(body)[0]] = _BYTES.unpack_from(body, found[_STATS].start)
    return links
