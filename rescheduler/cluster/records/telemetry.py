"""What was measured: bytes between pods, what pods really use, and what nodes cost."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, field

from rescheduler.cluster.records.network import Routing

EndKind = Literal["", "pod", "workload", "service"]
HOURS_A_MONTH = 730
TrafficState = Literal["off", "fresh", "empty", "stale", "unknown"]


class End(NamedTuple):
    """One end of a flow, as its source names it. An empty kind means "a pod or a workload"."""

    namespace: str
    name: str
    kind: EndKind = ""


class Flow(NamedTuple):
    """The mean traffic from one pod, workload or Service to another."""

    source: End
    destination: End
    bytes_per_second: float


class Overrides(Struct, frozen=True):
    """What the config says of traffic, where neither the cluster nor a measurement shows it."""

    # By Service, by client, and the zone of each end outside the cluster.
    routing: Mapping[str, Routing] = field(default_factory=dict)
    data_planes: Mapping[str, str] = field(default_factory=dict)
    external: Mapping[str, str] = field(default_factory=dict)


class Traffic(Struct, frozen=True):
    """The flows between pods as mean rates over the window, and the `state` of that data.

    `off`: no source is set. `fresh`: the flows are current. `empty`: the source answers, but has
    never had a row. `stale`: it fails, lags or has gone quiet, and the flows are the last good
    ones. `unknown`: it fails and has never answered.
    """

    state: TrafficState = "off"
    flows: tuple[Flow, ...] = ()
    # True where `source` opened the connection and a rate covers both directions. False where a
    # flow is one direction of packets, so that a reply shows the server as its source.
    client_first: bool = True
    source: str = ""
    warnings: tuple[str, ...] = ()
    # Each flow's smoothed rate. If given, the planner decides by these, but reports `flows`.
    steady: tuple[float, ...] = ()
    # The share of the bytes that crossed zones, where the source labels its series with them.
    cross_zone_share: float | None = None
    overrides: Overrides = Overrides()


class Use(Struct, frozen=True, gc=False):
    """A pod's measured use of CPU and memory.

    It is no tuple, since a reading of every pod would set off the collector, which stops the loop.
    """

    millicores: float
    memory_bytes: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.millicores, self.memory_bytes))


# By (namespace, pod name). Pods that are gone may appear: their use belongs to their workload.
Usage = Mapping[tuple[str, str], Use]


class Prices(Struct, frozen=True):
    """The hourly prices that Prometheus has. One that is no number above 0 stands as 0."""

    # OpenCost's, by node.
    nodes: Mapping[str, float] = {}
    # Karpenter's, by instance type, capacity type and zone.
    offerings: Mapping[tuple[str, str, str], float] = {}


def monthly_traffic_cost(rate: float, price_per_gb: float) -> float:
    """Returns what a month of so many bytes per second costs."""
    return rate * HOURS_A_MONTH * 3600 / 1e9 * price_per_gb


def byte_rate(value: float) -> str:
    """Formats bytes per second for people, as in "5.0 MB/s"."""
    for unit, size in (("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.1f} {unit}"
    return f"{value:.0f} B/s"
