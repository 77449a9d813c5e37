"""Reads the YAML documents of a dump, and turns each into JSON."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from msgspec import Raw

from rescheduler.files.dumps.documents import LOG, Head, Malformed, head_of, line_at
from rescheduler.files.text import Content, forget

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


def yaml_documents(content: Content, start: int) -> Iterator[tuple[Head, bytes | Raw]]:
    """Yields the head and the JSON of each YAML document from the offset `start`.

    A list's items are in its head, and its own JSON is empty.
    """
    if LOG.search(content):
        content = LOG.sub(lambda log: b"\n" * log[0].count(b"\n"), content)
    try:
        yield from _YamlReader(_Stream(content, start)).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Malformed(f"line {line} is not valid YAML ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        line = line_at(content, error.position)
        raise Malformed(f"line {line} is not valid YAML ({error.reason})") from None


class _Stream:
    """The content, with what comes before the line of `start` blanked out."""

    def __init__(self, content: Content, start: int) -> None:
        self._content, self._at = content, content.rfind(b"\n", 0, start) + 1
        self._blank = re.sub(rb"[^\n]", b" ", content[: self._at])

    def read(self, size: int = 1 << 14, /) -> bytes:
        if blank := self._blank[:size]:
            self._blank = self._blank[size:]
            return blank
        start, self._at = self._at, self._at + size
        forget(self._content, start, self._at)
        return self._content[start : self._at]


class _YamlReader:
    """Builds values from the parser's events, so that only one item of a List is alive at once."""

    def __init__(self, stream: _Stream) -> None:
        parser: Any = _Parser(stream)
        self._next = parser.get_event
        self._anchors: dict[str, Any] = {}

    def documents(self) -> Iterator[tuple[Head, bytes | Raw]]:
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.MappingStartEvent):
                yield from self._top_mappings(event.start_mark)
            elif isinstance(event, yaml.SequenceStartEvent):
                yield Head("v1", "List", self._items()), b""
            elif isinstance(event, yaml.ScalarEvent) and event.value:
                raise Malformed(f"{_place(event.start_mark)} is text, not a Kubernetes object")

    def _top_mappings(self, mark: Any) -> Iterator[tuple[Head, bytes | Raw]]:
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
            raise Malformed(f"{_place(event.start_mark)} has a key that is not plain text")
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
            raise Malformed(f"{_place(event.start_mark)} uses the unknown alias *{event.anchor}")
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


def _encode(fields: dict[str, Any], place: str) -> tuple[Head, bytes | Raw]:
    items = fields.get("items")
    if isinstance(items, list) and str(fields.get("kind")).endswith("List"):
        # A List's own body is never wanted, and would be a second copy of the dump.
        return Head(str(fields.get("apiVersion") or ""), fields["kind"], items), b""
    body = msgspec.json.encode(fields)
    return head_of(body, place), body
