"""What the readers of JSON and of YAML have in common."""

import re

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from rescheduler.files.text import Content

# Between values: space, BOMs of joined files, comments, a pasted command, and kubectl's own remarks
# caught by `2>&1`.
_GAP = re.compile(
    rb"(?:\s+|\xef\xbb\xbf|(?:Warning: |No resources found|[IWE]\d{4} \d\d:|\$ |//|#)[^\n]*)*"
)


class Head(Struct, rename="camel"):
    """The fields that tell an object from a list, and which kind it is."""

    api_version: str = ""
    kind: str = ""
    items: list[Raw] | UnsetType | None = UNSET


decode_head = msgspec.json.Decoder(Head).decode


class Malformed(Exception):
    """A fault in a dump. The message gives the place and the cause."""


def head_of(body: bytes | Raw, place: str) -> Head:
    """Decodes the head of a JSON object. `place` names the object in errors."""
    try:
        return decode_head(body)
    except msgspec.ValidationError as error:
        raise Malformed(f"{place} is not a Kubernetes object ({error})") from None


def skip_gap(content: Content, start: int) -> int:
    """Returns the offset of the next document, past space, comments and kubectl's warnings."""
    gap = _GAP.match(content, start)
    return gap.end() if gap else start


def line_at(content: Content, offset: int) -> int:
    """Returns the number of the line that holds a byte offset, counting from 1."""
    step = 1 << 20
    return 1 + sum(
        content[start : min(start + step, offset)].count(b"\n") for start in range(0, offset, step)
    )
