"""Slices of history, each one part of one day, and the profiles that they add up to."""

import base64
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from rescheduler.cluster.records.profiles import PARTS, UNKNOWN, Profile, Profiles

_MOST = 2**31 - 1
# A ConfigMap holds 1 MiB.
_MOST_STORED = 1_000_000
_MOST_UNPACKED = 256 << 20
_Amounts = NDArray[np.int32]


class Table(NamedTuple):
    """Some names, and amounts [names, 2] of millicores and MiB, which may be UNKNOWN."""

    names: Sequence[str] = ()
    amounts: _Amounts = np.zeros((0, 2), np.int32)


class Slice(NamedTuple):
    """What was measured in one part of one day, in the terms of `Profiles`."""

    pods: Table
    system: Table = Table()
    jobs: Table = Table()
    stalls: Table = Table()


# By their number since 1970, so that `number % PARTS` is the part of the day.
Slices = Mapping[int, Slice]


def table(millicores: Mapping[str, float], mebibytes: Mapping[str, float]) -> Table:
    """Joins two measurements by name. All slices share one copy of each name."""
    names = [sys.intern(name) for name in dict.fromkeys([*millicores, *mebibytes])]
    columns = [[each.get(name, UNKNOWN) for name in names] for each in (millicores, mebibytes)]
    return Table(names, np.array(columns, float).T.round().clip(max=_MOST).astype(np.int32))


def stacked(tables: Sequence[Table]) -> tuple[list[str], _Amounts]:
    """Returns all names of some tables, and their amounts [tables, names, 2]."""
    row: dict[str, int] = {}
    rows = [np.array([row.setdefault(n, len(row)) for n in each.names], int) for each in tables]
    amounts = np.full((len(tables), len(row), 2), UNKNOWN, np.int32)
    for into, at, each in zip(amounts, rows, tables, strict=True):
        into[at] = each.amounts
    return list(row), amounts


def highest(*tables: Table) -> Table:
    """Returns each name's highest amounts in any of these tables."""
    names, amounts = stacked(tables)
    return Table(names, amounts.max(axis=0, initial=UNKNOWN))


def _recurring(*tables: Table) -> Table:
    """Returns what each name reached in more than half of these tables."""
    names, amounts = stacked(tables)
    return Table(names, np.sort(amounts, axis=0)[(len(tables) - 1) // 2]) if tables else Table()


def _by_name(parts: Sequence[Table]) -> dict[str, Profile]:
    names, amounts = stacked(parts)
    rows = np.column_stack([amounts[:, :, 0].T, amounts[:, :, 1].max(axis=0)])
    return {
        name: array("i", row.tobytes())
        for name, row in zip(names, np.ascontiguousarray(rows), strict=True)
        if row.max() != UNKNOWN
    }


def profiles_of(slices: Slices) -> Profiles:
    """Adds slices up. A pod counts at its highest, and a node's own load only if it recurs."""
    days = [[each for n, each in slices.items() if n % PARTS == part] for part in range(PARTS)]
    # All pods are young on the first day of a history, so Jobs need a second.
    jobs = [[each.jobs for each in part] if len(part) > 1 else [] for part in days]
    return Profiles(
        pods=_by_name([highest(*(each.pods for each in part)) for part in days]),
        system=_by_name([_recurring(*(each.system for each in part)) for part in days]),
        jobs=_by_name([_recurring(*part) for part in jobs]),
        stalls=_by_name([_recurring(*(each.stalls for each in part)) for part in days]),
        days=tuple(map(len, days)),
    )


class _Stored(Struct):
    """A stored format: each slice has the millicores and then the MiB of all names."""

    names: list[str]
    slices: dict[int, list[Annotated[int, Meta(ge=UNKNOWN, le=_MOST)]]]


def packed(slices: Slices) -> tuple[str, int]:
    """Returns the pods of some slices as text for a ConfigMap, and how many did not fit in it."""
    numbers = sorted(slices)
    names, amounts = stacked([slices[n].pods for n in numbers])
    # An amount that a later one matches can never be the highest again.
    later = np.full((PARTS + 1, len(names)), UNKNOWN)
    for n, each in zip(reversed(numbers), amounts[::-1], strict=True):
        for column, most in zip(each.T, (later[n % PARTS], later[PARTS]), strict=True):
            column[column <= most] = UNKNOWN
            np.maximum(most, column, out=most)
    heaviest = np.argsort(-later[:PARTS].max(axis=0), kind="stable")
    while True:
        kept = np.sort(heaviest)
        stored = _Stored(
            [names[i] for i in kept],
            {n: each[kept].T.ravel().tolist() for n, each in zip(numbers, amounts, strict=True)},
        )
        text = base64.b64encode(zlib.compress(msgspec.json.encode(stored))).decode()
        if len(text) <= _MOST_STORED:
            return text, len(names) - kept.size
        heaviest = heaviest[: int(0.95 * kept.size * _MOST_STORED / len(text))]


def unpacked(text: str) -> dict[int, Slice]:
    """Returns the slices that `packed` was given, or raises a ValueError."""
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_UNPACKED)
        stored = msgspec.json.decode(data, type=_Stored)
    except (zlib.error, msgspec.DecodeError) as error:
        raise ValueError(str(error)) from None
    names = list(map(sys.intern, stored.names))
    return {
        n: Slice(Table(names, np.array(amounts, np.int32).reshape(2, len(names)).T))
        for n, amounts in stored.slices.items()
    }
