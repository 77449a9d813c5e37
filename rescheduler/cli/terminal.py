"""Writing to a terminal. Names come from the cluster, so none is read as markup or as a command."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def console() -> Console:
    width = None if sys.stdout.isatty() else shutil.get_terminal_size((160, 0)).columns
    return Console(markup=False, highlight=False, emoji=False, width=width)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on standard error, if that is a terminal."""
    status = Console(stderr=True).status("")

    def say(text: str) -> None:
        status.update(Text(printable(text)))
        # Not before, or it would paint over the prompt of a credential plugin.
        status.start()

    try:
        yield say
    finally:
        status.stop()


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """A heading that starts with ">" is aligned right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        side = "right" if heading.startswith(">") else "left"
        made.add_column(Text(printable(heading.lstrip(">"))), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        made.add_row(*(Text(printable(str(cell))) for cell in row))
    return made
