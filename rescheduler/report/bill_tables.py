"""A plan's money for the terminal: what is worth doing, routing, and the nodes that are held."""

from collections.abc import Iterator, Sequence

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner import Plan, RoutingChange
from rescheduler.report.findings import other_advice, worth_doing
from rescheduler.report.lines import columns, wrapped
from rescheduler.report.terminal import printable

_MOST_ROWS = 10


def opening_lines(plan: Plan, width: int) -> Iterator[str]:
    """Yields the largest findings, each with its next step."""
    if not (found := worth_doing(plan)):
        return
    yield from ("Worth doing", "─" * len("Worth doing"))
    for number, each in enumerate(found, 1):
        text = f"{each.action}: {each.effect}."
        if each.saving:
            money = f"{_money(abs(each.saving), 'up to ' * each.bound)} a month {each.assuming}"
            text += f" That {'saves' if each.saving > 0 else 'adds'} {money.rstrip()}."
        first, *more = wrapped(printable(text), width, "   ")
        yield from (f"{number}. {first.lstrip()}", *more)
        yield from wrapped(printable(each.next_step), width, "   ")
    yield ""


def routing_lines(plan: Plan, width: int) -> Iterator[str]:
    """Yields the Services that would gain by routing within zones, and how to patch one."""
    headings = ("Service", ">Saves", ">A month", ">Busiest endpoint", ">Moves", "Patch")
    yield from _table(headings, [_routing_row(each) for each in plan.routing], width)
    if command := next((each.command for each in plan.routing if each.command), ""):
        yield from ("For the first, as -o json has it for each:", f"  {printable(command)}", "")
    for advice in other_advice(plan):
        yield from (*wrapped(printable(f"{advice}."), width), "")


def held_lines(plan: Plan, width: int) -> Iterator[str]:
    """Yields the nodes that packing does not empty, with what holds each."""
    rows = [(each.node, _money(each.monthly_cost), each.reason) for each in plan.held_nodes]
    yield from _table(("Node that stays", ">A month", "Why"), rows, width)


def pool_lines(plan: Plan, width: int) -> Iterator[str]:
    """Yields what we believe of each pool of nodes, unless there is nothing to believe."""
    if len(plan.pools) > 1 or any(each.may_go or each.autoscaler != "none" for each in plan.pools):
        rows = [(p.pool, f"{p.nodes:,}", f"{p.may_go:,}", f"it {p.reason}") for p in plan.pools]
        yield from _table(("Pool", ">Nodes", ">May go", "Why"), rows, width)


def _routing_row(change: RoutingChange) -> tuple[str, ...]:
    return (
        ", ".join([change.service, *change.other_services]),
        byte_rate(change.cross_zone_bytes_saved),
        _money(change.monthly_saving),
        f"{change.load_before:.2f} -> {change.load_after:.2f}",
        str(len(change.moves)),
        change.blocker or change.distribution,
    )


def _money(amount: float | None, prefix: str = "") -> str:
    return "" if amount is None else f"{prefix}{amount:,.2f}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[str]:
    """Yields the first rows, with no column that is empty. If narrow, each row is a paragraph."""
    if not rows:
        return
    filled = [i for i in range(len(headings)) if any(row[i] for row in rows)]
    headings = [headings[i] for i in filled]
    shown = [[printable(row[i]) for i in filled] for row in rows[:_MOST_ROWS]]
    if lines := columns(headings, shown, width):
        yield from lines
    else:
        yield from (headings[0], "─" * width)
        for name, *cells in shown:
            pairs = zip(headings[1:], cells, strict=True)
            facts = (f"{title.lstrip('>').lower()}: {cell}" for title, cell in pairs if cell)
            yield from (*wrapped(name, width), *wrapped("; ".join(facts), width, "  "))
    if rest := len(rows) - len(shown):
        yield f"... and {rest:,} more, which -o json and --report list."
    yield ""
