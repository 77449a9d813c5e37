"""Carries out the steps that a Move's method decides. Any leader can resume it."""

import asyncio
import contextlib
import logging

from rescheduler.cluster.load_balancers import behind_unchecked_load_balancer
from rescheduler.cluster.owners import owner_kind
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.errors import UserError
from rescheduler.moves import abort_conditions, requests
from rescheduler.moves.actions import RETRY, Advance, Finish, Request, Verdict, Wait
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.exposure import load_balancer_wait
from rescheduler.moves.lookups import live_move, live_pod
from rescheduler.moves.memory import Memory
from rescheduler.moves.methods import method_of, next_action
from rescheduler.moves.observation import Observation

log = logging.getLogger(__name__)

# No event says that the config has changed or that a watch is back in sync.
_LONGEST_WAIT = 0.5
_RETRY_AFTER_A_BUG = 10.0


class MoveReconciler:
    """Drives one running Move to its end, woken by changes in its namespace and by timers.

    `checked_at` is when, by the monotonic clock, the snapshot was taken on which the Move was found
    good. It is None if an earlier leader began the Move, so that a miss may be our restart's doing.
    """

    def __init__(self, deps: Dependencies, move: Move, checked_at: float | None) -> None:
        self._deps, self.move = deps, move
        self._method = method_of(move)
        self.stopping = False
        self._woken = asyncio.Event()
        # A Move's dates are Unix times, but a step of the system's clock must not end a wait.
        self._epoch = deps.clock.time() - deps.clock.monotonic()
        self._memory = Memory(self._now(), None if checked_at is None else self._epoch + checked_at)
        # Whether the Move may have been changed by another, or by a write that got no answer.
        self._unsure = checked_at is None
        self._balanced: bool | None = None

    def wake(self) -> None:
        """Has it look at the cluster again."""
        self._woken.set()

    async def run(self) -> None:
        """Repeats the step of the present phase until the Move stops running or is deleted."""
        while self.move.running:
            self._woken.clear()
            try:
                if not await self._reread():
                    # The orphan collector undoes what a deleted Move has left.
                    return
                until = await self._step()
            except UserError as error:
                log.warning("Move %s will try again: %s", self.move.key, error)
                self._unsure = True
                await asyncio.sleep(RETRY)
            except Exception:  # What one tenant has written must not end the others' moves.
                log.exception("Move %s cannot go on, and will try again", self.move.key)
                await asyncio.sleep(_RETRY_AFTER_A_BUG)
            else:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(until - self._now(), _LONGEST_WAIT)):
                        await self._woken.wait()

    async def _reread(self) -> bool:
        """Fetches the Move if ours may be out of date. Returns whether it still runs."""
        stored = self._deps.informers.store.view().moves.get(self.move.key)
        version = self.move.metadata.resource_version
        if self._unsure or stored is None or stored.metadata.resource_version != version:
            current = await live_move(self._deps.api, self.move.namespace, self.move.metadata.name)
            if current is None or current.metadata.uid != self.move.metadata.uid:
                return False
            self.move, self._unsure = current, False
        return self.move.running

    async def _step(self) -> float:
        """Takes the next step, and returns the time until which to wait.

        The cache says whether there is anything to do, and the API server what.
        """
        if not self._deps.informers.essentials_synced and not self.stopping:
            return self._now() + _LONGEST_WAIT
        seen, now = self._observe(), self._now()
        self._memory = self._memory.seeing(seen, now)
        if not isinstance(action := next_action(seen, self._memory, now), Wait):
            seen, now = await self._confirmed(seen), self._now()
            # This is not remembered, or the cache's next word would seem to undo it.
            action = next_action(seen, self._memory.seeing(seen, now), now)
        match action:
            case Wait(until):
                return until
            case Advance(phase, changes):
                self.move = await self._deps.writer.update_status(self.move, phase=phase, **changes)
            case Finish(outcome, message, changes):
                self.move = await self._deps.writer.finish(self.move, outcome, message, **changes)
            case Request():
                await self._send(action)
        return self._now()

    async def _send(self, request: Request) -> None:
        answer = await requests.send(self._deps.api, self.move, request)
        self._memory = self._memory.hearing(request, answer, self._now())
        if answer.verdict is Verdict.UNKNOWN:
            log.warning("Move %s will try again: %s", self.move.key, answer.cause)
        elif answer.verdict is Verdict.DONE and not request.verb.dry_run:
            # Or the next look at the cache would undo this, and a plan would not count it.
            key, was = request.pod.key, request.pod
            await self._deps.informers.catch_up(lambda view: _shows(view.pods.get(key), was), 2)
            if request.verb is self._method.lets_go and self.move.phase == "Replacing":
                message = f"{self._method.started}: it {self.move.spec.reason}"
                await self._deps.writer.record_event(self.move, "Started", message)

    def _observe(self) -> Observation:
        """Observes the Move in the cache."""
        deps, now = self._deps, self._now()
        view, policy, move = deps.informers.store.view(), deps.policy(), self.move.as_of(now)
        spec, status, namespace = move.spec, move.status, move.namespace

        def cached(name: str, uid: str) -> Pod | None:
            pod = view.pods.get(f"{namespace}/{name}")
            return pod if pod and pod.uid == uid else None

        original = cached(spec.pod, spec.pod_uid)
        owners = view.owners(owner_kind(spec.owner.kind))
        if self._balanced is None and original:
            self._balanced = behind_unchecked_load_balancer(view, original)
        served_for = now - deps.pod_index.serving_since.get(spec.target, now)
        siblings = [p for p in deps.pod_index.siblings(move) if p.alive and p is not original]
        balancing = load_balancer_wait(move, siblings, now) if self._balanced else 0
        may_lead = spec.method == "member" and original and original.alive
        services = view.services.values() if may_lead else ()
        return Observation(
            move=move,
            original=original,
            replacement=cached(status.replacement, status.replacement_uid),
            siblings=siblings,
            owner=owners.get(f"{namespace}/{spec.owner.name}"),
            workload=view.workload(move),
            nodes=view.nodes,
            overtaken=abort_conditions.of_workload(view, move) or self._unwatched(),
            opt_out=abort_conditions.of_opt_out(view, move, original, policy.mode, now),
            timeout=policy.moves.timeout,
            soak=policy.moves.soak + balancing,
            probation=policy.moves.probation if served_for < policy.moves.probation else 0,
            stopping=self.stopping,
            services=[each for each in services if each.namespace == namespace],
        )

    def _unwatched(self) -> str:
        """Says that the workload's kind is set aside, so that we would not see it change."""
        known = owner_kind(self.move.spec.workload.partition("/")[0])
        unwatched = known and self._deps.informers.is_unreadable(known.kind)
        return f"{known.kind.plural} cannot be watched" if known and unwatched else ""

    async def _confirmed(self, seen: Observation) -> Observation:
        """Observes the Move again, with the pods that a step rests on fetched afresh."""
        api, namespace = self._deps.api, seen.move.namespace
        named = seen.rests_on(self._method.witnesses(seen))
        pods = await asyncio.gather(*(live_pod(api, namespace, *each) for each in named))
        fresh = {uid: pod for (_, uid), pod in zip(named, pods, strict=True)}
        return self._observe().confirmed(fresh)

    def _now(self) -> float:
        return self._epoch + self._deps.clock.monotonic()


def _shows(cached: Pod | None, before: Pod) -> bool:
    """Whether the cache has moved on from a pod as it was before we changed it."""

    def marks(pod: Pod) -> tuple[object, ...]:
        return pod.uid, pod.alive, pod.detached, pod.gated, pod.expendable

    return cached is None or marks(cached) != marks(before)
