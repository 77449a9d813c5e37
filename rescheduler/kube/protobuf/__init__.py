"""Reads lists in the API server's protobuf, which costs it far less than JSON does.

A page is turned into the JSON of just the fields that our wire structs name. So those structs stay
the one definition of what is read, and one decoder serves dumps, watches and lists.
"""

import asyncio
from functools import cache, partial

import numpy as np

from rescheduler.cluster import kinds
from rescheduler.cluster.kinds import Kind
from rescheduler.cluster.snapshot import SOURCES
from rescheduler.kube.protobuf.schema import Schema, list_schema
from rescheduler.kube.protobuf.transcoder import MALFORMED, NO_ROOM, transcode
from rescheduler.kube.watch import Encoding

# The kinds that a large cluster has many or large objects of.
_KINDS = (kinds.POD, kinds.NODE, kinds.DEPLOYMENT, kinds.REPLICA_SET)
_MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
# The server walks all the rest of its cache for each page, so they should be few.
_PAGE_SIZE = 2500
_MAGIC = b"k8s\0"


@cache
def _schema(kind: Kind) -> Schema:
    return list_schema(kind.name, next(each.wire for each in SOURCES if each.kind is kind))


def as_json(kind: Kind, page: bytes) -> bytes:
    """Returns a page of a list as JSON, or raises ValueError. One that is JSON stays as it is."""
    if not page.startswith(_MAGIC):
        return page
    schema, source = _schema(kind), np.frombuffer(page, np.uint8, offset=len(_MAGIC))
    stack, room, size = np.zeros((schema.depth, 4), np.int64), len(page) + 4096, NO_ROOM
    while size == NO_ROOM:
        out = np.empty(room, np.uint8)
        size, room = transcode(source, schema.fields, schema.names, stack, out), 4 * room
    if size == MALFORMED:
        raise ValueError("it is not valid protobuf")
    text = out[:size].tobytes()
    # Text that is not UTF-8 can be stored through protobuf. The server's own JSON replaces it too.
    return text if text.isascii() else text.decode(errors="replace").encode()


def warm_up() -> None:
    """Compiles or loads the transcoder."""
    as_json(kinds.POD, _MAGIC)


async def _in_a_thread(kind: Kind, page: bytes) -> bytes:
    return await asyncio.to_thread(as_json, kind, page)


ENCODINGS = {
    kind: Encoding(_MEDIA_TYPE, _PAGE_SIZE, partial(_in_a_thread, kind)) for kind in _KINDS
}
