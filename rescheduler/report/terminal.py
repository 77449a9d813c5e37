"""Writing to a terminal. Names come from the cluster, so none is read as markup or as a command."""

import io
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def printable(text: str) -> str:
    """Escapes the characters that are not printable, such as a terminal's control codes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def console() -> Console:
    """Makes a console on standard output that reads no markup."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An annotation may have characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    width = None if sys.stdout.isatty() else shutil.get_terminal_size((160, 0)).columns
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_json(value: object) -> None:
    """Prints a value as one line of JSON."""
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def warn(warnings: Iterable[str]) -> None:
    """Prints each warning on standard error."""
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)


class _Running:
    """A step, and the time that it has taken so far."""

    def __init__(self, text: str) -> None:
        self._text, self._began = printable(text), time.monotonic()

    def __rich__(self) -> Text:
        seconds = time.monotonic() - self._began
        return Text(self._text + (f"  {seconds:.0f} s" if seconds >= 2 else ""))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows the present step beside a spinner.

    The spinner is on standard error, and only if that is a terminal.
    """
    status = Console(stderr=True).status("")

    def say(text: str) -> None:
        status.update(_Running(text))
        # Not before, or it would paint over the prompt of a credential plugin.
        status.start()

    try:
        yield say
    finally:
        status.stop()


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """Builds a table of escaped text. A heading that starts with ">" is aligned right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        side = "right" if heading.startswith(">") else "left"
        made.add_column(Text(printable(heading.lstrip(">"))), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        made.add_row(*(Text(printable(str(cell))) for cell in row))
    return made
