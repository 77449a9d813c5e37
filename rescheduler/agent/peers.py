"""Resolves the addresses of other nodes' pods to workloads, with a cache and a rate limit."""

from collections.abc import Mapping
from dataclasses import dataclass

from rescheduler.agent.lookup import PodLookup
from rescheduler.agent.pods import Name, Pod
from rescheduler.errors import UserError

# An answer is checked again after this time or this many bytes. So no more than that is ever
# attributed to an address's former holder, and a quiet peer costs next to nothing.
TTL_SECONDS = 300.0
TTL_BYTES = 10_000_000
# A new pod can talk before its address is published, so the first miss is soon tried again.
FIRST_RETRY = 2.0
MAX_ADDRESSES = 10_000
BURST_SECONDS = 60


@dataclass(slots=True)
class _Entry:
    pod: Pod | None
    until: float
    bytes_left: int = TTL_BYTES
    retry: float = 0.0


class PeerCache:
    """A cache of the workload at each remote address, filled by rate-limited lookups.

    `error` is the failure, if any, that stopped the lookups of the last `resolve`.
    """

    def __init__(self, lookup: PodLookup, per_second: float) -> None:
        self._lookup = lookup
        self._entries: dict[bytes, _Entry] = {}
        self._per_second = per_second
        self._tokens = self._burst = max(1.0, BURST_SECONDS * per_second)
        self._filled: float | None = None
        self.error: UserError | None = None

    async def resolve(
        self, wanted: Mapping[bytes, int], primary: int, now: float
    ) -> dict[bytes, Name | None]:
        """Returns the workload at each wanted address, or None where no pod has it.

        `wanted` has the bytes that wait for each address, and the heaviest are looked up first. An
        address that is left out of the result has no answer yet.
        """
        elapsed = 0 if self._filled is None else now - self._filled
        self._tokens = min(self._burst, self._tokens + elapsed * self._per_second)
        self._filled = now
        names: dict[bytes, Name | None] = {}
        self.error = None
        for address in sorted(wanted, key=wanted.__getitem__, reverse=True):
            known = self._entries.get(address)
            if (
                known
                and now < known.until
                and (not known.pod or wanted[address] <= known.bytes_left)
            ):
                known.bytes_left -= wanted[address]
                names[address] = known.pod.workload if known.pod else None
            elif not self.error and self._tokens >= 1:
                try:
                    names[address] = await self._look_up(address, len(address) == primary, now)
                except UserError as error:
                    self.error = error
        while len(self._entries) > MAX_ADDRESSES:
            del self._entries[next(iter(self._entries))]
        return names

    async def _look_up(self, address: bytes, primary: bool, now: float) -> Name | None:
        known = self._entries.get(address, _Entry(None, now))
        holder = former = known.pod
        if former:
            self._tokens -= 1
        if not former or not await self._lookup.still_holds(former, address):
            self._tokens -= 1
            holder = await self._lookup.search(address, primary, now)
        # Reinserting keeps the entries in order of age, so the oldest are evicted first.
        self._entries.pop(address, None)
        if holder:
            self._entries[address] = _Entry(holder, now + TTL_SECONDS)
            return holder.workload
        retry = min(max(FIRST_RETRY, 2 * known.retry), TTL_SECONDS)
        self._entries[address] = _Entry(None, now + retry, retry=retry)
        # With no successor, these are the last bytes of the pod that has just gone.
        return former.workload if former else None
