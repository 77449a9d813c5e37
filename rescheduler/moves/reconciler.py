"""Takes one Move through its phases. Each step reads the state afresh, so any leader can resume."""

import asyncio
import logging
import math
import time
from typing import Any

from rescheduler.cluster.moves import MISSES, Move
from rescheduler.cluster.pods import Pod
from rescheduler.errors import UserError
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.failures import ApiError
from rescheduler.moves import abort_conditions, edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.lookups import any_serving, live_move, live_pod
from rescheduler.webhook.registration import probe

log = logging.getLogger(__name__)

_TICK = 0.05
_RETRY = 0.5
# A probe reaches one webhook replica. The other gets this long to see the Move too.
_WEBHOOK_SYNC_DELAY = 0.25
_PROBE_TIMEOUT = 5.0
# After this, as after an outage, the dispatcher's check is too old to act on.
_VALIDATION_LIFETIME = 10.0
# An autoscaler may not provide for a steered pod, so one must not stay Pending for long.
PENDING_TIMEOUT = 20.0
_SCALE_DOWN_TIMEOUT = 10.0


class MoveReconciler:
    """Drives one running Move to its end, with one method for each phase.

    `resumed` says that an earlier leader began this Move, so a miss may be our own restart's doing.
    """

    def __init__(self, deps: Dependencies, move: Move, *, resumed: bool) -> None:
        self._api, self._informers, self._pod_index, self._writer, self._policy, _ = deps
        self.move, self._resumed = move, resumed
        self.stopping = False
        self._view = self._informers.store.view()
        self._phase_began = time.monotonic()
        # When the original pod last kept its replacement from being scheduled.
        self._barred_until = -math.inf
        self._ready_since: float | None = None
        self._overdue_on_resume = resumed and self._overdue

    async def run(self) -> None:
        """Repeats the step of the present phase until the Move stops running or is deleted."""
        steps = {
            "Steering": self._await_webhook,
            "Replacing": self._find_replacement,
            "Landing": self._await_replacement,
            "Evicting": self._evict_original,
            "RollingBack": self._roll_back,
        }
        unsure = self._resumed
        while self.move.running:
            before = self.move
            try:
                self._view = self._informers.store.view()
                if unsure or self.move.key not in self._view.moves:
                    # The orphan collector undoes what a deleted Move has left.
                    current = await live_move(self._api, before.namespace, before.metadata.name)
                    if current is None:
                        return
                    self.move, unsure = current, False
                if self.move.running and (self._informers.synced or self.stopping):
                    await steps[self.move.phase]()
            except UserError as error:
                log.warning("Move %s will try again: %s", self.move.key, error)
                unsure = True
                await asyncio.sleep(_RETRY)
            if self.move is before:
                await asyncio.sleep(_TICK)

    async def _await_webhook(self) -> None:
        """Steering: once the webhook expects the replacement, detaches or evicts the pod."""
        if self._resumed or self.stopping or self._waited > _VALIDATION_LIFETIME:
            await self._advance("Pending", started_at=None)
            return
        if self._waited < _WEBHOOK_SYNC_DELAY:
            return
        if problem := await probe(self._api, self.move.namespace, self.move.metadata.name):
            if self._waited > _PROBE_TIMEOUT:
                await self._finish("Cancelled", problem)
            await asyncio.sleep(_RETRY)
            return
        pod = await self._live(self.move.spec.pod, self.move.spec.pod_uid)
        if pod is None or not pod.serving or self._pod_index.created_since_start(self.move):
            await self._finish("Cancelled", "the pod or its siblings changed before the move began")
        elif reason := self._abort_reason(pod):
            await self._finish("Cancelled", reason)
        elif self.move.spec.method == "evict" and not await any_serving(self._api, self._siblings):
            await self._finish("Cancelled", "no other replica is serving")
        elif self._waited < _VALIDATION_LIFETIME:
            await self._advance("Replacing", disrupted=True)
            await self._detach_or_evict(pod)

    async def _detach_or_evict(self, pod: Pod) -> None:
        surge = self.move.spec.method == "surge"
        try:
            # Before a surge this only asks, so that another admission's refusal shows up now.
            answer = await evict(self._api, pod.namespace, pod.name, pod.uid, dry_run=surge)
            if surge and answer in (Eviction.ACCEPTED, Eviction.BUDGET):
                detached = await edits.detach(self._api, pod, self.move.metadata.name)
                answer = Eviction.ACCEPTED if detached else Eviction.GONE
        except ApiError as error:
            if error.status >= 500:
                raise
            await self._finish("Failed", f"the pod could not be let go: {error}", disrupted=False)
            return
        if answer is Eviction.ACCEPTED:
            how = "Starting its replacement first" if surge else "Evicted it"
            await self._writer.record_event(
                self.move, "Started", f"{how}: it {self.move.spec.reason}"
            )
        else:
            changed = answer is Eviction.GONE
            why = "the pod has just changed" if changed else "a PodDisruptionBudget refused"
            await self._finish("Cancelled", why, disrupted=False)

    async def _find_replacement(self) -> None:
        """Replacing: waits for the owner to create a pod, and records it as the replacement."""
        spec, original = self.move.spec, self._original
        if original and not original.detached:
            original = await self._live(spec.pod, spec.pod_uid)
            if original and not original.detached:
                await self._finish("Interrupted", "the pod was never let go", disrupted=False)
            return
        if created := self._pod_index.created_since_start(self.move):
            await self._advance(
                "Landing", replacement=created[0].name, replacement_uid=created[0].uid
            )
        elif not await self._ended_early() and self._overdue:
            await self._abort("Failed", f"{spec.owner.kind} {spec.owner.name} made no replacement")

    async def _await_replacement(self) -> None:
        """Landing: nominates the target, and waits for the replacement to be available there."""
        if await self._ended_early():
            return
        pod, target = self._replacement, self.move.spec.target
        if pod is None:
            if await self._live(self.move.status.replacement, self.move.status.replacement_uid):
                return
            # Its owner's change may reach us after the pod's.
            await asyncio.sleep(_RETRY)
            if not await self._ended_early():
                await self._abort("Failed", "its replacement was deleted")
        elif not pod.node:
            barred = self.move.spec.method == "evict" and self._barred_by_original(pod)
            self._barred_until = time.monotonic() if barred else self._barred_until
            pending = min(self._waited, time.monotonic() - self._barred_until)
            if pending > PENDING_TIMEOUT or self._overdue:
                # Unless the rollback removes it, the orphan collector frees or replaces it.
                await self._abort("Missed", "its replacement could not be scheduled")
            # Let go too soon, it would lose its nomination. But no pod waits long at our gate.
            elif pod.gated and (not barred or self._waited > PENDING_TIMEOUT):
                await edits.nominate(self._api, pod, [(target, 100)])
        elif pod.node != target:
            ours = self._resumed and pod.move != self.move.metadata.name
            outcome = "Cancelled" if abort_conditions.of_node(self._view, target) else "Missed"
            message = f"its replacement landed on {pod.node}"
            await self._abort("Interrupted" if ours else outcome, message, landed_on=pod.node)
        elif self._available(pod):
            if self._original:
                await self._advance("Evicting", landed_on=target)
            else:
                await self._succeed()
        elif self._overdue and not pod.serving:
            await self._abort("Failed", "its replacement was not Ready in time", landed_on=target)

    def _barred_by_original(self, pod: Pod) -> bool:
        """Returns whether the evicted pod, until it is gone, bars its replacement."""
        spec, nodes = self.move.spec, self._view.nodes
        old = self._view.pods.get(f"{self.move.namespace}/{spec.pod}")
        origin, target = nodes.get(spec.origin), nodes.get(spec.target)
        if not (old and origin and target) or old.uid != spec.pod_uid or old.finished:
            return False
        shared = dict(origin.labels & target.labels)
        required = (term for term in pod.spec.anti_affinity if not term.weight)
        return any(t.topology_key in shared and t.selector.matches(old.labels) for t in required)

    def _available(self, pod: Pod) -> bool:
        """Whether the pod has been Ready for `minReadySeconds` and, in a surge, for `moves.soak`.

        It is timed by our own clock, which a node's cannot skew.
        """
        if not pod.serving:
            self._ready_since = None
            return False
        self._ready_since = self._ready_since or time.monotonic()
        workload = self._view.workload(self.move)
        wait = float(workload.min_ready if workload else 0)
        wait += self._policy().moves.soak if self._original else 0
        return time.monotonic() - self._ready_since >= wait

    async def _evict_original(self) -> None:
        """Evicting: evicts the detached pod, if its replacement still serves."""
        spec, status = self.move.spec, self.move.status
        original = await self._live(spec.pod, spec.pod_uid)
        if original is None:
            await self._succeed()
            return
        if reason := self._abort_reason(original, draining=True):
            await self._abort("Cancelled", reason)
            return
        if self.stopping:
            await self._abort("Interrupted", "the rescheduler is stopping")
            return
        new = await self._live(status.replacement, status.replacement_uid)
        if new is None or not new.serving:
            await self._abort("Failed", "its replacement did not stay Ready")
            return
        try:
            answer = await evict(self._api, original.namespace, original.name, original.uid)
        except ApiError as error:
            if error.status < 500 or self._overdue:
                await self._abort("Failed", f"the pod could not be evicted: {error}")
                return
            raise
        if answer in (Eviction.ACCEPTED, Eviction.GONE):
            await self._succeed()
        elif answer is Eviction.AMBIGUOUS or self._overdue:
            await self._abort("Failed", "a PodDisruptionBudget refused the eviction")
        else:
            await asyncio.sleep(_RETRY)

    async def _succeed(self) -> None:
        await self._informers.catch_up(lambda _: self._original is None)
        name, target = self.move.status.replacement, self.move.spec.target
        await self._finish("Succeeded", f"its replacement {name} is Ready", landed_on=target)

    async def _roll_back(self) -> None:
        """RollingBack: reattaches the pod, and waits for its ReplicaSet to drop the replacement."""
        move, original = self.move, self._original
        surplus = (
            [self._replacement]
            if self._replacement
            else self._pod_index.created_since_start(move)[:1]
        )
        if original and original.detached:
            await edits.reattach(self._api, original, surplus)
            await self._informers.catch_up(
                lambda _: not (self._original and self._original.detached)
            )
            self._phase_began = time.monotonic()
            return
        owner = self._view.replica_sets.get(f"{move.namespace}/{move.spec.owner.name}")
        alive = sum(pod.alive for pod in self._pod_index.siblings(move))
        if not owner or alive <= owner.replicas:
            for pod in surplus:
                await edits.clear_deletion_cost(self._api, pod)
        # If its controller is behind, the replacement must stay the one that it will pick.
        elif self._waited < _SCALE_DOWN_TIMEOUT and not self.stopping:
            return
        await self._finish(
            move.status.outcome or "Cancelled", f"{move.status.message}; rolled back"
        )

    async def _ended_early(self) -> bool:
        """Aborts or hastens the move if the cluster has overtaken it. Returns whether it did."""
        original, new, spec = self._original, self._replacement, self.move.spec
        if original is None:
            # With no pod to go back to, the move goes on while the replacement is wanted.
            reason = abort_conditions.of_workload(self._view, self.move)
            reason = reason or (
                "" if new and new.serving else abort_conditions.of_node(self._view, spec.target)
            )
        elif (
            new
            and new.serving
            and new.node == spec.target
            and abort_conditions.of_node(self._view, spec.origin)
        ):
            # A drain waits for the detached pod, and its replacement already serves.
            await self._advance("Evicting", landed_on=spec.target)
            return True
        elif self.stopping:
            await self._abort("Interrupted", "the rescheduler is stopping")
            return True
        else:
            reason = self._abort_reason(original)
        if reason:
            await self._abort("Cancelled", reason)
        return bool(reason)

    def _abort_reason(self, pod: Pod, *, draining: bool = False) -> str:
        """Says why the move must stop, or "". With `draining`, a drain of the origin does not."""
        view, move = self._view, self.move
        if move.phase in ("Landing", "Evicting") and not pod.detached:
            return "the pod was released"
        return (
            abort_conditions.of_workload(view, move)
            or abort_conditions.of_opt_out(view, move, pod, self._policy().mode)
            or abort_conditions.of_node(view, move.spec.target)
            or ("" if draining else abort_conditions.of_node(view, move.spec.origin))
        )

    async def _abort(self, outcome: str, message: str, **changes: Any) -> None:
        """Ends the move with this outcome, after a rollback if the original pod is still there."""
        if outcome in MISSES and self._overdue_on_resume:
            outcome = "Interrupted"
        if self._original:
            await self._advance("RollingBack", outcome=outcome, message=message, **changes)
        else:
            await self._finish(outcome, message, **changes)

    async def _advance(self, phase: str, **changes: Any) -> None:
        self.move = await self._writer.update_status(self.move, phase=phase, **changes)
        self._phase_began = time.monotonic()

    async def _finish(self, outcome: str, message: str, **changes: Any) -> None:
        self.move = await self._writer.finish(self.move, outcome, message, **changes)

    async def _live(self, name: str, uid: str) -> Pod | None:
        return await live_pod(self._api, self.move.namespace, name, uid)

    def _cached(self, name: str, uid: str) -> Pod | None:
        pod = self._informers.store.view().pods.get(f"{self.move.namespace}/{name}")
        return pod if pod and pod.uid == uid and pod.alive else None

    @property
    def _original(self) -> Pod | None:
        return self._cached(self.move.spec.pod, self.move.spec.pod_uid)

    @property
    def _replacement(self) -> Pod | None:
        return self._cached(self.move.status.replacement, self.move.status.replacement_uid)

    @property
    def _siblings(self) -> list[Pod]:
        spec = self.move.spec
        return [pod for pod in self._pod_index.siblings(self.move) if pod.uid != spec.pod_uid]

    @property
    def _waited(self) -> float:
        return time.monotonic() - self._phase_began

    @property
    def _overdue(self) -> bool:
        return time.time() > self.move.started + self._policy().moves.timeout
