"""The ledger for the terminal: moves by trigger and outcome, and savings beside their forecasts."""

from collections.abc import Iterator, Mapping

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.ledger.records import Ledger, Tally
from rescheduler.report.terminal import console, table


def print_history(ledger: Ledger, days: Mapping[str, Tally], since: str) -> None:
    """Prints the sum of some days, and then each of them."""
    out, total = console(), Tally.of(days.values())
    hot = total.predicted_hot_node_hours, total.measured_hot_node_hours
    if any(hot):
        out.print(f"Hot node-hours since {since}: {hot[0]:,.1f} predicted, {hot[1]:,.1f} measured.")
        out.print()
    if total.pods_inherited or total.pods_improved:
        out.print(table((f"Gains since {since}", ">Pods", ">Gain", ">Across zones"), _gains(total)))
        out.print(f"In rollouts, {total.pods_inherited:,} more pods kept an old pod's node.")
        out.print()
    if not total.moves:
        out.print(f"No move has ended since {since}.")
        return
    outcomes = sorted(
        {outcome for each in total.moves.values() for outcome in each},
        key=lambda outcome: (outcome != "succeeded", outcome),
    )
    rows = (
        (trigger, *(f"{counts.get(outcome, 0):,}" for outcome in outcomes))
        for trigger, counts in sorted(total.moves.items())
    )
    out.print(table((f"Moves since {since}", *(f">{each.title()}" for each in outcomes)), rows))
    if savings := list(_savings(total)):
        out.print()
        out.print(table(("Saved", ">Predicted", ">Measured"), savings))
    for note in _notes(total, len(ledger.emptied)):
        out.print(note)
    out.print()
    headings: tuple[str, ...] = (
        "Day (UTC)",
        ">Moves",
        ">Succeeded",
        ">Nodes removed",
        ">Across zones, measured",
    )
    headings += (">Hot node-hours",)
    out.print(table(headings, (_day(day, tally) for day, tally in days.items())))


def _gains(total: Tally) -> Iterator[tuple[str, ...]]:
    moved = total.moves.get("cost", {}).get("succeeded", 0)
    for how, pods, gain, rate in (
        (
            "Free, in rollouts",
            total.pods_improved,
            total.gain_by_rollouts,
            total.free_cross_zone_bytes,
        ),
        ("By a restart of ours", moved, total.gain_by_moves, total.predicted_cross_zone_bytes),
    ):
        yield how, f"{pods:,}", f"{gain:,.1f}", _signed_rate(rate)


def _savings(total: Tally) -> Iterator[tuple[str, str, str]]:
    if total.nodes_emptied:
        yield "Nodes", f"{total.nodes_emptied:,} emptied", f"{total.nodes_removed:,} removed"
    if total.predicted_node_saving:
        money = total.predicted_node_saving, total.measured_node_saving
        yield "Nodes, a month", f"{money[0]:,.2f}", f"{money[1]:,.2f}"
    if total.predicted_cross_zone_bytes:
        rates = total.predicted_cross_zone_bytes, total.measured_cross_zone_bytes
        yield "Traffic across zones", _signed_rate(rates[0]), _signed_rate(rates[1])
    if total.predicted_traffic_saving:
        money = total.predicted_traffic_saving, total.measured_traffic_saving
        yield "Traffic, a month", f"{money[0]:,.2f}", f"{money[1]:,.2f}"


def _notes(total: Tally, waiting: int) -> Iterator[str]:
    if total.nodes_refilled:
        yield f"Emptied nodes that filled again: {total.nodes_refilled:,}."
    if waiting:
        yield f"Emptied nodes that wait to be removed: {waiting:,}."
    if total.unmeasured_moves:
        yield (
            f"Moves whose traffic is predicted and not measured: {total.unmeasured_moves:,}. "
            "A move is measured one traffic.window after it."
        )


def _day(day: str, tally: Tally) -> tuple[str, ...]:
    counts = (
        sum(sum(each.values()) for each in tally.moves.values()),
        sum(each.get("succeeded", 0) for each in tally.moves.values()),
        tally.nodes_removed,
    )
    rate = _signed_rate(tally.measured_cross_zone_bytes)
    return day, *(f"{n:,}" for n in counts), rate, f"{tally.measured_hot_node_hours:,.1f}"


def _signed_rate(rate: float) -> str:
    return ("-" if rate < 0 else "") + byte_rate(abs(rate))
