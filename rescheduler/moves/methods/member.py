"""Moving a member of a group: it stops, its volume detaches, and it starts under the same name."""

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.roles import leader_label
from rescheduler.moves.methods.eviction import Eviction, spares
from rescheduler.moves.moment import Moment
from rescheduler.moves.observation import Observation

# In a larger group, the cache speaks for the rest.
_MOST_WITNESSES = 16


class Member(Eviction):
    """The method that evicts a follower, while every other member serves."""

    started = "Stopped it, with every other member serving"

    def witnesses(self, seen: Observation) -> list[Pod]:
        """Until the pod is evicted, these are all the other members."""
        return [] if seen.move.phase == "Landing" else list(seen.siblings[:_MOST_WITNESSES])

    def _objection(self, at: Moment) -> str:
        seen, pod = at.seen, at.original
        if (objection := super()._objection(at)) or pod is None:
            return objection
        if len(list(spares(seen))) < seen.move.status.replicas - 1:
            return "another member is away, or is about to be"
        last = seen.move.spec.trigger == "drain" and not any(
            seen.nodes[each.node].drain for each in seen.siblings if each.node in seen.nodes
        )
        label = (
            ""
            if last or not seen.siblings
            else leader_label(pod, seen.siblings, seen.owner, seen.services)
        )
        return label and f"it has become the leader, by its label {label}"
