"""Kubernetes quantities: `500m`, `1.5Gi`, `2e3`."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from rescheduler.cluster.decoding.wire import Unusable

_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,19})|([KMGTPE]i|[numkMGTPE])?)")
_SUFFIX = {
    **{letter: Fraction(1000) ** (power - 3) for power, letter in enumerate("num kMGTPE")},
    **{f"{letter}i": Fraction(1024) ** (power + 1) for power, letter in enumerate("KMGTPE")},
}
# Sums of amounts must fit in 64 bits. Nothing real comes near 2^53 bytes or millicores.
LARGEST = 2**53
# The API server stores any exponent and any number of digits.
_MOST_DIGITS = 200

Quantity = str | int | float
# Sorted (resource, amount) pairs, with CPU in millicores and all else in whole units.
Amounts = tuple[tuple[str, int], ...]


def parse(text: Quantity) -> Fraction:
    """Returns a quantity's value, or raises ValueError. It is exact unless it is absurd."""
    found = _FORM.fullmatch(str(text).strip())
    if not found:
        raise ValueError(f"{text!r} is not a quantity, such as 500m or 2Gi")
    number, exponent, suffix = found.groups()
    if len(number) > _MOST_DIGITS:
        raise Unusable(f"it has a quantity of {len(number):,} digits")
    power = max(-2 * _MOST_DIGITS, min(int(exponent or 0), 2 * _MOST_DIGITS))
    return Fraction(number) * Fraction(10) ** power * _SUFFIX[suffix or " "]


@lru_cache(maxsize=8192)
def amount(resource: str, text: Quantity) -> int:
    """Converts a quantity to millicores for CPU, and to whole units for all else.

    It rounds up, as the scheduler does.
    """
    value = parse(text)
    if value < 0:
        raise ValueError(f"{resource} is {text}, and cannot be negative")
    is_cpu = resource in ("cpu", "requests.cpu", "limits.cpu")
    return min(math.ceil(value * 1000 if is_cpu else value), LARGEST)


def amounts(quantities: Mapping[str, Quantity] | None) -> dict[str, int]:
    """Converts each quantity of a resource list with `amount`."""
    return {name: amount(name, text) for name, text in (quantities or {}).items()}


def frozen(values: Mapping[str, int]) -> Amounts:
    """Returns amounts as sorted pairs, which can be hashed and shared."""
    return tuple(sorted(values.items()))


def added(*parts: Mapping[str, int]) -> dict[str, int]:
    """Sums amounts, resource by resource, up to `LARGEST`."""
    total: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            total[name] = min(total.get(name, 0) + value, LARGEST)
    return total


def largest(*parts: Mapping[str, int]) -> dict[str, int]:
    """Takes the maximum of amounts, resource by resource."""
    most: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            most[name] = max(most.get(name, 0), value)
    return most
