"""Values as people write them: durations, byte rates, shares and counts."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

# The upper bound keeps out infinity; NaN fails both bounds.
Number = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0, le=1_000_000_000)]

_SECONDS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_SPAN = re.compile(r"(\d*\.?\d+)\s*(ms|[dhms])\s*")
_RATE = re.compile(r"\+?((?:\d+\.?\d*|\.\d+)(?:[eE]\+?\d\d?)?)\s*(?:([kKMGT])(i?))?(?:B(?:/s)?)?")


def decimal_point(value: Any) -> str:
    """Returns a number's text with any decimal comma as a point. `1,500` is refused as unclear."""
    text = str(value).strip()
    if re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise ValueError(
            f"the comma in {text!r} may mark decimals or thousands: write a point, or no comma"
        )
    return re.sub(r"(?<=\d),(?=\d)", ".", text)


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A mapping in the config. Every key has a default."""


class Duration(float):
    """Seconds, written as in `90s` or `1h30m`."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses a duration, or raises a ValueError that shows the form."""
        text = decimal_point(value)
        if text != "0" and (not text or _SPAN.sub("", text)):
            raise ValueError(f"{value!r} is not a duration: give a unit, as in 90s, 10m or 1h30m")
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in _SPAN.findall(text))
        if seconds > 3650 * _SECONDS["d"]:
            raise ValueError(f"{value!r} is too long: the limit is 3650d")
        return cls(seconds)


class ByteRate(float):
    """Bytes per second, written as in `5MB/s`."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses a rate above 0, or raises a ValueError that shows the form."""
        found = _RATE.fullmatch(decimal_point(value))
        if not found or float(found[1]) == 0:
            raise ValueError(f"{value!r} is not a byte rate above 0: write it as in 5MB/s")
        power = " KMGT".index((found[2] or " ").upper())
        return cls(float(found[1]) * (1024 if found[3] else 1000) ** power)


class Share(float):
    """A share below 1, written as in `10%` or `0.1`."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses a share, or raises a ValueError that shows the form."""
        found = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", decimal_point(value))
        share = float(found[1]) / (100 if found[2] else 1) if found else 1.0
        if share >= 1:
            raise ValueError(f"{value!r} is not a share below 100%: write it as in 10% or 0.1")
        return cls(share)


class Limit(str):
    """A count, or a percentage of the pods in question."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        """Parses a count or a percentage, or raises a ValueError that shows the form."""
        text = decimal_point(value).replace(" ", "")
        found = re.fullmatch(r"(\d{1,9})|(\d+(?:\.\d+)?)%", text)
        if not found or float(found[2] or 0) > 100:
            raise ValueError(f"{value!r} is not a limit: give a count, or 0% to 100%")
        return cls(text)

    def of(self, pods: int) -> int:
        """Returns the limit as a count, given the number of pods in question.

        A percentage rounds up, so that a small workload can move at all.
        """
        return math.ceil(Fraction(self[:-1]) * pods / 100) if self.endswith("%") else int(self)
