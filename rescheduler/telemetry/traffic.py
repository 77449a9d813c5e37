"""The traffic for one planning cycle, and how far it can be trusted."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from rescheduler.cluster.records.telemetry import Flow, Traffic
from rescheduler.config.telemetry import Prometheus, TrafficPolicy
from rescheduler.errors import UserError
from rescheduler.files.flows import MAX_RATE, merge
from rescheduler.files.traffic_table import read_traffic
from rescheduler.telemetry.presets import PRESETS, Custom, Preset, Sampling
from rescheduler.telemetry.prometheus import Answer, QueryError, Row, query, span

# A pipe can be read only once, so its version never changes.
_PIPE_VERSION = object()


class TrafficSource:
    """Reads traffic from a file if one is given, and else from Prometheus.

    It remembers the last good flows, so that an outage never looks like silence.
    """

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._file_version: object = None
        self._last: Traffic | None = None
        # The settings under which `_last` was read.
        self._settings: object = None

    async def read(self, prometheus: Prometheus, policy: TrafficPolicy) -> Traffic:
        """Returns the present traffic, or the last good flows marked as stale.

        It raises only if the first read of a file fails.
        """
        return policy.applied_to(await self._read(prometheus, policy))

    async def _read(self, prometheus: Prometheus, policy: TrafficPolicy) -> Traffic:
        if self._file:
            return await asyncio.to_thread(self._read_file, self._file, frozenset(policy.external))
        if not prometheus.url or policy.source == "none":
            self._last = None
            return Traffic()
        store = (prometheus.url, prometheus.headers, prometheus.matchers)
        settings = (store, policy.source, policy.query, policy.labels)
        known = self._last.source if self._last and self._settings == settings else ""
        try:
            traffic = await _measure(prometheus, policy, known)
        except QueryError as error:
            traffic = Traffic("unknown", source=_wanted(policy), warnings=(str(error),))
        # Under new settings, no rows is that source's own answer and not the old one gone quiet.
        if traffic.state == "empty" and not known:
            self._last = None
        traffic = self._or_last_good(traffic)
        if traffic is self._last:
            self._settings = settings
        return traffic

    def _or_last_good(self, traffic: Traffic) -> Traffic:
        last = self._last
        # Late or partial flows are better than none. They never replace earlier ones, since they
        # shrink as the samples leave the window.
        if (
            last
            and traffic.state != "fresh"
            and (last.state != "empty" or traffic.state == "unknown")
        ):
            return replace(last, state="stale", warnings=traffic.warnings)
        if traffic.state != "unknown":
            self._last = traffic
        return traffic

    def _read_file(self, path: Path, external: frozenset[str]) -> Traffic:
        version = _version(path)
        if version and version is not _PIPE_VERSION:
            version = version, external
        if self._last and version and version == self._file_version:
            return self._last
        try:
            traffic = self._or_last_good(read_traffic(path, external))
        except UserError as error:
            if not self._last:
                raise
            traffic = replace(self._last, state="stale", warnings=(str(error),))
        self._file_version = version if traffic is self._last else None
        return traffic


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    if not path.is_file():
        return _PIPE_VERSION
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _wanted(policy: TrafficPolicy) -> str:
    return "custom" if policy.query else policy.source


def _candidates(policy: TrafficPolicy, known: str) -> dict[str, Preset | Custom]:
    if policy.query:
        return {"custom": Custom(policy.query, policy.labels)}
    if policy.source != "auto":
        return {policy.source: PRESETS[policy.source]}
    # Stay with the one in use: an exporter installed a minute ago has a nearly empty window.
    return {name: PRESETS[name] for name in sorted(PRESETS, key=lambda name: name != known)}


async def _measure(prometheus: Prometheus, policy: TrafficPolicy, known: str) -> Traffic:
    """What Prometheus says now, with no regard to what it said before."""
    for name, preset in _candidates(policy, known).items():
        answer = await query(prometheus, preset.rates(policy.window, prometheus.matchers))
        if answer.rows:
            return await _assess(prometheus, policy, name, preset, answer)
        if answer.partial:
            raise QueryError(answer.partial)
    name = _wanted(policy)
    remedy = {
        "custom": "check traffic.query",
        "auto": f"scrape one of {', '.join(PRESETS)}, or set traffic.source to none",
    }.get(name, "check that Prometheus scrapes that exporter, or change traffic.source")
    if prometheus.matchers:
        remedy = f"check that its series pass prometheus.matchers, or else {remedy}"
    warning = f"the {name} traffic query returned nothing over {span(policy.window)}: {remedy}"
    return Traffic("empty", source=name, warnings=(warning,))


async def _assess(
    prometheus: Prometheus,
    policy: TrafficPolicy,
    name: str,
    preset: Preset | Custom,
    answer: Answer,
) -> Traffic:
    doubts = []
    if answer.partial:
        doubts.append(answer.partial)
    elif policy.stale_after and policy.stale_after < policy.window:
        freshness = await query(
            prometheus, preset.freshness(policy.stale_after, prometheus.matchers)
        )
        if not freshness.rows:
            doubts.append(
                f"the {name} traffic series have no sample in the last {span(policy.stale_after)}: "
                "check that the exporter runs and is scraped, or raise traffic.staleAfter"
            )
    scale, assumed = await _scale(prometheus, preset.sampling, policy.window)
    flows, dropped, usable = await asyncio.to_thread(
        _flows, answer.rows, name, preset, scale, policy.external
    )
    if policy.external and (leaving := preset.leaving()):
        rows = (await query(prometheus, leaving.rates(policy.window, prometheus.matchers))).rows
        # Most of what leaves the cluster goes to hosts that have no zone, and is of no concern.
        flows += _flows(rows, name, leaving, scale, policy.external)[0]
    remarks = (f"Prometheus remarks on the {name} traffic query: {r}" for r in answer.remarks)
    warnings = (*doubts, *dropped, *assumed, *remarks)
    if not usable:
        return Traffic("unknown", source=name, warnings=warnings)
    traffic = Traffic("stale" if doubts else "fresh", flows, preset.client_first, name, warnings)
    if isinstance(preset, Preset) and preset.zones:
        return replace(
            traffic,
            cross_zone_share=await _crossed(
                prometheus, preset, policy.window, sum(f.bytes_per_second for f in flows) / scale
            ),
        )
    return traffic


async def _crossed(
    prometheus: Prometheus, preset: Preset, window: float, total: float
) -> float | None:
    """Returns the share of bytes that crossed zones, if the series have zones for most of them."""
    try:
        answer = await query(prometheus, preset.by_zone(window, prometheus.matchers))
    except QueryError:
        return None  # It only checks the model, and must not make good flows stale.
    rows = [row for row in answer.rows if 0 <= row.value <= MAX_RATE]
    located = sum(row.value for row in rows)
    if answer.partial or located <= total / 2:
        return None
    crossed = (row.value for row in rows if len({*map(row.labels.get, preset.zones)}) > 1)
    return round(sum(crossed) / located, 3)


async def _scale(
    prometheus: Prometheus, sampling: Sampling | None, window: float
) -> tuple[float, list[str]]:
    if not sampling:
        return 1, []
    series = prometheus.matchers.selector(sampling.metric)
    answer = await query(prometheus, f"avg(avg_over_time({series}[{span(window)}]))")
    if answer.rows:
        return max(1, answer.rows[0].value), []  # 0 means every packet, as 1 does.
    return sampling.default, [
        f"traffic rates assume the default sampling of 1 packet in {sampling.default}: "
        f"have Prometheus scrape {sampling.metric} if yours differs"
    ]


def _flows(
    rows: list[Row], name: str, preset: Preset | Custom, scale: float, external: Collection[str]
) -> tuple[tuple[Flow, ...], list[str], int]:
    """The flows, a warning for each kind of row that was dropped, and how many were not."""
    flows, unnamed, invalid = [], [], []
    for labels, value in rows:
        source, destination = (
            preset.source.read(labels, external),
            preset.destination.read(labels, external),
        )
        if not source or not destination:
            unnamed.append(labels)
        elif 0 <= value * scale <= MAX_RATE:
            flows.append(Flow(source, destination, value * scale))
        else:
            invalid.append((source, destination))
    warnings = []
    if unnamed:
        needed = [*preset.source.names(), *preset.destination.names()]
        absent = ", ".join(label for label in needed if label not in unnamed[0])
        remedy = "set traffic.labels to match" if name == "custom" else "check their relabelling"
        warnings.append(
            f"dropped {len(unnamed)} of {len(rows)} {name} traffic rows that do not name both "
            f"ends (one lacks {absent}): {remedy}"
        )
    if invalid:
        pair = " to ".join(f"{end.namespace}/{end.name}" for end in min(invalid))
        warnings.append(
            f"dropped {len(invalid)} of {len(rows)} {name} traffic rows that are NaN, infinite or "
            f"negative (one is {pair}): check the series behind them"
        )
    return merge(flows), warnings, len(flows)
