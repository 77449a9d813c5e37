"""Splits what `kubectl get -o json` or `-o yaml` prints into objects, each as undecoded JSON."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import UNSET, Raw, Struct, UnsetType

from rescheduler.errors import UserError
from rescheduler.text import Content, read_utf8

_REMEDY = "save it again with `kubectl get KINDS -A -o json > FILE`"
# Between values: space, BOMs of joined files, and kubectl's own remarks caught by `2>&1`.
_GAP = re.compile(rb"(?:\s+|\xef\xbb\xbf|(?:Warning: |No resources found)[^\n]*)*")
_JSON = re.compile(rb'\{\s*["}]|\[\s*[{\]]|[{\[]\s*\Z')
_TABLE = re.compile(rb"(?:NAMESPACE|NAME)(?: {2,}|\t)[A-Z]")
_OFFSET = re.compile(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)")

# kubectl quotes any string that its own parser would take for something else, but PyYAML takes
# more (`=`, `0x_`, dates). So only JSON's spellings count here, and the rest stays text. An
# exponent needs its sign, as kubectl writes it, or the hash `5e12345678` would be a number.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,19})((?:\.[0-9]+)?(?:[eE][-+][0-9]{1,2})?)")
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Head(Struct, rename="camel"):
    """As much of an object or a list as it takes to tell which it is."""

    api_version: str = ""
    kind: str = ""
    items: list[Raw] | UnsetType | None = UNSET


_decode_head = msgspec.json.Decoder(_Head).decode


class _Malformed(Exception):
    """The place and the cause."""


def read_dump(path: Path) -> Iterator[tuple[str, str, bytes | Raw]]:
    """Yields (apiVersion, kind, JSON) for each object. A List with no items yields nothing.

    A `Raw` is a view that keeps the whole file mapped, so decode it rather than keep it.
    """
    content = read_utf8(path, "dump")
    start = _skip_gap(content, 0)
    try:
        if _TABLE.match(content, start):
            raise _Malformed("it is kubectl's table, which leaves out most of each object")
        values = _json_values(content, start) if _JSON.match(content, start) else _yaml(content)
        count = 0
        for count, (head, body) in enumerate(values if start < len(content) else (), 1):
            yield from _objects(head, body, f"document {count}")
        if not count:
            raise _Malformed("it is empty, as when kubectl fails")
    except _Malformed as error:
        raise UserError(f"dump {path}: {error}; {_REMEDY}") from None
    except RecursionError:
        raise UserError(f"dump {path}: it is nested too deeply; {_REMEDY}") from None


def _objects(head: _Head, body: bytes | Raw, place: str) -> Iterator[tuple[str, str, bytes | Raw]]:
    if head.items is UNSET or not head.kind.endswith("List"):
        if not head.kind and head.items is not UNSET:
            # kubectl sorts the keys, so a List that is cut short loses its kind.
            raise _Malformed(f"{place} has items but no kind, so it was probably cut short")
        if not head.kind or not head.api_version:
            missing = "apiVersion" if head.kind else "kind"
            raise _Malformed(f"{place} has no {missing}, so it is not a Kubernetes object")
        if (head.api_version, head.kind) in (("v1", "Status"), ("meta.k8s.io/v1", "Table")):
            raise _Malformed(f"{place} is the API server's {head.kind}, not the objects")
        yield head.api_version, head.kind, body
        return
    implied = head.kind.removesuffix("List")
    for number, item in enumerate(head.items or (), 1):
        inner_place = f"item {number} of {place}"
        inner = _head_of(item, inner_place)
        if implied:
            inner.kind = inner.kind or implied
            inner.api_version = inner.api_version or head.api_version
        yield from _objects(inner, item, inner_place)


def _head_of(body: bytes | Raw, place: str) -> _Head:
    try:
        return _decode_head(body)
    except msgspec.ValidationError as error:
        raise _Malformed(f"{place} is not a Kubernetes object ({error})") from None


def _skip_gap(content: Content, start: int) -> int:
    gap = _GAP.match(content, start)
    return gap.end() if gap else start


def _line_at(content: Content, offset: int) -> int:
    step = 1 << 20
    return 1 + sum(
        content[start : min(start + step, offset)].count(b"\n") for start in range(0, offset, step)
    )


def _json_values(content: Content, start: int) -> Iterator[tuple[_Head, bytes | Raw]]:
    view = memoryview(content)
    while start < len(view):
        end = len(view)
        try:
            try:
                value = _json_value(view[start:])
            except msgspec.DecodeError as error:
                # msgspec has no call for "the first value", but says where the second begins.
                found = _OFFSET.fullmatch(str(error))
                if not found or found[1] != "trailing characters":
                    raise
                end = start + int(found[2]) - 1
                value = _json_value(view[start:end])
        except msgspec.ValidationError as error:
            line = _line_at(content, start)
            raise _Malformed(f"line {line} begins no Kubernetes object ({error})") from None
        except msgspec.DecodeError as error:
            found = _OFFSET.fullmatch(str(error))
            line = _line_at(content, start + int(found[2]) if found else end)
            cause = f"is not valid JSON ({found[1]})" if found else "ends it, cut short"
            raise _Malformed(f"line {line} {cause}") from None
        yield value
        start = _skip_gap(content, end)


def _json_value(view: memoryview) -> tuple[_Head, bytes | Raw]:
    if view[0] == ord("["):  # As `jq .items` prints.
        return _Head("v1", "List", msgspec.json.decode(view, type=list[Raw])), b""
    return _decode_head(view), Raw(view)


def _yaml(content: Content) -> Iterator[tuple[_Head, bytes | Raw]]:
    try:
        yield from _YamlReader(content).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _Malformed(f"line {line} is not valid YAML ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        line = _line_at(content, error.position)
        raise _Malformed(f"line {line} is not valid YAML ({error.reason})") from None


class _YamlReader:
    """Builds values from the parser's events, so that only one item of a List is alive at once."""

    def __init__(self, content: Content) -> None:
        parser: Any = _Parser(content)
        self._next = parser.get_event
        self._anchors: dict[str, Any] = {}

    def documents(self) -> Iterator[tuple[_Head, bytes | Raw]]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.MappingStartEvent):
                yield from self._top_mappings(event.start_mark)
            elif isinstance(event, yaml.SequenceStartEvent):
                yield _Head("v1", "List", self._items()), b""
            elif isinstance(event, yaml.ScalarEvent) and event.value:
                raise _Malformed(f"{_place(event.start_mark)} is text, not a Kubernetes object")

    def _top_mappings(self, mark: Any) -> Iterator[tuple[_Head, bytes | Raw]]:
        fields: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._key(event)
            if key in fields:
                # `kubectl get -o yaml >> FILE` puts no `---` between its documents.
                yield _encode(fields, _place(mark))
                fields, mark = {}, event.start_mark
            event = self._next()
            listed = key == "items" and isinstance(event, yaml.SequenceStartEvent)
            fields[key] = self._items() if listed else self._value(event)
        yield _encode(fields, _place(mark))

    def _items(self) -> list[Raw]:
        items = []
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.append(Raw(msgspec.json.encode(self._value(event))))
        return items

    def _key(self, event: Any) -> str:
        if type(event) is not yaml.ScalarEvent:
            raise _Malformed(f"{_place(event.start_mark)} has a key that is not plain text")
        return event.value

    def _value(self, event: Any) -> Any:
        value: Any
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _plain(event.value) if event.implicit[0] else event.value
        elif kind is yaml.MappingStartEvent:
            value = self._mapping()
        elif kind is yaml.SequenceStartEvent:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(item))
        elif event.anchor in self._anchors:
            return self._anchors[event.anchor]
        else:
            raise _Malformed(f"{_place(event.start_mark)} uses the unknown alias *{event.anchor}")
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key, value = self._key(event), self._value(self._next())
            if key == "<<":
                bases = value if isinstance(value, list) else [value]
                if all(isinstance(base, dict) for base in bases):
                    for base in bases:
                        mapping = base | mapping
                    continue
            mapping[key] = value
        return mapping


def _plain(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text, text)


def _place(mark: Any) -> str:
    return f"line {mark.line + 1}"


def _encode(fields: dict[str, Any], place: str) -> tuple[_Head, bytes | Raw]:
    items = fields.get("items")
    if isinstance(items, list) and str(fields.get("kind")).endswith("List"):
        # A List's own body is never wanted, and would be a second copy of the dump.
        return _Head(str(fields.get("apiVersion") or ""), fields["kind"], items), b""
    body = msgspec.json.encode(fields)
    return _head_of(body, place), body
