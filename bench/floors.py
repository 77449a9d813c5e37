"""How a benchmark judges its figures. Exit status 1 means "worse than it was".

A floor or a ceiling is a bound that the product is known to keep. A goal is only printed.
"""

import sys
from collections.abc import Iterable
from typing import NoReturn


def held(
    name: str,
    value: float,
    *,
    floor: float | None = None,
    ceiling: float | None = None,
    goal: float | None = None,
    form: str = ".3g",
) -> bool:
    """Prints a figure beside its bounds and its goal, and returns whether the bounds hold.

    The goal lies above a floor and below a ceiling.
    """
    holds = (floor is None or value >= floor) and (ceiling is None or value <= ceiling)
    bounds = {"floor": floor, "ceiling": ceiling}
    notes = [f"{word} {bound:{form}}" for word, bound in bounds.items() if bound is not None]
    if goal is not None:
        notes.append(f"goal {goal:{form}}")
        if (floor is None) != (ceiling is None):
            met = value >= goal if ceiling is None else value <= goal
            notes[-1] += ", met" if met else ", not met"
    aside = f" ({'; '.join(notes)})" if notes else ""
    print(f"{'ok' if holds else 'WORSE':5} {name}: {value:{form}}{aside}", flush=True)
    return holds


def conclude(results: Iterable[bool]) -> NoReturn:
    """Exits with status 1 if any bound did not hold, and else with 0."""
    broken = sum(not holds for holds in results)
    sys.exit(f"Figures that are worse than they were: {broken}" if broken else 0)
