"""The command `rescheduler snapshot`."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

from typer import Argument, BadParameter

from rescheduler.cli.options import Config, Context, Kubeconfig, TrafficFile
from rescheduler.errors import UserError


def snapshot(
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="Or standard output.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: Config = None,
    traffic: TrafficFile = None,
) -> None:
    """Save what planning needs, without secrets. `plan --snapshot` reads it back."""
    from rescheduler.cli import inputs
    from rescheduler.report import terminal

    file = None if str(file) == "-" else file
    if file is None and sys.stdout.isatty():
        raise BadParameter("name a file, as in `rescheduler snapshot cluster.json`")
    sources = inputs.Sources(kubeconfig, context, [], config, traffic)
    try:
        with _opened(file) as out, terminal.progress() as say:
            summary, warnings = asyncio.run(inputs.save(sources, out, say))
            out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"Cannot write the snapshot to {file or 'standard output'}: {error.strerror}. "
            "Check the path, its permissions and the free space."
        ) from None
    terminal.warn(warnings)
    print(terminal.printable(f"Saved {file or 'a snapshot'} ({summary})"), file=sys.stderr)


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO]:
    """Opens the output, so that a run that fails leaves no half file and keeps an earlier one."""
    if path is None:
        yield sys.stdout.buffer
    elif path.is_symlink() or (path.exists() and not path.is_file()):
        # Renaming would replace /dev/stdout or a pipe, and not write to it.
        with path.open("wb") as file:
            yield file
    else:
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with open(handle, "wb") as file:
                yield file
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
