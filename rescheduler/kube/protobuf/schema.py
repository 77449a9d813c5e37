"""Makes the transcoder's table from a wire struct, and from the numbers of its fields."""

import re
from typing import Any, NamedTuple

import numpy as np
from msgspec import inspect
from numpy.typing import NDArray

from rescheduler.kube.protobuf import transcoder as t
from rescheduler.kube.protobuf.messages import HIGHEST, MESSAGES

_ENTRY = re.compile(r"(\w*)=(\d+)(\*?)(?::(\w+))?")
_SCALARS: dict[type, int] = {inspect.IntType: t.NUMBER, inspect.BoolType: t.FLAG}
_WRAPPED = {"Time": t.TIME, "Quantity": t.QUANTITY, "IntOrString": t.INT_OR_STRING}


class Schema(NamedTuple):
    """What the transcoder needs to know of one type of message."""

    # [messages, numbers] FIELD. The first message is the outermost.
    fields: NDArray[Any]
    # Each field's name as JSON writes it before the value, one after another.
    names: NDArray[np.uint8]
    depth: int


def list_schema(message: str, wire: type) -> Schema:
    """Returns the schema of a page of a list. It raises if a struct's field has no number."""
    builder = _Builder()
    envelope, page = builder.message(), builder.message()
    builder.enter(envelope, 2, "", t.INLINE, page)
    builder.enter(page, 1, "metadata", t.MESSAGE, builder.read("ListMeta", None))
    builder.enter(page, 2, "items", t.MESSAGE, builder.read(message, inspect.type_info(wire)), "[")
    names = np.frombuffer(bytes(builder.names), np.uint8)
    # No message holds itself, so none lies deeper than there are messages.
    return Schema(np.array(builder.rows), names, len(builder.rows) + 1)


def _present(kind: Any) -> Any:
    """Returns a type without its None."""
    if isinstance(kind, inspect.UnionType):
        return next(each for each in kind.types if not isinstance(each, inspect.NoneType))
    return kind


class _Builder:
    def __init__(self) -> None:
        self.rows: list[NDArray[Any]] = []
        self.names = bytearray()

    def message(self) -> int:
        self.rows.append(np.zeros(HIGHEST + 1, t.FIELD))
        return len(self.rows) - 1

    def enter(
        self,
        row: int,
        number: int,
        name: str,
        kind: int,
        child: int,
        opens: str = "",
        kept: Any = 0,
    ) -> None:
        start = len(self.names)
        self.names += f'"{name}":{opens}'.encode()
        self.rows[row][number] = kind, child, start, len(self.names), ord(opens or "\0"), kept

    def read(self, message: str, struct: Any) -> int:
        """Adds a message with the fields that a struct names, or else all. Returns its row."""
        row, entries = self.message(), _ENTRY.findall(MESSAGES[message])
        typed = isinstance(struct, inspect.StructType)
        wanted = {field.encode_name: field for field in struct.fields} if typed else {}
        if missing := wanted.keys() - {name for name, *_ in entries}:
            raise LookupError(f"The message {message} has no number for {', '.join(missing)}")
        for name, number, pointer, child in entries:
            if number == "0" or (typed and name not in wanted):
                continue
            value, opens = _present(wanted[name].type) if typed else None, ""
            if isinstance(value, inspect.VarTupleType):
                value, opens = value.item_type, "["
            elif isinstance(value, inspect.DictType):
                value, opens = value.value_type, "{"
            kind, inner = _WRAPPED.get(child) or _SCALARS.get(type(value), t.TEXT), 0
            if child and child not in _WRAPPED:
                kind, inner = t.MESSAGE if name else t.INLINE, self.read(child, value)
            kept = bool(pointer or opens or (typed and wanted[name].required))
            self.enter(row, int(number), name, kind, inner, opens, kept)
        return row
