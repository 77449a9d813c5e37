"""What the readers of JSON and of YAML have in common."""

import re

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from rescheduler.files.text import Content

# `kubectl cluster-info dump` prints each container's log between its documents.
LOG = re.compile(rb"==== START (logs for [^\n]*? ====)(?s:.*?)==== END \1")
# Between values: space, BOMs of joined files, comments, a pasted command, logs, and kubectl's own
# remarks, some caught by `2>&1`.
_GAP = re.compile(
    rb"(?:\s+|\xef\xbb\xbf|%b|"
    rb"(?:Warning: |No resources found|Cluster info dumped|[IWE]\d{4} \d\d:|\$ |//|#)[^\n]*)*"
    % LOG.pattern
)


class Head(Struct, rename="camel"):
    """The fields that tell an object from a list, and which kind it is."""

    api_version: str = ""
    kind: str = ""
    items: list[Raw] | UnsetType | None = UNSET


decode_head = msgspec.json.Decoder(Head).decode


class Malformed(Exception):
    """A fault in a dump. The message gives the place and the cause."""


class NoKind(Malformed):
    """A whole document that is no Kubernetes object, which a folder may hold beside its dumps."""


def head_of(body: bytes | Raw, place: str) -> Head:
    """Decodes the head of a JSON object. `place` names the object in errors."""
    try:
        return decode_head(body)
    except msgspec.ValidationError as error:
        raise NoKind(f"{place} is not a Kubernetes object ({error})") from None


def skip_gap(content: Content, start: int) -> int:
    """Returns the offset of the next document, past space, comments and kubectl's warnings."""
    gap = _GAP.match(content, start)
    end = gap.end() if gap else start
    if content[end : end + 15] == b"==== START logs":
        raise Malformed(f"the log that begins on line {line_at(content, end)} is cut short")
    return end


def line_at(content: Content, offset: int) -> int:
    """Returns the number of the line that holds a byte offset, counting from 1."""
    step = 1 << 20
    return 1 + sum(
        content[start : min(start + step, offset)].count(b"\n") for start in range(0, offset, step)
    )
