"""The steps that a phase can ask for, and the answers that they get."""

from enum import Enum, auto
from typing import Any, NamedTuple

from rescheduler.cluster.records.pods import Pod

# The seconds before a request is sent again.
RETRY = 0.5


class Verb(Enum):
    """A request to the API server about one pod."""

    # Dry runs: would the replacement be steered, would it be admitted, could the pod be evicted?
    PROBE = auto()
    TRY_REPLACEMENT = auto()
    TRY_EVICTION = auto()
    DETACH = auto()
    EVICT = auto()
    NOMINATE = auto()
    # Sets and clears the deletion cost by which a ReplicaSet deletes this pod first.
    GIVE_UP = auto()
    KEEP = auto()
    REATTACH = auto()

    @property
    def dry_run(self) -> bool:
        """Whether it changes nothing."""
        return self in (Verb.PROBE, Verb.TRY_REPLACEMENT, Verb.TRY_EVICTION)


class Verdict(Enum):
    """What came of a request."""

    DONE = auto()
    # The pod is gone, or is no longer as it was.
    CHANGED = auto()
    # A PodDisruptionBudget or another's webhook refuses an eviction for now.
    BUDGET = auto()
    # Admission or RBAC refuses, or the API server reports a fault such as a webhook that is down.
    REFUSED = auto()
    # No answer came, or one that says nothing of the request. A write may or may not have happened.
    UNKNOWN = auto()


class Answer(NamedTuple):
    """A request's verdict, with the cause of a refusal and how long to wait before a retry."""

    verdict: Verdict
    cause: str = ""
    pause: float = RETRY


class Request(NamedTuple):
    """The step of sending a request."""

    verb: Verb
    pod: Pod


class Wait(NamedTuple):
    """The step of doing nothing until something changes, or until this time at the latest."""

    until: float


class Advance(NamedTuple):
    """The step of writing another phase to the Move, with other fields of its status."""

    phase: str
    changes: dict[str, Any]


class Finish(NamedTuple):
    """The step of ending the Move, with other fields of its status."""

    outcome: str
    message: str
    changes: dict[str, Any]


Action = Request | Wait | Advance | Finish
