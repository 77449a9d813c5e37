"""The `rescheduler` command.

Each command imports what it needs as it runs, so that `--help` and the agent never load numba.
"""

import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from rescheduler import __version__
from rescheduler.cli import (
    agent,
    approve,
    convert,
    demo,
    doctor,
    drain,
    explain,
    history,
    move,
    plan,
    release,
    run,
    snapshot,
)
from rescheduler.errors import UserError


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Lists the parts of the usage line.

        Typer's own would list hidden arguments, and add brackets that vary with its version.
        """
        shown = [
            each for each in self.params if isinstance(each, TyperArgument) and not each.hidden
        ]
        return ["[OPTIONS]", *(str(each.metavar) for each in shown)]


app = typer.Typer(
    help="Moves misplaced Kubernetes pods to the right node, without harm and with a reason.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    plan.plan,
    explain.explain,
    snapshot.snapshot,
    doctor.doctor,
    convert.convert,
    run.run,
    demo.demo,
    approve.approve,
    move.move,
    drain.drain,
    history.history,
    release.release,
    agent.agent,
):
    app.command(cls=_Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rescheduler {__version__}")
        raise typer.Exit


@app.callback()
def _flags(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the flags that come before a command."""


def main() -> None:
    """Runs the command line. A UserError is printed with no traceback, and exits with 1."""
    try:
        app(prog_name="rescheduler")
    except UserError as error:
        from rescheduler.report.terminal import printable

        # It may quote a name from the cluster or from a file.
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
