"""Holds bytes between addresses until both ends have a name, and keeps those that began here."""

import ipaddress
from collections import Counter
from collections.abc import Mapping

from rescheduler.agent.meter import Pair
from rescheduler.agent.peers import Peers
from rescheduler.agent.pods import Name

# How long a pod may talk before the API server shows its address.
PUBLISHED_WITHIN = 30.0
# How long bytes wait for a lookup that is rationed or failing.
ANSWERED_WITHIN = 120.0


class Ledger:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        # The bytes, and since when the oldest of them wait.
        self._waiting: dict[Pair, tuple[int, float]] = {}
        # Bytes of our own pods that are in no series, by reason.
        self.skipped = Counter({"not_a_pod": 0, "unnamed": 0})

    async def settle(
        self, carried: Mapping[Pair, int], here: Mapping[bytes, Name], primary: int, now: float
    ) -> Counter[tuple[Name, Name]]:
        for pair, size in carried.items():
            held, since = self._waiting.get(pair, (0, now))
            self._waiting[pair] = held + size, since
        wanted: Counter[bytes] = Counter()
        for (source, destination), (size, _) in self._waiting.items():
            if source in here and destination not in here:
                wanted[destination] += size
        # Where pods have private addresses, the internet is not worth a search.
        public = {len(address) for address in here if _is_public(address)}
        outside = [each for each in wanted if len(each) not in public and _is_public(each)]
        for address in outside:
            del wanted[address]
        names = await self._peers.name(wanted, primary, now) | dict.fromkeys(outside) | dict(here)

        named: Counter[tuple[Name, Name]] = Counter()
        waiting, self._waiting = self._waiting, {}
        for (source, destination), (size, since) in waiting.items():
            ours = source in here
            if ours and (name := names.get(destination)):
                named[here[source], name] += size
                continue
            unanswered = ours and destination not in names
            if now - since < (ANSWERED_WITHIN if unanswered else PUBLISHED_WITHIN):
                self._waiting[source, destination] = size, since
            # Both nodes see a flow in full. The one where it began reports it.
            elif ours:
                self.skipped["unnamed" if unanswered else "not_a_pod"] += size
        return named


def _is_public(address: bytes) -> bool:
    return ipaddress.ip_address(address).is_global
