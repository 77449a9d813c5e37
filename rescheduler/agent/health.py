"""Detects the conditions that make the agent's counts too low."""

import logging
from collections.abc import Container

from rescheduler.agent.meter import Reading
from rescheduler.agent.node import Kernel

log = logging.getLogger(__name__)

# Enough bytes on the pods' links that ARP and headers cannot explain their absence in conntrack.
MIN_SAMPLE_BYTES = 4_000_000

PROBLEMS = {
    "accounting_off": (
        "Conntrack accounting is off, so new connections have no byte counts. "
        "Set the sysctl net.netfilter.nf_conntrack_acct=1 on this node."
    ),
    "uncounted_flows": (
        "Some connections of this node's pods began while conntrack accounting was off, and will "
        "never have byte counts. They are counted once they reconnect."
    ),
    "events_off": (
        "Conntrack events are off, so a connection's last bytes are missed, and short connections "
        "may be missed altogether. Set the sysctl net.netfilter.nf_conntrack_events=1 on this node."
    ),
    "events_lost": (
        "Connections ended faster than the agent could read, and their last bytes are lost. "
        "Give the agent more CPU."
    ),
    "bypassed": (
        "Most bytes on the pods' links never reach conntrack, so the counts are too low. With a "
        "bridge, set the sysctl net.bridge.bridge-nf-call-iptables=1 (and -ip6tables). With an "
        "eBPF data plane such as Cilium's, use another traffic source."
    ),
    "overflow": (
        "This node has more pairs of workloads than series, so the lightest are left out. "
        "Raise --max-series."
    ),
    "api_unreachable": "Addresses cannot be named while the API server fails.",
}


class Health:
    """The current problems of the agent, as keys of `PROBLEMS`."""

    def __init__(self) -> None:
        self.problems: set[str] = set()
        self.uncounted = 0
        self._links: dict[int, tuple[int, int]] | None = None
        self._received = self._sent = self._tracked = self._lost = 0

    def check(self, kernel: Kernel, reading: Reading, local: Container[bytes], lost: int) -> None:
        """Updates the problems that the kernel's settings and one reading can show.

        `local` holds the addresses of this node's pods, and `lost` is the total of dropped events.
        """
        self.uncounted = sum(n for (source, _), n in reading.uncounted.items() if source in local)
        self.set_problem("accounting_off", not kernel.accounting)
        self.set_problem("uncounted_flows", kernel.accounting and self.uncounted > 0)
        self.set_problem("events_off", not kernel.events)
        self.set_problem("events_lost", lost > self._lost)
        self._lost = lost
        if self._links is not None:
            for index, (received, sent) in kernel.links.items():
                received_before, sent_before = self._links.get(index, (0, 0))
                self._received += max(0, received - received_before)
                self._sent += max(0, sent - sent_before)
        self._links = kernel.links
        self._tracked += _of_pods(reading.carried, local)
        # Where the node itself is a container, its uplink is such a link too. The smaller of the
        # two directions leaves out what the node alone pulls or pushes.
        on_links = min(self._received, self._sent)
        if not kernel.accounting:
            self._received = self._sent = self._tracked = 0
        elif on_links >= MIN_SAMPLE_BYTES:
            # Flows without counters may be what carries the missing bytes.
            explained = _of_pods(reading.uncounted, local) > 0
            self.set_problem("bypassed", self._tracked < on_links / 2 and not explained)
            self._received = self._sent = self._tracked = 0

    def set_problem(self, problem: str, present: bool, detail: str = "") -> None:
        """Records whether a problem is present, and logs when that changes."""
        if present and problem not in self.problems:
            self.problems.add(problem)
            log.warning("%s", f"{PROBLEMS[problem]} {detail}".strip())
        elif not present and problem in self.problems:
            self.problems.remove(problem)
            log.info("The problem %s is over.", problem)


def _of_pods(amounts: dict[tuple[bytes, bytes], int], local: Container[bytes]) -> int:
    return sum(n for (one, other), n in amounts.items() if one in local or other in local)
