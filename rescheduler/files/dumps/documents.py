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
    """As much of an object or a list as it takes to tell which it is."""

    api_version: str = ""
    kind: str = ""
    items: list[Raw] | UnsetType | None = UNSET


decode_head = msgspec.json.Decoder(Head).decode


class Malformed(Exception):
    """The place and the cause."""


def head_of(body: bytes | Raw, place: str) -> Head:
    try:
        return decode_head(body)
    except msgspec.ValidationError as error:
        raise Malformed(f"{place} is not a Kubernetes object ({error})") from None


def skip_gap(content: Content, start: int) -> int:
    gap = _GAP.match(content, start)
    return gap.end() if gap else start


def line_at(content: Content, offset: int) -> int:
    step = 1 << 20
    return 1 + sum(
        content[start : min(start + step, offset)].count(b"\n") for start in range(0, offset, step)
    )
