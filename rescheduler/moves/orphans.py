"""Frees the pods that no running Move accounts for. Every replica does so, with no leader."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from rescheduler.cluster import well_known
from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.lookups import live_move, live_pod, live_pods
from rescheduler.moves.reconciler import PENDING_TIMEOUT

log = logging.getLogger(__name__)

# Long enough for a new leader to take over and resume.
LONGEST_AT_GATE = 25.0
LONGEST_AT_GATE_WITH_NO_MOVE = 8.0


async def _reattach(api: Api, pod: Pod) -> bool:
    revision = dict(pod.labels)[well_known.DETACHED]
    siblings = await live_pods(api, pod.namespace, f"{well_known.TEMPLATE_HASH}={revision}")
    # A replacement that missed the webhook has no mark, but it is the newest.
    marked = [each for each in siblings if each.move == pod.move]
    newest = sorted(
        (each for each in siblings if each.created >= pod.created), key=lambda p: p.created
    )
    return await edits.reattach(api, pod, (marked or newest)[-1:])


async def _replace(api: Api, pod: Pod) -> bool:
    """Evicts a steered pod that is on no node, so that its owner makes an unsteered one.

    Affinity cannot be taken from a pod that has left the gate.
    """
    now = await live_pod(api, pod.namespace, pod.name, pod.uid)
    if now is None or now.node or now.owner is None:
        return False
    return await evict(api, pod.namespace, pod.name, pod.uid) is Eviction.ACCEPTED


async def _lift_gate(api: Api, pod: Pod) -> bool:
    return await edits.nominate(api, pod, [])


async def release_all(api: Api, *, pending: bool = True) -> list[str]:
    """Reattaches detached pods, lifts gates, and with `pending` replaces steered pods on no node.

    Returns what was done. A pod that cannot be freed is reported after the others have been.
    """
    done, failures = [], []
    unbound = await live_pods(api, field="spec.nodeName=") if pending else []
    for pods, free, result in (
        (await live_pods(api, label=well_known.DETACHED), _reattach, "is back with its ReplicaSet"),
        (await live_pods(api, label=well_known.GATE), _lift_gate, "is free to be scheduled"),
        ([p for p in unbound if p.move and not p.gated], _replace, "was Pending and is replaced"),
    ):
        for pod in pods:
            try:
                done += [f"{pod.key} {result}"] if await free(api, pod) else []
            except UserError as error:
                failures.append(f"Cannot free {pod.key}: {error}")
    if failures:
        raise UserError("\n".join(failures + done))
    return done


class OrphanCollector:
    """Frees pods that are left gated, detached or Pending after their Move has ended or gone.

    It also lifts our gate from any pod that has waited at it for too long.
    """

    def __init__(self, deps: Dependencies) -> None:
        self._api, self._pod_index, self._policy = deps.api, deps.pod_index, deps.policy

    async def run(self) -> None:
        """Collects each of the three kinds of orphan until it is cancelled.

        Each has its own task, so that a pod that cannot be freed holds up no other kind.
        """
        async with asyncio.TaskGroup() as tasks:
            for pause, pods, collect in (
                (0.2, self._pod_index.gated, self._collect_gated),
                (3.0, self._pod_index.detached, self._collect_detached),
                (1.0, self._pod_index.unbound, self._collect_unbound),
            ):
                tasks.create_task(self._poll(pause, pods, collect), name=collect.__name__)

    async def _poll(
        self,
        pause: float,
        pods: dict[str, tuple[Pod, float]],
        collect: Callable[[Pod, float, Move | None], Awaitable[None]],
    ) -> None:
        while True:
            await asyncio.sleep(pause)
            now, found = time.monotonic(), list(pods.values())
            try:
                keys = {(pod.namespace, pod.move) for pod, _ in found}
                moves = {key: await self._running(*key) for key in keys}
                steps = (collect(p, now - since, moves[p.namespace, p.move]) for p, since in found)
                for failure in await asyncio.gather(*steps, return_exceptions=True):
                    if failure:
                        raise failure
            except UserError as error:
                log.warning("Cannot free a pod that a Move has left: %s", error)
                await asyncio.sleep(1)

    async def _running(self, namespace: str, name: str) -> Move | None:
        """Fetches a Move if it is running. Our watch of Moves may lag behind that of pods."""
        move = await live_move(self._api, namespace, name) if name else None
        return move if move and move.running else None

    async def _collect_gated(self, pod: Pod, waited: float, move: Move | None) -> None:
        if pod.move:
            wanted = move and move.status.replacement_uid in ("", pod.uid)
            stale = not wanted or waited > LONGEST_AT_GATE
        else:
            stale = waited > LONGEST_AT_GATE_WITH_NO_MOVE
        if stale:
            await edits.nominate(self._api, pod, [])

    async def _collect_detached(self, pod: Pod, _: float, move: Move | None) -> None:
        if move is None and await _reattach(self._api, pod):
            log.warning("Pod %s was detached with no running Move, and is handed back", pod.key)

    async def _collect_unbound(self, pod: Pod, waited: float, move: Move | None) -> None:
        overdue = waited > min(PENDING_TIMEOUT, self._policy().moves.timeout)
        if overdue and move is None and await _replace(self._api, pod):
            log.warning("Pod %s was steered and stayed Pending, so it is replaced", pod.key)
