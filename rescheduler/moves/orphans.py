"""Frees the pods that no running Move accounts for. Every replica does so, with no leader.

A tenant can write our marks too. So a pod is reattached only if it bears every trace of a detach,
and replaced only if it has a hint that its owner's template lacks.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from rescheduler.cluster import well_known
from rescheduler.cluster.records.moves import Move
from rescheduler.cluster.records.pods import Pod
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.evictions import Eviction, evict
from rescheduler.kube.failures import passes
from rescheduler.moves import edits
from rescheduler.moves.dependencies import Dependencies
from rescheduler.moves.lookups import (
    live_move,
    live_nodes,
    live_owner,
    live_pod,
    live_pods,
)
from rescheduler.moves.methods import method_of
from rescheduler.moves.methods.method import CONTROLLER_DELAY, PENDING_TIMEOUT
from rescheduler.moves.observation import to_give_up
from rescheduler.moves.pod_index import PodIndex, is_steered
from rescheduler.runtime.clock import Clock
from rescheduler.webhook.steering import names_nodes

log = logging.getLogger(__name__)

# Long enough for a new leader to take over and resume, and short of the 25 s that we promise.
_LONGEST_AT_GATE = 22.0
_LONGEST_AT_GATE_WITH_NO_MOVE = 3.0
# A pod that could not be freed, or whose marks are not ours, is left alone for this long.
_RETRY_REFUSED, _RETRY_FOREIGN = 2.0, 600.0


def may_stay_gated(pod: Pod, waited: float, move: Move | None) -> bool:
    """Whether the leader may still steer a gated pod. `move` is the running one that it names."""
    if not pod.move:
        return waited <= _LONGEST_AT_GATE_WITH_NO_MOVE
    wanted = move is not None and move.status.replacement_uid in ("", pod.uid)
    return wanted and waited <= _LONGEST_AT_GATE


async def _reattach(api: Api, cached: Pod) -> bool:
    """Gives a pod back to its ReplicaSet, which keeps the healthier of it and its replacement."""
    pod = await live_pod(api, cached.namespace, cached.name, cached.uid)
    if pod is None or not pod.alive or (owner := pod.detached_from) is None:
        return False
    replica_set = await live_owner(api, pod.namespace, owner)
    wanted = replica_set["spec"]["selector"].get("matchLabels") or {} if replica_set else None
    selector = ",".join(f"{key}={value}" for key, value in (wanted or {}).items())
    listed = await live_pods(api, pod.namespace, selector) if replica_set else []
    siblings = [each for each in listed if each.owner and each.owner.uid == owner.uid]
    # A replacement that missed the webhook has no mark, but it is the newest.
    spare = max(
        (each for each in siblings if each.created >= pod.created),
        key=lambda each: (bool(pod.move) and each.move == pod.move, each.created),
        default=None,
    )
    nodes = await live_nodes(api, {pod.node, spare.node if spare else ""})
    doomed = to_give_up(pod, spare, nodes)
    for each in filter(None, (pod, spare)):
        if each in doomed and each.node:
            await edits.give_up(api, each)
        elif each.expendable:
            await edits.keep(api, each)
    return await edits.reattach(api, pod)


async def _replace(api: Api, cached: Pod) -> bool:
    """Evicts a steered pod that is on no node, so that its owner makes an unsteered one.

    Affinity cannot be taken from a pod that has left the gate.
    """
    owner = await live_owner(api, cached.namespace, cached.owner)
    template = owner and owner["spec"]["template"]
    if not template or names_nodes(template) or template["spec"].get("schedulingGates"):
        return False
    pod = await live_pod(api, cached.namespace, cached.name, cached.uid)
    if pod is None or pod.node or not pod.alive or (pod.pin and not pod.move):
        return False
    return await evict(api, pod.namespace, pod.name, pod.uid) is Eviction.ACCEPTED


async def _lift_gate(api: Api, pod: Pod) -> bool:
    return await edits.nominate(api, pod, [])


async def _unrank(api: Api, pod: Pod) -> bool:
    return await edits.rank(api, pod, 0)


async def release_all(api: Api) -> list[str]:
    """Takes our marks off all pods, and replaces the steered ones that are on no node.

    Returns what was done. A pod that cannot be freed is reported after the others have been.
    """
    marked = await live_pods(
        api, wanted=lambda p: p.detached or p.expendable or p.rank or not p.node
    )
    return await _release(api, marked, for_good=True)


async def release_known(api: Api, index: PodIndex, moves: Iterable[Move]) -> None:
    """Takes our marks off the pods that our watch has shown, for a leader that stops."""
    going_on = {m.spec.pod_uid for m in moves if m.running and not method_of(m).undoes_on_stop(m)}
    marked = index.detached | index.gated | index.given_up
    await _release(api, [pod for uid, (pod, _) in marked.items() if uid not in going_on])


async def lift_all_gates(api: Api) -> None:
    """Lifts our gate from every pod, even one that our watch has yet to show."""
    await _release(api, await live_pods(api, label=well_known.GATE))


async def _release(api: Api, pods: list[Pod], *, for_good: bool = False) -> list[str]:
    # A new pod that the scheduler has yet to try is no worse off for its hint.
    stuck = [p for p in pods if not p.node and is_steered(p) and (p.move or p.unschedulable)]
    done, failures = [], []
    for marked, free, result in (
        ([p for p in pods if p.expendable and not p.detached], edits.keep, "has its own cost back"),
        ([p for p in pods if p.detached], _reattach, "is back with its ReplicaSet"),
        ([p for p in pods if p.gated], _lift_gate, "is free to be scheduled"),
        ([p for p in pods if p.rank and for_good], _unrank, "has no deletion cost of ours"),
        (stuck if for_good else [], _replace, "was Pending and is replaced"),
    ):
        for pod in (pod for pod in marked if pod.namespace != "kube-system"):
            try:
                done += [f"{pod.key} {result}"] if await free(api, pod) else []
            except UserError as error:
                failures.append(f"Cannot free {pod.key}: {error}")
    if failures:
        raise UserError("\n".join(failures + done))
    return done


# Frees a pod that has been so for some seconds. It returns how long to leave the pod alone.
_Collect = Callable[[Pod, float], Awaitable[float]]


class OrphanCollector:
    """Frees pods that are left gated, detached, given up or Pending with no running Move.

    It also lifts our gate from any pod that has waited at it for too long.
    """

    def __init__(self, deps: Dependencies) -> None:
        self._deps = deps

    async def run(self) -> None:
        """Collects each kind of orphan until it is cancelled."""
        index = self._deps.pod_index
        async with asyncio.TaskGroup() as tasks:
            for pause, pods, collect in (
                (0.2, index.gated, self._collect_gated),
                (3.0, index.detached, self._collect_detached),
                (3.0, index.given_up, self._collect_given_up),
                (1.0, index.unschedulable, self._collect_unschedulable),
            ):
                sweep = _sweep(self._deps.clock, pause, pods, collect)
                tasks.create_task(sweep, name=collect.__name__)

    async def _running(self, pod: Pod) -> Move | None:
        """Returns the running Move that a pod names. Our watch of Moves may lag that of pods."""
        move = self._deps.informers.store.view().moves.get(f"{pod.namespace}/{pod.move}")
        if not (move and move.running and self._deps.informers.essentials_synced):
            move = await live_move(self._deps.api, pod.namespace, pod.move)
        return move if move and move.running else None

    async def _collect_gated(self, pod: Pod, waited: float) -> float:
        # Past the limit no Move could keep it, so none is fetched.
        move = await self._running(pod) if waited <= _LONGEST_AT_GATE else None
        if may_stay_gated(pod, waited, move):
            return 0
        try:
            await _lift_gate(self._deps.api, pod)
        except UserError as error:
            # A policy that refuses our patch must not stop a rollout. The next pod gets no gate.
            if passes(error) or pod.move or not await _replace(self._deps.api, pod):
                raise
            log.warning("Pod %s is replaced, since its gate cannot be lifted: %s", pod.key, error)
        return _RETRY_REFUSED

    async def _collect_detached(self, pod: Pod, _: float) -> float:
        move = await self._running(pod)
        if not (move and move.spec.pod_uid == pod.uid) and await _reattach(self._deps.api, pod):
            log.warning("Pod %s was detached with no running Move, and is handed back", pod.key)
        return 0

    async def _collect_given_up(self, pod: Pod, waited: float) -> float:
        """Puts back the deletion cost of a pod that its ReplicaSet has kept after all."""
        moves = self._deps.informers.store.view().moves.values()
        owners = {move.spec.owner.uid for move in moves if move.phase == "RollingBack"}
        if waited > CONTROLLER_DELAY and not (pod.owner and pod.owner.uid in owners):
            await edits.keep(self._deps.api, pod)
        return 0

    async def _collect_unschedulable(self, pod: Pod, waited: float) -> float:
        patience = min(PENDING_TIMEOUT, self._deps.policy().moves.timeout)
        if waited <= patience or await self._running(pod):
            return 0
        if await _replace(self._deps.api, pod):
            log.warning("Pod %s was steered and stayed Pending, so it is replaced", pod.key)
        return _RETRY_FOREIGN


async def _sweep(
    clock: Clock, pause: float, pods: dict[str, tuple[Pod, float]], collect: _Collect
) -> None:
    """Collects each pod in a task of its own, so that a stubborn one holds up no other."""
    busy: set[str] = set()

    async def one(pod: Pod, waited: float) -> None:
        try:
            rest = await collect(pod, waited)
        except UserError as error:
            log.warning("Cannot free the pod %s: %s", pod.key, error)
            rest = _RETRY_REFUSED
        except Exception:  # What one tenant has written must not end the others' moves.
            log.exception("Cannot free the pod %s", pod.key)
            rest = _RETRY_FOREIGN
        asyncio.get_running_loop().call_later(rest, busy.discard, pod.uid)

    async with asyncio.TaskGroup() as tasks:
        while True:
            await asyncio.sleep(pause)
            for pod, since in pods.values():
                if pod.uid not in busy and pod.namespace != "kube-system":
                    busy.add(pod.uid)
                    tasks.create_task(one(pod, clock.monotonic() - since), name=f"free {pod.key}")
