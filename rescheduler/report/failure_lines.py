"""What a loss of nodes would do, and the single points of failure, as lines for the terminal."""

from collections.abc import Iterable, Iterator

from rescheduler.planner import Loss, Plan
from rescheduler.report.lines import counted, wrapped
from rescheduler.report.terminal import printable

_MOST_WEAK_POINTS = 10


def _section(title: str, items: Iterable[object], width: int) -> Iterator[str]:
    if items := list(items):
        yield from (title, "─" * min(width, len(title)))
        for item in items:
            first, *more = wrapped(printable(str(item)), width, "    ")
            yield from (first[4:], *more)
        yield ""


def weak_point_lines(plan: Plan, width: int) -> Iterator[str]:
    """Yields the first single points of failure, each with what mends it."""
    rest = len(plan.weak_points) - _MOST_WEAK_POINTS
    more = [f"... and {rest:,} more, which -o json lists."] if rest > 0 else []
    items = [*plan.weak_points[:_MOST_WEAK_POINTS], *more]
    return _section("Single points of failure", items, width)


def loss_lines(loss: Loss, width: int) -> Iterator[str]:
    """Yields what goes dark, what loses its majority and what cannot start, and a summary."""
    dark = [each for each in loss.outages if each.effect == "dark"]
    outvoted = [each for each in loss.outages if each.effect != "dark"]
    stranded = (f"{each.pod} ({each.code}): {each.reason}" for each in loss.stranded)
    yield from _section("Goes dark at once", dark, width)
    yield from _section("Loses its majority", outvoted, width)
    yield from _section("Cannot start elsewhere", stranded, width)
    yield from wrapped(
        f"Losing {counted(len(loss.nodes), 'node')} takes {counted(loss.pods, 'pod')}. Of those, "
        f"{loss.pods - len(loss.stranded):,} would start again on the other nodes. "
        f"Workloads that go dark: {len(dark):,}. That lose their majority: {len(outvoted):,}. "
        "Nothing was changed.",
        width,
    )
