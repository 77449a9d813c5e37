"""The command `rescheduler plan`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from rescheduler.cli.options import (
    Config,
    Context,
    Kubeconfig,
    MoreSnapshots,
    Output,
    OutputFlag,
    Snapshots,
    TrafficFile,
    dumps,
)
from rescheduler.errors import UserError


def plan(
    more: MoreSnapshots = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    config: Config = None,
    traffic: TrafficFile = None,
    until_stable: Annotated[
        bool, Option("--until-stable", help="The whole sequence, and not just the next cycle.")
    ] = False,
    max_moves: Annotated[
        int | None, Option(metavar="N", min=0, help="The best use of N moves.")
    ] = None,
    drain: Annotated[
        list[str] | None,
        Option(metavar="NODE", help="What if it were drained? Also takes a label selector."),
    ] = None,
    lose: Annotated[
        list[str] | None,
        Option(metavar="NODE", help="What if it were lost? Also takes a label selector."),
    ] = None,
    output: OutputFlag = Output.table,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write the plan as one web page.")
    ] = None,
) -> None:
    """Show what would move and why. It changes nothing, and needs nothing installed."""
    import msgspec

    from rescheduler import planner
    from rescheduler.cli import inputs
    from rescheduler.cluster.node_query import find_nodes, is_selector
    from rescheduler.planner import History
    from rescheduler.report import plan_tables, terminal
    from rescheduler.report.page import page

    if lose and (drain or until_stable or max_moves is not None or report):
        raise BadParameter(
            "--lose plans no moves, so it goes with no other what-if and no --report"
        )
    sources = inputs.Sources(kubeconfig, context, dumps(snapshot, more), config, traffic)
    whole = until_stable or max_moves is not None or bool(drain)
    if report:
        _check_report(report, [*sources.dumps, kubeconfig, config, traffic])
    with terminal.progress() as say:
        taken, policy, warnings, now = inputs.gather(sources, say)
        history = History(taken.moves.values())

        def named(given: list[str]) -> list[str]:
            names = [each for each in given if not is_selector(each)]
            return find_nodes(taken.nodes, names, filter(is_selector, given))

        loss = planner.loss_of(taken, named(lose), now) if lose else None
        if drain:
            taken = planner.as_drained(taken, named(drain))
        result = planner.plan(
            taken,
            policy,
            history,
            now,
            until_stable=until_stable,
            max_moves=0 if loss else max_moves,
            only_drain=bool(drain) and not until_stable,
        )
        result = msgspec.structs.replace(result, warnings=warnings + result.warnings, loss=loss)
        # First, so that a reader who closes the pipe early, as `head` does, still gets it.
        if report:
            say("Writing the report")
            files = ", ".join(path.name for path in sources.dumps)
            source = files or (f"the context {context}" if context else "the live cluster")
            html = page(result, taken, source=terminal.printable(source), now=now, whole=whole)
            _write_report(report, html)
    terminal.warn(result.warnings)
    if output is Output.json:
        terminal.print_json(result)
    else:
        plan_tables.print_plan(result, whole=whole)
    if report:
        print(f"The report is in {terminal.printable(str(report))}", file=sys.stderr)


def _check_report(report: Path, read: list[Path | None]) -> None:
    """Refuses a bad path for the report before the planning, which may take minutes."""
    if os.path.isdir(report):
        raise UserError(f"report {report} is a directory: name a file, as in {report}/plan.html")
    if not os.path.isdir(report.parent):
        raise UserError(f"report {report}: there is no directory {report.parent}; create it")
    if os.path.realpath(report) in (os.path.realpath(path) for path in read if path):
        raise UserError(f"report {report} is also an input, and would be lost: name another file")


def _write_report(report: Path, html: str) -> None:
    try:
        report.write_text(html, "utf-8")
    except OSError as error:
        raise UserError(
            f"report {report} cannot be written ({error.strerror}): name another file"
        ) from None
