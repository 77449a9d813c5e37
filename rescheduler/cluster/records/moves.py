"""The Move resource: all that any replica needs to finish or undo one move."""

from datetime import UTC, datetime
from typing import Literal, Self

from msgspec import field
from msgspec.structs import replace

from rescheduler.cluster import well_known
from rescheduler.cluster.decoding.wire import Object, Unusable, Wire, seconds

# `surge` starts the replacement before it evicts the pod, and `evict` evicts the pod first.
# So does `member`, for a pod of a group.
Method = Literal["surge", "evict", "member"]
# The highest tier of the cost in which a move, or its group, gains.
Tier = Literal["must", "preference", "weighed"]
# How the replacement is sent to its node; see docs/reference/safety.md.
Steering = Literal["nominated", "required", "preferred"]
# What calls for a move besides the cost. Somebody waits for the urgent ones.
TriggerName = Literal[
    "", "drain", "drain-assist", "make-room", "restarts", "node-pressure", "max-pod-age", "request"
]
URGENT = ("drain", "drain-assist")
# What a miss is put down to: the target node, the workload, or its whole namespace.
Blame = Literal["node", "workload", "namespace"]

# Nothing has been touched yet.
WAITING = ("Proposed", "Pending")
# In order: the webhook awaits the replacement; the pod is detached or evicted, and the replacement
# appears; the replacement is bound and becomes Ready; after a surge, the pod is evicted or
# reattached.
RUNNING = ("Steering", "Replacing", "Landing", "Evicting", "RollingBack")
# The replacement went elsewhere, or did not become Ready. Only these lead to backoff.
MISSES = ("Missed", "Failed")
# Replicas' clocks differ, but by less than this.
_CLOCK_SKEW = 60.0


class OwnerName(Wire, frozen=True):
    """A reference to the controller that creates the replacement pod."""

    kind: str
    name: str
    uid: str


class MoveSpec(Wire, frozen=True, omit_defaults=False):
    """What a Move is to do: which pod goes from which node to which, how, and why."""

    pod: str
    pod_uid: str = field(name="podUID")
    owner: OwnerName
    # As in "Deployment/web".
    workload: str
    origin: str = field(name="from")
    target: str = field(name="to")
    method: Method = "evict"
    steering: Steering = "nominated"
    tenant: str = ""
    gain: float = 0.0
    reason: str = ""
    approved: bool = False
    # Whether it pays off only together with other moves, as when it makes room for one.
    grouped: bool = False
    tier: Tier = "weighed"
    trigger: TriggerName = ""
    # The UID of the pod that it makes room for.
    room_for: str = ""


class MoveTraffic(Wire, frozen=True):
    """The workload's bytes per second that leave a node, and what the move takes off them."""

    before: float = 0.0
    predicted_gain: float = 0.0
    measured_gain: float | None = None
    # The same of the bytes that leave a zone. The origin's zone is kept, as the node may not be.
    predicted_zone_gain: float = 0.0
    measured_zone_gain: float | None = None
    origin_zone: str = ""


class MoveStatus(Wire, frozen=True):
    """How far a Move has come, with all that a new leader needs to resume it."""

    phase: str = ""
    message: str = ""
    started_at: str | None = None
    finished_at: str | None = None
    # The workload's size and revision at the start, and the UIDs of its pods then, shortened.
    replicas: int = 0
    revision: str = ""
    siblings: tuple[str, ...] = ()
    replacement: str = ""
    replacement_uid: str = field(default="", name="replacementUID")
    landed_on: str = ""
    # What a rollback ends as.
    outcome: str = ""
    # Whether a pod was detached or evicted, so that the move counts against the hourly budgets.
    disrupted: bool = False
    # The workload's misses in a row, this one included. It outlives the older Moves.
    misses: int = 0
    blame: Blame | None = None
    traffic: MoveTraffic | None = None


class Move(Object, frozen=True):
    """The custom resource that records one pod's move to another node."""

    spec: MoveSpec
    status: MoveStatus = MoveStatus()

    def record(self) -> Self:
        """Returns the Move itself, since the store keeps it whole."""
        try:
            seconds(self.status.started_at), seconds(self.status.finished_at)
        except (ValueError, OverflowError) as error:
            raise Unusable(f"its status has a wrong date: {error}") from None
        return self

    def as_of(self, now: float) -> Self:
        """Returns it with any date that lies in the future set to that of its creation.

        Only the API server writes that one.
        """
        dates = {"started_at": self.started, "finished_at": self.finished}
        future = [name for name, moment in dates.items() if moment > now + _CLOCK_SKEW]
        created = dict.fromkeys(future, self.metadata.creation_timestamp)
        return replace(self, status=replace(self.status, **created)) if future else self

    @property
    def namespace(self) -> str:
        """The namespace of the Move, which is also that of its pod."""
        return self.metadata.namespace

    @property
    def key(self) -> str:
        """The Move's "namespace/name"."""
        return f"{self.namespace}/{self.metadata.name}"

    @property
    def workload(self) -> str:
        """The pod's workload, as "namespace/Kind/name"."""
        return f"{self.namespace}/{self.spec.workload}"

    @property
    def phase(self) -> str:
        """The phase in its status, or the first phase if no status is written yet."""
        return self.status.phase or ("Pending" if self.spec.approved else "Proposed")

    @property
    def running(self) -> bool:
        """Whether it has started and not yet ended."""
        return self.phase in RUNNING

    @property
    def waiting(self) -> bool:
        """Whether it has yet to start."""
        return self.phase in WAITING

    @property
    def proposed(self) -> bool:
        """Whether it waits for a person's approval."""
        return self.waiting and not self.spec.approved

    @property
    def urgent(self) -> bool:
        """Whether it is part of a drain, ours or another tool's."""
        return self.spec.trigger in URGENT

    @property
    def grouped(self) -> bool:
        """Whether the planner wrote it as a step of a group.

        Anyone who creates a Move can set `spec.grouped`, but a status comes only from us.
        """
        return self.spec.grouped and bool(self.status.phase)

    @property
    def group(self) -> str:
        """The label that it shares with the Moves that must start with it, or ""."""
        return (self.metadata.labels or {}).get(well_known.GROUP, "") if self.grouped else ""

    @property
    def open(self) -> bool:
        """Whether it has yet to end."""
        return self.running or self.waiting

    @property
    def created(self) -> float:
        """The Unix time at which it was created."""
        return seconds(self.metadata.creation_timestamp)

    @property
    def started(self) -> float:
        """The Unix time at which it started, or 0."""
        return seconds(self.status.started_at)

    @property
    def finished(self) -> float:
        """The Unix time at which it ended, or 0."""
        return seconds(self.status.finished_at)


def timestamp(moment: float) -> str:
    """Formats a Unix time as RFC 3339, in UTC and to the millisecond."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
