"""Plans for the terminal: the moves, the pods that stay, and last, so in sight, the totals."""

from collections.abc import Iterable, Iterator, Sequence

from rich.table import Table

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner import Drain, Plan, PlannedMove, Refused, Totals
from rescheduler.report import bill_tables
from rescheduler.report.failure_lines import loss_lines, weak_point_lines
from rescheduler.report.findings import bill_saving
from rescheduler.report.heat_lines import heat_sentences
from rescheduler.report.lines import columns, counted, print_lines, wrapped
from rescheduler.report.refusals import grouped
from rescheduler.report.terminal import console, printable, table

# On a terminal. A pipe or a file gets them all.
_MOST_BROKEN = 10
_MOST_MOVES = 100
# JSON and the report list more.
_MOST_WORST = 5
_FATES = {
    "stranded": "These could run on no other node:",
    "lost": "Nothing would make these anew:",
    "operator": "Their own operators can move these:",
    "evictable": "A plain eviction would move these:",
    "unknown": "We cannot tell where these could run:",
}


def print_plan(plan: Plan, *, whole: bool) -> None:
    """Prints what is worth doing, a plan's moves, the pods that stay, the totals and a summary.

    `whole` says that the plan is a sequence, and not the next cycle.
    """
    out = console()
    if plan.loss:
        print_lines(out, loss_lines(plan.loss, out.width))
        return
    if plan.drain:
        print_lines(out, [*drain_lines(plan.drain, out.width), ""])
    print_lines(out, bill_tables.opening_lines(plan, out.width))
    shown = plan.moves[:_MOST_MOVES] if out.is_terminal else plan.moves
    if shown:
        print_lines(out, _move_lines(shown, out.width))
        if rest := len(plan.moves) - len(shown):
            out.print(
                f"... and {rest:,} more. A pipe, -o json or --report FILE.html gets them all."
            )
        out.print()
    print_lines(out, weak_point_lines(plan, out.width))
    print_lines(out, _heat_lines(plan, out.width))
    print_lines(out, _worst_lines(plan, out.width))
    print_lines(out, bill_tables.routing_lines(plan, out.width))
    print_lines(out, bill_tables.pool_lines(plan, out.width))
    print_lines(out, bill_tables.held_lines(plan, out.width))
    if plan.broken:
        out.print("Constraints that stay broken:")
        for each in plan.broken[:_MOST_BROKEN]:
            out.print(printable(f"  {each}"))
        if (rest := len(plan.broken) - _MOST_BROKEN) > 0:
            out.print(f"  ... and {rest:,} more, which -o json lists.")
        out.print()
    if plan.refused:
        print_lines(out, _refusal_lines(plan.refused, out.width))
        out.print()
    if plan.movability and plan.movability.pods:
        print_lines(out, [*wrapped(printable(str(plan.movability)), out.width), ""])
    out.print(totals_table(plan.before, plan.after))
    print_lines(out, ["", *wrapped(printable(_summary(plan, whole)), out.width)])


def drain_lines(drain: Drain, width: int) -> Iterator[str]:
    """Yields whether a drain's pods fit, and each pod that it leaves with the reason."""
    nodes = drain.nodes[0] if len(drain.nodes) == 1 else f"{len(drain.nodes):,} nodes"
    judged = " that we can judge" * any(each.fate == "unknown" for each in drain.left)
    verdict = f"every pod{judged} fits" if drain.fits else "not every pod fits"
    left = f"{counted(len(drain.left), 'pod')} would stay:" if drain.left else "No pod would stay."
    yield from wrapped(printable(f"Draining {nodes}: {verdict}. {left}"), width)
    for fate, heading in _FATES.items():
        if pods := [each for each in drain.left if each.fate == fate]:
            yield from (heading, *left_lines(pods, width))


def left_lines(left: Iterable[Refused], width: int) -> Iterator[str]:
    """Yields each pod that is left on a node, with its code and reason."""
    for each in left:
        first, *more = wrapped(printable(f"{each.pod} ({each.code}): {each.reason}"), width, "    ")
        yield from (first[2:], *more)


def totals_table(before: Totals, after: Totals) -> Table:
    """Builds the table of load, traffic and cost before and after."""

    def figures(totals: Totals) -> dict[str, str]:
        found = {
            "Most CPU requested of a node": f"{max(node.cpu for node in totals.nodes):.0%}",
            "Most memory requested of a node": f"{max(node.memory for node in totals.nodes):.0%}",
            "Evenness (mean over peak CPU)": f"{totals.evenness:.2f}",
        }
        if totals.hot_node_hours is not None:
            found["Most CPU used of a node"] = f"{max(n.peak_use for n in totals.nodes):.0%}"
            memory = max(node.memory_use or 0 for node in totals.nodes)
            found["Most memory used of a node"] = f"{memory:.0%}"
            found["Hot node-hours a day"] = f"{totals.hot_node_hours:,}"
        if before.empty_nodes or after.empty_nodes:
            found["Empty nodes"] = f"{totals.empty_nodes:,}"
        if totals.bytes:
            found["Traffic across nodes"] = byte_rate(totals.cross_node_bytes)
            found["Local share of traffic"] = f"{totals.local_share:.1%}"
        if before.cross_zone_bytes or after.cross_zone_bytes:
            found["Traffic across zones"] = byte_rate(totals.cross_zone_bytes)
            if totals.monthly_cost is not None:
                found["Monthly cost across zones"] = f"{totals.monthly_cost:,.2f}"
        if totals.monthly_node_cost is not None:
            found["Monthly cost of nodes"] = f"{totals.monthly_node_cost:,.2f}"
            if "Monthly cost across zones" in found:
                found["Whole monthly bill"] = f"{totals.monthly_bill:,.2f}"
        return found

    later = figures(after)
    rows = ((name, value, later[name]) for name, value in figures(before).items())
    return table(("", ">Before", ">After"), rows)


def _summary(plan: Plan, whole: bool) -> str:
    sentences = [
        f"{counted(plan.scored, 'pod')} scored on {counted(len(plan.before.nodes), 'node')}; "
        f"{plan.misplaced:,} misplaced."
    ]
    sentences += [f"Room is made on {node} for {pod}." for pod, node in plan.room.items()][
        :_MOST_BROKEN
    ]
    if plan.removals:
        sentences.append(f"{counted(len(plan.removals), 'failed pod')} would be removed.")
    if not plan.moves:
        return " ".join([*sentences, "Nothing moves."])
    moves = counted(len(plan.moves), "move")
    sentences.append(f"The plan has {moves}." if whole else f"{moves} in the next cycle.")
    if saving := bill_saving(plan):
        sentences.append(f"That {'saves' if saving > 0 else 'adds'} {abs(saving):,.2f} a month.")
    sentences.append("Nothing was changed.")
    if not whole:
        sentences.append("Add --until-stable to see the whole sequence.")
    return " ".join(sentences)


def _move_lines(moves: Sequence[PlannedMove], width: int) -> Iterator[str]:
    rows = [
        (str(i), *map(printable, (m.pod, m.origin, m.target, m.method, f"{m.gain:z.1f}", m.reason)))
        for i, m in enumerate(moves, 1)
    ]
    if lines := columns((">#", "Pod", "From", "To", "How", ">Gain", "Why"), rows, width):
        yield from lines
        return
    yield from ("Moves", "─" * width)
    digits = len(rows[-1][0])
    indent = " " * (digits + 2)
    for number, pod, origin, target, method, gain, reason in rows:
        route = wrapped(f"{pod}  {origin} -> {target}", width, indent)
        if len(route) > 1:
            route = [indent + pod, *wrapped(f"{origin} -> {target}", width, indent)]
        yield f"{number:>{digits}}  {route[0].lstrip()}"
        yield from route[1:]
        yield from wrapped(f"{method}, gain {gain}: {reason}", width, indent + "  ")


def _heat_lines(plan: Plan, width: int) -> Iterator[str]:
    if lines := heat_sentences(plan, _MOST_BROKEN):
        yield from ("Hot nodes", "─" * min(width, max(map(len, lines))))
        for line in lines:
            first, *more = wrapped(printable(line), width, "  ")
            yield from (first[2:], *more)
        yield ""


def _worst_lines(plan: Plan, width: int) -> Iterator[str]:
    rows = [
        (printable(each.pod), printable(each.node), f"{each.score:.2f}", each.criterion)
        for each in plan.worst_placed[:_MOST_WORST]
    ]
    if not rows:
        return
    if lines := columns(("Worst placed", "On", ">Score", "Chiefly by"), rows, width):
        yield from lines
    else:
        yield from ("Worst placed", "─" * width)
        for pod, node, score, criterion in rows:
            yield from wrapped(
                f"{pod} on {node} scores {score}, chiefly by {criterion}", width, "  "
            )
    yield ""


def _refusal_lines(refused: list[Refused], width: int) -> Iterator[str]:
    groups = grouped(refused)
    examples = [printable(f"{group.pods[0].pod}: {group.pods[0].reason}") for group in groups]
    rows = [
        (group.code, f"{len(group.pods):,}", f"{group.misplaced:,}", example)
        for group, example in zip(groups, examples, strict=True)
    ]
    if lines := columns(("Stays because", ">Pods", ">Worth moving", "For example"), rows, width):
        yield from lines
        return
    yield from ("Pods that stay", "─" * width)
    for group, example in zip(groups, examples, strict=True):
        yield f"{group.code}: {counted(len(group.pods), 'pod')}, {group.misplaced:,} worth moving"
        yield from wrapped(example, width, "  ")
