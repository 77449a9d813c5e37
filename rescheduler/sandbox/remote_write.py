"""Prometheus's remote-write format: four protobuf messages in a Snappy block.

It is small enough to write out, which spares two compiled dependencies.
"""

import functools
import struct
from collections.abc import Iterable, Mapping

Samples = Iterable[tuple[int, float]]


def encode_series(labels: Mapping[str, str], samples: Samples) -> bytes:
    """Encodes one series as an entry of a write request.

    Samples are (milliseconds since 1970, value), oldest first.
    """
    parts = [
        _field(1, _field(1, name.encode()) + _field(2, value.encode()))
        for name, value in sorted(labels.items())
        if value
    ]
    parts += [_field(2, struct.pack("<BdB", 9, value, 16) + _varint(at)) for at, value in samples]
    return _field(1, b"".join(parts))


def encode_request(series: Iterable[bytes]) -> bytes:
    """Joins encoded series into the body of a write request."""
    message = b"".join(series)
    # One literal run is valid Snappy, and loopback needs no compression.
    return _varint(len(message)) + struct.pack("<BI", 63 << 2, len(message) - 1) + message


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


@functools.lru_cache(maxsize=4096)
def _varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)
