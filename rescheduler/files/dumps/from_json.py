"""Reads the JSON documents of a dump, a long list item by item, so that little of it is in memory.

msgspec cannot stream, so this finds where a value ends from the text of its errors. pyproject.toml
therefore bounds its version, and tests/unit/test_dumps.py pins the texts.

A streaming library would build every field as a Python object, where msgspec skips over them. On a
dump of 296 MB, ijson 3.6 with its C backend took 2.7 s and 16 MiB, against 1.1 s and 48 MiB here.
"""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from rescheduler.files.dumps.documents import (
    Head,
    Malformed,
    NoKind,
    decode_head,
    line_at,
    skip_gap,
)
from rescheduler.files.text import Content, forget

_OFFSET = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")
# A list's other fields take no more than this, before its items and after them.
_MARGIN = 1 << 16
_ITEMS = re.compile(rb'"items"\s*:\s*\[')
_NEXT = re.compile(rb"\s*([,\]])")
_skip = msgspec.json.Decoder(Raw).decode


def json_documents(content: Content, start: int) -> Iterator[tuple[Head, bytes | Raw]]:
    """Yields the head and the JSON of each top-level value from the offset `start`.

    A list's items are in its head, and its own JSON may be empty.
    """
    view = memoryview(content)
    value: tuple[Head, bytes | Raw]
    while start < len(view):
        end = len(view)
        try:
            if walked := _walked(content, start):
                value, end = (walked[0], Raw()), walked[1]
            else:
                end = _end_of(view, start)
                value = _json_value(view[start:end])
        except msgspec.ValidationError as error:
            line = line_at(content, start)
            raise NoKind(f"line {line} begins no Kubernetes object ({error})") from None
        except msgspec.DecodeError as error:
            found = _OFFSET.fullmatch(str(error))
            line = line_at(content, start + int(found[2]) if found else end)
            cause = f"is not valid JSON ({found[1]})" if found else "ends it, cut short"
            raise Malformed(f"line {line} {cause}") from None
        yield value
        start = skip_gap(content, end)


def _json_value(view: memoryview) -> tuple[Head, bytes | Raw]:
    if view[0] == ord("["):  # As `jq .items` prints.
        return Head("v1", "List", msgspec.json.decode(view, type=list[Raw])), b""
    return decode_head(view), Raw(view)


def _end_of(view: memoryview, start: int) -> int:
    """Returns the offset at which the value at `start` ends, with any space after it.

    msgspec has no call for "the first value", but says where a second one begins.
    """
    try:
        _skip(view[start:])
    except msgspec.DecodeError as error:
        found = _OFFSET.fullmatch(str(error))
        if not found or found[1] != "trailing characters":
            raise
        return start + int(found[2]) - 1
    return len(view)


def _walked(content: Content, start: int) -> tuple[Head, int] | None:
    """Reads a plain list item by item, and returns its head and its end.

    It returns None for anything else, which is then read or refused whole.
    """
    view, items = memoryview(content), []
    opening = _ITEMS.search(content, start, start + _MARGIN)
    if not opening:
        return None
    at, before = opening.end(), content[start : opening.end()]
    try:
        # This fails unless the items are the outermost object's.
        decode_head(before + b"]}")
        while True:
            end = _end_of(view, at)
            items.append(Raw(view[at:end]))
            if not (mark := _NEXT.match(content, end)):
                return None
            forget(content, at, at := mark.end())
            if mark[1] == b"]":
                break
        rest = memoryview(before + b"]" + content[at : at + _MARGIN])
        end = _end_of(rest, 0)
        head = decode_head(rest[:end])
    except msgspec.DecodeError:
        return None
    head.items = items
    return (head, at + end - len(before) - 1) if head.kind.endswith("List") else None
