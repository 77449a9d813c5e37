import gzip
import mmap
import os
from pathlib import Path

import pytest

from rescheduler.errors import UserError
from rescheduler.files.text import read_text, read_utf8

TEXT = "# Köln\nmode: auto\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_and_line_end_gives_the_same_text(tmp_path, encoding, newline):
    path = tmp_path / "config.yaml"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_text(path, "config") == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_survive_the_seams_of_a_big_file(tmp_path, encoding):
    text = "a" + "\N{ROCKET}" * 600_000
    path = tmp_path / "big"
    path.write_bytes(text.encode(encoding))
    assert read_utf8(path, "dump")[:] == text.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_big_file_in_utf8_is_mapped(tmp_path, encoding):
    (path := tmp_path / "big").write_text(TEXT * 100_000, encoding)
    assert isinstance(read_utf8(path, "dump"), mmap.mmap)


def test_a_big_file_may_have_its_first_windows_character_at_the_end(tmp_path):
    text = "a" * 2_000_000 + "é"
    (path := tmp_path / "big").write_text(text, "cp1252")
    assert read_utf8(path, "dump") == text.encode()


def test_a_broken_character_in_utf16_is_replaced(tmp_path):
    (path := tmp_path / "file").write_bytes("# \ud800 a".encode("utf-16", "surrogatepass"))
    assert read_text(path, "config") == "# \ufffd a"


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, TEXT.encode("utf-16"))
    os.close(writing)
    try:
        assert read_text(Path(f"/dev/fd/{reading}"), "config") == TEXT
    finally:
        os.close(reading)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"mode: auto", mtime=0), "gzip"),
        (b"PK\x03\x04\x14\x00", "save it as CSV"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "binary"),
        (bytes(100), "binary"),
    ],
)
def test_binary_is_refused(tmp_path, content, cause):
    path = tmp_path / "file"
    path.write_bytes(content)
    with pytest.raises(UserError, match=f"config {path} .*{cause}"):
        read_text(path, "config")


def test_a_path_that_cannot_be_read_says_why(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for name, cause in [("absent", "does not exist"), (".", "directory"), ("loop", "cannot be")]:
        with pytest.raises(UserError, match=cause):
            read_text(tmp_path / name, "config")
