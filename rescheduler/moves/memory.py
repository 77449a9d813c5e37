"""What a leader remembers of a running Move besides its status. A crash loses it, and no more."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from rescheduler.moves.actions import Answer, Request, Verb
from rescheduler.moves.observation import Observation


class Memory(Struct, frozen=True):
    """The times at which things were seen, by our own clock, and the answers to our requests."""

    # When this leader took the Move up, and when it took the snapshot on which it checked it.
    # It has not checked one that an earlier leader began.
    began: float
    checked_at: float | None
    phase: str = ""
    phase_began: float = 0.0
    # The owner's generation at first sight. Another means that it was scaled in mid-move.
    generation: int | None = None
    # How long the replacement must prove the target, as judged before it arrived there.
    probation: float | None = None
    ready_since: float | None = None
    # Whether the replacement has been Ready and then not, and since when it has been missing.
    relapsed: bool = False
    lost_at: float | None = None
    # When the stopping original last kept the replacement off the target, and last held it up.
    barred_at: float = -math.inf
    held_up_at: float = -math.inf
    # In this phase, by verb and pod UID, with the time of each.
    answers: Mapping[tuple[Verb, str], tuple[Answer, float]] = {}

    @property
    def resumed(self) -> bool:
        """Whether an earlier leader began the Move."""
        return self.checked_at is None

    def seeing(self, seen: Observation, now: float) -> "Memory":
        """Returns the memory with an observation added."""
        new, phase, changes = seen.replacement, seen.move.phase, dict[str, object]()
        if phase != self.phase:
            changes |= {"phase": phase, "phase_began": now, "answers": {}}
        if self.generation is None and seen.owner:
            changes["generation"] = seen.owner.generation
        if self.probation is None:
            changes["probation"] = seen.probation
        if seen.serves(new) == (self.ready_since is None):
            gained = self.ready_since is None
            changes["ready_since"] = now if gained else None
            changes["relapsed"] = self.relapsed or not gained
        lost = bool(seen.move.status.replacement) and (new is None or new.terminating)
        if lost == (self.lost_at is None):
            changes["lost_at"] = now if lost else None
        if seen.stopping_original():
            if barred := seen.barred():
                changes["barred_at"] = now
            if barred or new is None or (_has_claims(seen) and not new.serving):
                changes["held_up_at"] = now
        return replace(self, **changes) if changes else self

    def hearing(self, request: Request, answer: Answer, now: float) -> "Memory":
        """Returns the memory with the answer to a request added."""
        heard = {(request.verb, request.pod.uid): (answer, now)}
        return replace(self, answers={**self.answers, **heard})


def _has_claims(seen: Observation) -> bool:
    return bool(seen.replacement and seen.replacement.spec.claims)
