"""Sends netlink dump requests, and splits the answers into messages and attributes."""

import os
import socket
import struct
from collections.abc import Iterator

HEADER = struct.Struct("=IHHII")
# The kernel never sends more than 32 KiB at once.
DATAGRAM = 1 << 16

_ATTRIBUTE = struct.Struct("=HH")
_TYPE_BITS = 0x3FFF
_ERROR, _DONE = 2, 3
_REQUEST_DUMP = 0x301


def dump(family: int, request: int, body: bytes) -> Iterator[list[bytes]]:
    """Requests a whole table, and yields the message bodies of each datagram."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, family) as channel:
        channel.send(HEADER.pack(HEADER.size + len(body), request, _REQUEST_DUMP, 1, 0) + body)
        done = False
        while not done:
            found, done = messages(channel.recv(DATAGRAM))
            yield found


def messages(datagram: bytes) -> tuple[list[bytes], bool]:
    """Returns the message bodies in a datagram, and whether it ends a dump."""
    bodies: list[bytes] = []
    at = 0
    while at < len(datagram):
        length, kind, _, _, _ = HEADER.unpack_from(datagram, at)
        if kind in (_ERROR, _DONE):
            (code,) = struct.unpack_from("=i", datagram, at + HEADER.size)
            if code < 0:
                raise OSError(-code, os.strerror(-code))
            return bodies, True
        bodies.append(datagram[at + HEADER.size : at + length])
        at += (length + 3) & ~3
    return bodies, False


def attributes(body: bytes, within: slice) -> dict[int, slice]:
    """Returns the position of each attribute's value in `body[within]`, by type.

    An attribute's header is the four bytes before its value.
    """
    found = {}
    at = within.start
    while at + _ATTRIBUTE.size <= within.stop:
        length, kind = _ATTRIBUTE.unpack_from(body, at)
        found[kind & _TYPE_BITS] = slice(at + _ATTRIBUTE.size, at + length)
        at += max(_ATTRIBUTE.size, (length + 3) & ~3)
    return found
