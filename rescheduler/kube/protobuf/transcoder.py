"""The kernel that writes a protobuf message as JSON, with only the fields that a table names."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from rescheduler.runtime.jit import inner, kernel

Array = NDArray[Any]
_whole = cast(Callable[[Any], int], np.int64)

SKIP, TEXT, NUMBER, FLAG, TIME, QUANTITY, INT_OR_STRING, MESSAGE, INLINE = range(9)
FIELD = np.dtype(
    [
        ("kind", "i4"),
        # The row of a message's own fields.
        ("child", "i4"),
        ("name_start", "i4"),
        ("name_end", "i4"),
        # "[" for a repeated field, "{" for a map, or 0.
        ("opens", "u1"),
        # Whether it is written even where it is empty or zero.
        ("kept", "?"),
    ],
    align=True,
)
MALFORMED, NO_ROOM = -1, -2

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _ZERO, _MINUS = b'"\\,:{}0-'
# A closing bracket of either kind is this far from its opening one.
_TO_CLOSING = 2
_WORDS = np.frombuffer(b'falsetrue\\u000123456789abcdef"0000-00-00T00:00:00Z"', np.uint8)
_FALSE, _TRUE, _ESCAPE, _HEX, _DATE, _END = 0, 5, 9, 13, 29, 51
# The longest name, number or date, with its punctuation.
_SLACK = 160
# Columns of the stack: where a message ends, its row, its field that is open, and whether it is
# inlined.
_STOP, _ROW, _LISTING, _INLINED = range(4)


@inner
def _varint(source: Array, at: int, stop: int) -> tuple[int, int]:
    """Returns a number and where it ends, which is past `stop` if it is cut short."""
    value = shift = 0
    while at < stop and shift < 64:
        value, shift, at = value | _whole(source[at] & 127) << shift, shift + 7, at + 1
        if source[at - 1] < 128:
            return value, at
    return 0, stop + 1


@inner
def _field(source: Array, at: int, stop: int) -> tuple[int, int, int, int]:
    """Returns a field's number, its value if it is a number, and where its bytes start and end."""
    tag, at = _varint(source, at, stop)
    form = tag & 7
    if form == _FIXED64 or form == _FIXED32:  # noqa: SIM109
        at += 8 if form == _FIXED64 else 4
        return tag >> 3, 0, at, at
    value, at = _varint(source, at, stop)
    if form == _BYTES and 0 <= value <= stop - at:
        return tag >> 3, 0, at, at + value
    return tag >> 3, value, at, at if form == _VARINT else stop + 1


@inner
def _part(source: Array, at: int, stop: int, wanted: int) -> tuple[int, int, int]:
    """Returns one field of a small message as `_field` does, or an empty one."""
    while at < stop:
        number, value, start, at = _field(source, at, stop)
        if number == wanted and at <= stop:
            return value, start, at
    return 0, 0, 0


@inner
def _copy(source: Array, start: int, stop: int, out: Array, n: int) -> int:
    for i in range(stop - start):
        out[np.uint64(n + i)] = source[np.uint64(start + i)]
    return n + stop - start


@inner
def _text(source: Array, start: int, stop: int, out: Array, n: int) -> int:
    out[n], n = _QUOTE, n + 1
    for i in range(start, stop):
        byte = source[np.uint64(i)]
        if (byte < 32) | (byte == _QUOTE) | (byte == _BACKSLASH):
            n = _copy(_WORDS, _ESCAPE, _HEX, out, n)
            out[n], byte, n = _WORDS[_HEX + (byte >> 4)], _WORDS[_HEX + (byte & 15)], n + 1
        out[np.uint64(n)], n = byte, n + 1
    out[n] = _QUOTE
    return n + 1


@inner
def _digits(value: int, out: Array, end: int) -> None:
    """Writes the digits of a number, without its sign, so that they end before `end`."""
    left = np.uint64(abs(value))
    while left:
        end -= 1
        out[end], left = _ZERO + np.int64(left % np.uint64(10)), left // np.uint64(10)


@inner
def _number(value: int, out: Array, n: int) -> int:
    out[n], left = _MINUS if value < 0 else _ZERO, np.uint64(abs(value))
    n += value <= 0
    while left:
        n, left = n + 1, left // np.uint64(10)
    _digits(value, out, n)
    return n


@inner
def _time(seconds: int, out: Array, n: int) -> int:
    """Writes a Unix time as RFC 3339, by Howard Hinnant's `civil_from_days`."""
    days, seconds = divmod(min(max(seconds, -62135596800), 253402300799), 86400)
    era, day = divmod(days + 719468, 146097)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    end = _copy(_WORDS, _DATE, _END, out, n)
    date = year + 400 * era + (month >= 10), (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1
    for i, value in enumerate((*date, seconds // 3600, seconds // 60 % 60, seconds % 60)):
        _digits(value, out, n + 5 + 3 * i)
    return end


@inner
def _scalar(source: Array, kind: int, value: int, start: int, stop: int, out: Array, n: int) -> int:
    if kind == TIME:
        return _time(_part(source, start, stop, 1)[0], out, n)
    if kind == FLAG:
        return _copy(_WORDS, _TRUE if value else _FALSE, _ESCAPE if value else _TRUE, out, n)
    if kind == INT_OR_STRING:
        kind = TEXT if _part(source, start, stop, 1)[0] else NUMBER
        value, start, stop = _part(source, start, stop, 3 if kind == TEXT else 2)
    elif kind == QUANTITY:
        value, start, stop = _part(source, start, stop, 1)
    return _number(value, out, n) if kind == NUMBER else _text(source, start, stop, out, n)


@inner
def _close(out: Array, n: int, bracket: int) -> int:
    """Ends an object or a list. Each value is followed by a comma, so the last one's goes."""
    n -= _whole(out[n - 1] == _COMMA)
    out[n], out[n + 1] = bracket, _COMMA
    return n + 2


@kernel
def transcode(source: Array, fields: Array, names: Array, stack: Array, out: Array) -> int:
    """Writes a message of the first row of `fields` as JSON. Returns its length, or why not."""
    at, n, depth, out[0] = 0, 1, 0, _OPEN
    stack[0, _STOP], stack[0, _ROW], stack[0, _LISTING], stack[0, _INLINED] = source.size, 0, 0, 0
    while depth >= 0:
        stop, row, listing = stack[depth, _STOP], stack[depth, _ROW], stack[depth, _LISTING]
        ended, number, value, start = at == stop, 0, 0, at
        if not ended:
            number, value, start, at = _field(source, at, stop)
            if at > stop:
                return MALFORMED
            if not 0 < number < fields.shape[1] or fields[row, number]["kind"] == SKIP:
                continue
        field = fields[row, number]
        kind = field["kind"]
        if n + _SLACK + 6 * (at - start) * (kind < MESSAGE) > out.size:
            return NO_ROOM
        if listing and listing != number:
            n = _close(out, n, fields[row, listing]["opens"] + _TO_CLOSING)
            stack[depth, _LISTING] = listing = 0
        if ended:
            n = n if stack[depth, _INLINED] else _close(out, n, _CLOSE)
            depth -= 1
            continue
        if kind < MESSAGE and not (value or at > start or field["kept"]):
            continue
        if kind != INLINE and not listing:
            n = _copy(names, field["name_start"], field["name_end"], out, n)
            stack[depth, _LISTING] = number if field["opens"] else 0
        if kind >= MESSAGE:
            out[n] = _OPEN
            n, depth = n + (kind == MESSAGE), depth + 1
            stack[depth, _STOP], stack[depth, _ROW] = at, field["child"]
            stack[depth, _LISTING], stack[depth, _INLINED], at = 0, kind == INLINE, start
            continue
        stop = at
        if field["opens"] == _OPEN:
            _, key_start, key_stop = _part(source, start, stop, 1)
            n = _text(source, key_start, key_stop, out, n)
            out[n], n = _COLON, n + 1
            value, start, stop = _part(source, start, stop, 2)
        n = _scalar(source, kind, value, start, stop, out, n)
        out[n], n = _COMMA, n + 1
    return n - 1
