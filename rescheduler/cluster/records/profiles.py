"""Profiles: what workloads and nodes use in each part of the day, at its highest over a week."""

import re
from array import array
from collections.abc import Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

# A day has so many parts, of so many seconds. The first begins at midnight UTC.
PARTS, PART = 8, 3 * 3600
# In a profile: the place of memory, after the parts' CPU, and a value that was never measured.
MEMORY_PEAK, UNKNOWN = PARTS, -1
MIB = 2**20

# Millicores in each part of the day, and then the peak of memory in MiB.
Profile: TypeAlias = "array[int]"

# Kubernetes generates names from few letters. Each pattern reads the same in Python and in PromQL.
_LETTER = "[bcdfghjklmnpqrstvwxz2456789]"
SUFFIX = f"{_LETTER}{{5}}"
OF_A_REVISION = f"(.+)-{_LETTER}{{7,10}}-{SUFFIX}"
# A long name is cut off before its suffix. Each pattern comes with what follows its stem.
FAMILIES = ((OF_A_REVISION, "-xxxxxxxxxx-xxxxx"), (f"(.+-|.{{58}}){SUFFIX}", "xxxxx"))
_FAMILIES = [(re.compile(pattern), ending) for pattern, ending in FAMILIES]


class Profiles(Struct, frozen=True):
    """The history of use. A new one is made whenever it changes.

    `state` is `reading` until Prometheus has been asked for all of it, and `failed` while it is set
    but has never answered.
    """

    # By "namespace/family": that of a typical pod.
    pods: Mapping[str, Profile] = {}
    # By node: what it uses beyond its pods, and what the short-lived pods that recur there use.
    system: Mapping[str, Profile] = {}
    jobs: Mapping[str, Profile] = {}
    # By node: its use in the parts of the day in which its processes usually wait for a CPU.
    stalls: Mapping[str, Profile] = {}
    # For each part of the day, on how many days it was measured.
    days: tuple[int, ...] = (0,) * PARTS
    state: Literal["read", "reading", "failed"] = "read"
    warnings: tuple[str, ...] = ()


NO_PROFILES = Profiles()


def family(pod: str) -> str:
    """Returns a pod's name with its generated letters blanked, which all its successors share."""
    for pattern, ending in _FAMILIES:
        if found := pattern.fullmatch(pod):
            return found[1] + ending
    return pod


def part_at(moment: float) -> int:
    """Returns the part of the day in which a Unix time lies."""
    return int(moment // PART % PARTS)


def hours_of(first: int, count: int) -> str:
    """Names some parts of the day in a row, as in "from 09:00 to 12:00 UTC"."""
    if count == PARTS:
        return "all day"
    start, end = (part * PART // 3600 for part in (first, (first + count - 1) % PARTS + 1))
    return f"from {start:02}:00 to {end:02}:00 UTC"
