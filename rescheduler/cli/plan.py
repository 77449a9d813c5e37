"""`rescheduler plan`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from rescheduler.cli.options import Config, Context, Kubeconfig, TrafficFile

Snapshots = Annotated[
    list[Path] | None,
    Option("--snapshot", metavar="FILE...", help="What `kubectl get ... -A -o json` printed."),
]
# An option takes one value, so the second and later files of `--snapshot a b` arrive here.
MoreSnapshots = Annotated[list[Path] | None, Argument(hidden=True, metavar="")]


class Output(StrEnum):
    table = "table"
    json = "json"


def dumps(first: list[Path] | None, more: list[Path] | None) -> list[Path]:
    if more and not first:
        raise BadParameter(f"put --snapshot before {more[0]}")
    return [*(first or ()), *(more or ())]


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
    output: Annotated[Output, Option("--output", "-o")] = Output.table,
) -> None:
    """Show what would move and why. It changes nothing, and needs nothing installed."""
    import msgspec

    from rescheduler.cli import inputs, tables, terminal
    from rescheduler.placement import plan as planner
    from rescheduler.placement.history import History

    sources = inputs.Sources(kubeconfig, context, dumps(snapshot, more), config, traffic)
    with terminal.progress() as say:
        taken, policy, warnings, now = inputs.gather(sources, say)
        say("Planning (the first run also compiles, which takes half a minute)")
        history = History(taken.moves.values())
        result = planner.plan(
            taken, policy, history, now, until_stable=until_stable, max_moves=max_moves
        )
    result = msgspec.structs.replace(result, warnings=warnings + result.warnings)
    terminal.warn(result.warnings)
    if output is Output.json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        tables.print_plan(result, whole=until_stable or max_moves is not None)
