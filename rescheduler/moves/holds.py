"""The rules for holding another tool's eviction. A hold must never do worse than none.

Nothing here does I/O or reads a clock.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rescheduler.cluster.records.moves import MISSES, Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.moves.moment import time_to_start

# A surge begins this much later than an eviction would, and a start varies by this factor.
_SURGE_DELAY, _START_VARIES = 2.0, 1.25
# A pod that seems to have taken longer than this to start has only been unready since.
_LONGEST_BELIEVED_START = 3600.0
# At most this share of a node's notice is set aside for the pod to stop in.
_STOPPING_SHARE = 0.25
# So many surges may come to nothing in one attempt, and so many may miss in an hour.
_MOST_TRIES, _MOST_MISSES, _HOUR = 5, 3, 3600.0


class Hold(NamedTuple):
    """An eviction that would do harm, with all that decides how long it may be held."""

    pod: Pod
    # The workload's other live pods, of any revision.
    siblings: Sequence[Pod]
    # The surges of this pod, open or not, and all Moves of the cluster.
    surges: Sequence[Move]
    moves: Iterable[Move]
    # When this attempt to drain the node began, and when it first asked for this pod.
    began: float
    asked: float
    # The seconds that the node has from `began`, or None if it is in no hurry.
    notice: float | None
    timeout: float

    @property
    def running(self) -> Move | None:
        """The surge that is under way."""
        return next((move for move in self.surges if move.running), None)

    @property
    def queued(self) -> bool:
        """Whether a surge waits for its turn."""
        return any(move.waiting and move.spec.approved for move in self.surges)

    def ends(self, now: float) -> float:
        """Returns when the eviction is let through, unless there is progress before then."""
        return min(self._out_of_patience(now), self._out_of_notice())

    def _out_of_patience(self, now: float) -> float:
        """Progress is that the surge starts, or that the line before it moves."""
        progress = [self.asked]
        if move := self.running:
            progress.append(move.started)
        elif self.queued:
            ahead = (m for m in self.moves if m.urgent or (m.running and m.started <= self.asked))
            progress += (now if move.running else move.finished for move in ahead)
        return max(progress) + self.timeout + max(map(time_to_start, self.siblings), default=0)

    def _out_of_notice(self) -> float:
        if self.notice is None:
            return math.inf
        deadline = self.began + self.notice
        stopping = min(self.pod.spec.grace_period, self.notice * _STOPPING_SHARE)
        if self.running:
            return deadline - stopping
        # Any later, and the replacement that an eviction brings would be the first to serve.
        starting = _SURGE_DELAY + _START_VARIES * _start_time([self.pod, *self.siblings])
        return deadline - max(stopping, starting)

    def may_try(self, now: float) -> bool:
        """Whether another surge is worth trying. Each attempt to drain a node is a new one."""
        ended = [move for move in self.surges if move.urgent and not move.open]
        tries = [move for move in ended if move.finished > self.began]
        misses = [move for move in ended if move.phase in MISSES and move.finished > now - _HOUR]
        missed = any(move.phase in MISSES for move in tries)
        return not missed and len(tries) < _MOST_TRIES and len(misses) < _MOST_MISSES


def _start_time(pods: Sequence[Pod]) -> float:
    """Returns the seconds in which these replicas are known to start, or 0."""
    took = (pod.ready_since - pod.created for pod in pods if pod.ready_since is not None)
    return min((each for each in took if 0 <= each <= _LONGEST_BELIEVED_START), default=0.0)
