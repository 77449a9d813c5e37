"""Child processes and a scratch folder that never outlive us, however we end."""

import asyncio
import errno
import os
import random
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from rescheduler.errors import UserError
from rescheduler.sandbox.polling import until
from rescheduler.sandbox.programs import locate

START_TIMEOUT = 120
# Go lets a heap double between collections. With a large cluster that would exhaust the machine,
# so each program has a share of its memory as a soft limit.
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_SHARES = {"kube-apiserver": 0.35, "kube-controller-manager": 0.24, "kube-scheduler": 0.15}
_OTHERS_SHARE = 0.1

# Each line names the processes then alive. The pipe closes when we die, even of SIGKILL, so this
# needs no signal handler and nothing peculiar to Linux.
_JANITOR = """
trap '' HUP INT TERM
while read -r line; do alive=$line; done
[ -z "$alive" ] || { kill -KILL $alive; sleep 0.2; }
rm -rf "$1"
"""

_handed_out: set[int] = set()


def free_port() -> int:
    """Returns a free loopback port.

    It is below the ephemeral range, so that no outgoing connection takes it.
    """
    while True:
        port = random.SystemRandom().randrange(15000, 30000)
        if port in _handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    continue
                raise
        _handed_out.add(port)
        return port


class Ended(NamedTuple):
    """The exit status and the output of a finished command."""

    status: int
    out: str
    err: str


async def run_to_end(
    *command: str | Path, input: str = "", env: Mapping[str, str] | None = None
) -> Ended:
    """Runs a command and returns its status and output. Cancelling kills the command."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=env
    )
    try:
        out, err = await process.communicate(input.encode())
    finally:
        if process.returncode is None:
            process.kill()
        status = await process.wait()
    return Ended(status, out.decode(), err.decode())


async def run_client(
    program: str, kubeconfig: Path, *arguments: str | Path, input: str = ""
) -> str:
    """Runs kubectl or helm and returns its output, or raises `UserError` if it fails.

    A temporary home keeps it from the user's preferences.
    """
    with tempfile.TemporaryDirectory() as home:
        path = os.environ.get("PATH", os.defpath)
        env = {"HOME": home, "KUBECONFIG": str(kubeconfig), "PATH": path}
        status, out, err = await run_to_end(await locate(program), *arguments, input=input, env=env)
    if status:
        command = " ".join(map(str, (program, *arguments)))
        raise UserError(f"`{command}` failed: {(err + out).strip()}")
    return out


class Processes:
    """A group of named child processes that share a temporary folder.

    Stopping is synchronous, so that a second Ctrl-C cannot cancel it halfway.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="rescheduler-sandbox-"))
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "janitor", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def __contains__(self, name: str) -> bool:
        return name in self._running

    async def start(
        self,
        name: str,
        *flags: str,
        program: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Starts the sandbox's program `name`, or `program`, with its output in a log."""
        program = program or await locate(name)
        soft_limit = int(_MEMORY * _SHARES.get(name, _OTHERS_SHARE))
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                [program, *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                # Nothing of the user's: no kubeconfig, no proxy, no ETCD_* settings.
                env={"HOME": str(self.folder), "GOMEMLIMIT": str(soft_limit), **(env or {})},
                # Ctrl-C is for us alone: we still need the cluster while we wind down.
                start_new_session=True,
            )
        self._tell_janitor()

    async def wait_for(
        self, name: str, ready: Callable[[], Awaitable[object]], timeout: float = START_TIMEOUT
    ) -> None:
        """Waits until `ready` says that the program `name` is up.

        If any of the programs exits meanwhile, it fails at once with the end of that one's log.
        """

        async def up() -> object:
            for each, process in list(self._running.items()):
                if process.poll() is not None:
                    raise self._failure(each, f"exited with status {process.returncode}")
            return await ready()

        try:
            await until(up, timeout)
        except TimeoutError as error:
            raise self._failure(name, f"was not ready after {timeout:g} s") from error

    def send_signal(self, name: str, number: int) -> None:
        """Sends a signal to a running program."""
        self._running[name].send_signal(number)

    def stop(self, *names: str, gently: bool = False) -> None:
        """Kills these programs and waits for them. `gently` tries SIGTERM for 5 s first."""
        stopping = [self._running.pop(name) for name in names if name in self._running]
        for process in stopping:
            if gently:
                process.terminate()
            else:
                process.kill()
        for process in stopping:
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._tell_janitor()

    def close(self) -> None:
        """Kills every program and removes the folder."""
        self.stop(*self._running)
        shutil.rmtree(self.folder, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()

    def _tell_janitor(self) -> None:
        assert self._janitor.stdin
        alive = " ".join(str(process.pid) for process in self._running.values())
        self._janitor.stdin.write(f"{alive}\n".encode())

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def _failure(self, name: str, what: str) -> UserError:
        self.stop(name)
        last_words = self._log(name).read_text(errors="replace").splitlines()[-8:]
        return UserError("\n".join([f"The sandbox's {name} {what}. Its log ends:", *last_words]))
