"""Names for the addresses of other nodes' pods: looked up on demand, remembered, and rationed."""

from collections.abc import Mapping
from dataclasses import dataclass

from rescheduler.agent.lookup import Directory
from rescheduler.agent.pods import Name, Pod
from rescheduler.errors import UserError

# An answer is checked again after this time or this many bytes. So no more than that is ever
# booked to an address's former holder, and a quiet peer costs next to nothing.
TRUST_SECONDS = 300.0
TRUST_BYTES = 10_000_000
# A new pod can talk before its address is published, so the first miss is soon tried again.
FIRST_RETRY = 2.0
MOST_ADDRESSES = 10_000
BURST_SECONDS = 60


@dataclass(slots=True)
class _Answer:
    pod: Pod | None
    until: float
    credit: int = TRUST_BYTES
    retry: float = 0.0


class Peers:
    def __init__(self, directory: Directory, per_second: float) -> None:
        self._directory = directory
        self._answers: dict[bytes, _Answer] = {}
        self._per_second = per_second
        self._allowance = self._burst = max(1.0, BURST_SECONDS * per_second)
        self._filled: float | None = None
        self.error: UserError | None = None

    async def name(
        self, wanted: Mapping[bytes, int], primary: int, now: float
    ) -> dict[bytes, Name | None]:
        """`wanted` has the bytes that wait for each address, and the heaviest are asked first.

        None means that no pod holds it. An address that is left out has no answer yet.
        """
        elapsed = 0 if self._filled is None else now - self._filled
        self._allowance = min(self._burst, self._allowance + elapsed * self._per_second)
        self._filled = now
        names: dict[bytes, Name | None] = {}
        self.error = None
        for address in sorted(wanted, key=wanted.__getitem__, reverse=True):
            known = self._answers.get(address)
            if known and now < known.until and (not known.pod or wanted[address] <= known.credit):
                known.credit -= wanted[address]
                names[address] = known.pod.workload if known.pod else None
            elif not self.error and self._allowance >= 1:
                try:
                    names[address] = await self._ask(address, len(address) == primary, now)
                except UserError as error:
                    self.error = error
        while len(self._answers) > MOST_ADDRESSES:
            del self._answers[next(iter(self._answers))]
        return names

    async def _ask(self, address: bytes, primary: bool, now: float) -> Name | None:
        known = self._answers.get(address, _Answer(None, now))
        holder = former = known.pod
        if former:
            self._allowance -= 1
        if not former or not await self._directory.still_holds(former, address):
            self._allowance -= 1
            holder = await self._directory.search(address, primary, now)
        # The oldest answers stand first, and are the first to be forgotten.
        self._answers.pop(address, None)
        if holder:
            self._answers[address] = _Answer(holder, now + TRUST_SECONDS)
            return holder.workload
        retry = min(max(FIRST_RETRY, 2 * known.retry), TRUST_SECONDS)
        self._answers[address] = _Answer(None, now + retry, retry=retry)
        # With no successor, these are the last bytes of the pod that has just gone.
        return former.workload if former else None
