"""Network namespaces that have no name on the host, and so end with the last process in them."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from rescheduler.errors import UserError

_NEW_NETWORK = 0x40000000
_CURRENT = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def require(*programs):
    if os.geteuid() != 0:
        raise UserError("The node lab makes namespaces and cgroups, so it needs root. Use sudo.")
    if missing := [each for each in programs if not shutil.which(each)]:
        raise UserError(f"The node lab needs {', '.join(missing)}. `make lab-tools` installs them.")


def _call(function, *args):
    if function(*args):
        cause = os.strerror(ctypes.get_errno())
        raise UserError(f"Cannot use a network namespace: {cause}. Run as root with SYS_ADMIN.")


@contextlib.contextmanager
def _returning():
    home = os.open(_CURRENT, os.O_RDONLY)
    try:
        yield
    finally:
        _call(_libc.setns, home, _NEW_NETWORK)
        os.close(home)


class Namespace:
    """All our sysctls, links and rules go through one of these, so none can touch the host's."""

    def __init__(self):
        with _returning():
            _call(_libc.unshare, _NEW_NETWORK)
            self._descriptor = os.open(_CURRENT, os.O_RDONLY)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        # Addresses are to be usable at once, with no search for duplicates.
        self.sysctl({"ipv6.conf.default.accept_dad": 0})
        self.run("ip link set lo up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._descriptor)

    @contextlib.contextmanager
    def entered(self):
        """The sockets and processes that this thread makes meanwhile belong here for good."""
        with _returning():
            _call(_libc.setns, self._descriptor, _NEW_NETWORK)
            yield

    def run(self, *commands):
        for command in commands:
            with self.entered():
                done = subprocess.run(command.split(), capture_output=True, text=True)
            if done.returncode:
                raise UserError(f"`{command}` failed in the lab: {done.stderr.strip()}")

    def sysctl(self, settings):
        """Keys lie under `net.`, where each namespace has values of its own."""
        with self.entered():
            for key, value in settings.items():
                Path("/proc/sys/net", *key.split(".")).write_text(str(value))

    def track_connections(self):
        """Conntrack sleeps until a rule needs it. On a node, kube-proxy's rules do."""
        self.run(
            "nft add table inet lab",
            "nft add chain inet lab wake",
            "nft add rule inet lab wake ct state new",
        )
