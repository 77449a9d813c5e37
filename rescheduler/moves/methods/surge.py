"""Moving by surge: the replacement starts first, so the move can be rolled back until its end."""

from collections.abc import Mapping

from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.moves.actions import Action, Advance, Answer, Finish, Verb, Verdict, Wait
from rescheduler.moves.methods.method import (
    CONTROLLER_DELAY,
    REFUSED_FOR_GOOD,
    WITNESSES,
    Method,
    Phase,
)
from rescheduler.moves.moment import Moment
from rescheduler.moves.observation import Observation, on_dead_node, to_give_up


class Surge(Method):
    """The method that detaches the pod, lands its replacement, and only then evicts the pod."""

    dry_runs = (Verb.PROBE, Verb.TRY_EVICTION)
    lets_go = Verb.DETACH
    started = "Starting its replacement first"

    def phases(self) -> Mapping[str, Phase]:
        """Returns the shared phases, and the two that end a surge."""
        return {**super().phases(), "Evicting": self._evicting, "RollingBack": _rolling_back}

    def undoes_on_stop(self, move: Move) -> bool:
        """No leader may follow. But a pod that another tool is evicting needs its replacement."""
        return move.spec.trigger != "drain-assist"

    def witnesses(self, seen: Observation) -> list[Pod]:
        """In a rollback, these are the pods of which the ReplicaSet may keep one."""
        return seen.created()[:WITNESSES] if seen.move.phase == "RollingBack" else []

    def _passes(self, verdict: Verdict) -> bool:
        # After the surge the budget has one more healthy pod.
        return verdict in (Verdict.DONE, Verdict.BUDGET)

    def _end(self, at: Moment, end: Finish) -> Action:
        if at.original is None:
            return end
        pending = {"outcome": end.outcome, "message": end.message}
        return Advance("RollingBack", pending | end.changes)

    def _overtaken(self, at: Moment) -> Action | None:
        seen, original = at.seen, at.original
        if at.owned:
            return self._abort(at, "Cancelled", "the pod was released")
        if original is None or not original.detached:
            return super()._overtaken(at)
        if reason := seen.overtaken or seen.opt_out or seen.target_leaves():
            return self._abort(at, "Cancelled", reason)
        new = seen.replacement
        if seen.origin_leaves() and new and new.node == seen.target() and seen.serves(new):
            # A drain waits for the detached pod, or its node has died.
            return self._landed(at) if seen.move.phase == "Landing" else None
        return self._interrupted(at)

    def _interrupted(self, at: Moment) -> Action | None:
        undo = at.seen.stopping and self.undoes_on_stop(at.seen.move)
        return self._abort(at, "Interrupted", "the rescheduler is stopping") if undo else None

    def _landed(self, at: Moment) -> Action:
        if at.original is None:
            return super()._landed(at)
        return Advance("Evicting", {"landed_on": at.seen.target()})

    def _evicting(self, at: Moment) -> Action:
        """Evicts the detached pod, if its replacement still serves."""
        original, new = at.original, at.seen.replacement
        if original is None:
            return self._landed(at)
        if action := self._overtaken(at) or self._interrupted(at):
            return action
        if new is None or new.terminating:
            return self._lost(at)
        if not at.seen.serves(new):
            return self._abort(at, "Failed", "its replacement did not stay Ready", "node")
        answer = at.answer(Verb.EVICT, original)
        if answer and answer.verdict is Verdict.BUDGET and at.overdue:
            return self._abort(at, "Failed", answer.cause)
        if answer and answer.verdict is Verdict.REFUSED and at.waited > REFUSED_FOR_GOOD:
            refused = f"the pod cannot be evicted: {answer.cause}"
            return self._abort(at, "Failed", refused, "namespace")
        return at.request(Verb.EVICT, original)


def _rolling_back(at: Moment) -> Action:
    """Reattaches the pod, and has its ReplicaSet delete the less healthy of the two."""
    seen, status, original = at.seen, at.seen.move.status, at.original
    outcome = status.outcome or "Cancelled"
    heard = at.memory.answers.items()
    refused = (when for (verb, _), (answer, when) in heard if _blocks_rollback(verb, answer))
    if max(refused, default=0) > at.memory.phase_began + CONTROLLER_DELAY:
        # The orphan collector goes on trying, and holds no share of the budgets.
        return Finish(outcome, f"{status.message}; the rollback was refused", {})
    spare = seen.spare()
    detached = original is not None and original.detached
    ours = original if detached or at.owned else None
    surplus = bool(ours and seen.owner and len(seen.siblings) >= seen.owner.replicas)
    doomed = to_give_up(ours, spare, seen.nodes) if ours and (detached or surplus) else []
    if ours and detached and spare and _evictable(at, ours, spare):
        return at.request(Verb.EVICT, ours)
    for pod in doomed:
        # A ReplicaSet deletes a pod that is on no node first, whatever it costs.
        if not pod.expendable and pod.node:
            return at.request(Verb.GIVE_UP, pod)
    for pod in filter(None, [ours, *seen.created()]):
        if pod.expendable and all(pod.uid != each.uid for each in doomed):
            return at.request(Verb.KEEP, pod)
    if ours and detached:
        return at.request(Verb.REATTACH, ours)
    if surplus and at.waited < CONTROLLER_DELAY and not seen.stopping:
        return Wait(at.memory.phase_began + CONTROLLER_DELAY)
    kept = spare and (ours is None or ours in doomed)
    result = "the new pod stays" if kept else "rolled back"
    return Finish(outcome, f"{status.message}; {result}", {})


def _blocks_rollback(verb: Verb, answer: Answer) -> bool:
    return verb is not Verb.EVICT and answer.verdict in (Verdict.REFUSED, Verdict.CHANGED)


def _evictable(at: Moment, original: Pod, spare: Pod) -> bool:
    """Whether to try evicting an original on a dead node.

    Its ReplicaSet would keep it over a replacement that is still starting.
    """
    nodes = at.seen.nodes
    better = on_dead_node(original, nodes) and not on_dead_node(spare, nodes)
    return better and not at.seen.opt_out and at.answer(Verb.EVICT, original) is None
