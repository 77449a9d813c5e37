"""Runs `rescheduler`. For a run in this process, there is the fixture `cli`."""

import asyncio
import contextlib
import os
import sys

from rescheduler.sandbox.processes import run_to_end

PROGRAM = (sys.executable, "-m", "rescheduler")
# Only ever used up by a test that fails.
_PATIENCE = 400


async def command(*arguments, **environment):
    """Its status, its output and its complaints."""
    async with asyncio.timeout(_PATIENCE):
        return await run_to_end(*PROGRAM, *arguments, env=os.environ | environment)


async def on_a_terminal(*arguments):
    """What it shows on standard error if that is a terminal, and its output."""

    def drain():
        shown = b""
        # A terminal with no one at the other end raises, where a pipe would end.
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while more := terminal.read(4096):
                shown += more
        return shown.decode()

    ours, theirs = os.openpty()
    process = await asyncio.create_subprocess_exec(
        *PROGRAM,
        *arguments,
        stdout=asyncio.subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(theirs)
    shown, (out, _) = await asyncio.gather(asyncio.to_thread(drain), process.communicate())
    return shown, out.decode()
