"""Lets the new pods that wait at our gate go to their nodes: successors, and opted-in pods."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.cluster.store.successions import Redirect, Succession
from rescheduler.cluster.vacancies import Vacancies
from rescheduler.config.scope import keeps_placement, opted_in
from rescheduler.errors import UserError
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.planner import Choice, Guidance, guide_successors, place_new

log = logging.getLogger(__name__)

_TICK = 0.03
# Small enough that the first pods of a burst do not wait for the last.
_BATCH = 40
# A pod waits for a model of the cluster only if that usually takes no longer than this: one that
# could inherit a node, and one that could not. None waits for longer than the second.
_QUICK, _BEARABLE = 0.25, 1.0
# Nor does one that could inherit wait in a workload of more pods, whose rollout has many batches.
_LARGE = 100
# A model that no pod waits for is followed by a pause of so many times as long.
_PAUSE, _LONGEST_PAUSE = 10.0, 300.0
# The store may show a new pod before its ReplicaSet, for so long.
_WATCH_LAG = 0.25

# A pod keeps an old pod's node, takes another in its place, adds a replica, or is opted in.
Cause = Literal["inherited", "redirected", "scale-out", "opted-in"]


class Sent(NamedTuple):
    """Where a new pod is sent and why, with any old pod that should be removed for it."""

    pod: Pod
    choice: Choice = ()
    cause: Cause = "opted-in"
    redirect: Redirect | None = None
    first_out: Pod | None = None


class _Answer(NamedTuple):
    guidance: Guidance
    choices: dict[str, Choice]


_NO_ANSWER = _Answer(Guidance({}, [], []), {})


class Gatekeeper:
    """The leader's task that nominates nodes for the gated pods that have no Move.

    Where a model of the cluster is slow to build, no pod waits for it. Successors then inherit, and
    other pods get `precomputed` choices. `may_prefer` says whether those may get a preference too.
    `bound` hears of each pod that was sent, and whether it landed there.
    """

    def __init__(
        self,
        deps: Dependencies,
        snapshot: Callable[[], Snapshot],
        precomputed: Callable[[Pod], Choice],
        may_prefer: Callable[[], bool],
        bound: Callable[[Sent, bool], None],
    ) -> None:
        self._deps, self._snapshot, self._precomputed = deps, snapshot, precomputed
        self._may_prefer, self._bound = may_prefer, bound
        self._view, self._successions = deps.informers.store.view(), deps.successions
        # A pod that we may not edit is left to the orphan collector, or it would hold up others.
        self._tried: set[str] = set()
        self._under_way: dict[str, Sent] = {}
        self._model: asyncio.Task[_Answer] | None = None
        self._durations = deque[float](maxlen=3)
        self._ended = -math.inf

    async def run(self) -> None:
        """Steers batch after batch, until it is cancelled."""
        deps = self._deps
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(_TICK)
                self._follow()
                if (pods := self._waiting()) and deps.informers.synced:
                    self._tried.update(pod.uid for pod in pods)
                    answer = await self._answer(pods, tasks)
                    await asyncio.gather(*map(self._let_go, list(self._choose(pods, answer))))
                    await self._catch_up({pod.uid for pod in pods})

    async def _catch_up(self, uids: set[str]) -> None:
        """Waits until the store shows a batch's nominations, or the next would repeat them."""
        gated = self._deps.pod_index.gated
        await self._deps.informers.catch_up(lambda _: uids.isdisjoint(gated), timeout=1)

    def _waiting(self) -> list[Pod]:
        gated, now = self._deps.pod_index.gated, self._deps.clock.monotonic()
        self._tried &= gated.keys()
        return [
            pod
            for uid, (pod, since) in gated.items()
            if not (pod.move or uid in self._tried or pod.namespace == "kube-system")
            if now > since + _WATCH_LAG or not self._lacks_owner(pod)
        ][:_BATCH]

    def _lacks_owner(self, pod: Pod) -> bool:
        key = pod.owner and f"{pod.namespace}/{pod.owner.name}"
        return pod.owner_traits.revision and key not in self._view.replica_sets

    def _follow(self) -> None:
        """Reports the pods that have been bound since they were sent."""
        for key, sent in list(self._under_way.items()):
            pod = self._view.pods.get(key)
            if pod and pod.node:
                self._bound(sent, pod.node == sent.choice[0][0])
            if pod is None or pod.node or pod.unschedulable:
                del self._under_way[key]

    def _succession(self, workload: str) -> Succession | None:
        """Returns a workload's succession if we keep its placement. The config may have changed."""
        found = self._successions.of(workload)
        head = found and found.pods and self._successions.head(workload)
        if not (found and head):
            return None
        policy = self._deps.policy()
        kept = keeps_placement(self._view, policy, head, found.pods[-1].labels)
        return found if kept and not any(pod.pin for pod in found.pods) else None

    def _by_workload(self, pods: list[Pod]) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = {}
        for pod in pods:
            found.setdefault(self._successions.workload_of(pod), []).append(pod)
        return found

    async def _answer(self, pods: list[Pod], tasks: asyncio.TaskGroup) -> _Answer:
        """Has a model built if one is due, and waits for it if it is likely to be quick."""
        usual, now = min(self._durations, default=0.0), time.monotonic()
        replicas = max(len(self._successions.pods(each)) for each in self._by_workload(pods))
        is_quick = usual <= _QUICK and replicas <= _LARGE
        is_quick = is_quick or (usual <= _BEARABLE and not self._all_can_inherit(pods))
        waits = is_quick and not self._deps.planning.busy
        is_due = waits or now >= self._ended + min(_PAUSE * usual, _LONGEST_PAUSE)
        if not is_due or (self._model and not self._model.done()):
            return _NO_ANSWER
        self._model = tasks.create_task(self._build(pods))
        if waits:
            await asyncio.wait([self._model], timeout=_BEARABLE)
        return self._model.result() if self._model.done() else _NO_ANSWER

    def _all_can_inherit(self, pods: list[Pod]) -> bool:
        return all(
            (found := self._succession(workload))
            and len(Vacancies(found, own[0], self._view.nodes).in_order()) >= len(own)
            for workload, own in self._by_workload(pods).items()
        )

    async def _build(self, pods: list[Pod]) -> _Answer:
        """Asks the planner. Its changes to layouts also hold for the pods of later batches."""
        deps = self._deps
        async with deps.planning.hold():
            began, policy = time.monotonic(), deps.policy()
            snapshot, now = self._snapshot(), deps.clock.time()
            successions = list(filter(None, map(self._succession, self._successions.recent())))
            successors = {pod.key for each in successions for pod in each.pods}
            gated = {pod.key for pod in pods if pod.uid in deps.pod_index.gated}
            others = {
                k for k in gated - successors if opted_in(snapshot, policy, k.partition("/")[0])
            }

            def ask() -> _Answer:
                guidance = guide_successors(snapshot, policy, now, successions, gated, deps.cache)
                choices = place_new(snapshot, policy, now, others, deps.cache) if others else {}
                return _Answer(guidance, choices)

            try:
                answer = await deps.planning.in_thread(ask)
            except Exception:  # Whatever goes wrong here, the gate must open.
                log.exception("Cannot choose nodes for new pods, so they only inherit")
                answer = _NO_ANSWER
        self._ended = time.monotonic()
        self._durations.append(self._ended - began)
        for change in answer.guidance.redirects:
            if self._is_open(change):
                self._successions.redirect(change)
        for workload in answer.guidance.left_alone:
            self._successions.leave_alone(workload)
        return answer

    def _is_open(self, change: Redirect) -> bool:
        """Returns whether no pod has taken a redirect's place while the model was built."""
        found = self._successions.of(change.workload)
        if not (found and (newest := found.newest)):
            return False
        vacancies = Vacancies(found, newest, self._view.nodes)
        nodes = [each.node for each in vacancies.in_order()]
        return change.origin in nodes if change.origin else len(nodes) < vacancies.to_come

    def _choose(self, pods: list[Pod], answer: _Answer) -> Iterator[Sent]:
        policy = self._deps.policy()
        for workload, own in self._by_workload(pods).items():
            if succession := self._succession(workload):
                yield from self._succeed(succession, own, answer.guidance)
            else:
                for pod in own:
                    steered = opted_in(self._view, policy, pod.namespace)
                    choice = answer.choices.get(pod.key) if steered else ()
                    yield Sent(pod, self._precomputed(pod) if choice is None else choice)

    def _succeed(
        self, succession: Succession, pods: list[Pod], guidance: Guidance
    ) -> Iterator[Sent]:
        vacancies = Vacancies(succession, pods[-1], self._view.nodes)
        for pod in pods:
            node = guidance.nodes.get(pod.key)
            if node is None and pod.owner == pods[-1].owner:
                node = vacancies.next_node()
            if not node:
                opted = opted_in(self._view, self._deps.policy(), pod.namespace)
                yield Sent(pod, self._precomputed(pod) if opted else ())
                continue
            change = self._successions.claim(succession.workload, node)
            cause: Cause = (
                "inherited" if not change else "redirected" if change.origin else "scale-out"
            )
            yield Sent(pod, ((node, 100),), cause, change, vacancies.fill(node))

    async def _let_go(self, sent: Sent) -> None:
        pod, api = sent.pod, self._deps.api
        # A preference stays for life, so only a pod that its owner would make anew gets one.
        replaceable = not pod.pin and pod.owner_traits.remakes_pods
        prefer = sent.cause == "opted-in" and replaceable and self._may_prefer()
        writes = [edits.nominate(api, pod, sent.choice, prefer=prefer)]
        if sent.first_out:
            writes.append(edits.rank(api, sent.first_out, edits.FIRST_OUT))
        results = await asyncio.gather(*writes, return_exceptions=True)
        for error in (each for each in results if isinstance(each, BaseException)):
            if not isinstance(error, UserError):
                raise error
            log.warning("Cannot steer the new pod %s: %s", pod.key, error)
        if sent.choice and results[0] is True:
            self._under_way[pod.key] = sent
