"""The methods by which a pod moves. Each is one class, and one line of `METHODS`.

Nothing here does I/O or reads a clock, so any order of events can be tested without a cluster.
"""

from rescheduler.cluster.records.moves import Move
from rescheduler.moves.actions import Action, Finish
from rescheduler.moves.memory import Memory
from rescheduler.moves.methods.eviction import Eviction
from rescheduler.moves.methods.member import Member
from rescheduler.moves.methods.method import Method
from rescheduler.moves.methods.surge import Surge
from rescheduler.moves.moment import Moment
from rescheduler.moves.observation import Observation

METHODS: dict[str, Method] = {"surge": Surge(), "evict": Eviction(), "member": Member()}


def method_of(move: Move) -> Method:
    """Returns the method that a Move names."""
    return METHODS[move.spec.method]


def next_action(seen: Observation, memory: Memory, now: float) -> Action:
    """Decides the next step of a running Move. `memory` must already hold `seen`."""
    move = seen.move
    if phase := method_of(move).phases().get(move.phase):
        return phase(Moment(seen, memory, now))
    # Someone else has written its status.
    return Finish("Cancelled", f"the method {move.spec.method} has no phase {move.phase}", {})
