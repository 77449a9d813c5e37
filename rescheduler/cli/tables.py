"""Plans for the terminal."""

from collections import defaultdict

from rich.table import Table

from rescheduler.cli.terminal import console, printable, table
from rescheduler.placement.result import Plan, Refused, Totals
from rescheduler.placement.totals import byte_rate

_MOST_MOVES = 200


def totals_table(before: Totals, after: Totals) -> Table:
    def figures(totals: Totals) -> dict[str, str]:
        found = {
            "Busiest node, CPU": f"{max(node.cpu for node in totals.nodes):.0%}",
            "Busiest node, memory": f"{max(node.memory for node in totals.nodes):.0%}",
            "Evenness (mean over peak CPU)": f"{totals.evenness:.2f}",
        }
        if before.empty_nodes or after.empty_nodes:
            found["Empty nodes"] = str(totals.empty_nodes)
        if totals.bytes:
            found["Traffic across nodes"] = byte_rate(totals.cross_node_bytes)
            found["Traffic across zones"] = byte_rate(totals.cross_zone_bytes)
            found["Local share"] = f"{totals.local_share:.1%}"
        if totals.bytes and totals.monthly_cost is not None:
            found["Monthly cost across zones"] = f"{totals.monthly_cost:,.2f}"
        return found

    later = figures(after)
    rows = ((name, value, later[name]) for name, value in figures(before).items())
    return table(("", ">Before", ">After"), rows)


def _refusals(refused: list[Refused]) -> Table:
    groups: dict[str, list[Refused]] = defaultdict(list)
    for each in sorted(refused, key=lambda each: -(each.gain or 0)):
        groups[each.code].append(each)
    return table(
        ("Stays because", ">Pods", ">Misplaced", "For example"),
        (
            (
                code,
                len(pods),
                sum(p.gain is not None for p in pods),
                f"{pods[0].pod}: {pods[0].reason}",
            )
            for code, pods in groups.items()
        ),
    )


def print_plan(plan: Plan, *, whole: bool) -> None:
    out = console()
    count = len(plan.moves)
    when = "in this order" if whole else "in the next cycle"
    out.print(
        f"{plan.scored} pods scored on {len(plan.before.nodes)} nodes; {plan.misplaced} misplaced. "
        + (f"{count} {'move' if count == 1 else 'moves'} {when}:" if count else "Nothing moves.")
    )
    if count:
        rows = (
            (i, move.pod, move.origin, move.target, move.method, f"{move.gain:.1f}", move.reason)
            for i, move in enumerate(plan.moves[:_MOST_MOVES], 1)
        )
        out.print("", table((">#", "Pod", "From", "To", "How", ">Gain", "Why"), rows))
        if count > _MOST_MOVES:
            out.print(f"... and {count - _MOST_MOVES} more; -o json lists them all.")
    out.print("", totals_table(plan.before, plan.after))
    if plan.refused:
        out.print("", _refusals(plan.refused))
    for advice in plan.advice:
        out.print(f"\n{printable(advice)}.")
    if count and not whole:
        out.print("\nAdd --until-stable to see the whole sequence.")
