"""Reads a traffic table: CSV as a script, a person or a spreadsheet in any locale writes it."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from rescheduler.cluster.records.telemetry import End, Flow, Traffic
from rescheduler.errors import UserError
from rescheduler.files.flows import MAX_RATE, merge
from rescheduler.files.text import read_text

_COLUMNS = ("source", "destination", "bytes_per_second")
_HEADER = ",".join(_COLUMNS)
_TITLE_LINES = 100
_END = re.compile(r"([a-z0-9][a-z0-9-]*)\s*/\s*([a-z0-9][a-z0-9.-]*)")
# The ends of a spreadsheet's last row, whose rate is that of the rows above.
_SUM = re.compile(r"(?:grand |sub)?(?:totals?|sum):?", re.IGNORECASE)
# A number by its decimal mark. The other mark, a space or an apostrophe may group digits, in
# threes or, as in India, in twos before the last three.
_NUMBERS = {
    mark: re.compile(
        rf"(?P<sign>[-+]?)(?P<whole>\d*|[1-9]\d{{0,2}}(?P<group>[{other}\s'\u2019_])"
        rf"(?:(?:\d{{3}}(?P=group))*|(?:\d\d(?P=group))*)\d{{3}})"
        rf"(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class _Row(NamedTuple):
    line: int
    source: End
    destination: End
    rate: str
    # The rate's value under each decimal mark that makes a number of it.
    readings: dict[str, float]


class _BadLine(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def read_traffic(path: Path, external: Collection[str] = ()) -> Traffic:
    """Reads a traffic table into flows. A table with no rows gives a warning, not an error.

    `external` has the ends outside the cluster, which need no namespace.
    """
    text = read_text(path, "traffic file")
    try:
        flows = list(_flows(text, external)) if text.strip() else []
    except _BadLine as error:
        raise UserError(f"traffic file {path}, {error}") from None
    if not flows:
        warning = f"traffic file {path} has no rows: add some under the header {_HEADER}"
        return Traffic("empty", source=path.name, warnings=(warning,))
    return Traffic("fresh", merge(flows), source=path.name)


def _flows(text: str, external: Collection[str]) -> Iterator[Flow]:
    # Joined files have a BOM in the middle, and text pasted from the web has zero-width spaces.
    lines = io.StringIO(re.sub("[\ufeff\u200b\x1a]", "", text)).readlines()
    start, delimiter, header = _find_header(lines)
    rows = list(_rows(lines, start, delimiter, header, external))
    # 1,234 reads two ways. Rows such as 2,5 or 1,234,567 show which mark this file uses.
    marks = {next(iter(row.readings)) for row in rows if len(row.readings) == 1}
    if not marks and delimiter == "," and not any("," in row.rate for row in rows):
        marks = {"."}
    for row in rows:
        values = set(row.readings.values())
        if len(values) > 1 and len(marks) != 1:
            low, high = sorted(values)
            raise _BadLine(
                row.line,
                f"the rate {row.rate!r} may mean {low:g} or {high:g}: "
                f"write {high:g}, or {low:.4f} with a fourth decimal",
            )
        rate = row.readings[next(iter(marks))] if len(values) > 1 else values.pop()
        if rate < 0:
            raise _BadLine(row.line, f"the rate {row.rate!r} is negative: give 0 or more")
        if rate > MAX_RATE:
            raise _BadLine(row.line, f"the rate {row.rate!r} is too large: give bytes per second")
        yield Flow(row.source, row.destination, rate)


def _column_name(cell: str) -> str:
    name = re.sub(r"[^a-z0-9]", "", cell.lower())
    return "bytes_per_second" if name == "bytespersecond" else name


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the header's line, the delimiter, and the names of the columns."""
    nearest = next(number for number, line in enumerate([*lines, "."], 1) if line.strip())
    missing = list(_COLUMNS)
    for (number, line), delimiter in itertools.product(enumerate(lines[:_TITLE_LINES], 1), ",;\t|"):
        cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
        names = [_column_name(cell) for cell in cells]
        absent = [column for column in _COLUMNS if column not in names]
        if not absent:
            for column in _COLUMNS:
                if names.count(column) > 1:
                    raise _BadLine(number, f"the header has {column} twice: keep one")
            return number, delimiter, names
        if len(absent) < len(missing):
            nearest, missing = number, absent
    if len(missing) == len(_COLUMNS):
        raise _BadLine(nearest, f"there is no header: begin the table with {_HEADER}")
    raise _BadLine(nearest, f"the header lacks {' and '.join(missing)}: it needs {_HEADER}")


def _rows(
    lines: list[str], start: int, delimiter: str, header: list[str], external: Collection[str]
) -> Iterator[_Row]:
    places = [header.index(column) for column in _COLUMNS]
    width = max(place for place, name in enumerate(header, 1) if name)
    for line, cells in _records(lines, start, delimiter):
        # Under an extra first column, such as a ticket, "#12" is a value and not a comment.
        if not any(cells) or (
            cells[0].startswith("#") and (0 in places or "/" not in "".join(cells[1:]))
        ):
            continue
        cells += [""] * (len(header) - len(cells))
        wanted = [cells[place] for place in places]
        if tuple(map(_column_name, wanted)) == _COLUMNS:  # The header again, in joined files.
            continue
        if _SUM.fullmatch(" ".join(wanted[:2]).strip()):
            continue
        # An unquoted 1,5 spills into the next cell, and would otherwise be read as 1.
        spilt = delimiter == "," and places[2] + 1 == width and "".join(cells[width:]).isdigit()
        if spilt or any(cells[len(header) :]):
            raise _BadLine(
                line,
                "the row has more cells than the header: "
                f"put quotes around a value that contains {delimiter!r}",
            )
        source, destination, rate = wanted
        yield _Row(
            line,
            _end(source, "source", line, external),
            _end(destination, "destination", line, external),
            rate,
            _readings(rate, line),
        )


def _records(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # A quote that is never closed swallows every later row, and so this last blank line too.
    reader = csv.reader([*lines[start:], "\n"], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    try:
        for cells in reader:
            if cells and start + reader.line_num > len(lines):
                raise _BadLine(line, "a quote is never closed: close it or remove it")
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise _BadLine(line, f"this is not CSV ({error}): look for an open quote") from None


def _end(cell: str, column: str, line: int, external: Collection[str]) -> End:
    text = cell.strip("'").lower()
    if text in external:
        namespace, _, name = text.rpartition("/")
        return End(namespace, name)
    found = _END.fullmatch(text)
    if not found:
        raise _BadLine(
            line,
            f"the {column} {cell[:80]!r} is not namespace/name: "
            "name a pod or a workload, as in shop/web, or list it in traffic.external",
        )
    return End(found[1], found[2])


def _readings(cell: str, line: int) -> dict[str, float]:
    readings = {}
    for mark, pattern in _NUMBERS.items():
        found = pattern.fullmatch(cell.strip("'").replace("\u2212", "-"))
        if found and (found["whole"] or found["part"]):
            whole = re.sub(r"\D", "", found["whole"])
            readings[mark] = float(
                f"{found['sign']}{whole}.{found['part'] or 0}{found['power'] or ''}"
            )
    if not readings:
        raise _BadLine(
            line,
            f"the rate {cell[:80]!r} is not a finite number: give bytes per second, as in 5000000",
        )
    return readings
