"""Frees pods that no Move accounts for. Every replica runs it, so it needs no leader."""

import asyncio
import logging
import time

import msgspec

from rescheduler.cluster import kinds, marks
from rescheduler.cluster.moves import Move
from rescheduler.cluster.pods import Pod, WirePod
from rescheduler.errors import UserError
from rescheduler.kube.client import Api
from rescheduler.kube.watch import list_pages
from rescheduler.moves import edits
from rescheduler.moves.roster import Roster

log = logging.getLogger(__name__)

_TICK = 0.2
# Long enough for a new leader to take over and resume.
LONGEST_AT_GATE = 25.0
LONGEST_AT_GATE_WITH_NO_MOVE = 8.0
_DETACHED_CHECK = 3.0


async def _pods(api: Api, namespace: str = "", label: str = "") -> list[Pod]:
    pages = list_pages(api, kinds.POD, namespace=namespace, label_selector=label)
    pods = [
        msgspec.json.decode(item, type=WirePod).record() async for page in pages for item in page
    ]
    return [pod for pod in pods if pod.alive]


async def _return(api: Api, pod: Pod) -> bool:
    revision = dict(pod.labels)[marks.DETACHED]
    siblings = await _pods(api, pod.namespace, f"{marks.TEMPLATE_HASH}={revision}")
    # A replacement that missed the webhook has no mark, but it is the newest.
    marked = [each for each in siblings if each.move == pod.move]
    newest = sorted(
        (each for each in siblings if each.created >= pod.created), key=lambda p: p.created
    )
    return await edits.hand_back(api, pod, (marked or newest)[-1:])


async def release_all(api: Api) -> list[str]:
    """Hands back every detached pod and lifts every gate. Returns what was done."""
    done = []
    for pod in await _pods(api, label=marks.DETACHED):
        if await _return(api, pod):
            done.append(f"{pod.key} is back with its ReplicaSet")
    return done + await lift_all(api)


async def lift_all(api: Api) -> list[str]:
    pods = await _pods(api, label=marks.GATE)
    return [f"{pod.key} is free to be scheduled" for pod in pods if await edits.send(api, pod, [])]


class Sweeper:
    def __init__(self, api: Api, roster: Roster) -> None:
        self._api, self._roster = api, roster
        self._looked = 0.0

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            try:
                await self._gates()
                if time.monotonic() - self._looked > _DETACHED_CHECK:
                    self._looked = time.monotonic()
                    await self._detached()
            except UserError as error:
                log.warning("Cannot sweep gated and detached pods: %s", error)
                await asyncio.sleep(1)

    async def _move_of(self, pod: Pod) -> Move | None:
        """From the API server: our watch of Moves may lag behind that of pods."""
        found = await self._api.find(kinds.MOVE.path(pod.namespace, pod.move)) if pod.move else None
        return msgspec.convert(found, Move) if found else None

    async def _gates(self) -> None:
        moves: dict[tuple[str, str], Move | None] = {}
        stale = []
        for pod, since in list(self._roster.gated.values()):
            waited = time.monotonic() - since
            if (pod.namespace, pod.move) not in moves:
                moves[pod.namespace, pod.move] = await self._move_of(pod)
            move = moves[pod.namespace, pod.move]
            if not pod.move:
                wanted = waited < LONGEST_AT_GATE_WITH_NO_MOVE
            else:
                claimed = move.status.replacement_uid if move and move.running else None
                wanted = claimed in ("", pod.uid) and waited < LONGEST_AT_GATE
            stale += [] if wanted else [pod]
        for failure in await asyncio.gather(
            *(edits.send(self._api, pod, []) for pod in stale), return_exceptions=True
        ):
            if isinstance(failure, BaseException):
                raise failure

    async def _detached(self) -> None:
        for pod, _ in list(self._roster.detached.values()):
            move = await self._move_of(pod)
            if not (move and move.running) and await _return(self._api, pod):
                log.warning("Pod %s was detached with no running Move, and is handed back", pod.key)
