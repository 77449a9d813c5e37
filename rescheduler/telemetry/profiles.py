"""The source of profiles: Prometheus's history, a slice at a time, or else what we have learned."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median

from msgspec.structs import replace

from rescheduler.cluster.records.profiles import MIB, NO_PROFILES, PART, Profiles, family
from rescheduler.cluster.records.telemetry import Usage, Use
from rescheduler.config.telemetry import Prometheus
from rescheduler.telemetry.cadvisor import STEP, PartQueries
from rescheduler.telemetry.prometheus import QueryError, Row, TooLargeError, query
from rescheduler.telemetry.slices import Slice, Slices, Table, highest, profiles_of, table

# A part with fewer steps than this says too little of its three hours.
_ENOUGH_STEPS = 4
# The last samples of a step may still be on their way for so long.
_SETTLING = 120
# One slow query may be bad luck. After so many failures in a row, the rest can wait.
_MOST_FAILURES = 2
_CORES, _BYTES = 1000, 1 / MIB


class ProfileSource:
    """Keeps `profiles` current. `read` asks Prometheus only for the slices that it lacks."""

    def __init__(self) -> None:
        self.profiles = NO_PROFILES
        self.learned: dict[int, Slice] = {}
        self._prometheus: Prometheus | None = None
        self._read: dict[int, Slice] = {}
        # By slice: the time up to which Prometheus has answered, and the steps that it had.
        self._answered: dict[int, tuple[float, int]] = {}
        self._refusal = ""

    @property
    def has_history(self) -> bool:
        """Whether Prometheus has given any. If not, there is cause to `learn`."""
        return bool(self._read)

    async def read(
        self,
        prometheus: Prometheus,
        history: float,
        now: float,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        """Reads what is new, the latest first. What goes wrong is in the profiles' warnings."""
        known = set(self._read), set(self.learned)
        if prometheus != self._prometheus:
            self._prometheus, self._read, self._answered, self._refusal = prometheus, {}, {}, ""
        wanted = _wanted(history, now)
        self._read = {n: each for n, each in self._read.items() if n in wanted}
        self._answered = {n: each for n, each in self._answered.items() if n in wanted}
        if min(self.learned, default=math.inf) < (first := _first(history, now)):
            self.learned = {n: each for n, each in self.learned.items() if n >= first}
        due = {n: end for n, end in wanted.items() if prometheus.url and self._is_due(n, end)}
        if due and not self._answered and self.profiles.state != "failed":
            self.profiles = replace(self.profiles, state="reading")
        trouble = await self._read_slices(prometheus, due, progress)
        changed = known != (set(self._read), set(self.learned)) or due.keys() & self._read.keys()
        made = await asyncio.to_thread(self._sum) if changed else self.profiles
        state = "failed" if trouble and not self._answered else "read"
        warnings = tuple(self._warnings(history, trouble))
        if (made.state, made.warnings) != (state, warnings):
            made = replace(made, state=state, warnings=warnings)
        self.profiles = made

    def _is_due(self, n: int, end: float) -> bool:
        """The present part is read once while it lasts, and again when it has ended."""
        return n not in self._answered or self._answered[n][0] < end == (n + 1) * PART

    async def _read_slices(
        self, prometheus: Prometheus, due: dict[int, float], progress: Callable[[str], None]
    ) -> str:
        """Returns why some slices are still unread, or ""."""
        trouble, failures = "", 0
        for done, (n, end) in enumerate(due.items()):
            progress(f"Reading the history of use: {done} of {len(due)} parts")
            try:
                steps, found = await _slice(prometheus, end, end - n * PART)
            except TooLargeError as error:
                steps, found, self._refusal = 0, None, str(error)
            except QueryError as error:
                trouble, failures = str(error), failures + 1
                if failures == _MOST_FAILURES:
                    break
                continue
            self._answered[n], failures = (end, steps), 0
            self._read.pop(n, None)
            if found:
                self._read[n] = found
        return trouble

    def _warnings(self, history: float, trouble: str) -> Iterator[str]:
        hours = sum(self._answered[n][1] for n in self._read) * STEP / 3600
        # The oldest part may be beyond the retention, and the latest too young to read.
        short = hours < (history - PART) / 3600
        covered = (
            f"the profiles cover {hours:.0f} of the {history / 3600:.0f} hours of load.history"
        )
        if trouble or (short and self._refusal):
            yield f"{covered}: {trouble or self._refusal}"
        elif short and self._read:
            yield f"{covered}: Prometheus has no use for the rest, for gaps or a short retention"

    def learn(self, usage: Usage, history: float, now: float) -> None:
        """Raises the present slice to each family's median in a reading of pods' use."""
        members: dict[str, list[Use]] = defaultdict(list)
        for (namespace, pod), use in usage.items():
            members[f"{namespace}/{family(pod)}"].append(use)
        reading = table(
            {key: median(use.millicores for use in each) for key, each in members.items()},
            {key: median(use.memory_bytes for use in each) / MIB for key, each in members.items()},
        )
        self.remember({int(now // PART): Slice(reading)}, history, now)

    def remember(self, slices: Slices, history: float, now: float) -> None:
        """Adds the slices that are within a history to those that it has learned."""
        learned, changed = dict(self.learned), False
        for n in (n for n in slices if _first(history, now) <= n <= now // PART):
            before = learned[n].pods if n in learned else Table()
            after = highest(before, slices[n].pods)
            if after.amounts.tobytes() != before.amounts.tobytes():
                learned[n], changed = Slice(after), True
        if changed:
            self.learned, last = learned, self.profiles
            self.profiles = replace(self._sum(), state=last.state, warnings=last.warnings)

    def _sum(self) -> Profiles:
        slices = self.learned | self._read
        return profiles_of(slices) if slices else NO_PROFILES


def _first(history: float, now: float) -> float:
    return (now - history) // PART if history else math.inf


def _wanted(history: float, now: float) -> dict[int, float]:
    """Returns the slices of a history, the latest first, each with the time at which it ends."""
    last = (now - _SETTLING) // STEP * STEP
    numbers = range(int(now // PART), int(_first(history, now)) - 1, -1) if history else ()
    ends = {n: min((n + 1) * PART, last) for n in numbers}
    return {n: end for n, end in ends.items() if end - n * PART >= _ENOUGH_STEPS * STEP}


async def _slice(prometheus: Prometheus, end: float, seconds: float) -> tuple[int, Slice | None]:
    """Returns how many steps of some seconds have samples, and their slice if that is enough."""

    async def ask(promql: str, unit: float = 1) -> dict[str, float]:
        found: dict[str, float] = {}

        def read(rows: Iterator[Row]) -> tuple[()]:
            for labels, value in rows:
                name = "/".join(labels[k] for k in ("namespace", "family", "node") if k in labels)
                if 0 <= value < math.inf:
                    found[name] = value * unit
            return ()

        if partial := (await query(prometheus, promql, read, at=end)).partial:
            raise QueryError(partial)
        return found

    async def both(cpu: str, memory: str) -> Table:
        millicores = await ask(cpu, _CORES)
        return table(millicores, await ask(memory, _BYTES) if millicores else {})

    queries = PartQueries(prometheus.matchers, seconds)
    steps = int((await ask(queries.steps())).get("", 0))
    if steps < _ENOUGH_STEPS:
        return steps, None
    found = Slice(await both(*queries.pods()), jobs=await both(*queries.jobs()))
    if nodes := await ask(queries.nodes(), _CORES):
        stalls = {node: nodes[node] for node in await ask(queries.stalling()) if node in nodes}
        system = await ask(queries.system(), _CORES)
        found = found._replace(system=table(system, {}), stalls=table(stalls, {}))
    return steps, found
