"""Attributes the bytes between IP addresses to pairs of workloads."""

import ipaddress
from collections import Counter
from collections.abc import Mapping

from rescheduler.agent.meter import Pair
from rescheduler.agent.peers import PeerCache
from rescheduler.agent.pods import Name

# How long a pod may talk before the API server shows its address.
PUBLISHED_WITHIN = 30.0
# How long bytes wait for a lookup that is rate-limited or failing.
ANSWERED_WITHIN = 120.0


class Attributor:
    """A buffer that keeps bytes until the workloads at both addresses are known."""

    def __init__(self, peers: PeerCache) -> None:
        self._peers = peers
        # The bytes, and since when the oldest of them wait.
        self._waiting: dict[Pair, tuple[int, float]] = {}
        # Bytes of our own pods that are in no series, by reason.
        self.skipped = Counter({"not_a_pod": 0, "unnamed": 0})

    async def attribute(
        self, carried: Mapping[Pair, int], local: Mapping[bytes, Name], primary: int, now: float
    ) -> Counter[tuple[Name, Name]]:
        """Adds a round's bytes, and returns those that can now be attributed, by pair.

        Only connections that a pod in `local` opened count. `primary` is the length of a packed
        address of the cluster's primary IP family. Bytes that wait too long go to `skipped`.
        """
        for pair, size in carried.items():
            earlier, since = self._waiting.get(pair, (0, now))
            self._waiting[pair] = earlier + size, since
        wanted: Counter[bytes] = Counter()
        for (source, destination), (size, _) in self._waiting.items():
            if source in local and destination not in local:
                wanted[destination] += size
        # Where pods have private addresses, the internet is not worth a search.
        public = {len(address) for address in local if _is_public(address)}
        outside = [each for each in wanted if len(each) not in public and _is_public(each)]
        for address in outside:
            del wanted[address]
        names = (
            await self._peers.resolve(wanted, primary, now) | dict.fromkeys(outside) | dict(local)
        )

        named: Counter[tuple[Name, Name]] = Counter()
        waiting, self._waiting = self._waiting, {}
        for (source, destination), (size, since) in waiting.items():
            ours = source in local
            if ours and (name := names.get(destination)):
                named[local[source], name] += size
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
