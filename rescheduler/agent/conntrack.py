"""Reads conntrack over netlink: the live flows, and the final counts of those that end."""

import errno
import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from rescheduler.agent import netlink
from rescheduler.errors import UserError

# An identity, the packed addresses of the opener and of whoever answered, and the bytes so far in
# both directions. A flow that began with accounting off has None.
Flow = tuple[int, bytes, bytes, int | None]

# Of a burst of 10,000 events, the default buffer keeps fewer than 200.
EVENT_BUFFER = 32 << 20

_NETFILTER = 12
_GET_FLOWS = 0x101
_ALL_FAMILIES = bytes(4)
_ENDED_GROUP = 1 << 2
_SO_RCVBUFFORCE, _SO_MEMINFO = 33, 55
_MEMINFO_DROPS = struct.Struct("=32xI")

_ORIGINAL, _REPLY, _ORIGINAL_COUNTERS, _REPLY_COUNTERS, _ID = 1, 2, 9, 10, 12
_ADDRESSES, _PORTS = 1, 2
_V4_SOURCE, _V6_SOURCE = 1, 3
_BYTES = 2
# Python keeps up to 60 bits in 32 bytes, and more in 48.
_SMALL_INT = (1 << 60) - 1


class _Layout:
    """The offsets of the fields in all messages that have the same attribute headers.

    A table has only a few layouts, so this spares a walk of some 30 attributes for each flow.
    """

    def __init__(self, body: bytes) -> None:
        headers: list[slice] = []

        def inside(within: slice) -> dict[int, slice]:
            found = netlink.attributes(body, within)
            headers.extend(slice(each.start - 4, each.start) for each in found.values())
            return found

        def source(direction: dict[int, slice]) -> slice:
            addresses = inside(direction[_ADDRESSES])
            return addresses.get(_V4_SOURCE) or addresses[_V6_SOURCE]

        top = inside(slice(len(_ALL_FAMILIES), len(body)))
        original = inside(top[_ORIGINAL])
        # The original destination may be a Service. The reply's source is the pod behind it.
        fields = [top[_ID], original[_PORTS], source(original), source(inside(top[_REPLY]))]
        counters = [
            inside(top[k])[_BYTES] for k in (_ORIGINAL_COUNTERS, _REPLY_COUNTERS) if k in top
        ]
        self._fields = _reader(fields + counters, numbers=counters)
        order = sorted(fields + counters, key=lambda span: span.start)
        self._arrange = itemgetter(*map(order.index, fields + counters))
        self._counted = bool(counters)
        self._headers = _reader(headers, numbers=headers)
        self._expected = self._headers.unpack_from(body)

    def read(self, body: bytes) -> Flow | None:
        """Returns the flow in a message, or None if the message has another layout."""
        if self._headers.unpack_from(body) != self._expected:
            return None
        found = self._arrange(self._fields.unpack_from(body))
        # The kernel's own ID has 32 bits, and those collide in a table of 50,000.
        identity = hash(found[:4]) & _SMALL_INT
        return identity, found[2], found[3], found[4] + found[5] if self._counted else None


def _reader(spans: list[slice], numbers: list[slice]) -> struct.Struct:
    codes, at = [">"], 0
    for span in sorted(spans, key=lambda span: span.start):
        size = span.stop - span.start
        code = {4: "I", 8: "Q"}[size] if span in numbers else f"{size}s"
        codes.append(f"{span.start - at}x{code}")
        at = span.stop
    return struct.Struct("".join(codes))


class Decoder:
    """A decoder of conntrack messages that caches the layouts it has seen."""

    def __init__(self) -> None:
        self._layouts: dict[int, list[_Layout]] = defaultdict(list)

    def flow(self, body: bytes) -> Flow:
        """Returns the flow that the body of a message describes."""
        layouts = self._layouts[len(body)]
        for layout in layouts:
            if flow := layout.read(body):
                return flow
        layouts.append(_Layout(body))
        return self.flow(body)


class Conntrack:
    """A reader of the conntrack table of our network namespace.

    The kernel queues the events of ended flows from construction on.
    """

    def __init__(self, event_buffer: int = EVENT_BUFFER) -> None:
        self._decode = Decoder().flow
        if not hasattr(socket, "AF_NETLINK"):
            raise UserError("The agent reads conntrack, which only Linux has. Run it on a node.")
        try:
            self._events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETFILTER)
        except OSError as error:
            raise _unreadable(error) from error
        try:
            self._events.bind((0, _ENDED_GROUP))
            self._events.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, event_buffer)
        except OSError as error:
            self._events.close()
            raise _unreadable(error) from error
        self._events.setblocking(False)

    def close(self) -> None:
        """Closes the event socket."""
        self._events.close()

    def flows(self) -> Iterator[list[Flow]]:
        """Yields all flows in the table, in batches.

        A table that changes meanwhile may show a flow twice, or skip it.
        """
        try:
            for bodies in netlink.dump(_NETFILTER, _GET_FLOWS, _ALL_FAMILIES):
                yield list(map(self._decode, bodies))
        except OSError as error:
            raise _unreadable(error) from error

    def ended(self, limit: int) -> list[Flow]:
        """Returns up to about `limit` flows that have ended, without blocking."""
        flows: list[Flow] = []
        while len(flows) < limit:
            try:
                flows += map(self._decode, netlink.messages(self._events.recv(4096))[0])
            except BlockingIOError:
                break
            except OSError as error:
                # An overrun, which `lost_events` counts. What was queued before it is still there.
                if error.errno != errno.ENOBUFS:
                    raise
        return flows

    @property
    def lost_events(self) -> int:
        """The number of events that the kernel dropped because our buffer was full."""
        info = self._events.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO_DROPS.size)
        return int(_MEMINFO_DROPS.unpack(info)[0])


def _unreadable(error: OSError) -> UserError:
    remedy = (
        "Run the agent as root with NET_ADMIN in the node's network, as k8s/agent does"
        if isinstance(error, PermissionError)
        else "Load the kernel module nf_conntrack_netlink on this node"
    )
    return UserError(f"Cannot read the conntrack table: {error.strerror}. {remedy}.")
