"""The pods that stay, grouped by reason, for the page and for the terminal."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from rescheduler.planner import Refused


class Group(NamedTuple):
    """The pods that stay under one refusal code."""

    code: str
    # Those whose move would gain the most come first.
    pods: list[Refused]
    # How many of them would be worth moving.
    misplaced: int


def grouped(refused: Iterable[Refused]) -> list[Group]:
    """Groups refused pods by their code.

    The code that holds back the most gain comes first, since that is the one to look into.
    """
    by_code: dict[str, list[Refused]] = defaultdict(list)
    for each in sorted(refused, key=lambda each: -(each.gain or 0)):
        by_code[each.code].append(each)
    groups = (
        Group(code, pods, sum(each.gain is not None for each in pods))
        for code, pods in by_code.items()
    )
    return sorted(groups, key=lambda g: (-sum(p.gain or 0 for p in g.pods), -len(g.pods), g.code))
