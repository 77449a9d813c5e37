"""The tiers of the cost, of which a lower one never outvotes a higher.

The two upper tiers are whole numbers and share one integer: broken hard constraints count in its
high bits, and the weights of unmet preferences in its low ones. The third is the weighed cost.
"""

from typing import Any

from rescheduler.runtime.jit import anywhere

MUST = 1 << 32
# What a gain in an upper tier is worth against the price of its moves.
HARD_VIOLATION_WORTH = 1000.0
PREFERENCE_WORTH = 10.0
WORTH_PER_WEIGHT = 0.1


@anywhere
def split(tier: int) -> tuple[int, int]:
    """Splits a gain in the upper tiers into hard constraints mended and weights of preferences."""
    must = (tier + MUST // 2) >> 32
    return must, tier - must * MUST


@anywhere
def preference_worth(weights: int) -> float:
    """Returns what meeting preferences of these weights is worth. A weight of 1 still counts."""
    sign = int(weights > 0) - int(weights < 0)
    return sign * PREFERENCE_WORTH + weights * WORTH_PER_WEIGHT


@anywhere
def _above(upper: float, lower: float) -> float:
    return upper + lower if upper * lower >= 0 else upper


@anywhere
def worth(tier: int, weighed: float) -> float:
    """Returns a gain as one number, to which a lower tier can add but from which it cannot take."""
    must, weights = split(tier)
    return _above(must * HARD_VIOLATION_WORTH, _above(preference_worth(weights), weighed))


@anywhere
def waived(settings: Any, tier: int) -> int:
    """Returns the soft filters that give way to this gain in the upper tiers."""
    if tier <= 0:
        return 0
    return int(settings["yields_to_must"] if split(tier)[0] else settings["yields_to_preference"])
