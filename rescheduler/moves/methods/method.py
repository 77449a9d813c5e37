"""What all methods share: the dry runs, letting the pod go, and landing its replacement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar

from rescheduler.cluster.records.moves import MISSES, Blame, Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.moves.actions import Action, Advance, Answer, Finish, Verb, Verdict, Wait
from rescheduler.moves.moment import Moment
from rescheduler.moves.observation import Observation, on_dead_node

# An autoscaler may not provide for a steered pod, so one must not stay unschedulable for long.
PENDING_TIMEOUT = 20.0
# A request that is refused for this long is refused for good.
REFUSED_FOR_GOOD = 5.0
# The time that a controller gets to create or delete a pod.
CONTROLLER_DELAY = 10.0
# How many of an owner's other pods are read afresh for one step.
WITNESSES = 3
# A probe reaches one webhook replica. The other gets this long to see the Move too.
_WEBHOOK_SYNC_DELAY = 0.25
# A change to an owner may reach us after the deletion of a pod that it caused.
_WATCH_LAG = 1.0
# A pod may ask for any grace period, and its Move holds a share of the budgets meanwhile.
_LONGEST_STOP = 3600.0

Phase = Callable[[Moment], Action]


class Method(ABC):
    """A way to move a pod. Each phase is a pure function from a `Moment` to the next step."""

    # The dry runs that must pass, and then the request that makes the owner replace the pod.
    dry_runs: ClassVar[tuple[Verb, ...]]
    lets_go: ClassVar[Verb]
    # The Event's words once that request is done.
    started: ClassVar[str]

    def phases(self) -> Mapping[str, Phase]:
        """Returns its phases, by name."""
        return {"Steering": self._steering, "Replacing": self._replacing, "Landing": self._landing}

    def turns(self, move: Move) -> set[Hashable]:
        """Returns what only one Move at a time may hold, until its replacement exists.

        The webhook knows a replacement by its owner.
        """
        return {(move.namespace, move.spec.owner.uid)}

    def undoes_on_stop(self, move: Move) -> bool:
        """Whether a replica that stops must first roll this running Move back."""
        return False

    @abstractmethod
    def witnesses(self, seen: Observation) -> list[Pod]:
        """Lists the owner's other pods that must be read afresh before the next step."""

    def _passes(self, verdict: Verdict) -> bool:
        """Whether a dry run's verdict lets the move go on."""
        return verdict is Verdict.DONE

    def _objection(self, at: Moment) -> str:
        """Says why the pod must not be let go after all, or ""."""
        seen, pod = at.seen, at.original
        # These triggers take a pod in any state.
        fit = seen.serves(pod) or seen.move.spec.trigger in ("drain", "restarts")
        if not (pod and fit and at.owned) or on_dead_node(pod, seen.nodes) or seen.created():
            return "the pod or its siblings changed before the move began"
        return seen.overtaken or seen.opt_out or seen.target_leaves() or seen.origin_leaves()

    def _abort(
        self, at: Moment, outcome: str, message: str, blame: Blame = "workload", **more: Any
    ) -> Action:
        """Ends the move with this outcome. A miss that our own absence caused is none."""
        if outcome in MISSES and at.memory.resumed and at.memory.began > at.deadline:
            outcome = "Interrupted"
        changes = {"blame": blame if outcome in MISSES else None, **more}
        return self._end(at, Finish(outcome, message, changes))

    def _end(self, at: Moment, end: Finish) -> Action:
        """Returns the step that leads to this end, after the pod has been let go."""
        return end

    def _steering(self, at: Moment) -> Action:
        """Proves by dry runs that the replacement will be steered, and the pod let go."""
        if not at.checked:
            return _wait_again(at)
        if at.waited < _WEBHOOK_SYNC_DELAY:
            return Wait(at.memory.phase_began + _WEBHOOK_SYNC_DELAY)
        if (objection := self._objection(at)) or (pod := at.original) is None:
            return _untouched("Cancelled", objection)
        for verb in self.dry_runs:
            answer = at.answer(verb, pod) or Answer(Verdict.UNKNOWN)
            if self._passes(answer.verdict):
                continue
            may_pass = answer.verdict is Verdict.REFUSED and at.waited < REFUSED_FOR_GOOD
            if answer.verdict is Verdict.UNKNOWN or may_pass:
                return at.request(verb, pod)
            return _refused(verb, answer)
        return Advance("Replacing", {"disrupted": True})

    def _replacing(self, at: Moment) -> Action:
        """Lets the pod go, and waits for its owner to create another."""
        original, owner = at.original, at.seen.move.spec.owner
        if original and at.owned:
            return self._let_go(at, original)
        if created := at.seen.created():
            names = {"replacement": created[0].name, "replacement_uid": created[0].uid}
            return Advance("Landing", names)
        if action := self._overtaken(at):
            return action
        made_none = f"{owner.kind} {owner.name} made no replacement"
        if original and (at.waited >= CONTROLLER_DELAY or at.overdue):
            tried = at.answer(Verb.TRY_REPLACEMENT, original)
            if tried is None:
                return at.request(Verb.TRY_REPLACEMENT, original)
            if tried.verdict is Verdict.REFUSED:
                return self._abort(at, "Failed", f"{made_none}: {tried.cause}", "namespace")
        if at.overdue:
            return self._abort(at, "Failed", made_none, "namespace")
        return at.wait()

    def _let_go(self, at: Moment, pod: Pod) -> Action:
        answer = at.answer(self.lets_go, pod)
        if answer and answer.verdict is Verdict.DONE:
            return self._abort(at, "Cancelled", "the pod was released")
        if answer and answer.verdict is not Verdict.UNKNOWN:
            return _refused(self.lets_go, answer)
        if at.memory.resumed or at.seen.stopping:
            return _untouched("Interrupted", "the pod was never let go")
        if not at.checked:
            return _wait_again(at)
        if objection := self._objection(at):
            return _untouched("Cancelled", objection)
        return at.request(self.lets_go, pod)

    def _overtaken(self, at: Moment) -> Action | None:
        """Ends a move that the cluster has overtaken, or returns None.

        With no pod to go back to, the move goes on while the replacement is wanted.
        """
        seen = at.seen
        if at.original:
            return Finish(
                "Failed", "the pod was taken over by another owner", {"blame": "workload"}
            )
        homeless = "" if seen.serves(seen.replacement) else seen.target_leaves()
        reason = seen.overtaken or homeless or _stuck(at)
        return self._abort(at, "Cancelled", reason) if reason else None

    def _landing(self, at: Moment) -> Action:
        """Sends the replacement to the target, and waits until it has been Ready there for long."""
        new = at.seen.replacement
        if action := self._overtaken(at):
            return action
        if new is None or new.terminating:
            return self._lost(at)
        if not new.node:
            return self._scheduling(at, new)
        if new.node != at.seen.target():
            return self._astray(at, new)
        return self._starting(at, new)

    def _lost(self, at: Moment) -> Action:
        if at.rescaled:
            scaled = "its replacement was deleted as the workload was scaled"
            return self._abort(at, "Cancelled", scaled)
        if at.now < (certain := (at.memory.lost_at or 0) + _WATCH_LAG):
            return Wait(certain)
        return self._abort(at, "Failed", "its replacement was deleted")

    def _scheduling(self, at: Moment, new: Pod) -> Action:
        """Waits for the replacement to get a node.

        If it gets none, and no rollback removes it, the orphan collector frees or replaces it.
        """
        due = max(at.memory.phase_began, at.memory.barred_at) + PENDING_TIMEOUT
        late = at.now > due or at.overdue
        if new.gated:
            if late and (heard := at.answer(Verb.NOMINATE, new)):
                outcome = "Interrupted" if heard.verdict is Verdict.UNKNOWN else "Missed"
                blame: Blame = "namespace" if heard.verdict is Verdict.REFUSED else "workload"
                return self._abort(at, outcome, f"its gate cannot be lifted: {heard.cause}", blame)
            # Let go too soon, it would lose its nomination. But no pod waits long at our gate.
            free = not at.seen.barred() or at.waited > PENDING_TIMEOUT
            return at.request(Verb.NOMINATE, new) if free else at.wait(due)
        if new.unschedulable:
            # An autoscaler buys a node for such a pod within seconds, and the original needs none.
            if late or (at.original and not new.nominated):
                return self._abort(at, "Missed", "its replacement could not be scheduled")
            return at.wait(due)
        # It is in the scheduler's queue, which is long in a large rollout.
        if at.overdue:
            return self._abort(at, "Missed", "the scheduler did not get to its replacement in time")
        return at.wait()

    def _astray(self, at: Moment, new: Pod) -> Action:
        memory, message = at.memory, f"its replacement landed on {new.node}"
        if memory.resumed and new.move != at.seen.move.metadata.name:
            outcome = "Interrupted"
        elif memory.barred_at >= memory.phase_began + PENDING_TIMEOUT:
            outcome, message = "Cancelled", f"{message}, since the old pod was slow to stop"
        elif at.seen.target_leaves() or at.rescaled:
            outcome = "Cancelled"
        else:
            outcome = "Missed"
        return self._abort(at, outcome, message, landed_on=new.node)

    def _starting(self, at: Moment, new: Pod) -> Action:
        seen, memory = at.seen, at.memory
        # One of these alone may pass, as when a pod waits for its database or fails one probe.
        signs = new.failing + memory.relapsed + bool(memory.probation)
        failure = ""
        if new.finished or signs > 1 or (memory.relapsed and at.overdue):
            failure = "did not stay Ready" if memory.relapsed else "failed to start"
        elif memory.ready_since is None and at.overdue:
            failure = "was not Ready in time"
        if failure:
            message = f"its replacement {failure}"
            return self._abort(at, "Failed", message, "node", landed_on=new.node)
        if memory.ready_since is None:
            return at.wait()
        wait = float(seen.workload.min_ready if seen.workload else 0)
        wait += seen.soak if seen.serves(at.original) else 0
        # An original that does not serve is no way back, but its Move holds off other arrivals.
        if at.now < (available := memory.ready_since + max(wait, memory.probation or 0)):
            return Wait(available)
        return self._landed(at)

    def _landed(self, at: Moment) -> Action:
        """Returns the step that follows once the replacement is Available."""
        message = f"its replacement {at.seen.move.status.replacement} is Ready"
        return Finish("Succeeded", message, {"landed_on": at.seen.target()})


def _wait_again(at: Moment) -> Advance:
    """Puts a Move whose pod is untouched back in line, where the dispatcher checks it anew."""
    phase = "Pending" if at.seen.move.spec.approved else "Proposed"
    return Advance(phase, {"started_at": None, "disrupted": False})


def _untouched(outcome: str, message: str, blame: Blame | None = None) -> Finish:
    return Finish(outcome, message, {"disrupted": False, "blame": blame})


def _refused(verb: Verb, answer: Answer) -> Finish:
    """Ends a Move whose pod is untouched, since a request was turned down."""
    if answer.verdict is Verdict.CHANGED:
        return _untouched("Cancelled", "the pod has just changed")
    if answer.verdict is Verdict.BUDGET or verb is Verb.PROBE:
        return _untouched("Cancelled", answer.cause)
    if verb is Verb.TRY_REPLACEMENT:
        return _untouched("Failed", f"its replacement would be refused: {answer.cause}", "workload")
    what = "detached" if verb is Verb.DETACH else "evicted"
    return _untouched("Failed", f"the pod cannot be {what}: {answer.cause}", "namespace")


def _stuck(at: Moment) -> str:
    """Says that the evicted pod holds up its replacement for longer than we wait, or ""."""
    old, seen = at.seen.stopping_original(), at.seen
    if old is None or at.memory.held_up_at < at.now:
        return ""
    limit = min(old.stops_by, seen.move.started + _LONGEST_STOP) + seen.timeout
    return "the old pod is still terminating" if at.now > limit else ""
