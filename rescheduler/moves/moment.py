"""One moment of a running Move: what a phase decides from, and what follows from that."""

import math
from typing import NamedTuple

from rescheduler.cluster.records.pods import Pod
from rescheduler.moves.actions import Action, Answer, Request, Verb, Wait
from rescheduler.moves.memory import Memory
from rescheduler.moves.observation import Observation

# After this, as after an outage, the dispatcher's check is too old to act on.
_CHECK_LIFETIME = 20.0
# A pod may ask for any time to start, and its Move holds a share of the budgets meanwhile.
_LONGEST_START = 2 * 3600.0
# Kubernetes waits so long for a volume to be unmounted, before it detaches it by force.
_DETACH = 360.0


def time_to_start(pod: Pod | None) -> float:
    """Returns the seconds that a new pod gets beyond `moves.timeout`: what its probes allow.

    One that is on no node, or that has crashed, makes no progress and gets none.
    """
    if pod is None or not pod.node or pod.failing or pod.restarts:
        return 0.0
    return min(pod.spec.startup_allowance, _LONGEST_START)


class Moment(NamedTuple):
    """The arguments of a phase. `memory` must already hold `seen`."""

    seen: Observation
    memory: Memory
    now: float

    @property
    def original(self) -> Pod | None:
        """The pod that moves, while it is alive."""
        pod = self.seen.original
        return pod if pod and pod.alive else None

    @property
    def owned(self) -> bool:
        """Whether the pod that moves is alive, and its owner still controls it."""
        owner = self.original and self.original.owner
        return owner is not None and owner.uid == self.seen.move.spec.owner.uid

    @property
    def waited(self) -> float:
        """The seconds since the phase began."""
        return self.now - self.memory.phase_began

    @property
    def deadline(self) -> float:
        """When the Move runs out of time. It counts from when the old pod last held up the new."""
        began = max(self.seen.move.started, self.memory.held_up_at)
        new, seen = self.seen.replacement, self.seen
        waits = new and new.node and new.spec.claims and seen.move.spec.method != "surge"
        detach = _DETACH if waits else 0
        return began + seen.timeout + time_to_start(new) + detach

    @property
    def overdue(self) -> bool:
        """Whether the deadline has passed."""
        return self.now > self.deadline

    @property
    def rescaled(self) -> bool:
        """Whether the owner has been scaled since the Move was first seen."""
        owner = self.seen.owner
        return owner is not None and owner.generation != self.memory.generation

    @property
    def checked(self) -> bool:
        """Whether this leader has just checked the Move, and so may let its pod go."""
        checked_at = self.memory.checked_at
        fresh = checked_at is not None and self.now <= checked_at + _CHECK_LIFETIME
        return fresh and not self.seen.stopping

    def wait(self, until: float = math.inf) -> Wait:
        """Waits until then, or until the deadline if that is still to come and is sooner."""
        return Wait(min(until, self.deadline) if self.deadline > self.now else until)

    def answer(self, verb: Verb, pod: Pod) -> Answer | None:
        """Returns the last answer to a request in this phase, if there was one."""
        heard = self.memory.answers.get((verb, pod.uid))
        return heard[0] if heard else None

    def request(self, verb: Verb, pod: Pod) -> Action:
        """Sends a request, but the same one again only after a pause."""
        answer, heard_at = self.memory.answers.get((verb, pod.uid), (None, -math.inf))
        again = heard_at + (answer.pause if answer else 0)
        return Wait(again) if self.now < again else Request(verb, pod)
