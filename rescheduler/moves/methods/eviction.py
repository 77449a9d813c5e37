"""Moving by eviction: the pod goes first, and its siblings serve until the replacement does."""

from collections.abc import Hashable, Iterator
from itertools import islice

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.moves.actions import Verb
from rescheduler.moves.methods.method import WITNESSES, Method
from rescheduler.moves.moment import Moment
from rescheduler.moves.observation import Observation


class Eviction(Method):
    """The method that evicts the pod, and steers its replacement. It cannot be undone."""

    dry_runs = (Verb.PROBE, Verb.TRY_EVICTION, Verb.TRY_REPLACEMENT)
    lets_go = Verb.EVICT
    started = "Evicted it"

    def turns(self, move: Move) -> set[Hashable]:
        """If a namespace refuses new pods, the first eviction must show that before a second."""
        return super().turns(move) | {move.namespace}

    def witnesses(self, seen: Observation) -> list[Pod]:
        """Until the pod is evicted, these are the replicas that are to serve in its place."""
        return [] if seen.move.phase == "Landing" else list(islice(spares(seen), WITNESSES))

    def _objection(self, at: Moment) -> str:
        if objection := super()._objection(at):
            return objection
        # A sibling that was not read afresh proves nothing.
        spare = any(at.seen.is_fresh(each) for each in spares(at.seen))
        stoppable = any(each and each.stoppable for each in (at.original, at.seen.workload))
        return "" if spare or stoppable else "no other replica is serving on a node that stays"


def spares(seen: Observation) -> Iterator[Pod]:
    """Yields the serving siblings that nobody else is about to take.

    On a node that we drain ourselves, a pod leaves only when we move it.
    """
    for pod in filter(seen.serves, seen.siblings):
        node = seen.nodes[pod.node]
        if not node.leaving or (node.drain and seen.move.urgent):
            yield pod
