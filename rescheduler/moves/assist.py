"""Assists other tools' drains: it holds an eviction that would do harm while the pod surges.

Every replica answers evictions, and writes the Moves for those that it holds. So a Move is also
how the others know of a hold. `holds.py` has the rules for how long one may last.
"""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rescheduler.cluster.notices import gets_room, notice
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.nodes import Node
from rescheduler.cluster.records.pods import Pod
from rescheduler.cluster.store.snapshot import Snapshot
from rescheduler.config.scope import effective_mode
from rescheduler.errors import UserError
from rescheduler.kube.failures import passes
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.exposure import Exposure
from rescheduler.moves.holds import Hold
from rescheduler.moves.lookups import live_nodes
from rescheduler.planner import PlannedMove, plan_assists

log = logging.getLogger(__name__)

# The API server waits 2 s for the webhook, and would then let the eviction through.
_ANSWER_WITHIN = 1.2
# A drain sends all of a node's evictions at once, and they are planned together.
_GATHERING = 0.05
# Evictors try again within seconds. One that has been silent for this long has given up.
_GIVEN_UP_AFTER = 30.0
# A pod that could not surge is not planned for again so soon.
_REPLAN_AFTER = 15.0
# A new leader is elected well within this time.
_ELECTION = 30.0


@dataclass
class _Attempt:
    """One attempt to drain a node. It ends when the node stays after all, or nobody asks."""

    began: float
    last_asked: float
    # By the pod's UID: when its eviction was first tried, and when it last could not surge.
    asked: dict[str, float] = field(default_factory=dict)
    declined: dict[str, float] = field(default_factory=dict)


class Assistant:
    """Decides which evictions to hold. `leaderless` gives the seconds since there was a leader."""

    def __init__(
        self, deps: Dependencies, snapshot: Callable[[], Snapshot], leaderless: Callable[[], float]
    ) -> None:
        self._deps, self._snapshot, self._leaderless = deps, snapshot, leaderless
        self._attempts: dict[str, _Attempt] = {}
        # The pods to plan for. Each gets whether it has a Move, or None if we cannot tell yet.
        self._asked: dict[str, tuple[Pod, asyncio.Future[bool | None]]] = {}
        self._woken = asyncio.Event()
        deps.informers.store.listeners.append(self._on_change)

    def _on_change(self, old: object, new: object) -> None:
        if isinstance(old, Node) and not (isinstance(new, Node) and new.leaving):
            self._attempts.pop(old.name, None)

    async def holds(self, namespace: str, name: str) -> str:
        """Returns why the eviction of a pod must be tried again later, or "" to let it through."""
        deps = self._deps
        view, policy = deps.informers.store.view(), deps.policy()
        pod = view.pods.get(f"{namespace}/{name}")
        if not (policy.drain.assist and pod and pod.serving) or view.paused:
            return ""
        if effective_mode(view, policy.mode, namespace) != "auto":
            return ""
        exposure = Exposure(deps.informers.store, pod, deps.clock.time())
        if not (exposure.replaceable and (pod.detached or exposure.at_risk())):
            return ""
        began = deps.clock.monotonic()
        if (node := await self._leaving(pod.node)) is None:
            return ""
        hold = self._hold(pod, node, exposure)
        now = deps.clock.time()
        ends = hold.ends(now)
        # With a deadline, a surge that does not start at once is worse than none.
        patient = hold.notice is None or hold.running is not None
        if now >= ends or self._leaderless() > (_ELECTION if patient else 0):
            return ""
        spent = deps.clock.monotonic() - began
        if not (hold.running or hold.queued or await self._gets_time(hold, node, exposure, spent)):
            return ""
        wait = f"for {ends - now:.0f} s more at most"
        wait += " unless it makes progress" if hold.notice is None else ""
        return f"the rescheduler is starting a replacement first, {wait}"

    async def _leaving(self, name: str) -> Node | None:
        """Returns a node if it is alive and leaving. An eviction can outrun the cordon's event."""
        node = self._deps.informers.store.view().nodes.get(name)
        if node and not node.leaving:
            with contextlib.suppress(UserError):
                api = self._deps.api.urgent(_ANSWER_WITHIN).without_retries()
                node = (await live_nodes(api, {name})).get(name)
        return node if node and node.leaving and node.ready else None

    def _hold(self, pod: Pod, node: Node, exposure: Exposure) -> Hold:
        """Notes that a pod's eviction is tried, and gathers what bears on holding it."""
        now = self._deps.clock.time()
        moves = self._deps.informers.store.view().moves.values()
        own = [m for m in moves if m.spec.pod_uid == pod.uid and m.namespace == pod.namespace]
        attempt = self._attempts.get(node.name)
        if attempt is None or now > attempt.last_asked + _GIVEN_UP_AFTER:
            # Another replica may have answered the first evictions.
            starts = (m.started for m in moves if _assists(m, node) and m.running)
            attempt = self._attempts[node.name] = _Attempt(min(starts, default=now), now)
        attempt.last_asked = now
        return Hold(
            pod=pod,
            siblings=exposure.siblings,
            surges=[move.as_of(now) for move in own if move.spec.method == "surge"],
            moves=moves,
            began=attempt.began,
            asked=attempt.asked.setdefault(pod.uid, now),
            notice=notice(node),
            timeout=self._deps.policy().moves.timeout,
        )

    async def _gets_time(self, hold: Hold, node: Node, exposure: Exposure, spent: float) -> bool:
        """Whether a pod with no open Move gets one, or is replaced anyway, or may yet be."""
        pod, clock = hold.pod, self._deps.clock
        declined = self._attempts[pod.node].declined
        unhurried = hold.notice is None
        if unhurried and exposure.rolling_out():
            return True
        if not hold.may_try(clock.time()):
            return False
        if clock.time() < declined.get(pod.uid, -math.inf) + _REPLAN_AFTER:
            return False
        if pod.key not in self._asked:
            self._asked[pod.key] = pod, asyncio.get_running_loop().create_future()
            self._woken.set()
        try:
            async with asyncio.timeout(_ANSWER_WITHIN - spent):
                written = await asyncio.shield(self._asked[pod.key][1])
        except TimeoutError:
            # A large cluster takes longer to plan. The evictor's next try finds the answer.
            return True
        if written is None:
            # Evicted, it would wait for that same node, and serve nobody meanwhile.
            return unhurried or gets_room(node)
        rolled = Exposure(self._deps.informers.store, pod, clock.time()).rolling_out()
        return written or (unhurried and rolled)

    async def run(self) -> None:
        """Plans and writes a surge for each eviction that waits for one, until it is cancelled."""
        while True:
            await self._woken.wait()
            await asyncio.sleep(_GATHERING)
            self._woken.clear()
            asked = dict(self._asked)
            try:
                written = await self._write_moves([pod for pod, _ in asked.values()])
            except Exception:  # Whatever goes wrong here, the drain must go on.
                log.exception("Cannot assist a drain, so its evictions are let through")
                written = {}
            for key, (pod, answer) in asked.items():
                del self._asked[key]
                answer.set_result(written.get(key, False))
                if answer.result() is False and (attempt := self._attempts.get(pod.node)):
                    attempt.declined[pod.uid] = self._deps.clock.time()

    async def _write_moves(self, pods: list[Pod]) -> dict[str, bool | None]:
        """Returns for each pod that can surge whether it has a Move, or None if it may yet."""
        deps, nodes = self._deps, {pod.node for pod in pods}
        keys = {pod.key for pod in pods}
        current = await deps.informers.catch_up(
            lambda view: all(view.nodes[name].leaving for name in nodes & view.nodes.keys()), 2
        )
        if not (current and deps.informers.synced):
            return dict.fromkeys(keys)
        await deps.pauses.refresh(deps.policy())
        async with deps.planning.hold():
            facts = self._snapshot(), deps.policy(), deps.clock.time(), keys, deps.cache
            planned, awaiting = await deps.planning.in_thread(plan_assists, *facts)
        written = await asyncio.gather(*map(self._write, planned))
        answers = {move.pod: each for move, each in zip(planned, written, strict=True)}
        return answers | dict.fromkeys(awaiting)

    async def _write(self, move: PlannedMove) -> bool | None:
        try:
            await self._deps.writer.create(move, self._deps.policy().steering)
        except UserError as error:
            log.warning("Cannot write a Move for %s: %s", move.pod, error)
            return None if passes(error) else False
        return True


def _assists(move: Move, node: Node) -> bool:
    return move.spec.trigger == "drain-assist" and move.spec.origin == node.name
