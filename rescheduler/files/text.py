"""Decodes users' files, whichever editor, shell or spreadsheet saved them."""

import codecs
import mmap
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rescheduler.errors import UserError

Content = bytes | mmap.mmap

_CHUNK = 1 << 20
_RESIDENT = 16 << 20
# UTF-32 comes first because its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PACKED = (
    (b"\x1f\x8b", "it is gzip-compressed: unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is zstd-compressed: unpack it first"),
    (b"PK\x03\x04", "it is a zip archive or a workbook: unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is an Office document: save it as CSV or plain text"),
)
_CONTROL = frozenset(map(chr, range(32))) - set("\t\n\r\f\x1a\x1b")


def read_text(path: Path, what: str) -> str:
    """The file's text, with LF line ends. `what` names it in errors, as in "traffic file"."""
    # Not mapped: these files are edited while we run, and a mapping that shrinks kills the process.
    content = _as_utf8(_read(path, what, mapped=False), path, what)
    text = str(content, "utf-8-sig", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path, what: str) -> Content:
    """A big file as UTF-8, mapped rather than copied where it can be. A BOM and CRs may remain."""
    return _as_utf8(_read(path, what, mapped=True), path, what)


def forget(content: Content, before: int, after: int) -> None:
    """For a reader that has gone from one offset to another. Now and then it frees what was read.

    A mapped page counts as our memory until then. It comes back if it is read again.
    """
    if before // _RESIDENT != after // _RESIDENT and isinstance(content, mmap.mmap):
        content.madvise(mmap.MADV_DONTNEED)


def _read(path: Path, what: str, *, mapped: bool) -> Content:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if mapped and stat.S_ISREG(status.st_mode) and status.st_size > _CHUNK:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return file.read()
    except FileNotFoundError:
        problem = "does not exist: check the path"
    except IsADirectoryError:
        problem = "is a directory: name a file in it"
    except OSError as error:
        problem = f"cannot be read ({error.strerror}): check the path and its permissions"
    raise UserError(f"{what} {path} {problem}")


def _as_utf8(content: Content, path: Path, what: str) -> Content:
    head = content[:4096]
    for magic, remedy in _PACKED:
        if head.startswith(magic):
            raise UserError(f"{what} {path} is not text; {remedy}")
    wide = _wide_encoding(head)
    if not _CONTROL.isdisjoint(head.decode(wide or "latin-1", "replace")):
        raise UserError(f"{what} {path} is binary, not text: check the path, or save it as UTF-8")
    if not wide and _is_utf8(content):
        return content
    # What is neither came from a legacy code page. The guess at which one can only affect notes
    # and titles, since Kubernetes names are ASCII.
    pieces = codecs.iterdecode(_chunks(content), wide or "cp1252", "replace")
    return b"".join(piece.encode() for piece in pieces)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows itself by the zero half of each ASCII character.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_utf8(content: Content) -> bool:
    try:
        for _ in codecs.iterdecode(_chunks(content), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _chunks(content: Content) -> Iterator[bytes]:
    for start in range(0, len(content), _CHUNK):
        yield content[start : start + _CHUNK]
        forget(content, start, start + _CHUNK)
