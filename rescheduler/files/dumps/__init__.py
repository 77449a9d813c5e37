"""Splits what `kubectl get -o json` or `-o yaml` prints into objects, each as undecoded JSON."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import UNSET, Raw

from rescheduler.errors import UserError
from rescheduler.files.dumps.documents import Head, Malformed, NoKind, head_of, skip_gap
from rescheduler.files.dumps.from_json import json_documents
from rescheduler.files.dumps.from_yaml import yaml_documents
from rescheduler.files.text import forget, read_utf8

_REMEDY = "save it again with `kubectl get KINDS -A -o json > FILE`"
_JSON = re.compile(rb'\{\s*["}]|\[\s*[{\]]|[{\[]\s*\Z')
_TABLE = re.compile(rb"(?:NAMESPACE|NAME)(?: {2,}|\t)[A-Z]")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
# A line of prose above the first object.
_TITLE = re.compile(rb"\w[^\n:{}\[\]]*\n\s*(?=[{\[]|---|apiVersion:|kind:)")


def read_dump(path: Path) -> Iterator[tuple[str, str, bytes | Raw]]:
    """Yields (apiVersion, kind, JSON) for each object. A List with no items yields nothing.

    A `Raw` is a view that keeps the whole file mapped, so decode it rather than keep it.
    """
    try:
        yield from _read(path)
    except Malformed as error:
        raise UserError(f"dump {path}: {error}; {_REMEDY}") from None


def has_objects(path: Path) -> bool:
    """Returns whether a file begins with Kubernetes objects, or is a dump that is damaged."""
    try:
        next(_read(path), None)
    except Malformed as error:
        return not isinstance(error, NoKind)
    return True


def _read(path: Path) -> Iterator[tuple[str, str, bytes | Raw]]:
    content = read_utf8(path, "dump")
    start = skip_gap(content, 0)
    try:
        if _TABLE.match(content, start):
            raise Malformed("it is kubectl's table, which leaves out most of each object")
        if title := _TITLE.match(content, start):
            start = title.end()
        values = (json_documents if _JSON.match(content, start) else yaml_documents)(content, start)
        count = read = 0
        for count, (head, body) in enumerate(values if start < len(content) else (), 1):
            for found in _objects(head, body, f"document {count}"):
                yield found
                forget(content, read, read := read + len(found[2]))
        if not count:
            raise Malformed("it is empty, as when kubectl fails")
    except RecursionError:
        raise Malformed("it is nested too deeply") from None


def _objects(head: Head, body: bytes | Raw, place: str) -> Iterator[tuple[str, str, bytes | Raw]]:
    if head.items is UNSET or not head.kind.endswith("List"):
        if not head.kind and head.items is not UNSET:
            # kubectl sorts the keys, so a List that is cut short loses its kind.
            raise Malformed(f"{place} has items but no kind, so it was probably cut short")
        if not head.kind or not head.api_version:
            missing = "apiVersion" if head.kind else "kind"
            raise NoKind(f"{place} has no {missing}, so it is not a Kubernetes object")
        if not _KIND.fullmatch(head.kind):
            raise Malformed(f"{place} has the kind {head.kind!r}, which Kubernetes does not allow")
        if (head.api_version, head.kind) in (("v1", "Status"), ("meta.k8s.io/v1", "Table")):
            raise Malformed(f"{place} is the API server's {head.kind}, not the objects")
        yield head.api_version, head.kind, body
        return
    implied = head.kind.removesuffix("List")
    for number, item in enumerate(head.items or (), 1):
        inner_place = f"item {number} of {place}"
        inner = head_of(item, inner_place)
        if implied:
            inner.kind = inner.kind or implied
            inner.api_version = inner.api_version or head.api_version
        yield from _objects(inner, item, inner_place)
