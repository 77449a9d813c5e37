"""The types of a plan. As JSON, they are what `rescheduler plan -o json` prints."""

from typing import Literal

from msgspec import Struct, field

from rescheduler.cluster.decoding.wire import Json
from rescheduler.cluster.records.moves import Method, OwnerName, Tier, TriggerName
from rescheduler.cluster.records.telemetry import HOURS_A_MONTH
from rescheduler.planner.state.node_pools import Autoscaler


class Value(Struct, frozen=True, rename="camel"):
    """The base of the output types: immutable, with camelCase keys in JSON."""


class Alternative(Value, frozen=True):
    """One row of a decision matrix."""

    node: str
    criteria: dict[str, float]
    closeness: float
    traffic_score: int
    score: float
    gain: float


class PlannedMove(Value, frozen=True):
    """One move of a plan: the pod, where it goes, how, and why."""

    pod: str
    origin: str = field(name="from")
    target: str = field(name="to")
    uid: str
    owner: OwnerName
    workload: str
    tenant: str
    mode: str
    method: Method
    # The fall in the cluster cost, and the terms of the cost that it comes from.
    gain: float
    gains: dict[str, float]
    # What a move of this pod must gain, and the highest tier in which it or its group does.
    price: float
    tier: Tier
    reason: str
    # Moves with the same number pay off together, and `grouped` says that there are others.
    group: int
    grouped: bool
    # The bytes per second between its workload and others that leave a node, and their fall.
    cross_node_bytes: float
    cross_node_bytes_saved: float
    # Its own node, its target, and the best others.
    alternatives: list[Alternative]
    # What calls for it besides the cost, and the UID of the pod that it makes room for.
    trigger: TriggerName = ""
    room_for: str = ""
    # Whether it is part of emptying its origin, which can then be removed.
    empties: bool = False
    # The fall in the bytes per second that leave a zone.
    cross_zone_bytes_saved: float = 0.0


class Refused(Value, frozen=True):
    """A pod that stays where it is, and why."""

    pod: str
    code: str
    reason: str
    # What moving it would gain, if that is worth a move.
    gain: float | None = None


class BadlyPlaced(Value, frozen=True):
    """A misplaced pod, the score of its node from 0 to 1, and the criterion that lowers it most."""

    pod: str
    node: str
    score: float
    # A key of `weights`, or "traffic".
    criterion: str


class Left(Refused, frozen=True):
    """A pod that a drain leaves on its node, and what would become of it without us."""

    # `evictable`: a plain eviction would move it. `operator`: its own operator would. `lost`:
    # nothing would make it anew. `stranded`: it could run on no other node.
    fate: Literal["evictable", "operator", "lost", "stranded", "unknown"] = "unknown"


class Drain(Value, frozen=True):
    """The nodes that are marked for a drain, and the pods that a plan leaves on them."""

    nodes: list[str]
    # Whether every pod has a node to go to, whoever would move it.
    fits: bool
    # Those of DaemonSets and static pods go with their node, and are not listed.
    left: list[Left]
    # Whether every pod that we may move has one.
    movable_fit: bool = True


Effect = Literal["dark", "no-majority"]


class Outage(Value, frozen=True):
    """A workload that a loss of nodes takes down."""

    workload: str
    effect: Effect
    replicas: int
    # Its pods that still serve at once, and whether enough of the others can start again.
    left: int
    recovers: bool

    def __str__(self) -> str:
        then = "until its pods have started again" if self.recovers else "and does not recover"
        return f"{self.workload} has {self.left} of {self.replicas} left, {then}"


class Loss(Value, frozen=True):
    """What would follow if some nodes were deleted."""

    nodes: list[str]
    # Their pods, but for daemons and static ones, and whether all that are made anew would fit.
    pods: int
    fits: bool
    outages: list[Outage]
    # The pods that would not start again.
    stranded: list[Refused]


class WeakPoint(Value, frozen=True):
    """A single point of failure: one node or zone whose loss takes a workload down."""

    workload: str
    level: Literal["node", "zone"]
    domain: str
    effect: Effect
    # Its serving pods there, and in all.
    pods: int
    of: int
    remedy: str

    def __str__(self) -> str:
        effect = "goes dark" if self.effect == "dark" else "loses its majority"
        where = f"{self.level} {self.domain}, which has {self.pods} of its {self.of} pods"
        return f"{self.workload} {effect} with {where}: {self.remedy}"


class BrokenConstraint(Value, frozen=True):
    """A constraint that some pods of a workload still break after a plan's moves."""

    # As in "shop/Deployment/web".
    workload: str
    hard: bool
    pods: int
    # What one of those pods breaks, and why that stays so.
    code: str
    reason: str

    def __str__(self) -> str:
        return f"{self.workload} stays misplaced: {self.reason}"


class NodeLoad(Value, frozen=True):
    """One node's load.

    `cpu` and `memory` are the shares of what it offers that are requested.
    """

    node: str
    zone: str
    cpu: float
    memory: float
    pods: int
    # None where no source gives one that can be believed.
    hourly_price: float | None = None
    # If any use is known: the share in use in each part of the day that is, and that of memory.
    cpu_use: list[float | None] | None = None
    memory_use: float | None = None
    hot_hours: int = 0

    @property
    def peak_use(self) -> float:
        """The share of its CPU that is in use at the busiest time of day."""
        return max(filter(None, self.cpu_use or ()), default=0.0)

    @property
    def monthly_cost(self) -> float | None:
        """What a month of it costs, if its price is known."""
        return self.hourly_price and self.hourly_price * HOURS_A_MONTH


class HotSpell(Value, frozen=True):
    """A time of day at which a node is hot, and its highest use then, before and after a plan."""

    node: str
    resource: Literal["cpu", "memory", "stalls"]
    # As in "from 09:00 to 12:00 UTC".
    when: str
    before: float
    after: float

    def __str__(self) -> str:
        state = {
            "cpu": f"runs at {self.before:.0%}",
            "memory": f"uses {self.before:.0%} of its memory",
            "stalls": f"stalls for CPU at {self.before:.0%}",
        }[self.resource]
        later = f"; after these moves, {self.after:.0%}" if self.after != self.before else ""
        return f"{self.node} {state} {self.when}{later}"


class Heat(Value, frozen=True):
    """What is known of use, and which nodes are hot."""

    # `load.hot`, and for each part of the day on how many days it was measured.
    hot: float
    days: list[int]
    # At this moment: by the profiles, and by the latest reading if there is one.
    expected_hot_nodes: int
    hot_nodes: int | None
    # The hottest first.
    spells: list[HotSpell]


class HeldNode(Value, frozen=True):
    """A node that packing does not empty: what holds it, and what that costs."""

    node: str
    code: str
    reason: str
    # None if no price is known.
    monthly_cost: float | None
    # The pod that holds it, as "namespace/name", if one does.
    pod: str = ""
    # The key or annotation that would lift all that pins it, as in "allow.statefulSets: true".
    setting: str = ""


class PoolBelief(Value, frozen=True):
    """A pool of nodes, and what we believe of its autoscaler."""

    pool: str
    nodes: int
    autoscaler: Autoscaler
    # The most nodes that it could lose.
    may_go: int
    # It reads on from the pool's name.
    reason: str

    def __str__(self) -> str:
        count = f"{self.may_go:,} of {self.nodes:,} nodes may go"
        return f"Pool {self.pool} {self.reason}{f' ({count})' if self.may_go else ''}."


class Totals(Value, frozen=True):
    """The cluster's load and traffic, before or after a plan's moves."""

    nodes: list[NodeLoad]
    # Mean over peak CPU requests, pool by pool, among the nodes that pods can use.
    evenness: float
    empty_nodes: int
    bytes: float
    cross_node_bytes: float
    cross_zone_bytes: float
    # The share of traffic that stays on its node with each Service's endpoints evenly loaded.
    local_share: float
    monthly_cost: float | None
    # With node prices: a month of all nodes, less those that the moves empty and that then go.
    monthly_node_cost: float | None = None
    # If any use is known: the hot hours of all nodes, in a day of the profiles.
    hot_node_hours: int | None = None

    @property
    def monthly_bill(self) -> float | None:
        """A month of nodes and of traffic across zones, if either has a price."""
        parts = [each for each in (self.monthly_cost, self.monthly_node_cost) if each is not None]
        return sum(parts) if parts else None


class TenantReport(Value, frozen=True):
    """One tenant's share of the cluster, with its weights and any problems in its spec."""

    name: str
    declared: bool
    namespaces: list[str]
    dominant_share: float
    entitlement: float
    misplaced: int
    weights: dict[str, float]
    problems: list[tuple[str, str]]


class Freed(Value, frozen=True):
    """A change to the config, or an annotation, and how many more pods it alone would let move."""

    # As in "allow.statefulSets: true".
    setting: str
    pods: int


class Movability(Value, frozen=True):
    """How many application pods no protection holds: those of no DaemonSet, outside kube-system."""

    pods: int
    movable: int
    share: float
    # The one that frees the most comes first.
    freed_by: list[Freed]

    def __str__(self) -> str:
        text = f"{self.movable:,} of {self.pods:,} application pods may move ({self.share:.0%})."
        freed = "; ".join(f"{each.pods:,} more with {each.setting}" for each in self.freed_by)
        return f"{text} {freed}." if freed else text


class RoutingMove(Value, frozen=True):
    """A move that the planner would make once a Service routes within zones."""

    pod: str
    origin: str = field(name="from")
    target: str = field(name="to")


class RoutingChange(Value, frozen=True):
    """What routing one Service within zones would save, after the plan's own moves."""

    # As "namespace/name". The others select the same pods, and the command patches them too.
    service: str
    other_services: list[str]
    # Bytes per second to its pods. The saving is net of what `moves` do to other flows.
    cross_zone_bytes_before: float
    cross_zone_bytes_after: float
    cross_zone_bytes_saved: float
    monthly_saving: float | None
    # The busiest endpoint's traffic as a multiple of an even share: as it is routed today, with the
    # patch alone, and with the patch and `moves`.
    load_before: float
    load_without_moves: float
    load_after: float
    # Whether `load_after` is within `traffic.maxServerLoad`.
    safe: bool
    moves: list[RoutingMove]
    # The value of `trafficDistribution` that this server accepts, or "" if it has no such field.
    distribution: str
    # A merge patch and the command that applies it. With a `blocker` they are None and "".
    patch: Json | None
    command: str
    blocker: str


class Plan(Value, frozen=True):
    """The moves to make, the pods that stay, and the cluster's totals before and after."""

    moves: list[PlannedMove]
    refused: list[Refused]
    broken: list[BrokenConstraint]
    # The pods that are worth moving, whether or not they may.
    misplaced: int
    scored: int
    mean_score: float
    before: Totals
    after: Totals
    # With a price for traffic across zones: what these moves take off the monthly bill.
    monthly_saving: float | None
    tenants: list[TenantReport]
    jain_index: float
    # Traffic rows that name no pod or workload that we know.
    unknown_flows: int
    advice: list[str]
    warnings: list[str]
    # The service's own cycles leave it out.
    movability: Movability | None = None
    drain: Drain | None = None
    # By "namespace/name": the node on which room is made for each Pending pod.
    room: dict[str, str] = {}
    # The failed pods that `triggers.failedPods` removes.
    removals: list[str] = []
    # The Services that would gain by routing within zones, the largest saving first. The
    # service's own cycles list only the first few.
    routing: list[RoutingChange] = []
    # Under `objective: pack`, the dearest first. The service's own cycles leave it out.
    held_nodes: list[HeldNode] = []
    # The misplaced pods with the lowest scores, before the moves.
    worst_placed: list[BadlyPlaced] = []
    # None if no use is known.
    heat: Heat | None = None
    pools: list[PoolBelief] = []
    # Before the moves. The service's own cycles leave them out.
    weak_points: list[WeakPoint] = []
    loss: Loss | None = None
