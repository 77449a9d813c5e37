"""Every config key, with its type, range and default."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from msgspec import Meta
from msgspec.structs import astuple

from rescheduler.cluster.records.moves import Steering
from rescheduler.cluster.records.tenants import Mode
from rescheduler.config.nodes import NodesPolicy
from rescheduler.config.telemetry import LoadPolicy, Prometheus, TrafficPolicy
from rescheduler.config.values import Count, Duration, Limit, Number, Section

_TAINT = re.compile(r"[\w./*-]+(=[\w.*-]*)?(:(NoSchedule|PreferNoSchedule|NoExecute))?", re.ASCII)


class Weights(Section, frozen=True):
    """The `weights` section: how much each of the ten criteria counts."""

    cpu: Number = 0.15
    memory: Number = 0.15
    qos: Number = 0.12
    priority: Number = 0.12
    fairness: Number = 0.12
    storage: Number = 0.10
    quota: Number = 0.08
    rbac: Number = 0.08
    network_policy: Number = 0.08
    isolation: Number = 0.07

    def __post_init__(self) -> None:
        if not any(astuple(self)):
            raise ValueError("all ten are 0: give at least one criterion a weight")


class Expression(Section, frozen=True):
    """An entry of `matchExpressions` in a selector of `scope`."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values, and Exists and DoesNotExist take none")


class ScopeSelector(Section, frozen=True):
    """A label selector in `scope`. An empty one selects everything."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] = ()


class Scope(Section, frozen=True):
    """The `scope` section: the pods that may be moved or steered, and between which nodes."""

    namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    namespace_selector: ScopeSelector = ScopeSelector()
    pod_selector: ScopeSelector = ScopeSelector()
    node_selector: ScopeSelector = ScopeSelector()
    scheduler_names: tuple[str, ...] = ()
    ignore_taints: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for text in self.ignore_taints:
            if not _TAINT.fullmatch(text):
                raise ValueError(
                    f"ignoreTaints has {text!r}, which names no taint: write key, key=value or "
                    "key=value:NoSchedule, with * for any text"
                )


class Allow(Section, frozen=True):
    """The `allow` section: switches that each lift one protection."""

    # If it is set, it decides for every local volume, whatever `empty_dir` or a pod says.
    local_storage: bool | None = None
    persistent_volumes: bool = True
    stateful_sets: bool = False
    gathering: bool = False
    breaking_preferences: bool = False
    empty_dir: Literal["scratch", "replicated", "always", "never"] = "scratch"


class Window(Section, frozen=True):
    """A period in which moves may start. It opens on a cron schedule."""

    schedule: str
    duration: Duration

    def __post_init__(self) -> None:
        try:
            CronSim(self.schedule, datetime.min.replace(tzinfo=UTC))
        except CronSimError as error:
            raise ValueError(
                f"schedule {self.schedule!r}: {error}. Give five cron fields, as in '0 22 * * 1-5'"
            ) from None


class Backoff(Section, frozen=True):
    """The `budgets.backoff` section: a workload's wait after a miss, which doubles each time."""

    first: Duration = Duration(300)
    longest: Duration = Duration(6 * 3600)


class Breaker(Section, frozen=True):
    """The `budgets.breaker` section: how many misses halt all moves, and for how long."""

    misses: Annotated[int, Meta(ge=1, le=1000)] = 3
    of_last: Annotated[int, Meta(ge=1, le=1000)] = 10
    pause: Duration = Duration(900)

    def __post_init__(self) -> None:
        if self.misses > self.of_last:
            raise ValueError("misses is above ofLast, so the breaker could never open")


class BudgetConfig(Section, frozen=True):
    """The `budgets` section: how many moves may run, how often, and when."""

    concurrent: Limit = Limit("10")
    per_node: Limit = Limit("2")
    per_namespace: Limit = Limit("5")
    per_workload: Limit = Limit("1")
    per_hour: Count = 200
    cooldown: Duration = Duration(60)
    windows: tuple[Window, ...] = ()
    time_zone: str = "UTC"
    backoff: Backoff = Backoff()
    breaker: Breaker = Breaker()

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"timeZone {self.time_zone!r} is unknown: use a name such as Europe/Berlin"
            ) from None


class Moves(Section, frozen=True):
    """The `moves` section: the timeouts of a Move, and how long a finished one is kept."""

    timeout: Duration = Duration(300)
    soak: Duration = Duration(5)
    probation: Duration = Duration(30)
    proposal_lifetime: Duration = Duration(3600)
    retention: Duration = Duration(24 * 3600)

    def __post_init__(self) -> None:
        if self.timeout <= self.soak:
            raise ValueError("timeout must be longer than soak, or no surge could finish")


class Drain(Section, frozen=True):
    """The `drain` section: whether other tools' evictions are held while a pod surges."""

    assist: bool = False


class Triggers(Section, frozen=True):
    """The `triggers` section: further reasons to move or remove a pod. 0 turns one off."""

    restarts: Count = 0
    max_pod_age: Duration = Duration(0)
    node_pressure: bool = False
    failed_pods: Duration = Duration(0)


class Search(Section, frozen=True):
    """The `search` section: the effort, seed and length of the search for multi-step plans."""

    effort: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    seed: Count = 0
    horizon: Annotated[int, Meta(ge=1, le=5000)] = 100


class Policy(Section, frozen=True):
    """The whole config. docs/reference/configuration.md describes each key."""

    mode: Mode = "auto"
    interval: Duration = Duration(60)
    objective: Literal["spread", "pack"] = "spread"
    steering: Steering = "nominated"
    surge: bool = True
    keep_placement: bool = True
    min_pod_age: Duration = Duration(300)
    min_replicas: Count = 1
    pause_when: tuple[str, ...] | str = ()
    move_price: Annotated[float, Meta(ge=0.01, le=1e9)] = 1.0
    balance: Annotated[float, Meta(ge=0, le=1000)] = 1.0
    weights: Weights = Weights()
    scope: Scope = Scope()
    allow: Allow = Allow()
    nodes: NodesPolicy = NodesPolicy()
    budgets: BudgetConfig = BudgetConfig()
    moves: Moves = Moves()
    drain: Drain = Drain()
    triggers: Triggers = Triggers()
    search: Search = Search()
    load: LoadPolicy = LoadPolicy()
    traffic: TrafficPolicy = TrafficPolicy()
    prometheus: Prometheus = Prometheus()

    def __post_init__(self) -> None:
        if self.interval < 0.1:
            raise ValueError("interval must be at least 100ms")
        if self.pause_queries and not self.prometheus.url:
            raise ValueError("pauseWhen is PromQL, so it needs prometheus.url")

    @property
    def pause_queries(self) -> tuple[str, ...]:
        """The expressions of `pauseWhen`, which is a list or a single one."""
        given = (self.pause_when,) if isinstance(self.pause_when, str) else self.pause_when
        return tuple(filter(None, given))
