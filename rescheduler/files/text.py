"""Decodes users' files, whichever editor, shell or spreadsheet saved them."""

import codecs
import json
import mmap
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from rescheduler.errors import UserError

Content = bytes | mmap.mmap

_CHUNK = 1 << 20
_RESIDENT = 16 << 20
_STRAY_BYTES = "rescheduler.stray_bytes"
_PACKED = (
    (b"\x1f\x8b", "it is gzip-compressed: unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is zstd-compressed: unpack it first"),
    (b"PK\x03\x04", "it is a zip archive or a workbook: unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is an Office document: save it as CSV or plain text"),
)
_CONTROL = frozenset(map(chr, range(32))) - set("\t\n\r\f\x1a\x1b")


def read_text(path: Path, what: str) -> str:
    """Returns a file's text, with LF line ends. `what` names it in errors, as in "traffic file"."""
    # Not mapped: these files are edited while we run, and a mapping that shrinks kills the process.
    content = _read(path, what, mapped=False)
    _refuse_binary(content, path, what)
    text = "".join(_decode(content)).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path, what: str) -> Content:
    """Returns a file as UTF-8, memory-mapped if it is big and needs no decoding.

    A BOM and CRs may remain.
    """
    content = _read(path, what, mapped=True)
    _refuse_binary(content, path, what)
    return content if _is_utf8(content) else b"".join(map(str.encode, _decode(content)))


def forget(content: Content, before: int, after: int) -> None:
    """Frees a mapped file's pages now and then, as a reader goes from one offset to another.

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


def _decode(content: Content) -> Iterator[str]:
    return codecs.iterdecode(_chunks(content), json.detect_encoding(content[:4]), _STRAY_BYTES)


def _stray_bytes(error: UnicodeError) -> tuple[str, int]:
    """Reads bytes that are not UTF-8 as Windows-1252, in which Excel saves CSV.

    "replace" would lose the no-break space with which it groups a number's digits.
    """
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error(_STRAY_BYTES, _stray_bytes)


def _refuse_binary(content: Content, path: Path, what: str) -> None:
    head = content[:4096]
    for magic, remedy in _PACKED:
        if head.startswith(magic):
            raise UserError(f"{what} {path} is not text; {remedy}")
    if not _CONTROL.isdisjoint("".join(_decode(head))):
        raise UserError(f"{what} {path} is binary, not text: check the path, or save it as UTF-8")


def _is_utf8(content: Content) -> bool:
    """Returns whether decoding would change nothing, so that a copy can be spared."""
    if json.detect_encoding(content[:4]) not in ("utf-8", "utf-8-sig"):
        return False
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
