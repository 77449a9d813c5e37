"""The config keys that say where measurements come from, what is hot and what traffic costs."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, cast, get_args

from msgspec import Meta, field
from msgspec.structs import replace

from rescheduler.cluster.data_planes import BY_NAME
from rescheduler.cluster.records.network import Routing
from rescheduler.cluster.records.telemetry import Overrides, Traffic
from rescheduler.config.matchers import Matchers
from rescheduler.config.values import ByteRate, Duration, Number, Section, Share

_DAY = 86400
_NAME = "[a-z0-9][a-z0-9.-]*"


def _check(
    key: str, table: Mapping[str, str], form: str, hint: str, choices: Collection[str] = ()
) -> None:
    """Raises a ValueError unless a table's keys have a form, and its values are allowed."""
    for name, value in table.items():
        if not re.fullmatch(form, name):
            raise ValueError(f"{key} has the key {name!r}: write {hint}, in lower case")
        if choices and value not in choices:
            raise ValueError(f"{key} has {value!r} for {name}: use one of {', '.join(choices)}")
        if not value or value != value.strip():
            raise ValueError(f"{key} has {value!r} for {name}: give a zone, as nodes are labelled")


class Prometheus(Section, frozen=True):
    """The `prometheus` section: its address, its credentials, and which series to read."""

    url: str = ""
    timeout: Duration = Duration(30)
    bearer_token_file: str = ""
    username: str = ""
    password_file: str = ""
    ca_file: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    matchers: Matchers = Matchers()


class LoadPolicy(Section, frozen=True):
    """The `load` section: how far back profiles look, and the use above which a node is hot."""

    history: Duration = Duration(7 * _DAY)
    hot: Share = Share(0.8)

    def __post_init__(self) -> None:
        if self.history > 35 * _DAY:
            raise ValueError("history is above its limit of 35d")
        if self.hot < 0.2:
            raise ValueError("hot must be at least 20%: write it as in 80% or 0.8")


class TrafficLabels(Section, frozen=True):
    """The labels of a custom query's result that name the two ends."""

    source_namespace: str = "source_namespace"
    source: str = "source"
    destination_namespace: str = "destination_namespace"
    destination: str = "destination"


class TrafficCosts(Section, frozen=True):
    """What a byte costs by how far it goes. On the same node it is free."""

    node: Number = 1.0
    zone: Number = 4.0
    region: Number = 8.0

    def __post_init__(self) -> None:
        if not self.node <= self.zone <= self.region:
            raise ValueError("a longer way must not cost less: keep node <= zone <= region")


class TrafficPolicy(Section, frozen=True):
    """The `traffic` section: where traffic is read, and how much it counts."""

    weight: Annotated[float, Meta(ge=0, le=1)] = 0.5
    worth_a_move: ByteRate = ByteRate(5e6)
    costs: TrafficCosts = TrafficCosts()
    max_server_load: Number = 2.0
    price_per_gb: Number = field(default=0.0, name="pricePerGB")
    source: Literal[
        "auto",
        "agent",
        "istio",
        "linkerd",
        "beyla",
        "caretta",
        "netobserv",
        "retina",
        "custom",
        "none",
    ] = "auto"
    window: Duration = Duration(1800)
    stale_after: Duration = Duration(300)
    query: str = ""
    labels: TrafficLabels = TrafficLabels()
    routing: dict[str, str] = field(default_factory=dict)
    data_planes: dict[str, str] = field(default_factory=dict)
    external: dict[str, str] = field(default_factory=dict)

    def applied_to(self, traffic: Traffic) -> Traffic:
        """Returns measured traffic with what this section says of its routing and its far ends."""
        routing = cast(dict[str, Routing], self.routing)
        overrides = Overrides(routing, self.data_planes, self.external)
        return traffic if traffic.overrides == overrides else replace(traffic, overrides=overrides)

    def __post_init__(self) -> None:
        _check(
            "routing",
            self.routing,
            f"{_NAME}/{_NAME}",
            "a Service's namespace/name",
            get_args(Routing),
        )
        _check(
            "dataPlanes",
            self.data_planes,
            rf"\*|{_NAME}(/{_NAME})?",
            'a namespace, namespace/workload or "*"',
            BY_NAME,
        )
        _check(
            "external",
            self.external,
            f"({_NAME}/)?[a-z0-9][a-z0-9.:_-]*",
            "a host, an address or namespace/name",
        )
        if self.source == "custom" and not self.query:
            raise ValueError("source is custom, so set query too")
        if self.query and self.source not in ("auto", "custom"):
            raise ValueError(f"query has no effect with source {self.source}: set source to custom")
        if 0 < self.max_server_load < 1:
            raise ValueError(
                "maxServerLoad is a multiple of the even share: 1 or more, or 0 for none"
            )
        if self.window < 1:
            raise ValueError("window must be at least 1s")
