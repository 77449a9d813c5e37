"""Unpacks the files of a tar or zip archive that may be dumps."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rescheduler.errors import UserError

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_MOST_BYTES = 8 << 30


def is_archive(path: Path) -> bool:
    """Returns whether a file is named like an archive."""
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


def unpack(archive: Path, folder: Path, wanted: Callable[[str], object]) -> None:
    """Writes the plain files whose names are `wanted` into a folder, and nothing outside it."""
    total = 0
    try:
        for name, size, content in _members(archive):
            parts = [each for each in PurePosixPath(name).parts if each.strip("./")]
            if not (parts and wanted(parts[-1])):
                continue
            if (total := total + size) > _MOST_BYTES:
                raise UserError(
                    f"archive {archive} holds over {_MOST_BYTES >> 30} GiB of JSON and YAML: "
                    "unpack it yourself, and name the folder"
                )
            target = folder.joinpath(*parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
    # zipfile raises RuntimeError for a password, or for a compression that it lacks.
    except (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as e:
        cause = str(e).splitlines()[0].rstrip(":")
        raise UserError(
            f"archive {archive} cannot be unpacked ({cause}): fetch it again, or unpack it yourself"
        ) from None


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, zipped.open(entry)
        return
    with tarfile.open(archive) as tarred:
        for member in tarred:
            if member.isfile() and (content := tarred.extractfile(member)):
                yield member.name, member.size, content
