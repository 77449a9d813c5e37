"""Finds the dumps in a folder or an archive, such as `kubectl cluster-info dump` writes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rescheduler.errors import UserError
from rescheduler.files.dumps import has_objects
from rescheduler.files.dumps.archives import is_archive, unpack
from rescheduler.files.text import read_utf8

# A packed dump counts too, so that the reader says to unpack it and its objects are not missed.
_DUMP_NAME = re.compile(r"[^.].*\.(json|ya?ml)(\.gz|\.zst)?", re.IGNORECASE)
_API_VERSION, _KIND = (re.compile(rb'\b%b"?\s*:' % key) for key in (b"apiVersion", b"kind"))
# What a failed kubectl leaves: nothing, its own words, a table, or the start of a List.
_FAILED = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*(?:\Z|[Ee]rror\b|NAME)")
_BEGUN = re.compile(rb'\A(?:\xef\xbb\xbf)?\s*\{?\s*"?(?:apiVersion"?:\s*"?v1|kind|items)\b')
_EXAMPLES = 3
_COMMAND = "`kubectl cluster-info dump --all-namespaces --output-directory FOLDER`"


class Found(NamedTuple):
    """The files to read, in order, and warnings about what is left out."""

    files: list[Path]
    warnings: list[str]


@contextmanager
def found_dumps(path: Path) -> Iterator[Found]:
    """Gives a file itself, or the dumps at any depth of a folder or an archive, by name.

    A damaged dump is among them, so that reading it fails: without its objects a plan is wrong.
    """
    if not is_archive(path):
        yield _in_folder(path) if os.path.isdir(path) else Found([path], [])
        return
    with TemporaryDirectory(prefix="rescheduler-") as folder:
        unpack(path, Path(folder), _DUMP_NAME.fullmatch)
        try:
            files, warnings = _in_folder(Path(folder))
            yield Found(files, [each.replace(folder, str(path)) for each in warnings])
        except UserError as error:
            raise UserError(str(error).replace(folder, str(path))) from None


def _in_folder(path: Path) -> Found:
    is_dump = {file: _is_dump(file) for file in sorted(_named_like_dumps(path))}
    files = [file for file in is_dump if is_dump[file]]
    others = [file for file in is_dump if not is_dump[file]]
    if not files:
        raise UserError(
            f"{path} has no .json or .yaml file with Kubernetes objects. "
            f"Check the path, or fill it with {_COMMAND}."
        )
    warnings = []
    if others:
        names = ", ".join(str(each.relative_to(path)) for each in others[:_EXAMPLES])
        more = f" and {len(others) - _EXAMPLES} more" if len(others) > _EXAMPLES else ""
        warnings.append(f"passed over in {path}, for lack of Kubernetes objects: {names}{more}")
    # Only `cluster-info dump` writes this file, for each namespace. Every cluster has kube-public.
    namespaces = {each.parent.name for each in files if each.stem == "replication-controllers"}
    if namespaces and "kube-public" not in namespaces:
        warnings.append(
            f"{path} has only some namespaces, so nodes look emptier than they are: use {_COMMAND}"
        )
    return Found(files, warnings)


def _named_like_dumps(top: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise UserError(
            f"The folder {error.filename} cannot be read ({error.strerror}): check its permissions"
        )

    found = []
    for folder, inner, names in os.walk(top, onerror=refuse):
        inner[:] = [name for name in inner if not name.startswith(".")]
        found += [Path(folder, name) for name in names if _DUMP_NAME.fullmatch(name)]
    # Opening a pipe would wait for ever. A broken link stays, to be reported.
    return [each for each in found if os.path.isfile(each) or not os.path.exists(each)]


def _is_dump(file: Path) -> bool:
    content = read_utf8(file, "dump")
    named = _API_VERSION.search(content) and _KIND.search(content)
    return bool(_FAILED.match(content) or ((_BEGUN.match(content) or named) and has_objects(file)))
